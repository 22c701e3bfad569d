package diagnosis

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// Groups asks every node and pool that the pod is for.
func (j *Judge) Groups(q *Question) []schedule.NodeGroup {
	if q.Target != "" {
		return j.groupsOf(q, j.eachAlone(q.nodes))
	}
	differences := slices.Clip(j.heldByGates())
	for node := range q.Ranking.Refused {
		differences = append(differences, j.State.SetOf(node))
	}
	return j.groupsOf(q, q.Check.Samples(differences...))
}

func (j *Judge) eachAlone(nodes []*schedule.Node) (samples []schedule.Sample) {
	for _, node := range nodes {
		samples = append(samples, schedule.Sample{Node: node, For: j.State.SetOf(node)})
	}
	return samples
}

func (j *Judge) groupsOf(q *Question, samples []schedule.Sample) []schedule.NodeGroup {
	var groups grouper
	for _, sample := range samples {
		groups.add(sample.For, j.FitOn(sample.Node, q))
	}
	for i := range groups.groups {
		group := &groups.groups[i]
		if label := cluster.PoolLabel(j.State.Node(group.Nodes.First()).Node); group.Nodes.Within(j.byPoolLabel()[label]) {
			group.Label = label
		}
	}
	for _, pool := range q.pools {
		fit := q.Check.FitPool(pool)
		j.blameGatesOfPool(fit.Reasons)
		groups.groups = append(groups.groups, schedule.GroupOf(pool, q.held(fit)))
	}
	for _, group := range groups.groups {
		j.DescribeTaints(group.Reasons)
	}
	return groups.sorted(j.distances(q, groups.groups))
}

type grouper struct {
	groups []schedule.NodeGroup
	index  map[string]int
}

func (g *grouper) add(nodes schedule.NodeSet, fit schedule.Fit) {
	key := groupKey(fit)
	i, ok := g.index[key]
	if !ok {
		if g.index == nil {
			g.index = map[string]int{}
		}
		i, g.index[key] = len(g.groups), len(g.groups)
		g.groups = append(g.groups, schedule.NodeGroup{Verdict: fit.Verdict, Reasons: fit.Reasons, EvictAfterSeconds: fit.EvictAfterSeconds})
	}
	group := &g.groups[i]
	group.Nodes = group.Nodes.Union(nodes)
	for j, reason := range fit.Reasons {
		if reason.Free != nil && reason.Free.Cmp(*group.Reasons[j].Free) > 0 {
			group.Reasons[j].Free = reason.Free
		}
	}
}

func groupKey(fit schedule.Fit) string {
	var key strings.Builder
	key.WriteString(string(fit.Verdict))
	if fit.EvictAfterSeconds != nil {
		key.WriteString(strconv.FormatInt(*fit.EvictAfterSeconds, 10))
	}
	for _, reason := range fit.Reasons {
		key.WriteByte(0)
		key.WriteString(reason.Message)
	}
	return key.String()
}

// sorted puts the best verdict first, then the nearest misses, then the largest groups.
func (g *grouper) sorted(distance func(*schedule.NodeGroup) int) []schedule.NodeGroup {
	slices.SortStableFunc(g.groups, func(a, b schedule.NodeGroup) int {
		return cmp.Or(
			cmp.Compare(a.Verdict.Rank(), b.Verdict.Rank()),
			cmp.Compare(distance(&a), distance(&b)),
			cmp.Compare(len(a.Reasons), len(b.Reasons)),
			cmp.Compare(b.Nodes.Len(), a.Nodes.Len()),
		)
	})
	return g.groups
}
