package whatif

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// PlacementChange is a workload whose next pod gets another placement.
type PlacementChange struct {
	// Ref names the workload.
	cluster.Ref
	// Pods counts the pods that it has now.
	Pods int `json:"pods"`
	// Before is the next pod's placement without the change.
	Before Placement `json:"before"`
	// After is its placement with the change.
	After Placement `json:"after"`
	// EvictedSooner has the NoExecute taints that the pod then tolerates for a shorter time.
	EvictedSooner []SoonerEviction `json:"evictedSooner"`
}

// Placement has these fields of a pod, as the API server would store them.
type Placement struct {
	// Tolerations are the pod's tolerations.
	Tolerations []corev1.Toleration `json:"tolerations"`
	// NodeSelector is its node selector.
	NodeSelector map[string]string `json:"nodeSelector"`
	// NodeAffinity is its node affinity.
	NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity,omitempty"`
}

// SoonerEviction is a NoExecute taint that the next pod tolerates for a shorter time.
type SoonerEviction struct {
	// Key is the taint's key. An empty one stands for every key that no toleration names.
	Key string `json:"key"`
	// Value is the taint's value. Without it, the entry holds for any value.
	Value string `json:"value,omitempty"`
	// BeforeSeconds is how long the pod could stay without the change. It is null for no limit.
	BeforeSeconds *int64 `json:"beforeSeconds"`
	// AfterSeconds is how long it can stay with the change.
	AfterSeconds int64 `json:"afterSeconds"`
	// Harm is true unless the workload's own new manifest asks for the shorter time.
	Harm bool `json:"harm"`
}

// Harmful reports whether the workload is given a shorter stay that it did not ask for.
func (p PlacementChange) Harmful() bool {
	return slices.ContainsFunc(p.EvictedSooner, func(e SoonerEviction) bool { return e.Harm })
}

func placementOf(t *cluster.Template) Placement {
	return Placement{Tolerations: t.Tolerations, NodeSelector: t.NodeSelector, NodeAffinity: t.NodeAffinity}
}

// Effective returns the tolerations without Tollgate's markers, which match no taint.
func (p Placement) Effective() []corev1.Toleration {
	return slices.DeleteFunc(slices.Clone(p.Tolerations), wildcard.IsMarker)
}

func (p Placement) equal(other Placement) bool {
	return maps.Equal(p.NodeSelector, other.NodeSelector) &&
		slices.EqualFunc(p.Effective(), other.Effective(), func(a, b corev1.Toleration) bool { return taint.Equal(&a, &b) }) &&
		equality.Semantic.DeepEqual(p.NodeAffinity, other.NodeAffinity)
}

// comparePlacement previews only a workload that the change reaches, so a change to nodes costs nothing here.
func (c *comparison) comparePlacement(w *cluster.Workload) {
	was := c.before.workload(w.Ref)
	if was == nil || !c.rulesChanged && w.Resources == was.Resources || !makesMorePods(w) {
		return
	}
	next := c.nextPod(w)
	change := PlacementChange{Ref: w.Ref, Before: placementOf(&c.before.nextPod(was).Template), After: placementOf(&next.Template)}
	if change.Before.equal(change.After) {
		return
	}
	change.Pods = activePods(was)
	before, after := change.Before.Effective(), change.After.Effective()
	for _, t := range taintsToTry(slices.Concat(after, before)) {
		taints := []corev1.Taint{t}
		now, evicted := c.Settings.Eviction(taints, after)
		then, wasEvicted := c.Settings.Eviction(taints, before)
		// A toleration with no time opens a pool, so its loss is reported as nodes lost. One with a time is a delay.
		tolerated := now.Toleration >= 0
		if !evicted || !tolerated && !wasEvicted || wasEvicted && then.AfterSeconds <= now.AfterSeconds {
			continue
		}
		sooner := SoonerEviction{Key: t.Key, AfterSeconds: now.AfterSeconds}
		sooner.Harm = !engine.Edited(w, was) || tolerated && isImposed(&next.Placement, &after[now.Toleration])
		if t.Value != anyValue {
			sooner.Value = t.Value
		}
		if wasEvicted {
			sooner.BeforeSeconds = &then.AfterSeconds
		}
		change.EvictedSooner = append(change.EvictedSooner, sooner)
	}
	c.outcome.PlacementChanges = append(c.outcome.PlacementChanges, change)
}

// makesMorePods is false for a bare pod that exists, and for a Job whose pods have all ended.
func makesMorePods(w *cluster.Workload) bool {
	ended := w.Kind == cluster.KindJob && !w.Suspended && activePods(w) == 0
	return !w.Stored && !ended && w.Role() != cluster.Mirror
}

func activePods(w *cluster.Workload) (n int) {
	for _, pod := range w.Pods {
		if pod.Active() {
			n++
		}
	}
	return n
}

// anyValue is no valid value, so only the operator Exists tolerates it.
const anyValue = "*"

// taintsToTry returns a NoExecute taint for each toleration that can match one.
func taintsToTry(tolerations []corev1.Toleration) []corev1.Taint {
	var taints []corev1.Taint
	for _, t := range tolerations {
		tried := corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffectNoExecute}
		switch bound, _ := strconv.ParseInt(t.Value, 10, 64); t.Operator {
		case corev1.TolerationOpExists:
			tried.Value = anyValue
		case corev1.TolerationOpGt:
			tried.Value = strconv.FormatInt(bound+1, 10)
		case corev1.TolerationOpLt:
			tried.Value = strconv.FormatInt(bound-1, 10)
		default:
		}
		if wildcard.MayEvict(t.Effect) && !slices.Contains(taints, tried) {
			taints = append(taints, tried)
		}
	}
	return taints
}

// isImposed reports whether a toleration comes from outside the workload's manifest.
func isImposed(placement *policy.Placement, t *corev1.Toleration) bool {
	outside := []policy.SourceKind{policy.FromPolicy, policy.FromNamespaceAnnotation, policy.FromImport, policy.FromProfile}
	return slices.ContainsFunc(placement.Tolerations, func(given policy.Toleration) bool {
		return taint.Equal(&given.Toleration, t) && slices.Contains(outside, given.Source.Kind)
	})
}
