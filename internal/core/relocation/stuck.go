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

// Obstacle is why a pod stays.
type Obstacle struct {
	Type         v1alpha1.StuckType
	Message, Fix string
}

// GoesWithNode is true of the pods that are part of their node, and so never have to leave it.
func GoesWithNode(t v1alpha1.StuckType) bool {
	return t == v1alpha1.StuckDaemonSet || t == v1alpha1.StuckMirror
}

// NeedsAction is true of the obstacles that last until somebody acts.
func NeedsAction(t v1alpha1.StuckType) bool {
	return !GoesWithNode(t) && t != v1alpha1.StuckJob && t != v1alpha1.StuckRollout && t != v1alpha1.StuckNotReady
}

func allowing(cost v1alpha1.RelocationCost) string {
	return fmt.Sprintf("add %s to the Relocation's spec.allow", cost)
}

// immovable returns what keeps a pod where it is, whatever room there is elsewhere.
func (c *Cluster) immovable(r *Relocation, s Subject) *Obstacle {
	pod := s.Pod
	switch {
	case pod.IsMirror():
		return &Obstacle{v1alpha1.StuckMirror, "it is a static pod", "it goes with the node, or when its manifest is removed there"}
	case pod.Owner.Kind == cluster.KindDaemonSet:
		return &Obstacle{v1alpha1.StuckDaemonSet, "it belongs to a DaemonSet, which would not start it again here",
			"it goes with the node; if the node stays, delete the pod or let the DaemonSet tolerate the taint"}
	case pod.Owner == (cluster.Ref{}):
		return &Obstacle{v1alpha1.StuckNoController, "it has no controller, so nothing would replace it", "delete it, and apply its manifest again"}
	}
	if o := OptedOut(pod.Template, c.Snapshot.Namespace(pod.Namespace)); o != nil {
		return o
	}
	if claim := c.localClaim(pod); claim != "" {
		return &Obstacle{v1alpha1.StuckLocalVolume, fmt.Sprintf("the volume of claim %s is on this node", claim),
			"move or give up the data, then delete the claim and the pod"}
	}
	if claim, other := c.sharedDisk(pod); other != nil {
		return &Obstacle{v1alpha1.StuckLocalVolume,
			fmt.Sprintf("claim %s is ReadWriteOnce, and pod %s keeps it attached to this node", claim, other.Name),
			"stop all the pods that use the claim together, or use a ReadWriteMany volume"}
	}
	switch {
	case pod.Owner.Kind == cluster.KindJob && !r.allows(v1alpha1.AllowJobs):
		return &Obstacle{v1alpha1.StuckJob, "it belongs to a Job that has not finished", "wait for it, or " + allowing(v1alpha1.AllowJobs)}
	case pod.Template.LocalData && !r.allows(v1alpha1.AllowLocalData):
		return &Obstacle{v1alpha1.StuckLocalData, "it has an emptyDir volume on disk", allowing(v1alpha1.AllowLocalData) + ", which loses that data"}
	}
	if retries := c.controller(s).Retries; pod.Owner.Kind == cluster.KindJob && retries != nil && *retries < 1 {
		return &Obstacle{v1alpha1.StuckJob, "its Job has no retry left, and would fail", "wait for it, or raise the Job's backoffLimit"}
	}
	return nil
}

type siblings struct {
	workload *cluster.Workload
	owner    cluster.Ref
}

// unsettled returns a back-off or a rollout. Finding either takes a look at each of the workload's pods, so that is done once.
func (c *Cluster) unsettled(s Subject) *Obstacle {
	key := siblings{s.Workload, s.Pod.Owner}
	if _, known := c.unsettledBy[key]; !known {
		c.unsettledBy[key] = cmp.Or(c.backedOff(s), c.rollingOut(s))
	}
	return c.unsettledBy[key]
}

// OptedOut says how a pod has asked to be left alone, or is nil.
func OptedOut(pod *cluster.Template, namespace *cluster.Namespace) *Obstacle {
	const ignore = v1alpha1.IgnoreLabel
	var message string
	switch {
	case pod.OptOut != "":
		message = "it has the annotation " + pod.OptOut
	case pod.Labels[ignore] == "true":
		message = "it has the label " + ignore
	case pod.Annotations[ignore] == "true":
		message = "it has the annotation " + ignore
	case namespace.Labels[ignore] == "true":
		message = "its namespace has the label " + ignore
	default:
		return nil
	}
	return &Obstacle{v1alpha1.StuckOptedOut, message, "have its owner remove that, or move the pod"}
}

// localClaim names a claim of the pod whose volume only its node can reach, or is "".
func (c *Cluster) localClaim(pod *cluster.Pod) string {
	byHostname := func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == corev1.LabelHostname && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1
		})
	}
	for name, claim := range c.claims(pod) {
		if claim == nil {
			continue
		}
		v := c.Snapshot.Storage.Volumes[claim.Volume]
		if v != nil && (v.Object.Spec.Local != nil || v.Object.Spec.HostPath != nil ||
			v.Nodes != nil && len(v.Nodes.NodeSelectorTerms) == 1 && byHostname(v.Nodes.NodeSelectorTerms[0])) {
			return name
		}
	}
	return ""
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
				if used == name && other.Namespace == pod.Namespace && other != pod && IsRunning(other) {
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

// rollingOut returns an obstacle while the pod's controller is replacing pods itself.
func (c *Cluster) rollingOut(s Subject) *Obstacle {
	controller, rolling := c.controller(s), false
	switch update := controller.Update; {
	case update.Paused:
	case controller.Kind == cluster.KindDeployment:
		for m := range c.MembersOf(s.Workload) {
			// Old pods that are on their way out do not count, or every finished rollout would for a while.
			rolling = rolling || IsRunning(m.Pod) && m.Pod.Owner.Kind == cluster.KindReplicaSet && m.Pod.Owner != s.Pod.Owner &&
				c.controller(Subject{m.Pod, s.Workload}) == controller
		}
	case controller.Kind == cluster.KindStatefulSet && update.Strategy == cluster.RollingUpdate && controller.UpdateRevision != "":
		for m := range c.MembersOf(s.Workload) {
			hash := m.Pod.RevisionHash()
			rolling = rolling || hash != "" && hash != controller.UpdateRevision &&
				controller.Ordinal(m.Pod)-controller.FirstOrdinal >= update.Partition
		}
	}
	if !rolling {
		return nil
	}
	return &Obstacle{v1alpha1.StuckRollout, fmt.Sprintf("%s is rolling out", controller.Ref), "wait for the rollout, or undo it if it is stuck"}
}
