package policy

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// Confinement is what enforced policies demand of a node. A pod that names its node skips the
// scheduler, so it is checked against this instead of being given a selector.
type Confinement []demand

type demand struct {
	source   Source
	selector map[string]string
	terms    []corev1.NodeSelectorTerm
	required nodeaffinity.RequiredNodeAffinity
}

func confinement(enforced []*layer) Confinement {
	var demands Confinement
	var decided []string
	for _, l := range enforced {
		selector := maps.Clone(l.nodeSelector)
		maps.DeleteFunc(selector, func(key, _ string) bool { return slices.Contains(decided, key) })
		decided = slices.AppendSeq(decided, maps.Keys(selector))
		if len(selector) > 0 || len(requiredTerms(l.nodeAffinity)) > 0 {
			demands = append(demands, demand{
				l.source, selector, requiredTerms(l.nodeAffinity),
				nodeaffinity.NewRequiredNodeAffinity(selector, &corev1.Affinity{NodeAffinity: l.nodeAffinity}),
			})
		}
	}
	return demands
}

// Escapes reports whether healing would open a node to a pod that enforced policies keep it from.
func (s *Set) Escapes(pod *cluster.Template, healed *Decision, node *corev1.Node) bool {
	open := func(t *cluster.Template) bool {
		return len(s.settings.Untolerated(node.Spec.Taints, t.Tolerations, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)) == 0
	}
	if open(pod) || !open(&healed.Template) || healed.Confinement.Refusal(node.Name, node) == "" {
		return false
	}
	selected, _ := nodeaffinity.NewRequiredNodeAffinity(pod.NodeSelector, &corev1.Affinity{NodeAffinity: pod.NodeAffinity}).Match(node)
	return selected
}

// Refusal returns why a pod may not name this node, or "" if it may. A nil node does not exist, and
// could join later with any labels.
func (c Confinement) Refusal(nodeName string, node *corev1.Node) string {
	for _, demand := range c {
		if node == nil {
			return fmt.Sprintf("nodeName %s is no known node, and %s confines this pod to some nodes; remove nodeName",
				nodeName, demand.source)
		}
		// Policies are validated, so their terms parse.
		if ok, _ := demand.required.Match(node); !ok {
			return fmt.Sprintf("nodeName %s is outside the nodes that %s selects; remove nodeName, or name one of those",
				nodeName, demand.source)
		}
	}
	return ""
}
