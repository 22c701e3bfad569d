package whatif

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// GateEffect is what a new or changed NodeGate does.
type GateEffect struct {
	// Name is the gate's name.
	Name string `json:"name"`
	// Tainted names the running nodes that fail a check and get the taint.
	Tainted []string `json:"tainted"`
	// Spared names those that fail a check and do not get it. The controller may choose other nodes for the two lists.
	Spared []string `json:"spared"`
	// AfterSeconds is how long a check must go on failing before the first node gets the taint. The times of evictions count from
	// then.
	AfterSeconds int64 `json:"afterSeconds"`
	// Released names the nodes that have the taint now, and lose it.
	Released []string `json:"released"`
	// KeptOff has the DaemonSets that get no pod on a node until it is released.
	KeptOff []cluster.Ref `json:"keptOff"`
	// Missing has the DaemonSets that the gate waits for, and that the cluster lacks.
	Missing []cluster.Ref `json:"missing"`
	// Excluded has the DaemonSets that a check of the gate depends on, and that get no pod on some of its nodes.
	Excluded []gate.Exclusion `json:"excluded"`
	// Deadlock names a ring of gates that keep off each other's DaemonSets.
	Deadlock []string `json:"deadlock"`
}

// Harmful reports whether the gate taints a running node, or would never release a new one.
func (g GateEffect) Harmful() bool {
	return len(g.Tainted)+len(g.Missing)+len(g.Excluded)+len(g.Deadlock) > 0
}

// Orphan is a gate's taint that nobody would remove any more.
type Orphan struct {
	// Gate names the gate.
	Gate string `json:"gate"`
	// Taint is its taint.
	Taint string `json:"taint"`
	// NodePools names the NodePools that go on adding the taint to new nodes.
	NodePools []string `json:"nodePools"`
	// Nodes names the nodes that keep it.
	Nodes []string `json:"nodes"`
}

// missingFrom returns the gates, compiled, that others does not hold in the same version.
func missingFrom(gates, others []*v1alpha1.NodeGate) []*gate.Gate {
	return gate.All(slices.DeleteFunc(slices.Clone(gates), func(g *v1alpha1.NodeGate) bool { return slices.Contains(others, g) }))
}

func activeGates(objects []*v1alpha1.NodeGate) []*gate.Gate {
	return slices.DeleteFunc(gate.All(objects), func(g *gate.Gate) bool { return !g.Active() })
}

// runGates returns the cluster with the taints that the controller writes once it sees the change.
func (c *comparison) runGates(after Cluster) (Cluster, []GateEffect) {
	if !after.Tollgate {
		return after, nil
	}
	after.Nodes = slices.Clone(after.Nodes)
	active := activeGates(after.Gates)
	for _, g := range missingFrom(c.before.Gates, after.Gates) {
		deleted := !slices.ContainsFunc(after.Gates, func(other *v1alpha1.NodeGate) bool { return other.Name == g.Name })
		for i, node := range after.Nodes {
			clears := g.RecordOn(node).Holding() || deleted && g.Active() && g.Matches(node)
			takesOver := func(other *gate.Gate) bool { return other.Owns(g.Taint) && other.Matches(node) }
			if clears && g.Tainted(node) && !slices.ContainsFunc(active, takesOver) {
				after.Nodes[i] = engine.WithTaints(node, slices.DeleteFunc(slices.Clone(node.Spec.Taints), g.Owns))
			}
		}
	}
	var effects []GateEffect
	for _, g := range missingFrom(after.Gates, c.before.Gates) {
		if g.Active() {
			effects = append(effects, c.stepNodes(g, after))
		}
	}
	return after, effects
}

// stepNodes takes the controller's steps on the running nodes, once their checks have settled.
func (c *comparison) stepNodes(g *gate.Gate, after Cluster) GateEffect {
	now := gate.LastSeen(&c.before.Snapshot)
	if now.IsZero() {
		// Files may hold no time at all, and passing since the zero time would mean failing.
		now = time.Unix(0, 0)
	}
	// Applying a manifest keeps the age of the gate that it changes.
	object := new(*g.NodeGate)
	object.CreationTimestamp = metav1.NewTime(now)
	for _, old := range c.before.Gates {
		if old.Name == g.Name && !old.CreationTimestamp.IsZero() {
			object.CreationTimestamp = old.CreationTimestamp
		}
	}
	g = gate.New(object)
	g.Settle = 0
	daemonSets, controllers := gate.DaemonSets{}, index(after.Controllers, workloadRef)
	for _, ref := range g.Awaited() {
		if ds := cmp.Or(controllers[ref], c.before.workload(ref)); ds != nil {
			// Admission may give it any toleration, so no node is called spared for the lack of one.
			daemonSets[ref] = new(ds.Template)
			daemonSets[ref].Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}
	}
	matching, retainted := 0, 0
	for _, node := range after.Nodes {
		if record := g.RecordOn(node); g.Matches(node) {
			matching++
			if g.Tainted(node) && record.Holding() && record.Retainted {
				retainted++
			}
		}
	}

	effect, active := GateEffect{Name: g.Name}, activeGates(after.Gates)
	for i, node := range after.Nodes {
		was := c.before.model.State.Node(node.Name)
		if was == nil || !g.Matches(node) {
			continue
		}
		o, _ := g.Observe(node, was.Pods, daemonSets, after.Settings.Rules, now)
		wait := o.TaintDue.Sub(now)
		o.TaintDue = time.Time{}
		o.MayRetaint = func() bool {
			retainted++
			return retainted <= g.MaxRetainted(matching)
		}
		shared := slices.ContainsFunc(active, func(other *gate.Gate) bool {
			return other.Name != g.Name && other.Owns(g.Taint) && other.RecordOn(node).Holding()
		})
		switch step := g.Step(node, o); {
		case step.Transition == gate.Spared:
			effect.Spared = append(effect.Spared, node.Name)
		case step.Record.Holding() && !g.Tainted(node):
			if step.Transition == gate.Held && (o.Vacant || !g.Evicts()) {
				wait = 0
			}
			if seconds := int64(wait / time.Second); len(effect.Tainted) == 0 || seconds < effect.AfterSeconds {
				effect.AfterSeconds = seconds
			}
			effect.Tainted = append(effect.Tainted, node.Name)
			after.Nodes[i] = engine.WithTaints(node, append(slices.Clip(node.Spec.Taints), g.Taint))
		case step.Clears && g.Tainted(node) && !shared:
			effect.Released = append(effect.Released, node.Name)
			after.Nodes[i] = engine.WithTaints(node, slices.DeleteFunc(slices.Clone(node.Spec.Taints), g.Owns))
		}
	}
	return effect
}

// reviewGates adds what the new gates mean for DaemonSets.
func (c *comparison) reviewGates(effects []GateEffect) {
	if len(effects) == 0 {
		return
	}
	around := gate.Surroundings{Gates: gate.All(c.Gates), Nodes: c.Nodes, Rules: c.Settings.Rules}
	for _, w := range c.model.Sources {
		if w.Role() == cluster.Daemon {
			around.DaemonSets = append(around.DaemonSets, &cluster.Workload{Ref: w.Ref, Template: c.nextPod(w).Workload.Template})
		}
	}
	for _, effect := range effects {
		g := around.Gates[slices.IndexFunc(around.Gates, func(g *gate.Gate) bool { return g.Name == effect.Name })]
		review := around.Review(g)
		effect.KeptOff, effect.Excluded, effect.Deadlock = review.KeptOff, review.Excluded, review.Deadlock
		for _, ref := range review.ShutOut {
			effect.Excluded = append(effect.Excluded, gate.Exclusion{DaemonSet: ref, Cause: "cannot be given the gate's toleration"})
		}
		needsProvider := slices.ContainsFunc(g.Spec.WaitFor, func(check v1alpha1.GateCheck) bool { return check.DaemonSet == nil })
		for _, ref := range review.KeptOff {
			if around.CheckServedBy(g, ref) >= 0 {
				effect.Excluded = append(effect.Excluded,
					gate.Exclusion{DaemonSet: ref, Cause: "is kept off by the gate, though a check depends on it; lint gives the policy that lets it in"})
			} else if needsProvider {
				c.note(gap.Unmodelled("whether %s provides a resource, label or condition that NodeGate %s waits for; "+
					"if so the gate never opens, since it keeps that DaemonSet off", ref, g.Name))
			}
		}
		for _, ref := range review.Missing {
			if c.Live {
				effect.Missing = append(effect.Missing, ref)
			} else {
				c.note(gap.Missing("NodeGate %s waits for %s, which is not in the input; "+
					"without it no new node is released and no running one tainted", effect.Name, ref))
			}
		}
		c.outcome.Gates = append(c.outcome.Gates, effect)
	}
}

// findOrphans names the pools and nodes that are left with the taint of a gate that no longer serves them.
func (c *comparison) findOrphans() {
	for _, g := range missingFrom(c.before.Gates, c.Gates) {
		if !g.Active() {
			continue
		}
		owners := slices.DeleteFunc(activeGates(c.Gates), func(other *gate.Gate) bool { return !other.Owns(g.Taint) })
		gone := !slices.ContainsFunc(owners, func(owner *gate.Gate) bool { return owner.Name == g.Name })
		orphan := Orphan{Gate: g.Name, Taint: g.Taint.ToString()}
		for _, pool := range c.NodePools {
			serves := func(g *gate.Gate) bool { return c.selectsPool(g, pool) }
			adds := slices.ContainsFunc(slices.Concat(pool.StartupTaints, pool.Taints), g.Owns)
			if adds && (gone || serves(g)) && !slices.ContainsFunc(owners, serves) {
				orphan.NodePools = append(orphan.NodePools, pool.Name)
			}
		}
		var abandoned []*corev1.Node
		for _, node := range c.Nodes {
			if !gone && !g.Matches(node) || slices.ContainsFunc(owners, func(owner *gate.Gate) bool { return owner.Matches(node) }) {
				continue
			}
			if g.Tainted(node) {
				orphan.Nodes = append(orphan.Nodes, node.Name)
			}
			if g.Matches(node) || g.Tainted(node) {
				abandoned = append(abandoned, node)
			}
		}
		if len(orphan.NodePools)+len(orphan.Nodes) > 0 {
			c.outcome.Orphans = append(c.outcome.Orphans, orphan)
		}
		c.noteOtherPools(g, abandoned, gone)
	}
}

func (c *comparison) selectsPool(g *gate.Gate, pool *cluster.NodePool) bool {
	return g.Selector.Matches(labels.Merge(pool.Labels, labels.Set{schedule.NodePoolLabel: pool.Name})) ||
		slices.ContainsFunc(c.Nodes, func(node *corev1.Node) bool {
			return node.Labels[schedule.NodePoolLabel] == pool.Name && g.Matches(node)
		})
}

// noteOtherPools says what is known of the nodes' pools whose configuration is outside the cluster. A gate that is gone
// also leaves the pools that have no node.
func (c *comparison) noteOtherPools(g *gate.Gate, nodes []*corev1.Node, gone bool) {
	all, tainted := map[string]int{}, map[string]int{}
	for _, node := range nodes {
		if slices.ContainsFunc(c.NodePools, func(pool *cluster.NodePool) bool { return pool.Name == node.Labels[schedule.NodePoolLabel] }) {
			continue
		}
		pool := "the nodes without a pool label"
		if label := cluster.PoolLabel(node); label != "" {
			pool = "the nodes with " + label
		}
		all[pool]++
		if was := c.before.model.State.Node(node.Name); was != nil && g.Tainted(was.Node) {
			tainted[pool]++
		}
	}
	others := ""
	if gone {
		others = ", and check any pool that has no node now"
		if len(all) == 0 {
			c.note(gap.Unmodelled("whether a pool that has no node now, and is no NodePool, adds %s", g.Taint.ToString()))
		}
	}
	for pool := range all {
		c.note(gap.Unmodelled("the configuration of %s cannot be seen, and %d of %d carry %s now; "+
			"if it adds that taint, take it out there first%s", pool, tainted[pool], all[pool], g.Taint.ToString(), others))
	}
}
