package manifest

import (
	"bytes"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
)

// replica is a stored pod that has a controller, with only the metadata and status that placement reads. Nearly all of
// a dump is replicas, and they differ from their siblings in a few fields.
type replica struct {
	typeMeta
	Metadata struct {
		Name              string                  `json:"name"`
		Namespace         string                  `json:"namespace"`
		UID               types.UID               `json:"uid"`
		CreationTimestamp time.Time               `json:"creationTimestamp"`
		DeletionTimestamp *metav1.Time            `json:"deletionTimestamp"`
		GracePeriod       *int64                  `json:"deletionGracePeriodSeconds"`
		Finalizers        []string                `json:"finalizers"`
		Labels            map[string]string       `json:"labels"`
		Annotations       map[string]string       `json:"annotations"`
		OwnerReferences   []metav1.OwnerReference `json:"ownerReferences"`
	} `json:"metadata"`
	Spec   corev1.PodSpec `json:"spec"`
	Status struct {
		Phase      corev1.PodPhase `json:"phase"`
		Conditions []struct {
			Type               corev1.PodConditionType `json:"type"`
			Status             corev1.ConditionStatus  `json:"status"`
			Reason             string                  `json:"reason"`
			Message            string                  `json:"message"`
			LastTransitionTime time.Time               `json:"lastTransitionTime"`
		} `json:"conditions"`
		NominatedNodeName string            `json:"nominatedNodeName"`
		StartTime         time.Time         `json:"startTime"`
		Containers        []containerStatus `json:"containerStatuses"`
		InitContainers    []containerStatus `json:"initContainerStatuses"`
		allocation
	} `json:"status"`
}

// allocation is what the kubelet has given a pod or a container, which differs from its spec during a resize.
type allocation struct {
	Allocated corev1.ResourceList          `json:"allocatedResources"`
	Resources *corev1.ResourceRequirements `json:"resources"`
}

type containerStatus struct {
	Name string `json:"name"`
	allocation
}

// replicaReader decodes what siblings share only once.
type replicaReader struct {
	options json.Options
	scratch replica
	// A pod is large, so its memory is used again. Those up to used have been given out.
	pods []*corev1.Pod
	used int
}

func newReplicaReader() *replicaReader {
	return &replicaReader{options: json.JoinOptions(lenient, json.WithUnmarshalers(json.JoinUnmarshalers(
		shared[map[string]string](nil), shared[[]metav1.OwnerReference](nil),
		shared[[]corev1.Container](maskToken), shared[[]corev1.Volume](maskToken), shared[[]corev1.EphemeralContainer](nil),
		shared[[]corev1.Toleration](nil), shared[*corev1.Affinity](nil), shared[[]corev1.TopologySpreadConstraint](nil),
		shared[corev1.ResourceList](nil), shared[*corev1.ResourceRequirements](nil), shared[*corev1.PodSecurityContext](nil),
	)))}
}

// shared decodes each text of a T once, after an optional edit. Siblings stand together in a dump, so it need not
// remember many.
func shared[T any](edit func(text []byte)) *json.Unmarshalers {
	const most = 256
	var text []byte
	byText := map[string]*T{}
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, into *T) error {
		raw, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		if text = append(text[:0], raw...); edit != nil {
			edit(text)
		}
		value, ok := byText[string(text)]
		if !ok {
			value = new(T)
			if err := json.Unmarshal(text, value, platform.QuantityGuard()); err != nil {
				return err
			}
			if len(byText) >= most {
				clear(byText)
			}
			byText[string(text)] = value
		}
		*into = *value
		return nil
	})
}

// read returns nil if the item is no replica or is unusual in any way. Document.Object then decodes it, and says what
// is wrong. The pod is valid until release.
func (r *replicaReader) read(item jsontext.Value, inherited typeMeta) *corev1.Pod {
	p, m, s := &r.scratch, &r.scratch.Metadata, &r.scratch.Status
	// No pod goes on to use these two, so their memory can be used again.
	conditions, containers := s.Conditions[:0], s.Containers[:0]
	*p = replica{}
	s.Conditions, s.Containers = conditions, containers

	if json.Unmarshal(item, p, r.options) != nil || p.or(inherited) != (typeMeta{"v1", cluster.KindPod}) {
		return nil
	}
	if r.used == len(r.pods) {
		r.pods = append(r.pods, &corev1.Pod{})
	}
	pod := r.pods[r.used]
	*pod = corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: m.Name, Namespace: m.Namespace, UID: m.UID, Labels: m.Labels, Annotations: m.Annotations,
			OwnerReferences: m.OwnerReferences, CreationTimestamp: localTime(m.CreationTimestamp), DeletionTimestamp: m.DeletionTimestamp,
			DeletionGracePeriodSeconds: m.GracePeriod, Finalizers: m.Finalizers,
		},
		Spec: p.Spec,
		Status: corev1.PodStatus{
			Phase: s.Phase, NominatedNodeName: s.NominatedNodeName, AllocatedResources: s.Allocated, Resources: s.Resources,
			ContainerStatuses: withAllocation(s.Containers), InitContainerStatuses: withAllocation(s.InitContainers),
		},
	}
	isStored := m.UID != "" && m.Name != "" && m.Namespace != ""
	if !isStored || metav1.GetControllerOfNoCopy(pod) == nil || slices.ContainsFunc(p.Spec.Volumes, wronglyMasked) {
		return nil
	}
	if !s.StartTime.IsZero() {
		pod.Status.StartTime = new(localTime(s.StartTime))
	}
	for _, c := range s.Conditions {
		if c.Type == corev1.PodReady || c.Type == corev1.PodResizePending || c.Type == corev1.PodScheduled && p.Spec.NodeName == "" {
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
				Type: c.Type, Status: c.Status, Reason: c.Reason, Message: c.Message, LastTransitionTime: localTime(c.LastTransitionTime),
			})
		}
	}
	r.used++
	return pod
}

func (r *replicaReader) release() { r.used = 0 }

func withAllocation(containers []containerStatus) (statuses []corev1.ContainerStatus) {
	for _, c := range containers {
		if c.Allocated != nil || c.Resources != nil {
			statuses = append(statuses, corev1.ContainerStatus{Name: c.Name, AllocatedResources: c.Allocated, Resources: c.Resources})
		}
	}
	return statuses
}

// localTime is as metav1.Time decodes it.
func localTime(t time.Time) metav1.Time {
	if t.IsZero() {
		return metav1.Time{}
	}
	return metav1.NewTime(t.Local())
}

const tokenPrefix, tokenMask = "kube-api-access-", "token"

// maskToken overwrites the random end of the name that the API server gives each pod's token volume.
func maskToken(text []byte) {
	for {
		var before []byte
		before, text, _ = bytes.Cut(text, []byte(tokenPrefix))
		if len(text) <= len(tokenMask) {
			return
		}
		before, isStart := bytes.CutSuffix(before, []byte(`"`))
		isName := isStart && bytes.HasSuffix(bytes.TrimRight(before, " "), []byte(`"name":`))
		if isName && text[len(tokenMask)] == '"' && !bytes.ContainsAny(text[:len(tokenMask)], `"\`) {
			copy(text, tokenMask)
		}
	}
}

// wronglyMasked reports whether a volume was only named like a token's. Placement may read that name.
func wronglyMasked(volume corev1.Volume) bool {
	return volume.Projected == nil && volume.Name == tokenPrefix+tokenMask
}
