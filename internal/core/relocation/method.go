package relocation

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// surge says how many of a workload's pods may start their replacements first at once. For none, it says why.
func (c *Cluster) surge(s Subject) (pods int, whyNot string) {
	controller := c.controller(s)
	// A Function or a DevWorkspace stands for its Deployment where that was not read.
	ofDeployment := slices.Contains([]string{cluster.KindDeployment, cluster.KindFunction, cluster.KindDevWorkspace}, controller.Kind)
	switch {
	case !ofDeployment || s.Pod.Owner.Kind != cluster.KindReplicaSet && s.Pod.Owner != controller.Ref:
		return 0, fmt.Sprintf("a %s replaces a pod only once that is evicted", s.Pod.Owner.Kind)
	case controller.Update.Strategy == cluster.Recreate:
		return 0, "its strategy is Recreate"
	}
	pods = 1
	if !controller.Inferred {
		if pods, _, _ = controller.Limits(controller.Desired()); pods == 0 {
			return 0, "its maxSurge is 0"
		}
	}
	if why := c.unshareable(s.Pod); why != "" {
		return 0, why
	}
	if object, found := c.selectsByHash(s.Pod); found {
		return 0, fmt.Sprintf("%s selects it by %s", object, hashLabel)
	}
	return pods, ""
}

// Released returns a pod's template as it is once the pod has left its ReplicaSet.
func Released(t *cluster.Template) *cluster.Template {
	t = new(*t)
	t.Labels = maps.Clone(t.Labels)
	delete(t.Labels, hashLabel)
	return t
}

// selectsByHash finds a Service, a budget or a NetworkPolicy that would treat the pod differently once it is released.
func (c *Cluster) selectsByHash(pod *cluster.Pod) (cluster.Ref, bool) {
	before, after := labels.Set(pod.Template.Labels), labels.Set(Released(pod.Template).Labels)
	differs := func(selector *metav1.LabelSelector) bool {
		compiled := cluster.Selector(selector)
		return compiled.Matches(before) != compiled.Matches(after)
	}
	var found []cluster.Ref
	for _, ref := range c.servicesOver(pod) {
		if c.Snapshot.Services[ref][hashLabel] != "" {
			found = append(found, cluster.Ref{Kind: "Service", Namespace: ref.Namespace, Name: ref.Name})
		}
	}
	was, now := c.Budgets.Covering(pod.Namespace, before), c.Budgets.Covering(pod.Namespace, after)
	for _, budget := range slices.Concat(was, now) {
		if slices.Contains(was, budget) != slices.Contains(now, budget) {
			found = append(found, budget.Ref)
		}
	}
	for _, p := range c.Snapshot.NetworkPolicies {
		if p.Namespace == pod.Namespace && slices.ContainsFunc(p.Local, differs) || slices.ContainsFunc(p.Remote, differs) {
			found = append(found, p.Ref)
		}
	}
	if len(found) == 0 {
		return cluster.Ref{}, false
	}
	return slices.MinFunc(found, cluster.Ref.Compare), true
}
