// Package matrix folds explain's answers into a table of workloads against node pools, and sets the pods that
// run beside them. Its types are the JSON that the plugin prints.
package matrix

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// maxNamedNodes bounds the names in a Group. All of them would be workloads times nodes.
const maxNamedNodes = 3

// Verdict is the answer for one workload and one pool.
type Verdict string

// The verdicts, best first.
const (
	// Fits means that every node would take the pod, and the scheduler does not avoid them all.
	Fits Verdict = "Fits"
	// Partly means that some nodes would take the pod and others would not.
	Partly Verdict = "Partly"
	// Avoided means that every node would take the pod, but as a last resort.
	Avoided Verdict = "Avoided"
	// Provisionable means that no node would take the pod, but the pool could add one.
	Provisionable Verdict = "Provisionable"
	// Blocked means that no node would take the pod.
	Blocked Verdict = "Blocked"
)

// Matrix has a column for each pool and a row for each workload.
type Matrix struct {
	// Pools has the columns.
	Pools []Pool `json:"pools"`
	// Workloads has the rows.
	Workloads []Row `json:"workloads"`
}

// Row is the answer for one workload.
// ---
// The caller fills in all but Full, Pods and Cells.
type Row struct {
	// Ref names the workload.
	cluster.Ref
	// Stranded is true if one more pod has nowhere to go in the whole cluster, whichever pools are shown.
	Stranded bool `json:"stranded"`
	// Full is true if that is no fault: every replica runs, on a node that lacks only room for another.
	Full bool `json:"full"`
	// Pods counts the workload's running pods in the whole cluster.
	Pods int `json:"pods"`
	// WaitsFor names the gates whose release gives the pod a place, when it has none now.
	WaitsFor []string `json:"waitsFor"`
	// Cells has a cell for each of `pools`, in that order.
	Cells []Cell `json:"cells"`
	// Warnings are the warnings that admission would give.
	Warnings []string `json:"warnings"`
	// Advice says what can be done, as in `explain`.
	Advice []string `json:"advice"`
	// Notes has a sentence for each thing that may surprise the workload's owner.
	Notes []string `json:"notes"`
	// NotChecked has a sentence for each thing that the answer leaves out.
	NotChecked gap.List `json:"notChecked"`

	Workload *cluster.Workload `json:"-"`
}

// LacksPlace reports whether the workload has nowhere to go, and needs somewhere.
func (r *Row) LacksPlace() bool { return r.Stranded && !r.Full }

// Cell is the answer for one workload and one pool.
type Cell struct {
	// Pool is the pool's name.
	Pool string `json:"pool"`
	// Verdict says whether one more pod could go there.
	Verdict Verdict `json:"verdict"`
	// OpenNodes counts the nodes that would take the pod.
	OpenNodes int `json:"openNodes"`
	// EvictAfterSeconds is the soonest eviction among the groups.
	EvictAfterSeconds *int64 `json:"evictAfterSeconds,omitempty"`
	// Groups has the pool's nodes, grouped by their answer. The best verdict comes first.
	Groups []Group `json:"groups"`
	// Pods counts the workload's pods that run in the pool.
	Pods int `json:"pods"`
	// Full is true if the pool is Blocked, but the nodes of those pods lack only room for another.
	Full bool `json:"full,omitzero"`
	// Squats has the pods that run in the pool and do not belong there.
	Squats []Squat `json:"squats,omitempty"`
}

// Group is the nodes of a pool that give the same answer, or the nodes that the pool could add.
type Group struct {
	// Verdict says whether the pod could go there.
	Verdict schedule.Verdict `json:"verdict"`
	// NodeCount counts the nodes.
	NodeCount int `json:"nodeCount"`
	// FirstNodes names at most three of them.
	FirstNodes []string `json:"firstNodes"`
	// NodePool names the Karpenter NodePool, if the group stands for the nodes that it could add.
	NodePool string `json:"nodePool,omitempty"`
	// AutoscalingGroup is the same for a node group of eksctl or Cluster API.
	AutoscalingGroup string `json:"autoscalingGroup,omitempty"`
	// Reasons has everything that keeps the pod off.
	Reasons []schedule.Reason `json:"reasons"`
	// EvictAfterSeconds is how long the pod could stay before a NoExecute taint evicts it.
	EvictAfterSeconds *int64 `json:"evictAfterSeconds,omitempty"`
	// NoExecuteTaints has the taints, one of which would evict it.
	NoExecuteTaints []string `json:"noExecuteTaints,omitempty"`
}

// Pool names the pool that could add the nodes, with its kind. It is empty for nodes that exist.
func (g *Group) Pool() string { return poolName(g.NodePool, g.AutoscalingGroup) }

func poolName(nodePool, group string) string {
	switch {
	case nodePool != "":
		return "NodePool " + nodePool
	case group != "":
		return "node group " + group
	default:
		return ""
	}
}

// Eviction says why the group's nodes would evict the pod. It is empty if they would not.
func (g *Group) Eviction() string {
	if g.EvictAfterSeconds == nil {
		return ""
	}
	return fmt.Sprintf("evicted after %d s, as the toleration of %s ends then",
		max(*g.EvictAfterSeconds, 0), strings.Join(g.NoExecuteTaints, " or "))
}

func (g *Group) noteTaints(taints []corev1.Taint) {
	for i := 0; g.EvictAfterSeconds != nil && i < len(taints); i++ {
		if t := &taints[i]; t.Effect == corev1.TaintEffectNoExecute && !slices.Contains(g.NoExecuteTaints, t.ToString()) {
			g.NoExecuteTaints = append(g.NoExecuteTaints, t.ToString())
		}
	}
}

// New fills in the cells of each row from its groups.
func New(snapshot *cluster.Snapshot, pools []Pool, rows iter.Seq2[Row, []schedule.NodeGroup]) *Matrix {
	columns := columnsOf(snapshot, pools)
	m := &Matrix{Pools: pools}
	for row, groups := range rows {
		row.Cells = columns.cells(groups)
		columns.occupy(&row, groups)
		m.Workloads = append(m.Workloads, row)
	}
	return m
}

// Stranded counts the workloads that have nowhere for one more pod.
func (m *Matrix) Stranded() int {
	stranded := 0
	for i := range m.Workloads {
		if m.Workloads[i].Stranded {
			stranded++
		}
	}
	return stranded
}
