package relocation

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
)

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// Subject is a pod that may have to move.
type Subject struct {
	Pod      *cluster.Pod
	Workload *cluster.Workload
}

// controller returns the Deployment, StatefulSet or Job that replaces the pod. Its workload may be above that, as a CronJob is.
func (c *Cluster) controller(s Subject) *cluster.Workload {
	owner := c.Snapshot.Controller(s.Pod.Owner)
	if owner != nil && owner.Kind == cluster.KindReplicaSet && owner.Owner.Kind == cluster.KindDeployment {
		owner = cmp.Or(c.Snapshot.Controller(owner.Owner), owner)
	}
	if owner == nil || owner.Ref == s.Workload.Ref {
		return s.Workload
	}
	return owner
}

// preview returns the pod that would replace this one.
func (c *Cluster) preview(s Subject) *policy.Preview {
	controller := c.controller(s)
	if controller.Update.Paused {
		// A paused Deployment's template may be ahead of its ReplicaSet's.
		controller = cmp.Or(c.Snapshot.Controller(s.Pod.Owner), controller)
	}
	return c.Preview(controller)
}

// candidate is that pod with its claims, ready for the scheduler's filters.
func (c *Cluster) candidate(s Subject) schedule.Candidate {
	controller := c.controller(s)
	template := controller.WithClaims(c.preview(s).Template, s.Pod.Name)
	return schedule.Candidate{Kind: controller.Kind, Namespace: s.Pod.Namespace, Template: &template}
}

// replicas counts a workload's other pods. One that is released already counts for nothing.
type replicas struct{ active, ready int }

func (c *Cluster) otherReplicas(s Subject) (others replicas) {
	for m := range c.MembersOf(s.Workload) {
		if m.Pod != s.Pod && m.Pod.Active() && !IsReleased(m.Pod) {
			others.active++
			if m.Ready {
				others.ready++
			}
		}
	}
	return others
}
