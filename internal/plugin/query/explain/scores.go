package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
	"tollgate.dev/tollgate/internal/plugin/engine/scheduler"
)

// Avoidance says how strongly the scheduler avoids the nodes whose PreferNoSchedule taints the pod does not tolerate.
type Avoidance struct {
	// Node is the best of those nodes.
	Node string `json:"node"`
	// PointsBehind is how far its score is below the top. At 0 it is a likely node.
	PointsBehind int64 `json:"pointsBehind"`
	// NoOtherNode is true if every node that fits has such a taint.
	NoOtherNode bool `json:"noOtherNode"`
	// Replicas is how many would land on such nodes, for a workload that has no pods yet.
	Replicas int `json:"replicas,omitempty"`
}

// These bound workloads times nodes. Scoring that many takes a few seconds, and a tenth of that.
const (
	maxScored = 500_000
	// maxScoredInBrief is for an answer that shows few scores or none, where upstream's scheduler only confirms the verdicts.
	maxScoredInBrief = 50_000
)

// Expect tells how many workloads will be explained, and whether each is shown in detail. If scoring them all would take
// long, none is scored, and the result is what to say of that.
func (e *Explainer) Expect(workloads int, detailed bool) (notChecked gap.List) {
	pairs := workloads * len(e.state.Nodes())
	if e.judge.Unscored = pairs > maxScored || pairs > maxScoredInBrief && !detailed; e.judge.Unscored {
		return gap.List{gap.Unmodelled("the likely nodes, which take long for so many workloads and nodes; name a workload to see them")}
	}
	return nil
}

// addScores says which of the nodes that fit the scheduler would pick.
func (e *Explainer) addScores(q *diagnosis.Question, result *Workload) {
	w, scores := q.Workload, q.Ranking.Scores
	if len(scores) == 0 || q.Check.Daemon != nil || !result.HasPlace() {
		return
	}
	for _, node := range q.Ranking.Top() {
		result.LikelyNodes = append(result.LikelyNodes, node.Name)
	}
	if len(scores) > scheduler.SampledAbove {
		result.NotChecked = append(result.NotChecked,
			gap.Unmodelled("which of so many nodes the scheduler looks at: it scores only a sample, which may lack the likely ones"))
	}
	if e.snapshot.Live && !e.snapshot.Listed["services"] && len(scores) > 1 {
		result.NotChecked = append(result.NotChecked,
			gap.Forbidden("Services, whose pods the scheduler spreads, as not all could be listed"))
	}
	avoided := func(score scheduler.Score) bool { return e.avoids(q.Check, score.Node) }
	if i := slices.IndexFunc(scores, avoided); i >= 0 {
		result.Avoidance = &Avoidance{
			Node: scores[i].Node.Name, PointsBehind: scores[0].Total - scores[i].Total,
			NoOtherNode: !slices.ContainsFunc(scores, func(score scheduler.Score) bool { return !avoided(score) }),
		}
		if !result.Avoidance.NoOtherNode && canPlaceReplicas(w) && len(e.state.Nodes()) <= scheduler.SampledAbove {
			landed := slices.DeleteFunc(e.placeReplicas(w), func(name string) bool { return !e.avoids(q.Check, e.state.Node(name)) })
			result.Avoidance.Replicas = len(landed)
		}
	}
}

func (e *Explainer) avoids(check *schedule.Check, node *schedule.Node) bool {
	t := check.Template
	return t.NodeName == "" &&
		len(e.policies.Settings().Untolerated(node.Spec.Taints, t.Tolerations, corev1.TaintEffectPreferNoSchedule)) > 0
}

// noteDaemonPreemption speaks of the full nodes that a DaemonSet covers all the same.
func (e *Explainer) noteDaemonPreemption(q *diagnosis.Question) []string {
	if q.Check.Daemon == nil || len(q.Holds) > 0 || !q.Check.MayPreempt() || !q.Check.UsesDefaultScheduler() {
		return nil
	}
	var nodes []string
	for _, node := range q.Check.Shortlist() {
		if !q.Check.Feasible(node) && e.judge.Scheduler.PreemptAmong(q.Check, []*schedule.Node{node}) != nil {
			nodes = append(nodes, node.Name)
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("On %d of the blocked nodes, such as %s, its pod gets a place by preempting pods of lower priority.",
		len(nodes), nodes[0])}
}

// noteKubelets warns that the scheduler does not keep a pod away from the nodes whose kubelet rejects it.
func noteKubelets(q *diagnosis.Question, groups []schedule.NodeGroup) []string {
	rejects := func(g schedule.NodeGroup) bool {
		return len(g.Reasons) > 0 && g.Reasons[0].Type == schedule.ReasonKubelet
	}
	if i := slices.IndexFunc(groups, rejects); i >= 0 && q.Check.Daemon == nil && q.Check.Template.NodeName == "" {
		return []string{fmt.Sprintf("The scheduler does not know the kubelet's rules, and may bind the pod to %s, where it fails. "+
			"Keep it away with a nodeSelector.", groups[i].Nodes.First())}
	}
	return nil
}

// NotesWithPreemption is Notes for a report that has no other place to say how a blocked workload gets a node.
func (w *Workload) NotesWithPreemption() []string {
	if w.Preemption == nil {
		return w.Notes
	}
	return append(slices.Clip(w.Notes), fmt.Sprintf("It gets a place on %s by preempting pods of lower priority.", w.Preemption.Node))
}
