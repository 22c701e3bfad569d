package diagnosis

import (
	"slices"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// checkQuotas returns a quota's refusal of a pod that the workload needs. That of an extra pod is only a note.
func (j *Judge) checkQuotas(w *cluster.Workload, candidate schedule.Candidate) (refusal string, notes []string) {
	// A Pending pod is counted already, and the question is then about that pod.
	gone := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *cluster.Pod) bool {
		return pod.Node != "" && !slices.Contains(candidate.Replaces, pod)
	})
	refusal = j.quotas.Refusal(w.Namespace, candidate.Template, gone...)
	if refusal != "" && w.WantsNoPods() && j.quotas.Unstated(w.Namespace, candidate.Template) == "" {
		return "", []string{"It needs no pod now, and there is no room for one: " + refusal + "."}
	}
	active := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *cluster.Pod) bool {
		return pod.Finished() || pod.Terminating || pod.ReleasedFrom != ""
	})
	if refusal == "" || len(active) < w.Desired() {
		return refusal, nil
	}
	// With all its replicas, the next pod that it needs takes the place of one of them.
	makesRoom := func(pod *cluster.Pod) bool { return j.quotas.Refusal(w.Namespace, candidate.Template, pod) == "" }
	if !slices.ContainsFunc(active, makesRoom) {
		return refusal, nil
	}
	return "", []string{"It has all its replicas, but no room for an extra pod, such as a rollout may add: " + refusal + "."}
}
