package policy

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
)

// Reach finds the policies that apply to a pod, dry runs included.
type Reach struct {
	all     *Set
	dryRuns map[*compiled]bool
}

// Match is a policy that applies to a pod, or would if it were no dry run.
type Match struct {
	Source  Source
	Imports []v1alpha1.Import
	// Trial is set for a dry run. It is the set with that policy in force, and is good for this pod alone.
	Trial *Set
}

// Brings reports whether the source is the policy itself, or something that it imports.
func (m Match) Brings(source Source) bool {
	return source == m.Source || slices.ContainsFunc(m.Imports, source.ImportedBy)
}

// Reach indexes the set's policies together with its dry runs.
func (s *Set) Reach() Reach {
	if len(s.dryRuns) == 0 {
		return Reach{all: s}
	}
	r := Reach{all: new(*s), dryRuns: map[*compiled]bool{}}
	for _, p := range s.dryRuns {
		r.dryRuns[p] = true
	}
	r.all.policies, r.all.dryRuns = slices.Concat(s.policies, s.dryRuns), nil
	r.all.sortAndIndex()
	return r
}

// Matches returns the policies that select the subject and do not pass over it.
func (r Reach) Matches(subject Subject) []Match {
	namespace, podLabels := subject.Namespace, subject.Template.Labels
	if subject.Role == cluster.Mirror || namespace.Name == r.all.settings.TollgateNamespace {
		return nil
	}
	ignored := namespace.Labels[v1alpha1.IgnoreLabel] == "true" || podLabels[v1alpha1.IgnoreLabel] == "true"
	var matches []Match
	matching := r.all.matching(namespace, podLabels)
	for _, p := range matching {
		if ignored && !p.source.Enforced {
			continue
		}
		match := Match{Source: p.source, Imports: p.imports}
		if r.dryRuns[p] {
			// WithInForce would index every policy again, for each dry run.
			match.Trial = new(*r.all)
			match.Trial.policies, match.Trial.index = nil, index{}
			for _, other := range matching {
				if other == p || !r.dryRuns[other] {
					match.Trial.index.anywhere = append(match.Trial.index.anywhere, len(match.Trial.policies))
					match.Trial.policies = append(match.Trial.policies, other)
				}
			}
		}
		matches = append(matches, match)
	}
	return matches
}

// Superseded returns the policies that changed a stored pod, and now give another value for a key of its selector or another
// time for one of its tolerations. Decide does not see those, since it takes what a pod has for its author's wish.
// authored is what the author did write, or nil if that is not known.
func (s *Set) Superseded(subject Subject, authored *cluster.Template) (sources []Source) {
	ids := appliedIDs(&subject.Template)
	if len(ids) == 0 {
		return nil
	}
	if authored == nil {
		authored = &cluster.Template{}
	}
	for _, p := range s.matching(subject.Namespace, subject.Template.Labels) {
		if !slices.Contains(ids, p.source.ID()) {
			continue
		}
		staleLabel := func(key, value string) bool {
			given, gives := p.nodeSelector[key]
			return gives && given != value && !hasLabel(authored.NodeSelector, key, value)
		}
		staleTime := func(t corev1.Toleration) bool { return p.retimes(t, nil) && !contains(authored.Tolerations, &t) }
		have, stripped := &subject.Template, subject
		stripped.Template.NodeSelector = maps.Clone(have.NodeSelector)
		maps.DeleteFunc(stripped.Template.NodeSelector, staleLabel)
		stripped.Template.Tolerations = nil
		for i, t := range have.Tolerations {
			// One that stands behind the policy's own decides nothing.
			if !staleTime(t) || taint.AnyCovers(have.Tolerations[:i], &t) {
				stripped.Template.Tolerations = append(stripped.Template.Tolerations, t)
			}
		}
		unchanged := len(stripped.Template.NodeSelector) == len(have.NodeSelector) && len(stripped.Template.Tolerations) == len(have.Tolerations)
		if !unchanged && slices.Contains(s.Decide(stripped).Applied, p.source) {
			sources = append(sources, p.source)
		}
	}
	return sources
}

// Excludes returns the strongest enforced policy whose selector or affinity rules out the node for the subject.
func (s *Set) Excludes(subject Subject, node *corev1.Node) (Source, bool) {
	layers, _ := s.matchingLayers(subject)
	for _, demand := range confinement(layers.enforced) {
		// Policies are validated, so their terms parse.
		if ok, _ := demand.required.Match(node); !ok {
			return demand.source, true
		}
	}
	return Source{}, false
}

// NamespaceAnnotations lists the annotations of a namespace from which its pods can get placement.
func NamespaceAnnotations() []string {
	keys := []string{ownKeys.tolerations, ownKeys.nodeSelector, ownKeys.nodeAffinity}
	for _, imported := range importedAnnotations {
		keys = append(keys, imported.keys.tolerations, imported.keys.nodeSelector)
	}
	return keys
}
