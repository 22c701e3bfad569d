package cache

import (
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// maxControllers bounds the index, which is not told when a controller is deleted.
const maxControllers = 4096

// siblingIndex lets the cached pods of one controller share their equal fields, which about halves their size.
type siblingIndex struct {
	mu     sync.Mutex
	latest map[types.UID]*corev1.Pod
}

func (f *siblingIndex) slim(pod *corev1.Pod) {
	slimPod(pod)
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if sibling := f.latest[owner.UID]; sibling != nil {
		share(&pod.Labels, sibling.Labels)
		share(&pod.Annotations, sibling.Annotations)
		share(&pod.OwnerReferences, sibling.OwnerReferences)
		share(&pod.Spec.Containers, sibling.Spec.Containers)
		share(&pod.Spec.Volumes, sibling.Spec.Volumes)
		share(&pod.Spec.PriorityClassName, sibling.Spec.PriorityClassName)
		share(&pod.Spec.Tolerations, sibling.Spec.Tolerations)
		share(&pod.Spec.NodeSelector, sibling.Spec.NodeSelector)
		share(&pod.Spec.Affinity, sibling.Spec.Affinity)
		share(&pod.Spec.TopologySpreadConstraints, sibling.Spec.TopologySpreadConstraints)
	} else if f.latest == nil || len(f.latest) >= maxControllers {
		f.latest = map[types.UID]*corev1.Pod{}
	}
	f.latest[owner.UID] = pod
}

func share[T any](own *T, siblings T) {
	if reflect.DeepEqual(*own, siblings) {
		*own = siblings
	}
}
