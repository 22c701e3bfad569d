// Package diagnosis says why a pod has no node, and what would give it one. The pod is either the next that a workload
// would make, or one that exists, which is judged by its own stored spec.
package diagnosis

import (
	"slices"
	"sync"
	"time"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/scheduler"
)

// Judge answers from one snapshot. It is not safe for concurrent use.
type Judge struct {
	Snapshot  *cluster.Snapshot
	Policies  *policy.Set
	State     *schedule.State
	Scheduler *scheduler.Scheduler
	Gates     []*gate.Gate
	// Gaps are those of the snapshot, which bear on every answer. A Diagnosis does not repeat them.
	Gaps gap.List
	// Now is the moment against which the holds of gates are measured. It starts as the newest time in the snapshot.
	Now time.Time
	// Unscored spares the cost of asking upstream's scheduler for scores.
	Unscored bool

	// workloads gathers them when it is first called.
	workloads func() []*cluster.Workload
	quotas    *cluster.QuotaUsage
	alike     map[podClass]*Diagnosis
	// hasAutoscaler reports whether the snapshot holds cluster-autoscaler, which need not run yet.
	hasAutoscaler func() bool
	// byPoolLabel, heldByGates and hasVirtualNodes look at every node when they are first called.
	byPoolLabel     func() map[string]schedule.NodeSet
	heldByGates     func() []schedule.NodeSet
	hasVirtualNodes func() bool
	// deviceNodes is nil until publishesDevices is asked.
	deviceNodes map[string]bool
	// labelValues keeps the answers of valuesOf.
	labelValues map[string]string
}

// New prepares a snapshot for questions.
func New(snapshot *cluster.Snapshot, settings cluster.Settings) *Judge {
	j := &Judge{
		Snapshot:  snapshot,
		Policies:  policy.SetOf(snapshot, settings),
		State:     schedule.NewState(snapshot, settings.Rules),
		Gates:     gate.All(snapshot.Gates),
		Now:       gate.LastSeen(snapshot),
		quotas:    cluster.NewQuotaUsage(snapshot),
		workloads: sync.OnceValue(snapshot.Workloads),
		alike:     map[podClass]*Diagnosis{},

		labelValues: map[string]string{},
	}
	j.hasAutoscaler = sync.OnceValue(func() bool { return slices.ContainsFunc(j.workloads(), IsAutoscaler) })
	j.byPoolLabel = sync.OnceValue(func() map[string]schedule.NodeSet {
		return schedule.GroupNodes(j.State, func(node *schedule.Node) string { return cluster.PoolLabel(node.Node) })
	})
	j.heldByGates = sync.OnceValue(j.findHeldByGates)
	j.hasVirtualNodes = sync.OnceValue(func() bool { return slices.ContainsFunc(snapshot.Nodes, isVirtual) })
	j.State.PreviewDaemons(func(w *cluster.Workload) *cluster.Template {
		if pod := schedule.NewestPod(w); pod != nil {
			return pod
		}
		return new(j.Policies.Preview(snapshot, w).Template)
	})
	j.Scheduler, j.Gaps = scheduler.New(j.State), j.snapshotGaps()
	return j
}

// Diagnosis is the answer to a Question.
type Diagnosis struct {
	// NodeGroups has the nodes, grouped by their answer. The best verdict comes first, then the nearest misses.
	NodeGroups []schedule.NodeGroup `json:"nodeGroups"`
	// Preemption is set if the pod gets a node only by preempting other pods.
	Preemption *Preemption `json:"preemption,omitempty"`
	// WaitsFor names the gates whose release gives the pod a place, when it has none now.
	WaitsFor []string `json:"waitsFor"`
	// NearestMiss is the node group that is easiest to open, when there is nowhere to go.
	NearestMiss *schedule.NodeGroup `json:"nearestMiss,omitempty"`
	// Fix is a change that gives the pod a place, if Tollgate found one.
	Fix *Fix `json:"fix,omitempty"`
	// Healing has the tolerations that Tollgate's controller will add to a Pending pod, if they give it a place.
	Healing *Fix `json:"healing,omitempty"`
	// Stale is true if a Pending pod has no place, but the pod that would replace it has one.
	// ---
	// See AdviseStale.
	Stale bool `json:"stale,omitzero"`
	// Advice says what can be done, when the pod has nowhere to go or a DaemonSet misses nodes. It names no pod.
	Advice []string `json:"advice"`
	// NotChecked has a sentence for each thing that the answer leaves out.
	NotChecked gap.List `json:"notChecked"`

	// Objections is the part of the Advice that says why a toleration which would give the pod a place is no Fix.
	Objections []string  `json:"-"`
	Question   *Question `json:"-"`
}

// Preemption is a place that the pod gets only by having pods of lower priority deleted.
type Preemption struct {
	// Node is the node that the pod would get.
	Node string `json:"node"`
	// Victims are the pods that would be deleted.
	Victims []Victim `json:"victims"`
}

// Victim is a pod that is preempted.
type Victim struct {
	// Namespace is the pod's namespace.
	Namespace string `json:"namespace"`
	// Name is the pod's name.
	Name string `json:"name"`
}

// HasPlace reports whether some node would take the pod, if need be by preemption, or some pool could add one.
func (d *Diagnosis) HasPlace() bool {
	return d.Preemption != nil || slices.ContainsFunc(d.NodeGroups, isOpen)
}

func isOpen(g schedule.NodeGroup) bool { return g.Verdict != schedule.Blocked }

// Stranded reports whether the pod has no place, and no gate is about to give it one.
func (d *Diagnosis) Stranded() bool { return !d.HasPlace() && len(d.WaitsFor) == 0 }

// Diagnose holds a pod against every node and pool, and looks for a fix if it needs one.
func (j *Judge) Diagnose(q *Question) *Diagnosis {
	if !j.Unscored && len(q.Holds) == 0 {
		q.Ranking = j.Scheduler.Rank(q.Check, q.shortlist())
	}
	d := &Diagnosis{Question: q, NodeGroups: j.Groups(q)}
	t := q.Check.Template
	d.NotChecked = slices.Concat(j.questionGaps(q), schedule.PoolGaps(d.NodeGroups...), j.pressureGaps(d.NodeGroups, t))
	j.addPreemption(d)
	if !d.HasPlace() {
		d.WaitsFor = AwaitedGates(d.NodeGroups)
	}
	daemon := q.Check.Daemon != nil
	if !d.HasPlace() || d.Preemption != nil || daemon {
		d.NotChecked = append(d.NotChecked, q.Check.RoomNotChecked()...)
	}
	if d.Stranded() && !daemon && q.Target == "" && len(q.Holds) == 0 {
		d.NotChecked = append(d.NotChecked, j.otherGroupsGaps()...)
	}
	switch {
	case j.leaveOutVirtualNodes(d):
	case d.Stranded():
		j.mend(d)
	case daemon && d.HasPlace() && d.Preemption == nil:
		// A DaemonSet that keeps off the control plane usually means to.
		if fix, _, advice := j.findFix(d); fix != nil && !fix.Patch.OpensControlPlane() {
			d.Fix, d.Advice = fix, advice
		}
	}
	if daemon {
		d.Advice = append(d.Advice, j.adviseDaemon(d.NodeGroups, q.Preview.LeftOut)...)
	}
	return d
}

// mend says what can be done for a pod that has nowhere to go.
func (j *Judge) mend(d *Diagnosis) {
	q := d.Question
	if len(d.NodeGroups) > 0 {
		d.NearestMiss = &d.NodeGroups[0]
	}
	if q.Pod != nil {
		if d.Healing = j.healing(d); d.Healing != nil {
			return
		}
		if d.Stale = j.isStale(q); d.Stale {
			return
		}
	}
	fix, opened, advice := j.findFix(d)
	if fix != nil {
		d.Fix, d.NearestMiss = fix, opened
	} else {
		d.Objections = advice
	}
	d.Advice = slices.Concat(adviseDenied(&q.Preview), adviseHolds(q), adviseStuck(d.NodeGroups), j.advise(q), j.adviseSelector(d), advice)
}

// FitOn judges one node.
func (j *Judge) FitOn(node *schedule.Node, q *Question) schedule.Fit {
	fit := q.Check.Fit(node)
	if fit.Verdict != schedule.Blocked {
		if reasons := q.Ranking.Refused[node]; reasons != nil {
			fit = schedule.Fit{Verdict: schedule.Blocked, Reasons: reasons}
		} else if reason, refused := schedule.KubeletRefusal(node.Node, q.Check.Template, j.State.Rules()); refused {
			fit = schedule.Fit{Verdict: schedule.Blocked, Reasons: []schedule.Reason{reason}}
		}
	}
	j.blameGates(fit.Reasons, node.Node)
	return q.held(fit)
}

// addPreemption says whom the pod would preempt, if the scheduler finds it no node.
func (j *Judge) addPreemption(d *Diagnosis) {
	q := d.Question
	if len(q.Holds) > 0 || !q.Check.UsesDefaultScheduler() {
		return
	}
	if len(q.Ranking.Scores) > 0 || j.Unscored && q.anyNode(q.Check.Feasible) {
		return
	}
	found := j.preempt(q)
	if found == nil {
		if q.Pod == nil && j.Snapshot.Live && !j.Snapshot.Listed["priorityclasses"] && q.Check.Template.PriorityClassName == "" {
			d.NotChecked = append(d.NotChecked,
				gap.Forbidden("a default PriorityClass, which may let the pod preempt, as none could be listed"))
		}
		return
	}
	d.Preemption = &Preemption{Node: found.Node.Name}
	for _, pod := range found.Victims {
		d.Preemption.Victims = append(d.Preemption.Victims, Victim{pod.Namespace, pod.Name})
	}
}

func (j *Judge) preempt(q *Question) *scheduler.Preemption {
	if found := j.Scheduler.PreemptAmong(q.Check, q.shortlist()); found != nil && j.kubeletAdmits(found.Node, q) {
		return found
	}
	return nil
}

func (j *Judge) kubeletAdmits(node *schedule.Node, q *Question) bool {
	_, refused := schedule.KubeletRefusal(node.Node, q.Check.Template, j.State.Rules())
	return !refused
}

// takes is FitOn without the reasons, and without the Holds.
func (j *Judge) takes(node *schedule.Node, q *Question) bool {
	return q.Check.Feasible(node) && j.kubeletAdmits(node, q)
}

// provisionable reports whether some pool could add a node for the pod.
func provisionable(q *Question) bool {
	return slices.ContainsFunc(q.pools, func(pool *cluster.NodePool) bool { return q.Check.FitPool(pool).Verdict != schedule.Blocked })
}
