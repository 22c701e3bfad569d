package schedule

import (
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// boundPods holds the node of each.
type boundPods = map[*cluster.Pod]*Node

// podIndex holds bound pods by their value for each label key that has been asked about.
type podIndex map[string]map[string]boundPods

func (x podIndex) add(pod *cluster.Pod, node *Node) {
	for key, byValue := range x {
		if value, has := pod.Template.Labels[key]; has {
			addToIndex(byValue, value, pod, node)
		}
	}
}

func (x podIndex) remove(pod *cluster.Pod) {
	for key, byValue := range x {
		if value, has := pod.Template.Labels[key]; has {
			if delete(byValue[value], pod); len(byValue[value]) == 0 {
				delete(byValue, value)
			}
		}
	}
}

// Selected yields, in no order, the bound pods of a namespace that a selector matches. metav1.NamespaceAll stands for all.
func (s *State) Selected(namespace string, selector labels.Selector) iter.Seq2[*cluster.Pod, *Node] {
	return func(yield func(*cluster.Pod, *Node) bool) {
		// Replicas share their template, so where there are many, most need no matching.
		var last *cluster.Template
		var matches bool
		for _, pods := range s.mayMatch(namespace, selector) {
			for pod, node := range pods {
				if pod.Template != last {
					last, matches = pod.Template, selector.Matches(labels.Set(pod.Template.Labels))
				}
				if matches && !yield(pod, node) {
					return
				}
			}
		}
	}
}

// mayMatch returns the pods that meet the rarest of the selector's demands for a label, or all if it makes none.
func (s *State) mayMatch(namespace string, selector labels.Selector) []boundPods {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil
	}
	var fewest []boundPods
	least := -1
	for _, r := range requirements {
		var found []boundPods
		switch r.Operator() {
		case selection.In, selection.Equals, selection.DoubleEquals:
			for value := range r.Values() {
				found = append(found, s.podsByLabel(namespace, r.Key())[value])
			}
		case selection.Exists:
			if least >= 0 && least <= len(s.podsByLabel(namespace, r.Key())) {
				continue
			}
			found = slices.Collect(maps.Values(s.podsByLabel(namespace, r.Key())))
		default:
			continue
		}
		count := 0
		for _, pods := range found {
			count += len(pods)
		}
		if least < 0 || count < least {
			fewest, least = found, count
		}
	}
	if least < 0 {
		return s.podsOf(namespace)
	}
	return fewest
}

func (s *State) podsOf(namespace string) []boundPods {
	if namespace == metav1.NamespaceAll {
		return slices.Collect(maps.Values(s.byNamespace))
	}
	return []boundPods{s.byNamespace[namespace]}
}

// podsByLabel indexes a namespace by a key when that is first asked about. From then on, Bind and Unbind keep the index true.
func (s *State) podsByLabel(namespace, key string) map[string]boundPods {
	if s.podIndexes[namespace] == nil {
		s.podIndexes[namespace] = podIndex{}
	}
	byValue := s.podIndexes[namespace][key]
	if byValue == nil {
		byValue = map[string]boundPods{}
		s.podIndexes[namespace][key] = byValue
		for _, pods := range s.podsOf(namespace) {
			for pod, node := range pods {
				if value, has := pod.Template.Labels[key]; has {
					addToIndex(byValue, value, pod, node)
				}
			}
		}
	}
	return byValue
}

// heldTerm is a required anti-affinity term, which the pods of one template share.
type heldTerm struct {
	*corev1.PodAffinityTerm
	namespace string
}

// termLabel is a label that a term demands of pods in a namespace, or in metav1.NamespaceAll.
type termLabel struct {
	namespace, key, value string
}

// termIndex finds the anti-affinity terms of bound pods by the labels of a pod that they may keep out.
type termIndex struct {
	holders map[heldTerm]boundPods
	// byLabel has a term that demands no label's value under the empty key.
	byLabel map[termLabel][]heldTerm
}

func (x *termIndex) add(pod *cluster.Pod, node *Node) {
	terms := antiAffinityTerms(pod.Template)
	for i := range terms {
		term := heldTerm{&terms[i], pod.Namespace}
		if x.holders[term] == nil {
			for _, label := range x.rarestDemand(term) {
				x.byLabel[label] = append(x.byLabel[label], term)
			}
		}
		addToIndex(x.holders, term, pod, node)
	}
}

func (x *termIndex) remove(pod *cluster.Pod) {
	terms := antiAffinityTerms(pod.Template)
	for i := range terms {
		delete(x.holders[heldTerm{&terms[i], pod.Namespace}], pod)
	}
}

// rarestDemand returns labels of which a pod must have one to match the term. It picks those that the fewest terms share so far.
func (x *termIndex) rarestDemand(term heldTerm) []termLabel {
	if term.LabelSelector == nil {
		return nil
	}
	namespace := term.namespace
	if term.NamespaceSelector != nil || len(term.Namespaces) > 0 {
		namespace = metav1.NamespaceAll
	}
	rarest, least := []termLabel{{namespace: namespace}}, -1
	consider := func(key string, values ...string) {
		var demand []termLabel
		count := 0
		for _, value := range values {
			demand = append(demand, termLabel{namespace, key, value})
			count += len(x.byLabel[termLabel{namespace, key, value}])
		}
		if least < 0 || count < least {
			rarest, least = demand, count
		}
	}
	for key, value := range term.LabelSelector.MatchLabels {
		consider(key, value)
	}
	for _, r := range term.LabelSelector.MatchExpressions {
		if r.Operator == metav1.LabelSelectorOpIn {
			consider(r.Key, r.Values...)
		}
	}
	return rarest
}

// mayRepel returns some terms, among which are all that match a pod.
func (x *termIndex) mayRepel(namespace string, podLabels map[string]string) (terms []heldTerm) {
	if len(x.byLabel) == 0 {
		return nil
	}
	for _, namespace := range []string{namespace, metav1.NamespaceAll} {
		terms = append(terms, x.byLabel[termLabel{namespace: namespace}]...)
		for key, value := range podLabels {
			terms = append(terms, x.byLabel[termLabel{namespace, key, value}]...)
		}
	}
	return terms
}
