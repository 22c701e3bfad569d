// Package policy decides a pod's placement from its layers of sources: Kubernetes' defaults, policies,
// annotations and the pod's own spec. The webhook, the plugin and the simulator all ask it, so a
// preview cannot differ from what then happens.
package policy

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// Set is a set of policies, compiled. It does not change, and is safe for concurrent use.
type Set struct {
	settings cluster.Settings
	// policies holds the valid ones that are in force, strongest first, and dryRuns the other valid ones.
	policies, dryRuns []*compiled
	index             index
	invalid           map[string]field.ErrorList
	keys              wildcard.Keys
	taints            []corev1.Taint
	guards            []*guard.Guard
	profiles          map[string]profile
	// profilesUnread is set when profiles may lack some that exist.
	profilesUnread bool
	// awaited holds the gates' layers, by the namespace and name of their DaemonSet.
	awaited map[cluster.Ref][]*layer
	// cloud is known only to previews.
	cloud cloud
}

type compiled struct {
	layer
	priority         int32
	namespaces, pods labels.Selector
	systemNamespaces bool
	failClosed       bool
	imports          []v1alpha1.Import
}

// layer is what one source asks for.
type layer struct {
	source       Source
	tolerations  []corev1.Toleration
	nodeSelector map[string]string
	nodeAffinity *corev1.NodeAffinity
	podAffinity  *corev1.PodAffinity
	antiAffinity *corev1.PodAntiAffinity
	// daemonSets is set when the tolerations also go into a DaemonSet's template.
	daemonSets bool
	// confinesDaemonSets is set when the selector and the affinity do.
	confinesDaemonSets bool
	// These stand for NULL.
	dropsTolerations, dropsSelector, dropsAffinity bool
}

// NewSet compiles policies. An invalid one is left out whole, since half a policy can send pods to
// the wrong nodes; Invalid says why.
func NewSet(policies []*v1alpha1.PlacementPolicy, settings cluster.Settings) *Set {
	set := &Set{settings: settings, invalid: map[string]field.ErrorList{}}
	for _, p := range policies {
		if errs := Validate(p, settings.Rules); len(errs) > 0 {
			set.invalid[p.Name] = errs
			continue
		}
		c := &compiled{
			layer: layer{
				source:       Source{Kind: FromPolicy, Name: p.Name, Enforced: p.Spec.Enforce},
				tolerations:  p.Spec.Tolerations,
				nodeSelector: p.Spec.NodeSelector,
				nodeAffinity: p.Spec.NodeAffinity,
				daemonSets:   p.Spec.DaemonSets,

				confinesDaemonSets: p.Spec.ConfineDaemonSets,
			},
			priority:         p.Spec.Priority,
			namespaces:       cluster.Selector(p.Spec.NamespaceSelector),
			pods:             cluster.Selector(p.Spec.PodSelector),
			systemNamespaces: p.Spec.IncludeSystemNamespaces,
			imports:          p.Spec.Import,
			failClosed:       p.Spec.FailClosed,
		}
		if p.Spec.DryRun {
			set.dryRuns = append(set.dryRuns, c)
		} else {
			set.policies = append(set.policies, c)
		}
	}
	set.sortAndIndex()
	return set
}

func (s *Set) sortAndIndex() {
	slices.SortFunc(s.policies, func(a, b *compiled) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(b.source.Name, a.source.Name))
	})
	s.index = newIndex(s.policies)
}

// WithInForce returns the set as it would be if the named policy were no dry run.
func (s *Set) WithInForce(name string) *Set {
	i := slices.IndexFunc(s.dryRuns, func(p *compiled) bool { return p.source.Name == name })
	if i < 0 {
		return s
	}
	with := new(*s)
	with.policies, with.dryRuns = slices.Concat(s.policies, s.dryRuns[i:i+1]), slices.Concat(s.dryRuns[:i], s.dryRuns[i+1:])
	with.sortAndIndex()
	return with
}

// Settings returns the settings that the set was compiled for.
func (s *Set) Settings() cluster.Settings { return s.settings }

// Invalid returns why the named policy was left out, or nil.
func (s *Set) Invalid(name string) field.ErrorList { return s.invalid[name] }

// GivesTolerations reports whether any policy or gate can give some pod a toleration.
func (s *Set) GivesTolerations() bool {
	return len(s.awaited) > 0 || slices.ContainsFunc(s.policies, func(p *compiled) bool { return len(p.tolerations)+len(p.imports) > 0 })
}

// matching returns the policies that match a pod, strongest first.
func (s *Set) matching(namespace *cluster.Namespace, podLabels map[string]string) []*compiled {
	var matching []*compiled
	for _, i := range s.index.candidates(namespace.Labels, podLabels) {
		if p := s.policies[i]; p.selects(namespace) && p.pods.Matches(labels.Set(podLabels)) {
			matching = append(matching, p)
		}
	}
	return matching
}

// undecided names the policies that could match a pod if more than its namespace's name were known.
func (s *Set) undecided(namespace *cluster.Namespace, podLabels map[string]string) []string {
	if !namespace.Assumed {
		return nil
	}
	var names []string
	for _, p := range s.policies {
		if p.reaches(namespace) && p.pods.Matches(labels.Set(podLabels)) && namespace.Undecided(p.namespaces) {
			names = append(names, p.source.Name)
		}
	}
	return names
}

func (p *compiled) selects(namespace *cluster.Namespace) bool {
	return p.reaches(namespace) && p.namespaces.Matches(labels.Set(namespace.Labels))
}

func (p *compiled) reaches(namespace *cluster.Namespace) bool {
	return p.systemNamespaces || !IsSystemNamespace(namespace.Name)
}

// IsSystemNamespace reports whether policies skip the namespace unless they say otherwise.
func IsSystemNamespace(name string) bool {
	return name == metav1.NamespaceSystem || name == metav1.NamespacePublic || name == corev1.NamespaceNodeLease
}
