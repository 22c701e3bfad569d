package whatif

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// Drain is how a drain goes. The pods that keep it from ending are in the answer's `stuck`.
type Drain struct {
	// Ends is true if kubectl would exit with success.
	Ends bool `json:"ends"`
	// Nodes has the nodes, in the drain's order.
	Nodes []DrainedNode `json:"nodes"`
	// Down has the workloads that lose their last ready pod. Those that do not recover come first.
	Down []Downtime `json:"down"`
	// AtRisk has the workloads that lose each ready pod, node after node, with no budget to wait for a new one. That is no harm.
	AtRisk []cluster.Ref `json:"atRisk"`
	// Returned has the new pods that land on a drained node.
	Returned []Pod `json:"returned"`
	// Unplaced has the new pods that have no place once every pod has left, whatever keeps those now.
	Unplaced []Unplaced `json:"unplaced"`
	// MissingRoom adds up those that lack only room.
	MissingRoom *MissingRoom `json:"missingRoom,omitempty"`
	// DaemonSetPods counts the pods that --ignore-daemonsets leaves running.
	DaemonSetPods int `json:"daemonSetPods"`
}

// DrainedNode is one of a drain's nodes.
type DrainedNode struct {
	// Name is the node's name.
	Name string `json:"name"`
	// State says how its drain ends.
	State engine.DrainState `json:"state"`
}

// Downtime is a workload that has no ready pod.
type Downtime struct {
	// Ref names the workload.
	cluster.Ref
	// Node is the node of its last ready pod.
	Node string `json:"node"`
	// Recovers is true if a replacement gets a place.
	Recovers bool `json:"recovers"`
	// Outruns names the Relocation that would move the pod with no downtime, if kubectl did not evict it first.
	Outruns string `json:"outruns,omitempty"`
}

func lastingFirst(a, b Downtime) int {
	switch {
	case a.Recovers == b.Recovers:
		return a.Compare(b.Ref)
	case a.Recovers:
		return 1
	default:
		return -1
	}
}

// drain is the script of kubectl drain.
type drain struct {
	names   []string
	options engine.DrainOptions
	played  *engine.Drain
	// down holds the node of each workload's last ready pod.
	down   map[*engine.Workload]string
	atRisk map[*engine.Workload]bool
}

// Drain cordons the named nodes, and then drains them in that order.
func (c Cluster) Drain(names []string, options engine.DrainOptions) Cluster {
	c = c.Cordon(names, true)
	c.script = &drain{names: names, options: options}
	return c
}

func (d *drain) start(c *comparison) {
	d.down, d.atRisk = map[*engine.Workload]string{}, map[*engine.Workload]bool{}
	c.drainAsksBudgets = !d.options.DisableEviction
	d.played = c.model.Drain(d.names, d.options)
}

func (d *drain) observe(e engine.Event) {
	if e.Type != engine.PodEvicted || d.played == nil || e.Cause.Type == engine.ByRelocation || !e.Pod.Serving() {
		return
	}
	p, w := e.Pod, e.Pod.Workload
	// A bare pod is lost rather than down, and a Job serves nobody.
	if w.Role() != cluster.Ordinary || w.Kind == cluster.KindPod || p.Owner.Kind == cluster.KindJob {
		return
	}
	waited := e.Cause.Type == engine.ByRequest && d.played.KeepsOneReady(p)
	switch some, original := p.OthersServing(); {
	case !some && waited && slices.ContainsFunc(w.ActivePods(), func(other *engine.Pod) bool { return other.Pool != nil }):
		// The budget has waited for that pod's new node.
	case !some:
		d.down[w] = cmp.Or(d.down[w], p.Node)
	case !original && !waited:
		d.atRisk[w] = true
	}
}

func (d *drain) report(c *comparison) {
	o, result := &c.outcome, &Drain{Ends: d.played.Ends(), DaemonSetPods: d.played.DaemonPods}
	o.Drain = result
	drained := map[string]bool{}
	for _, n := range d.played.Nodes {
		result.Nodes, drained[n.Node.Name] = append(result.Nodes, DrainedNode{n.Node.Name, n.State}), true
	}
	for w, node := range d.down {
		recovers := slices.ContainsFunc(w.ActivePods(), func(p *engine.Pod) bool { return p.Serving() || p.Pool != nil })
		result.Down = append(result.Down, Downtime{Ref: w.Ref, Node: node, Recovers: recovers})
		delete(d.atRisk, w)
	}
	slices.SortFunc(result.Down, lastingFirst)
	for w := range d.atRisk {
		result.AtRisk = append(result.AtRisk, w.Ref)
	}
	slices.SortFunc(result.AtRisk, cluster.Ref.Compare)
	for _, l := range c.losses {
		if last := lastSuccessor(l.pod); last.Active() && drained[last.Node] {
			result.Returned = append(result.Returned, podOf(last))
		}
	}

	d.reportStuck(c)
	emptied := c.run
	if !result.Ends {
		emptied = d.lookAhead(c)
	}
	if emptied != nil {
		result.Unplaced, result.MissingRoom = emptied.findUnplaced(d.names)
	}
	// That the pods which stay could not come back to a cordoned node is what a drain is for.
	o.CannotReturn = slices.DeleteFunc(o.CannotReturn, func(e CannotReturn) bool {
		return e.Pods > 0 && (!result.Ends || e.Elsewhere != Pending)
	})
	d.adviseRelocation(c)
	d.noteGaps(c)
}

// reportStuck puts the drain's obstacles first. A Terminating pod that it does not wait for stays among the stuck.
func (d *drain) reportStuck(c *comparison) {
	stuck := c.stuckIn(d.played)
	obstacles := map[Pod]bool{}
	for _, s := range stuck {
		obstacles[s.Pod] = true
	}
	c.outcome.Stuck = slices.Concat(stuck, slices.DeleteFunc(c.outcome.Stuck, func(s Stuck) bool { return obstacles[s.Pod] }))
}

// lookAhead plays the drain past its obstacles, so that one answer names them all. It returns the run in which every pod has left.
func (d *drain) lookAhead(c *comparison) *run {
	options := d.options
	options.PressOn = true
	ahead, played, err := c.rehearseDrain(c.Cluster, d.names, options)
	if err == nil {
		unseen := map[string]bool{}
		for _, n := range d.played.Nodes {
			unseen[n.Node.Name] = n.State == engine.DrainRefused || n.State == engine.DrainNotReached
		}
		type finding struct {
			Pod
			StuckType
		}
		known := map[finding]bool{}
		for _, s := range c.outcome.Stuck {
			known[finding{s.Pod, s.Type}] = true
		}
		for _, s := range ahead.stuckIn(played) {
			// Only a dead node can keep a pod that its budget has yet to let go.
			behindBudget := s.Type == StuckTerminating && known[finding{s.Pod, StuckType(engine.BudgetExhausted)}]
			if s.Later = true; (unseen[s.Node] || behindBudget) && !known[finding{s.Pod, s.Type}] {
				c.outcome.Stuck = append(c.outcome.Stuck, s)
			}
		}
		options.DisableEviction, options.GracePeriod = true, new(0)
		ahead.model.Drain(d.names, options)
		err = ahead.model.RunUntilQuiet()
	}
	if err != nil {
		c.note(gap.Unmodelled("what lies behind the first obstacle, and the room that is missing: %v", err))
		return nil
	}
	return ahead
}

// rehearseDrain plays a drain in a run of its own. cordoned derives from the cluster before the change.
func (c *comparison) rehearseDrain(cordoned Cluster, names []string, options engine.DrainOptions) (*run, *engine.Drain, error) {
	r := newRun(cordoned)
	r.change(c.before.model, cordoned.acting())
	played := r.model.Drain(names, options)
	return r, played, r.model.RunUntilQuiet()
}

func (d *drain) noteGaps(c *comparison) {
	waited := slices.ContainsFunc(d.played.Nodes, func(n *engine.NodeDrain) bool { return n.Waited && n.State == engine.Drained })
	switch {
	case d.options.Timeout > 0 && len(c.losses) > 0:
		c.note(gap.Unmodelled("whether pods stop, and their replacements become ready, within --timeout=%s for each node",
			d.options.Timeout))
	case waited:
		c.note(gap.Unmodelled("whether the replacements become ready: the drain waits for some, and hangs if they do not"))
	}
	if len(c.Budgets) == 0 && !c.Live {
		c.note(gap.Missing("disruption budgets: the input has none"))
	}
	for _, l := range c.losses {
		switch n := l.pod.Host; {
		case n.Dead() && mountsClaim(l.pod.Template):
			c.note(gap.Unmodelled("whether its replacement can attach a volume that the dead node has; what-if fail plays that").
				About(l.pod.Workload.Workload))
		case !n.Dead() && !n.Ready():
			c.note(gap.Unmodelled("whether the kubelet of %s, which is not ready, can stop its pods; the drain hangs if not", n.Name))
		}
	}
	for _, p := range c.outcome.Drain.Returned {
		if w := c.workload(p.Workload); w.Role() == cluster.Ordinary && w.Template.NodeName == "" {
			c.note(gap.Unmodelled("which node a pod that tolerates %s gets: a drained one is only likely", corev1.TaintNodeUnschedulable))
		}
	}
}

// drainHarms reports whether a drain fails, or leaves something down or lost. Moving a pod is what it is for.
func (o *Outcome) drainHarms() bool {
	return !o.Drain.Ends || len(o.Drain.Down)+len(o.BudgetsBreached) > 0 ||
		slices.ContainsFunc(o.Evicted, func(e Eviction) bool { return e.Replacement == Pending || e.Replacement == None })
}
