// Package triage answers "what should run and does not, and why?". Its types are the JSON that the plugin prints.
package triage

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// How long things may take before they count as broken.
const (
	// reactionTime is for a scheduler or a controller. It is above the scheduler's longest back-off of 10 s.
	reactionTime = 15 * time.Second
	// provisioningTime is for a volume to be made, or for cluster-autoscaler to have a node join.
	provisioningTime = 3 * time.Minute
	// startupTime is for a node. After that both Karpenter and cluster-autoscaler give up on it.
	startupTime = 15 * time.Minute
)

// triage is the state of one run.
type triage struct {
	*diagnosis.Judge
	result *Result
	causes map[causeKey]*Cause
	// commands holds the worst harm that each lifts.
	commands    map[causeCommand]harm
	deadlocks   []*deadlock.Deadlock
	quotas      *quotas
	labelValues map[string]map[string]bool
	// leaving holds the pods that are within their grace period.
	leaving []*cluster.Pod
	// autoscaled is set when cluster-autoscaler was seen.
	autoscaled bool
	gaps       map[gap.Gap]bool
}

// Run looks at the workloads of a snapshot that are in scope.
func Run(snapshot *cluster.Snapshot, settings cluster.Settings, inScope func(*cluster.Workload) bool) *Result {
	t := &triage{
		Judge: diagnosis.New(snapshot, settings), result: &Result{}, quotas: newQuotas(snapshot),
		causes: map[causeKey]*Cause{}, commands: map[causeCommand]harm{}, gaps: map[gap.Gap]bool{},
	}
	t.Unscored, t.labelValues = true, labelValues(snapshot.Nodes)
	if !snapshot.ReadAt.IsZero() {
		t.Now = snapshot.ReadAt
	}
	workloads := snapshot.Workloads()
	t.deadlocks, t.autoscaled = deadlock.Find(snapshot, t.Policies, workloads), slices.ContainsFunc(workloads, isRunningAutoscaler)
	for _, pod := range snapshot.Pods {
		if pod.Terminating && pod.Node != "" && !t.isOverdue(pod) {
			t.leaving = append(t.leaving, pod)
		}
	}
	for _, w := range workloads {
		if inScope(w) {
			t.examine(w)
		}
	}
	return t.finish()
}

// subject is a workload, with its pods sorted by what has become of them.
type subject struct {
	*cluster.Workload
	running, desired int
	// stuck holds its pods that are Terminating and do not go.
	stuck []*cluster.Pod
	// blocker is why the first of its pods that does not run does not, or nil.
	blocker *finding
}

// batch is pods of one workload that get the same answer: some that exist, or a number that were never created.
type batch struct {
	*subject
	pods    []*cluster.Pod
	missing int
}

func (b batch) size() int { return len(b.pods) + b.missing }

func (t *triage) examine(w *cluster.Workload) {
	s := &subject{Workload: w}
	var pending, troubled []*cluster.Pod
	released := 0
	for _, pod := range w.Pods {
		switch {
		case pod.Terminating:
			if t.isOverdue(pod) {
				troubled = append(troubled, pod)
			}
		case diagnosis.IsPending(pod):
			pending = append(pending, pod)
		case !diagnosis.IsRunning(pod):
		case pod.ReleasedFrom != "":
			if !t.isStranded(w, pod) {
				released++
			}
		case t.isStranded(w, pod):
			troubled = append(troubled, pod)
		default:
			if s.running++; !pod.Ready && pod.Stored {
				t.result.NotReady++
			}
		}
	}
	if w.Role() == cluster.Daemon {
		t.examineDaemonSet(s, pending, troubled)
		return
	}
	missing := t.missing(w)
	if s.desired = w.Desired(); w.Inferred || w.OnDemand || w.Kind == cluster.KindPod {
		s.desired = s.running + len(pending) + len(troubled) + missing
	}
	// A released pod is no replica, but serves in the place of one that does not run yet.
	s.running += min(released, max(s.desired-s.running, 0))
	t.examineBound(s, troubled)
	unplaced := batch{subject: s, pods: t.examinePending(s, pending)}
	unplaced.missing = t.examineMissing(batch{subject: s, missing: missing})
	t.examineTogether(unplaced)
}

// isRecent reports whether something is known to have happened within a time. Only a clock can tell: in a plain dump,
// the newest pod may have waited for days.
func (t *triage) isRecent(when time.Time, within time.Duration) bool {
	return !t.Snapshot.ReadAt.IsZero() && !when.IsZero() && t.Now.Sub(when) < within
}

// isPast reports whether something is known to have happened at least that long ago.
func (t *triage) isPast(when time.Time, ago time.Duration) bool {
	return !when.IsZero() && t.Now.Sub(when) >= ago
}

func (t *triage) note(gaps ...gap.Gap) {
	for _, g := range gaps {
		t.gaps[g] = true
	}
}

func (t *triage) node(name string) *corev1.Node {
	if node := t.State.Node(name); node != nil {
		return node.Node
	}
	return nil
}
