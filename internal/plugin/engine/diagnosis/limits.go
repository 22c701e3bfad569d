package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/policy"
)

// limits says where a fix must not send a pod, although the pod would fit.
type limits struct {
	*Judge
	daemon, addOn bool
	// enforced is the policy that confines the pod, if confined is set.
	enforced policy.Source
	confined bool
	// confinement is what enforced policies demand of a node. selects is set when the pod gets that in its own selector.
	confinement policy.Confinement
	selects     bool
}

func (j *Judge) limitsOf(q *Question) limits {
	l := limits{Judge: j, daemon: q.Workload.Role() == cluster.Daemon, addOn: isAddOn(q)}
	namespace, labels := j.Snapshot.Namespace(q.Check.Namespace), q.Check.Template.Labels
	if l.enforced, l.confined = j.Policies.EnforcedOn(namespace, labels); l.confined {
		// Only a pod that names a node is told its confinement.
		l.confinement = j.Policies.Decide(policy.Subject{
			Namespace: namespace, Template: cluster.Template{Labels: labels, NodeName: "any"},
		}).Confinement
		l.selects = q.Pod == nil && !l.daemon && q.Check.Template.NodeName == ""
	}
	return l
}

// objection returns why the pod must not go to one of the places, or "".
func (l limits) objection(places Places) string {
	if !l.addOn && !l.confined && !l.hasVirtualNodes() {
		places.Nodes = nil
	}
	for _, name := range places.Nodes {
		if objection := l.objectionTo(l.State.Node(name).Node); objection != "" {
			return objection
		}
	}
	for _, pool := range places.Pools {
		if objection := l.objectionTo(deadlock.NextNode(l.Snapshot, nil, pool)); objection != "" {
			return objection
		}
	}
	return ""
}

func (l limits) objectionTo(node *corev1.Node) string {
	const noFix = "Tolerating is no fix for "
	switch unfit, is := virtual(node); {
	case is && (l.daemon || node.Labels["eks.amazonaws.com/compute-type"] == "fargate"):
		return noFix + "some nodes: " + unfit.Why + "."
	case l.addOn && !l.daemon && isSpot(node):
		return noFix + "spot nodes: they can go at any moment, and the cluster depends on this add-on. Give it other nodes."
	case l.confined && l.isOutside(node):
		return fmt.Sprintf("%sthe pools of others: %s confines this pod.", noFix, l.enforced)
	default:
		return ""
	}
}

// isOutside reports whether a node is not the confined pod's. Where its policies select no nodes, that is one which a
// policy opens to other pods.
func (l limits) isOutside(node *corev1.Node) bool {
	if len(l.confinement) > 0 {
		return !l.selects && l.confinement.Refusal(node.Name, node) != ""
	}
	return slices.ContainsFunc(l.Snapshot.Policies, func(p *v1alpha1.PlacementPolicy) bool {
		return p.Name != l.enforced.Name && !p.Spec.DryRun && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
			i := l.Policies.Settings().First(p.Spec.Tolerations, &t)
			return i >= 0 && p.Spec.Tolerations[i].Key != ""
		})
	})
}

// isSpot goes by the clouds' labels, and by taints, which people also write themselves.
func isSpot(node *corev1.Node) bool {
	says := func(key, value string) bool {
		key, value = strings.ToLower(key[strings.LastIndex(key, "/")+1:]), strings.ToLower(value)
		words := []string{"spot", "preemptible", "gke-spot", "gke-preemptible"}
		return slices.Contains(words, value) || slices.Contains(words, key) && value != "false"
	}
	for _, key := range []string{
		"karpenter.sh/capacity-type", "eks.amazonaws.com/capacityType", "kubernetes.azure.com/scalesetpriority",
		"kubernetes.azure.com/priority", "cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible", "node.kubernetes.io/lifecycle",
	} {
		if value, ok := node.Labels[key]; ok && says(key, value) {
			return true
		}
	}
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return says(t.Key, t.Value) })
}

// isKeptFor reports whether the nodes with a well-known taint are kept for pods like this one.
func isKeptFor(key string, q *Question) (forIt, known bool) {
	t := q.Check.Template
	switch key {
	case "CriticalAddonsOnly", "components.gke.io/gke-managed-components":
		return isAddOn(q), true
	case "nvidia.com/gpu", "amd.com/gpu", "aws.amazon.com/neuron", "google.com/tpu":
		_, requested := t.Requests[corev1.ResourceName(key)]
		// A node's agents belong there too.
		return requested || len(t.ResourceClaims) > 0 || q.Workload.Role() == cluster.Daemon, true
	default:
		return false, false
	}
}
