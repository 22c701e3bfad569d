package policy

import (
	"maps"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"tollgate.dev/tollgate/internal/core/cluster"
)

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// nextPodLabels is Workload.PodLabels, with the hash of a Deployment's current ReplicaSet where rules
// about other pods may compare it.
func nextPodLabels(snapshot *cluster.Snapshot, w *cluster.Workload) map[string]string {
	labels, t := w.PodLabels(), &w.Template
	if w.Kind != cluster.KindDeployment || t.PodAffinity == nil && t.AntiAffinity == nil && len(t.TopologySpread) == 0 {
		return labels
	}
	// Revisions that differ only in an image look alike here. The newest pod tells which is current.
	var newest *cluster.Pod
	for _, pod := range w.Pods {
		isNewer := newest == nil || pod.Created.After(newest.Created)
		if !isNewer || pod.Template.Labels[hashLabel] == "" || pod.Terminating {
			continue
		}
		if newest != nil && pod.Owner == newest.Owner || !outdated(snapshot, w, pod) {
			newest = pod
		}
	}
	if newest != nil {
		labels = maps.Clone(labels)
		labels[hashLabel] = newest.Template.Labels[hashLabel]
	}
	return labels
}

// outdated reports whether the pod's ReplicaSet is known to have another template than the Deployment.
func outdated(snapshot *cluster.Snapshot, deployment *cluster.Workload, pod *cluster.Pod) bool {
	replicaSet := snapshot.Controller(pod.Owner)
	if replicaSet == nil {
		return false
	}
	template := replicaSet.Template
	template.Labels = maps.Clone(template.Labels)
	delete(template.Labels, hashLabel)
	// The first is far quicker, and settles most.
	return !reflect.DeepEqual(&template, &deployment.Template) && !equality.Semantic.DeepEqual(template, deployment.Template)
}
