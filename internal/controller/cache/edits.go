package cache

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
)

// editLifetime is how long after a policy or gate is edited its old tolerations may be taken from DaemonSets.
const editLifetime = time.Hour

// noteEdit records that a known policy or gate was changed or deleted. Creating one is no edit, and neither is
// what happens to a policy that was a dry run already.
func noteEdit[T metav1.Object](r *resources, kind policy.SourceKind, byName map[string]T, object T, deleted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if kind == policy.FromPolicy && !r.applies(object.GetName()) {
		return
	}
	if _, known := byName[object.GetName()]; known && (deleted || !has(byName, object)) {
		maps.DeleteFunc(r.edited, func(_ policy.Source, at time.Time) bool { return time.Since(at) > editLifetime })
		r.edited[policy.Source{Kind: kind, Name: object.GetName()}] = time.Now()
	}
}

// ForgetEdits drops the recorded edits. The deletions of an uninstall must not count as edits.
func (c *Cache) ForgetEdits() {
	c.resources.mu.Lock()
	defer c.resources.mu.Unlock()
	clear(c.resources.edited)
}

// SawEdit reports whether one of the policies and gates that shaped a template was seen to change or go.
func (c *Cache) SawEdit(t *cluster.Template) bool {
	c.resources.mu.Lock()
	defer c.resources.mu.Unlock()
	return slices.ContainsFunc(policy.AppliedResources(t), c.resources.sawEdit)
}

// MissingSources returns the policies and gates that shaped a template, do not exist or are dry runs, and were not seen
// to go. They may be about to come back, as just after Tollgate is installed again.
func (c *Cache) MissingSources(t *cluster.Template) []policy.Source {
	r := &c.resources
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(policy.AppliedResources(t), func(source policy.Source) bool {
		policyExists := source.Kind == policy.FromPolicy && r.applies(source.Name)
		gateExists := source.Kind == policy.FromGate && r.gates[source.Name] != nil
		return policyExists || gateExists || r.sawEdit(source)
	})
}

// applies reports whether the policy exists and is no dry run.
func (r *resources) applies(name string) bool {
	return r.policies[name] != nil && !r.policies[name].Spec.DryRun
}

func (r *resources) sawEdit(source policy.Source) bool {
	return time.Since(r.edited[source]) < editLifetime
}
