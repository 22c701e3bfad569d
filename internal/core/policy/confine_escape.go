package policy

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// Escape is an enforced policy whose selector or required affinity a DaemonSet's template lacks.
type Escape struct {
	Policy Source
	// Confines is set when the policy has confineDaemonSets, and so reaches the template at its next change.
	Confines bool
	// Gate, if set, waits for the DaemonSet, which no policy then confines.
	Gate *Source

	demand demand
}

// DaemonSetEscapes returns the enforced policies that do not hold for a DaemonSet's template as it stands.
func (s *Set) DaemonSetEscapes(subject Subject) (escapes []Escape) {
	t := &subject.Template
	if t.NodeName != "" {
		// Its pods name their node, and are refused if that is outside.
		return nil
	}
	layers, _ := s.matchingLayers(subject)
	for _, d := range confinement(layers.enforced) {
		if labels.SelectorFromValidatedSet(d.selector).Matches(labels.Set(t.NodeSelector)) && implies(t.NodeAffinity, requiring(d.terms)) {
			continue
		}
		confines := slices.ContainsFunc(layers.enforced, func(l *layer) bool { return l.source == d.source && l.confinesDaemonSets })
		escapes = append(escapes, Escape{Policy: d.source, Confines: confines, Gate: s.awaitedBy(subject), demand: d})
	}
	return escapes
}

// Why says why the DaemonSet is not confined.
func (e Escape) Why() string {
	switch {
	case e.Gate != nil:
		return e.Gate.String() + " waits for the DaemonSet, so no policy confines it"
	case e.Confines:
		return "a DaemonSet gets it when its template next changes"
	default:
		return "a DaemonSet gets it only with confineDaemonSets: true"
	}
}

// Outside reports whether the policy keeps pods off the node.
func (e Escape) Outside(node *corev1.Node) bool {
	inside, _ := e.demand.required.Match(node) // Policies are validated, so their terms parse.
	return !inside
}

// Confine returns a template with what the policy demands.
func (e Escape) Confine(t cluster.Template) cluster.Template {
	t.NodeSelector = labels.Merge(t.NodeSelector, e.demand.selector)
	t.NodeAffinity = narrow(t.NodeAffinity, requiring(e.demand.terms))
	return t
}
