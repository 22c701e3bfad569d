package schedule

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// This file mirrors pkg/scheduler/framework/plugins/interpodaffinity/filtering.go.

// podTerm is a required affinity or anti-affinity term, compiled.
type podTerm struct {
	*corev1.PodAffinityTerm
	pods labels.Selector
	// namespaces is nil when the term has no namespace selector.
	namespaces labels.Selector
}

// domain is the nodes that have one value of a topology key.
type domain struct {
	key, value string
}

// neighbours is where the pods are that the candidate must join or avoid.
type neighbours struct {
	affinity []podTerm
	joinable map[domain]bool
	// first is set when no pod is there to join, and the candidate may start the group.
	first bool

	antiAffinity []podTerm
	// occupied holds, for each anti-affinity term, the values of its topology key where such a pod runs.
	occupied []map[string]bool
	// existingAntiAffinity names, for each domain, a workload there whose own anti-affinity keeps the candidate out.
	existingAntiAffinity map[domain]cluster.Ref
	existingKeys         []string
}

func affinityTerms(t *cluster.Template) []corev1.PodAffinityTerm {
	if t.PodAffinity == nil {
		return nil
	}
	return t.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func antiAffinityTerms(t *cluster.Template) []corev1.PodAffinityTerm {
	if t.AntiAffinity == nil {
		return nil
	}
	return t.AntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func compileTerm(term *corev1.PodAffinityTerm, ownLabels map[string]string) podTerm {
	compiled := podTerm{PodAffinityTerm: term, pods: podSelector(term.LabelSelector)}
	compiled.pods = withOwnLabels(compiled.pods, term.MatchLabelKeys, selection.In, ownLabels)
	compiled.pods = withOwnLabels(compiled.pods, term.MismatchLabelKeys, selection.NotIn, ownLabels)
	if term.NamespaceSelector != nil {
		compiled.namespaces = podSelector(term.NamespaceSelector)
	}
	return compiled
}

// podSelector compiles a selector of a pod's spec, where an omitted one matches nothing.
func podSelector(selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return labels.Nothing()
	}
	return cluster.Selector(selector)
}

// withOwnLabels applies matchLabelKeys, which compare other pods' labels with the pod's own.
func withOwnLabels(selector labels.Selector, keys []string, operator selection.Operator, own map[string]string) labels.Selector {
	for _, key := range keys {
		if value, ok := own[key]; ok {
			// A value that is still to be generated is invalid on purpose, and must count all the same.
			if requirement, _ := labels.NewRequirement(key, operator, []string{value}); requirement != nil {
				selector = selector.Add(*requirement)
			}
		}
	}
	return selector
}

// reaches reports whether a term of a pod in namespace own speaks of pods in another.
func (s *State) reaches(term podTerm, own, other string) bool {
	if term.namespaces == nil && len(term.Namespaces) == 0 {
		return other == own
	}
	return slices.Contains(term.Namespaces, other) ||
		(term.namespaces != nil && term.namespaces.Matches(labels.Set(s.snapshot.Namespace(other).Labels)))
}

// matching yields the bound pods that a term of the candidate speaks of.
func (c *Check) matching(term podTerm) iter.Seq2[*cluster.Pod, *Node] {
	return func(yield func(*cluster.Pod, *Node) bool) {
		namespace := c.Namespace
		if term.namespaces != nil || len(term.Namespaces) > 0 {
			namespace = metav1.NamespaceAll
		}
		for pod, node := range c.state.selected(namespace, term.pods) {
			if c.state.reaches(term, c.Namespace, pod.Namespace) && !c.replaced[pod] && !yield(pod, node) {
				return
			}
		}
	}
}

func (c *Check) findNeighbours() neighbours {
	var n neighbours
	for _, term := range affinityTerms(c.Template) {
		n.affinity = append(n.affinity, compileTerm(&term, c.Template.Labels))
	}
	if len(n.affinity) > 0 {
		// One pod must meet all terms at once.
		meetsAll := func(namespace string, podLabels map[string]string) bool {
			return !slices.ContainsFunc(n.affinity, func(term podTerm) bool {
				return !c.state.reaches(term, c.Namespace, namespace) || !term.pods.Matches(labels.Set(podLabels))
			})
		}
		n.joinable = map[domain]bool{}
		for pod, node := range c.matching(n.affinity[0]) {
			for _, term := range n.affinity {
				if value, ok := node.Labels[term.TopologyKey]; ok && meetsAll(pod.Namespace, pod.Template.Labels) {
					n.joinable[domain{term.TopologyKey, value}] = true
				}
			}
		}
		n.first = len(n.joinable) == 0 && meetsAll(c.Namespace, c.Template.Labels)
	}

	for _, term := range antiAffinityTerms(c.Template) {
		compiled, values := compileTerm(&term, c.Template.Labels), map[string]bool{}
		for _, node := range c.matching(compiled) {
			if value, ok := node.Labels[term.TopologyKey]; ok {
				values[value] = true
			}
		}
		n.antiAffinity, n.occupied = append(n.antiAffinity, compiled), append(n.occupied, values)
	}
	c.findExistingAntiAffinity(&n)
	return n
}

func (c *Check) findExistingAntiAffinity(n *neighbours) {
	keys := map[string]bool{}
	for _, held := range c.state.antiAffinity.mayRepel(c.Namespace, c.Template.Labels) {
		for pod, node := range c.state.antiAffinity.holders[held] {
			term := c.state.compiled(held, pod.Template.Labels)
			if !c.state.reaches(term, pod.Namespace, c.Namespace) || !term.pods.Matches(labels.Set(c.Template.Labels)) {
				// It means the same for all who hold it.
				break
			}
			value, ok := node.Labels[term.TopologyKey]
			if !ok || c.replaced[pod] {
				continue
			}
			if n.existingAntiAffinity == nil {
				n.existingAntiAffinity = map[domain]cluster.Ref{}
			}
			at, who := domain{term.TopologyKey, value}, cmp.Or(pod.Owner, pod.Ref())
			if other, taken := n.existingAntiAffinity[at]; !taken || who.Compare(other) < 0 {
				n.existingAntiAffinity[at], keys[at.key] = who, true
			}
		}
	}
	n.existingKeys = slices.Sorted(maps.Keys(keys))
}

// compiled caches the terms of bound pods.
func (s *State) compiled(term heldTerm, ownLabels map[string]string) podTerm {
	compiled, ok := s.terms[term]
	if !ok {
		compiled = compileTerm(term.PodAffinityTerm, ownLabels)
		s.terms[term] = compiled
	}
	return compiled
}

func (c *Check) podAffinity(node *Node, why *evidence) bool {
	ok := true
	for _, term := range c.neighbours.affinity {
		value, labelled := node.Labels[term.TopologyKey]
		if labelled && (c.neighbours.first || c.neighbours.joinable[domain{term.TopologyKey, value}]) {
			continue
		}
		ok = why.against(func() Reason {
			message := fmt.Sprintf("pod affinity: no %s in the same %s", describePods(term.pods), term.TopologyKey)
			if !labelled {
				message = "pod affinity: lacks the topology label " + term.TopologyKey
			}
			return Reason{Type: ReasonPodAffinity, Label: term.TopologyKey, Message: message}
		})
	}
	return ok
}

func (c *Check) podAntiAffinity(node *Node, why *evidence) bool {
	ok := true
	for i, term := range c.neighbours.antiAffinity {
		if value, labelled := node.Labels[term.TopologyKey]; labelled && c.neighbours.occupied[i][value] {
			ok = why.against(func() Reason {
				return Reason{Type: ReasonPodAntiAffinity, Label: term.TopologyKey,
					Message: fmt.Sprintf("anti-affinity: a %s runs in the same %s", describePods(term.pods), term.TopologyKey)}
			})
		}
	}
	if !ok {
		// Replicas keep each other out, and saying it from both sides adds nothing.
		return false
	}
	for _, key := range c.neighbours.existingKeys {
		value, labelled := node.Labels[key]
		if who, found := c.neighbours.existingAntiAffinity[domain{key, value}]; labelled && found {
			ok = why.against(func() Reason {
				return Reason{
					Type: ReasonPodAntiAffinity, Label: key,
					Message: fmt.Sprintf("the anti-affinity of %s, in the same %s, keeps this pod out", who, key),
				}
			})
		}
	}
	return ok
}

func describePods(selector labels.Selector) string {
	if selector.Empty() {
		return "pod"
	}
	return "pod with " + cmp.Or(selector.String(), "an omitted selector, which matches none,")
}
