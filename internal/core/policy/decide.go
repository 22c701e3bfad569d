package policy

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

// Subject is a pod as the webhook meets it, after Kubernetes' own admission plugins.
type Subject struct {
	Namespace *cluster.Namespace
	Template  cluster.Template
	Role      cluster.Role
	// DaemonSet is the name of the pod's DaemonSet, if it has one.
	DaemonSet string
}

// Placement is where a pod may go, with the source of each part.
type Placement struct {
	// Tolerations are the pod's tolerations, in order.
	Tolerations []Toleration `json:"tolerations"`
	// NodeSelector has an entry for each key of the pod's node selector.
	NodeSelector []Label `json:"nodeSelector"`
	// NodeAffinity has an entry for each source that adds to the pod's node affinity.
	NodeAffinity []Affinity `json:"nodeAffinity"`
}

// Decision is what becomes of a subject.
type Decision struct {
	// Template is the subject's, with the placement written in and the applied annotation set.
	Template  cluster.Template
	Placement Placement
	// Applied lists the sources that changed the pod, strongest first. Empty means no change.
	Applied []Source
	// Overridden holds what users asked for and the pod does not get.
	Overridden []Override
	Malformed  []Malformed
	Expansions []Expansion
	// Confinement holds what enforced policies demand of the node that a pod names in nodeName.
	Confinement Confinement
}

// Override is one thing that a user asked for and the pod does not get.
type Override struct {
	Cause   OverrideCause
	Message string
}

// OverrideCause is why a pod does not get something.
type OverrideCause int

// The causes.
const (
	Overruled  OverrideCause = iota // a stronger source, or a limit
	Deliberate                      // the pod's annotation, which is there to override its namespace's
	Withheld                        // a TaintGuard
)

// Changed reports whether the decision changes the pod.
func (d *Decision) Changed() bool { return len(d.Applied) > 0 }

// Warnings returns what the pod's author should be told.
func (d *Decision) Warnings() []string {
	warnings := make([]string, 0, len(d.Malformed)+len(d.Overridden))
	for _, m := range d.Malformed {
		warnings = append(warnings, m.String())
	}
	warnings = append(warnings, d.Overflow()...)
	for _, o := range d.Overridden {
		warnings = append(warnings, o.Message)
	}
	return append(warnings, d.cautions()...)
}

// Decide places a pod that is being created. Deciding again on the result changes nothing.
func (s *Set) Decide(subject Subject) Decision {
	layers, malformed := s.layers(subject)
	d := Decision{Template: subject.Template, Malformed: malformed}
	expander := s.expander(subject, s.keys)
	// These pods have their node already. A selector could only strand them.
	hasNode := subject.Role == cluster.Daemon || subject.Template.NodeName != ""
	if !hasNode {
		d.demoteCopies(layers)
	}
	d.dropDenied(expander)
	d.expandOwn(expander)
	d.placeTolerations(layers, expander, s.settings.IsDefault)
	s.merge(&d, subject.Template, merger{})

	if hasNode {
		if subject.Template.NodeName != "" {
			d.Confinement = confinement(layers.enforced)
		}
		d.placeSelector(stack{})
		d.placeAffinity(stack{})
	} else {
		d.placeSelector(layers)
		d.placeAffinity(layers)
	}
	d.finish(layers)
	return d
}

// stack holds the layers that reach a pod, strongest first. The pod's own spec ranks between the two lists.
type stack struct {
	enforced, ordinary []*layer
}

func (s stack) all() []*layer { return slices.Concat(s.enforced, s.ordinary) }

// layers returns what each source gives the subject.
func (s *Set) layers(subject Subject) (stack, []Malformed) {
	layers, malformed := s.matchingLayers(subject)
	if subject.Role == cluster.Daemon {
		layers = s.withinTemplate(layers, &subject.Template)
	}
	return layers, malformed
}

func (s *Set) matchingLayers(subject Subject) (stack, []Malformed) {
	var layers stack
	var malformed []Malformed
	namespace, pod := subject.Namespace, &subject.Template
	if subject.Role == cluster.Mirror || namespace.Name == s.settings.TollgateNamespace {
		return layers, nil
	}
	if subject.Role == cluster.Daemon {
		layers.enforced = slices.Clone(s.awaited[cluster.Ref{Namespace: namespace.Name, Name: subject.DaemonSet}])
	}
	ignored := namespace.Labels[v1alpha1.IgnoreLabel] == "true" || pod.Labels[v1alpha1.IgnoreLabel] == "true"
	var policies []*layer
	var imports []v1alpha1.Import
	for _, p := range s.matching(namespace, pod.Labels) {
		if imports = append(imports, p.imports...); p.source.Enforced {
			layers.enforced = append(layers.enforced, &p.layer)
		} else {
			policies = append(policies, &p.layer)
		}
	}
	if ignored {
		return layers, nil
	}

	annotate := func(source Source, keys annotationKeys, annotations map[string]string) {
		if len(annotations) > 0 {
			l, faults := annotationLayer(source, keys, annotations, s.settings.Rules)
			layers.ordinary, malformed = append(layers.ordinary, &l), append(malformed, faults...)
		}
	}
	annotate(Source{Kind: FromPodAnnotation}, ownKeys, pod.Annotations)
	if slices.Contains(imports, v1alpha1.ImportOpenFaaSProfiles) {
		profiles, faults := s.profileLayers(pod)
		layers.ordinary, malformed = append(layers.ordinary, profiles...), append(malformed, faults...)
	}
	annotate(Source{Kind: FromNamespaceAnnotation, Name: namespace.Name}, ownKeys, namespace.Annotations)
	for _, imported := range importedAnnotations {
		if slices.Contains(imports, imported.name) {
			annotate(Source{Kind: FromImport, Name: string(imported.name)}, imported.keys, namespace.Annotations)
		}
	}
	layers.ordinary = append(layers.ordinary, policies...)
	return layers, malformed
}

// upTo returns the layers down to the first that drops the weaker ones.
func upTo(layers []*layer, drops func(*layer) bool) []*layer {
	if i := slices.IndexFunc(layers, drops); i >= 0 {
		return layers[:i+1]
	}
	return layers
}

func dropsTolerations(l *layer) bool { return l.dropsTolerations }

func (d *Decision) apply(source Source) {
	if !slices.Contains(d.Applied, source) {
		d.Applied = append(d.Applied, source)
	}
}

func (d *Decision) override(format string, args ...any) {
	d.addOverride(Overruled, fmt.Sprintf(format, args...))
}

func (d *Decision) addOverride(cause OverrideCause, message string) {
	if o := (Override{cause, message}); !slices.Contains(d.Overridden, o) {
		d.Overridden = append(d.Overridden, o)
	}
}

// overrule is override for a contest between two sources.
func (d *Decision) overrule(winner, loser Source, sentence string) {
	cause := Overruled
	if winner.Kind == FromPodAnnotation && loser.Kind == FromNamespaceAnnotation {
		cause = Deliberate
	}
	d.addOverride(cause, sentence)
}

// finish orders Applied and records it, after what an earlier pass recorded.
func (d *Decision) finish(layers stack) {
	if !d.Changed() {
		return
	}
	all := layers.all()
	strength := func(source Source) int {
		return slices.IndexFunc(all, func(l *layer) bool { return l.source == source })
	}
	slices.SortFunc(d.Applied, func(a, b Source) int { return strength(a) - strength(b) })
	ids := make([]string, len(d.Applied))
	for i, source := range d.Applied {
		ids[i] = source.ID()
	}
	d.Template = withApplied(d.Template, ids...)
}

// withApplied adds to the sources that a pod or template records.
func withApplied(t cluster.Template, more ...string) cluster.Template {
	ids := appliedIDs(&t)
	for _, id := range more {
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return t.WithAnnotation(v1alpha1.AppliedAnnotation, strings.Join(ids, ","))
}

func appliedIDs(t *cluster.Template) []string {
	return commaSeparated(t.Annotations[v1alpha1.AppliedAnnotation])
}

// credit names the source of something that the pod already has: the layer that put it there in an
// earlier pass, or else the pod itself. The annotation can be forged, so this serves display only.
func (d *Decision) credit(layers []*layer, gives func(*layer) bool) Source {
	if ids := appliedIDs(&d.Template); len(ids) > 0 {
		for _, l := range layers {
			if slices.Contains(ids, l.source.ID()) && gives(l) {
				return l.source
			}
		}
	}
	return Source{Kind: FromPodSpec}
}

func plain(tolerations []Toleration) []corev1.Toleration {
	result := make([]corev1.Toleration, len(tolerations))
	for i := range tolerations {
		result[i] = tolerations[i].Toleration
	}
	return result
}
