package whatif

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/relocation"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// IdleReason is why a Relocation moves nothing.
type IdleReason string

// The reasons.
const (
	// Paused means that it is paused.
	Paused IdleReason = "Paused"
	// NotReady means that its controller may not evict, or that it is invalid.
	NotReady IdleReason = "NotReady"
	// NothingToMove means that no pod has a cause to move. Only an applied Relocation is listed for this reason.
	NothingToMove IdleReason = "NothingToMove"
)

// IdleRelocation is a Relocation that the change bears on, and that moves nothing.
type IdleRelocation struct {
	// Name is the Relocation's name.
	Name string `json:"name"`
	// Reason says why it moves nothing.
	Reason IdleReason `json:"reason"`
	// Message says more about the reason.
	Message string `json:"message,omitempty"`
	// Applied is true if it is among the applied manifests.
	Applied bool `json:"applied"`
	// Relocated is what it would do otherwise.
	Relocated
}

// Futile reports whether the change asks for moves that would not be made.
func (r IdleRelocation) Futile() bool { return r.Applied && r.Reason == NotReady }

func isReady(r *v1alpha1.Relocation) bool {
	return meta.IsStatusConditionTrue(r.Status.Conditions, v1alpha1.ConditionReady)
}

// mayNotEvict returns the condition by which a Relocation's status says so of the controller, or nil.
func mayNotEvict(relocations []*v1alpha1.Relocation) *metav1.Condition {
	for _, r := range relocations {
		ready := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionReady)
		if ready != nil && ready.Status == metav1.ConditionFalse && ready.Reason != v1alpha1.ReasonInvalid {
			return ready
		}
	}
	return nil
}

// controllerFault is mayNotEvict, also for a Relocation that has been applied over and so has lost its status.
func (c Cluster) controllerFault() *metav1.Condition {
	return mayNotEvict(slices.Concat(c.Relocations, c.replacedRelocations))
}

// whyIdle returns "" for a Relocation that acts.
func (c Cluster) whyIdle(r *v1alpha1.Relocation) (reason IdleReason, message string) {
	switch fault, errs := c.controllerFault(), relocation.Validate(r); {
	case len(errs) > 0:
		return NotReady, errs[0].Error()
	case r.Spec.Paused:
		return Paused, ""
	case fault != nil:
		return NotReady, fault.Message
	default:
		return "", ""
	}
}

// acting returns the Relocations that move pods.
func (c Cluster) acting() (acting []*relocation.Relocation) {
	for _, r := range c.Relocations {
		if reason, _ := c.whyIdle(r); reason == "" {
			acting = append(acting, relocation.New(r))
		}
	}
	return acting
}

// relocates reports whether a Relocation has a node to look at.
func (c Cluster) relocates() bool {
	return slices.ContainsFunc(c.acting(), func(r *relocation.Relocation) bool { return slices.ContainsFunc(c.Nodes, r.Watches) })
}

// fails reports whether the change is a failure. That asks how soon pods are back, and a move's pace is not modelled.
func (c Cluster) fails() bool {
	_, fails := c.script.(*failure)
	return fails
}

// change begins the run at the moment at which before becomes its cluster.
func (r *run) change(before *engine.Cluster, relocations []*relocation.Relocation) {
	r.model = engine.Change(before, &r.Snapshot, r.options())
	if !r.fails() && (len(relocations) > 0 || r.Tollgate && r.controllerFault() == nil) {
		r.relocator = r.model.Relocate(relocations, func(name string) bool {
			stood := slices.ContainsFunc(before.Snapshot.Relocations, func(was *v1alpha1.Relocation) bool { return was.Name == name })
			return stood || r.Live && !r.Lacks("", cluster.Relocations)
		})
	}
}

// rehearseMoves plays some Relocations in a run of their own, without any drain. after derives from the cluster before the change.
func (c *comparison) rehearseMoves(after Cluster, relocations []*relocation.Relocation) *run {
	after.script = nil
	r := newRun(after)
	r.change(c.before.model, relocations)
	if err := r.model.RunUntilQuiet(); err != nil {
		c.note(gap.Unmodelled("what the Relocations would do: %v", err))
		r.relocator = nil
	}
	return r
}

// reviewRelocations reports the Relocations that the change bears on and that were not played.
func (c *comparison) reviewRelocations() {
	if c.Tollgate && (len(c.changed) > 0 || c.rulesChanged) {
		c.note(cluster.Describe(c.UnreadOf("", cluster.Relocations))...)
	}
	for _, object := range c.Relocations {
		r := relocation.New(object)
		applied := slices.Contains(c.appliedRelocations, object)
		if applied {
			c.noteUnknownPods(r)
		}
		reason, message := c.whyIdle(object)
		idle := IdleRelocation{Name: r.Name, Reason: reason, Message: message, Applied: applied}
		switch {
		case !applied && !c.reaches(r):
		case c.fails() && reason == "" && len(r.Spec.When.Taints) > 0:
			c.note(gap.Unmodelled("Relocation %s, which may start new pods for those of the failed nodes sooner", r.Name))
		case applied && reason == "":
			if _, busy := c.wantedBy(r); !busy {
				idle.Reason, idle.Message = NothingToMove, c.whyNothingToMove(r)
				c.outcome.IdleRelocations = append(c.outcome.IdleRelocations, idle)
			}
		case c.fails() || reason == "":
		default:
			if idle.Relocated = c.ifActing(object, applied); applied || len(idle.Moves) > 0 {
				c.outcome.IdleRelocations = append(c.outcome.IdleRelocations, idle)
			}
		}
	}
}

// whyNothingToMove names the first part of a Relocation that matches nothing.
func (c *comparison) whyNothingToMove(r *relocation.Relocation) string {
	selector := cluster.Selector(r.Spec.NodeSelector)
	selected := func(node *corev1.Node) bool { return selector.Matches(labels.Set(node.Labels)) }
	switch {
	case !selector.Empty() && !slices.ContainsFunc(c.Nodes, selected):
		return fmt.Sprintf("its nodeSelector %s matches no node", selector)
	case len(r.Spec.When.Taints) > 0 && !slices.ContainsFunc(c.Nodes, r.Watches):
		var keys []string
		for _, t := range r.Spec.When.Taints {
			keys = append(keys, t.Key)
		}
		return fmt.Sprintf("none of its nodes has a taint that spec.when.taints matches (%s); to see what it does once one has, "+
			"add its file with -f to what-if taint or what-if cordon", strings.Join(keys, ", "))
	case r.Spec.NamespaceSelector != nil || r.Spec.PodSelector != nil:
		return "of the pods on its nodes, none both matches its selectors and has a next pod that spec.when keeps off the node"
	default:
		return "spec.when keeps the next pod of no workload off a node that it runs on, DaemonSets and static pods apart"
	}
}

// noteUnknownPods says which pods an applied Relocation may move, though the answer cannot show it.
func (c *comparison) noteUnknownPods(r *relocation.Relocation) {
	if len(c.before.placedFirst) > 0 {
		c.note(gap.Missing("which pods Relocation %s moves of the workloads that have none in the input; add the running pods with -f", r.Name))
	}
	if r.Spec.NamespaceSelector == nil {
		return
	}
	requirements, _ := cluster.Selector(r.Spec.NamespaceSelector).Requirements()
	if !slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() != corev1.LabelMetadataName }) {
		return
	}
	for _, w := range c.model.Sources {
		if len(w.Pods) > 0 && c.Namespaces[w.Namespace] == nil {
			c.note(gap.Missing("whether Relocation %s selects namespace %s, whose labels were not read", r.Name, w.Namespace))
		}
	}
}

// reaches reports whether the change may give a Relocation more to do.
func (c *comparison) reaches(r *relocation.Relocation) bool {
	for _, node := range c.model.State.Nodes() {
		if (c.changed[node.Name] || c.rulesChanged) && r.Watches(node.Node) {
			return true
		}
	}
	return false
}

// ifActing returns what an idle Relocation would do beside the others. Of one that stands, that is only what the change adds.
func (c *comparison) ifActing(object *v1alpha1.Relocation, applied bool) Relocated {
	if len(relocation.Validate(object)) > 0 {
		return Relocated{}
	}
	object = new(*object)
	object.Spec.Paused = false
	play := func(after Cluster) Relocated {
		return c.rehearseMoves(after, append(after.acting(), relocation.New(object))).relocated()
	}
	all, known := play(c.Cluster), map[Pod]bool{}
	// The others may move some of the same pods.
	for _, m := range slices.Concat(c.outcome.Moves, c.outcome.Anyway.Moves) {
		known[m.Pod] = true
	}
	if !applied {
		without := play(c.before.Cluster)
		for _, m := range without.Moves {
			known[m.Pod] = true
		}
		for _, s := range without.Stuck {
			known[s.Pod] = true
		}
	}
	all.Moves = slices.DeleteFunc(all.Moves, func(m Move) bool { return m.Relocation != object.Name || known[m.Pod] })
	all.Stuck = slices.DeleteFunc(all.Stuck, func(s Stuck) bool { return s.Relocation != object.Name || known[s.Pod] })
	return all
}
