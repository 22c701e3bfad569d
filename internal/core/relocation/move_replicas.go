package relocation

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

// Controller is what a move in flight needs to know of an object that keeps replicas.
type Controller struct {
	*cluster.Workload
	UID types.UID
	// Deployment is that of a ReplicaSet which has one.
	Deployment *v1alpha1.MoveOwner
	Selector   *metav1.LabelSelector
	MinReady   time.Duration
	// template is the same for a Deployment and its current ReplicaSet.
	template [sha256.Size]byte
}

// NewController reduces an object. It is nil for one that is being deleted, and so keeps no replicas.
func NewController(object runtime.Object) *Controller {
	meta, ok := object.(metav1.Object)
	if !ok || meta.GetDeletionTimestamp() != nil {
		return nil
	}
	c := &Controller{Workload: cluster.NewController(object), UID: meta.GetUID()}
	var minReady int32
	switch o := object.(type) {
	case *appsv1.Deployment:
		c.Selector, minReady, c.template = o.Spec.Selector, o.Spec.MinReadySeconds, digest(o.Spec.Template)
	case *appsv1.ReplicaSet:
		c.Selector, minReady, c.template = o.Spec.Selector, o.Spec.MinReadySeconds, digest(o.Spec.Template)
		if c.Owner.Kind == cluster.KindDeployment {
			c.Deployment = new(OwnerOf(o))
		}
	case *appsv1.StatefulSet:
		c.Selector, minReady = o.Spec.Selector, o.Spec.MinReadySeconds
	case *batchv1.Job:
		c.Selector = o.Spec.Selector
	case *corev1.ReplicationController:
		c.Selector, minReady = &metav1.LabelSelector{MatchLabels: o.Spec.Selector}, o.Spec.MinReadySeconds
	}
	c.MinReady = time.Duration(minReady) * time.Second
	return c
}

// digest follows EqualIgnoreHash in pkg/controller/deployment/util.
func digest(template corev1.PodTemplateSpec) [sha256.Size]byte {
	template.Labels = maps.Clone(template.Labels)
	delete(template.Labels, hashLabel)
	data, _ := template.Marshal() // A stored template encodes.
	return sha256.Sum256(data)
}

func (c *Controller) desired() int {
	if c == nil {
		return 0
	}
	return c.Desired()
}

// OwnerOf returns an object's controller, or the zero value.
func OwnerOf(object metav1.Object) v1alpha1.MoveOwner {
	if o := metav1.GetControllerOfNoCopy(object); o != nil {
		return v1alpha1.MoveOwner{APIVersion: o.APIVersion, Kind: o.Kind, Name: o.Name, UID: o.UID}
	}
	return v1alpha1.MoveOwner{}
}

// BelongsTo reports whether a pod is of the workload. A Deployment names its ReplicaSets after itself and their hash,
// and cuts its own name to fit.
func BelongsTo(pod *corev1.Pod, workload v1alpha1.MoveOwner) bool {
	owner := OwnerOf(pod)
	if owner.UID == workload.UID || owner.Kind != cluster.KindReplicaSet || workload.Kind != cluster.KindDeployment {
		return owner.UID == workload.UID
	}
	const longestName = 253
	name, cut := strings.CutSuffix(owner.Name, "-"+pod.Labels[hashLabel])
	return cut && (name == workload.Name || len(owner.Name) == longestName && strings.HasPrefix(workload.Name, name))
}

// Replicas is one workload at one moment.
type Replicas struct {
	Now time.Time
	// Pods holds those that belong to it.
	Pods []*corev1.Pod
	// Controllers holds the workload and the owners of its moving pods. One that is gone, or of a custom kind, is absent.
	Controllers map[types.UID]*Controller
	Namespace   *cluster.Namespace
}

// Running returns the pod of that UID, unless it has ended or been told to.
func (w *Replicas) Running(uid types.UID) *corev1.Pod {
	if i := slices.IndexFunc(w.Pods, func(pod *corev1.Pod) bool { return pod.UID == uid && active(pod) }); i >= 0 {
		return w.Pods[i]
	}
	return nil
}

func (w *Replicas) count(test func(*corev1.Pod) bool) (n int) {
	for _, pod := range w.Pods {
		if active(pod) && test(pod) {
			n++
		}
	}
	return n
}

func active(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func ready(pod *corev1.Pod) bool {
	_, is := readySince(pod)
	return is
}

func readySince(pod *corev1.Pod) (time.Time, bool) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.LastTransitionTime.Time, c.Status == corev1.ConditionTrue
		}
	}
	return time.Time{}, false
}

// availableAt is when a Ready pod counts as available. A kubelet's clock matters only if minReadySeconds is set.
func (w *Replicas) availableAt(pod *corev1.Pod, m *v1alpha1.PodMove) (at time.Time, isReady bool) {
	since, isReady := readySince(pod)
	if c := w.Controllers[m.Workload.UID]; c != nil && c.MinReady > 0 {
		at = since.Add(c.MinReady)
	}
	return at, isReady
}

func (w *Replicas) available(pod *corev1.Pod, m *v1alpha1.PodMove) bool {
	at, isReady := w.availableAt(pod, m)
	return isReady && !at.After(w.Now)
}

// changed says why the Deployment no longer wants the pod replaced by one more of its kind, or is "".
func (w *Replicas) changed(m *v1alpha1.PodMove) string {
	switch deployment, replicaSet := w.Controllers[m.Workload.UID], w.Controllers[m.Owner.UID]; {
	case deployment == nil:
		return "its Deployment was deleted"
	case deployment.desired() == 0:
		return "its Deployment was scaled to 0"
	case deployment.Update.Strategy == cluster.Recreate:
		return "its Deployment's strategy is now Recreate"
	case replicaSet.desired() == 0, deployment.template != replicaSet.template && !deployment.Update.Paused:
		return "its Deployment is rolling out"
	default:
		return ""
	}
}

// Begin describes a planned move for the Relocation's status. It reports false if the workload is no longer fit for it.
func (w *Replicas) Begin(pod *corev1.Pod, workload v1alpha1.MoveOwner, method v1alpha1.MoveMethod) (v1alpha1.PodMove, bool) {
	m := v1alpha1.PodMove{
		Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Node: pod.Spec.NodeName,
		Method: method, Since: metav1.NewTime(w.Now), Owner: OwnerOf(pod), Workload: workload,
	}
	for _, other := range w.Pods {
		if created := other.CreationTimestamp; created.After(m.Before.Newest.Time) {
			m.Before.Newest, m.Before.NewestUIDs = created, nil
		}
		if other.CreationTimestamp.Equal(&m.Before.Newest) {
			m.Before.NewestUIDs = append(m.Before.NewestUIDs, shortUID(other))
		}
	}
	if len(m.Before.NewestUIDs) > mostUIDs {
		m.Before.NewestUIDs = nil
	}
	m.Before.Ready = int32(w.count(func(other *corev1.Pod) bool { return other.UID != pod.UID && ready(other) }))
	// A released pod's replacement is waited for, whether that pod is Ready or not.
	covered := w.count(func(other *corev1.Pod) bool {
		return other.UID == pod.UID || ready(other) || isReleasedFrom(other, m.Owner)
	})
	m.Before.Unready = int32(max(w.Controllers[workload.UID].desired()-covered, 0))
	backedOff := w.count(func(other *corev1.Pod) bool {
		b, found := BackOffOf(other.Annotations)
		return found && (b.Until.IsZero() || b.Until.After(w.Now))
	})
	return m, backedOff == 0 && (method == v1alpha1.EvictFirst || w.changed(&m) == "" && pod.Labels[hashLabel] == hashOf(&m))
}

// mostUIDs keeps a status with 500 moves small enough to store.
const mostUIDs = 32

// isReleasedFrom reports whether the pod has that owner, but not as its controller.
func isReleasedFrom(pod *corev1.Pod, owner v1alpha1.MoveOwner) bool {
	return OwnerOf(pod).UID != owner.UID &&
		slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.UID == owner.UID })
}

func shortUID(pod *corev1.Pod) string { return string(pod.UID[:min(len(pod.UID), 8)]) }

// isNew reports whether a pod was created after the move began.
func isNew(pod *corev1.Pod, m *v1alpha1.PodMove) bool {
	before := &m.Before
	return pod.UID != m.UID && (pod.CreationTimestamp.After(before.Newest.Time) ||
		pod.CreationTimestamp.Equal(&before.Newest) && len(before.NewestUIDs) > 0 && !slices.Contains(before.NewestUIDs, shortUID(pod)))
}
