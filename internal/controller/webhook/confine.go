package webhook

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
)

// confine returns a DaemonSet's new or changed template as it is to be stored, and what its author should be told.
func (s *Server) confine(
	ctx context.Context, request *admissionv1.AdmissionRequest, subject policy.Subject, stored *cluster.Template,
) (cluster.Template, []string) {
	d := s.Cache.Policies().Confine(subject)
	warnings := d.Warnings()
	if d.Changed() {
		names := make([]string, len(d.Applied))
		for i, source := range d.Applied {
			names[i] = source.String()
		}
		warnings = append(warnings, "this DaemonSet is confined to the nodes of "+strings.Join(names, " and ")+
			s.costOfConfinement(ctx, request, new(policy.Unconfined(d.Template)), &d.Template, stored))
	} else if !selectSame(&subject.Template, &d.Template) {
		warnings = append(warnings, "no policy asks any more for the selector and affinity that Tollgate added, so they are taken out; "+
			"if your manifest has the same, apply it again")
	}
	return d.Template, warnings
}

// costOfConfinement ends a sentence with the nodes and the pods that a DaemonSet loses. It names none, since a tenant
// may not list nodes.
func (s *Server) costOfConfinement(
	ctx context.Context, request *admissionv1.AdmissionRequest, own, confined, stored *cluster.Template,
) string {
	const unknown = "; its pods on other nodes, which could not be counted, are deleted"
	nodes, err := s.Cache.Nodes(ctx)
	if err != nil {
		return unknown
	}
	wanted, allowed, hadBefore := selects(own), selects(confined), selects(stored)
	rules, tolerations := s.Cache.Policies().Settings().Rules, own.AsDaemon().Tolerations
	var closed, deleted int
	for _, node := range nodes {
		if !wanted(node) || allowed(node) {
			continue
		}
		if len(rules.Untolerated(node.Spec.Taints, tolerations, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)) == 0 {
			closed++
		}
		if request.Operation == admissionv1.Create || !hadBefore(node) {
			continue
		}
		pods := s.Cache.DaemonPods(node.Name, cluster.Ref{Namespace: request.Namespace, Name: request.Name})
		if slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return !pod.Terminating }) {
			deleted++
		}
	}
	if deleted > 0 {
		return fmt.Sprintf(", which deletes %d of its pods now", deleted)
	}
	return fmt.Sprintf(", which leaves out %d of the nodes that it asks for and deletes no pod", closed)
}

func selects(t *cluster.Template) func(*corev1.Node) bool {
	required := nodeaffinity.NewRequiredNodeAffinity(t.NodeSelector, &corev1.Affinity{NodeAffinity: t.NodeAffinity})
	return func(node *corev1.Node) bool {
		// The API server refuses terms that do not parse.
		selected, _ := required.Match(node)
		return selected && (t.NodeName == "" || t.NodeName == node.Name)
	}
}

func selectSame(a, b *cluster.Template) bool {
	return maps.Equal(a.NodeSelector, b.NodeSelector) && equality.Semantic.DeepEqual(a.NodeAffinity, b.NodeAffinity)
}

// confiningRule names a policy that the workload must not get past by making its call fail, or returns "".
func (s *Server) confiningRule(ctx context.Context, request *admissionv1.AdmissionRequest) (string, error) {
	if request.Kind.Kind != cluster.KindDaemonSet || request.Namespace == "" || s.fromController(request) {
		return "", nil
	}
	namespace, err := s.Cache.Namespace(ctx, request.Namespace)
	if err != nil {
		return "", err
	}
	if source, confines := s.Cache.Policies().ConfinesIn(namespace); confines {
		return source.String(), nil
	}
	return "", nil
}

// uncheckedWorkload answers for a workload that is too large to decide.
func (s *Server) uncheckedWorkload(ctx context.Context, request *admissionv1.AdmissionRequest, cause error) (answer, error) {
	rule, err := s.confiningRule(ctx, request)
	return refuseUnchecked(rule, errors.Join(cause, err))
}

// decideHeavyWorkload refuses a DaemonSet that would otherwise escape by taking too long.
func (s *Server) decideHeavyWorkload(
	ctx context.Context, request *admissionv1.AdmissionRequest, decide func() (answer, error),
) (answer, error) {
	rule, err := s.confiningRule(ctx, request)
	if err != nil {
		return answer{}, err
	}
	if rule == "" {
		return decide()
	}
	a, err := withinHalfTimeout(ctx, decide)
	if errors.Is(err, errTooSlow) {
		return refuseUnchecked(rule, err)
	}
	return a, err
}
