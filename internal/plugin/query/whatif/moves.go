package whatif

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/relocation"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// Move is a pod that a Relocation moves off its node.
type Move struct {
	Pod
	// Method says whether the new pod starts before the old one is evicted.
	Method v1alpha1.MoveMethod `json:"method"`
	// Relocation names the Relocation.
	Relocation string `json:"relocation"`
	// Cause says why the pod moves.
	Cause string `json:"cause"`
	Successor
	// Costs has the entries of the Relocation's `allow` that this move needs.
	Costs []v1alpha1.RelocationCost `json:"costs"`
}

// Has reports whether the move has a cost.
func (m Move) Has(cost v1alpha1.RelocationCost) bool { return slices.Contains(m.Costs, cost) }

// Unplaced reports whether the pod is evicted, and no other comes to run in its place.
func (m Move) Unplaced() bool { return m.Replacement == Pending || m.Replacement == None }

// Harmful reports whether the move takes a workload down, or loses data or a pod.
func (m Move) Harmful() bool {
	return m.Has(v1alpha1.AllowDowntime) || m.Has(v1alpha1.AllowLocalData) || m.Unplaced()
}

// Relocated is what Relocations do.
type Relocated struct {
	// Moves has the pods that they move.
	Moves []Move `json:"moves"`
	// Stuck has the pods that they cannot move.
	Stuck []Stuck `json:"stuck"`
}

// GoesWithNode reports whether a Relocation lists the pod only because it is part of its node.
func (s Stuck) GoesWithNode() bool {
	return s.Relocation != "" && relocation.GoesWithNode(v1alpha1.StuckType(s.Type))
}

// relocated lists the run's moves and the pods that stay. Those that need somebody to act come first.
func (r *run) relocated() (all Relocated) {
	if r.relocator == nil {
		return all
	}
	for _, m := range r.relocator.Moves {
		if m.Evicted {
			all.Moves = append(all.Moves, r.moveOf(m))
		}
	}
	for _, s := range r.relocator.Stuck {
		stuck := Stuck{
			Pod: podOf(s.Pod), Type: StuckType(s.Type), Message: s.Message, Fix: s.Fix,
			Relocation: s.Relocation, Harm: relocation.NeedsAction(s.Type),
		}
		if why, failed := r.failedMoves[s.Pod.Workload]; failed && s.Type == v1alpha1.StuckBackOff {
			// The rules' remedy is for a move that has failed already.
			stuck.Message, stuck.Fix = "a move would fail after readyTimeout: "+why, "mend that first"
		}
		all.Stuck = append(all.Stuck, stuck)
	}
	rank := func(s Stuck) int { return slices.Index([]bool{s.Harm, !s.GoesWithNode(), true}, true) }
	slices.SortFunc(all.Moves, func(a, b Move) int { return byWorkload(a.Pod, b.Pod) })
	slices.SortFunc(all.Stuck, func(a, b Stuck) int { return cmp.Or(rank(a)-rank(b), byWorkload(a.Pod, b.Pod)) })
	return all
}

func (r *run) moveOf(m *engine.Move) Move {
	move := Move{Pod: podOf(m.Pod), Method: m.Method, Relocation: m.Relocation, Cause: m.Cause, Successor: r.successorOf(m.Pod)}
	if m.Down {
		move.Costs = append(move.Costs, v1alpha1.AllowDowntime)
	}
	if m.Pod.Template.LocalData {
		move.Costs = append(move.Costs, v1alpha1.AllowLocalData)
	}
	if m.Pod.Owner.Kind == cluster.KindJob {
		move.Costs = append(move.Costs, v1alpha1.AllowJobs)
	}
	return move
}

func (r *run) moveFailed(e engine.Event) {
	why := e.Note
	if p := e.Pod; p != nil && placeOf(p) == Pending {
		reason, _ := whyPending(r.model, p)
		why = "its replacement would have nowhere to run: " + reason
	}
	r.failedMoves[e.Workload] = why
}

// wantedBy returns the moved and the stuck pods that a Relocation has a cause for, and whether any of them has to leave.
func (r *run) wantedBy(rules *relocation.Relocation) (pods []Pod, busy bool) {
	if r.relocator == nil {
		return nil, false
	}
	for _, m := range r.relocator.Moves {
		if r.relocator.HasCause(rules, m.Pod) {
			pods, busy = append(pods, podOf(m.Pod)), true
		}
	}
	for _, s := range r.relocator.Stuck {
		if r.relocator.HasCause(rules, s.Pod) {
			pods, busy = append(pods, podOf(s.Pod)), busy || !relocation.GoesWithNode(s.Type)
		}
	}
	return pods, busy
}

// separateMoves returns what the change has Relocations do, and puts what they would do without it into the outcome.
// Whatever an applied Relocation does is the change's doing.
func (c *comparison) separateMoves() (own Relocated) {
	o, all := &c.outcome, c.relocated()
	var without Relocated
	resumed := len(all.Moves)+len(all.Stuck) > 0 && slices.ContainsFunc(c.before.Pods, relocation.IsReleased)
	if !c.fails() && (resumed || c.before.relocates()) {
		without = c.rehearseMoves(c.before.Cluster, c.before.acting()).relocated()
	}
	moved, stuck, anyway := map[Pod]Move{}, map[Pod]StuckType{}, map[Pod]bool{}
	for _, m := range without.Moves {
		moved[m.Pod] = m
	}
	for _, s := range without.Stuck {
		stuck[s.Pod] = s.Type
	}
	asked := map[Pod]bool{}
	for _, r := range c.acting() {
		if slices.Contains(c.appliedRelocations, r.Relocation) {
			pods, _ := c.wantedBy(r)
			for _, p := range pods {
				asked[p] = true
			}
		}
	}
	for _, m := range all.Moves {
		was, found := moved[m.Pod]
		if found && !asked[m.Pod] && was.Method == m.Method && slices.Equal(was.Costs, m.Costs) && was.Unplaced() == m.Unplaced() {
			anyway[m.Pod], o.Anyway.Moves = true, append(o.Anyway.Moves, m)
		} else {
			own.Moves = append(own.Moves, m)
		}
	}
	for _, s := range all.Stuck {
		if delete(moved, s.Pod); stuck[s.Pod] == s.Type && !asked[s.Pod] {
			s.Harm = false
			o.Anyway.Stuck = append(o.Anyway.Stuck, s)
		} else {
			own.Stuck = append(own.Stuck, s)
		}
	}
	for _, p := range c.terminated {
		delete(moved, podOf(p))
	}
	for _, m := range without.Moves {
		if _, stays := moved[m.Pod]; stays {
			o.NoLongerMoved = append(o.NoLongerMoved, m.Pod)
		}
	}
	c.terminated = slices.DeleteFunc(c.terminated, func(p *engine.Pod) bool { return anyway[podOf(p)] })
	c.noteMoveGaps(own.Moves)
	return own
}

// addStuck lists a Relocation's stuck pods after the others. One that holds up a drain keeps that entry, which gains the reason.
func (o *Outcome) addStuck(stuck []Stuck) {
	listed := map[Pod]int{}
	for i, s := range slices.Backward(o.Stuck) {
		listed[s.Pod] = i
	}
	for _, s := range slices.Concat(stuck, o.Anyway.Stuck) {
		if i, found := listed[s.Pod]; found && s.Type != StuckType(engine.NoController) && s.Type != StuckType(engine.SeveralBudgets) {
			o.Stuck[i].Message += "; Relocation " + s.Relocation + " does not move it: " + s.Message
		}
	}
	for _, s := range stuck {
		// A drain counts the pods of DaemonSets itself.
		if _, found := listed[s.Pod]; !found && (o.Drain == nil || !s.GoesWithNode()) {
			o.Stuck = append(o.Stuck, s)
		}
	}
}

func (c *comparison) noteUnreadStrategy(ref cluster.Ref) {
	if w := cmp.Or(c.workload(ref), c.before.workload(ref)); w.Inferred {
		c.note(gap.Missing("%s was not read, so its strategy is taken to allow one more pod", w))
	}
}

func (c *comparison) noteMoveGaps(moves []Move) {
	if len(moves) == 0 {
		return
	}
	c.note(gap.Unmodelled("whether the new pods become ready; if one does not, its workload's other pods are not moved"))
	if len(c.Budgets) == 0 && !c.Live {
		c.note(gap.Missing("disruption budgets: the input has none"))
	}
	if c.Live && !slices.ContainsFunc(c.before.Relocations, isReady) {
		c.note(gap.Unmodelled("whether the controller may move pods, which takes the chart value relocation.enabled"))
	}
	startsFirst := map[cluster.Ref]bool{}
	for _, m := range moves {
		if m.Method == v1alpha1.StartFirst {
			startsFirst[m.Workload] = true
		}
	}
	for ref := range startsFirst {
		c.noteUnreadStrategy(ref)
		c.note(cluster.Describe(c.UnreadOf(ref.Namespace, "services", cluster.NetworkPolicies))...)
		if !c.Live && (len(c.Services) == 0 || len(c.NetworkPolicies) == 0) {
			c.note(gap.Missing("any Service or NetworkPolicy outside the input that selects by %s; its pods would be evicted first",
				appsv1.DefaultDeploymentUniqueLabelKey))
		}
	}
}
