package whatif

import (
	"fmt"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// stuckIn says of each of a drain's obstacles why it stays, and what would free it.
func (r *run) stuckIn(d *engine.Drain) (all []Stuck) {
	type subject struct {
		workload *engine.Workload
		budget   *cluster.Budget
		ready    bool
	}
	// Finding where a replacement would go takes a look at every node.
	explained := map[subject]Stuck{}
	for _, n := range d.Nodes {
		for _, o := range n.Obstacles {
			var s Stuck
			if o.Type != engine.BudgetExhausted {
				s = r.explainObstacle(o, d)
			} else if key := (subject{o.Pod.Workload, o.Verdict.Budgets[0], o.Pod.Serving()}); explained[key].Message != "" {
				s = explained[key]
			} else {
				s = r.explainBudget(o)
				explained[key] = s
			}
			s.Pod, s.Type, s.Harm = podOf(o.Pod), StuckType(o.Type), true
			for _, budget := range o.Verdict.Budgets {
				s.Budgets = append(s.Budgets, budget.Ref)
			}
			all = append(all, s)
		}
	}
	return all
}

func (r *run) explainObstacle(o engine.Obstacle, d *engine.Drain) Stuck {
	p := o.Pod
	switch o.Type {
	case engine.NoController:
		return Stuck{Message: "it has no controller", Fix: "add --force, which deletes it for good"}
	case engine.HasEmptyDir:
		return Stuck{Message: "it has an emptyDir volume", Fix: "add --delete-emptydir-data, which loses what is in there"}
	case engine.OfDaemonSet:
		return Stuck{Message: "it belongs to a DaemonSet", Fix: "add --ignore-daemonsets, which leaves it running"}
	case engine.OfDeletedDaemonSet:
		return Stuck{Message: "its DaemonSet no longer exists", Fix: "add --force, which deletes it for good"}
	case engine.SeveralBudgets:
		message, fix := o.Verdict.ExplainSeveralBudgets()
		edit := append([]string{"kubectl", "edit", "pdb", "-n", p.Namespace}, o.Verdict.BudgetNames()...)
		return Stuck{Message: message, Fix: fix, Command: disruption.ShellLine(edit...)}
	case engine.OutOfTime:
		return Stuck{Message: fmt.Sprintf("its budget would let it go, but not within %s", d.Timeout), Fix: "raise --timeout, or leave it out"}
	}
	hold := p.Hold()
	if p.Gone || p.Active() {
		// Then it is the drain's own flags, or its next step, that leave the pod waiting for a dead kubelet.
		hold.DeadNode = true
	}
	s := Stuck{Message: "it stays Terminating until " + hold.Until(), Fix: "add --skip-wait-for-delete-timeout=60, which leaves it there"}
	if d.SkipWaitForDelete > 0 {
		s.Fix = "raise --timeout, so that --skip-wait-for-delete-timeout comes first"
	}
	if hold.DeadNode {
		s.Fix += "; or, once you know that the machine is off, have it deleted"
		s.Command = disruption.ShellLine("kubectl", "taint", "nodes", p.Node, outOfService)
	}
	return s
}
