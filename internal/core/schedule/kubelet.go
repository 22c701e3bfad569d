package schedule

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
)

// KubeletRefusal says why a node's kubelet would fail a pod that is bound to it. The scheduler does not know
// these rules, so Check does not apply them. It mirrors Admit in pkg/kubelet/eviction and pkg/kubelet/lifecycle.
func KubeletRefusal(node *corev1.Node, t *cluster.Template, rules taint.Rules) (reason Reason, refused bool) {
	refuse := func(format string, args ...any) (Reason, bool) {
		return Reason{Type: ReasonKubelet, Message: fmt.Sprintf(format, args...)}, true
	}
	if runs := node.Labels[corev1.LabelOSStable]; runs != "" {
		for _, wanted := range []string{t.Labels[corev1.LabelOSStable], string(t.OS)} {
			if wanted != "" && wanted != runs {
				return refuse("the kubelet rejects a pod for %s, as the node runs %s (PodOSNotSupported)", wanted, runs)
			}
		}
	}

	pressures := pressuresOn(node)
	_, mirror := t.Annotations[corev1.MirrorPodAnnotationKey]
	if len(pressures) == 0 || mirror || t.PriorityValue() >= cluster.CriticalPriority {
		return Reason{}, false
	}
	memory := corev1.Taint{Key: corev1.TaintNodeMemoryPressure, Effect: corev1.TaintEffectNoSchedule}
	if slices.Equal(pressures, []string{string(corev1.NodeMemoryPressure)}) &&
		(!t.BestEffort() || rules.First(t.Tolerations, &memory) >= 0) {
		return Reason{}, false
	}
	return refuse("the kubelet rejects the pod, which is not critical, as the node has %s (Evicted)", strings.Join(pressures, " and "))
}

func pressuresOn(node *corev1.Node) (pressures []string) {
	for _, c := range node.Status.Conditions {
		isPressure := c.Type == corev1.NodeMemoryPressure || c.Type == corev1.NodeDiskPressure || c.Type == corev1.NodePIDPressure
		if isPressure && c.Status == corev1.ConditionTrue {
			pressures = append(pressures, string(c.Type))
		}
	}
	return pressures
}
