package policy

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// Expansion is a wildcard, with the keys that it stands for and its source.
type Expansion struct {
	wildcard.Expansion
	// Source is where the wildcard is written.
	Source Source `json:"source"`
}

// WithKeys returns the set with the keys that its patterns, and pods' own, expand to. Without any,
// patterns match nothing.
func (s *Set) WithKeys(keys wildcard.Keys) *Set {
	keyed := *s
	keyed.keys = keys
	return &keyed
}

func recordOf(t *cluster.Template) wildcard.Record {
	return wildcard.ParseRecord(t.Annotations[v1alpha1.WildcardsAnnotation])
}

// expandOwn expands the pod's literal patterns, and brings those behind markers up to date.
func (d *Decision) expandOwn(expander *wildcard.Expander) {
	before, record := d.Template, recordOf(&d.Template)
	if len(record) == 0 && !wildcard.HasPattern(before.Tolerations) {
		return
	}
	expander.Kept = append(record.Keys(), expander.Kept...)
	marked, record, expansions := expander.Mark(record.Collapse(before.Tolerations))
	for _, x := range expansions {
		d.Expansions = append(d.Expansions, Expansion{x, Source{Kind: FromPodSpec}})
		if x.FromAllowList {
			d.override("wildcard %q is stored as the %d keys of the namespace's allow-list that it matches; "+
				"apply it again when that list changes",
				x.Pattern, len(x.Keys))
		}
	}
	// Keys that were added to a running pod are in its list but not in its record.
	same := slices.EqualFunc(marked, before.Tolerations, func(a, b corev1.Toleration) bool { return taint.Equal(&a, &b) })
	gains := !same && slices.ContainsFunc(marked, func(t corev1.Toleration) bool { return !contains(before.Tolerations, &t) })
	if !gains && wildcard.HasPattern(marked) == wildcard.HasPattern(before.Tolerations) {
		return
	}
	if d.Template = before.WithoutAnnotations(v1alpha1.WildcardsAnnotation); len(record) > 0 {
		d.Template = before.WithAnnotation(v1alpha1.WildcardsAnnotation, record.Encode())
	}
	d.Template.Tolerations = marked
	d.apply(Source{Kind: FromWildcard})
}

// additions lists the layers' tolerations, with their patterns expanded.
func (d *Decision) additions(layers []*layer, expander *wildcard.Expander) []entry {
	var entries []entry
	for _, l := range layers {
		for _, t := range l.tolerations {
			if !taint.IsPattern(t.Key) {
				if !d.withhold(t, l.source, expander) {
					entries = append(entries, entry{Toleration: t, Source: l.source, added: true})
				}
				continue
			}
			x := expander.ExpandAllowed(t)
			d.Expansions = append(d.Expansions, Expansion{x, l.source})
			for _, concrete := range x.Tolerations(t) {
				entries = append(entries, entry{Toleration: concrete, Source: l.source, added: true})
			}
		}
	}
	return entries
}

// gives reports whether the layer asks for the toleration, by name or by pattern.
func (l *layer) gives(t corev1.Toleration) bool {
	return slices.ContainsFunc(l.tolerations, func(own corev1.Toleration) bool {
		if taint.IsPattern(own.Key) && taint.MatchKey(own.Key, t.Key) {
			own.Key = t.Key
		}
		return taint.Equal(&own, &t)
	})
}

// Overflow has a sentence for each pattern whose keys did not all fit.
func (d *Decision) Overflow() []string {
	var sentences []string
	for _, x := range d.Expansions {
		if x.Omitted > 0 {
			sentences = append(sentences,
				fmt.Sprintf("wildcard %q (%s): %d matching keys are left out, since a pod may get at most %d; narrow the pattern",
					x.Pattern, x.Source, x.Omitted, wildcard.MaxKeys))
		}
	}
	return sentences
}

// OmitsPresentKeys reports whether a key that the cluster shows now did not fit.
func (d *Decision) OmitsPresentKeys() bool {
	return slices.ContainsFunc(d.Expansions, func(x Expansion) bool { return x.OmittedPresent > 0 })
}

// cautions leaves out policies' patterns. Their authors are warned once, and not each pod's creator.
func (d *Decision) cautions() []string {
	var cautions []string
	for _, x := range d.Expansions {
		if x.Source.Kind == FromPolicy {
			continue
		}
		for _, caution := range wildcard.Cautions(x.Pattern) {
			if !slices.Contains(cautions, caution) {
				cautions = append(cautions, caution)
			}
		}
	}
	return cautions
}
