package policy

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
)

// Selection is whom a policy's selectors pick, whether or not it is a dry run.
type Selection struct {
	Workloads []*cluster.Workload
	// Undecided names the namespaces in which it may pick more, by labels that the input lacks.
	Undecided []string
	// Guesses says where the answer rests on a pod's label that is not known beforehand.
	Guesses gap.List
}

// Select finds those of the workloads whose next pod a policy selects.
func Select(placement *v1alpha1.PlacementPolicy, snapshot *cluster.Snapshot, workloads []*cluster.Workload) Selection {
	spec := &placement.Spec
	p := &compiled{
		layer:      layer{source: Source{Kind: FromPolicy, Name: placement.Name}},
		namespaces: cluster.Selector(spec.NamespaceSelector), pods: cluster.Selector(spec.PodSelector),
		systemNamespaces: spec.IncludeSystemNamespaces,
	}
	var s Selection
	var namespace *cluster.Namespace
	var selected, undecided bool
	for _, w := range workloads {
		if namespace == nil || namespace.Name != w.Namespace {
			namespace = snapshot.Namespace(w.Namespace)
			selected, undecided = p.selects(namespace), p.reaches(namespace) && namespace.Undecided(p.namespaces)
		}
		if !selected && !undecided {
			continue
		}
		podLabels := labels.Set(w.PodLabels())
		s.Guesses = append(s.Guesses, p.guessGaps(namespace, w, podLabels)...)
		switch {
		case !p.pods.Matches(podLabels):
		case selected:
			s.Workloads = append(s.Workloads, w)
		default:
			s.Undecided = append(s.Undecided, w.Namespace)
		}
	}
	s.Undecided = slices.Compact(slices.Sorted(slices.Values(s.Undecided)))
	return s
}

// DryRunsFor names the dry runs that would apply to the workload's next pod if they were in force.
func (s *Set) DryRunsFor(snapshot *cluster.Snapshot, w *cluster.Workload) []string {
	if len(s.dryRuns) == 0 || w.Role() == cluster.Mirror || w.Namespace == s.settings.TollgateNamespace {
		return nil
	}
	namespace, podLabels := snapshot.Namespace(w.Namespace), labels.Set(w.PodLabels())
	ignored := namespace.Labels[v1alpha1.IgnoreLabel] == "true" || podLabels[v1alpha1.IgnoreLabel] == "true"
	var names []string
	for _, p := range s.dryRuns {
		if (p.source.Enforced || !ignored) && p.selects(namespace) && p.pods.Matches(podLabels) {
			names = append(names, p.source.Name)
		}
	}
	return names
}
