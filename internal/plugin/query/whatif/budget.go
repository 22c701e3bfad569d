package whatif

import (
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// checkBudgets finds the budgets that a drain would have respected and the evictions do not.
func (c *comparison) checkBudgets() {
	hit := map[string][]*loss{}
	for _, l := range c.losses {
		if allowed := c.drainAsksBudgets && l.cause == engine.ByRequest; !allowed {
			hit[l.Namespace] = append(hit[l.Namespace], l)
		}
	}
	c.findBreaches(hit)
}

// findBreaches records the budgets that some losses, given by namespace, overrun. Of two breaches of a budget the worse stands.
func (c *comparison) findBreaches(hit map[string][]*loss) {
	o := &c.outcome
	index, covered := disruption.NewIndex(c.Budgets), map[*cluster.Budget][]*loss{}
	var sources []*cluster.Workload
	for _, w := range c.before.model.Sources {
		if len(hit[w.Namespace]) > 0 {
			sources = append(sources, w)
		}
	}
	for namespace, losses := range hit {
		for _, l := range losses {
			for _, budget := range index.Covering(namespace, l.pod.Template.Labels) {
				covered[budget] = append(covered[budget], l)
			}
		}
	}
	workloads, known := index.Covered(sources), map[cluster.Ref]int{}
	for i, b := range o.BudgetsBreached {
		known[b.Ref] = i
	}
	for _, budget := range c.Budgets {
		if len(hit[budget.Namespace]) == 0 {
			continue
		}
		status, err := disruption.StatusOf(budget, disruption.MembersOf(workloads[budget]))
		if err != nil {
			c.note(gap.Unreadable("%v", err))
			continue
		}
		left := status.Healthy - worstLoss(covered[budget])
		if i, found := known[budget.Ref]; found {
			o.BudgetsBreached[i].Left = min(o.BudgetsBreached[i].Left, left)
		} else if left < status.Healthy && left < status.Required {
			o.BudgetsBreached = append(o.BudgetsBreached, Breach{budget.Ref, status.Healthy, status.Required, left})
		}
	}
}

// worstLoss is the most healthy pods that are missing at once. A replacement that has a node is taken
// to be ready a minute later.
func worstLoss(losses []*loss) int {
	const startupSeconds = 60
	var missing, worst int
	var starting []int64
	for _, l := range losses {
		if !l.wasHealthy {
			continue
		}
		for len(starting) > 0 && l.AfterSeconds-starting[0] >= startupSeconds {
			starting, missing = starting[1:], missing-1
		}
		missing++
		worst = max(worst, missing)
		if l.Replacement == Placed {
			starting = append(starting, l.AfterSeconds)
		}
	}
	return worst
}
