package cluster

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Member is one ordinal of a StatefulSet.
type Member struct {
	Name string
	// Pod is nil unless the ordinal has a pod that is bound, and neither finished nor terminating.
	Pod *Pod
}

// Members returns the ordinals that have a claim already, and so are not alike. For a StatefulSet that
// is scaled to zero, they are those that left one behind.
func (w *Workload) Members(storage Storage) []Member {
	if len(w.ClaimTemplates) == 0 {
		return nil
	}
	count, bound := int(w.Replicas), map[string]*Pod{}
	for _, pod := range w.Pods {
		if pod.Node != "" && pod.Active() {
			bound[pod.Name] = pod
		}
		if w.Inferred && pod.Active() {
			count = max(count, w.Ordinal(pod)+1)
		}
	}
	var members []Member
	for i := 0; i < len(storage.Claims)+len(w.Pods) && (i < count || count == 0 && i == len(members)); i++ {
		name := w.PodName(i)
		if slices.ContainsFunc(w.ClaimTemplates, func(claim string) bool {
			return storage.Claims[Ref{Namespace: w.Namespace, Name: claim + "-" + name}] != nil
		}) {
			members = append(members, Member{name, bound[name]})
		}
	}
	return members
}

// PodName names the workload's pod at an index, as a StatefulSet does.
func (w *Workload) PodName(index int) string {
	return w.PodStem() + "-" + strconv.Itoa(w.FirstOrdinal+index)
}

// Ordinal returns the number in the name of a StatefulSet's pod, or -1.
func (w *Workload) Ordinal(pod *Pod) int {
	ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, w.Name+"-"))
	if err != nil {
		return -1
	}
	return ordinal
}

// WithClaims returns the template with the claims that a StatefulSet gives its pod of that name. They
// take the place of volumes of the same name.
func (w *Workload) WithClaims(t Template, pod string) Template {
	if w.GivesClaimsByHand() {
		if i := slices.IndexFunc(w.Pods, func(p *Pod) bool { return p.Name == pod }); i >= 0 {
			t.Volumes = w.Pods[i].Template.Volumes
		}
		return t
	}
	t.Volumes = w.sharedVolumes(t.Volumes)
	for _, claim := range w.ClaimTemplates {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim + "-" + pod}
		t.Volumes = append(t.Volumes, corev1.Volume{Name: claim, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
	}
	return t
}

// GivesClaimsByHand reports whether an operator gives each pod claims of its own, as those for databases
// do. A pod's successor is then taken to get that pod's.
func (w *Workload) GivesClaimsByHand() bool {
	if !w.Inferred && w.Custom == nil || len(w.ClaimTemplates) > 0 ||
		w.Kind == KindStatefulSet || w.Kind == KindDeployment || w.Kind == KindReplicaSet {
		return false
	}
	sameClaim := func(a, b corev1.Volume) bool {
		x, y := a.PersistentVolumeClaim, b.PersistentVolumeClaim
		return x == y || x != nil && y != nil && x.ClaimName == y.ClaimName
	}
	return (len(w.Template.Volumes) > 0 || w.Custom != nil) &&
		slices.ContainsFunc(w.Pods, func(p *Pod) bool { return !slices.EqualFunc(p.Template.Volumes, w.Template.Volumes, sameClaim) })
}

func (w *Workload) sharedVolumes(volumes []corev1.Volume) []corev1.Volume {
	return slices.DeleteFunc(slices.Clone(volumes), func(v corev1.Volume) bool { return slices.Contains(w.ClaimTemplates, v.Name) })
}

// inferClaims tells a stand-in pod's own claims from those that all pods share.
func (w *Workload) inferClaims() {
	for _, v := range w.Template.Volumes {
		if v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == v.Name+"-"+w.StandIn.Name {
			w.ClaimTemplates = append(w.ClaimTemplates, v.Name)
		}
	}
	w.Template.Volumes = w.sharedVolumes(w.Template.Volumes)
}
