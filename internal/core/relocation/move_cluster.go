package relocation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/workload"
)

// pod returns one of the snapshot's pods, or nil.
func (c *Cluster) pod(namespace, name string) *cluster.Pod {
	return c.Snapshot.Pod(cluster.Ref{Kind: cluster.KindPod, Namespace: namespace, Name: name})
}

// SubjectOf returns the pod of a move in flight. For one that is gone, it makes one from another of the workload, or from
// its template. It reports false if nothing is left of the workload.
func (c *Cluster) SubjectOf(m *v1alpha1.PodMove, w *Replicas) (Subject, bool) {
	if pod := c.pod(m.Namespace, m.Name); pod != nil && c.WorkloadOf(pod) != nil {
		return Subject{pod, c.WorkloadOf(pod)}, true
	}
	s := Subject{Pod: &cluster.Pod{Namespace: m.Namespace, Name: m.Name, Owner: refOf(m, m.Owner), Stored: true, Phase: corev1.PodSucceeded}}
	for _, other := range w.Pods {
		if pod := c.pod(m.Namespace, other.Name); pod != nil && c.WorkloadOf(pod) != nil {
			s.Pod.Template, s.Workload = pod.Template, c.WorkloadOf(pod)
			return s, true
		}
	}
	if s.Workload = c.Snapshot.Controller(refOf(m, m.Workload)); s.Workload == nil {
		s.Pod.Template, s.Workload = &cluster.Template{}, &cluster.Workload{Ref: refOf(m, m.Workload), Inferred: true}
		return s, false
	}
	s.Pod.Template = &s.Workload.Template
	return s, true
}

func refOf(m *v1alpha1.PodMove, owner v1alpha1.MoveOwner) cluster.Ref {
	return cluster.Ref{Kind: workload.KindOf(owner.APIVersion, owner.Kind), Namespace: m.Namespace, Name: owner.Name}
}

// CauseOf is Cause for the pod of a move in flight, which is judged as it was before its release.
func (c *Cluster) CauseOf(r *Relocation, m *v1alpha1.PodMove, s Subject, node *corev1.Node) string {
	if m.Method == v1alpha1.StartFirst {
		s.Pod = new(*s.Pod)
		s.Pod.Owner, s.Pod.Template = refOf(m, m.Owner), new(*s.Pod.Template)
		s.Pod.Template.Labels = labels.Merge(s.Pod.Template.Labels, labels.Set{hashLabel: hashOf(m)})
	}
	return c.Cause(r, s, node)
}

// LandingOf judges the node to which a new pod of a moving workload is bound.
func (c *Cluster) LandingOf(r *Relocation, m *v1alpha1.PodMove, s Subject, pod *corev1.Pod, node *corev1.Node) Landing {
	l := Landing{Cause: c.CauseOf(r, m, s, node)}
	// The scheduler would not have bound it past a taint that it does not tolerate.
	l.Overtaken = l.Cause != "" && node.Name != m.Node && slices.ContainsFunc(r.taintsOn(node), func(t corev1.Taint) bool {
		return c.State.Rules().First(pod.Spec.Tolerations, &t) < 0
	})
	return l
}

// IsServed reports whether a Service selects the pod.
func (c *Cluster) IsServed(pod *cluster.Pod) bool { return len(c.servicesOver(pod)) > 0 }

// ControllerOf returns the workload whose Preview is the pod's next one.
func (c *Cluster) ControllerOf(s Subject) cluster.Ref {
	if controller := c.controller(s); !controller.Update.Paused {
		return controller.Ref
	}
	return s.Pod.Owner
}
