package relocation

import (
	"slices"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

// Move is one pod's way off its node.
type Move struct {
	// The Pod of a move in flight may be gone.
	Subject
	// Relocation is the name of the one that began it, and Cause says why.
	Relocation, Cause string
	Method            v1alpha1.MoveMethod
	// Created and Placed say how far the replacement has got. Until then, room and quota are kept for it.
	Created, Placed bool
}

// Stuck is a pod that should leave its node, and cannot now.
type Stuck struct {
	Subject
	Obstacle
}

// Plan is what one Relocation does next.
type Plan struct {
	Relocation *Relocation
	// Start holds the moves to begin now.
	Start []Move
	// Queued pods wait for their turn. InFlight ones are on the move, for this Relocation or another, or Terminating.
	Queued, InFlight []Subject
	Stuck            []Stuck
}

// Remaining counts the pods that have yet to leave.
func (p *Plan) Remaining() int {
	remaining := len(p.Start) + len(p.Queued) + len(p.InFlight)
	for _, s := range p.Stuck {
		if !GoesWithNode(s.Type) {
			remaining++
		}
	}
	return remaining
}

// planner counts the moves that are in flight or planned.
type planner struct {
	*Cluster
	moving       map[*cluster.Pod]bool
	byRelocation map[string]int
	byWorkload   map[cluster.Ref]int
	// evicting holds the workloads that have a move which evicts first, and so no room for another.
	evicting map[cluster.Ref]bool
	undo     []func()
}

// Plan returns a plan for each Relocation, in their order. Where two select a pod, the first that can moves it.
// Nodes are taken in order of name, so that they empty one after another.
func (c *Cluster) Plan(relocations []*Relocation, inFlight []Move) []Plan {
	return c.plan(relocations, inFlight, func(p *planner, plan *Plan) {
		for _, node := range c.State.Nodes() {
			if plan.Relocation.Watches(node.Node) {
				p.planPods(plan, slices.SortedFunc(slices.Values(node.Pods), func(a, b *cluster.Pod) int { return a.Ref().Compare(b.Ref()) }))
			}
		}
	})
}

// PlanAmong is Plan for some pods only, in their order. It lets a caller play many moves without judging every pod for each.
func (c *Cluster) PlanAmong(relocations []*Relocation, inFlight []Move, pods []*cluster.Pod) []Plan {
	return c.plan(relocations, inFlight, func(p *planner, plan *Plan) { p.planPods(plan, pods) })
}

func (c *Cluster) plan(relocations []*Relocation, inFlight []Move, visit func(*planner, *Plan)) []Plan {
	c.unsettledBy = map[siblings]*Obstacle{}
	p := planner{
		Cluster: c, moving: map[*cluster.Pod]bool{}, byRelocation: map[string]int{},
		byWorkload: map[cluster.Ref]int{}, evicting: map[cluster.Ref]bool{},
	}
	for _, m := range inFlight {
		var where place
		if !m.Placed {
			where, _ = c.findPlace(m.Subject, m.Method)
		}
		p.count(m, where)
	}
	plans := make([]Plan, len(relocations))
	for i, r := range relocations {
		plans[i].Relocation = r
		for _, m := range inFlight {
			if m.Relocation == r.Name {
				plans[i].InFlight = append(plans[i].InFlight, m.Subject)
			}
		}
		visit(&p, &plans[i])
	}
	for i := range plans {
		p.noteLaterMoves(&plans[i])
	}
	for _, undo := range p.undo {
		undo()
	}
	return plans
}

// noteLaterMoves counts as in flight the pods that this Relocation could not move and a later one does.
func (p *planner) noteLaterMoves(plan *Plan) {
	moving := func(s Subject) bool {
		if p.moving[s.Pod] {
			plan.InFlight = append(plan.InFlight, s)
		}
		return p.moving[s.Pod]
	}
	plan.Queued = slices.DeleteFunc(plan.Queued, moving)
	plan.Stuck = slices.DeleteFunc(plan.Stuck, func(s Stuck) bool { return moving(s.Subject) })
}

func (p *planner) count(m Move, where place) {
	p.moving[m.Pod] = true
	p.byRelocation[m.Relocation]++
	p.byWorkload[m.Workload.Ref]++
	p.evicting[m.Workload.Ref] = p.evicting[m.Workload.Ref] || m.Method == v1alpha1.EvictFirst
	if where.template != nil {
		// A pod that is evicted first holds its replacement's share of the quota until it is gone.
		needsQuota := !m.Created && (m.Method == v1alpha1.StartFirst || m.Pod.Finished())
		p.undo = append(p.undo, p.reserve(m.Subject, where, needsQuota))
	}
}

func (p *planner) planPods(plan *Plan, pods []*cluster.Pod) {
	r := plan.Relocation
	for _, pod := range pods {
		// A pod without a workload only keeps a place for a planned move.
		s, node := Subject{pod, p.WorkloadOf(pod)}, p.State.NodeOf(pod)
		if s.Workload == nil || node == nil || !pod.Active() && !stopping(pod) {
			continue
		}
		cause := p.Cause(r, s, node.Node)
		switch {
		case cause == "" || slices.Contains(plan.InFlight, s):
		case stopping(pod) && (pod.IsMirror() || pod.Owner.Kind == cluster.KindDaemonSet):
		case stopping(pod) && !p.moving[pod] && p.Now.After(OverdueAt(pod)):
			plan.Stuck = append(plan.Stuck, Stuck{s, overdue(pod)})
		case p.moving[pod] || IsReleased(pod) || stopping(pod):
			// A Terminating pod takes no slot. It remains, since whoever waits for Settled may switch the node off next.
			plan.InFlight = append(plan.InFlight, s)
		default:
			p.planPod(plan, Move{Subject: s, Relocation: r.Name, Cause: cause})
		}
	}
}

func (p *planner) planPod(plan *Plan, m Move) {
	r, workload := plan.Relocation, m.Workload.Ref
	v := p.judge(r, m.Subject)
	passing := p.mayPass(m.Subject, v.obstacle) || v.obstacle == nil && p.mayPass(m.Subject, v.startFirstObstacle)
	switch {
	case v.obstacle != nil && !passing:
		plan.Stuck = append(plan.Stuck, Stuck{m.Subject, *v.obstacle})
	case passing, r.Spec.Paused, p.byRelocation[r.Name] >= r.MaxInFlight, p.byWorkload[workload] >= v.atOnce, p.evicting[workload]:
		plan.Queued = append(plan.Queued, m.Subject)
	default:
		m.Method = v.method
		plan.Start = append(plan.Start, m)
		p.count(m, v.place)
	}
}

// mayPass reports whether an obstacle may be the doing of the moves in flight. The pod is then judged again after them.
func (p *planner) mayPass(s Subject, o *Obstacle) bool {
	switch {
	case o == nil:
		return false
	case o.Type == v1alpha1.StuckNoPlace:
		// Anti-affinity and spread count both the old and the new pod of a sibling's move.
		return p.byWorkload[s.Workload.Ref] > 0
	default:
		return (o.Type == v1alpha1.StuckQuota || o.Type == v1alpha1.StuckNotReady) && p.movesIn(s.Pod.Namespace)
	}
}

func (p *planner) movesIn(namespace string) bool {
	for workload := range p.byWorkload {
		if workload.Namespace == namespace {
			return true
		}
	}
	return false
}
