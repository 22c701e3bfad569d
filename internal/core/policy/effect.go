package policy

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// Outcome is what becomes of one thing that a policy gives.
type Outcome string

// The outcomes.
const (
	// OutcomeGiven means that the pod gets it from this policy.
	OutcomeGiven Outcome = "Given"
	// OutcomePresent means that the pod has it from elsewhere.
	OutcomePresent Outcome = "Present"
	// OutcomeOverridden means that a stronger source says otherwise.
	OutcomeOverridden Outcome = "Overridden"
	// OutcomeWithheld means that a TaintGuard or the namespace's allow-list denies it.
	OutcomeWithheld Outcome = "Withheld"
	// OutcomeSkipped means that it does not apply to this kind of pod.
	OutcomeSkipped Outcome = "Skipped"
)

// Item is one thing that a policy gives, and what becomes of it in one pod. One of the first four fields is set.
type Item struct {
	// Toleration is a toleration that the policy gives.
	Toleration *corev1.Toleration `json:"toleration,omitempty"`
	// NodeSelector is an entry of the policy's node selector.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// NodeAffinity is the policy's node affinity.
	NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity,omitempty"`
	// Import is a format that the policy imports.
	Import v1alpha1.Import `json:"import,omitempty"`

	// Outcome says whether the pod gets it.
	Outcome Outcome `json:"outcome"`
	// By is the other source, if the outcome is Present or Overridden.
	By *Source `json:"by,omitempty"`
	// Message says why the pod does not simply get it.
	Message string `json:"message,omitempty"`
}

// Effect is what one policy does to the next pod of a workload.
type Effect struct {
	// Exempt says why the policy does not apply to a pod that it selects.
	Exempt string `json:"exempt,omitempty"`
	// Items has each thing that the policy gives. A wildcard has an entry for each key that it matches.
	Items []Item `json:"items"`
	// Refusal says why the API server would refuse the pod.
	Refusal    string   `json:"refusal,omitempty"`
	NotChecked gap.List `json:"-"`
}

// EffectOf reports whether the named policy selects the workload's next pod, and with what effect.
func (s *Set) EffectOf(name string, snapshot *cluster.Snapshot, w *cluster.Workload) (effect Effect, selected bool) {
	i := slices.IndexFunc(s.policies, func(p *compiled) bool { return p.source.Name == name })
	if i < 0 {
		return effect, false
	}
	p, namespace, podLabels := s.policies[i], snapshot.Namespace(w.Namespace), w.PodLabels()
	if !slices.Contains(s.matching(namespace, podLabels), p) {
		return effect, false
	}

	preview := s.Preview(snapshot, w)
	subject := Subject{Namespace: namespace, Template: preview.Workload.Template, Role: w.Role(), DaemonSet: w.Name}
	subject.Template.Labels = podLabels
	layers, _ := s.matchingLayers(subject)
	effect = Effect{Refusal: preview.Refusal, NotChecked: preview.NotChecked}
	switch {
	case slices.Contains(layers.all(), &p.layer):
	case subject.Role == cluster.Mirror:
		effect.Exempt = "it is a static pod"
	case w.Namespace == s.settings.TollgateNamespace:
		effect.Exempt = "it is in Tollgate's own namespace"
	default:
		effect.Exempt = "it or its namespace has the label " + v1alpha1.IgnoreLabel + "=true, and the policy is not enforced"
	}
	if effect.Exempt == "" {
		t := trace{policy: p, preview: &preview, subject: subject, expander: s.expander(subject, s.keys)}
		t.selectsNamed = p.source.Enforced && !isPastAdmission(w) && s.FailsClosedFor(subject)
		if at := slices.Index(layers.ordinary, &p.layer); at >= 0 {
			t.stronger = layers.ordinary[:at]
		}
		effect.Items = t.items()
	}
	return effect, true
}

// trace finds a policy's parts in a preview.
type trace struct {
	policy   *compiled
	preview  *Preview
	subject  Subject
	expander *wildcard.Expander
	// selectsNamed is set when failClosed gives the policy's selector to a pod that names its node.
	selectsNamed bool
	// stronger holds the layers whose NULL would drop the policy's part.
	stronger []*layer
}

func (t *trace) items() []Item {
	var items []Item
	for _, written := range t.policy.tolerations {
		concrete := []corev1.Toleration{written}
		if taint.IsPattern(written.Key) {
			concrete = t.expand(written)
		}
		if len(concrete) == 0 {
			items = append(items, Item{Toleration: &written}.skipped("it matches no known key"))
		}
		for i := range concrete {
			items = append(items, t.toleration(&concrete[i]))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(t.policy.nodeSelector)) {
		items = append(items, t.label(key, t.policy.nodeSelector[key]))
	}
	if t.policy.nodeAffinity != nil {
		items = append(items, t.affinity())
	}
	for _, name := range t.policy.imports {
		items = append(items, t.imported(name))
	}
	return items
}

// expand includes the keys that a guard denies, so that each gets its outcome.
func (t *trace) expand(pattern corev1.Toleration) []corev1.Toleration {
	unguarded := wildcard.Expander{Known: t.expander.Known, AllowList: t.expander.AllowList}
	x := unguarded.ExpandAllowed(pattern)
	return x.Tolerations(pattern)
}

func (t *trace) toleration(wanted *corev1.Toleration) Item {
	item := Item{Toleration: wanted}
	// The first that matches a taint decides the time of an eviction.
	for _, have := range t.preview.Placement.Tolerations {
		switch covers := taint.Covers(&have.Toleration, wanted); {
		case have.Source == t.policy.source && covers:
			return item.given()
		case have.Source != t.policy.source && have.Source.Kind != FromDefault && taint.Disagree(&have.Toleration, wanted):
			if covers || t.expander.Denier(*wanted) == "" {
				return item.overridden(have.Source, taint.FormatToleration(&have.Toleration))
			}
		case covers && taint.SameTime(&have.Toleration, wanted), covers && !wildcard.MayEvict(wanted.Effect):
			if t.wroteIntoTemplate(&have.Toleration) {
				return item.given()
			}
			return item.present(have.Source)
		}
	}
	if l := t.dropper(dropsTolerations); l != nil {
		return item.overridden(l.source, "NULL")
	}
	if denier := t.expander.Denier(*wanted); denier != "" {
		item.Outcome, item.Message = OutcomeWithheld, "withheld by "+denier
		return item
	}
	if t.subject.Role == cluster.Daemon && !t.policy.daemonSets {
		return item.skipped("a DaemonSet gets it only with daemonSets: true")
	}
	return item.skipped("the pod has reached the limit on the keys of wildcards")
}

func (t *trace) wroteIntoTemplate(toleration *corev1.Toleration) bool {
	return slices.ContainsFunc(t.preview.Workload.Placement.Tolerations, func(have Toleration) bool {
		return have.Source == t.policy.source && taint.Equal(&have.Toleration, toleration)
	})
}

func (t *trace) label(key, value string) Item {
	item := Item{NodeSelector: map[string]string{key: value}}
	if why := t.hasNode(); why != "" {
		return item.skipped(why)
	}
	for _, have := range t.preview.Placement.NodeSelector {
		switch {
		case have.Key != key:
		case have.Source == t.policy.source:
			return item.given()
		case have.Value == value:
			return item.present(have.Source)
		default:
			return item.overridden(have.Source, key+"="+have.Value)
		}
	}
	if l := t.dropper(func(l *layer) bool { return l.dropsSelector }); l != nil {
		return item.overridden(l.source, "NULL")
	}
	return item.skipped("the pod that its operator makes is not selected")
}

func (t *trace) affinity() Item {
	item := Item{NodeAffinity: t.policy.nodeAffinity}
	if why := t.hasNode(); why != "" {
		return item.skipped(why)
	}
	placed := t.preview.Placement.NodeAffinity
	if slices.ContainsFunc(placed, func(a Affinity) bool { return a.Source == t.policy.source }) {
		return item.given()
	}
	if len(placed) > 0 && implies(t.preview.Template.NodeAffinity, item.NodeAffinity) {
		i := slices.IndexFunc(placed, func(a Affinity) bool { return implies(&a.NodeAffinity, item.NodeAffinity) })
		return item.present(placed[max(i, 0)].Source)
	}
	if l := t.dropper(func(l *layer) bool { return l.dropsAffinity }); l != nil {
		return item.overridden(l.source, "NULL")
	}
	if t.subject.Role == cluster.Daemon && len(requiredTerms(item.NodeAffinity)) == 0 {
		return item.skipped(Escape{Confines: true}.Why())
	}
	return item.skipped("with the stronger sources' terms it makes too many alternatives")
}

func (t *trace) imported(name v1alpha1.Import) Item {
	item := Item{Import: name}
	if slices.ContainsFunc(t.preview.Applied, func(source Source) bool { return source.ImportedBy(name) }) {
		return item.given()
	}
	return item.skipped("it has nothing to add to this pod")
}

// hasNode says why a selector could only strand the pod, or returns "".
func (t *trace) hasNode() string {
	i := slices.IndexFunc(t.preview.Escapes, func(e Escape) bool { return e.Policy == t.policy.source })
	switch {
	case i >= 0:
		return t.preview.Escapes[i].Why()
	case t.subject.Role == cluster.Daemon && t.policy.confinesDaemonSets:
		return ""
	case t.subject.Role == cluster.Daemon:
		return "a DaemonSet chooses its own nodes"
	case t.subject.Template.NodeName != "" && !t.selectsNamed:
		return "the pod names its node"
	default:
		return ""
	}
}

func (t *trace) dropper(drops func(*layer) bool) *layer {
	if i := slices.IndexFunc(t.stronger, drops); i >= 0 {
		return t.stronger[i]
	}
	return nil
}

func (i Item) given() Item {
	i.Outcome = OutcomeGiven
	return i
}

func (i Item) present(from Source) Item {
	i.Outcome, i.By, i.Message = OutcomePresent, &from, "already there ("+from.String()+")"
	return i
}

func (i Item) overridden(by Source, with string) Item {
	i.Outcome, i.By, i.Message = OutcomeOverridden, &by, "overridden by "+with+" ("+by.String()+")"
	return i
}

func (i Item) skipped(why string) Item {
	i.Outcome, i.Message = OutcomeSkipped, why
	return i
}
