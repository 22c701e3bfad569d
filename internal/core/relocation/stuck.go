package relocation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/workload"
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
	endsByItself := []v1alpha1.StuckType{v1alpha1.StuckJob, v1alpha1.StuckRollout, v1alpha1.StuckNotReady, v1alpha1.StuckTerminating}
	return !GoesWithNode(t) && !slices.Contains(endsByItself, t)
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
	if o := cmp.Or(c.heldByVolume(pod), pinned(pod)); o != nil {
		return o
	}
	switch jobs := r.allows(v1alpha1.AllowJobs); {
	case c.controller(s).FailsOnEviction:
		return &Obstacle{v1alpha1.StuckJob, "its Job has not finished, and would fail if the pod were evicted",
			"wait for it; a Job survives an eviction if it has a retry left, or a podFailurePolicy that ignores DisruptionTarget"}
	case pod.Owner.Kind == cluster.KindJob && !jobs:
		return &Obstacle{v1alpha1.StuckJob, "it belongs to a Job that has not finished", "wait for it, or " + allowing(v1alpha1.AllowJobs)}
	case pod.Template.RunsToCompletion && !jobs:
		// Such as a step of a workflow, or a Spark executor.
		return &Obstacle{v1alpha1.StuckJob, fmt.Sprintf("it runs to completion for %s, and has not finished", pod.Owner),
			"wait for it, or " + allowing(v1alpha1.AllowJobs)}
	case pod.Template.LocalData && !r.allows(v1alpha1.AllowLocalData):
		return &Obstacle{v1alpha1.StuckLocalData, "it has an emptyDir volume on disk", allowing(v1alpha1.AllowLocalData) + ", which loses that data"}
	default:
		return nil
	}
}

// pinned finds a pod that a custom controller has made for one node, as those that stand in for DaemonSets do.
func pinned(pod *cluster.Pod) *Obstacle {
	affinity := pod.Template.NodeAffinity
	if affinity == nil || affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil || !workload.IsCustom(pod.Owner.Kind) ||
		!onlyNode(affinity.RequiredDuringSchedulingIgnoredDuringExecution, pod.Node) {
		return nil
	}
	return &Obstacle{v1alpha1.StuckNoPlace, fmt.Sprintf("%s made it for this node, and would not start it on another", pod.Owner),
		"delete the pod, or leave it out with the Relocation's spec.podSelector"}
}

// OverdueAt is when a Terminating pod should long have gone.
func OverdueAt(pod *cluster.Pod) time.Time { return pod.Deletion.Due.Add(time.Minute) }

// stopping reports whether a pod was read while Terminating, and may still have containers that run.
func stopping(pod *cluster.Pod) bool { return pod.Deletion != nil && !pod.Finished() }

func overdue(pod *cluster.Pod) Obstacle {
	return Obstacle{v1alpha1.StuckOverdue,
		"it is still Terminating, though its grace period ended at " + pod.Deletion.Due.UTC().Format(time.RFC3339),
		"see whether a finalizer holds it, and whether its node's kubelet runs; if the machine is gone, delete the node"}
}

type siblings struct {
	workload *cluster.Workload
	owner    cluster.Ref
}

// unsettled returns a back-off or a rollout. Both are found by looking at all of the workload's pods, so a plan remembers the answer.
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

// rollingOut returns an obstacle while the pod's controller is replacing pods itself.
func (c *Cluster) rollingOut(s Subject) *Obstacle {
	controller, rolling := c.controller(s), false
	switch update := controller.Update; {
	case update.Paused:
	case controller.Kind == cluster.KindDeployment:
		for m := range c.MembersOf(s.Workload) {
			// Old pods that are on their way out do not count, or every finished rollout would for a while.
			rolling = rolling || m.Pod.Active() && m.Pod.Owner.Kind == cluster.KindReplicaSet && m.Pod.Owner != s.Pod.Owner &&
				c.controller(Subject{m.Pod, s.Workload}) == controller
		}
	case controller.Kind == cluster.KindStatefulSet && update.Strategy == cluster.RollingUpdate:
		for m := range c.MembersOf(s.Workload) {
			rolling = rolling || outdated(controller, m.Pod) && controller.Ordinal(m.Pod)-controller.FirstOrdinal >= update.Partition
		}
	}
	if !rolling {
		return nil
	}
	return &Obstacle{v1alpha1.StuckRollout, fmt.Sprintf("%s is rolling out", controller.Ref), "wait for the rollout, or undo it if it is stuck"}
}

// outdated reports whether a StatefulSet's pod was made from an earlier template.
func outdated(set *cluster.Workload, pod *cluster.Pod) bool {
	return set.UpdateRevision != "" && pod.RevisionHash() != "" && pod.RevisionHash() != set.UpdateRevision
}

// heldBack finds a pod that its StatefulSet keeps on an earlier template. It is asked once rollingOut has found nothing.
func (c *Cluster) heldBack(s Subject) *Obstacle {
	switch set := c.controller(s); {
	case !outdated(set, s.Pod):
		return nil
	case set.Update.Strategy == cluster.RollingUpdate:
		return &Obstacle{v1alpha1.StuckNotChecked,
			"it is below its StatefulSet's partition, so its next pod comes from a template that was not read",
			"finish or undo the rollout, or evict the pod yourself"}
	default:
		return &Obstacle{v1alpha1.StuckNotChecked,
			"evicting it would also update it, since its StatefulSet has a newer template and the strategy OnDelete",
			"evict the pod yourself when it may be updated"}
	}
}
