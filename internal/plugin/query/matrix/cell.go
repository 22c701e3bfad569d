package matrix

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// columns finds the pool of a node or a NodePool.
type columns struct {
	pools []Pool
	// nodes are those of each pool.
	nodes  []schedule.NodeSet
	ofNode map[string]*member
	ofPool map[string]*member
}

// hidden is the column of a node whose pool is not shown.
const hidden = -1

type member struct {
	column              int
	taints, dedications []corev1.Taint
}

func columnsOf(snapshot *cluster.Snapshot, pools []Pool) *columns {
	c := &columns{pools: pools, ofNode: map[string]*member{}, ofPool: map[string]*member{}}
	for _, node := range snapshot.Nodes {
		c.ofNode[node.Name] = &member{column: hidden, taints: node.Spec.Taints, dedications: dedications(snapshot, node)}
	}
	all := schedule.NewNodeSet(slices.Collect(maps.Keys(c.ofNode)))
	for i, pool := range pools {
		c.nodes = append(c.nodes, all.Named(pool.Nodes))
		for _, name := range pool.Nodes {
			c.ofNode[name].column = i
		}
		for _, grows := range snapshot.Pools() {
			if name, group := grows.Names(); slices.Contains(pool.NodePools, name) || slices.Contains(pool.AutoscalingGroups, group) {
				c.ofPool[poolName(name, group)] = &member{column: i, taints: grows.Taints}
			}
		}
	}
	return c
}

// cells cuts explain's groups, which span the cluster, along the pools.
func (c *columns) cells(groups []schedule.NodeGroup) []Cell {
	cells := make([]Cell, len(c.pools))
	for _, whole := range groups {
		like := Group{
			Verdict: whole.Verdict, NodePool: whole.NodePool, AutoscalingGroup: whole.AutoscalingGroup,
			Reasons: withoutFree(whole.Reasons), EvictAfterSeconds: whole.EvictAfterSeconds,
		}
		if m, shown := c.ofPool[like.Pool()]; shown {
			part := like
			part.noteTaints(m.taints)
			cells[m.column].Groups = append(cells[m.column].Groups, part)
		}
		for i := range cells {
			if nodes := whole.Nodes.Intersect(c.nodes[i]); !nodes.Empty() {
				cells[i].Groups = append(cells[i].Groups, c.partOn(like, nodes))
			}
		}
	}
	for i := range cells {
		cells[i].conclude(&c.pools[i])
	}
	return cells
}

func (c *columns) partOn(part Group, nodes schedule.NodeSet) Group {
	part.NodeCount, part.FirstNodes = nodes.Len(), nodes.FirstNames(maxNamedNodes)
	if part.EvictAfterSeconds != nil {
		for name := range nodes.All() {
			part.noteTaints(c.ofNode[name].taints)
		}
	}
	return part
}

// withoutFree drops the free amounts, which are the most of any node in the cluster and not in the pool.
func withoutFree(reasons []schedule.Reason) []schedule.Reason {
	reasons = slices.Clone(reasons)
	for i := range reasons {
		reasons[i].Free = nil
	}
	return reasons
}

func (c *Cell) conclude(pool *Pool) {
	c.Pool = pool.Name
	for _, group := range c.Groups {
		if group.Verdict != schedule.Blocked {
			c.OpenNodes += group.NodeCount
		}
		if after := group.EvictAfterSeconds; after != nil && (c.EvictAfterSeconds == nil || *after < *c.EvictAfterSeconds) {
			c.EvictAfterSeconds = after
		}
	}
	has := func(verdict schedule.Verdict) bool {
		return slices.ContainsFunc(c.Groups, func(g Group) bool { return g.Verdict == verdict })
	}
	switch {
	case c.OpenNodes == 0 && has(schedule.Provisionable):
		c.Verdict = Provisionable
	case c.OpenNodes == 0:
		c.Verdict = Blocked
	case c.OpenNodes < len(pool.Nodes):
		c.Verdict = Partly
	case has(schedule.Fits):
		c.Verdict = Fits
	default:
		c.Verdict = Avoided
	}
}

// Why sums up the groups' reasons: evictions first, then those of the most nodes. When some reasons block
// every node, it leaves out those that block only a few.
func (c *Cell) Why() []schedule.Reason {
	var evictions, reasons []schedule.Reason
	nodes, ofNodePool, total := map[string]int{}, map[string]bool{}, 0
	for _, group := range c.Groups {
		if why := group.Eviction(); why != "" && !slices.ContainsFunc(evictions, func(r schedule.Reason) bool { return r.Message == why }) {
			evictions = append(evictions, schedule.Reason{Type: schedule.ReasonTaint, Message: why})
		}
		if c.Verdict == Fits || group.Pool() != "" && c.Verdict != Blocked {
			continue
		}
		total += group.NodeCount
		for _, reason := range group.Reasons {
			if _, seen := nodes[reason.Message]; !seen {
				reasons = append(reasons, reason)
			}
			nodes[reason.Message] += group.NodeCount
			ofNodePool[reason.Message] = ofNodePool[reason.Message] || group.Pool() != ""
		}
	}
	// A taint does not matter on a node that the pod does not even select.
	rank := func(r schedule.Reason) int {
		if r.Type == schedule.ReasonNodeSelector || r.Type == schedule.ReasonNodeAffinity {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(reasons, func(a, b schedule.Reason) int { return cmp.Or(nodes[b.Message]-nodes[a.Message], rank(a)-rank(b)) })
	if c.OpenNodes == 0 && len(reasons) > 0 && nodes[reasons[0].Message] == total {
		reasons = slices.DeleteFunc(reasons, func(r schedule.Reason) bool { return nodes[r.Message] < total && !ofNodePool[r.Message] })
	}
	return append(evictions, reasons...)
}
