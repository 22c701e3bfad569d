package explain

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/taint"
)

// Node is the answer for one node.
type Node struct {
	// Name is the node's name.
	Name string `json:"name"`
	// Cordoned is true if the node is cordoned.
	Cordoned bool `json:"cordoned"`
	// Taints are the node's taints.
	Taints []NodeTaint `json:"taints"`
	// Pods are the pods on the node that are not being deleted.
	Pods []Resident `json:"pods"`
	// Terminating has those that are, as namespace/name.
	Terminating []string `json:"terminating"`
	// Gates has the NodeGates that select the node.
	Gates []Gate `json:"gates"`
	// MeasuredAt is the moment at which the times of gates and evictions were measured.
	MeasuredAt time.Time `json:"measuredAt,omitzero"`
	// Workloads says for each workload whether one more pod could land here.
	Workloads []Applicant `json:"workloads"`
	// NotChecked has a sentence for each thing that the answer leaves out.
	NotChecked gap.List `json:"notChecked"`
}

// NodeTaint is a taint of a node, and what is known of why it is there.
type NodeTaint struct {
	// Key is the taint's key.
	Key string `json:"key"`
	// Value is its value.
	Value string `json:"value,omitempty"`
	// Effect is its effect.
	Effect corev1.TaintEffect `json:"effect"`
	// About is set for a well-known key.
	About *taint.Known `json:"about,omitempty"`
	// TimeAdded is when the taint was added, if that was recorded. Kubernetes records it for its own NoExecute taints.
	TimeAdded time.Time `json:"timeAdded,omitzero"`
}

// Resident is a pod on a node.
type Resident struct {
	// Namespace is the pod's namespace.
	Namespace string `json:"namespace"`
	// Name is the pod's name.
	Name string `json:"name"`
	// Workload is the workload that it belongs to.
	Workload cluster.Ref `json:"workload"`
	// EvictAfterSeconds is how long the pod tolerates a NoExecute taint of the node, from when the two first met.
	EvictAfterSeconds *int64 `json:"evictAfterSeconds,omitempty"`
	// EvictionDueInSeconds is the time from measuredAt to the eviction. It is negative once that is overdue, and needs the taint's
	// timeAdded.
	EvictionDueInSeconds *int64 `json:"evictionDueInSeconds,omitempty"`
	// CannotReturn says what would keep the pod's replacement off this node, even if the node were empty.
	CannotReturn []schedule.Reason `json:"cannotReturn"`
}

// Applicant is a workload's verdict for one node.
type Applicant struct {
	// Ref names the workload.
	cluster.Ref
	// Verdict says whether one more pod could land on the node.
	Verdict schedule.Verdict `json:"verdict"`
	// Reasons has everything that keeps the pod off.
	Reasons []schedule.Reason `json:"reasons"`
	// EvictAfterSeconds is how long the pod could stay before a NoExecute taint evicts it.
	EvictAfterSeconds *int64 `json:"evictAfterSeconds,omitempty"`
}

// Node explains a node: all of its pods, and which of the applicants may land there. It returns false
// if the snapshot has no such node.
func (e *Explainer) Node(name string, applicants []*cluster.Workload) (Node, bool) {
	node := e.state.Node(name)
	if node == nil {
		return Node{}, false
	}
	result := Node{Name: name, Cordoned: node.Spec.Unschedulable, NotChecked: slices.Clone(e.gaps)}
	result.Gates = e.gatesOn(node)
	now := e.now
	for _, t := range node.Spec.Taints {
		explained := NodeTaint{Key: t.Key, Value: t.Value, Effect: t.Effect}
		if known := gate.AboutTaint(e.snapshot, &t); known.Class != "" {
			explained.About = &known
		}
		if t.TimeAdded != nil {
			if explained.TimeAdded = t.TimeAdded.UTC(); explained.TimeAdded.After(now) {
				now = explained.TimeAdded
			}
		}
		result.Taints = append(result.Taints, explained)
	}
	for _, w := range e.snapshot.Workloads() {
		result.Pods = append(result.Pods, e.podsOn(w, node, now)...)
	}
	for _, pod := range e.snapshot.Pods {
		if pod.Node == name && pod.Terminating {
			result.Terminating = append(result.Terminating, pod.Namespace+"/"+pod.Name)
		}
	}
	e.noteClocks(&result, now)
	for _, w := range applicants {
		if w.Kind == cluster.KindPod && len(w.Pods) > 0 && e.state.NodeOf(w.Pods[0]) != nil {
			// A bare pod that has its node goes nowhere else.
			continue
		}
		q := e.prepare(w)
		fit := e.fitOn(node, q)
		e.describeTaints(fit.Reasons)
		result.Workloads = append(result.Workloads, Applicant{w.Ref, fit.Verdict, fit.Reasons, fit.EvictAfterSeconds})
		for _, g := range slices.Concat(q.preview.NotChecked, q.check.NotChecked(), e.workloadGaps(w)) {
			result.NotChecked = append(result.NotChecked, g.About(w))
		}
	}
	return result, true
}

// noteClocks says what the times of a node's gates and evictions rest on.
func (e *Explainer) noteClocks(n *Node, now time.Time) {
	dated := slices.ContainsFunc(n.Pods, func(r Resident) bool { return r.EvictionDueInSeconds != nil })
	if dated || len(n.Gates) > 0 && !e.now.IsZero() {
		n.MeasuredAt = now.UTC().Truncate(time.Second)
	}
	if !n.MeasuredAt.IsZero() && !e.snapshot.Live {
		times := "the gates' times"
		if dated {
			times = "times"
		}
		n.NotChecked = append(n.NotChecked, gap.Missing("what happened after %s, the newest time in the input; %s are measured against it",
			n.MeasuredAt.Format(time.RFC3339), times))
	}
	if slices.ContainsFunc(n.Pods, func(r Resident) bool { return r.EvictAfterSeconds != nil && r.EvictionDueInSeconds == nil }) {
		n.NotChecked = append(n.NotChecked, gap.Unmodelled("how much of each eviction time has already passed"))
	}
	if dated {
		n.NotChecked = append(n.NotChecked, gap.Unmodelled("the eviction clocks themselves, which no object records: "+
			"a restart of kube-controller-manager starts them again, and a pod whose tolerationSeconds was changed "+
			"after the taint came still goes at its old time"))
	}
}

// dueIn returns the seconds from now until an eviction, or nil if the taint does not say when it came.
func dueIn(eviction taint.Eviction, pod *cluster.Pod, now time.Time) *int64 {
	if eviction.Taint.TimeAdded == nil || !pod.Stored {
		return nil
	}
	met := slices.MaxFunc([]time.Time{eviction.Taint.TimeAdded.Time, pod.Created, pod.Started}, time.Time.Compare)
	return new(eviction.AfterSeconds - max(int64(now.Sub(met)/time.Second), 0))
}

func (e *Explainer) podsOn(w *cluster.Workload, node *schedule.Node, now time.Time) []Resident {
	pods := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *cluster.Pod) bool { return e.state.NodeOf(pod) != node || pod.Terminating })
	if len(pods) == 0 {
		return nil
	}
	// A static pod runs whatever becomes of its mirror.
	static := w.Role() == cluster.Mirror
	q := e.prepare(w)
	lasting := []schedule.ReasonType{
		schedule.ReasonTaint, schedule.ReasonCordon, schedule.ReasonNodeSelector, schedule.ReasonNodeAffinity, schedule.ReasonNodeName,
		schedule.ReasonRefused, schedule.ReasonGuard, schedule.ReasonFeature, schedule.ReasonPodGroup, schedule.ReasonKubelet,
	}
	var reasons []schedule.Reason
	if fit := e.fitOn(node, q); fit.Verdict == schedule.Blocked && !static {
		reasons = slices.DeleteFunc(fit.Reasons, func(r schedule.Reason) bool { return !slices.Contains(lasting, r.Type) && !r.Stuck })
		e.describeTaints(reasons)
	}
	result := make([]Resident, len(pods))
	for i, pod := range pods {
		result[i] = Resident{Namespace: pod.Namespace, Name: pod.Name, Workload: w.Ref, CannotReturn: reasons}
		tolerations := pod.Template.Tolerations
		if !pod.Stored {
			tolerations = q.preview.Template.Tolerations
		}
		if eviction, evicted := e.policies.Settings().Eviction(node.Spec.Taints, tolerations); evicted && !static {
			result[i].EvictAfterSeconds, result[i].EvictionDueInSeconds = &eviction.AfterSeconds, dueIn(eviction, pod, now)
		}
	}
	return result
}
