package engine

import (
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/scheduler"
)

// scheduleFirst looks for a place for the oldest pod of a class, and reports whether it found one.
func (c *Cluster) scheduleFirst(class *Class, candidates []*Node) bool {
	p := class.pending[0]
	mayGetPool := c.untilQuiet() && p.Made
	if len(class.Template.SchedulingGates) > 0 || class.shutOut && !mayGetPool {
		return false
	}
	check := c.Check(class)
	n := c.choose(class, check, candidates)
	if n == nil {
		n = c.preempt(p, check, candidates)
	}
	if n != nil {
		// Pods of one class that wait are turned down together, and so cost nothing.
		if w := p.Workload; !class.Solitary && p.Made && !p.replaces && len(w.ClaimTemplates) == 0 {
			c.chargeEffort(w, len(w.active)-w.queued)
		}
		c.dequeue(p)
		c.bind(p, check, n)
		return true
	}
	if !class.stuck {
		c.note(p.Workload, check.RoomNotChecked()...)
	}
	if mayGetPool {
		if p.Pool = c.poolFor(p.Workload, check); p.Pool != nil {
			c.State.Promise(p.Pool, p.Template, 1)
			c.dequeue(p)
			c.wakeController(p.Workload)
		}
	}
	return p.Pool != nil
}

func (c *Cluster) scheduleDaemonPod(p *Pod) {
	c.Work += CheckWork
	candidate := c.NextPod(p.Workload).Candidate
	candidate.Template = p.Template
	switch check := c.State.Check(candidate); {
	case len(p.Template.SchedulingGates) > 0:
	case check.Feasible(p.target.Node) || c.preempt(p, check, []*Node{p.target}) != nil:
		c.bind(p, check, p.target)
	default:
		c.note(p.Workload, check.RoomNotChecked()...)
	}
}

const (
	// firstPods is how many pods a run places before it begins to save work.
	firstPods = 5000
	// After manyPods in a run without an end, or among more than manyClasses, a pod is offered a smallSample of the nodes that fit.
	// A full one would take seconds more.
	manyPods, manyClasses, smallSample = 20_000, 2000, 10
)

// SmallSample is noted when a run has more than manyClasses, and begins to offer each pod a smallSample.
var SmallSample = gap.Unmodelled(
	"which node each new pod gets: there are so many that each takes the best of %d nodes that fit", smallSample)

// sampleSize returns among how many nodes that fit the next pod chooses.
func (c *Cluster) sampleSize() int {
	switch q := &c.queue; {
	case c.NoShortcuts:
	case len(c.nodes) > scheduler.SampledAbove && q.placed >= firstPods && len(c.classes.byKey) > manyClasses:
		if !q.sampled {
			q.sampled = true
			c.note(nil, SmallSample)
		}
		return smallSample
	case c.untilQuiet() && q.placed > manyPods:
		return smallSample
	}
	return scheduler.SampledAbove
}

// choose is the one place that picks a node. Like kube-scheduler, it scores only some of a large cluster's
// nodes, and starts each search where the last one ended. The first pods of a short run get to see them all.
func (c *Cluster) choose(class *Class, check *schedule.Check, candidates []*Node) *Node {
	// Past maxScored, upstream's scores would take seconds, and the check's estimate stands in.
	const maxScored = 20_000
	q, small := &c.queue, len(c.nodes) <= scheduler.SampledAbove
	if len(candidates) == 0 || !c.NoShortcuts && len(candidates) == len(c.nodes) && check.SpreadBlocksAll() {
		return nil
	}
	if !small && c.untilQuiet() && q.placed < firstPods && len(candidates) == len(c.nodes) {
		return c.nodeOf[check.Choose()]
	}
	sample := c.sampleSize()
	preferred, avoided := q.preferred[:0], q.avoided[:0]
	i := q.cursor % len(candidates)
	for range candidates {
		n := candidates[i]
		if i++; i == len(candidates) {
			i = 0
		}
		c.Work++
		switch {
		case n.Gone || !class.Fits(check, n):
		case n.Avoided:
			avoided = append(avoided, n.Node)
		default:
			preferred = append(preferred, n.Node)
		}
		if len(preferred)+len(avoided) == sample {
			q.cursor = i
			break
		}
	}
	q.preferred, q.avoided = preferred, avoided
	if len(preferred) == 0 {
		preferred = avoided
	}
	if small && len(preferred) > 0 && q.scored < maxScored {
		// Upstream is shown the pods too.
		for _, n := range c.nodes {
			q.scored += 1 + len(n.Pods)/10
		}
		return c.nodeOf[c.scheduler.ChooseAmong(check, preferred)]
	}
	return c.nodeOf[check.ChooseAmong(preferred)]
}

// preempt makes room for a pod on one of some nodes, and returns that node or nil.
func (c *Cluster) preempt(p *Pod, check *schedule.Check, candidates []*Node) *Node {
	const effort = 10_000
	if c.NoPreemption || !check.MayPreempt() || !check.UsesDefaultScheduler() {
		return nil
	}
	nodes := make([]*schedule.Node, 0, len(candidates))
	for _, n := range candidates {
		if !n.Gone {
			nodes = append(nodes, n.Node)
		}
	}
	c.Work += int64(len(nodes)) * BindWork
	found := c.scheduler.PreemptAmong(check, nodes)
	if found == nil {
		return nil
	}
	if w := p.Workload; !w.preempts {
		// Once is enough, since this looks at every pod.
		w.preempts = true
		c.note(w, check.RoomNotChecked()...)
	}
	if c.Work += effort; c.untilQuiet() && !p.replaces && p.target == nil {
		c.chargeEffort(p.Workload, effort)
	}
	n := c.nodeOf[found.Node]
	for _, pod := range found.Victims {
		victim := c.PodOf(pod)
		if victim.Active() {
			c.evict(victim, Cause{Type: ByPreemption, Preemptor: p})
		}
		if !victim.Gone {
			// It stays Terminating, and keeps its room.
			n = nil
		}
	}
	return n
}

// Try returns the node or the pool that a workload's next pod would get, if any. That pod takes the place
// and the claims of member, unless that is nil.
func (c *Cluster) Try(w *Workload, member *cluster.Pod) (*Node, *cluster.NodePool) {
	node, pool := c.try(w, member)
	return c.nodeOf[node], pool
}

func (c *Cluster) try(w *Workload, member *cluster.Pod) (*schedule.Node, *cluster.NodePool) {
	next := c.NextPod(w)
	candidate := next.Candidate
	if member != nil {
		candidate.Template, candidate.Replaces = new(w.WithClaims(next.Template, member.Name)), []*cluster.Pod{member}
	}
	check := c.State.Check(candidate)
	c.note(nil, next.NotChecked...)
	c.note(w, check.NotChecked()...)
	if next.Refusal != "" || len(next.Template.SchedulingGates) > 0 {
		return nil, nil
	}
	if node := check.Choose(); node != nil {
		return node, nil
	}
	c.note(w, check.RoomNotChecked()...)
	if found := c.scheduler.Preempt(check); found != nil {
		return found.Node, nil
	}
	return nil, c.poolFor(w, check)
}
