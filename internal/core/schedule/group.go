package schedule

import (
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
)

// NodeGroup is a set of nodes that give the same answer for the same reasons.
type NodeGroup struct {
	// Nodes names the nodes. It is empty for nodes that are yet to be added.
	Nodes NodeSet `json:"nodes"`
	// NodePool names the Karpenter NodePool, if the group stands for the nodes that it could add.
	NodePool string `json:"nodePool,omitempty"`
	// AutoscalingGroup is the same for a node group of eksctl or Cluster API.
	AutoscalingGroup string `json:"autoscalingGroup,omitempty"`
	// Verdict says whether the pod could go there.
	Verdict Verdict `json:"verdict"`
	// Reasons has everything that keeps the pod off. For a resource, `free` is the most that any of the nodes has.
	Reasons []Reason `json:"reasons"`
	// EvictAfterSeconds is how long the pod could stay before a NoExecute taint evicts it.
	EvictAfterSeconds *int64 `json:"evictAfterSeconds,omitempty"`
	// Label is a pool label, such as `pool=spot`, that all of the nodes have.
	Label string `json:"label,omitempty"`

	// Pool is the one that NodePool or AutoscalingGroup names, and Doubts are those of its Fit.
	Pool   *cluster.NodePool `json:"-"`
	Doubts []string          `json:"-"`
}

// GroupOf returns the answer for a pool's new nodes.
func GroupOf(pool *cluster.NodePool, fit Fit) NodeGroup {
	g := NodeGroup{Verdict: fit.Verdict, Reasons: fit.Reasons, EvictAfterSeconds: fit.EvictAfterSeconds, Pool: pool, Doubts: fit.Doubts}
	g.NodePool, g.AutoscalingGroup = pool.Names()
	return g
}

// PoolGaps says what the Provisionable verdicts among the groups take for granted, and names their Doubts.
func PoolGaps(groups ...NodeGroup) gap.List {
	return append(CloudGaps(groups...), DoubtGaps(groups...)...)
}

// CloudGaps is the part of PoolGaps that is the same for every pod.
func CloudGaps(groups ...NodeGroup) (gaps gap.List) {
	for _, g := range groups {
		switch {
		case g.Verdict != Provisionable:
		case g.Pool.Group == nil:
			gaps = append(gaps, gap.Unmodelled("whether the cloud has a machine to spare for a NodePool, and its NodeClass can launch it"))
		default:
			gaps = append(gaps,
				gap.Unmodelled("whether cluster-autoscaler manages a node group, and the cloud has a machine to spare for it"))
		}
	}
	return gaps.Sorted()
}

// DoubtGaps is the rest. It names each doubt once, with its pools.
func DoubtGaps(groups ...NodeGroup) (gaps gap.List) {
	pools := map[string][]string{}
	for _, g := range groups {
		if g.Verdict == Provisionable {
			for _, doubt := range g.Doubts {
				pools[doubt] = append(pools[doubt], g.Pool.String())
			}
		}
	}
	for doubt, names := range pools {
		gaps = append(gaps, gap.Unmodelled("for %s: %s", strings.Join(names, ", "), doubt))
	}
	return gaps.Sorted()
}
