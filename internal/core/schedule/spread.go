package schedule

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// This file mirrors pkg/scheduler/framework/plugins/podtopologyspread/filtering.go.

// spread is a DoNotSchedule constraint, with the count of its pods in each domain.
type spread struct {
	corev1.TopologySpreadConstraint
	counts map[string]int
	// most is the highest count at which a domain may still take the candidate.
	most int
}

func isHard(constraint corev1.TopologySpreadConstraint) bool {
	return constraint.WhenUnsatisfiable == corev1.DoNotSchedule
}

// HasSpreadKeys reports whether a node has the label of each constraint that the pod must keep to.
func HasSpreadKeys(t *cluster.Template, node *Node) bool {
	return t.NodeName != "" || !slices.ContainsFunc(t.TopologySpread, func(constraint corev1.TopologySpreadConstraint) bool {
		_, labelled := node.Labels[constraint.TopologyKey]
		return isHard(constraint) && !labelled
	})
}

func (c *Check) countSpreads() []spread {
	var spreads []spread
	for _, constraint := range c.Template.TopologySpread {
		if isHard(constraint) {
			spreads = append(spreads, spread{TopologySpreadConstraint: constraint, counts: map[string]int{}})
		}
	}
	for i := range spreads {
		s := &spreads[i]
		selector := withOwnLabels(podSelector(s.LabelSelector), s.MatchLabelKeys, selection.In, c.Template.Labels)
		for node, pods := range c.countSelected(selector) {
			if c.counts(node, s, spreads) {
				s.counts[node.Labels[s.TopologyKey]] += pods
			}
		}
		c.addEmptyDomains(s, spreads)

		s.most = int(s.MaxSkew)
		if len(s.counts) > 0 && len(s.counts) >= int(ptr.Deref(s.MinDomains, 1)) {
			s.most += slices.Min(slices.Collect(maps.Values(s.counts)))
		}
		if selector.Matches(labels.Set(c.Template.Labels)) {
			s.most--
		}
	}
	return spreads
}

// addEmptyDomains adds those that take part and have no such pod. Of hostnames, which are many and which no pool
// shares, it adds only as many as decide the lowest count.
func (c *Check) addEmptyDomains(s *spread, all []spread) {
	counts := func(node *Node) bool { return c.counts(node, s, all) }
	if s.TopologyKey != corev1.LabelHostname {
		for value, nodes := range c.state.domains(s.TopologyKey) {
			if s.counts[value] == 0 && slices.ContainsFunc(nodes, counts) {
				s.counts[value] = 0
			}
		}
		return
	}
	nodes := c.state.nodes
	if s.honoursAffinity() {
		nodes = c.Shortlist()
	}
	enough := max(len(s.counts)+1, int(ptr.Deref(s.MinDomains, 1)))
	for i := 0; i < len(nodes) && len(s.counts) < enough; i++ {
		if counts(nodes[i]) {
			s.counts[nodes[i].Labels[s.TopologyKey]] += 0
		}
	}
}

func (s *spread) honoursAffinity() bool {
	return ptr.Deref(s.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor
}

// over returns the domains that have more pods than a limit.
func (s *spread) over(limit int) (values []string) {
	for value, count := range s.counts {
		if count > limit {
			values = append(values, value)
		}
	}
	return values
}

// countSelected counts, by node, the pods of the candidate's namespace that a constraint's selector matches.
func (c *Check) countSelected(selector labels.Selector) map[*Node]int {
	if selector.Empty() {
		return nil
	}
	counts := map[*Node]int{}
	for pod, node := range c.state.selected(c.Namespace, selector) {
		if !pod.Terminating && !c.replaced[pod] {
			counts[node]++
		}
	}
	return counts
}

// counts reports whether a node's domain takes part in a constraint. By default one that the pod does
// not select stays out, but one whose taints it does not tolerate takes part.
func (c *Check) counts(node *Node, s *spread, all []spread) bool {
	for i := range all {
		if _, ok := node.Labels[all[i].TopologyKey]; !ok {
			return false
		}
	}
	if s.honoursAffinity() && !c.Selects(node) {
		return false
	}
	return ptr.Deref(s.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyIgnore ||
		c.tolerates(node.Spec.Taints, nil, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)
}

func (c *Check) topologySpread(node *Node, why *evidence) bool {
	ok := true
	for i := range c.spreads {
		s := &c.spreads[i]
		value, labelled := node.Labels[s.TopologyKey]
		// A DaemonSet's pod is tied to its node, so by default only that node's domain takes part.
		alone := c.Daemon != nil && s.honoursAffinity()
		if labelled && (alone || s.counts[value] <= s.most) {
			continue
		}
		ok = why.against(func() Reason {
			message := fmt.Sprintf("topology spread: one more pod in its %s would exceed maxSkew %d", s.TopologyKey, s.MaxSkew)
			if !labelled {
				message = "topology spread: lacks the topology label " + s.TopologyKey
			}
			return Reason{Type: ReasonTopologySpread, Label: s.TopologyKey, Message: message}
		})
	}
	return ok
}
