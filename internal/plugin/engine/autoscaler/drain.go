package autoscaler

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// keepsNode follows simulator/drainability: whether the autoscaler would refuse to evict a pod.
func (a *Autoscaler) keepsNode(p *engine.Pod) bool {
	hints, w := hintsOf(p), p.Workload
	switch {
	case hints.SafeToEvict == "true" || a.awaitsCompletion(p):
		return false
	case hints.SafeToEvict == "false" || w.Kind == cluster.KindPod,
		a.Config.SkipLocalStorage && hints.LocalStorage,
		a.Config.SkipCustomControllers && w.Inferred && !isBuiltIn(w.Kind):
		return true
	}
	if len(a.Snapshot.Budgets) > 0 {
		if eviction := a.MayEvict(p); len(eviction.Budgets) > 0 {
			return eviction.Refusal != ""
		}
	}
	return a.Config.SkipSystemPods && p.Class().Namespace == metav1.NamespaceSystem && a.Now-p.Born <= a.Config.SystemPodTimeout
}

func isBuiltIn(kind string) bool {
	return slices.ContainsFunc(cluster.WorkloadKinds(), func(k cluster.WorkloadKind) bool { return k.Kind == kind })
}

// awaitsCompletion reports whether the autoscaler lets a pod finish before it deletes the pod's node.
func (a *Autoscaler) awaitsCompletion(p *engine.Pod) bool {
	return hintsOf(p).SafeToEvict == "on-completion" && a.Config.Version >= V136
}

var noHints cluster.AutoscalerHints

// hintsOf asks the pod's class, which is the likelier of the two to be in the processor's cache.
func hintsOf(p *engine.Pod) *cluster.AutoscalerHints {
	return cmp.Or(p.Class().Template.Autoscaler, &noHints)
}

// drain tries whether nodes' pods fit elsewhere. Each node's moves stand while the next is tried.
type drain struct {
	*Autoscaler
	targets []*Node
	// plain holds the searches of classes with a shortcut, whose pods need not move in the state.
	plain, others map[*engine.Class]*search
	moves         []move
	effort        int
}

// search is how far the targets have been found full for a class.
type search struct {
	check *schedule.Check
	next  int
}

type move struct {
	pod      *engine.Pod
	from, to *Node
}

// drainTrial is a trial with its result, which holds until something happens in the cluster.
type drainTrial struct {
	generation                int
	tried, targets, removable []*Node
	// effort counts the pods that it moved in the state.
	effort int
}

// removable returns those of some nodes whose pods all fit on the others, or on the nodes that stay.
func (a *Autoscaler) removable(nodes, staying []*Node) []*Node {
	tried := slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return slices.ContainsFunc(n.Workers, a.keepsNode) })
	last, targets := &a.scaler.last, slices.Concat(staying, nodes)
	if last.generation == a.State.Generation() && !a.NoShortcuts && slices.Equal(last.tried, tried) && slices.Equal(last.targets, targets) {
		return last.removable
	}
	d := drain{
		Autoscaler: a, targets: targets, moves: a.scaler.moves[:0],
		plain: map[*engine.Class]*search{}, others: map[*engine.Class]*search{},
	}
	var removable []*Node
	for _, n := range tried {
		if d.empties(n) {
			removable = append(removable, n)
		}
	}
	d.rollBack(0)
	for _, n := range removable {
		n.leaving = false
	}
	a.scaler.moves = d.moves
	*last = drainTrial{a.State.Generation(), tried, append(last.targets[:0], targets...), removable, d.effort}
	return removable
}

func (d *drain) empties(n *Node) bool {
	before := len(d.moves)
	n.leaving = true
	for _, p := range n.Workers {
		if d.awaitsCompletion(p) {
			continue
		}
		inState := !p.Class().HasShortcut()
		if d.Work += 4; inState {
			d.effort++
			d.Work += 4 * engine.BindWork
			d.State.Unbind(p.Pod)
		}
		if !d.place(p, n) {
			if inState {
				d.State.Bind(p.Pod, n.Node.Node)
			}
			d.rollBack(before)
			n.leaving = false
			clear(d.plain)
			clear(d.others)
			return false
		}
	}
	return true
}

// place moves a pod to the first node that it fits. The node that it leaves keeps it in its list.
func (d *drain) place(p *engine.Pod, from *Node) bool {
	s, searches := p.Class(), d.others
	if s.HasShortcut() {
		searches = d.plain
	} else if !s.Solitary {
		clear(searches)
	}
	found := searches[s]
	if found == nil {
		found = &search{check: d.Check(s)}
		searches[s] = found
	}
	for ; found.next < len(d.targets); found.next++ {
		d.Work++
		if n := d.targets[found.next]; !n.leaving && s.Fits(found.check, n.Node) {
			n.Free, n.Workers = n.Free.Minus(s.Need), append(n.Workers, p)
			d.moves = append(d.moves, move{p, from, n})
			if !s.HasShortcut() {
				d.State.Bind(p.Pod, n.Node.Node)
			}
			return true
		}
	}
	return false
}

func (d *drain) rollBack(to int) {
	for _, m := range slices.Backward(d.moves[to:]) {
		m.to.Free, m.to.Workers = m.to.Free.Plus(m.pod.Class().Need), m.to.Workers[:len(m.to.Workers)-1]
		if !m.pod.Class().HasShortcut() {
			d.State.Unbind(m.pod.Pod)
			d.State.Bind(m.pod.Pod, m.from.Node.Node)
		}
	}
	d.moves = d.moves[:to]
}
