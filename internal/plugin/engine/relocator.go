package engine

import (
	"iter"
	"slices"
	"time"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/relocation"
)

// relocatorDelay lets a taint's evictions, and the controllers' answers to them, come before any move.
const relocatorDelay = 2 * time.Second

// Relocator is Tollgate's controller for Relocations. Package relocation decides what it does.
type Relocator struct {
	// Moves are in the order in which they began. Stuck holds the pods that stay, once all is quiet.
	Moves []*Move
	Stuck []StuckPod

	cluster     *Cluster
	rules       *relocation.Cluster
	relocations []*relocation.Relocation
	inFlight    []*Move
	// queued holds the pods that waited for their turn when all were last judged. A round judges only the first batch of them.
	queued []*Pod
	batch  int
	// awake is set while a round is planned. draining is set while kubectl drain runs, which is taken to win every race.
	awake, draining bool
}

// StuckPod is a pod that a Relocation cannot move.
type StuckPod struct {
	Pod        *Pod
	Relocation string
	relocation.Obstacle
}

// Relocate has some Relocations act, and finishes the moves that the input has in flight. None may be paused.
// It is for a run without an End, and comes before Drain. isDeleted tells a Relocation that is gone from one that was not read.
func (c *Cluster) Relocate(relocations []*relocation.Relocation, isDeleted func(name string) bool) *Relocator {
	r := &Relocator{cluster: c, relocations: relocations}
	released := r.releasedPods()
	if len(relocations)+len(released) == 0 {
		return r
	}
	c.relocator = r
	r.rules = &relocation.Cluster{
		Snapshot: &c.Snapshot, State: c.State, Quotas: c.quotas, Budgets: c.budgets.Index, Now: c.Snapshot.ReadAt,
		Preview: c.previews(), MembersOf: c.replicasOf, BudgetStatus: c.budgetStatus,
		WorkloadOf: func(pod *cluster.Pod) *cluster.Workload {
			if p := c.PodOf(pod); p != nil {
				return p.Workload.Workload
			}
			return nil
		},
	}
	for _, p := range released {
		r.resume(p, isDeleted)
	}
	r.wake()
	return r
}

// previews also answers for the parts of a workload, such as a ReplicaSet.
func (c *Cluster) previews() func(*cluster.Workload) *policy.Preview {
	parts := map[*cluster.Workload]*policy.Preview{}
	return func(source *cluster.Workload) *policy.Preview {
		if w := c.workloads[source.Ref]; w != nil {
			return &c.NextPod(w).Preview
		}
		if parts[source] == nil {
			parts[source] = new(c.Policies.Preview(&c.Snapshot, source))
		}
		return parts[source]
	}
}

func (c *Cluster) replicasOf(source *cluster.Workload) iter.Seq[disruption.Member] {
	return func(yield func(disruption.Member) bool) {
		w := c.workloads[source.Ref]
		c.adopt(w)
		for _, p := range w.active {
			m := p.member()
			if w.rollout != nil && !p.outdated && w.Kind == cluster.KindDeployment {
				// The engine makes no ReplicaSets, by which the rules tell a rollout.
				m.Pod = new(*p.Pod)
				m.Pod.Owner = cluster.Ref{Kind: cluster.KindReplicaSet, Namespace: w.Namespace}
			}
			if !yield(m) {
				return
			}
		}
	}
}

// wake plans a round. There may be no Relocator.
func (r *Relocator) wake() {
	if r != nil && !r.awake && !r.draining && len(r.relocations) > 0 {
		r.awake = true
		r.cluster.At(r.cluster.after(relocatorDelay), r.round)
	}
}

// yieldToDrain has moves begin only for the pods that kubectl waits for, until it ends or hangs.
func (r *Relocator) yieldToDrain(draining bool) {
	if r != nil {
		r.draining = draining
		r.wake()
	}
}

// round begins the next moves. Judging every pod for each would be quadratic, so that is done only when the queue is empty.
func (r *Relocator) round() {
	if r.awake = false; r.draining {
		return
	}
	for len(r.queued) > 0 {
		size := min(r.batch, len(r.queued))
		waiting := r.moveAmong(r.queued[:size])
		r.queued = r.queued[size-len(waiting):]
		copy(r.queued, waiting)
		if r.batch = size - len(waiting) + 1; len(waiting) == 0 {
			r.batch = 2 * size
		}
		if len(r.inFlight) > 0 {
			return
		}
	}
	if len(r.inFlight) > 0 {
		// The end of a move wakes it again.
		return
	}
	plans := r.rules.Plan(r.relocations, nil)
	r.recordStuck(plans)
	r.queued, r.batch = r.follow(plans), 1
}

// moveAmong begins the moves that some pods may make now, and returns those that wait for their turn.
func (r *Relocator) moveAmong(pods []*Pod) (waiting []*Pod) {
	if r == nil || len(pods) == 0 {
		return nil
	}
	var sources []*cluster.Pod
	for _, p := range pods {
		if p.Active() {
			sources = append(sources, p.Pod)
		}
	}
	inFlight := make([]relocation.Move, len(r.inFlight))
	for i, m := range r.inFlight {
		next := m.Replacement()
		inFlight[i] = relocation.Move{
			Subject: m.Pod.subject(), Relocation: m.Relocation, Cause: m.Cause, Method: m.Method,
			Created: next != nil, Placed: next != nil && (next.Node != "" || next.Pool != nil),
		}
	}
	return r.follow(r.rules.PlanAmong(r.relocations, inFlight, sources))
}

// follow begins the plans' moves, and returns each pod that is queued once.
func (r *Relocator) follow(plans []relocation.Plan) (waiting []*Pod) {
	c, seen := r.cluster, map[*Pod]bool{}
	for _, plan := range plans {
		for _, s := range plan.Queued {
			if p := c.PodOf(s.Pod); !seen[p] {
				seen[p], waiting = true, append(waiting, p)
			}
		}
	}
	for _, plan := range plans {
		for _, m := range plan.Start {
			r.begin(&Move{Pod: c.PodOf(m.Pod), Relocation: m.Relocation, Cause: m.Cause, Method: m.Method, rules: plan.Relocation})
		}
	}
	return waiting
}

// recordStuck gives a pod the obstacle of the first Relocation that selects it.
func (r *Relocator) recordStuck(plans []relocation.Plan) {
	r.Stuck = nil
	seen := map[*cluster.Pod]bool{}
	for _, plan := range plans {
		for _, s := range plan.Stuck {
			if !seen[s.Pod] {
				seen[s.Pod], r.Stuck = true, append(r.Stuck, StuckPod{r.cluster.PodOf(s.Pod), plan.Relocation.Name, s.Obstacle})
			}
		}
	}
}

// advance takes the moves in flight as far as they go now, and reports whether anything has changed.
func (r *Relocator) advance() (changed bool) {
	if r == nil || len(r.inFlight) == 0 {
		return false
	}
	// A pod that is promised a new node counts for its budget, and no event tells of that.
	clear(r.cluster.budgets.statuses)
	for _, m := range r.inFlight {
		changed = r.step(m) || changed
	}
	r.inFlight = slices.DeleteFunc(r.inFlight, func(m *Move) bool { return m.ended })
	return changed
}

// HasCause reports whether a Relocation wants a pod off its node, whichever one moves it.
func (r *Relocator) HasCause(rules *relocation.Relocation, p *Pod) bool {
	return p.Host != nil && r.rules.Cause(rules, p.subject(), p.Host.Object()) != ""
}

func (p *Pod) subject() relocation.Subject {
	return relocation.Subject{Pod: p.Pod, Workload: p.Workload.Workload}
}
