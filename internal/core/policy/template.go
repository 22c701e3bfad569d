package policy

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// injectedMarker stands in a DaemonSet's list for as long as tollgate.dev/injected describes that list.
// A manifest that is applied again replaces the list but leaves the annotation.
func injectedMarker(allowed taint.AllowList) corev1.Toleration {
	marker := corev1.Toleration{Key: v1alpha1.InjectedMarker, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
	if !allowed.Allows(marker) {
		marker.Key, marker.Operator, marker.Value = corev1.TaintNodeMemoryPressure, corev1.TolerationOpEqual, v1alpha1.InjectedMarkerValue
	}
	return marker
}

// HasInjected reports whether a DaemonSet's template holds tolerations that Tollgate put in.
func HasInjected(t *cluster.Template) bool {
	return slices.ContainsFunc(t.Tolerations, wildcard.IsInjectedMarker)
}

func withoutInjectedMarker(tolerations []corev1.Toleration) []corev1.Toleration {
	return slices.DeleteFunc(slices.Clone(tolerations), wildcard.IsInjectedMarker)
}

// Authored returns a workload's template as its author wrote it: with patterns, and without what
// Tollgate put in.
func Authored(t cluster.Template) cluster.Template {
	if _, ok := t.Annotations[v1alpha1.InjectedAnnotation]; ok {
		if HasInjected(&t) {
			t.Tolerations = without(withoutInjectedMarker(t.Tolerations), Injected(&t))
		}
		t = t.WithoutAnnotations(v1alpha1.InjectedAnnotation, v1alpha1.AppliedAnnotation)
	}
	t.Tolerations = recordOf(&t).Collapse(t.Tolerations)
	return t.WithoutAnnotations(v1alpha1.WildcardsAnnotation)
}

// without removes one occurrence of each of some from a list, the first. It leaves the others, because an enforced
// toleration can stand in front of an equal one of the author's.
func without(list, some []corev1.Toleration) []corev1.Toleration {
	list = slices.Clone(list)
	for _, t := range some {
		if i := slices.IndexFunc(list, func(other corev1.Toleration) bool { return taint.Equal(&other, &t) }); i >= 0 {
			list = slices.Delete(list, i, i+1)
		}
	}
	return list
}

// Injected returns the tolerations that Tollgate recorded as put into a DaemonSet's template.
func Injected(t *cluster.Template) []corev1.Toleration {
	var injected []corev1.Toleration
	if json.Unmarshal([]byte(t.Annotations[v1alpha1.InjectedAnnotation]), &injected) != nil {
		return nil
	}
	return injected
}

// Template decides what is stored as a workload's template: its patterns expanded and, for a
// DaemonSet, the tolerations that are to bring it to more nodes. Other placement is left to its pods.
//
// Keys that the stored template has stay, since a DaemonSet that lost one could lose its pods. Only when
// room runs out do those go that are no longer known, and then those that are only remembered.
func (s *Set) Template(subject Subject, stored *cluster.Template) Decision {
	kept := keysIn(stored)
	d := s.template(subject, stored, kept)
	if len(d.Overflow()) > 0 && s.keys != nil {
		kept = slices.DeleteFunc(kept, func(key string) bool { return len(s.keys.Match(key)) == 0 })
		d = s.template(subject, stored, kept)
	}
	if d.OmitsPresentKeys() && s.keys != nil {
		d = s.template(subject, stored, slices.DeleteFunc(kept, s.keys.OnlyRemembered))
	}
	return d
}

// keysIn returns the keys that Tollgate gave a stored template.
func keysIn(stored *cluster.Template) wildcard.List {
	keys := recordOf(stored).Keys()
	for _, t := range Injected(stored) {
		if len(taint.ValidateKey(t.Key, nil)) == 0 {
			keys = append(keys, t.Key)
		}
	}
	return keys
}

// TemplateAgainst returns a DaemonSet's stored template with what it should tolerate of the taints, and
// nothing taken away. The limit on keys does not stand in its way.
func (s *Set) TemplateAgainst(subject Subject, taints []corev1.Taint) cluster.Template {
	stored, kept := subject.Template, keysIn(&subject.Template)
	if s.keys != nil {
		kept = append(kept, keysOf(taints)...)
	}
	return KeepInjected(s.WithKeys(nil).template(subject, &stored, kept).Template, &stored)
}

// KeepInjected returns a DaemonSet's new template with the injected tolerations that the stored one has
// and it lacks. Taking them out can delete pods, so that is left to a caller who can wait and check.
func KeepInjected(t cluster.Template, stored *cluster.Template) cluster.Template {
	lost := slices.DeleteFunc(Injected(stored), func(old corev1.Toleration) bool {
		return !contains(stored.Tolerations, &old) || taint.AnyCovers(t.Tolerations, &old)
	})
	if len(lost) == 0 {
		return t
	}
	marker := injectedMarker(nil)
	if i := slices.IndexFunc(stored.Tolerations, wildcard.IsInjectedMarker); i >= 0 {
		marker = stored.Tolerations[i]
	}
	t.Tolerations = append(withoutInjectedMarker(t.Tolerations), lost...)
	return withApplied(withInjected(t, append(Injected(&t), lost...), marker), appliedIDs(stored)...)
}

// withInjected records which of a template's tolerations are Tollgate's.
func withInjected(t cluster.Template, injected []corev1.Toleration, marker corev1.Toleration) cluster.Template {
	record, _ := json.Marshal(injected) // Tolerations always encode.
	t.Tolerations = append(slices.Clip(t.Tolerations), marker)
	return t.WithAnnotation(v1alpha1.InjectedAnnotation, string(record))
}

func (s *Set) template(subject Subject, stored *cluster.Template, kept wildcard.List) Decision {
	subject.Template = Authored(subject.Template)
	layers, malformed := s.layers(subject)
	d := Decision{Template: subject.Template, Malformed: malformed}
	expander := s.expander(subject, s.keys)
	expander.Kept = kept
	if subject.Role == cluster.Daemon {
		// A guard must evict nobody, so a template keeps what its pods may be running under. New pods lose it.
		exempt(expander, func(t corev1.Toleration) bool { return wildcard.MayEvict(t.Effect) && contains(stored.Tolerations, &t) })
	}
	d.expandOwn(expander)
	if subject.Role != cluster.Daemon {
		return d
	}

	own, expanded := d.Template.Tolerations, d.Applied
	layers = layers.forDaemonSets()
	d.Applied = nil
	// A template has no defaults. What looks like one is its author's, and must come back as it was.
	d.placeTolerations(layers, expander, func([]corev1.Toleration, int) bool { return false })
	if d.Changed() {
		d.finish(layers)
		d.Template = withInjected(d.Template, without(d.Template.Tolerations, own), injectedMarker(expander.AllowList))
	}
	d.Applied = append(d.Applied, expanded...)
	return d
}

// IsManaged reports whether Tollgate has written into a template.
func IsManaged(t *cluster.Template) bool {
	return slices.ContainsFunc(t.Tolerations, wildcard.IsMarker)
}

// TemplateLacks reports whether a DaemonSet's template should tolerate one of the taints and does not.
func (s *Set) TemplateLacks(subject Subject, taints []corev1.Taint) bool {
	have, want := subject.Template.AsDaemon().Tolerations, s.TemplateAgainst(subject, taints).Tolerations
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool {
		return s.settings.First(have, &t) < 0 && s.settings.First(want, &t) >= 0
	})
}

// Loses reports whether a change of template stops tolerating some taint.
func Loses(from, to *cluster.Template) bool {
	return slices.ContainsFunc(from.Tolerations, func(old corev1.Toleration) bool {
		return !wildcard.IsMarker(old) && !taint.AnyCovers(to.Tolerations, &old)
	})
}

// InvalidSource names a policy that once changed the template and is now left out as invalid, or "".
func (s *Set) InvalidSource(t *cluster.Template) string {
	for name := range s.invalid {
		if slices.Contains(appliedIDs(t), Source{Kind: FromPolicy, Name: name}.ID()) {
			return name
		}
	}
	return ""
}

// AppliedResources returns the policies and gates that a template records as its sources.
func AppliedResources(t *cluster.Template) (sources []Source) {
	for _, id := range appliedIDs(t) {
		for _, kind := range []SourceKind{FromPolicy, FromGate} {
			if name, ok := strings.CutPrefix(id, Source{Kind: kind}.ID()); ok {
				sources = append(sources, Source{Kind: kind, Name: name})
			}
		}
	}
	return sources
}

// forDaemonSets keeps the layers that ask to go into a DaemonSet's template.
func (s stack) forDaemonSets() stack {
	only := func(layers []*layer) []*layer {
		return slices.DeleteFunc(slices.Clone(layers), func(l *layer) bool { return !l.daemonSets })
	}
	return stack{enforced: only(s.enforced), ordinary: only(upTo(s.ordinary, dropsTolerations))}
}

// Concrete returns a template without Tollgate's markers and records, for a cluster that has no Tollgate.
func Concrete(t cluster.Template) cluster.Template {
	if slices.ContainsFunc(t.Tolerations, wildcard.IsMarker) {
		t.Tolerations = slices.DeleteFunc(slices.Clone(t.Tolerations), wildcard.IsMarker)
	}
	return t.WithoutAnnotations(v1alpha1.WildcardsAnnotation, v1alpha1.InjectedAnnotation, v1alpha1.ConfinedAnnotation)
}
