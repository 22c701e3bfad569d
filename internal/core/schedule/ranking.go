package schedule

import (
	"cmp"
	"slices"
)

// ranking keeps the nodes in the order in which a pod without preferences would take them, so that choosing one
// need not look at all. It is made when it is first needed, and brought up to date each time.
type ranking struct {
	// byTaints holds the nodes of each Node.taintSet, the best first. They are indexes in nodes, since moving
	// thousands of pointers is slow while the collector runs.
	byTaints [][]int32
	nodes    []*Node
	changed  []*Node
}

// rank is what a node was last filed under. Its taintSet is 0 if the node is not filed.
type rank struct {
	taintSet, pods int
	utilization    float64
	index          int32
}

func (r *ranking) compare(i, j int32) int {
	a, b := r.nodes[i], r.nodes[j]
	if order := cmp.Or(cmp.Compare(a.rank.utilization, b.rank.utilization), a.rank.pods-b.rank.pods); order != 0 {
		return order
	}
	return cmp.Compare(a.Name, b.Name)
}

// touch notes that a node or its pods have changed.
func (r *ranking) touch(node *Node) {
	if r.byTaints != nil && !node.rankIsStale {
		node.rankIsStale, r.changed = true, append(r.changed, node)
	}
}

// ranked returns the nodes by their taints, the best of each first.
func (s *State) ranked() [][]int32 {
	r := &s.ranking
	isNew := r.byTaints == nil
	r.byTaints = append(r.byTaints, make([][]int32, len(s.taintSets)+1-len(r.byTaints))...)
	if isNew {
		for _, node := range s.nodes {
			node.rank = s.rankOf(node)
			r.byTaints[node.taintSet] = append(r.byTaints[node.taintSet], node.rank.index)
		}
		for _, nodes := range r.byTaints {
			slices.SortFunc(nodes, r.compare)
		}
	}
	// A removed node is touched before any that takes its name, so no two that are filed compare as equal.
	for _, node := range r.changed {
		now := s.rankOf(node)
		if node.rankIsStale = false; now == node.rank {
			continue
		}
		if nodes := &r.byTaints[node.rank.taintSet]; node.rank.taintSet > 0 {
			i, _ := slices.BinarySearchFunc(*nodes, node.rank.index, r.compare)
			*nodes = slices.Delete(*nodes, i, i+1)
		}
		node.rank = now
		if nodes := &r.byTaints[now.taintSet]; now.taintSet > 0 {
			i, _ := slices.BinarySearchFunc(*nodes, now.index, r.compare)
			*nodes = slices.Insert(*nodes, i, now.index)
		}
	}
	r.changed = r.changed[:0]
	return r.byTaints
}

func (s *State) rankOf(node *Node) rank {
	if s.byName[node.Name] != node {
		return rank{}
	}
	r, index := &s.ranking, node.rank.index
	if node.rank.taintSet == 0 {
		index, r.nodes = int32(len(r.nodes)), append(r.nodes, node)
	}
	return rank{node.taintSet, len(node.Pods), node.Utilization(), index}
}

// chooseByRank is ChooseAmong for all nodes. It gives up, and reports false, if that takes more than so many looks.
func (c *Check) chooseByRank(looks int) (best *Node, sure bool) {
	scorer := c.scorer()
	var bestScore score
	wins := func(node *Node, s score) bool {
		return best == nil || s.beats(bestScore) || s == bestScore && node.Name < best.Name
	}
	groups := c.state.ranked()
	nodes := c.state.ranking.nodes
	for _, group := range groups {
		if len(group) == 0 || !c.Tolerates(nodes[group[0]]) {
			continue
		}
		for _, i := range group {
			node := nodes[i]
			s := scorer.score(node)
			hope := s
			if hope.preference = scorer.highest; !wins(node, hope) {
				// Nor can any after it.
				break
			}
			if looks--; looks < 0 {
				return nil, false
			}
			if wins(node, s) && c.Feasible(node) {
				best, bestScore = node, s
			}
		}
	}
	return best, true
}
