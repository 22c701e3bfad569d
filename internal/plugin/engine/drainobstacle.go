package engine

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
)

// ObstacleType is what keeps a drain from getting rid of a pod.
type ObstacleType string

// The types of obstacle.
const (
	// NoController, HasEmptyDir, OfDaemonSet and OfDeletedDaemonSet are kubectl's own objections.
	NoController       ObstacleType = "NoController"
	HasEmptyDir        ObstacleType = "EmptyDir"
	OfDaemonSet        ObstacleType = "DaemonSet"
	OfDeletedDaemonSet ObstacleType = "DeletedDaemonSet"
	// BudgetExhausted and SeveralBudgets are the Eviction API's.
	BudgetExhausted = ObstacleType(disruption.Exhausted)
	SeveralBudgets  = ObstacleType(disruption.SeveralBudgets)
	// OutOfTime is a pod that could have gone after the timeout.
	OutOfTime        ObstacleType = "Timeout"
	StaysTerminating ObstacleType = "Terminating"
)

// Obstacle is a pod that a drain does not get rid of.
type Obstacle struct {
	Pod  *Pod
	Type ObstacleType
	// Verdict is the Eviction API's last answer, and Covered holds the workloads under its only budget.
	Verdict disruption.Verdict
	Covered []*Workload
}

// filter mirrors filters.go. kubectl names only a pod's first objection, and would come to the second on its next run.
func (d *Drain) filter(p *Pod) (goes bool, objections []ObstacleType) {
	snapshot, w := &d.cluster.Snapshot, p.Workload
	switch {
	case d.PodSelector != nil && !d.PodSelector.Matches(labels.Set(p.Template.Labels)), p.IsMirror():
		return false, nil
	case d.SkipWaitForDelete > 0 && p.Deletion != nil && d.Began.Add(d.cluster.Now).Sub(p.Deletion.Due) > d.SkipWaitForDelete:
		return false, nil
	case p.Finished():
		return true, nil
	case w.Role() != cluster.Daemon:
	case w.Inferred && snapshot.Live && len(snapshot.Unseen) == 0:
		if !d.Force {
			objections = append(objections, OfDeletedDaemonSet)
		}
	case d.IgnoreDaemonSets:
		d.DaemonPods++
		return false, nil
	default:
		return false, []ObstacleType{OfDaemonSet}
	}
	if p.Template.EmptyDir && !d.DeleteEmptyDirData {
		objections = append(objections, HasEmptyDir)
	}
	if p.Owner == (cluster.Ref{}) && !d.Force {
		objections = append(objections, NoController)
	}
	return true, objections
}

func (d *Drain) refusedByBudget(p *Pod) Obstacle {
	verdict := d.cluster.MayEvict(p)
	obstacle := Obstacle{Pod: p, Type: cmp.Or(ObstacleType(verdict.Refusal), OutOfTime), Verdict: verdict}
	if len(verdict.Budgets) == 1 {
		obstacle.Covered = slices.Clone(d.cluster.budgets.covered[verdict.Budgets[0]])
	}
	return obstacle
}
