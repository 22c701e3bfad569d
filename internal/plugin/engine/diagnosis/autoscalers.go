package diagnosis

import (
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// IsAutoscaler reports whether a workload is cluster-autoscaler. KubeRay's samples have names like raycluster-autoscaler.
func IsAutoscaler(w *cluster.Workload) bool {
	return w.Custom == nil && strings.Contains("-"+w.Name, "-cluster-autoscaler")
}

// IsCountedOn reports whether only startup taints keep the pod off one of the nodes. Karpenter takes such a node to be on
// its way, and buys no other for the pod.
func (j *Judge) IsCountedOn(g *schedule.NodeGroup) bool {
	return g.Verdict == schedule.Blocked && g.Nodes.Any(func(name string) bool {
		return slices.ContainsFunc(j.Snapshot.NodePools, func(pool *cluster.NodePool) bool {
			return !slices.ContainsFunc(g.Reasons, func(r schedule.Reason) bool {
				return r.Taint == nil || !deadlock.CountsOn(pool, j.State.Node(name).Node, r.Taint)
			})
		})
	})
}
