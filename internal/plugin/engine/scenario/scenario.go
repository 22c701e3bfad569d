// Package scenario is the file that simulate reads. It is no CRD: no cluster stores it.
//
// It has no client, clock, file or log.
package scenario

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// Kind is a scenario's kind, in Tollgate's API group.
const Kind = "Scenario"

// Scenario describes node pools, their autoscaler and what happens to them over time. It is a file for `simulate`, and no cluster
// stores it.
type Scenario struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

// Spec is the body of a Scenario.
type Spec struct {
	// Duration is how long the scenario lasts, from 1s to 168h. It is required.
	Duration metav1.Duration `json:"duration"`
	// Autoscaler describes cluster-autoscaler.
	Autoscaler Autoscaler `json:"autoscaler"`
	// NodePools lists the node groups that the autoscaler may grow and shrink.
	NodePools []NodePool `json:"nodePools"`
	// Gates says when the checks of NodeGates pass. Those of a gate that is not listed pass after its expectedDuration, or never.
	Gates []Gate `json:"gates"`
	// Steps lists what happens. A step has a time and one of `run`, `taint`, `apply` and `delete`. Steps of the same time happen in
	// order.
	Steps []Step `json:"steps"`
}

// Autoscaler is cluster-autoscaler's version and its own flags.
type Autoscaler struct {
	// Version is the version to model: 1.34, 1.35 or 1.36, which is the default. 1.30 to 1.33 are modelled as 1.34 with their own
	// defaults, and later versions as 1.36.
	Version string `json:"version"`
	// Args are the autoscaler's own flags, one or many to an entry.
	Args []string `json:"args"`
}

// NodePool is a node group. What it leaves out is taken from the input's nodes that belong to it.
type NodePool struct {
	// Name is the pool's name. The nodes of the pool `batch` are `batch-1`, `batch-2` and so on.
	Name string `json:"name"`
	// Nodes is how many nodes are warm at time 0, counting those of the input. The default is 0.
	Nodes int32 `json:"nodes"`
	// Min is the autoscaler's lower bound. The default is 0.
	Min int32 `json:"min"`
	// Max is its upper bound. The default is the pool's size at time 0.
	Max *int32 `json:"max"`
	// BootTime is the time from the request for a node until it joins. The default is 1m.
	BootTime *metav1.Duration `json:"bootTime"`
	// Allocatable is what each node offers. The default is that of the pool's first node in the input.
	Allocatable corev1.ResourceList `json:"allocatable"`
	// Labels are each node's labels, with the same default. A new node also has its hostname, `kubernetes.io/os=linux` and, if no
	// label names its pool, `pool=<name>`.
	Labels map[string]string `json:"labels"`
	// Taints are each node's lasting taints, with the same default.
	Taints []corev1.Taint `json:"taints"`
	// StartupTaints are the taints with which a new node joins.
	StartupTaints []StartupTaint `json:"startupTaints"`
}

// Boot is BootTime, or its default.
func (p *NodePool) Boot() time.Duration {
	return ptr.Deref(p.BootTime, metav1.Duration{Duration: time.Minute}).Duration
}

// StartupTaint is a taint with which a new node joins.
type StartupTaint struct {
	// Key is the taint's key.
	Key string `json:"key"`
	// Value is its value.
	Value string `json:"value"`
	// Effect is its effect.
	Effect corev1.TaintEffect `json:"effect"`
	// RemovedAfter is the time from the join until the taint goes. Without it, only a gate or a step removes the taint.
	RemovedAfter *metav1.Duration `json:"removedAfter"`
}

// Taint returns the taint as a node carries it.
func (t StartupTaint) Taint() corev1.Taint {
	return corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}
}

// Gate says how long after a node's join the checks of a NodeGate pass.
type Gate struct {
	// Name is the name of a NodeGate.
	Name string `json:"name"`
	// ReadyAfter is the time from a node's join until the gate's checks pass.
	ReadyAfter *metav1.Duration `json:"readyAfter"`
}

// Step is one of Run, Taint, Apply and Delete, at a time.
type Step struct {
	// At is the step's time, from the start of the scenario.
	At metav1.Duration `json:"at"`
	// Every repeats a `run` at this interval.
	Every *metav1.Duration `json:"every"`
	// Until is when the repeats stop. None happens at that time. The default is the scenario's end.
	Until *metav1.Duration `json:"until"`

	// Run starts a Job. An evicted pod of it starts again from nothing.
	Run *Run `json:"run"`
	// Taint changes the taints of nodes.
	Taint *Taint `json:"taint"`
	// Apply is one manifest, written in place: a workload, Namespace, PlacementPolicy or NodeGate.
	// ---
	// The reader of the file decodes it into Apply.Object.
	Apply *runtime.RawExtension `json:"apply"`
	// Delete deletes a workload, node, PlacementPolicy or NodeGate, written as `KIND/NAME` or `KIND/NAMESPACE/NAME`. A run is
	// `job/NAME`.
	Delete string `json:"delete"`
}

// Run is a Job.
type Run struct {
	// Name is the Job's name.
	Name string `json:"name"`
	// Namespace is its namespace.
	Namespace string `json:"namespace"`
	// Pods is how many pods it has. The default is 1.
	Pods *int32 `json:"pods"`
	// For is how long each pod runs. Without it, they run to the end.
	For *metav1.Duration `json:"for"`
	// Every is another place for the step's `every`.
	Every *metav1.Duration `json:"every"`
	// Requests is what each pod requests.
	Requests corev1.ResourceList `json:"requests"`
	// Labels are the pods' labels.
	Labels map[string]string `json:"labels"`
	// Annotations are their annotations.
	Annotations map[string]string `json:"annotations"`
	// NodeSelector is their node selector.
	NodeSelector map[string]string `json:"nodeSelector"`
	// Tolerations are their tolerations.
	Tolerations []corev1.Toleration `json:"tolerations"`
}

// Count is Pods, or its default.
func (r *Run) Count() int { return int(ptr.Deref(r.Pods, 1)) }

// Taint is kubectl taint, for named nodes or for those that a pool has at the time.
type Taint struct {
	// Nodes names the nodes to change.
	Nodes []string `json:"nodes"`
	// Pool names a pool in place of `nodes`. The step changes the nodes that it has at the time.
	Pool string `json:"pool"`
	// Taints are the taints to add or remove, as for `kubectl taint --overwrite`.
	Taints []string `json:"taints"`
}

// Repeats returns how often a step happens in a scenario of some length, and how far apart.
func (s *Step) Repeats(length time.Duration) (times int64, every time.Duration) {
	if s.Run == nil || cmp.Or(s.Every, s.Run.Every) == nil {
		return 1, 0
	}
	every = cmp.Or(s.Every, s.Run.Every).Duration
	if s.Until != nil {
		length = min(length, s.Until.Duration)
	}
	if every <= 0 || length <= s.At.Duration {
		return 1, 0
	}
	return int64((length-s.At.Duration-1)/every) + 1, every
}

// The kinds, besides workloads, that a step can delete.
const (
	KindNode   = "Node"
	KindPolicy = "PlacementPolicy"
	KindGate   = "NodeGate"
)

// Target returns what Delete names. Its namespace is "" if none was written.
func (s *Step) Target() (cluster.Ref, bool) {
	parts := strings.Split(s.Delete, "/")
	ref := cluster.Ref{Name: parts[len(parts)-1]}
	if len(parts) == 3 {
		ref.Namespace = parts[1]
	}
	spelling := strings.ToLower(parts[0])
	for _, kind := range []string{KindNode, KindPolicy, KindGate} {
		if spelling == strings.ToLower(kind) && len(parts) == 2 {
			ref.Kind = kind
		}
	}
	for _, kind := range cluster.WorkloadKinds() {
		if spelling == strings.ToLower(kind.Kind) || spelling == kind.Resource || spelling != "" && spelling == kind.ShortName {
			ref.Kind = kind.Kind
		}
	}
	return ref, ref.Kind != "" && ref.Name != "" && (len(parts) == 2 || len(parts) == 3)
}
