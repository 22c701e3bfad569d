package engine

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// What preparing a pod and moving one add to Cluster.Work.
const (
	CheckWork = 40
	BindWork  = 20
)

// Class is pods that are alike after admission, whichever workload they are of: where one does not fit,
// none does.
type Class struct {
	Namespace string
	Template  *cluster.Template
	Solitary  bool
	Need      Room

	classes *classes
	// counted is set once some pod's affinity or spread may count such pods. askedAt is how many selectors had then been asked.
	counted bool
	askedAt int
	// plain is the class's index in Node.eligible, or 0 if it has no shortcut.
	plain int
	// pending is oldest first.
	pending []*Pod
	// stuck is set when no node fitted, so that only one that has changed since can.
	stuck bool
	// shutOut is set when, besides, no eligible node has room. Then pods that come or go on one node cannot open another.
	shutOut bool
	// check is the last one that was prepared.
	check *schedule.Check
}

// ClassKey is the same for templates that are equal.
type ClassKey struct{ namespace, template string }

// KeyOf returns a template's key.
func KeyOf(namespace string, template *cluster.Template) ClassKey {
	text, _ := json.Marshal(template) // Its fields always encode.
	return ClassKey{namespace, string(text)}
}

// classes holds every class that a pod has been asked for.
type classes struct {
	byKey map[ClassKey]*Class
	// selectors are those by which any pod counts others. Only shortcuts need them.
	selectors cluster.SelectorIndex[struct{}]
	// written holds their texts, so that each is added once.
	written map[string]bool
}

// remembers reports whether the run trades some memory for speed, as a long one does.
func (c *Cluster) remembers() bool { return !c.untilQuiet() && !c.NoShortcuts }

// Class returns the pod's class.
func (p *Pod) Class() *Class {
	if p.class == nil {
		p.class = p.Workload.cluster.classOf(p.Namespace, p.Template)
	}
	return p.class
}

func (c *Cluster) classOf(namespace string, template *cluster.Template) *Class {
	key := KeyOf(namespace, template)
	if class := c.classes.byKey[key]; class != nil {
		return class
	}
	class := &Class{Namespace: namespace, Template: template, Solitary: schedule.IsSolitary(template), Need: needOf(template)}
	c.classes.byKey[key], class.classes, class.counted = class, &c.classes, !c.remembers()
	for _, spread := range template.TopologySpread {
		selector, err := metav1.LabelSelectorAsSelector(spread.LabelSelector)
		if err == nil && spread.WhenUnsatisfiable != corev1.ScheduleAnyway {
			c.queue.addSpread(class, selector)
		}
	}
	if c.remembers() {
		c.addSelectors(template)
		if isPlain(template) && len(c.classes.byKey) <= maxPlainClasses {
			class.plain = len(c.classes.byKey)
		}
	}
	return class
}

// isCounted reports whether some pod's rules may count such pods. It goes by labels alone, and so errs only
// towards more care.
func (class *Class) isCounted() bool {
	if selectors := &class.classes.selectors; !class.counted && class.askedAt < selectors.Len() {
		class.counted, class.askedAt = len(selectors.Matching(class.Template.Labels)) > 0, selectors.Len()
	}
	return class.counted
}

// addSelectors notes by what a pod's rules count others.
func (c *Cluster) addSelectors(t *cluster.Template) {
	for _, written := range selectorsOf(t) {
		selector, err := metav1.LabelSelectorAsSelector(written)
		if err != nil {
			selector = labels.Everything()
		}
		if text := selector.String(); written != nil && !c.classes.written[text] {
			c.classes.written[text] = true
			c.classes.selectors.Add(selector, struct{}{})
		}
	}
}

func affinityTerms(t *cluster.Template) []corev1.PodAffinityTerm {
	return ptr.Deref(t.PodAffinity, corev1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
}

func selectorsOf(t *cluster.Template) []*metav1.LabelSelector {
	var selectors []*metav1.LabelSelector
	antiAffinity := ptr.Deref(t.AntiAffinity, corev1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
	for _, term := range slices.Concat(affinityTerms(t), antiAffinity) {
		selectors = append(selectors, term.LabelSelector)
	}
	for _, spread := range t.TopologySpread {
		if spread.WhenUnsatisfiable != corev1.ScheduleAnyway {
			selectors = append(selectors, spread.LabelSelector)
		}
	}
	return selectors
}

// Check prepares such a pod for asking about nodes.
func (c *Cluster) Check(class *Class) *schedule.Check {
	if class.check == nil || !class.Solitary || class.isCounted() {
		c.Work += CheckWork
		class.check = c.State.Check(schedule.Candidate{Namespace: class.Namespace, Template: class.Template})
	}
	return class.check
}

// Eligible reports whether a node is one for such pods, whatever runs on it or on the others.
func (c *Cluster) Eligible(class *Class, node *schedule.Node) bool {
	return c.anyCheck(class).Eligible(node)
}

// anyCheck returns the class's last check, which may be out of date about other pods.
func (c *Cluster) anyCheck(class *Class) *schedule.Check {
	if class.check != nil {
		return class.check
	}
	return c.Check(class)
}
