package whatif

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/relocation"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// RelocationInstead is a Relocation that Tollgate has tried out. It moves the pods that the drain or the change would harm.
type RelocationInstead struct {
	// Workloads has the workloads that it spares.
	Workloads []cluster.Ref `json:"workloads"`
	// Manifest is the Relocation.
	Manifest *v1alpha1.Relocation `json:"manifest"`
	// Commands are shell commands that cordon the nodes and create it. They also wait for it, unless some pod would stay.
	Commands []string `json:"commands"`
	// Relocated is what it does.
	Relocated
}

// harmlessMoves returns, by pod, the Relocation that moves it at no cost.
func (r *run) harmlessMoves() map[Pod]string {
	by := map[Pod]string{}
	for _, m := range r.relocated().Moves {
		if !m.Harmful() {
			by[m.Pod] = m.Relocation
		}
	}
	for _, p := range r.terminated {
		if !p.Gone {
			delete(by, podOf(p))
		}
	}
	return by
}

// adviseRelocation is for the pods that hang a drain, or whose eviction takes their workload down.
func (d *drain) adviseRelocation(c *comparison) {
	o := &c.outcome
	down, harmed := map[cluster.Ref]*Downtime{}, []Pod{}
	for i, w := range o.Drain.Down {
		down[w.Ref] = &o.Drain.Down[i]
	}
	for _, l := range c.losses {
		if down[l.Workload] != nil {
			harmed = append(harmed, l.Pod)
		}
	}
	if len(harmed) > 0 && c.relocates() {
		standing := c.rehearseMoves(c.Cluster, c.acting()).harmlessMoves()
		harmed = slices.DeleteFunc(harmed, func(p Pod) bool {
			if standing[p] != "" {
				down[p.Workload].Outruns = standing[p]
			}
			return standing[p] != ""
		})
	}
	for _, s := range o.Stuck {
		if s.Type == StuckType(engine.BudgetExhausted) {
			harmed = append(harmed, s.Pod)
		}
	}
	// A Relocation would move more pods than such a drain is meant to.
	if selector := d.options.PodSelector; selector == nil || selector.Empty() {
		c.advise(c.offerRelocation(slices.Sorted(slices.Values(d.names)), harmed))
	}
}

// adviseRelocation offers one beside a drain, if it would move every pod for which a budget is breached.
func (c *comparison) adviseRelocation(nodes []string) {
	var harmed []Pod
	workloads := map[cluster.Ref]bool{}
	budgets, breached := disruption.NewIndex(c.Budgets), map[cluster.Ref]bool{}
	for _, b := range c.outcome.BudgetsBreached {
		breached[b.Ref] = true
	}
	for _, l := range c.losses {
		if slices.ContainsFunc(budgets.Covering(l.Namespace, l.pod.Template.Labels), func(b *cluster.Budget) bool { return breached[b.Ref] }) {
			harmed, workloads[l.Workload] = append(harmed, l.Pod), true
		}
	}
	if cordoned := c.before.Cordon(nodes, true); cordoned.relocates() {
		// The advised drain counts on those that stand, and a second one would add nothing.
		standing := c.rehearseMoves(cordoned, cordoned.acting()).harmlessMoves()
		if !slices.ContainsFunc(harmed, func(p Pod) bool { return standing[p] == "" }) {
			return
		}
	}
	if offer := c.offerRelocation(nodes, harmed); offer != nil && len(offer.Workloads) == len(workloads) {
		c.advise(offer)
	}
}

// advise puts an offer, which may be nil, into the outcome with what it takes on trust.
func (c *comparison) advise(offer *RelocationInstead) {
	if c.outcome.RelocationInstead = offer; offer == nil {
		return
	}
	for _, m := range offer.Moves {
		if m.Method == v1alpha1.StartFirst {
			c.noteUnreadStrategy(m.Workload)
		}
	}
}

// offerRelocation plays one that empties some nodes once they are cordoned. It returns nil if that spares no workload its harm.
func (c *comparison) offerRelocation(nodes []string, harmed []Pod) *RelocationInstead {
	before := c.before.Cluster
	if len(harmed) == 0 || before.controllerFault() != nil {
		return nil
	}
	spec := v1alpha1.RelocationSpec{
		NodeSelector: relocation.SelectNodes(nodes, before.Nodes),
		When:         v1alpha1.RelocationCauses{Taints: []v1alpha1.GuardedTaint{{Key: corev1.TaintNodeUnschedulable}}},
	}
	emptied := sets.New(nodes...)
	otherCordon := func(n *corev1.Node) bool { return n.Spec.Unschedulable && !emptied.Has(n.Name) }
	if spec.NodeSelector == nil && slices.ContainsFunc(before.Nodes, otherCordon) {
		return nil
	}
	name := "empty-cordoned-nodes"
	if len(nodes) == 1 && spec.NodeSelector != nil {
		name = "empty-" + nodes[0]
	}
	object := relocation.Offer(name, spec, before.Relocations)
	r := c.rehearseMoves(before.Cordon(nodes, true), slices.Insert(before.acting(), 0, relocation.New(object)))
	moved, spared := r.harmlessMoves(), map[cluster.Ref]bool{}
	for _, p := range harmed {
		others, seen := spared[p.Workload]
		spared[p.Workload] = moved[p] != "" && (others || !seen)
	}
	if maps.DeleteFunc(spared, func(_ cluster.Ref, all bool) bool { return !all }); len(spared) == 0 {
		return nil
	}
	offer := &RelocationInstead{Workloads: slices.SortedFunc(maps.Keys(spared), cluster.Ref.Compare), Manifest: object}
	offer.Relocated = r.relocated()
	offer.Moves = slices.DeleteFunc(offer.Moves, func(m Move) bool { return !emptied.Has(m.Node) })
	offer.Stuck = slices.DeleteFunc(offer.Stuck, func(s Stuck) bool { return s.Relocation != object.Name || s.GoesWithNode() })
	// The cordon comes first, or the Relocation would be settled before it has begun.
	cordon := disruption.ShellLine(append([]string{"kubectl", "cordon"}, choosing(nodes, before.Nodes)...)...)
	offer.Commands = []string{cordon + " && " + relocation.CreateCommand(object)}
	if !slices.ContainsFunc(offer.Stuck, func(s Stuck) bool { return s.Harm }) {
		offer.Commands = append(offer.Commands, relocation.WaitCommand(object))
	}
	return offer
}
