package cache

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/workload"
)

// PodSubject describes a stored pod. Its owner is taken at its word, since a stored pod can gain only
// tolerations, and posing as a DaemonSet's gets it none that a guard denies.
func (c *Cache) PodSubject(ctx context.Context, pod *corev1.Pod) (policy.Subject, error) {
	namespace, err := c.Namespace(ctx, pod.Namespace)
	subject := policy.Subject{Namespace: namespace, Template: cluster.NewTemplate(&pod.ObjectMeta, &pod.Spec)}
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		subject.Role = cluster.Mirror
	} else if workload.ControllerKind(pod) == workload.DaemonSet {
		subject.Role, subject.DaemonSet = cluster.Daemon, metav1.GetControllerOfNoCopy(pod).Name
	}
	return subject, err
}

// IsActive reports whether a pod has neither ended nor been told to.
func IsActive(pod *corev1.Pod) bool { return isActive(pod.DeletionTimestamp, pod.Status.Phase) }

func isActive(deletion *metav1.Time, phase corev1.PodPhase) bool {
	return deletion == nil && phase != corev1.PodSucceeded && phase != corev1.PodFailed
}

// IsWaiting reports whether the scheduler has found no node for a pod.
func IsWaiting(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && IsActive(pod) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
	})
}
