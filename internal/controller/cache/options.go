package cache

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// InformerOptions keeps only what placement reads of each object. A cached object is therefore never fit
// to be sent back in an update.
func InformerOptions(ownNamespace string) cache.Options {
	return cache.Options{
		// A stray read must not start a cluster-wide cache.
		ReaderFailOnMissingInformer: true,
		DefaultTransform:            cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			// Its managedFields tell when it was labelled or annotated.
			&corev1.Namespace{}:                             {Transform: transform(func(*corev1.Namespace) {})},
			&corev1.Pod{}:                                   {Transform: transform(new(siblingIndex).slim)},
			&corev1.Node{}:                                  {Transform: transform(slimNode)},
			&admissionv1.ValidatingAdmissionPolicy{}:        {Label: GeneratedLabels().AsSelector()},
			&admissionv1.ValidatingAdmissionPolicyBinding{}: {Label: GeneratedLabels().AsSelector()},
			&corev1.ConfigMap{}: {
				Namespaces: map[string]cache.Config{ownNamespace: {}},
				Field:      fields.OneTermEqualSelector(metav1.ObjectNameField, wildcard.KeysConfigMap),
			},
		},
	}
}

// GeneratedLabels marks the admission policies that are made from guards. No others are cached.
func GeneratedLabels() labels.Set { return labels.Set{"app.kubernetes.io/managed-by": "tollgate"} }

func transform[T any](slim func(*T)) toolscache.TransformFunc {
	return func(object any) (any, error) {
		if typed, ok := object.(*T); ok {
			slim(typed)
		}
		return object, nil
	}
}

func slimPod(pod *corev1.Pod) {
	t := cluster.NewTemplate(&pod.ObjectMeta, &pod.Spec)
	annotations := t.Annotations
	if delay, ok := pod.Annotations[gate.PodScaleUpDelay]; ok {
		annotations = labels.Merge(annotations, labels.Set{gate.PodScaleUpDelay: delay})
	}
	if t.OptOut != "" {
		annotations = labels.Merge(annotations, labels.Set{t.OptOut: pod.Annotations[t.OptOut]})
	}
	pod.ObjectMeta = metav1.ObjectMeta{
		Namespace:         pod.Namespace,
		Name:              pod.Name,
		UID:               pod.UID,
		ResourceVersion:   pod.ResourceVersion,
		CreationTimestamp: pod.CreationTimestamp,
		DeletionTimestamp: pod.DeletionTimestamp,
		Labels:            pod.Labels,
		Annotations:       annotations,
		OwnerReferences:   pod.OwnerReferences,
	}
	pod.Spec = slimSpec(&pod.Spec, &t)
	pod.Status = corev1.PodStatus{
		Phase: pod.Status.Phase,
		Conditions: slices.Clone(slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type != corev1.PodScheduled && c.Type != corev1.PodReady
		})),
	}
}

// slimSpec keeps what cluster.NewTemplate reads, with one container that asks for the total.
func slimSpec(spec *corev1.PodSpec, t *cluster.Template) corev1.PodSpec {
	slim := corev1.PodSpec{
		NodeName:                  spec.NodeName,
		Tolerations:               spec.Tolerations,
		NodeSelector:              spec.NodeSelector,
		Affinity:                  spec.Affinity,
		TopologySpreadConstraints: spec.TopologySpreadConstraints,
		SchedulerName:             spec.SchedulerName,
		SchedulingGates:           spec.SchedulingGates,
		ResourceClaims:            spec.ResourceClaims,
		Priority:                  spec.Priority,
		PriorityClassName:         spec.PriorityClassName,
		ActiveDeadlineSeconds:     spec.ActiveDeadlineSeconds,
		RestartPolicy:             spec.RestartPolicy,
		SchedulingGroup:           spec.SchedulingGroup,
		Volumes:                   t.Volumes,
	}
	if t.LocalData {
		// A volume without a source is an emptyDir on disk.
		slim.Volumes = append(slim.Volumes, corev1.Volume{})
	}
	if len(t.Requests) > 0 || len(t.HostPorts) > 0 {
		slim.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: t.Requests}, Ports: t.HostPorts}}
		if limits := t.Sizing.Limits(); len(limits) > 0 {
			slim.Containers[0].Resources.Limits = limits
		}
	}
	return slim
}

func slimNode(node *corev1.Node) {
	node.ManagedFields = nil
	status := node.Status
	node.Status = corev1.NodeStatus{Allocatable: status.Allocatable, Conditions: status.Conditions, DeclaredFeatures: status.DeclaredFeatures}
	if node.Labels[cluster.NodePoolLabel] != "" {
		// It counts against the pool's limits.
		node.Status.Capacity = status.Capacity
	}
}
