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
	// NoController means that kubectl refuses a pod that has no controller, unless it has --force.
	NoController ObstacleType = "NoController"
	// HasEmptyDir means that kubectl refuses a pod with an emptyDir, unless it has --delete-emptydir-data.
	HasEmptyDir ObstacleType = "EmptyDir"
	// OfDaemonSet means that kubectl refuses a DaemonSet's pod, unless it has --ignore-daemonsets.
	OfDaemonSet ObstacleType = "DaemonSet"
	// OfDeletedDaemonSet means that kubectl refuses a pod whose DaemonSet no longer exists, unless it has --force.
	OfDeletedDaemonSet ObstacleType = "DeletedDaemonSet"
	// BudgetExhausted means that the pod's disruption budget allows no eviction.
	BudgetExhausted = ObstacleType(disruption.Exhausted)
	// SeveralBudgets means that the Eviction API refuses the pod, because more than one budget covers it.
	SeveralBudgets = ObstacleType(disruption.SeveralBudgets)
	// OutOfTime means that the pod could have left, but only after the drain's timeout.
	OutOfTime ObstacleType = "Timeout"
	// StaysTerminating means that the pod is evicted, but stays Terminating.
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
