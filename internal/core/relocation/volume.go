package relocation

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// heldByVolume finds a claim that could not follow the pod to another node.
func (c *Cluster) heldByVolume(pod *cluster.Pod) *Obstacle {
	for name, claim := range c.claims(pod) {
		if claim == nil {
			continue
		}
		if v := c.Snapshot.Storage.Volumes[claim.Volume]; v != nil &&
			(v.Object.Spec.Local != nil || v.Object.Spec.HostPath != nil || v.Nodes != nil && onlyNode(v.Nodes, pod.Node)) {
			return &Obstacle{v1alpha1.StuckLocalVolume, fmt.Sprintf("the volume of claim %s is on this node", name),
				"move or give up the data, then delete the claim and the pod"}
		}
	}
	if claim, other := c.sharedDisk(pod); other != nil {
		return &Obstacle{v1alpha1.StuckLocalVolume,
			fmt.Sprintf("claim %s is ReadWriteOnce, and pod %s keeps it attached to this node", claim, other.Name),
			"stop all the pods that use the claim together, or use a ReadWriteMany volume"}
	}
	return nil
}

// sharedDisk finds a claim that one node can have at a time, and a neighbour that uses it too. The scheduler would
// place the replacement elsewhere, where it could never start.
func (c *Cluster) sharedDisk(pod *cluster.Pod) (string, *cluster.Pod) {
	for name, claim := range c.claims(pod) {
		if claim == nil {
			continue
		}
		if v := c.Snapshot.Storage.Volumes[claim.Volume]; v == nil || !schedule.AttachesToOneNode(v.Object) {
			continue
		}
		var users []*cluster.Pod
		for _, other := range c.State.NodeOf(pod).Pods {
			for used := range c.claims(other) {
				if used == name && other.Namespace == pod.Namespace && other != pod && other.Active() {
					users = append(users, other)
				}
			}
		}
		if len(users) > 0 {
			return name, slices.MinFunc(users, func(a, b *cluster.Pod) int { return cmp.Compare(a.Name, b.Name) })
		}
	}
	return "", nil
}

// onlyNode reports whether a selector names one node. Storage drivers put that name under keys of their own.
func onlyNode(selector *corev1.NodeSelector, node string) bool {
	names := func(r corev1.NodeSelectorRequirement) bool {
		return r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 && (r.Key == corev1.LabelHostname || r.Values[0] == node)
	}
	terms := selector.NodeSelectorTerms
	return len(terms) == 1 && (slices.ContainsFunc(terms[0].MatchExpressions, names) || slices.ContainsFunc(terms[0].MatchFields, names))
}

// unshareable says why the pod and its replacement could not use their volumes at once, or is "".
func (c *Cluster) unshareable(pod *cluster.Pod) string {
	for name, claim := range c.claims(pod) {
		if claim == nil {
			return fmt.Sprintf("claim %s was not found, and may be ReadWriteOnce", name)
		}
		if mode := oneNodeMode(claim); mode != "" {
			return fmt.Sprintf("claim %s is %s", name, mode)
		}
	}
	for _, v := range pod.Template.Volumes {
		// Besides claims, a template keeps only the disks that it names itself.
		if v.PersistentVolumeClaim == nil && v.Ephemeral == nil {
			return fmt.Sprintf("volume %s is a disk that serves one node at a time", v.Name)
		}
	}
	return ""
}

// oneNodeMode returns the access mode that keeps a claim to one node, or "". ReadOnlyMany beside it does not help a pod that writes.
func oneNodeMode(claim *cluster.Claim) corev1.PersistentVolumeAccessMode {
	switch modes := claim.Object.Spec.AccessModes; {
	case slices.Contains(modes, corev1.ReadWriteMany), len(modes) == 1 && modes[0] == corev1.ReadOnlyMany:
		return ""
	case slices.Contains(modes, corev1.ReadWriteOncePod):
		return corev1.ReadWriteOncePod
	default:
		return corev1.ReadWriteOnce
	}
}

// claims yields the pod's claims by name. One that was not read is nil.
func (c *Cluster) claims(pod *cluster.Pod) iter.Seq2[string, *cluster.Claim] {
	return func(yield func(string, *cluster.Claim) bool) {
		for _, v := range pod.Template.Volumes {
			if source := v.PersistentVolumeClaim; source != nil &&
				!yield(source.ClaimName, c.Snapshot.Storage.Claims[cluster.Ref{Namespace: pod.Namespace, Name: source.ClaimName}]) {
				return
			}
		}
	}
}
