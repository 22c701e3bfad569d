package whatif

import (
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/instance"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// Drift is a changed NodePool whose nodes Karpenter replaces.
type Drift struct {
	// NodePool names the NodePool.
	NodePool string `json:"nodePool"`
	// Fields has the fields of its template that the nodes no longer agree with.
	Fields []string `json:"fields"`
	// Nodes names the nodes. It is empty if the input has none.
	Nodes []string `json:"nodes"`
	// Pods counts the pods on them that must move.
	Pods int `json:"pods"`
	// Paused is true if the pool's disruption budget lets no drifted node go.
	Paused bool `json:"paused"`
}

// Harmful reports whether pods are evicted, as far as can be told.
func (d Drift) Harmful() bool { return !d.Paused && (d.Pods > 0 || len(d.Nodes) == 0) }

// NeverReady is a startup taint that a NodePool gains, and that nothing removes.
type NeverReady struct {
	// NodePool names the NodePool.
	NodePool string `json:"nodePool"`
	// Taint is the startup taint.
	Taint string `json:"taint"`
	// Cause says why nothing removes it.
	Cause string `json:"cause"`
}

// applyPools keeps the status of a NodePool, which is not the manifest's to set.
func (c *Cluster) applyPools(applied *cluster.Snapshot) {
	old, pools := index(c.NodePools, (*cluster.NodePool).Ref), slices.Clone(applied.NodePools)
	for i, pool := range pools {
		if was := old[pool.Ref()]; was != nil {
			pools[i] = new(*pool)
			pools[i].Status = was.Status
		}
	}
	c.NodePools = overlay(c.NodePools, pools, (*cluster.NodePool).Ref)
	c.NodeOverlays = overlay(c.NodeOverlays, applied.NodeOverlays, func(o *cluster.NodeOverlay) cluster.Ref {
		return cluster.Ref{Name: o.Name}
	})
	if len(applied.NodeGroups) > 0 {
		declared := index(applied.NodeGroups, (*cluster.NodePool).Ref)
		kept := slices.DeleteFunc(slices.Clone(c.NodeGroups), func(g *cluster.NodePool) bool { return declared[g.Ref()] != nil })
		c.SetNodeGroups(append(kept, applied.NodeGroups...))
	}
}

// counterpart returns the pool of the same kind and name, or nil.
func (s *indexedCluster) counterpart(pool *cluster.NodePool) *cluster.NodePool {
	for _, other := range s.Pools() {
		if other.Name == pool.Name && other.Ref() == pool.Ref() {
			return other
		}
	}
	return nil
}

// poolChange is a pool after the change, and before it unless it is new.
type poolChange struct {
	now, then *cluster.NodePool
}

func (c *comparison) comparePools() {
	for _, now := range c.Pools() {
		then := c.before.counterpart(now)
		if reflect.DeepEqual(now, then) {
			continue
		}
		c.changedPools = append(c.changedPools, poolChange{now, then})
		if now.Group == nil {
			c.checkStartupTaints(now, then)
		}
		switch {
		case then == nil:
		case now.Group == nil:
			c.findDrift(now, then)
		case !maps.Equal(now.Labels, then.Labels) || !sameTaints(now.Taints, then.Taints):
			c.note(gap.Unmodelled("whether the present nodes of %s get its new labels and taints, or are replaced", now))
		}
	}
	for _, then := range c.before.NodeGroups {
		if c.counterpart(then) == nil {
			c.note(gap.Unmodelled("%s is no longer declared; its present nodes are taken to stay", then))
		}
	}
	c.note(engine.ForeignGroupGaps(&c.Snapshot)...)
}

func sameTaints(a, b []corev1.Taint) bool {
	texts := func(taints []corev1.Taint) sets.Set[string] {
		set := sets.New[string]()
		for i := range taints {
			set.Insert(taints[i].ToString())
		}
		return set
	}
	return texts(a).Equal(texts(b))
}

func sameDuration(a, b string) bool {
	x, errA := time.ParseDuration(a)
	y, errB := time.ParseDuration(b)
	return a == b || errA == nil && errB == nil && x == y
}

// hashedChanges names the changed fields of those that NodePool.Hash covers in Karpenter. Each makes every node drift.
func hashedChanges(now, then *cluster.NodePool) (fields []string) {
	differs := func(field string, same bool) {
		if !same {
			fields = append(fields, field)
		}
	}
	differs("labels", maps.Equal(now.Labels, then.Labels))
	differs("taints", sameTaints(now.Taints, then.Taints))
	differs("startupTaints", sameTaints(now.StartupTaints, then.StartupTaints))
	// Every stored pool has a NodeClass, so one without is from a file that also lacks the rest.
	if then.NodeClass != (cluster.NodeClassRef{}) {
		differs("annotations", now.Annotations == then.Annotations)
		differs("nodeClassRef", now.NodeClass == then.NodeClass)
		differs("expireAfter", sameDuration(now.ExpireAfter, then.ExpireAfter))
		differs("terminationGracePeriod", sameDuration(now.TerminationGracePeriod, then.TerminationGracePeriod))
	}
	return fields
}

// findDrift mirrors isDrifted in Karpenter's pkg/controllers/nodeclaim/disruption.
func (c *comparison) findDrift(now, then *cluster.NodePool) {
	drift := Drift{NodePool: now.Name, Fields: hashedChanges(now, then), Paused: now.DriftPaused}
	all, unmet := len(drift.Fields) > 0, false
	allowed, _ := instance.RangeOf(then)
	added := slices.DeleteFunc(slices.Clone(now.Requirements), allowed.Ensures)
	for _, node := range c.model.State.Nodes() {
		if !now.Made(node.Node) {
			continue
		}
		fails := slices.ContainsFunc(added, func(r corev1.NodeSelectorRequirement) bool { return !allowed.Meets(node.Labels, r) })
		if unmet = unmet || fails; !all && !fails {
			continue
		}
		drift.Nodes = append(drift.Nodes, node.Name)
		for _, pod := range node.Pods {
			if p := c.model.PodOf(pod); p != nil && p.Workload.Role() == cluster.Ordinary {
				drift.Pods++
			}
		}
	}
	if unmet || len(added) > 0 && !c.KnowsNodes() {
		drift.Fields = append(drift.Fields, "requirements")
	}
	if len(drift.Nodes) == 0 && (c.KnowsNodes() || len(drift.Fields) == 0) {
		return
	}
	c.outcome.Drifted = append(c.outcome.Drifted, drift)
	c.note(gap.Unmodelled("when Karpenter replaces the drifted nodes of %s; "+
		"disruption budgets and karpenter.sh/do-not-disrupt delay it", now))
}

func (c *comparison) checkStartupTaints(now, then *cluster.NodePool) {
	for _, t := range now.StartupTaints {
		had := then != nil && slices.ContainsFunc(then.StartupTaints, func(old corev1.Taint) bool { return old.MatchTaint(&t) })
		gated := false
		for _, g := range activeGates(c.Gates) {
			gated = gated || g.Owns(t) && deadlock.MayGate(&c.Snapshot, g, now)
		}
		if had || gated {
			continue
		}
		cause, unknown := deadlock.Orphaned(&c.Snapshot, c.model.Sources, t)
		if c.note(unknown...); cause != "" {
			c.outcome.NeverReady = append(c.outcome.NeverReady, NeverReady{NodePool: now.Name, Taint: t.ToString(), Cause: cause})
		}
	}
}

// suits reports whether a pool's new nodes are ones for the workload, even if it may add none just now.
func (s *indexedCluster) suits(w *cluster.Workload, pool *cluster.NodePool) bool {
	return pool != nil && !slices.ContainsFunc(s.nextPod(w).Rules.FitPool(pool).Reasons, func(r schedule.Reason) bool {
		return r.Type != schedule.ReasonPool
	})
}

// poolsChangedFor returns the changed pools whose new nodes a workload gains, and those whose new nodes it loses.
func (c *comparison) poolsChangedFor(w, was *cluster.Workload) (gained, lost []*cluster.NodePool) {
	changes := c.changedPools
	if !c.KnowsNodes() && c.asksDifferently(w, was) {
		// There are no nodes to tell it by.
		changes = nil
		for _, pool := range c.Pools() {
			changes = append(changes, poolChange{pool, c.before.counterpart(pool)})
		}
	}
	for _, change := range changes {
		switch now, then := c.suits(w, change.now), c.before.suits(was, change.then); {
		case now && !then:
			gained = append(gained, change.now)
		case then && !now:
			lost = append(lost, change.now)
		}
	}
	return gained, lost
}

func poolNames(pools []*cluster.NodePool) (names []string) {
	for _, pool := range pools {
		names = append(names, pool.String())
	}
	return names
}
