package whatif

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// AppliedPolicy is how far an applied PlacementPolicy reaches.
type AppliedPolicy struct {
	// Name is the policy's name.
	Name string `json:"name"`
	// DryRun is true if it is a dry run.
	DryRun bool `json:"dryRun"`
	// WasInForce is true if it replaces a policy that is no dry run.
	WasInForce bool `json:"wasInForce"`
	// Unchanged is true if its spec is that of the stored policy.
	Unchanged bool `json:"unchanged"`
	// Workloads counts the workloads that it matches.
	Workloads int `json:"workloads"`
	// Pods counts their pods.
	Pods int `json:"pods"`
	// UndecidedIn names the namespaces in which it may match more, by labels that were not read.
	UndecidedIn []string `json:"undecidedIn"`
	// NoMatch is set if it matches nothing.
	NoMatch *diagnosis.NoMatch `json:"noMatch,omitempty"`
	// ChangesPlacement is true if something changes for a workload that it matches, or matched before.
	ChangesPlacement bool `json:"changesPlacement"`
	// ChangesEnforcement is true if failClosed changes, or what a matching DaemonSet gets at its next change. No next pod shows
	// either.
	ChangesEnforcement bool `json:"changesEnforcement"`
	// Conflicts has the conflicts with other policies that admission would warn of.
	Conflicts []policy.Conflict `json:"conflicts"`
	// EscapedBy has the matching DaemonSets that are not held to it, because it is enforced without confineDaemonSets.
	EscapedBy []cluster.Ref `json:"escapedBy"`
}

// Undecided reports whether the answer says nothing of a policy in force, since the input does not show whom it matches.
func (p AppliedPolicy) Undecided() bool {
	return !p.DryRun && !p.Unchanged && p.NoMatch != nil && p.NoMatch.Undecided
}

func (c *comparison) reviewPolicies() {
	if len(c.appliedPolicies) == 0 {
		return
	}
	changed := sets.New[cluster.Ref]()
	for _, change := range c.outcome.PlacementChanges {
		changed.Insert(change.Ref)
	}
	for _, pod := range c.outcome.Scheduled {
		changed.Insert(pod.Workload)
	}
	var within string
	if c.Incomplete() {
		within = "that was read"
	}
	stored := index(c.before.Policies, policyRef)
	for _, p := range c.appliedPolicies {
		match := diagnosis.MatchPolicy(p, &c.Snapshot, c.model.Sources, within)
		applied := AppliedPolicy{
			Name: p.Name, DryRun: p.Spec.DryRun, Workloads: len(match.Workloads), UndecidedIn: match.Undecided, NoMatch: match.NoMatch,
			Conflicts: c.model.Policies.Conflicts(p),
		}
		for _, w := range match.Workloads {
			applied.Pods += activePods(w)
			if w.Role() == cluster.Daemon && slices.ContainsFunc(c.nextPod(w).Escapes, func(e policy.Escape) bool {
				return e.Policy.Name == p.Name && !e.Confines && e.Gate == nil
			}) {
				applied.EscapedBy = append(applied.EscapedBy, w.Ref)
			}
			isNew := c.before.workload(w.Ref) == nil
			applied.ChangesPlacement = applied.ChangesPlacement || !p.Spec.DryRun && (changed.Has(w.Ref) || isNew && c.gives(p, w))
		}
		if was := stored[policyRef(p)]; was != nil {
			applied.WasInForce, applied.Unchanged = !was.Spec.DryRun, equality.Semantic.DeepEqual(was.Spec, p.Spec)
			if applied.WasInForce && !applied.ChangesPlacement {
				matched := policy.Select(was, &c.before.Snapshot, c.before.model.Sources).Workloads
				applied.ChangesPlacement = slices.ContainsFunc(matched, func(w *cluster.Workload) bool { return changed.Has(w.Ref) })
			}
		}
		applied.ChangesEnforcement = changesEnforcement(stored[policyRef(p)], p, match.Workloads)
		c.outcome.Policies = append(c.outcome.Policies, applied)
	}
}

// changesEnforcement takes a nil was for a new policy.
func changesEnforcement(was, now *v1alpha1.PlacementPolicy, matched []*cluster.Workload) bool {
	inForce := func(p *v1alpha1.PlacementPolicy) v1alpha1.PlacementPolicySpec {
		if p == nil || p.Spec.DryRun {
			return v1alpha1.PlacementPolicySpec{}
		}
		return p.Spec
	}
	before, after := inForce(was), inForce(now)
	reconfines := (before.ConfineDaemonSets || after.ConfineDaemonSets) && !equality.Semantic.DeepEqual(before, after)
	return before.FailClosed != after.FailClosed ||
		reconfines && slices.ContainsFunc(matched, func(w *cluster.Workload) bool { return w.Role() == cluster.Daemon })
}

// gives reports whether the policy adds anything to the workload's next pod.
func (c *comparison) gives(p *v1alpha1.PlacementPolicy, w *cluster.Workload) bool {
	next := c.nextPod(w)
	return slices.ContainsFunc(slices.Concat(next.Applied, next.Workload.Applied), func(source policy.Source) bool {
		return source.Kind == policy.FromPolicy && source.Name == p.Name || slices.ContainsFunc(p.Spec.Import, source.ImportedBy)
	})
}

// tryDryRuns previews the next step: the applied dry runs are put in force, in the cluster that this change leaves.
func (c *comparison) tryDryRuns() error {
	var inForce []*v1alpha1.PlacementPolicy
	stored := index(c.before.Policies, policyRef)
	for _, p := range c.appliedPolicies {
		if !p.Spec.DryRun {
			continue
		}
		turnedOff := new(*p)
		turnedOff.Spec.DryRun = false
		// Where only dryRun is turned on, the next step would just undo this one.
		if was := stored[policyRef(p)]; was == nil || !equality.Semantic.DeepEqual(was.Spec, turnedOff.Spec) {
			inForce = append(inForce, turnedOff)
		}
	}
	if len(inForce) == 0 {
		return nil
	}
	result := c.outcome.Result()
	before := Cluster{Snapshot: result.Snapshot, Settings: result.Settings, Tollgate: result.Tollgate, Models: result.Models}
	next, err := Compare(before, before.Apply(&cluster.Snapshot{Policies: inForce}))
	if err != nil {
		return err
	}
	next.Incomplete = before.Incomplete()
	c.outcome.OnceInForce = next
	c.note(next.NotChecked...)
	return nil
}

func policyRef(p *v1alpha1.PlacementPolicy) cluster.Ref { return cluster.Ref{Name: p.Name} }
