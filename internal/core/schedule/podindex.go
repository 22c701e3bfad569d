package schedule

import (
	"iter"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// boundPods maps each of some pods to its node.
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

// selected yields, in no order, the bound pods of a namespace that a selector matches. metav1.NamespaceAll stands for all.
func (s *State) selected(namespace string, selector labels.Selector) iter.Seq2[*cluster.Pod, *Node] {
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
