package schedule

import (
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// nodeIndex holds the sets of nodes that Check.Samples combines. It lasts until a node is set or removed.
type nodeIndex struct {
	all NodeSet
	// classes are equal in all that a filter asks of every node, whatever the pod: see classOf.
	classes []NodeSet
	// byTaints and byPodLimit are equal in that.
	byTaints, byPodLimit []NodeSet
	// nominating are the nodes that keep room for a pod.
	nominating []*Node

	// The rest is filled in as it is asked for.
	inDomain map[domain]NodeSet
	withKey  map[string]NodeSet
	room     map[corev1.ResourceName]room
}

// room is what the nodes have of one resource.
type room struct {
	// free is by position, so that comparing thousands takes microseconds. Bind and Unbind keep it true.
	free []int64
	// none holds the nodes that do not have the resource at all.
	none NodeSet
}

func (s *State) index() *nodeIndex {
	if s.nodeIndex != nil {
		return s.nodeIndex
	}
	names := make([]string, len(s.nodes))
	for i, node := range s.nodes {
		names[i], node.position = node.Name, i
	}
	x := &nodeIndex{
		all: NewNodeSet(names), inDomain: map[domain]NodeSet{}, withKey: map[string]NodeSet{}, room: map[corev1.ResourceName]room{},
	}
	s.nodeIndex = x
	x.nominating = slices.DeleteFunc(slices.Clone(s.nodes), func(node *Node) bool { return len(node.Nominated) == 0 })
	x.classes = slices.Collect(maps.Values(GroupNodes(s, classOf)))
	x.byTaints = slices.Collect(maps.Values(GroupNodes(s, func(node *Node) int { return node.taintSet })))
	x.byPodLimit = slices.Collect(maps.Values(GroupNodes(s, func(node *Node) int64 { return node.maxPods })))
	return x
}

func classOf(node *Node) string {
	return fmt.Sprintf("%d %t %q %q %q",
		node.taintSet, node.Spec.Unschedulable, node.Status.DeclaredFeatures, node.Labels[corev1.LabelOSStable], pressuresOn(node.Node))
}

// GroupNodes returns the nodes that have each value of a key.
func GroupNodes[K comparable](s *State, key func(*Node) K) map[K]NodeSet {
	all, groups := s.index().all, map[K]NodeSet{}
	for _, node := range s.nodes {
		k := key(node)
		if _, found := groups[k]; !found {
			groups[k] = all.blank()
		}
		groups[k].add(node.position)
	}
	return groups
}

// SetOf returns some of the state's nodes as a set.
func (s *State) SetOf(nodes ...*Node) NodeSet {
	set := s.index().all.blank()
	for _, node := range nodes {
		set.add(node.position)
	}
	return set
}

// DistinctlyTainted returns, in order of name, the first of the nodes with each list of taints.
func (s *State) DistinctlyTainted(nodes NodeSet) (first []*Node) {
	for _, alike := range s.index().byTaints {
		if position := nodes.Intersect(alike).first(); position >= 0 {
			first = append(first, s.nodes[position])
		}
	}
	slices.SortFunc(first, func(a, b *Node) int { return a.position - b.position })
	return first
}

// inDomains returns the nodes whose label has one of the values.
func (s *State) inDomains(key string, values ...string) (nodes NodeSet) {
	x := s.index()
	for i, value := range values {
		set, found := x.inDomain[domain{key, value}]
		if !found {
			set = s.SetOf(s.domains(key)[value]...)
			x.inDomain[domain{key, value}] = set
		}
		if i < 2 {
			nodes = nodes.Union(set)
		} else {
			// By now it is a copy.
			nodes.addAll(set)
		}
	}
	return nodes
}

// withKey returns the nodes that have a label.
func (s *State) withKey(key string) NodeSet {
	x := s.index()
	if _, found := x.withKey[key]; !found {
		x.withKey[key] = s.SetOf(slices.Concat(slices.Collect(maps.Values(s.domains(key)))...)...)
	}
	return x.withKey[key]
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
