// Package relocation decides which running pods a Relocation moves, by which method, and why the others stay.
// The controller acts on its plans, and the plugin plays them.
//
// Like all of internal/core it is pure: no client, clock, file or log.
package relocation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/taint"
)

// These repeat the CRD.
const (
	defaultMaxInFlight  = 5
	largestMaxInFlight  = 500
	defaultReadyTimeout = 10 * time.Minute
)

// Relocation is the resource, compiled and with its defaults.
type Relocation struct {
	*v1alpha1.Relocation
	MaxInFlight  int
	ReadyTimeout time.Duration

	nodes, namespaces, pods labels.Selector
}

// New compiles a valid Relocation.
func New(object *v1alpha1.Relocation) *Relocation {
	spec := &object.Spec
	r := &Relocation{
		Relocation: object, MaxInFlight: int(ptr.Deref(spec.MaxInFlight, defaultMaxInFlight)), ReadyTimeout: defaultReadyTimeout,
		nodes: cluster.Selector(spec.NodeSelector), namespaces: cluster.Selector(spec.NamespaceSelector), pods: cluster.Selector(spec.PodSelector),
	}
	if spec.ReadyTimeout != nil {
		r.ReadyTimeout = spec.ReadyTimeout.Duration
	}
	return r
}

func (r *Relocation) allows(cost v1alpha1.RelocationCost) bool {
	return slices.Contains(r.Spec.Allow, cost)
}

// Watches reports whether pods could have to leave the node. No other node's pods need judging.
func (r *Relocation) Watches(node *corev1.Node) bool {
	return r.nodes.Matches(labels.Set(node.Labels)) && (r.Spec.When.PlacementChanged || len(r.taintsOn(node)) > 0)
}

// Selects reports whether the Relocation's namespace and pod selectors match.
func (r *Relocation) Selects(namespace *cluster.Namespace, podLabels map[string]string) bool {
	return r.namespaces.Matches(labels.Set(namespace.Labels)) && r.pods.Matches(labels.Set(podLabels))
}

// taintsOn returns those of a node's taints that the Relocation names, and that keep pods off.
func (r *Relocation) taintsOn(node *corev1.Node) (named []corev1.Taint) {
	taints := node.Spec.Taints
	if node.Spec.Unschedulable {
		// The scheduler obeys the field, which the taint follows a moment later.
		taints = append(slices.Clip(taints), corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	for _, t := range taints {
		matches := func(when v1alpha1.GuardedTaint) bool {
			return taint.MatchKey(when.Key, t.Key) && ptr.Deref(when.Value, t.Value) == t.Value && (when.Effect == "" || when.Effect == t.Effect)
		}
		// After an uncordon the taint lingers as briefly.
		stale := t.Key == corev1.TaintNodeUnschedulable && !node.Spec.Unschedulable
		if t.Effect != corev1.TaintEffectPreferNoSchedule && !stale && slices.ContainsFunc(r.Spec.When.Taints, matches) {
			named = append(named, t)
		}
	}
	return named
}

// Validate has the CRD's rules, for Relocations in files.
func Validate(object *v1alpha1.Relocation) field.ErrorList {
	spec, path := &object.Spec, field.NewPath("spec")
	errs := slices.Concat(
		cluster.ValidateSelector(spec.NodeSelector, path.Child("nodeSelector")),
		cluster.ValidateSelector(spec.NamespaceSelector, path.Child("namespaceSelector")),
		cluster.ValidateSelector(spec.PodSelector, path.Child("podSelector")),
		guard.ValidateTaints(spec.When.Taints, path.Child("when", "taints")),
	)
	if len(spec.When.Taints) == 0 && !spec.When.PlacementChanged {
		errs = append(errs, field.Required(path.Child("when"), "name at least one cause: list taints, or set placementChanged to true"))
	}
	for i, t := range spec.When.Taints {
		if t.Effect == corev1.TaintEffectPreferNoSchedule {
			errs = append(errs, field.Invalid(path.Child("when", "taints").Index(i).Child("effect"), t.Effect,
				"a PreferNoSchedule taint lets the next pod come back: use NoSchedule"))
		}
	}
	if n := spec.MaxInFlight; n != nil && (*n < 1 || *n > largestMaxInFlight) {
		errs = append(errs, field.Invalid(path.Child("maxInFlight"), *n, "must be from 1 to 500; to stop moving pods, set paused"))
	}
	if d := spec.ReadyTimeout; d != nil && d.Duration <= 0 {
		errs = append(errs, field.Invalid(path.Child("readyTimeout"), d.Duration.String(), "must be above zero"))
	}
	costs := []v1alpha1.RelocationCost{v1alpha1.AllowDowntime, v1alpha1.AllowLocalData, v1alpha1.AllowJobs}
	for i, cost := range spec.Allow {
		if !slices.Contains(costs, cost) {
			errs = append(errs, field.NotSupported(path.Child("allow").Index(i), cost, costs))
		} else if slices.Index(spec.Allow, cost) < i {
			errs = append(errs, field.Duplicate(path.Child("allow").Index(i), cost))
		}
	}
	return errs
}
