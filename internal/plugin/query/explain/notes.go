package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/taint"
)

// noteLoops speaks of timed tolerations for taints that stay.
func (e *Explainer) noteLoops(w *Workload, t *cluster.Template) []string {
	var notes []string
	for i := range w.NodeGroups {
		if w.NodeGroups[i].EvictAfterSeconds == nil {
			continue
		}
		for taints := range e.judge.TaintsOf(&w.NodeGroups[i]) {
			staying := slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool {
				return gate.AboutTaint(e.snapshot, &t).Passes()
			})
			eviction, evicted := e.policies.Settings().Eviction(staying, t.Tolerations)
			if !evicted {
				continue
			}
			outcome := "its replacement may land there again: a loop"
			if w.Kind == cluster.KindPod {
				outcome = "nothing replaces it"
			}
			note := fmt.Sprintf("While %s stays, the pod is evicted after %d s, and %s. "+
				"Remove tolerationSeconds to stay, or the toleration to keep away.",
				eviction.Taint.ToString(), eviction.AfterSeconds, outcome)
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	return notes
}

// noteMissingSelector speaks of a pod that is let into a dedicated pool, but not held to it.
func (e *Explainer) noteMissingSelector(w *Workload, t *cluster.Template) []string {
	named := slices.DeleteFunc(slices.Clone(t.Tolerations), func(t corev1.Toleration) bool { return t.Key == "" })
	dedicated := func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && e.policies.Settings().First(named, &t) >= 0 &&
			!gate.AboutTaint(e.snapshot, &t).Passes()
	}
	var tolerated *corev1.Taint
	var label string
	elsewhere := false
	for i := range w.NodeGroups {
		group := &w.NodeGroups[i]
		if group.Verdict == schedule.Blocked {
			continue
		}
		for taints, node := range e.judge.TaintsOf(group) {
			switch k := slices.IndexFunc(taints, dedicated); {
			case k < 0:
				elsewhere = true
			case tolerated != nil:
			case group.Pool != nil:
				tolerated = &taints[k]
				if key, value := group.Pool.Label(); key != "" {
					label = key + "=" + value
				}
			default:
				tolerated, label = &taints[k], cluster.PoolLabel(node.Node)
			}
		}
	}
	if tolerated == nil || !elsewhere {
		return nil
	}
	if label == "" {
		label = "a label of those nodes"
	}
	return []string{fmt.Sprintf("It tolerates %s but can land elsewhere: a toleration does not attract. "+
		"To hold it there, add a nodeSelector for %s.", tolerated.ToString(), label)}
}

// notePools speaks of startup taints that a pool declares as lasting ones.
func notePools(w *Workload) []string {
	var notes []string
	for _, group := range w.NodeGroups {
		for _, reason := range group.Reasons {
			if group.NodePool != "" && reason.About != nil && reason.About.Class == taint.Startup {
				notes = append(notes, fmt.Sprintf("NodePool %s lists %s under taints, so it adds no node for this pod. "+
					"Move it to startupTaints.", group.NodePool, reason.Taint.Key))
			}
		}
	}
	return notes
}

// guardWarnings words the objections that do not stop the pod.
func guardWarnings(violations []guard.Violation) []string {
	var warnings []string
	for _, v := range violations {
		if v.Action != v1alpha1.GuardDeny {
			warnings = append(warnings, fmt.Sprintf("%s; its action is %s, so the pod is admitted", v.Message, v.Action))
		}
	}
	return warnings
}

// noteMember says which ordinal of a StatefulSet the answer is for.
func noteMember(member *cluster.Member) []string {
	switch {
	case member == nil:
		return nil
	case member.Pod == nil:
		return []string{"This answer is for pod " + member.Name + ", with its own claims."}
	default:
		return []string{"This answer is for pod " + member.Name + ", with its own claims. It runs now, but could not be made again."}
	}
}
