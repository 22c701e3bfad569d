package policy

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

// A DaemonSet's controller deletes its pods from the nodes that the template stops selecting. So a policy's selector
// and affinity go in only with a write of the author's, and never with Set.Template, which the controller also stores.

// Confine decides the selector and affinity of a DaemonSet's template that is new, or that its author has changed.
// What an earlier decision put in is taken out first, so deciding again changes nothing.
func (s *Set) Confine(subject Subject) Decision {
	own := Unconfined(subject.Template)
	layers := stack{enforced: s.confining(subject)}
	d := Decision{Template: own}
	d.placeSelector(layers)

	var together Decision
	together.placeAffinity(layers)
	d.Overridden = append(d.Overridden, together.Overridden...)
	for _, a := range together.Placement.NodeAffinity {
		if !implies(own.NodeAffinity, &a.NodeAffinity) {
			d.apply(a.Source)
		}
	}
	added := lackedAffinity(own.NodeAffinity, together.Template.NodeAffinity)
	if added != nil {
		d.Template.NodeAffinity = narrow(own.NodeAffinity, added)
	}
	if d.Changed() {
		d.Template = withConfinedRecord(&d, &own, added)
	}
	return d
}

// ConfinesIn returns a policy that could confine some DaemonSet of the namespace.
func (s *Set) ConfinesIn(namespace *cluster.Namespace) (Source, bool) {
	for _, p := range s.policies {
		if p.confinesDaemonSets && namespace.Name != s.settings.TollgateNamespace && p.selects(namespace) {
			return p.source, true
		}
	}
	return Source{}, false
}

// confining returns the layers whose selector and affinity go into a DaemonSet's template.
func (s *Set) confining(subject Subject) []*layer {
	if subject.Role != cluster.Daemon || s.awaitedBy(subject) != nil {
		return nil
	}
	layers, _ := s.matchingLayers(subject)
	return slices.DeleteFunc(layers.enforced, func(l *layer) bool { return !l.confinesDaemonSets })
}

// awaitedBy returns a gate that waits for the DaemonSet, or nil. Such a DaemonSet must reach all of the gate's nodes.
func (s *Set) awaitedBy(subject Subject) *Source {
	if gates := s.awaited[cluster.Ref{Namespace: subject.Namespace.Name, Name: subject.DaemonSet}]; len(gates) > 0 {
		return &gates[0].source
	}
	return nil
}

// lackedAffinity returns the part of want that have does not hold, or nil.
func lackedAffinity(have, want *corev1.NodeAffinity) *corev1.NodeAffinity {
	if implies(have, want) {
		return nil
	}
	lacked := requiring(requiredTerms(want))
	if implies(have, lacked) {
		lacked = &corev1.NodeAffinity{}
	}
	lacked.PreferredDuringSchedulingIgnoredDuringExecution = slices.DeleteFunc(slices.Clone(preferredTerms(want)),
		func(term corev1.PreferredSchedulingTerm) bool { return prefers(have, term) })
	return lacked
}

func requiring(terms []corev1.NodeSelectorTerm) *corev1.NodeAffinity {
	if len(terms) == 0 {
		return &corev1.NodeAffinity{}
	}
	return &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms}}
}

// KeepConfinement returns a template that its author has not changed, confined just as the stored one is.
func KeepConfinement(t cluster.Template, stored *cluster.Template) cluster.Template {
	t.NodeSelector, t.NodeAffinity = stored.NodeSelector, stored.NodeAffinity
	if record, ok := stored.Annotations[v1alpha1.ConfinedAnnotation]; ok {
		return t.WithAnnotation(v1alpha1.ConfinedAnnotation, record)
	}
	return t.WithoutAnnotations(v1alpha1.ConfinedAnnotation)
}

// Edited reports whether the workload's own template was changed.
func Edited(w, was *cluster.Workload) bool {
	// A controller that was left alone still shares its parts with the one before.
	return w.Resources != was.Resources && (w.Revision.Replaces(was.Revision) || !sameTemplate(w.Template, was.Template))
}

// sameTemplate leaves out the fields that an API server fills in, which a manifest lacks.
func sameTemplate(a, b cluster.Template) bool {
	a, b = Comparable(Authored(a)), Comparable(Authored(b))
	equal := equality.Semantic.DeepEqual
	return a.NodeName == b.NodeName && maps.Equal(a.NodeSelector, b.NodeSelector) && equal(a.NodeAffinity, b.NodeAffinity) &&
		equal(a.Tolerations, b.Tolerations) && maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		a.RuntimeClassName == b.RuntimeClassName && len(a.HostPorts) == len(b.HostPorts) && equal(a.Requests, b.Requests) &&
		equal(a.PodAffinity, b.PodAffinity) && equal(a.AntiAffinity, b.AntiAffinity) && equal(a.TopologySpread, b.TopologySpread)
}

// confine does to a DaemonSet's template what the webhook would, if anybody writes it.
func (s *Set) confine(p *Preview, subject Subject, w *cluster.Workload) (overridden []Override) {
	isStored := func(pod *cluster.Pod) bool { return pod.Stored }
	switch subject.Template = p.Workload.Template; {
	case w.Previous != nil && !Edited(w, w.Previous):
		p.Workload.Template = KeepConfinement(subject.Template, &w.Previous.Template)
	case w.Previous == nil && (w.Inferred || w.Admitted || slices.ContainsFunc(w.Pods, isStored)):
	default:
		d := s.Confine(subject)
		subject.Template, p.Workload.Template, overridden = d.Template, d.Template, d.Overridden
		if refusals := s.DaemonSetRefusals(subject); len(refusals) > 0 {
			p.Refusal = refusals[0].Message
		}
	}
	subject.Template = p.Workload.Template
	p.Escapes = s.DaemonSetEscapes(subject)
	return overridden
}

// creditConfinement names the source of what is recorded as Tollgate's. To a pod, that looks like its own spec.
func (s *Set) creditConfinement(p *Preview, subject Subject) {
	record := confinedRecordOf(&p.Workload.Template)
	if record == nil {
		return
	}
	layers := s.confining(subject)
	// The policy may have changed or gone since.
	earlier := Source{Kind: FromPolicy, Name: record.Policies[0], Enforced: true}
	for i, label := range p.Placement.NodeSelector {
		if hasLabel(record.NodeSelector, label.Key, label.Value) {
			p.Placement.NodeSelector[i].Source = earlier
			if j := slices.IndexFunc(layers, func(l *layer) bool { return hasLabel(l.nodeSelector, label.Key, label.Value) }); j >= 0 {
				p.Placement.NodeSelector[i].Source = layers[j].source
			}
		}
	}
	if record.NodeAffinity == nil || !implies(p.Template.NodeAffinity, record.NodeAffinity) {
		return
	}
	var shares []Affinity
	shown := Unconfined(p.Workload.Template).NodeAffinity
	if shown != nil {
		shares = append(shares, Affinity{*shown, Source{Kind: FromPodSpec}})
	}
	for _, l := range layers {
		if !implies(shown, l.nodeAffinity) && implies(p.Template.NodeAffinity, l.nodeAffinity) {
			shares, shown = append(shares, Affinity{*l.nodeAffinity, l.source}), narrow(shown, l.nodeAffinity)
		}
	}
	if !implies(shown, record.NodeAffinity) {
		shares = append(shares, Affinity{*record.NodeAffinity, earlier})
	}
	p.Placement.NodeAffinity = shares
}
