package schedule

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// heldTerm is a required anti-affinity term, which the pods of one template share.
type heldTerm struct {
	*corev1.PodAffinityTerm
	namespace string
	// own holds the pods' values for its matchLabelKeys and mismatchLabelKeys, on which its meaning depends.
	own string
}

func termOf(pod *cluster.Pod, term *corev1.PodAffinityTerm) heldTerm {
	held := heldTerm{PodAffinityTerm: term, namespace: pod.Namespace}
	for _, key := range slices.Concat(term.MatchLabelKeys, term.MismatchLabelKeys) {
		if value, has := pod.Template.Labels[key]; has {
			held.own += key + "=" + value + "\x00"
		}
	}
	return held
}

// termLabel is a label that a term demands of pods in a namespace, or in metav1.NamespaceAll.
type termLabel struct {
	namespace, key, value string
}

// termIndex finds the anti-affinity terms of bound pods by the labels of a pod that they may keep out.
// Unlike cluster.SelectorIndex it compiles no selector, since most terms are never asked about.
type termIndex struct {
	holders map[heldTerm]boundPods
	// byLabel has a term that demands no label's value under the empty key.
	byLabel map[termLabel][]heldTerm
}

func (x *termIndex) add(pod *cluster.Pod, node *Node) {
	terms := antiAffinityTerms(pod.Template)
	for i := range terms {
		term := termOf(pod, &terms[i])
		if x.holders[term] == nil {
			for _, label := range x.rarestDemand(term, pod.Template.Labels) {
				x.byLabel[label] = append(x.byLabel[label], term)
			}
		}
		addToIndex(x.holders, term, pod, node)
	}
}

func (x *termIndex) remove(pod *cluster.Pod) {
	terms := antiAffinityTerms(pod.Template)
	for i := range terms {
		delete(x.holders[termOf(pod, &terms[i])], pod)
	}
}

// rarestDemand returns labels of which a pod must have one to match the term. It picks those that the fewest terms share so far.
func (x *termIndex) rarestDemand(term heldTerm, ownLabels map[string]string) []termLabel {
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
	for _, key := range term.MatchLabelKeys {
		if value, has := ownLabels[key]; has {
			consider(key, value)
		}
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
