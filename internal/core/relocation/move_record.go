package relocation

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

// A workload is left alone for firstBackOff after a failed move, and four times as long after each further one.
const (
	firstBackOff   = 30 * time.Second
	longestBackOff = 6 * time.Hour
)

// hashOf takes the hash from the ReplicaSet's name.
func hashOf(m *v1alpha1.PodMove) string {
	return m.Owner.Name[strings.LastIndexByte(m.Owner.Name, '-')+1:]
}

// NewRecord returns the record of a move that starts first.
func NewRecord(relocation, cause string, m *v1alpha1.PodMove) Record {
	return Record{
		Relocation: relocation, Cause: cause, Since: m.Since.UTC().Truncate(time.Second), Pod: m.UID, Hash: hashOf(m), Before: m.Before,
		ReplicaSet: Owner{m.Owner.Name, m.Owner.UID}, Deployment: Owner{m.Workload.Name, m.Workload.UID},
	}
}

// Abandoned describes the move of an annotated pod that no Relocation's status lists. It reports false if the pod is
// not released at all, as when the annotation was copied or forged.
func Abandoned(pod *corev1.Pod) (v1alpha1.PodMove, bool) {
	m := v1alpha1.PodMove{
		Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Node: pod.Spec.NodeName, Method: v1alpha1.StartFirst, Workload: OwnerOf(pod),
		Owner: v1alpha1.MoveOwner{APIVersion: "apps/v1", Kind: cluster.KindReplicaSet},
	}
	// The garbage collector drops the reference to a ReplicaSet that is gone, which leaves only the record.
	if r, found := RecordOf(pod.Annotations); found && r.Pod == pod.UID {
		m.Owner.Name, m.Owner.UID = r.ReplicaSet.Name, r.ReplicaSet.UID
		m.Before = r.Before
		if m.Workload.UID == "" {
			m.Workload = v1alpha1.MoveOwner{APIVersion: "apps/v1", Kind: cluster.KindDeployment, Name: r.Deployment.Name, UID: r.Deployment.UID}
		}
	}
	if i := slices.IndexFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == cluster.KindReplicaSet }); i >= 0 {
		m.Owner.Name, m.Owner.UID = pod.OwnerReferences[i].Name, pod.OwnerReferences[i].UID
	}
	return m, m.Workload.Kind == cluster.KindDeployment && m.Workload.Name != "" && m.Owner.UID != ""
}

// RemoveRecord returns the patch for a pod that has the annotation and is not released.
func RemoveRecord() Patch {
	return Patch{Annotations: map[string]*string{v1alpha1.RelocatingAnnotation: nil}}
}

// UndoPatch returns the patch that gives a released pod back, with the step's back-off.
func (s *Step) UndoPatch(m *v1alpha1.PodMove) Patch {
	p := NewRecord("", "", m).undo()
	p.Annotations = s.withBackOff(p.Annotations)
	return p
}

// SurplusPatch returns the patch that has the ReplicaSet delete the replacement once the old pod is back, if there is one.
// Among pods that are equally Ready it would go by restarts and crowded nodes, and might delete one that has opted out.
func (s *Step) SurplusPatch() (Patch, bool) {
	annotations := map[string]*string{corev1.PodDeletionCost: new(strconv.Itoa(math.MinInt32))}
	return Patch{Annotations: s.withBackOff(annotations)}, s.Replacement != nil
}

// BackOffPatch returns the patch that only records the step's back-off.
func (s *Step) BackOffPatch() Patch { return Patch{Annotations: s.withBackOff(map[string]*string{})} }

func (s *Step) withBackOff(annotations map[string]*string) map[string]*string {
	if s.BackOff != nil {
		annotations[v1alpha1.BackOffAnnotation] = new(toJSON(*s.BackOff))
	}
	return annotations
}

// nextBackOff counts on from the failures that the workload's pods record.
func (w *Replicas) nextBackOff(message string) *BackOff {
	const mostCounted, longestMessage = 1000, 1000
	b := &BackOff{Message: strings.ToValidUTF8(message[:min(len(message), longestMessage)], ""), Failures: 1}
	for _, pod := range w.Pods {
		if earlier, found := BackOffOf(pod.Annotations); found {
			b.Failures = max(b.Failures, min(earlier.Failures, mostCounted)+1)
		}
	}
	delay := firstBackOff
	for range b.Failures - 1 {
		delay = min(4*delay, longestBackOff)
	}
	b.Until = w.Now.Add(delay).UTC().Truncate(time.Second)
	return b
}
