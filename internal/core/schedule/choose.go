package schedule

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Choose returns a node that the scheduler would be likely to pick, or nil if none is feasible. It is a
// guess, since the real one blends more scores and breaks ties at random: the fewest avoided taints, then
// the most preferred affinity, then the most room, then the first name.
func (c *Check) Choose() *Node {
	// A look at a ranked node costs as much as several in a scan, and a few nodes are not worth ranking.
	const costlier, few = 4, 64
	nodes := c.Shortlist()
	if len(nodes) > few {
		if node, sure := c.chooseByRank(len(nodes) / costlier); sure {
			return node
		}
	}
	return c.ChooseAmong(nodes)
}

// ChooseAmong is Choose for some of the nodes.
func (c *Check) ChooseAmong(nodes []*Node) *Node {
	scorer := c.scorer()
	var best *Node
	var bestScore score
	for _, node := range nodes {
		s := scorer.score(node)
		// Few nodes beat the best so far, and the score costs less than the filters.
		if (best == nil || s.beats(bestScore)) && c.Feasible(node) {
			best, bestScore = node, s
		}
	}
	return best
}

// scorer scores nodes for one pod.
type scorer struct {
	check     *Check
	preferred *nodeaffinity.PreferredSchedulingTerms
	// highest is a preference that no node exceeds.
	highest int64
}

func (c *Check) scorer() scorer {
	s := scorer{check: c}
	if a := c.Template.NodeAffinity; a != nil && len(a.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
		// Terms that do not parse prefer nothing.
		s.preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(a.PreferredDuringSchedulingIgnoredDuringExecution)
		for _, term := range a.PreferredDuringSchedulingIgnoredDuringExecution {
			s.highest += max(int64(term.Weight), 0)
		}
	}
	return s
}

func (r *scorer) score(node *Node) score {
	s := score{utilization: node.Utilization(), pods: len(node.Pods)}
	if c := r.check; node.avoidable {
		s.avoided = len(c.state.rules.Untolerated(node.Spec.Taints, c.Template.Tolerations, corev1.TaintEffectPreferNoSchedule))
	}
	if r.preferred != nil {
		s.preference = r.preferred.Score(node.Node)
	}
	return s
}

type score struct {
	avoided     int
	preference  int64
	utilization float64
	pods        int
}

func (s score) beats(other score) bool {
	return cmp.Or(
		cmp.Compare(s.avoided, other.avoided),
		cmp.Compare(other.preference, s.preference),
		cmp.Compare(s.utilization, other.utilization),
		cmp.Compare(s.pods, other.pods),
	) < 0
}
