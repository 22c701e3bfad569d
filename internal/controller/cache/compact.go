package cache

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/internal/core/workload"
)

// Pod is a pod as the cache holds it, and as the handlers of pod events get it. An empty corev1.Pod is already
// larger, so this has only the pod's identity and state, and shares the rest with its siblings. It never changes.
type Pod struct {
	// Object is noMeta. It answers for the fields that the cache drops. All pods share it, so no setter may be called.
	metav1.Object
	Namespace, Name string
	UID             types.UID

	version  string
	created  int64
	deletion *metav1.Time
	family   unique.Handle[family]
	// own is the protobuf of a pod with only what its controller gives to no sibling, or "".
	own          string
	node         unique.Handle[string]
	state        unique.Handle[state]
	readyChanged int64
	// unscheduled is the PodScheduled condition, unless that is true.
	unscheduled *corev1.PodCondition
}

// noMeta stands in for an ObjectMeta of each pod's own, which would nearly double its size.
var noMeta metav1.Object = &metav1.ObjectMeta{}

// family is what sibling pods have in common. Most of it stays protobuf, which is a sixth of the size, and
// which lets package unique find equal families and forget those that no pod has.
type family struct {
	namespace, controllerName string
	controller                types.UID
	daemon, antiAffinity      bool
	meta, spec                string
	// annotations is an ObjectMeta with nothing else, or "". Indexes read it for every pod while the store is locked.
	annotations string
}

type state struct {
	phase corev1.PodPhase
	ready corev1.ConditionStatus
}

// ownLabels differ among the pods of a StatefulSet or an indexed Job.
var ownLabels = []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation}

// Compact returns what the cache keeps of a pod.
func Compact(pod *corev1.Pod) *Pod {
	meta, spec := slimPod(pod)
	f := family{
		namespace: pod.Namespace, daemon: workload.ControllerKind(pod) == workload.DaemonSet,
		antiAffinity: spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil,
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		f.controller, f.controllerName = owner.UID, owner.Name
	}
	if len(meta.Annotations) > 0 {
		f.annotations, meta.Annotations = encode(&metav1.ObjectMeta{Annotations: meta.Annotations}), nil
	}
	own := takeOwn(&meta, &spec, f.daemon)
	f.meta, f.spec = encode(&meta), encode(&spec)
	p := &Pod{
		Object: noMeta, Name: pod.Name, UID: pod.UID, version: pod.ResourceVersion, created: pod.CreationTimestamp.Unix(),
		deletion: pod.DeletionTimestamp, family: unique.Make(f), own: own, node: unique.Make(pod.Spec.NodeName),
	}
	p.Namespace = p.family.Value().namespace
	s := state{phase: pod.Status.Phase}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			s.ready, p.readyChanged = c.Status, c.LastTransitionTime.Unix()
		} else if c.Type == corev1.PodScheduled && c.Status != corev1.ConditionTrue {
			p.unscheduled = new(c)
		}
	}
	p.state = unique.Make(s)
	return p
}

// takeOwn removes what would keep a pod from sharing a family with its siblings, and returns it as Pod.own.
func takeOwn(meta *metav1.ObjectMeta, spec *corev1.PodSpec, daemon bool) string {
	if daemon && spec.Affinity != nil {
		// It names the pod's node.
		own := &corev1.Pod{Spec: corev1.PodSpec{Affinity: spec.Affinity}}
		spec.Affinity = nil
		return encode(own)
	}
	if daemon || !slices.ContainsFunc(ownLabels, labels.Set(meta.Labels).Has) {
		return ""
	}
	// A StatefulSet names each pod's claims after it.
	own := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}}, Spec: corev1.PodSpec{Volumes: spec.Volumes}}
	meta.Labels, spec.Volumes = maps.Clone(meta.Labels), nil
	for _, key := range ownLabels {
		if value, ok := meta.Labels[key]; ok {
			own.Labels[key] = value
			delete(meta.Labels, key)
		}
	}
	return encode(own)
}

// Kubernetes' generated encoders cannot fail on these types, and their decoders read whatever they wrote.
func encode(message interface{ Marshal() ([]byte, error) }) string {
	wire, _ := message.Marshal()
	return string(wire)
}

func decodeMeta(wire string) (meta metav1.ObjectMeta) {
	_ = meta.Unmarshal([]byte(wire))
	return meta
}

// Expand returns the pod with all that placement reads. It is not fit to be sent back in an update.
func (p *Pod) Expand() *corev1.Pod { return p.complete(p.family.Value().expand()) }

// ExpandAll sorts pods by namespace and name, and expands one at a time. That brings siblings together, and they
// share their maps and slices.
func ExpandAll(pods []*Pod) iter.Seq2[*Pod, *corev1.Pod] {
	slices.SortFunc(pods, func(a, b *Pod) int { return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name)) })
	return func(yield func(*Pod, *corev1.Pod) bool) {
		var shared *corev1.Pod
		for i, p := range pods {
			if i == 0 || p.family != pods[i-1].family {
				shared = p.family.Value().expand()
			}
			if !yield(p, p.complete(new(*shared))) {
				return
			}
		}
	}
}

func (f family) expand() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: decodeMeta(f.meta)}
	_ = pod.Spec.Unmarshal([]byte(f.spec))
	pod.Annotations = decodeMeta(f.annotations).Annotations
	return pod
}

// complete adds to a family's pod what is this one's alone.
func (p *Pod) complete(pod *corev1.Pod) *corev1.Pod {
	pod.Namespace, pod.Name, pod.UID, pod.ResourceVersion = p.Namespace, p.Name, p.UID, p.version
	pod.CreationTimestamp, pod.DeletionTimestamp, pod.Spec.NodeName = p.GetCreationTimestamp(), p.deletion, p.Node()
	if p.own != "" {
		var own corev1.Pod
		_ = own.Unmarshal([]byte(p.own))
		if p.IsDaemon() {
			pod.Spec.Affinity = own.Spec.Affinity
		} else {
			pod.Labels, pod.Spec.Volumes = labels.Merge(pod.Labels, own.Labels), own.Spec.Volumes
		}
	}
	s := p.state.Value()
	if pod.Status.Phase = s.phase; s.ready != "" {
		pod.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodReady, Status: s.ready, LastTransitionTime: metav1.Unix(p.readyChanged, 0)},
		}
	}
	if p.unscheduled != nil {
		pod.Status.Conditions = append(pod.Status.Conditions, *p.unscheduled)
	}
	return pod
}

// Node is where the pod is bound, or "".
func (p *Pod) Node() string { return p.node.Value() }

// IsActive reports whether the pod has neither ended nor been told to.
func (p *Pod) IsActive() bool { return isActive(p.deletion, p.state.Value().phase) }

// IsWaiting reports whether the scheduler has found no node for the pod.
func (p *Pod) IsWaiting() bool {
	return p.unscheduled != nil && p.unscheduled.Status == corev1.ConditionFalse && p.Node() == "" && p.IsActive()
}

// IsDaemon reports whether the pod's controller is a DaemonSet.
func (p *Pod) IsDaemon() bool { return p.family.Value().daemon }

// HasAntiAffinity reports whether the pod keeps away from other pods.
func (p *Pod) HasAntiAffinity() bool { return p.family.Value().antiAffinity }

// ControllerUID is what the pods of one controller have in common. A bare pod has its own.
func (p *Pod) ControllerUID() types.UID { return cmp.Or(p.family.Value().controller, p.UID) }

// PlacedLike reports whether two pods agree in all that a decision on their placement reads.
func (p *Pod) PlacedLike(other *Pod) bool {
	// Each pod of a DaemonSet has an affinity for its own node, and is given none.
	return p.family == other.family && (p.Node() == "") == (other.Node() == "") && (p.IsDaemon() || p.own == other.own)
}

// GetNamespace is for client.Object.
func (p *Pod) GetNamespace() string { return p.Namespace }

// GetName is for client.Object.
func (p *Pod) GetName() string { return p.Name }

// GetUID is for client.Object.
func (p *Pod) GetUID() types.UID { return p.UID }

// GetResourceVersion is for client.Object.
func (p *Pod) GetResourceVersion() string { return p.version }

// GetCreationTimestamp is for client.Object.
func (p *Pod) GetCreationTimestamp() metav1.Time { return metav1.Unix(p.created, 0) }

// GetDeletionTimestamp is for client.Object.
func (p *Pod) GetDeletionTimestamp() *metav1.Time { return p.deletion }

// GetObjectKind is for client.Object.
func (*Pod) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject is for client.Object.
func (p *Pod) DeepCopyObject() runtime.Object { return new(*p) }

// GetLabels is for client.Object. It decodes what it returns.
func (p *Pod) GetLabels() map[string]string { return p.Expand().Labels }

// GetOwnerReferences is for client.Object. It decodes what it returns.
func (p *Pod) GetOwnerReferences() []metav1.OwnerReference {
	return decodeMeta(p.family.Value().meta).OwnerReferences
}

// GetAnnotations is for client.Object. It decodes what it returns.
func (p *Pod) GetAnnotations() map[string]string {
	return decodeMeta(p.family.Value().annotations).Annotations
}
