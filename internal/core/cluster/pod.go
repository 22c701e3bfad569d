package cluster

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/workload"
)

// Pod is a pod that exists, or the manifest of one.
type Pod struct {
	Namespace string
	Name      string
	// Owner is the pod's controller, or the zero Ref.
	Owner Ref
	// ReleasedFrom names the ReplicaSet that a Relocation has taken the pod out of, or its Deployment once that is gone.
	// Such a pod serves, and is no replica.
	ReleasedFrom string
	Template     *Template
	// Resources is nil for a stored pod.
	Resources *Resources

	// Node is where the pod is bound.
	Node string
	// Nominated is where the scheduler is making room for a pod that is not bound.
	Nominated string
	Phase     corev1.PodPhase
	// Stored is set for a pod that an API server holds, and so has been through admission.
	Stored      bool
	Ready       bool
	Terminating bool
	Created     time.Time
	// Started is when a kubelet took the pod on.
	Started time.Time
	// ReadyChanged is when Ready last changed.
	ReadyChanged time.Time
	// Unscheduled is the scheduler's PodScheduled condition, while the pod has no node.
	Unscheduled *Statement
	// Deletion is set for a pod that was read while Terminating.
	Deletion   *Deletion
	Finalizers []string
}

// Deletion is how far a Terminating pod has got.
type Deletion struct {
	// Requested is when it was deleted, and Due when its grace period ends.
	Requested, Due time.Time
	Finalizers     []string
}

// NewPod reduces a pod.
func NewPod(pod *corev1.Pod) *Pod {
	template := NewTemplate(&pod.ObjectMeta, &pod.Spec)
	p := &Pod{
		Namespace:   pod.Namespace,
		Name:        pod.Name,
		Owner:       ownerOf(&pod.ObjectMeta),
		Template:    &template,
		Node:        pod.Spec.NodeName,
		Stored:      IsStored(pod),
		Phase:       pod.Status.Phase,
		Terminating: pod.DeletionTimestamp != nil,
		Created:     pod.CreationTimestamp.Time,
		Finalizers:  pod.Finalizers,
	}
	if p.Owner == (Ref{}) || p.Owner.Kind == KindDeployment {
		p.ReleasedFrom = releasedFrom(&pod.ObjectMeta, p.Owner)
	}
	if p.Node == "" {
		p.Nominated = pod.Status.NominatedNodeName
	}
	if pod.Status.StartTime != nil {
		p.Started = pod.Status.StartTime.Time
	}
	if resizing(pod) {
		template.Requests = requestsWhileResizing(pod)
	}
	if !p.Stored {
		p.Resources = NewResources(&pod.Spec)
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			p.Ready, p.ReadyChanged = condition.Status == corev1.ConditionTrue, condition.LastTransitionTime.Time
		}
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse && p.Node == "" {
			p.Unscheduled = &Statement{condition.Reason, condition.Message, condition.LastTransitionTime.Time}
		}
	}
	if due := pod.DeletionTimestamp; due != nil {
		grace := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
		p.Deletion = &Deletion{Requested: due.Add(-grace), Due: due.Time, Finalizers: pod.Finalizers}
	}
	switch {
	case p.IsMirror():
		// Its owner is its node, which makes no pods.
		p.Owner = Ref{}
	case p.Stored || p.Owner != Ref{}:
		// A stored pod does not record who set nodeName. Nearly always the scheduler did.
		template.NodeName = ""
	}
	return p
}

// Ref names the pod.
func (p *Pod) Ref() Ref { return Ref{Kind: KindPod, Namespace: p.Namespace, Name: p.Name} }

// IsMirror reports whether the pod stands for a kubelet's static pod.
func (p *Pod) IsMirror() bool {
	_, mirror := p.Template.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

// RevisionHash names the template from which a StatefulSet or a DaemonSet made the pod. Compare Workload.UpdateRevision.
func (p *Pod) RevisionHash() string { return p.Template.Labels[appsv1.ControllerRevisionHashLabelKey] }

// Active reports whether the pod has neither ended nor been told to.
func (p *Pod) Active() bool { return !p.Finished() && !p.Terminating }

// Finished reports whether the pod has ended, and so takes no room.
func (p *Pod) Finished() bool { return p.Phase == corev1.PodSucceeded || p.Phase == corev1.PodFailed }

// releasedFrom wants two of three signs: the annotation, a Deployment as controller, and a ReplicaSet as a plain owner. Each
// can be lost, and a copy of the pod may have the first.
func releasedFrom(meta *metav1.ObjectMeta, deployment Ref) string {
	_, annotated := meta.Annotations[v1alpha1.RelocatingAnnotation]
	for _, owner := range meta.OwnerReferences {
		if (annotated || deployment != Ref{}) && workload.KindOf(owner.APIVersion, owner.Kind) == KindReplicaSet {
			return owner.Name
		}
	}
	if annotated {
		return deployment.Name
	}
	return ""
}

func ownerOf(meta *metav1.ObjectMeta) Ref {
	owner := metav1.GetControllerOfNoCopy(meta)
	if owner == nil {
		return Ref{}
	}
	return Ref{Kind: workload.KindOf(owner.APIVersion, owner.Kind), Namespace: meta.Namespace, Name: owner.Name}
}
