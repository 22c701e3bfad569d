package whatif

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// strandsMember reports whether an ordinal that had no node loses the last one that its claims allow.
func (c *comparison) strandsMember(w, was *cluster.Workload) bool {
	return slices.ContainsFunc(was.Members(c.before.Storage), func(m cluster.Member) bool {
		return m.Pod == nil && !c.hasEligibleNode(w, m.Name) && c.before.hasEligibleNode(was, m.Name)
	})
}

// noLongerFits reports whether a pod's node, even if it were empty, would no longer take the pod's successor.
func (c *comparison) noLongerFits(w, was *cluster.Workload, pod *cluster.Pod, resized bool) bool {
	now, then := c.model.State.Node(pod.Node), c.before.model.State.Node(pod.Node)
	return (resized || c.redefined[pod.Node]) && !c.takes(w, pod.Name)(now) && c.before.takes(was, pod.Name)(then)
}

// takes returns a test of whether a node could ever run the workload's next pod. That pod has the
// claims of the named member, unless the name is empty.
func (s *indexedCluster) takes(w *cluster.Workload, member string) func(*schedule.Node) bool {
	next := s.nextPod(w)
	candidate, template := next.Rules.Candidate, *next.Rules.Template
	if template.Volumes = next.Template.Volumes; member != "" {
		template = w.WithClaims(template, member)
	}
	check := next.Rules
	if len(template.Volumes) > 0 {
		candidate.Template, candidate.Replaces = &template, w.Pods
		check = s.model.State.Check(candidate)
	}
	// Pods come and go, so each node is asked as if it were empty.
	return func(node *schedule.Node) bool {
		return next.MayUse(node) && schedule.HasSpreadKeys(&next.Template, node) && check.Feasible(s.emptied(node))
	}
}

// emptied returns a node without its pods.
func (s *indexedCluster) emptied(node *schedule.Node) *schedule.Node {
	if s.empty == nil {
		s.empty = map[*corev1.Node]*schedule.Node{}
	}
	if s.empty[node.Node] == nil {
		s.empty[node.Node] = schedule.NewNode(node.Node)
	}
	return s.empty[node.Node]
}

// elsewhere returns where one more pod would go or, if each has its own claims, the worst place of those given.
func (c *comparison) elsewhere(w *cluster.Workload, pods []*cluster.Pod) Replacement {
	if len(w.ClaimTemplates) == 0 && !w.GivesClaimsByHand() {
		pods = []*cluster.Pod{nil}
	}
	worst := Placed
	for _, pod := range pods {
		switch node, pool := c.model.Try(c.model.Workload(w.Ref), pod); {
		case pool != nil:
			worst = Provisionable
		case node == nil:
			return Pending
		}
	}
	return worst
}
