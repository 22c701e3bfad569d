package explain

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// PodState says how far a pod has got.
type PodState string

// The states.
const (
	// Pending means that the pod has no node.
	Pending PodState = "Pending"
	// Bound means that the pod has a node, whether or not its containers have started.
	Bound PodState = "Bound"
	// Terminating means that the pod is being deleted.
	Terminating PodState = "Terminating"
	// Finished means that the pod has succeeded or failed.
	Finished PodState = "Finished"
)

// Pod is what an answer adds when it is about one pod that exists.
type Pod struct {
	// Name is the pod's name.
	Name string `json:"name"`
	// State says how far the pod has got.
	State PodState `json:"state"`
	// Phase is the pod's `status.phase`.
	Phase corev1.PodPhase `json:"phase,omitempty"`
	// Ready is true if the pod is Ready.
	Ready bool `json:"ready"`
	// Node is the pod's node.
	Node string `json:"node,omitempty"`
	// NominatedNode is the node on which the scheduler is making room for it.
	NominatedNode string `json:"nominatedNode,omitempty"`
	// Grounds says why the pod may run on its node.
	Grounds []string `json:"grounds"`
	// Objections says what would keep it off that node if it came now.
	Objections []string `json:"objections"`
	// EvictAfterSeconds is how long the pod tolerates a NoExecute taint of its node, from when the two first met.
	EvictAfterSeconds *int64 `json:"evictAfterSeconds,omitempty"`
	// Scheduler is the pod's PodScheduled condition, while that is false.
	Scheduler *Statement `json:"scheduler,omitempty"`
	// Disagreement says how the scheduler's verdict differs from this answer.
	Disagreement string `json:"disagreement,omitempty"`
}

// Statement is what a part of Kubernetes says, in its own words.
type Statement struct {
	// Reason is the condition's reason.
	Reason string `json:"reason"`
	// Message is the condition's message.
	Message string `json:"message"`
}

func statementOf(s *cluster.Statement) *Statement {
	if s == nil {
		return nil
	}
	return &Statement{Reason: s.Reason, Message: s.Message}
}

// Pod explains one of a workload's pods by its own spec. A manifest is still to be admitted, and so is its workload's next pod.
func (e *Explainer) Pod(w *cluster.Workload, pod *cluster.Pod) Workload {
	if !diagnosis.Exists(pod) {
		return e.Workload(w)
	}
	q := e.judge.ExistingPod(w, pod)
	result := Workload{Ref: w.Object(), Pod: &Pod{
		Name: pod.Name, State: stateOf(pod), Phase: pod.Phase, Ready: pod.Ready, Node: pod.Node, NominatedNode: pod.Nominated,
	}}
	result.Placement, result.Wildcards = e.storedPlacement(w, pod)
	switch result.Pod.State {
	case Pending:
		e.explainPending(q, &result)
	case Finished:
	case Bound, Terminating:
		result.NodeGroups = e.judge.Groups(q)
		e.explainBound(q, &result)
		result.Notes = append(result.Notes, noteReleased(pod)...)
	}
	result.Notes = append(result.Notes, e.judge.NoteDryRuns(w)...)
	result.NotChecked = slices.Concat(e.gaps, result.NotChecked)
	return result
}

func stateOf(pod *cluster.Pod) PodState {
	switch {
	case pod.Finished():
		return Finished
	case pod.Terminating:
		return Terminating
	case pod.Node == "":
		return Pending
	default:
		return Bound
	}
}

func (e *Explainer) explainPending(q *diagnosis.Question, result *Workload) {
	e.diagnose(q, result)
	if result.Stale {
		result.Advice = append(result.Advice, diagnosis.AdviseStale(q.Workload, q.Pod))
	}
	if result.Healing != nil {
		result.Advice = append(result.Advice, "If it stays Pending with the policies applied, check the controller: kubectl tollgate status")
	}
	if result.Fix != nil && result.Fix.Policy == nil && q.Pod.Owner != (cluster.Ref{}) {
		result.Advice = append(result.Advice, fmt.Sprintf("Make the change below in the template of %s.", q.Workload.Ref))
	}
	result.Pod.Scheduler, result.Pod.Disagreement = statementOf(q.Pod.Unscheduled), disagreement(q, result)
}

// disagreement compares verdicts, never words: the scheduler's message names only each node's first blocker.
func disagreement(q *diagnosis.Question, result *Workload) string {
	fits := slices.ContainsFunc(result.NodeGroups, func(g schedule.NodeGroup) bool { return g.Pool == nil && g.Verdict != schedule.Blocked })
	switch said := q.Pod.Unscheduled; {
	case len(result.NodeGroups) == 0:
		return ""
	case q.Pod.Nominated != "" && result.Stranded():
		return "The scheduler has nominated node " + q.Pod.Nominated + ", and Tollgate finds no place there. " +
			"The pod may be waiting for its victims to go, or the node has changed since."
	case said == nil && fits && !q.Check.UsesDefaultScheduler():
		return "No scheduler has given a verdict. Check that " + q.Check.Template.SchedulerName + ", which the pod names, is running."
	case said == nil || !fits:
		return ""
	case said.Reason == corev1.PodReasonSchedulerError:
		return "Tollgate finds a node, but the scheduler met an error. Go by its message."
	default:
		return "Tollgate finds a node, and the scheduler found none. Go by the scheduler: unless the cluster has changed since " +
			"it last tried, it weighs something that this answer does not."
	}
}

// explainBound says which of its node's taints and labels let the pod in, and which came too late to keep it out.
func (e *Explainer) explainBound(q *diagnosis.Question, result *Workload) {
	pod, t, rules := result.Pod, q.Check.Template, e.policies.Settings()
	node := e.state.Node(pod.Node)
	switch {
	case pod.Node == "":
		return
	case node == nil:
		result.NotChecked = append(result.NotChecked, gap.Missing("the pod's node, %s, which was not found", pod.Node))
		return
	case q.Pod.IsMirror():
		pod.Grounds = []string{"it is a static pod, which its kubelet runs whatever the node's taints"}
		return
	}
	for _, own := range node.Spec.Taints {
		if i := rules.First(t.Tolerations, &own); i >= 0 {
			pod.Grounds = append(pod.Grounds, "it tolerates "+own.ToString()+from(sourceOf(&result.Placement, &t.Tolerations[i])))
		} else if own.Effect == corev1.TaintEffectPreferNoSchedule {
			pod.Grounds = append(pod.Grounds, own.ToString()+" only lowers the node's score")
		}
	}
	if len(node.Spec.Taints) == 0 {
		pod.Grounds = append(pod.Grounds, "the node has no taints")
	}
	for _, label := range result.Placement.NodeSelector {
		if value, has := node.Labels[label.Key]; has && value == label.Value {
			pod.Grounds = append(pod.Grounds, "the node has the label "+label.Key+"="+label.Value+", which it selects"+from(label.Source))
		}
	}
	fit := q.Check.Fit(node)
	isAffinity := func(r schedule.Reason) bool { return r.Type == schedule.ReasonNodeAffinity }
	if a := t.NodeAffinity; a != nil && a.RequiredDuringSchedulingIgnoredDuringExecution != nil &&
		!slices.ContainsFunc(fit.Reasons, isAffinity) {
		pod.Grounds = append(pod.Grounds,
			"the node meets its affinity: "+schedule.FormatTerms(a.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms))
	}
	if fit.Verdict == schedule.Blocked {
		for _, r := range fit.Reasons {
			pod.Objections = append(pod.Objections, r.Message)
		}
	}
	if eviction, evicted := rules.Eviction(node.Spec.Taints, t.Tolerations); evicted {
		pod.EvictAfterSeconds = &eviction.AfterSeconds
	}
}

func from(source policy.Source) string {
	if source.Kind == policy.FromPodSpec {
		return ""
	}
	return " (" + source.String() + ")"
}

// storedPlacement lists what the pod has. It records no sources, so each part gets the one that it has in the workload's next pod.
func (e *Explainer) storedPlacement(w *cluster.Workload, pod *cluster.Pod) (policy.Placement, []policy.Expansion) {
	t, own := pod.Template, policy.Source{Kind: policy.FromPodSpec}
	next := e.policies.Preview(e.snapshot, w)
	var placement policy.Placement
	for _, toleration := range t.Tolerations {
		if !wildcard.IsMarker(toleration) {
			placement.Tolerations = append(placement.Tolerations,
				policy.Toleration{Toleration: toleration, Source: sourceOf(&next.Placement, &toleration)})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(t.NodeSelector)) {
		label := policy.Label{Key: key, Value: t.NodeSelector[key], Source: own}
		if i := slices.IndexFunc(next.Placement.NodeSelector, func(l policy.Label) bool { return l.Key == key && l.Value == label.Value }); i >= 0 {
			label.Source = next.Placement.NodeSelector[i].Source
		}
		placement.NodeSelector = append(placement.NodeSelector, label)
	}
	switch {
	case t.NodeAffinity == nil:
	case equality.Semantic.DeepEqual(t.NodeAffinity, next.Template.NodeAffinity):
		placement.NodeAffinity = next.Placement.NodeAffinity
	case w.Role() == cluster.Daemon:
		placement.NodeAffinity = []policy.Affinity{{NodeAffinity: *t.NodeAffinity, Source: policy.Source{Kind: policy.FromDaemonSet}}}
	default:
		placement.NodeAffinity = []policy.Affinity{{NodeAffinity: *t.NodeAffinity, Source: own}}
	}
	// A pattern is shown only if the pod has every key that it stands for now.
	lacks := func(key string) bool {
		return !slices.ContainsFunc(t.Tolerations, func(toleration corev1.Toleration) bool { return toleration.Key == key })
	}
	return placement, slices.DeleteFunc(next.Expansions, func(x policy.Expansion) bool { return slices.ContainsFunc(x.Keys, lacks) })
}

func sourceOf(placement *policy.Placement, toleration *corev1.Toleration) policy.Source {
	for _, t := range placement.Tolerations {
		if taint.FormatToleration(&t.Toleration) == taint.FormatToleration(toleration) {
			return t.Source
		}
	}
	return policy.Source{Kind: policy.FromPodSpec}
}
