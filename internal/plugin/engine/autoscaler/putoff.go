package autoscaler

import (
	"slices"
	"time"

	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/plugin/engine/timeline"
)

// Once a trial has moved more than largeTrial pods without a shortcut, one is made at most every trialInterval. One in every
// loop would take minutes for an hour of a large cluster.
const (
	largeTrial    = 1000
	trialInterval = 5 * time.Minute
)

// planNextTrial follows a trial. Once one has been large, all later ones are spaced out.
func (a *Autoscaler) planNextTrial() {
	isLarge := a.scaler.last.effort > largeTrial && !a.NoShortcuts && a.Config.ScanInterval < trialInterval
	if isLarge || a.scaler.nextTrial > 0 {
		a.scaler.nextTrial = a.Now + trialInterval
	}
}

// putsOffTrial reports whether the verdicts of the last trial still stand: it is recent, or no other node could be added to them.
func (a *Autoscaler) putsOffTrial(occupied []*Node) bool {
	if a.scaler.nextTrial == 0 {
		return false
	}
	if a.Now < a.scaler.nextTrial {
		return true
	}
	for _, n := range occupied {
		if n.Avoided {
			continue
		}
		if !slices.ContainsFunc(n.Workers, a.keepsNode) {
			return false
		}
		n.recheckAt = a.Now + a.Config.RecheckTimeout
	}
	return true
}

// confirm tries the nodes that this loop would drain, since their verdicts are old. It returns those that may go, and the empty ones.
func (a *Autoscaler) confirm(unneeded []*Node) (confirmed []*Node) {
	var due []*Node
	for _, n := range unneeded {
		if len(n.Workers) == 0 {
			confirmed = append(confirmed, n)
		} else if len(due) < a.Config.DrainParallelism && a.isDue(n) {
			due = append(due, n)
		}
	}
	if len(due) == 0 {
		return confirmed
	}
	staying := a.scaler.others
	for _, n := range a.scaler.occupied {
		if !slices.Contains(due, n) {
			staying = append(staying, n)
		}
	}
	a.scaler.others = staying
	return append(confirmed, a.tryDrains(due, staying)...)
}

// NotChecked names what the run has left out.
func (a *Autoscaler) NotChecked() gap.List {
	if a.scaler.nextTrial == 0 {
		return nil
	}
	return gap.List{gap.Unmodelled("the exact times of scale-down: over %d pods were on underused nodes, so the search for nodes to drain "+
		"is played at most every %s; each node is tried again before it is drained", largeTrial, timeline.Span(trialInterval))}
}
