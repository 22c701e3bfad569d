package relocation

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tollgate.dev/tollgate/internal/core/policy"
)

// Cause says why the pod's next pod could not use a node, for a reason that the Relocation names. It is "" if
// there is none. The pod's present tolerations do not count: judging by them would move pods that come back.
func (c *Cluster) Cause(r *Relocation, s Subject, node *corev1.Node) string {
	if !r.Watches(node) || !r.Selects(c.Snapshot.Namespace(s.Pod.Namespace), s.Pod.Template.Labels) {
		return ""
	}
	next := c.preview(s)
	for _, t := range r.taintsOn(node) {
		if c.State.Rules().First(next.Template.Tolerations, &t) >= 0 {
			continue
		}
		if t.Key == corev1.TaintNodeUnschedulable {
			return fmt.Sprintf("node %s is cordoned", node.Name)
		}
		return fmt.Sprintf("node %s has the taint %s", node.Name, t.ToString())
	}
	if source, found := sendsElsewhere(next, node); found && r.Spec.When.PlacementChanged {
		return fmt.Sprintf("%s rules out node %s", source, node.Name)
	}
	return ""
}

// sendsElsewhere finds a source of Tollgate's whose selector or affinity the node does not match.
func sendsElsewhere(next *policy.Preview, node *corev1.Node) (policy.Source, bool) {
	for _, label := range next.Placement.NodeSelector {
		if value, has := node.Labels[label.Key]; (!has || value != label.Value) && slices.Contains(next.Applied, label.Source) {
			return label.Source, true
		}
	}
	for _, affinity := range next.Placement.NodeAffinity {
		if terms := affinity.RequiredDuringSchedulingIgnoredDuringExecution; terms != nil && slices.Contains(next.Applied, affinity.Source) {
			if matches, err := nodeaffinity.NewLazyErrorNodeSelector(terms).Match(node); !matches && err == nil {
				return affinity.Source, true
			}
		}
	}
	return policy.Source{}, false
}
