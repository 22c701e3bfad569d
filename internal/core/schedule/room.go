package schedule

import (
	"math"

	corev1 "k8s.io/api/core/v1"
)

// room is what the nodes have of one resource.
type room struct {
	// free is by position, so that comparing thousands takes microseconds. Bind and Unbind keep it true.
	free []int64
	// none holds the nodes that do not have the resource at all.
	none NodeSet
}

func (s *State) room(name corev1.ResourceName) room {
	x := s.index()
	r, found := x.room[name]
	if !found {
		r = room{free: make([]int64, len(s.nodes)), none: x.all.blank()}
		for i, node := range s.nodes {
			if r.free[i] = node.free(name); node.allocatable.of(name) == 0 {
				r.none.add(i)
			}
		}
		x.room[name] = r
	}
	return r
}

func (x *nodeIndex) updateRoom(node *Node) {
	if x == nil {
		return
	}
	for name, r := range x.room {
		r.free[node.position] = node.free(name)
	}
}

// podSlots stands for the limit on a node's pods, as a resource that every pod requests one of.
const podSlots corev1.ResourceName = "(pods)"

// free is what hasRoom compares with, on a node where no pod leaves or is nominated.
func (n *Node) free(name corev1.ResourceName) int64 {
	switch {
	case len(n.Status.Allocatable) == 0:
		return math.MaxInt64
	case name == podSlots:
		return n.maxPods - int64(len(n.Pods))
	default:
		return n.allocatable.of(name) - n.requested.of(name)
	}
}

// shortOf returns the nodes that have less free than is requested.
func (s *State) shortOf(r request) (short NodeSet) {
	for i, free := range s.room(r.name).free {
		if free < r.amount {
			if short.words == nil {
				short = s.SetOf()
			}
			short.add(i)
		}
	}
	return short
}

// roomiest returns the first of some nodes that has the most of a resource free.
func (s *State) roomiest(nodes NodeSet, name corev1.ResourceName) *Node {
	free, best := s.room(name).free, nodes.first()
	for i := range nodes.positions() {
		if free[i] > max(free[best], 0) {
			best = i
		}
	}
	return s.nodes[best]
}
