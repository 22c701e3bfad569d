// Package schedule says where a pod fits, as kube-scheduler's filters would, but names every blocker
// instead of the first.
package schedule

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
)

// State is a cluster's nodes and what runs on them. Changing it leaves the snapshot as it was.
type State struct {
	rules    taint.Rules
	snapshot *cluster.Snapshot
	nodes    []*Node
	byName   map[string]*Node
	// byNamespace, podIndexes and antiAffinity index the bound pods, so that few need asking about another pod.
	byNamespace  map[string]boundPods
	podIndexes   map[string]podIndex
	antiAffinity termIndex
	byHostPort   map[int32]boundPods
	// nodeIndex is nil until it is needed.
	nodeIndex *nodeIndex
	// byLabel holds, for the label keys that were asked about, the nodes that have each value.
	byLabel   map[string]map[string][]*Node
	taintSets map[string]int
	terms     map[heldTerm]podTerm
	// farReaching holds the bound pods with any affinity or anti-affinity to other namespaces.
	farReaching map[*cluster.Pod]*Node
	// terminating holds the pods that were being deleted when they were bound.
	terminating map[*cluster.Pod]*Node
	// priorities counts the bound pods of each VictimPriority.
	priorities map[int32]int
	// declaresFeatures is set when some node does, which shows that the cluster knows of declared features.
	declaresFeatures bool
	extension        Extension
	generation       int
	pools            pools
	ranking          ranking
}

// Extension judges what these filters leave to upstream's scheduler: the binding of volumes, limits on
// attaching them, and devices. It is asked last, and only for a pod that has such needs.
type Extension func(*Check, *Node) []Reason

// Extend sets the state's extension. Without one, those needs are NotChecked.
func (s *State) Extend(extension Extension) { s.extension = extension }

// Snapshot returns what the state was made from.
func (s *State) Snapshot() *cluster.Snapshot { return s.snapshot }

// Rules returns the rules by which the state matches tolerations.
func (s *State) Rules() taint.Rules { return s.rules }

// Generation changes whenever the state does.
func (s *State) Generation() int { return s.generation }

// Namespaces yields those that have had a bound pod, in no order.
func (s *State) Namespaces() iter.Seq[string] { return maps.Keys(s.byNamespace) }

// FarReaching yields the bound pods whose affinity or anti-affinity can speak of other namespaces, in no order.
func (s *State) FarReaching() iter.Seq[*cluster.Pod] { return maps.Keys(s.farReaching) }

// PodsIn yields the bound pods of a namespace, in no order.
func (s *State) PodsIn(namespace string) iter.Seq[*cluster.Pod] {
	return maps.Keys(s.byNamespace[namespace])
}

// Node is a node and the pods that take room on it.
type Node struct {
	*corev1.Node
	Pods []*cluster.Pod
	// Nominated holds the pods for which the scheduler is making room here.
	Nominated              []*cluster.Pod
	allocatable, requested amounts
	// WithoutCPU and WithoutMemory count its containers that have no such request.
	WithoutCPU, WithoutMemory int64
	// position is its place in State.nodes, while there is a nodeIndex.
	position int
	// taintSet numbers, from 1, the nodes' distinct lists of taints. It is 0 for a node that is in no state.
	taintSet int
	// avoidable is set when it has a PreferNoSchedule taint.
	avoidable bool
	maxPods   int64
	// rank is its place in State.ranking.
	rank        rank
	rankIsStale bool
}

// NewState places a snapshot's pods on its nodes.
func NewState(snapshot *cluster.Snapshot, rules taint.Rules) *State {
	s := &State{
		rules:        rules,
		snapshot:     snapshot,
		byName:       make(map[string]*Node, len(snapshot.Nodes)),
		byNamespace:  map[string]boundPods{},
		podIndexes:   map[string]podIndex{},
		antiAffinity: termIndex{holders: map[heldTerm]boundPods{}, byLabel: map[termLabel][]heldTerm{}},
		byHostPort:   map[int32]boundPods{},
		taintSets:    map[string]int{},
		terms:        map[heldTerm]podTerm{},
		farReaching:  map[*cluster.Pod]*Node{},
		terminating:  map[*cluster.Pod]*Node{},
		priorities:   map[int32]int{},
	}
	for _, node := range snapshot.Nodes {
		s.SetNode(node)
	}
	for _, pod := range snapshot.Pods {
		// A manifest that names a node does not run there yet.
		if node := s.byName[pod.Node]; node != nil && !pod.Finished() && (pod.Stored || pod.Template.NodeName == "") {
			s.Bind(pod, node)
		} else if node := s.byName[pod.Nominated]; node != nil && !pod.Finished() && !pod.Terminating {
			node.Nominated = append(node.Nominated, pod)
		}
	}
	return s
}

// Nodes returns the nodes, sorted by name.
func (s *State) Nodes() []*Node { return s.nodes }

// Node returns the named node, or nil.
func (s *State) Node(name string) *Node { return s.byName[name] }

// NodeOf returns the node on which a pod takes room, or nil.
func (s *State) NodeOf(pod *cluster.Pod) *Node { return s.byNamespace[pod.Namespace][pod] }

// SetNode adds a node, or replaces the one of its name and keeps its pods.
func (s *State) SetNode(object *corev1.Node) *Node {
	node := s.byName[object.Name]
	if node == nil {
		node = &Node{}
		s.nodes = slices.Insert(s.nodes, s.position(object.Name), node)
		s.byName[object.Name] = node
	}
	if node.Node == nil || node.Node == object || !maps.Equal(node.Labels, object.Labels) {
		s.byLabel = nil
	}
	node.set(object)
	s.ranking.touch(node)
	s.generation++
	s.pools.nodeChanges++
	s.nodeIndex = nil
	s.declaresFeatures = s.declaresFeatures || len(object.Status.DeclaredFeatures) > 0
	node.taintSet = s.numberTaints(object.Spec.Taints)
	return node
}

func (s *State) numberTaints(taints []corev1.Taint) int {
	var text strings.Builder
	for i := range taints {
		text.WriteString(taints[i].ToString() + "\x00")
	}
	if s.taintSets[text.String()] == 0 {
		s.taintSets[text.String()] = len(s.taintSets) + 1
	}
	return s.taintSets[text.String()]
}

// NewNode returns an empty node that is in no state, for asking whether a pod would fit on one like it.
func NewNode(object *corev1.Node) *Node {
	node := &Node{}
	node.set(object)
	return node
}

func (n *Node) set(object *corev1.Node) {
	n.Node, n.allocatable, n.maxPods = object, amounts{}, math.MaxInt64
	n.avoidable = slices.ContainsFunc(object.Spec.Taints, func(t corev1.Taint) bool {
		return t.Effect == corev1.TaintEffectPreferNoSchedule
	})
	n.allocatable.add(object.Status.Allocatable, 1)
	if limit, known := object.Status.Allocatable[corev1.ResourcePods]; known {
		n.maxPods = limit.Value()
	}
}

// RemoveNode takes a node out, with its pods.
func (s *State) RemoveNode(node *Node) {
	for _, pod := range slices.Clone(node.Pods) {
		s.Unbind(pod)
	}
	i := s.position(node.Name)
	s.nodes = slices.Delete(s.nodes, i, i+1)
	delete(s.byName, node.Name)
	s.ranking.touch(node)
	s.byLabel = nil
	s.generation++
	s.pools.nodeChanges++
	s.nodeIndex = nil
}

// domains groups the nodes that have a label by its value, each group in order of name.
func (s *State) domains(key string) map[string][]*Node {
	if s.byLabel == nil {
		s.byLabel = map[string]map[string][]*Node{}
	}
	if s.byLabel[key] == nil {
		s.byLabel[key] = map[string][]*Node{}
		for _, node := range s.nodes {
			if value, ok := node.Labels[key]; ok {
				s.byLabel[key][value] = append(s.byLabel[key][value], node)
			}
		}
	}
	return s.byLabel[key]
}

func (s *State) position(name string) int {
	i, _ := slices.BinarySearchFunc(s.nodes, name, func(n *Node, name string) int { return cmp.Compare(n.Name, name) })
	return i
}

// Bind lets a pod take room on a node. It does not change the pod, whose labels must stay as they are until Unbind.
func (s *State) Bind(pod *cluster.Pod, node *Node) {
	s.endNomination(pod)
	s.priorities[pod.Template.VictimPriority()]++
	node.Pods = append(node.Pods, pod)
	node.count(pod.Template, 1)
	s.ranking.touch(node)
	if pod.Template.LooksAcrossNamespaces() {
		s.farReaching[pod] = node
	}
	if pod.Terminating {
		s.terminating[pod] = node
	}
	addToIndex(s.byNamespace, pod.Namespace, pod, node)
	s.antiAffinity.add(pod, node)
	s.nodeIndex.updateRoom(node)
	for _, port := range pod.Template.HostPorts {
		addToIndex(s.byHostPort, port.HostPort, pod, node)
	}
	for _, namespace := range []string{pod.Namespace, metav1.NamespaceAll} {
		if x := s.podIndexes[namespace]; x != nil {
			x.add(pod, node)
		}
	}
}

func (n *Node) count(t *cluster.Template, sign int64) {
	n.requested.add(t.Requests, sign)
	n.WithoutCPU += sign * int64(t.Sizing.WithoutCPU)
	n.WithoutMemory += sign * int64(t.Sizing.WithoutMemory)
}

func (s *State) endNomination(pod *cluster.Pod) {
	s.generation++
	if pod.Nominated == "" {
		return
	}
	if node := s.byName[pod.Nominated]; node != nil {
		node.Nominated = slices.DeleteFunc(node.Nominated, func(other *cluster.Pod) bool { return other.Ref() == pod.Ref() })
	}
}

func addToIndex[K comparable](index map[K]boundPods, under K, pod *cluster.Pod, node *Node) {
	if index[under] == nil {
		index[under] = boundPods{}
	}
	index[under][pod] = node
}

// Unbind frees the room that a pod takes, or that is kept for it.
func (s *State) Unbind(pod *cluster.Pod) {
	s.endNomination(pod)
	node := s.NodeOf(pod)
	if node == nil {
		return
	}
	node.Pods = slices.DeleteFunc(node.Pods, func(other *cluster.Pod) bool { return other == pod })
	node.count(pod.Template, -1)
	s.ranking.touch(node)
	delete(s.farReaching, pod)
	delete(s.terminating, pod)
	s.priorities[pod.Template.VictimPriority()]--
	delete(s.byNamespace[pod.Namespace], pod)
	s.antiAffinity.remove(pod)
	s.nodeIndex.updateRoom(node)
	for _, port := range pod.Template.HostPorts {
		delete(s.byHostPort[port.HostPort], pod)
	}
	for _, namespace := range []string{pod.Namespace, metav1.NamespaceAll} {
		if x := s.podIndexes[namespace]; x != nil {
			x.remove(pod)
		}
	}
}
