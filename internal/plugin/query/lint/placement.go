package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/taint"
)

func placementRules() []Rule {
	return []Rule{
		{Name: "eviction-loop", Severity: Error, NeedsNodes: true, workload: evictionLoop,
			Summary: "Pods are made, evicted and made again, for ever."},
		{Name: "evicted-pod", Severity: Warning, NeedsNodes: true, workload: evictedPod,
			Summary: "A bare pod can land on a node that will evict it."},
		{Name: "nowhere-to-go", Severity: Warning, NeedsNodes: true, workload: nowhereToGo,
			Summary: "No node or pool would take the workload's pods."},
		{Name: "too-many-replicas", Severity: Warning, NeedsNodes: true, workload: tooManyReplicas,
			Summary: "Some of the workload's replicas fit, but not all."},
		{Name: "idle-daemonset", Severity: Info, NeedsNodes: true, workload: idleDaemonSet,
			Summary: "A DaemonSet selects no node."},
		{Name: daemonSetCoverage, Severity: Warning, NeedsNodes: true, workload: coverage,
			Summary: "Taints keep a DaemonSet off nodes or pools that it selects."},
		{Name: "daemonset-escapes-policy", Severity: Warning, workload: escapesPolicy,
			Summary: "A DaemonSet is not held to the selector or affinity of an enforced policy."},
		{Name: "daemonset-overreach", Severity: Warning, NeedsNodes: true, workload: overreach,
			Summary: "A DaemonSet makes pods for nodes that can never run them."},
		{Name: "tolerated-not-selected", Severity: Warning, NeedsNodes: true, workload: notSelected,
			Summary: "A workload tolerates a dedicated pool, but can land elsewhere."},
	}
}

func evictionLoop(p *pass, w *workload) {
	if field, key, cause, remedy := p.eviction(w); cause != "" && w.Kind != cluster.KindPod {
		p.report(w.subject, field, "%s and replaced, in a loop; %s", cause, remedy).About = []string{key}
	}
}

func evictedPod(p *pass, w *workload) {
	if w.Kind != cluster.KindPod {
		return
	}
	if field, key, cause, remedy := p.eviction(w); cause != "" {
		p.report(w.subject, field, "%s, and nothing replaces it; %s", cause, remedy).About = []string{key}
	}
}

// eviction finds a node that would take the workload's pod and then throw it out.
func (p *pass) eviction(w *workload) (field, key, cause, remedy string) {
	if w.check == nil {
		return "", "", "", ""
	}
	tolerations := w.preview.Template.Tolerations
	if taints := p.evictingOnNamedNode(w); len(taints) > 0 {
		return w.root + "spec.nodeName", taints[0].Key,
			fmt.Sprintf("node %s has the untolerated taint %s, so a pod is deleted at once", w.Template.NodeName, taints[0].ToString()),
			"tolerate the taint, or use a nodeSelector"
	}
	for _, group := range p.nodes.lasting {
		if group.Effect != corev1.TaintEffectNoExecute {
			continue
		}
		first := p.Settings.First(tolerations, &group.Taint)
		if first < 0 || tolerations[first].TolerationSeconds == nil {
			continue
		}
		if i := slices.IndexFunc(group.nodes, w.mayRunOn); i >= 0 {
			return w.fieldOf(tolerations[first]), group.Key,
				fmt.Sprintf("the taint %s stays on node %s, so a pod there is evicted after %s",
					group.ToString(), group.nodes[i].Name, formatStay(&tolerations[first])),
				"remove tolerationSeconds, or keep the pod off such nodes"
		}
	}
	return "", "", "", ""
}

// evictingOnNamedNode returns the untolerated NoExecute taints of the node in the workload's nodeName.
func (p *pass) evictingOnNamedNode(w *workload) []corev1.Taint {
	node := p.nodes.state.Node(w.Template.NodeName)
	if node == nil || w.Role() != cluster.Ordinary {
		return nil
	}
	return p.Settings.Untolerated(node.Spec.Taints, w.preview.Template.Tolerations, corev1.TaintEffectNoExecute)
}

func (w *workload) mayRunOn(node *schedule.Node) bool {
	if w.Stored && w.Pods[0].Node != "" {
		return w.Pods[0].Node == node.Name
	}
	return w.check.Eligible(node)
}

func notSelected(p *pass, w *workload) {
	pod := &w.preview.Template
	if w.check == nil || w.Role() != cluster.Ordinary || pod.NodeName != "" ||
		pod.NodeAffinity != nil && len(pod.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
		return
	}
	var pools []*taintedNodes
	var tolerations []corev1.Toleration
	dedicated := map[*schedule.Node]bool{}
	for _, group := range p.nodes.lasting {
		i := slices.IndexFunc(pod.Tolerations, func(t corev1.Toleration) bool {
			return t.Key != "" && p.Settings.Tolerates(&t, &group.Taint)
		})
		if i < 0 || !reserves(&group.Taint) || !slices.ContainsFunc(group.nodes, w.check.Eligible) {
			continue
		}
		pools, tolerations = append(pools, group), append(tolerations, pod.Tolerations[i])
		for _, node := range group.nodes {
			dedicated[node] = true
		}
	}
	if pools == nil {
		return
	}
	nodes := w.check.Shortlist()
	elsewhere := slices.IndexFunc(nodes, func(node *schedule.Node) bool { return !dedicated[node] && w.check.Feasible(node) })
	if elsewhere < 0 {
		return
	}
	const remedy = "a toleration does not attract; add a nodeSelector for the pool"
	for i, pool := range pools {
		source, added := p.addedBy(w, tolerations[i])
		if !added {
			f := p.report(w.subject, w.fieldOf(tolerations[i]), "tolerates %s, but can land elsewhere, such as on %s: %s",
				pool.ToString(), nodes[elsewhere].Name, remedy)
			f.About = []string{pool.Key}
			return
		}
		// It is the policy that would have to change, and it may well mean only to permit.
		named := func(placement *v1alpha1.PlacementPolicy) bool { return placement.Name == source.Name }
		if j := slices.IndexFunc(p.Snapshot.Policies, named); source.Kind == policy.FromPolicy && j >= 0 && !p.permissive[source] {
			p.permissive[source] = true
			f := p.report(policySubject(p.Snapshot.Policies[j]), "spec.tolerations",
				"tolerates %s, but %s can land elsewhere, such as on %s: %s", pool.ToString(), w, nodes[elsewhere].Name, remedy)
			f.About, f.Severity = []string{pool.Key}, Info
		}
	}
}

// withoutAdded takes out of a stored pod's list what Tollgate put there. That is checked where it is written.
func (p *pass) withoutAdded(w *workload, lists []*tolerationList) []*tolerationList {
	if !w.admitted || w.Template.Annotations[v1alpha1.AppliedAnnotation] == "" {
		return lists
	}
	for _, list := range lists {
		list.entries = slices.DeleteFunc(list.entries, func(e entry) bool {
			source, added := p.addedBy(w, e.Toleration)
			return (added || source.Kind == policy.FromPodAnnotation) && listIndex.MatchString(e.field)
		})
	}
	return lists
}

// addedBy returns the source that gives a pod a toleration, and whether that is another than the pod's author. A stored pod
// has it in its own list, so the sources are asked what they give a pod that has none.
func (p *pass) addedBy(w *workload, t corev1.Toleration) (source policy.Source, added bool) {
	given := w.preview.Placement.Tolerations
	if w.admitted {
		namespace := cmp.Or(p.Alone, p.Snapshot).Namespace(w.Namespace)
		bare := policy.Subject{Namespace: namespace, Template: w.Template, Role: w.Role(), DaemonSet: w.Name}
		bare.Template.Tolerations = nil
		given = slices.Concat(p.admitter.Decide(bare).Placement.Tolerations, given)
	}
	for _, g := range given {
		if taint.Equal(&g.Toleration, &t) {
			own := []policy.SourceKind{policy.FromPodSpec, policy.FromPodAnnotation, policy.FromWildcard}
			return g.Source, !slices.Contains(own, g.Source.Kind)
		}
	}
	return policy.Source{}, false
}

// firstFew lists the first few names.
func firstFew(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
