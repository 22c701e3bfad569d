package diagnosis

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// virtual reports whether a node stands for a container service, and so runs not even a DaemonSet's pod that asks for nothing.
func virtual(node *corev1.Node) (deadlock.Unfit, bool) {
	return deadlock.NeverRuns(node, &cluster.Template{})
}

func isVirtual(node *corev1.Node) bool {
	_, is := virtual(node)
	return is
}

// leaveOutVirtualNodes gives a DaemonSet that makes pods for such nodes the affinity that stops it, and reports whether it did.
func (j *Judge) leaveOutVirtualNodes(d *Diagnosis) bool {
	q := d.Question
	if q.Workload.Role() != cluster.Daemon || !j.hasVirtualNodes() {
		return false
	}
	var why string
	var avoid []corev1.NodeSelectorRequirement
	var nodes []*schedule.Node
	for _, node := range q.nodes {
		unfit, is := virtual(node.Node)
		if !is || unfit.Avoid == nil || q.Pod == nil && !q.Check.Eligible(node) || j.takes(node, q) {
			continue
		}
		why, nodes = unfit.Why, append(nodes, node)
		if !slices.ContainsFunc(avoid, func(r corev1.NodeSelectorRequirement) bool { return r.Key == unfit.Avoid.Key }) {
			avoid = append(avoid, *unfit.Avoid)
		}
	}
	if len(nodes) == 0 {
		return false
	}
	fix := &Fix{Patch: Patch{Affinity: &corev1.Affinity{NodeAffinity: narrowed(&q.Workload.Template, avoid)}}}
	trial := j.NextPod(fix.Patch.Apply(q.Workload))
	for _, node := range nodes {
		if !trial.Check.Eligible(node) {
			fix.LeavesOut = append(fix.LeavesOut, node.Name)
		}
	}
	if len(fix.LeavesOut) == 0 {
		return false
	}
	d.Fix = fix
	d.Advice = []string{"The DaemonSet makes pods that stay Pending for ever, since " + why + ". Leave such nodes out by affinity."}
	if d.Stranded() {
		d.NearestMiss = &d.NodeGroups[0]
	}
	return true
}

// narrowed returns a template's node affinity, with some requirements added to each of its terms.
func narrowed(t *cluster.Template, requirements []corev1.NodeSelectorRequirement) *corev1.NodeAffinity {
	affinity := &corev1.NodeAffinity{}
	if t.NodeAffinity != nil {
		affinity = t.NodeAffinity.DeepCopy()
	}
	required := &affinity.RequiredDuringSchedulingIgnoredDuringExecution
	if *required == nil {
		*required = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}}
	}
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, requirements...)
	}
	return affinity
}
