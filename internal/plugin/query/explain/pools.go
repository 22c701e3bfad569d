package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// blockPoolsBehindStuckNode corrects an answer that counts on a new node, while Karpenter counts on one that is stuck.
func (e *Explainer) blockPoolsBehindStuckNode(result *Workload) {
	i := slices.IndexFunc(result.NodeGroups, func(g schedule.NodeGroup) bool { return isStuck(g) && e.judge.IsCountedOn(&g) })
	if i < 0 || result.Kind == cluster.KindDaemonSet || !slices.ContainsFunc(result.NodeGroups, isProvisionable) {
		return
	}
	stuck := result.NodeGroups[i]
	for i := range result.NodeGroups {
		if group := &result.NodeGroups[i]; isProvisionable(*group) && group.Pool.Group == nil {
			group.Verdict = schedule.Blocked
			group.Reasons = append(group.Reasons, schedule.Reason{
				Type: stuck.Reasons[0].Type, Taint: stuck.Reasons[0].Taint, Gate: stuck.Reasons[0].Gate, Stuck: true,
				Message: "Karpenter counts on the stuck node " + stuck.Nodes.First() + ", and buys no other",
			})
		}
	}
	result.NearestMiss = &stuck
	result.reconsider()
	if !result.Stranded() {
		result.NearestMiss = nil
		return
	}
	result.Advice = append(result.Advice, "Mend or delete the stuck node. To see what holds it: "+
		disruption.ShellLine("kubectl", "tollgate", "explain", "node/"+stuck.Nodes.First()))
}

func isStuck(g schedule.NodeGroup) bool {
	return slices.ContainsFunc(g.Reasons, func(r schedule.Reason) bool { return r.Stuck })
}

func isProvisionable(g schedule.NodeGroup) bool { return g.Verdict == schedule.Provisionable }

// addGatesOfPools speaks of the gates that a pool's new node must pass before it takes the pod.
func (e *Explainer) addGatesOfPools(result *Workload, t *cluster.Template) {
	for _, group := range result.NodeGroups {
		if !isProvisionable(group) {
			continue
		}
		undeclared := deadlock.UndeclaredGates(e.snapshot, e.judge.Gates, group.Pool)
		taints := deadlock.NextNode(e.snapshot, e.judge.Gates, group.Pool).Spec.Taints
		taints = e.policies.Settings().Untolerated(taints, t.Tolerations, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)
		for _, held := range taints {
			g := e.judge.GateOf(held)
			if g == nil {
				continue
			}
			result.Notes = append(result.Notes,
				fmt.Sprintf("A new node of %s takes the pod once NodeGate %s releases it.", group.Pool, g.Name))
			result.NotChecked = append(result.NotChecked, diagnosis.GateGap(g, group.Pool))
			if slices.Contains(undeclared, g) && result.Kind != cluster.KindDaemonSet {
				result.Warnings = append(result.Warnings, fmt.Sprintf("NodePool %s does not declare the taint of NodeGate %s, so Karpenter "+
					"buys node after node for this pod. Add %s to the pool's startupTaints.", group.NodePool, g.Name, g.Taint.ToString()))
			}
		}
	}
}
