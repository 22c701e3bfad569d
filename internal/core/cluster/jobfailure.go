package cluster

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const defaultBackoffLimit = 6

// failsOnEviction follows matchPodFailurePolicy in pkg/controller/job, where the first rule that matches decides.
func failsOnEviction(job *batchv1.Job) bool {
	for _, rule := range ptr.Deref(job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		disrupted := slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return c.Type == corev1.DisruptionTarget && c.Status != corev1.ConditionFalse
		})
		fails := rule.Action == batchv1.PodFailurePolicyActionFailJob || rule.Action == batchv1.PodFailurePolicyActionFailIndex
		if fails && (disrupted || matchesSignal(rule.OnExitCodes)) {
			return true
		}
		if disrupted && rule.Action == batchv1.PodFailurePolicyActionIgnore {
			return false
		}
	}
	if perIndex := job.Spec.BackoffLimitPerIndex; perIndex != nil {
		return *perIndex == 0
	}
	return job.Status.Failed >= ptr.Deref(job.Spec.BackoffLimit, defaultBackoffLimit)
}

// matchesSignal reports whether a rule matches a container that SIGTERM or SIGKILL has ended.
func matchesSignal(codes *batchv1.PodFailurePolicyOnExitCodesRequirement) bool {
	return codes != nil && slices.ContainsFunc([]int32{143, 137}, func(code int32) bool {
		return slices.Contains(codes.Values, code) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
	})
}
