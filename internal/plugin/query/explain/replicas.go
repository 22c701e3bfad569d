package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// addReplicas says how many of the workload's pods run, and whether the rest fit together.
func (e *Explainer) addReplicas(q *diagnosis.Question, result *Workload) {
	w := q.Workload
	if e.snapshot.Lacks(w.Namespace, "pods") {
		return
	}
	r := e.judge.Replicas(w)
	if w.Role() == cluster.Daemon {
		r = e.judge.DaemonPods(q)
	}
	result.Notes = append(result.Notes, noteReleased(w.Pods...)...)
	if result.Replicas = r; r == nil {
		return
	}
	if !result.HasPlace() && slices.ContainsFunc(result.NodeGroups, func(g schedule.NodeGroup) bool { return g.Pool != nil && isStuck(g) }) {
		r.Blocked, r.NeedNewNode = r.Blocked+r.NeedNewNode, 0
	}
	if r.Unchecked > 0 && e.KnowsNodes() {
		result.NotChecked = append(result.NotChecked, gap.Unmodelled("whether the last %d replicas fit, which would take long", r.Unchecked))
	}
	if r.Rest() > r.Pending {
		result.FailedCreate = statementOf(w.ReplicaFailure)
		result.Notes = append(result.Notes, noteTerminating(w)...)
	}
	switch {
	case r.Blocked > 0 && result.HasPlace():
		e.mendSpread(w, result)
	case r.Desired > 0 && r.Rest() == 0 && result.Stranded() && e.judge.CanReplace(q):
		result.Full, result.Advice = true, nil
		if result.Fix != nil && result.Fix.Patch.TopologySpreadConstraints == nil {
			// Nothing is wrong that would justify opening a reserved node.
			result.Fix = nil
		}
		result.Notes = append(result.Notes, noteStalledRollout(w)...)
	}
}

// noteReleased speaks of the pods that run and are not counted as replicas.
func noteReleased(pods ...*cluster.Pod) (notes []string) {
	for _, pod := range pods {
		if pod.ReleasedFrom != "" && diagnosis.IsRunning(pod) {
			notes = append(notes, fmt.Sprintf("A Relocation is moving pod %s, which runs until its replacement is available and is no replica "+
				"meanwhile. To see the move: %s", pod.Name, disruption.ShellLine("kubectl", "tollgate", "status", "-n", pod.Namespace)))
		}
	}
	return notes
}

// noteTerminating speaks of a replacement that is not made, whether or not it would fit.
func noteTerminating(w *cluster.Workload) []string {
	i := slices.IndexFunc(w.Pods, func(pod *cluster.Pod) bool { return pod.Terminating && !pod.Finished() })
	if i < 0 || !w.Replacement.AfterTermination {
		return nil
	}
	return []string{fmt.Sprintf("Pod %s is Terminating, and gets no replacement until it is gone.", w.Pods[i].Name)}
}

// mendSpread looks past the first pod: a spread constraint that counts tainted nodes binds only later.
func (e *Explainer) mendSpread(w *cluster.Workload, result *Workload) {
	r := result.Replicas
	if !slices.ContainsFunc(w.Template.TopologySpread, isHard) {
		return
	}
	patch := diagnosis.Patch{TopologySpreadConstraints: diagnosis.HonouringTaints(w.Template.TopologySpread)}
	patched := patch.Apply(w)
	patched.Pods = slices.DeleteFunc(slices.Clone(w.Pods), diagnosis.IsPending)
	if after := e.judge.Replicas(patched); after != nil && after.Fit > r.Fit && len(after.Nodes) > len(r.Nodes) {
		opens := e.state.SetOf(after.Nodes[len(r.Nodes):]...).Names()
		result.Fix = &diagnosis.Fix{Patch: patch, Opens: diagnosis.Places{Nodes: opens}}
		result.Notes = append(result.Notes, fmt.Sprintf("Placed one by one, %d of its %d replicas would run and %d would wait. "+
			"With the fix, %d would run.", r.Running+r.Fit, r.Desired, r.Blocked, r.Running+after.Fit))
	}
}

func isHard(c corev1.TopologySpreadConstraint) bool {
	return c.WhenUnsatisfiable == corev1.DoNotSchedule
}

// noteStalledRollout speaks to a full Deployment whose rollouts must add a pod before they may remove one.
func noteStalledRollout(w *cluster.Workload) []string {
	// A rule with matchLabelKeys may not count the pods of an older template.
	perRevision := slices.ContainsFunc(w.Template.PodAffinityTerms(), func(t corev1.PodAffinityTerm) bool { return len(t.MatchLabelKeys) > 0 }) ||
		slices.ContainsFunc(w.Template.TopologySpread, func(c corev1.TopologySpreadConstraint) bool { return len(c.MatchLabelKeys) > 0 })
	if w.Kind != cluster.KindDeployment || w.Update.Strategy != cluster.RollingUpdate || perRevision {
		return nil
	}
	if _, unavailable, err := w.Limits(w.Desired()); err != nil || unavailable > 0 {
		return nil
	}
	return []string{"Its next rolling update would wait, since it adds a pod before it removes one. Set maxUnavailable: 1 to avoid that."}
}

// maxDiagnosedPods bounds the Pending pods that a workload's answer looks into.
const maxDiagnosedPods = 10

// advisePending speaks of the workload's Pending pods that do not share the fate of its next one.
func (e *Explainer) advisePending(w *cluster.Workload, result *Workload) {
	if w.Kind == cluster.KindPod || !e.KnowsNodes() {
		return
	}
	pending := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *cluster.Pod) bool { return !diagnosis.IsPending(pod) })
	if len(pending) == 0 {
		return
	}
	var stale []*cluster.Pod
	example := pending[0]
	if result.HasPlace() {
		for _, pod := range slices.Backward(pending[:min(len(pending), maxDiagnosedPods)]) {
			if d := e.judge.PendingPod(w, pod); d.Stale {
				stale = slices.Insert(stale, 0, pod)
			} else if d.Stranded() {
				example = pod
			}
		}
	}
	if len(stale) > 0 {
		result.Advice = append(result.Advice, diagnosis.AdviseStale(w, stale...))
	}
	if len(stale) < len(pending) {
		result.Advice = append(result.Advice, "A Pending pod keeps its own spec. To see why one waits: "+
			disruption.ShellLine("kubectl", "tollgate", "explain", "-n", w.Namespace, "pod/"+example.Name))
	}
}

// maxScoredReplicas bounds the replicas that are placed by the scheduler's scores.
const maxScoredReplicas = 200

func canPlaceReplicas(w *cluster.Workload) bool {
	return len(w.Pods) == 0 && w.Replicas >= 2 && w.Replicas <= maxScoredReplicas
}

// placeReplicas returns the likely node of each replica that finds one, and leaves the state as it was.
func (e *Explainer) placeReplicas(w *cluster.Workload) []string {
	preview := e.policies.Preview(e.snapshot, w)
	var nodes []string
	for range w.Replicas {
		node := e.judge.Scheduler.Choose(e.state.Check(admission.CandidateOf(w, &preview)))
		if node == nil {
			break
		}
		pod := &cluster.Pod{Namespace: w.Namespace, Owner: w.Ref, Template: &preview.Template}
		e.state.Bind(pod, node)
		defer e.state.Unbind(pod)
		nodes = append(nodes, node.Name)
	}
	return nodes
}
