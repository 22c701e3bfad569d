package webhook

import (
	"context"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/policy"
)

// delayScaleUp gives a new pod the provisional delay, if a warming node may take it. While any older pod is
// Pending, cluster-autoscaler acts on a new one as soon as the scheduler has, sooner than a reconciler can.
func (s *Server) delayScaleUp(ctx context.Context, role cluster.Role, pod *podTemplate, decided *cluster.Template) {
	_, own := pod.Metadata.Annotations[gate.PodScaleUpDelay]
	if !own && role == cluster.Ordinary && decided.NodeName == "" && s.Cache.MayWarmFor(ctx, decided) {
		*decided = decided.WithAnnotation(gate.PodScaleUpDelay, gate.ProvisionalDelay).
			WithAnnotation(v1alpha1.AutoscalerHoldAnnotation, gate.ProvisionalDelay)
	}
}

// gateCautions warns the author of a pod or a workload whose own wildcards let it past a gate. The authors
// of a policy and of a namespace's annotation are warned once, when they write it.
func (s *Server) gateCautions(subject *policy.Subject, decision *policy.Decision) []string {
	if subject.Role == cluster.Mirror || subject.Role == cluster.Daemon && subject.DaemonSet == "" {
		return nil
	}
	own := slices.DeleteFunc(slices.Clone(decision.Expansions), func(x policy.Expansion) bool {
		return x.Source.Kind != policy.FromPodSpec && x.Source.Kind != policy.FromPodAnnotation
	})
	ds := cluster.Ref{Kind: cluster.KindDaemonSet, Namespace: subject.Namespace.Name, Name: subject.DaemonSet}
	return gate.Cautions(s.Cache.Gates(), ds, &subject.Template, &decision.Template, own, s.Cache.Policies().Settings().Rules)
}

// admitGated gives a node its gates' taints as it is created, or as a label makes it match. Everything
// else about gates is left to the reconciler.
func (s *Server) admitGated(ctx context.Context, request *admissionv1.AdmissionRequest) (answer, error) {
	gates := s.Cache.Gates()
	// NodeRestriction looks again at what a webhook has changed, and refuses a node's own update if the
	// taints differ.
	ownUpdate := request.Operation == admissionv1.Update && strings.HasPrefix(request.UserInfo.Username, cluster.KubeletPrefix)
	if len(gates) == 0 || ownUpdate {
		return answer{}, nil
	}
	node, old, err := decode[corev1.Node](request)
	if err != nil {
		return answer{}, err
	}
	pods, now := s.Cache.PodsOn(node.Name), time.Now()
	steps := make([]gate.Step, len(gates))
	for i, g := range gates {
		if old == nil {
			steps[i] = g.Admit(node, pods, now)
			continue
		}
		steps[i] = gate.Step{Gate: g, Record: g.RecordOn(node)}
		if steps[i].Record.Holding() && !g.Tainted(node) {
			// Somebody has taken this gate's taint off, which another gate's hold must not undo.
			steps[i] = g.Step(node, gate.Observation{Now: now})
		}
		// NoExecute waits for the reconciler, whose write protects the node's pods first.
		if !g.Matches(old) && !g.Evicts() {
			observation, _, err := s.Cache.Observe(ctx, g, node, now)
			if err != nil {
				return answer{}, err
			}
			if step := g.Step(node, observation); step.Transition == gate.Held {
				steps[i] = step
			}
		}
	}
	if !slices.ContainsFunc(steps, func(step gate.Step) bool { return step.Transition == gate.Held }) {
		return answer{}, nil
	}
	var a answer
	if next := gate.Apply(node, steps); next != nil {
		if !slices.Equal(node.Spec.Taints, next.Spec.Taints) {
			a.patch.add("/spec/taints", next.Spec.Taints)
		}
		a.patch.add("/metadata/annotations", next.Annotations)
	}
	return a, nil
}
