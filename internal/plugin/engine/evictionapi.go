package engine

import (
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/gap"
)

// MayEvict asks the Eviction API about a pod, as a dry run.
func (c *Cluster) MayEvict(p *Pod) disruption.Verdict {
	c.Work += BindWork
	c.fileNamespace(p.Namespace)
	return c.budgets.Evict(p.member(), c.budgetStatus)
}

// Evict evicts a pod through the Eviction API, unless that refuses.
func (c *Cluster) Evict(p *Pod, reason string) disruption.Verdict {
	verdict := c.MayEvict(p)
	if verdict.Refusal == "" && p.Active() {
		c.evict(p, Cause{Type: ByRequest, Reason: reason})
	}
	return verdict
}

func (p *Pod) member() disruption.Member {
	// A pod for which a NodePool adds a node is taken to become ready there.
	ready := p.Pool != nil || p.Ready && (p.Host == nil || !p.Host.Dead())
	return disruption.Member{Pod: p.Pod, Workload: p.Workload.Workload, Ready: ready}
}

// budgetStatus holds until the next event. A budget that is invalid allows nothing.
func (c *Cluster) budgetStatus(budget *cluster.Budget) disruption.Status {
	if status, known := c.budgets.statuses[budget]; known {
		return status
	}
	c.fileNamespace(budget.Namespace)
	workloads := c.budgets.covered[budget]
	if c.NoShortcuts {
		workloads = c.byNamespace[budget.Namespace]
	}
	status, err := disruption.StatusOf(budget, func(yield func(disruption.Member) bool) {
		for _, w := range workloads {
			c.adopt(w)
			c.Work += int64(len(w.active))
			for _, pods := range [][]*Pod{w.active, w.released} {
				for _, p := range pods {
					if !yield(p.member()) {
						return
					}
				}
			}
			// The finished pod of a Job is enough to keep a budget from counting.
			for _, pod := range w.Pods {
				if pod.Finished() && c.podOf[pod] != nil && !yield(disruption.Member{Pod: pod, Workload: w.Workload}) {
					return
				}
			}
		}
	})
	if err != nil {
		c.note(nil, gap.Unreadable("%v", err))
	}
	c.budgets.statuses[budget] = status
	return status
}
