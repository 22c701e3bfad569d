package cache

import (
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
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
	var pods PodStore
	return cache.Options{
		NewInformer: func(
			source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers,
		) toolscache.SharedIndexInformer {
			switch kind.(type) {
			case *corev1.Pod:
				pods.informer = toolscache.NewSharedIndexInformer(pagedListWatch(source, pods.compact), kind, resync, indexers)
				return &fanOut{SharedIndexInformer: pods.informer}
			case *corev1.Node:
				source = pagedListWatch(source, transform(slimNode))
			}
			return toolscache.NewSharedIndexInformer(source, kind, resync, indexers)
		},
		// A stray read must not start a cluster-wide cache.
		ReaderFailOnMissingInformer: true,
		DefaultTransform:            cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			// Its managedFields tell when it was labelled or annotated.
			&corev1.Namespace{}:                             {Transform: transform(func(*corev1.Namespace) {})},
			&corev1.Pod{}:                                   {Transform: pods.compact},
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

// slimPod returns what placement reads of a pod, apart from its identity, its node and its status.
func slimPod(pod *corev1.Pod) (metav1.ObjectMeta, corev1.PodSpec) {
	t := cluster.NewTemplate(&pod.ObjectMeta, &pod.Spec)
	annotations := t.Annotations
	if delay, ok := pod.Annotations[gate.PodScaleUpDelay]; ok {
		annotations = labels.Merge(annotations, labels.Set{gate.PodScaleUpDelay: delay})
	}
	if t.OptOut != "" {
		annotations = labels.Merge(annotations, labels.Set{t.OptOut: pod.Annotations[t.OptOut]})
	}
	return metav1.ObjectMeta{Labels: pod.Labels, Annotations: annotations, OwnerReferences: pod.OwnerReferences}, slimSpec(&pod.Spec, &t)
}

// slimSpec keeps what cluster.NewTemplate reads, with one container that asks for the total.
func slimSpec(spec *corev1.PodSpec, t *cluster.Template) corev1.PodSpec {
	slim := corev1.PodSpec{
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
