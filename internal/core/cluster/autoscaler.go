package cluster

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const autoscalerPrefix = "cluster-autoscaler.kubernetes.io/"

// AutoscalerHints is what cluster-autoscaler reads in a pod besides its placement.
type AutoscalerHints struct {
	// SafeToEvict and ScaleUpDelay are those annotations as written.
	SafeToEvict, ScaleUpDelay string
	// LocalStorage is set when the pod has data on its node that it has not called safe to lose.
	LocalStorage bool
}

// autoscalerHints mirrors utils/drain/drain.go in cluster-autoscaler. Most pods have none, and get nil.
func autoscalerHints(annotations map[string]string, volumes []corev1.Volume) *AutoscalerHints {
	hints := AutoscalerHints{
		SafeToEvict:  annotations[safeToEvict],
		ScaleUpDelay: annotations[autoscalerPrefix+"pod-scale-up-delay"],
	}
	for i := range volumes {
		if v := &volumes[i]; v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory {
			safe := strings.Split(annotations[autoscalerPrefix+"safe-to-evict-local-volumes"], ",")
			hints.LocalStorage = hints.LocalStorage || !slices.Contains(safe, v.Name)
		}
	}
	if hints == (AutoscalerHints{}) {
		return nil
	}
	return new(hints)
}
