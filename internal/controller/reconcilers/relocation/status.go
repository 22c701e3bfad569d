package relocation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/metrics"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/core/relocation"
)

const mostStuckListed = 50

// report writes a Relocation's status, if that has changed. The write fails if anything else has been written since the
// pass read it, so no move begins on a stale count.
func (p *pass) report(ctx context.Context, s *standing) error {
	p.explain(&s.plan)
	object := s.DeepCopy()
	object.Status = s.status()
	if !equality.Semantic.DeepEqual(object.Status, s.Status) {
		if err := p.Client.Status().Update(ctx, object); err != nil {
			return err
		}
	}
	p.measure(s, &object.Status)
	for _, m := range s.completed {
		p.Metrics.RelocationMoves.WithLabelValues(s.Name, string(m.Method), metrics.MoveCompleted).Inc()
		p.event(&m.PodMove, corev1.EventTypeNormal, eventCompleted,
			fmt.Sprintf("Moved pod %s off node %s for Relocation %s", m.Name, m.Node, s.Name))
	}
	return nil
}

// explain adds to a plan what only the controller knows.
func (p *pass) explain(plan *relocation.Plan) {
	if p.view == nil {
		return
	}
	for i, stuck := range plan.Stuck {
		if r, found := p.refusals[p.view.ControllerOf(stuck.Subject)]; found && stuck.Type == v1alpha1.StuckRefused {
			plan.Stuck[i].Obstacle = r.Obstacle
		}
	}
	plan.InFlight = slices.DeleteFunc(plan.InFlight, func(s relocation.Subject) bool {
		pod := p.view.pod(s.Pod)
		kept := pod != nil && p.attempts[pod.UID] != nil && p.attempts[pod.UID].action == relocation.Keep
		if kept {
			plan.Stuck = append(plan.Stuck, relocation.Stuck{Subject: s, Obstacle: relocation.Obstacle{
				Type: v1alpha1.StuckRollout, Message: "it is released, and runs on until its Deployment's rollout has enough Ready pods",
				Fix: "wait for the rollout, or undo it if it is stuck",
			}})
		}
		return kept
	})
}

func (s *standing) status() v1alpha1.RelocationStatus {
	status := v1alpha1.RelocationStatus{
		Conditions: slices.Clone(s.Status.Conditions), Moved: s.Status.Moved + int32(len(s.completed)), Remaining: int32(s.plan.Remaining()),
	}
	for _, m := range s.moves {
		if !m.ended {
			status.Moves = append(status.Moves, m.PodMove)
		}
	}
	for _, st := range s.starts {
		status.Moves = append(status.Moves, st.PodMove)
	}
	status.InFlight = int32(len(status.Moves))
	set := func(kind string, is metav1.ConditionStatus, reason, message string) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: kind, Status: is, Reason: reason, Message: reconciler.CutNote(message), ObservedGeneration: s.Generation,
		})
	}
	if s.halt != nil {
		status.Remaining = s.Status.Remaining
		set(v1alpha1.ConditionReady, metav1.ConditionFalse, s.halt.Reason, s.halt.Message)
		set(v1alpha1.ConditionSettled, metav1.ConditionUnknown, s.halt.Reason, s.halt.Message)
		set(v1alpha1.ConditionStalled, metav1.ConditionUnknown, s.halt.Reason, s.halt.Message)
		return status
	}

	needAction := 0
	slices.SortFunc(s.plan.Stuck, func(a, b relocation.Stuck) int {
		return cmp.Or(urgency(a.Type)-urgency(b.Type), a.Pod.Ref().Compare(b.Pod.Ref()))
	})
	for i, stuck := range s.plan.Stuck {
		if i < mostStuckListed {
			status.Stuck = append(status.Stuck, v1alpha1.StuckPod{
				Namespace: stuck.Pod.Namespace, Name: stuck.Pod.Name, Node: stuck.Pod.Node,
				// A tenant writes some of this text, and must not make the status too large to store.
				Type: stuck.Type, Message: reconciler.CutNote(stuck.Message), Fix: reconciler.CutNote(stuck.Fix),
			})
		}
		if !relocation.GoesWithNode(stuck.Type) {
			status.StuckCount++
		}
		if relocation.NeedsAction(stuck.Type) {
			needAction++
		}
	}

	if s.Spec.Paused {
		set(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonPaused, "Finishes the moves in flight, and starts none.")
	} else {
		set(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonInForce, "Moves the pods that have to leave their nodes.")
	}
	switch {
	case s.early:
		set(v1alpha1.ConditionSettled, metav1.ConditionUnknown, v1alpha1.ReasonUnreadable, "The caches are behind the API server.")
	case status.Remaining+status.InFlight == 0:
		set(v1alpha1.ConditionSettled, metav1.ConditionTrue, v1alpha1.ReasonNoneRemain, "No pod has to leave its node.")
	default:
		set(v1alpha1.ConditionSettled, metav1.ConditionFalse, v1alpha1.ReasonPodsRemain,
			fmt.Sprintf("%d remaining, %d in flight, %d stuck.", status.Remaining, status.InFlight, status.StuckCount))
	}
	if needAction == 0 {
		set(v1alpha1.ConditionStalled, metav1.ConditionFalse, v1alpha1.ReasonNoneStuck, "No pod needs anybody to act.")
	} else {
		first := status.Stuck[0]
		set(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonPodsStuck,
			fmt.Sprintf("%d stuck until somebody acts; see status.stuck. Pod %s/%s: %s.", needAction, first.Namespace, first.Name, first.Message))
	}
	return status
}

func urgency(t v1alpha1.StuckType) int {
	switch {
	case relocation.NeedsAction(t):
		return 0
	case relocation.GoesWithNode(t):
		return 2
	default:
		return 1
	}
}

func (p *pass) measure(s *standing, status *v1alpha1.RelocationStatus) {
	if p.reported[s.Name] == nil {
		// Each starts at zero, so that an alert on its increase sees the first one.
		for _, method := range []v1alpha1.MoveMethod{v1alpha1.StartFirst, v1alpha1.EvictFirst} {
			for _, result := range []string{metrics.MoveCompleted, metrics.MoveFailed, metrics.MoveCancelled} {
				p.Metrics.RelocationMoves.WithLabelValues(s.Name, string(method), result)
			}
		}
	}
	p.Metrics.RelocationRemaining.WithLabelValues(s.Name).Set(float64(status.Remaining))
	p.Metrics.RelocationInFlight.WithLabelValues(s.Name).Set(float64(status.InFlight))
	counts := map[v1alpha1.StuckType]int{}
	for _, stuck := range s.plan.Stuck {
		if !relocation.GoesWithNode(stuck.Type) {
			counts[stuck.Type]++
		}
	}
	for t := range p.reported[s.Name].Difference(sets.KeySet(counts)) {
		p.Metrics.RelocationStuck.DeleteLabelValues(s.Name, string(t))
	}
	for t, n := range counts {
		p.Metrics.RelocationStuck.WithLabelValues(s.Name, string(t)).Set(float64(n))
	}
	p.reported[s.Name] = sets.KeySet(counts)
}
