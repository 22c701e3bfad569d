package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// Deadlock is a taint that keeps the pod out and will never go, because the workload that removes it cannot run.
type Deadlock struct {
	// Message describes the deadlock.
	Message string `json:"message"`
	// Workload is the workload that needs more tolerations to end it.
	Workload cluster.Ref `json:"workload"`
	// Tolerations are the tolerations that it needs.
	Tolerations []corev1.Toleration `json:"tolerations"`
}

// addDeadlocks corrects an answer that counts on such a taint to pass.
func (e *Explainer) addDeadlocks(q *diagnosis.Question, result *Workload) {
	var found []*deadlock.Deadlock
	for i := range result.NodeGroups {
		group := &result.NodeGroups[i]
		for _, d := range slices.Concat(e.markDeadlocked(group), e.blockDeadlockedPool(group, q.Check.Template)) {
			if !slices.Contains(found, d) {
				found = append(found, d)
			}
		}
	}
	if len(found) == 0 {
		return
	}
	result.reconsider()
	for _, d := range found {
		result.Deadlocks = append(result.Deadlocks, Deadlock{Message: d.String(), Workload: d.Remover().Ref, Tolerations: d.Tolerations})
		if d.Remover().Ref == result.Ref {
			result.Fix = cmp.Or(e.judge.Try(&result.Diagnosis, diagnosis.Patch{Tolerations: d.Tolerations}), result.Fix)
		}
	}
}

// reconsider brings an answer up to date with groups that were found to be Blocked after all.
func (w *Workload) reconsider() {
	if w.NearestMiss != nil {
		w.NearestMiss = new(*w.NearestMiss)
	}
	slices.SortStableFunc(w.NodeGroups, func(a, b schedule.NodeGroup) int { return cmp.Compare(a.Verdict.Rank(), b.Verdict.Rank()) })
	if !w.HasPlace() {
		w.WaitsFor = diagnosis.AwaitedGates(w.NodeGroups)
	}
	if w.Stranded() {
		w.NearestMiss = cmp.Or(w.NearestMiss, &w.NodeGroups[0])
	}
}

// markDeadlocked rewrites the reasons whose taint a deadlock keeps on every node of the group.
func (e *Explainer) markDeadlocked(group *schedule.NodeGroup) (found []*deadlock.Deadlock) {
	if group.Verdict != schedule.Blocked || group.Pool != nil {
		return nil
	}
	for i := range group.Reasons {
		r := &group.Reasons[i]
		if r.Taint == nil || r.About == nil || !r.About.Passes() {
			continue
		}
		held := 0
		for _, d := range e.deadlocks() {
			before := held
			for node := range group.Nodes.All() {
				if d.Holds(node, r.Taint) {
					held++
				}
			}
			if held > before {
				found = append(found, d)
			}
		}
		if held >= group.Nodes.Len() {
			r.Stuck = true
			r.Message = strings.TrimSuffix(r.Message, " ("+diagnosis.Outlook(*r.About)+")") + " (it stays, because of a deadlock)"
		}
	}
	return found
}

// blockDeadlockedPool blocks a pool whose new nodes would never lose a startup taint that keeps the pod out.
func (e *Explainer) blockDeadlockedPool(group *schedule.NodeGroup, t *cluster.Template) (found []*deadlock.Deadlock) {
	if group.Verdict != schedule.Provisionable {
		return nil
	}
	for _, startup := range e.policies.Settings().Untolerated(group.Pool.StartupTaints, t.Tolerations,
		corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute) {
		for _, d := range e.deadlocks() {
			if d.HoldsPool(group.NodePool, &startup) {
				found, group.Verdict = append(found, d), schedule.Blocked
				group.Reasons = append(group.Reasons, schedule.Reason{
					Type: schedule.ReasonTaint, Taint: &startup, Stuck: true,
					Message: fmt.Sprintf("its new nodes would keep the startup taint %s, because of a deadlock", startup.ToString()),
				})
			}
		}
	}
	return found
}
