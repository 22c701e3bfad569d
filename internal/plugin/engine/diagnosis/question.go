package diagnosis

import (
	"slices"

	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/internal/plugin/engine/scheduler"
)

// Question is one pod, ready to be held against nodes.
type Question struct {
	Workload *cluster.Workload
	// Pod is set when the pod exists. Otherwise it is the workload's next.
	Pod *cluster.Pod
	// Member is set when the next pod is one ordinal of a StatefulSet, with its own claims.
	Member *cluster.Member
	// Preview is what admission makes of the next pod. For a pod that exists it holds only the Template.
	Preview policy.Preview
	Check   *schedule.Check
	// Holds are the reasons that no node could change: a refusal, a scheduling gate, a claim that is missing or unbound.
	// They end the reasons of every group.
	Holds []schedule.Reason
	// QuotaNotes speak of a quota that refuses only a pod which the workload does not need.
	QuotaNotes []string
	// Ranking is empty until Diagnose has asked upstream's scheduler.
	Ranking scheduler.Ranking
	// Target names the node that a DaemonSet's existing pod was made for. No other is asked.
	Target string

	nodes []*schedule.Node
	pools []*cluster.NodePool
}

// NextPod asks about one more pod of a workload. For a DaemonSet, it asks which nodes get one.
func (j *Judge) NextPod(w *cluster.Workload) *Question { return j.nextPodUnder(j.Policies, w) }

func (j *Judge) nextPodUnder(policies *policy.Set, w *cluster.Workload) *Question {
	q := &Question{Workload: w, Preview: j.preview(policies, w), nodes: j.State.Nodes(), pools: j.Snapshot.Pools()}
	candidate := admission.CandidateOf(w, &q.Preview)
	if q.Member = j.member(w, &q.Preview); q.Member != nil {
		candidate = admission.MemberCandidate(w, &q.Preview, *q.Member)
	}
	q.Check = j.State.Check(candidate)
	var overQuota string
	if !w.Stored && w.Role() != cluster.Mirror {
		overQuota, q.QuotaNotes = j.checkQuotas(w, candidate)
	}
	q.Holds = j.holds(q, overQuota)
	return q
}

func (j *Judge) preview(policies *policy.Set, w *cluster.Workload) policy.Preview {
	preview := policies.Preview(j.Snapshot, w)
	if w.Namespace == policies.Settings().TollgateNamespace && wildcard.HasPattern(w.Template.Tolerations) {
		preview.Refusal = "the webhook skips Tollgate's own namespace, so the API server refuses a * key there"
	}
	return preview
}

// member returns the ordinal to ask about: one with no place, or else the first that waits.
func (j *Judge) member(w *cluster.Workload, preview *policy.Preview) *cluster.Member {
	if member, found := admission.StrandedMember(j.Snapshot, j.State, w, preview); found {
		return &member
	}
	for _, member := range w.Members(j.Snapshot.Storage) {
		if member.Pod == nil {
			return &member
		}
	}
	return nil
}

// ExistingPod asks about one of a workload's pods, by its own spec. The room that it takes, or that is kept for it, is its own.
func (j *Judge) ExistingPod(w *cluster.Workload, pod *cluster.Pod) *Question {
	return j.existingPodAs(w, pod, *pod.Template)
}

func (j *Judge) existingPodAs(w *cluster.Workload, pod *cluster.Pod, t cluster.Template) *Question {
	q := &Question{Workload: w, Pod: pod, nodes: j.State.Nodes(), pools: j.Snapshot.Pools()}
	q.Preview.Template = t
	q.Check = j.State.Check(schedule.Candidate{
		Kind: w.Kind, Namespace: pod.Namespace, Template: &q.Preview.Template, Replaces: []*cluster.Pod{pod},
	})
	if w.Role() == cluster.Daemon {
		j.narrow(q, deadlock.NodeOf(pod))
	}
	q.Holds = j.holds(q, "")
	return q
}

// narrow leaves a question one node to ask, if one is named.
func (j *Judge) narrow(q *Question, target string) {
	if target == "" {
		return
	}
	q.Target, q.nodes, q.pools = target, nil, nil
	if node := j.State.Node(target); node != nil {
		q.nodes = []*schedule.Node{node}
	}
}

func (q *Question) shortlist() []*schedule.Node {
	if q.Target != "" {
		return q.nodes
	}
	return q.Check.Shortlist()
}

// anyNode reports whether Check.Feasible, or Judge.takes, holds for some node.
func (q *Question) anyNode(takes func(*schedule.Node) bool) bool {
	// Most pods fit on one of the first nodes, and asking those costs less than finding samples.
	const few = 32
	nodes := q.shortlist()
	if found := slices.ContainsFunc(nodes[:min(len(nodes), few)], takes); found || len(nodes) <= few {
		return found
	}
	return slices.ContainsFunc(q.Check.Samples(), func(sample schedule.Sample) bool { return takes(sample.Node) })
}

// held blocks a fit if the pod has Holds.
func (q *Question) held(fit schedule.Fit) schedule.Fit {
	if len(q.Holds) == 0 {
		return fit
	}
	return schedule.Fit{Verdict: schedule.Blocked, Reasons: slices.Concat(fit.Reasons, q.Holds)}
}
