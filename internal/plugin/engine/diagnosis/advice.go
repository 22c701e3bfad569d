package diagnosis

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
)

const (
	controlPlaneTaint = "node-role.kubernetes.io/control-plane"
	masterTaint       = "node-role.kubernetes.io/master"
)

// adviseDaemon speaks of the taints that a source covers without reaching the DaemonSet's template.
func (j *Judge) adviseDaemon(groups []schedule.NodeGroup, leftOut []policy.Toleration) []string {
	tolerations := make([]corev1.Toleration, len(leftOut))
	for i, t := range leftOut {
		tolerations[i] = t.Toleration
	}
	var advice []string
	advised := map[policy.Source]bool{}
	for _, group := range groups {
		for _, reason := range group.Reasons {
			if reason.Taint == nil || group.Verdict != schedule.Blocked {
				continue
			}
			i := j.Policies.Settings().First(tolerations, reason.Taint)
			if i < 0 {
				continue
			}
			source := leftOut[i].Source
			remedy := map[policy.SourceKind]string{
				policy.FromPolicy:              "Set daemonSets: true in that policy.",
				policy.FromNamespaceAnnotation: "Put the annotation on the template, or use a policy with daemonSets: true.",
			}[source.Kind]
			if remedy != "" && !advised[source] {
				advised[source] = true
				advice = append(advice, fmt.Sprintf("Other pods would tolerate %s (%s), but a DaemonSet picks nodes by its template. %s",
					reason.Taint.ToString(), source, remedy))
			}
		}
	}
	return advice
}

// adviseSelector speaks to a pod that selects no node and no pool.
func (j *Judge) adviseSelector(d *Diagnosis) []string {
	everywhere := func(objects func(schedule.Reason) bool) bool {
		return len(d.NodeGroups) > 0 &&
			!slices.ContainsFunc(d.NodeGroups, func(g schedule.NodeGroup) bool { return !slices.ContainsFunc(g.Reasons, objects) })
	}
	var advice []string
	selector := d.Question.Check.Template.NodeSelector
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		if everywhere(func(r schedule.Reason) bool { return r.Type == schedule.ReasonNodeSelector && r.Label == key }) {
			advice = append(advice, fmt.Sprintf("No node has the label %s=%s. Add such a node, or correct the nodeSelector.%s",
				key, selector[key], j.valuesOf(key)))
		}
	}
	unselected := func(r schedule.Reason) bool {
		return r.Type == schedule.ReasonNodeSelector || r.Type == schedule.ReasonNodeAffinity
	}
	if advice == nil && everywhere(unselected) {
		return []string{"No node has all the labels that the pod asks for. Add such a node, or ask for less."}
	}
	return advice
}

// valuesOf returns a sentence with the values that the nodes have for a label, or "" if none has it.
func (j *Judge) valuesOf(key string) string {
	if _, known := j.labelValues[key]; !known {
		values := sets.New[string]()
		for _, node := range j.Snapshot.Nodes {
			if value, has := node.Labels[key]; has {
				values.Insert(value)
			}
		}
		const most = 8
		list := sets.List(values)
		if len(list) > most {
			list = append(list[:most], fmt.Sprintf("and %d more", len(list)-most))
		}
		if j.labelValues[key] = ""; len(list) > 0 {
			j.labelValues[key] = " The nodes have these values: " + strings.Join(list, ", ") + "."
		}
	}
	return j.labelValues[key]
}

// advise speaks to a pod that has nowhere to go.
func (j *Judge) advise(q *Question) []string {
	t, nodes := q.Check.Template, j.Snapshot.Nodes
	isWorker := func(node *corev1.Node) bool {
		return !slices.ContainsFunc(j.Policies.Settings().Untolerated(node.Spec.Taints, t.Tolerations, corev1.TaintEffectNoSchedule),
			func(t corev1.Taint) bool { return t.Key == controlPlaneTaint })
	}
	switch {
	case len(nodes) == 0 && j.Snapshot.KnowsNodes():
		return []string{"The cluster has no nodes."}
	case len(nodes) == 0:
		return nil
	case q.Target != "" && len(q.nodes) == 0:
		return []string{fmt.Sprintf("It was made for node %s, which is gone. The DaemonSet controller deletes such a pod.", q.Target)}
	case t.NodeName != "" && j.State.Node(t.NodeName) == nil:
		return []string{fmt.Sprintf("There is no node %s. Correct nodeName, or remove it and let the scheduler choose.", t.NodeName)}
	case !slices.ContainsFunc(nodes, isWorker):
		return []string{
			"There are no worker nodes: every node has the control-plane taint. Join a worker, if this cluster matters.",
			"Or open the control plane to all pods: kubectl taint nodes --all " + controlPlaneTaint + "-",
			"Or let in this workload alone, with a toleration for that taint.",
		}
	default:
		return nil
	}
}
