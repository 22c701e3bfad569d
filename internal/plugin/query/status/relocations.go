package status

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/relocation"
)

// Relocation is the state of a Relocation, as the controller last reported it.
type Relocation struct {
	Resource
	// Paused is true if it is paused.
	Paused bool `json:"paused"`
	// Settled is true if no pod is left to move.
	Settled bool `json:"settled"`
	// Stalled is true if some pod stays until somebody acts.
	Stalled bool `json:"stalled"`
	// Reported is false until a controller has written the fields below.
	Reported bool `json:"reported"`
	// Moved counts the completed moves.
	Moved int `json:"moved"`
	// Remaining counts the pods that have yet to leave their node.
	Remaining int `json:"remaining"`
	// InFlight counts the moves that have begun and not ended.
	InFlight int `json:"inFlight"`
	// EvictedFirst has the pods of the moves in flight that began with an eviction. These leave nothing to end by hand.
	EvictedFirst []cluster.Ref `json:"evictedFirst"`
	// Stuck has up to 50 of the pods that cannot move now.
	Stuck []v1alpha1.StuckPod `json:"stuck"`
	// StuckCount counts the remaining pods that cannot move now.
	StuckCount int `json:"stuckCount"`
}

// Move is a move whose old pod has been released from its ReplicaSet.
type Move struct {
	relocation.OpenMove
	// Abandoned says why the controller may never end the move.
	Abandoned string `json:"abandoned,omitempty"`
}

// Offer is a Relocation that would replace pods which missed their policy.
type Offer struct {
	// Workloads has the workloads whose pods it would move.
	Workloads []cluster.Ref `json:"workloads"`
	// Command is a shell command that creates it.
	Command string `json:"command"`
}

// overdueAfter is how long the controller gets to undo a move that has timed out.
const overdueAfter = time.Minute

func (s *builder) addRelocations(workloads []*cluster.Workload, now time.Time) {
	for _, r := range s.snapshot.Relocations {
		s.addRelocation(r)
	}
	var abandoned []Move
	for _, open := range relocation.OpenMoves(s.snapshot, workloads) {
		m := Move{open, s.whyAbandoned(open, now)}
		if s.Moves = append(s.Moves, m); m.Abandoned != "" {
			abandoned = append(abandoned, m)
		}
	}
	if len(abandoned) > 0 {
		first, others := abandoned[0], ""
		if len(abandoned) > 1 {
			others = fmt.Sprintf(", nor %d more", len(abandoned)-1)
		}
		s.Problems = append(s.Problems, fmt.Sprintf("The controller may never end the move of pod %s/%s%s: %s. "+
			"A released pod runs beside its replacement, and no rollout replaces it. End the move by hand.",
			first.Namespace, first.Name, others, first.Abandoned))
	}
	// Whoever may not list policies has been told that Tollgate's resources are hidden.
	if len(s.Moves) > 0 || !s.PoliciesUnread && s.Webhook.State != NotInstalled {
		s.NotChecked = append(s.NotChecked, cluster.Describe(s.snapshot.UnreadOf("", cluster.Relocations))...)
	}
}

func (s *builder) addRelocation(r *v1alpha1.Relocation) {
	reported := &r.Status
	holds := func(kind string) bool {
		c := meta.FindStatusCondition(reported.Conditions, kind)
		return c != nil && c.Status == metav1.ConditionTrue && c.ObservedGeneration == r.Generation
	}
	state := Relocation{
		Resource: s.stateOf("Relocation", &r.ObjectMeta, reported.Conditions, relocation.Validate(r)),
		Paused:   r.Spec.Paused, Settled: holds(v1alpha1.ConditionSettled), Stalled: holds(v1alpha1.ConditionStalled),
		Reported: meta.FindStatusCondition(reported.Conditions, v1alpha1.ConditionSettled) != nil,
		Moved:    int(reported.Moved), Remaining: int(reported.Remaining), InFlight: int(reported.InFlight),
		Stuck: reported.Stuck, StuckCount: int(reported.StuckCount),
	}
	for _, m := range reported.Moves {
		if m.Method == v1alpha1.EvictFirst {
			state.EvictedFirst = append(state.EvictedFirst, cluster.Ref{Kind: cluster.KindPod, Namespace: m.Namespace, Name: m.Name})
		}
	}
	if state.Stalled && !state.Paused {
		s.Problems = append(s.Problems, fmt.Sprintf("Relocation %s is stalled: some pods stay until somebody acts", r.Name))
	}
	s.Relocations = append(s.Relocations, state)
}

func (s *builder) whyAbandoned(m relocation.OpenMove, now time.Time) string {
	i := slices.IndexFunc(s.Relocations, func(r Relocation) bool { return r.Name == m.Relocation })
	switch {
	case s.Webhook.State == NotInstalled:
		return "Tollgate is not installed"
	case s.Webhook.State == NotAnswering:
		return "the controller does not answer"
	case m.Relocation == "":
		return "its annotation " + v1alpha1.RelocatingAnnotation + " is missing or cannot be read"
	case i < 0 && s.snapshot.Live && !s.snapshot.Lacks("", cluster.Relocations):
		return "Relocation " + m.Relocation + " is gone"
	case i < 0:
		return ""
	}
	r := s.snapshot.Relocations[i]
	switch timeout := relocation.New(r).ReadyTimeout; {
	case meta.IsStatusConditionFalse(r.Status.Conditions, v1alpha1.ConditionReady):
		return "Relocation " + r.Name + " is not Ready"
	case !now.IsZero() && !m.Since.IsZero() && now.Sub(m.Since) > timeout+overdueAfter:
		return fmt.Sprintf("it began at %s, and the readyTimeout is %s", m.Since.UTC().Format(time.RFC3339), timeout)
	default:
		return ""
	}
}

// offerRelocation tries a pod of each workload that missed its policy. A Relocation moves only a pod whose node is ruled
// out: one that merely lacks a toleration still needs its restart.
func (s *builder) offerRelocation(now time.Time) {
	if len(s.Missed) == 0 || !s.snapshot.KnowsNodes() || s.Webhook.State == NotInstalled {
		return
	}
	c := relocation.NewCluster(s.snapshot, s.policies, now)
	object := relocation.Offer("follow-policies",
		v1alpha1.RelocationSpec{When: v1alpha1.RelocationCauses{PlacementChanged: true}}, s.snapshot.Relocations)
	offered := relocation.New(object)
	var standing []*relocation.Relocation
	for _, r := range s.snapshot.Relocations {
		standing = append(standing, relocation.New(r))
	}
	var offer Offer
	var namespaces []string
	for _, missed := range s.Missed {
		hasCause := func(r *relocation.Relocation, pod *cluster.Pod) bool {
			node := c.State.NodeOf(pod)
			return node != nil && pod.Active() && c.Cause(r, relocation.Subject{Pod: pod, Workload: c.WorkloadOf(pod)}, node.Node) != ""
		}
		pods := missed.Workload.Pods
		i := slices.IndexFunc(pods, func(pod *cluster.Pod) bool { return pod.ReleasedFrom == "" && hasCause(offered, pod) })
		if i < 0 || slices.ContainsFunc(standing, func(r *relocation.Relocation) bool { return hasCause(r, pods[i]) }) {
			continue
		}
		if plans := c.PlanAmong([]*relocation.Relocation{offered}, nil, pods[i:i+1]); len(plans[0].Start) > 0 {
			offer.Workloads, namespaces = append(offer.Workloads, missed.Ref), append(namespaces, missed.Namespace)
		}
	}
	if len(offer.Workloads) == 0 {
		return
	}
	object.Spec.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: slices.Compact(namespaces)},
	}}
	offer.Command = relocation.CreateCommand(object)
	s.Offer = &offer
}
