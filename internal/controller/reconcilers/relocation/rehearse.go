package relocation

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/controller/tolerations/tolerationpatch"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/relocation"
)

// rehearse creates the pod's successor as a dry run, since an eviction cannot be undone.
func (p *pass) rehearse(ctx context.Context, s relocation.Subject, m *v1alpha1.PodMove, pod *corev1.Pod) (refused bool, err error) {
	owner, err := p.owner(ctx, m.Namespace, m.Owner)
	if err != nil {
		return false, err
	}
	err = p.Client.Create(ctx, nextPod(owner, pod), client.DryRunAll)
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
		// Storage comes after admission.
		return false, nil
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota: "):
		// The old pod still counts, so the rules judge this. Quota is the last step of admission, and gives only text.
		return false, nil
	case isRefusal(err):
		p.refuse(s, p.Clock.Now().Add(refusalPeriod), relocation.Obstacle{
			Type: v1alpha1.StuckRefused, Message: "its next pod would be refused: " + reconciler.CutNote(err.Error()),
			Fix: "change the workload's template, or the rule that refuses it",
		})
		return true, nil
	default:
		return false, err
	}
}

// nextPod is what the owner would create. Without an owner that can be read, the pod stands for its own template.
func nextPod(owner client.Object, pod *corev1.Pod) *corev1.Pod {
	template := cluster.PodTemplate(pod).DeepCopy()
	if owner != nil {
		template = cluster.PodTemplate(owner).DeepCopy()
	} else {
		template.Spec.NodeName, template.Spec.EphemeralContainers = "", nil
		// Admission fills these in, and refuses values that it would not.
		template.Spec.Priority, template.Spec.PreemptionPolicy, template.Spec.Overhead = nil, nil, nil
	}
	controller := *metav1.GetControllerOfNoCopy(pod)
	// Setting it may take a right on the owner.
	controller.BlockOwnerDeletion = nil
	next := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: pod.Name, GenerateName: pod.GenerateName,
		Labels: template.Labels, Annotations: template.Annotations, OwnerReferences: []metav1.OwnerReference{controller},
	}}
	if set, ok := owner.(*appsv1.StatefulSet); ok {
		// As newStatefulSetPod in pkg/controller/statefulset.
		next.Spec.Hostname, next.Spec.Subdomain = pod.Name, set.Spec.ServiceName
		next.Labels = labels.Merge(next.Labels, labels.Set{
			appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.ControllerRevisionHashLabelKey: set.Status.UpdateRevision,
			appsv1.PodIndexLabel: strconv.Itoa(cluster.NewController(set).Ordinal(&cluster.Pod{Name: pod.Name})),
		})
		for i := range set.Spec.VolumeClaimTemplates {
			name := set.Spec.VolumeClaimTemplates[i].Name
			claim := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name + "-" + pod.Name}}
			next.Spec.Volumes = append(slices.DeleteFunc(next.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }),
				corev1.Volume{Name: name, VolumeSource: claim})
		}
	}
	return next
}

// isAnswer reports whether an error is the API server's, and not the network's.
func isAnswer(err error) bool {
	_, is := errors.AsType[*apierrors.StatusError](err)
	return is
}

// isRefusal is also true of a webhook that is down and fails closed, since the real request would fail as well.
func isRefusal(err error) bool {
	return tolerationpatch.IsRefusal(err) || isAnswer(err) && reconciler.IgnoreStale(err) != nil && !apierrors.IsTooManyRequests(err)
}
