package schedule

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// nodeIndex holds the sets of nodes that Check.Samples combines. It lasts until a node is set or removed.
type nodeIndex struct {
	all NodeSet
	// classes holds a set for each value of classOf.
	classes []NodeSet
	// The nodes of a set in byTaints have the same taints, and those of a set in byPodLimit the same limit on pods.
	byTaints, byPodLimit []NodeSet
	// nominating are the nodes that keep room for a pod.
	nominating []*Node

	// The rest is filled in as it is asked for.
	inDomain map[domain]NodeSet
	withKey  map[string]NodeSet
	room     map[corev1.ResourceName]room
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

// classOf is what the filters and the kubelet read of a node for any pod. What they read only for some, Check.Samples splits by.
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
			// The first Union gave the index's own set, but the second made a new one, which may be changed.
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
