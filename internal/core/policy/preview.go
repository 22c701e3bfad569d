package policy

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// Preview is the next pod of a workload, as the API server would store it.
type Preview struct {
	Decision
	// Workload is what is decided for the workload's template, from which the pod is then made.
	Workload Decision
	// LeftOut holds the tolerations that a DaemonSet does not get, since their source does not reach its template.
	LeftOut []Toleration
	// Escapes holds the enforced policies whose selector or affinity a DaemonSet's template lacks.
	Escapes []Escape
	// Refusal is why the API server would refuse the pod, or "".
	Refusal string
	// RefusesNodeName is set when the Refusal is an enforced policy's objection to the node that the pod names.
	RefusesNodeName bool
	// denial is set when the Refusal is a guard's.
	denial *guard.Violation
	// Violations holds the objections of guards. The first that denies is also the Refusal.
	Violations []guard.Violation
	// NotChecked is what the preview depends on and the snapshot lacks.
	NotChecked gap.List
}

func (p *Preview) notChecked(gaps ...gap.Gap) { p.NotChecked = append(p.NotChecked, gaps...) }

// SetOf compiles a snapshot's policies, with its known keys.
func SetOf(snapshot *cluster.Snapshot, settings cluster.Settings) *Set {
	s := NewSet(snapshot.Policies, settings).WithGates(snapshot.Gates).WithGuards(snapshot.Guards).
		WithProfiles(snapshot.Profiles).WithKeys(snapshot.Catalogue())
	s.cloud = cloudOf(snapshot.Nodes, settings)
	return s
}

// Preview takes a workload's template through its controller and through admission. Quotas are left to
// cluster.QuotaUsage, since they depend on the other pods.
func (s *Set) Preview(snapshot *cluster.Snapshot, w *cluster.Workload) Preview {
	var p Preview
	w = s.withPaidProfiles(&p, snapshot, w)
	return s.admit(p, snapshot, w)
}

func (s *Set) admit(p Preview, snapshot *cluster.Snapshot, w *cluster.Workload) Preview {
	w = p.deploy(w, snapshot.Namespace(w.Namespace))
	subject := Subject{Namespace: snapshot.Namespace(w.Namespace), Template: w.Template, Role: w.Role(), DaemonSet: w.Name}
	p.Workload = Decision{Template: w.Template}
	if s.placesTemplate(w) {
		p.Workload = s.Template(subject, &w.Template)
	}
	var overridden []Override
	if subject.Role == cluster.Daemon {
		overridden = s.confine(&p, subject, w)
	}
	subject.Template = p.Workload.Template
	subject.Template.Labels = nextPodLabels(snapshot, w)
	if subject.Role == cluster.Daemon {
		subject.Template = subject.Template.AsDaemon()
	}
	class := snapshot.RuntimeClasses[w.Template.RuntimeClassName]
	if class == nil && w.Template.RuntimeClassName != "" {
		p.notChecked(gap.Missing(
			"RuntimeClass %s was not found; it may add tolerations, a selector and overhead, and without it the pod is refused",
			w.Template.RuntimeClassName))
	}
	if names := s.undecided(subject.Namespace, subject.Template.Labels); len(names) > 0 {
		p.notChecked(gap.Missing("namespace %s is not in the input, and these policies select by its labels: %s",
			w.Namespace, strings.Join(names, ", ")))
	}
	p.notChecked(s.templateGaps(subject.Namespace, w, subject.Template.Labels)...)

	if subject.Namespace.Annotations[cluster.AllowListAnnotation] != "" && !s.settings.PodTolerationRestriction {
		p.notChecked(gap.Missing(
			"namespace %s has an allow-list of tolerations; if the cluster enforces it, as AKS does, add --pod-toleration-restriction",
			w.Namespace))
	}

	subject.Template = p.withPriority(snapshot, w, p.withLimitRanges(snapshot, w, subject.Template))
	subject.Template = p.builtIn(subject.Template, subject.Namespace, class, s.settings)
	onArm := s.cloud.addsArmToleration(w)
	if onArm {
		subject.Template.Tolerations = append(slices.Clip(subject.Template.Tolerations), armToleration)
	}
	decide := s.Admit
	if isPastAdmission(w) {
		decide = s.Decide
	}
	p.Decision = decide(subject)
	if p.Changed() && (class != nil || s.settings.PodTolerationRestriction || s.settings.PodNodeSelector) {
		// After a webhook's change the built-in plugins run again, and after theirs the webhook.
		first := p.Decision
		subject.Template = p.builtIn(first.Template, subject.Namespace, class, s.settings)
		p.Decision = decide(subject)
		p.Applied, p.Overridden, p.Placement.NodeAffinity = first.Applied, first.Overridden, first.Placement.NodeAffinity
		p.Expansions = first.Expansions
	}
	p.Placement.Tolerations = slices.DeleteFunc(p.Placement.Tolerations, func(t Toleration) bool { return wildcard.IsMarker(t.Toleration) })
	p.creditCluster(w, subject.Namespace, class, s.settings)
	p.creditNamespaceSelector(w, subject.Namespace, s.settings)
	if onArm {
		p.creditGKE()
	}
	if !isPastAdmission(w) {
		p.notChecked(mutatorGaps(snapshot.Mutators, w, subject.Namespace)...)
		p.notChecked(s.annotationGaps(subject.Namespace, subject.Template.Labels)...)
		p.notChecked(s.cloud.gaps(&p.Template, s.settings)...)
	}
	s.validate(&p, snapshot, w, subject)
	if subject.Role == cluster.Daemon {
		p.LeftOut, p.Overridden = s.leftOut(subject, s.keys), append(p.Overridden, overridden...)
		s.creditConfinement(&p, subject)
	}
	if len(p.Expansions) > 0 {
		p.notChecked(snapshot.KeysUnseen...)
	}
	if w.Role() == cluster.Daemon && IsManaged(&w.Template) && Loses(&w.Template, &p.Workload.Template) {
		p.notChecked(UnexplainedTolerations(w.Ref))
	}
	return p
}

// UnexplainedTolerations is the gap of a DaemonSet whose template has tolerations from a policy or gate that was not read.
func UnexplainedTolerations(ds cluster.Ref) gap.Gap {
	return gap.Missing("%s holds tolerations from Tollgate that nothing which was read gives it, and they are left out; "+
		"without them it may lose nodes", ds)
}

// placesTemplate reports whether Tollgate writes into the workload's template, and not only into its pods.
func (s *Set) placesTemplate(w *cluster.Workload) bool {
	if w.Role() == cluster.Daemon {
		// The controller leaves a template alone while one of the policies in it is invalid.
		return s.InvalidSource(&w.Template) == ""
	}
	return w.Resources != nil && w.Role() == cluster.Ordinary && w.Kind != cluster.KindPod
}

// builtIn runs the API server's own mutating plugins.
func (p *Preview) builtIn(
	t cluster.Template, namespace *cluster.Namespace, class *nodev1.RuntimeClass, settings cluster.Settings,
) cluster.Template {
	t.Tolerations = settings.WithDefaultTolerations(t.Tolerations)
	var err error
	if t.NodeSelector, err = settings.WithNamespaceSelector(t.NodeSelector, namespace); err != nil {
		p.Refusal = err.Error()
	}
	if t.Tolerations, err = settings.Restrict(&t, namespace); err != nil {
		p.Refusal = err.Error()
	}
	for _, added := range settings.ResourceTolerations(&t) {
		if !contains(t.Tolerations, &added) {
			t.Tolerations = append(slices.Clip(t.Tolerations), added)
		}
	}
	if class == nil {
		return t
	}
	if t, err = t.WithRuntimeClass(class); err != nil {
		p.Refusal = err.Error()
	}
	return t
}

// creditCluster names the source of what Kubernetes added. To the webhook, that looks like part of the pod's spec.
func (p *Preview) creditCluster(w *cluster.Workload, namespace *cluster.Namespace, class *nodev1.RuntimeClass, settings cluster.Settings) {
	ofResources, ofRestriction := settings.ResourceTolerations(&p.Template), settings.RestrictionTolerations(&p.Template, namespace)
	var ofDaemon []corev1.Toleration
	if w.Role() == cluster.Daemon {
		ofDaemon = cluster.DaemonTolerations(w.Template.HostNetwork)
	}
	var ofClass nodev1.Scheduling
	if class != nil && class.Scheduling != nil {
		ofClass = *class.Scheduling
	}
	classSource := Source{Kind: FromRuntimeClass, Name: w.Template.RuntimeClassName}
	for i, t := range p.Placement.Tolerations {
		switch {
		case t.Source.Kind != FromPodSpec:
		case contains(ofDaemon, &t.Toleration):
			p.Placement.Tolerations[i].Source = Source{Kind: FromDaemonSet}
		case contains(ofResources, &t.Toleration) && !contains(w.Template.Tolerations, &t.Toleration):
			p.Placement.Tolerations[i].Source = Source{Kind: FromAdmissionPlugin, Name: "ExtendedResourceToleration"}
		case contains(ofRestriction, &t.Toleration) && !contains(w.Template.Tolerations, &t.Toleration):
			p.Placement.Tolerations[i].Source = Source{Kind: FromAdmissionPlugin, Name: "PodTolerationRestriction"}
		case contains(ofClass.Tolerations, &t.Toleration):
			p.Placement.Tolerations[i].Source = classSource
		}
	}
	for i, label := range p.Placement.NodeSelector {
		if label.Source.Kind == FromPodSpec && hasLabel(ofClass.NodeSelector, label.Key, label.Value) {
			p.Placement.NodeSelector[i].Source = classSource
		}
	}
}

func (p *Preview) creditNamespaceSelector(w *cluster.Workload, namespace *cluster.Namespace, settings cluster.Settings) {
	added, _ := settings.WithNamespaceSelector(nil, namespace) // A malformed one is the Refusal.
	for i, label := range p.Placement.NodeSelector {
		written := hasLabel(w.Template.NodeSelector, label.Key, label.Value)
		if label.Source.Kind == FromPodSpec && !written && hasLabel(added, label.Key, label.Value) {
			p.Placement.NodeSelector[i].Source = Source{Kind: FromAdmissionPlugin, Name: "PodNodeSelector"}
		}
	}
}
