package whatif

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// findUnconfined names a DaemonSet that the change leaves outside a policy with confineDaemonSets. That is no harm,
// since none of its pods goes.
func (c *comparison) findUnconfined(w *cluster.Workload) {
	was := c.before.workload(w.Ref)
	// Applying a workload gives it new Resources, even if its template is the same.
	applied := was == nil || w.Resources != was.Resources
	if w.Role() != cluster.Daemon || !applied && !c.rulesChanged {
		return
	}
	escapes := c.nextPod(w).Escapes
	if !applied && !slices.ContainsFunc(escapes, func(e policy.Escape) bool { return c.isNewEscape(e, c.before.nextPod(was)) }) {
		return
	}
	u := admission.UnconfinedBy(escapes, w, c.model.Workload(w.Ref).CurrentPods(), func(name string) *corev1.Node {
		if node := c.model.State.Node(name); node != nil {
			return node.Node
		}
		return nil
	})
	if u != nil {
		c.outcome.Unconfined = append(c.outcome.Unconfined, *u)
	}
}

// isNewEscape is also true if the policy is applied again, since the question is then what it holds.
func (c *comparison) isNewEscape(e policy.Escape, before *engine.NextPod) bool {
	return slices.ContainsFunc(c.appliedPolicies, func(p *v1alpha1.PlacementPolicy) bool { return p.Name == e.Policy.Name }) ||
		!slices.ContainsFunc(before.Escapes, func(old policy.Escape) bool { return old.Policy == e.Policy && old.Confines == e.Confines })
}
