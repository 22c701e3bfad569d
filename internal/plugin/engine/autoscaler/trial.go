package autoscaler

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// trial is the autoscaler's own simulation: nodes that do not exist, put into the state until undo.
type trial struct {
	*Autoscaler
	added []*schedule.Node
}

func (a *Autoscaler) newTrial() *trial { return &trial{Autoscaler: a} }

func (t *trial) undo() {
	for _, n := range slices.Backward(t.added) {
		t.State.RemoveNode(n)
	}
	t.added = nil
}

// unusedName has a tilde, as no real name does. Such names sort last, where they are cheapest to add.
func (t *trial) unusedName() string { return fmt.Sprintf("~%06d", len(t.State.Nodes())) }

// add makes a node from a template, with its DaemonSets' pods.
func (t *trial) add(template *corev1.Node) *schedule.Node {
	n := t.State.SetNode(like(template, t.unusedName()))
	t.added = append(t.added, n)
	t.Work += engine.CheckWork
	for _, d := range t.DaemonSets {
		if t.NextPod(d).Refusal == "" && t.DaemonCheck(d).Feasible(n) {
			t.State.Bind(&cluster.Pod{Namespace: d.Namespace, Owner: d.Ref, Template: &t.NextPod(d).Template}, n)
		}
	}
	return n
}

// batch is new nodes that hold the same pods. Only one of them is in the state.
type batch struct {
	node  *schedule.Node
	count int
}

// packing is the nodes that a trial has made from one template.
type packing struct {
	*trial
	template    *corev1.Node
	batches     []batch
	nodes, most int
	// inBulk is set when no pod cares about other nodes, so that one node can stand for many.
	inBulk bool
}

// pack puts waiting pods onto at most limit new nodes, first fit and the largest first, as
// estimator/decreasing_pod_orderer.go has it. It returns how many nodes that took, and the pods that are
// left, in the order given.
func (t *trial) pack(waiting [][]*engine.Pod, template *corev1.Node, limit int) (int, [][]*engine.Pod) {
	if limit <= 0 {
		return 0, waiting
	}
	p := packing{trial: t, template: template, most: limit, inBulk: areSolitary(waiting) && !t.NoShortcuts}
	whole, left := engine.RoomOf(template), slices.Clone(waiting)
	order := make([]int, len(waiting))
	for i := range order {
		order[i] = i
	}
	size := func(i int) float64 { return waiting[i][0].Class().Need.ShareOf(whole) }
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(size(j), size(i)) })
	empty := schedule.NewNode(like(template, t.unusedName()))
	for _, i := range order {
		if class := left[i][0].Class(); t.NoShortcuts || t.Eligible(class, empty) {
			left[i] = left[i][p.place(class, len(left[i])):]
		}
	}
	return p.nodes, slices.DeleteFunc(left, func(pods []*engine.Pod) bool { return len(pods) == 0 })
}

// place finds room for some pods of a class, and returns for how many.
func (p *packing) place(s *engine.Class, pods int) (placed int) {
	check, i := p.Check(s), 0
	for placed < pods && p.Going() {
		if !s.Solitary {
			check, i = p.Check(s), 0
		}
		for ; i < len(p.batches) && !check.Feasible(p.batches[i].node); i++ {
			p.Work++
		}
		isNew := i == len(p.batches)
		if isNew {
			if p.nodes == p.most {
				break
			}
			n := p.add(p.template)
			if check = p.Check(s); !check.Feasible(n) {
				p.State.RemoveNode(n)
				p.added = p.added[:len(p.added)-1]
				break
			}
			p.batches = append(p.batches, batch{n, p.most - p.nodes})
		}
		b := p.batches[i]
		before := len(b.node.Pods)
		each, alike := 1, 1
		p.seat(s.Namespace, s.Template, b.node)
		if p.inBulk {
			for ; placed+each < pods && check.Feasible(b.node); each++ {
				p.seat(s.Namespace, s.Template, b.node)
			}
			alike = min(b.count, (pods-placed)/each)
		}
		placed, p.batches[i].count = placed+each*alike, alike
		if isNew {
			p.nodes += alike
		} else if alike < b.count {
			p.batches = slices.Insert(p.batches, i+1, batch{p.copyOf(b.node.Pods[:before]), b.count - alike})
		}
	}
	return placed
}

// seat puts a stand-in for a pod on a node.
func (t *trial) seat(namespace string, template *cluster.Template, n *schedule.Node) {
	t.Work += engine.BindWork
	t.State.Bind(&cluster.Pod{Namespace: namespace, Template: template}, n)
}

// copyOf makes another node with the same pods. Its DaemonSets' come first, and with the node.
func (p *packing) copyOf(pods []*cluster.Pod) *schedule.Node {
	n := p.add(p.template)
	for _, pod := range pods[min(len(n.Pods), len(pods)):] {
		p.seat(pod.Namespace, pod.Template, n)
	}
	return n
}

// areSolitary reports whether no waiting pod cares what runs on other nodes.
func areSolitary(waiting [][]*engine.Pod) bool {
	return !slices.ContainsFunc(waiting, func(pods []*engine.Pod) bool { return !pods[0].Class().Solitary })
}
