// Package explain answers "where could this pod, or one more pod of this workload, go, and why not elsewhere?".
// Its types are the JSON that the plugin prints.
package explain

import (
	"slices"
	"sync"
	"time"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// Workload is the answer for one workload, or for one of its pods.
type Workload struct {
	// Ref names the workload.
	cluster.Ref
	// Overlays names the kustomizations or files that this answer is about.
	// ---
	// It is for the caller to fill in.
	Overlays []string `json:"overlays,omitempty"`
	// Pod is set for `pod/NAME`. The other fields are then about that pod, and not about the workload's next pod.
	Pod *Pod `json:"pod,omitempty"`
	// Replicas counts the workload's pods, and says whether the rest would fit.
	Replicas *diagnosis.Replicas `json:"replicas,omitempty"`
	// Full is true if all replicas run and could be replaced, and only an extra pod has nowhere to go.
	Full bool `json:"full,omitzero"`
	// Spare is true for a DaemonSet for Windows in a cluster with no such node or pool. That does not count as having nowhere to go.
	Spare bool `json:"spare,omitzero"`
	// FailedCreate is the controller's ReplicaFailure condition.
	FailedCreate *Statement `json:"failedCreate,omitempty"`
	// Deadlocks has the taints that keep the pod out and will never go.
	Deadlocks []Deadlock `json:"deadlocks"`
	// Placement has the pod's tolerations, node selector and node affinity, each with its source.
	Placement policy.Placement `json:"placement"`
	diagnosis.Diagnosis
	// LikelyNodes names the nodes with the scheduler's top score. A DaemonSet has none, since its pods have no choice.
	LikelyNodes []string `json:"likelyNodes"`
	// Avoidance is set if a node that would take the pod has the verdict Avoided.
	Avoidance *Avoidance `json:"avoidance,omitempty"`
	// Wildcards has each wildcard that reaches the pod, with its keys.
	Wildcards []policy.Expansion `json:"wildcards"`
	// Warnings are the warnings that admission would give.
	Warnings []string `json:"warnings"`
	// StartsAfter has the workloads that the pod must be near and that do not run yet. The answer assumes that they do.
	StartsAfter []cluster.Ref `json:"startsAfter,omitempty"`
	// Notes has a sentence for each thing that may surprise the workload's owner.
	Notes []string `json:"notes"`
}

// Stranded reports whether the pod needs a node and has no place, and neither a gate nor Tollgate's controller is about to give it one.
func (w *Workload) Stranded() bool {
	return w.Diagnosis.Stranded() && !w.Spare && w.Healing == nil && (w.Pod == nil || w.Pod.State == Pending)
}

// Explainer answers from one snapshot. It is not safe for concurrent use.
type Explainer struct {
	judge    *diagnosis.Judge
	snapshot *cluster.Snapshot
	policies *policy.Set
	state    *schedule.State
	now      time.Time
	// gaps are the gaps in the snapshot that bear on every answer.
	gaps gap.List
	// deadlocks looks for them when it is first called.
	deadlocks func() []*deadlock.Deadlock
}

// New prepares a snapshot for questions.
func New(snapshot *cluster.Snapshot, settings cluster.Settings) *Explainer {
	judge := diagnosis.New(snapshot, settings)
	return &Explainer{
		judge: judge, snapshot: snapshot, policies: judge.Policies, state: judge.State, now: judge.Now, gaps: judge.Gaps,
		deadlocks: sync.OnceValue(func() []*deadlock.Deadlock { return deadlock.Find(snapshot, judge.Policies, snapshot.Workloads()) }),
	}
}

// KnowsNodes reports whether there are nodes or pools to ask about, or it is known that there are none.
func (e *Explainer) KnowsNodes() bool { return e.judge.KnowsNodes() }

// Workload explains one of Snapshot.Workloads.
func (e *Explainer) Workload(w *cluster.Workload) Workload {
	q := e.judge.NextPod(w)
	partners, restore := e.judge.StartPartners(q)
	defer restore()
	if len(partners) > 0 {
		q = e.judge.NextPod(w)
	}
	preview := &q.Preview
	result := Workload{
		Ref:         w.Ref,
		StartsAfter: partners,
		Placement:   preview.Placement,
		Wildcards:   preview.Expansions,
		Warnings:    slices.Concat(preview.Warnings(), guardWarnings(preview.Violations), e.gateWarnings(w, preview)),
	}
	e.diagnose(q, &result)
	if result.Spare = len(e.snapshot.Nodes) > 0 && e.judge.IsSpareForWindows(w); result.Spare {
		result.Fix, result.NearestMiss, result.Advice = nil, nil, nil
	}
	result.NotChecked = slices.Concat(e.gaps, result.NotChecked)
	result.Notes = append(result.Notes, e.notePlatform(w)...)
	result.Notes = append(result.Notes, e.judge.NoteDryRuns(w)...)
	for _, partner := range partners {
		result.Notes = append(result.Notes,
			"It must be near a pod of "+partner.String()+", which does not run yet. The answer is for when that one does.")
	}
	e.addReplicas(q, &result)
	e.advisePending(w, &result)
	return result
}

// diagnose answers for a pod that needs a node.
func (e *Explainer) diagnose(q *diagnosis.Question, result *Workload) {
	t := &q.Preview.Template
	result.Diagnosis = *e.judge.Diagnose(q)
	e.addDeadlocks(q, result)
	e.blockPoolsBehindStuckNode(result)
	e.addGatesOfPools(result, t)
	// The question holds a score for each node, which is too much to keep for every workload.
	result.Question = nil
	result.Notes = slices.Concat(noteMember(q.Member), e.noteLoops(result, t), notePools(result),
		result.Notes, noteKubelets(q, result.NodeGroups), q.QuotaNotes)
	if q.Check.UsesDefaultScheduler() {
		e.addScores(q, result)
	}
	switch {
	case !result.HasPlace() || result.Preemption != nil:
	case q.Workload.Role() == cluster.Daemon:
		result.Notes = append(result.Notes, e.noteDaemonPreemption(q)...)
	default:
		result.Notes = append(result.Notes, e.noteMissingSelector(result, t)...)
	}
}
