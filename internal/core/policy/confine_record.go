package policy

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

// confinedRecord is the value of tollgate.dev/confined. It stands in the template, so that a rollback brings the record of
// its own time. It says only what to take out, never what to leave out, so forging it gains nothing.
type confinedRecord struct {
	Policies []string `json:"policies"`
	// NodeSelector and NodeAffinity are what was added.
	NodeSelector map[string]string    `json:"nodeSelector,omitempty"`
	NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity,omitempty"`
	// OwnSelector and OwnTerms are the author's values and required terms that gave way.
	OwnSelector map[string]string         `json:"ownSelector,omitempty"`
	OwnTerms    []corev1.NodeSelectorTerm `json:"ownTerms,omitempty"`
}

func withConfinedRecord(d *Decision, own *cluster.Template, added *corev1.NodeAffinity) cluster.Template {
	record := confinedRecord{NodeSelector: map[string]string{}, OwnSelector: map[string]string{}, NodeAffinity: added}
	for _, source := range d.Applied {
		record.Policies = append(record.Policies, source.Name)
	}
	for key, value := range d.Template.NodeSelector {
		if was, had := own.NodeSelector[key]; !had {
			record.NodeSelector[key] = value
		} else if was != value {
			record.NodeSelector[key], record.OwnSelector[key] = value, was
		}
	}
	if len(requiredTerms(added)) > 0 {
		record.OwnTerms = requiredTerms(own.NodeAffinity)
	}
	text, _ := json.Marshal(record) // It always encodes.
	return d.Template.WithAnnotation(v1alpha1.ConfinedAnnotation, string(text))
}

// confinedRecordOf returns nil if the template has no record that Tollgate could have written.
func confinedRecordOf(t *cluster.Template) *confinedRecord {
	var record confinedRecord
	text := t.Annotations[v1alpha1.ConfinedAnnotation]
	if text == "" || len(text) > apivalidation.TotalAnnotationSizeLimitB || json.Unmarshal([]byte(text), &record) != nil ||
		len(record.Policies) == 0 || len(requiredTerms(record.NodeAffinity)) > maxAffinityGrowth {
		return nil
	}
	return &record
}

// Unconfined returns a DaemonSet's template with the selector and affinity that its author wrote. A write may have
// replaced any part and left the record, so each is taken out only if it is still there.
func Unconfined(t cluster.Template) cluster.Template {
	record := confinedRecordOf(&t)
	if t = t.WithoutAnnotations(v1alpha1.ConfinedAnnotation); record == nil {
		return t
	}
	t.NodeSelector = maps.Clone(t.NodeSelector)
	for key, value := range record.NodeSelector {
		if !hasLabel(t.NodeSelector, key, value) {
			continue
		}
		if own, had := record.OwnSelector[key]; had {
			t.NodeSelector[key] = own
		} else {
			delete(t.NodeSelector, key)
		}
	}
	if record.NodeAffinity == nil {
		return t
	}
	own := requiring(record.ownTerms(requiredTerms(t.NodeAffinity)))
	own.PreferredDuringSchedulingIgnoredDuringExecution = slices.DeleteFunc(slices.Clone(preferredTerms(t.NodeAffinity)),
		func(term corev1.PreferredSchedulingTerm) bool { return prefers(record.NodeAffinity, term) })
	if t.NodeAffinity = own; len(requiredTerms(own))+len(preferredTerms(own)) == 0 {
		t.NodeAffinity = nil
	}
	return t
}

// Comparable is Unconfined for telling whether the author has changed a template. It drops an empty node affinity,
// which many charts write and which a confined template no longer shows.
func Comparable(t cluster.Template) cluster.Template {
	if t = Unconfined(t); len(requiredTerms(t.NodeAffinity))+len(preferredTerms(t.NodeAffinity)) == 0 {
		t.NodeAffinity = nil
	}
	return t
}

// ownTerms returns required terms without what was ANDed into them.
func (r *confinedRecord) ownTerms(terms []corev1.NodeSelectorTerm) []corev1.NodeSelectorTerm {
	added := requiring(requiredTerms(r.NodeAffinity))
	if len(requiredTerms(added)) == 0 || !implies(requiring(terms), added) {
		return terms
	}
	if len(r.OwnTerms) <= len(terms) && equality.Semantic.DeepEqual(requiredTerms(narrow(requiring(r.OwnTerms), added)), terms) {
		return r.OwnTerms
	}
	// The terms were edited in place, or are new. The added requirements go if adding them again selects the same nodes.
	isAdded := func(requirement corev1.NodeSelectorRequirement) bool {
		has := func(term corev1.NodeSelectorTerm) bool {
			all := slices.Concat(term.MatchExpressions, term.MatchFields)
			return len(union(all, []corev1.NodeSelectorRequirement{requirement})) == len(all)
		}
		return slices.ContainsFunc(requiredTerms(added), has) && !slices.ContainsFunc(r.OwnTerms, has)
	}
	var own []corev1.NodeSelectorTerm
	for _, term := range terms {
		term.MatchExpressions = slices.DeleteFunc(slices.Clone(term.MatchExpressions), isAdded)
		term.MatchFields = slices.DeleteFunc(slices.Clone(term.MatchFields), isAdded)
		seen := func(other corev1.NodeSelectorTerm) bool { return includes(term, other) && includes(other, term) }
		if !isEmpty(term) && !slices.ContainsFunc(own, seen) {
			own = append(own, term)
		}
	}
	if again := narrow(requiring(own), added); implies(again, requiring(terms)) && implies(requiring(terms), again) {
		return own
	}
	return terms
}
