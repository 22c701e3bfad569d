package relocation

import (
	"iter"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// Cluster is what the rules read. Planning changes State and Quotas, and puts them back.
type Cluster struct {
	Snapshot *cluster.Snapshot
	State    *schedule.State
	Quotas   *cluster.QuotaUsage
	Budgets  *disruption.Index
	// Now is what a back-off is compared with.
	Now time.Time

	// Preview returns a workload's next pod. It is asked often, so it should remember its answers.
	Preview func(*cluster.Workload) *policy.Preview
	// WorkloadOf returns the workload of a pod in State.
	WorkloadOf func(*cluster.Pod) *cluster.Workload
	// MembersOf yields a workload's pods as they are now.
	MembersOf    func(*cluster.Workload) iter.Seq[disruption.Member]
	BudgetStatus func(*cluster.Budget) disruption.Status

	// unsettledBy remembers the answers of unsettled during one plan.
	unsettledBy map[siblings]*Obstacle
	// services holds the Services that have a selector, by namespace, once any has been asked for.
	services map[string]*cluster.SelectorIndex[cluster.Ref]
}

// NewCluster prepares a snapshot in which nothing changes.
func NewCluster(snapshot *cluster.Snapshot, policies *policy.Set, now time.Time) *Cluster {
	workloadOf, byNamespace := make(map[*cluster.Pod]*cluster.Workload, len(snapshot.Pods)), map[string][]*cluster.Workload{}
	for _, w := range snapshot.Workloads() {
		byNamespace[w.Namespace] = append(byNamespace[w.Namespace], w)
		for _, pod := range w.Pods {
			workloadOf[pod] = w
		}
	}
	budgets := disruption.NewIndex(snapshot.Budgets)
	coveredIn := remembered(func(namespace string) map[*cluster.Budget][]*cluster.Workload {
		return budgets.Covered(byNamespace[namespace])
	})
	c := &Cluster{
		Snapshot: snapshot, State: schedule.NewState(snapshot, policies.Settings().Rules), Quotas: cluster.NewQuotaUsage(snapshot), Now: now,
		Budgets:    budgets,
		Preview:    remembered(func(w *cluster.Workload) *policy.Preview { return new(policies.Preview(snapshot, w)) }),
		WorkloadOf: func(pod *cluster.Pod) *cluster.Workload { return workloadOf[pod] },
		MembersOf: func(w *cluster.Workload) iter.Seq[disruption.Member] {
			return disruption.MembersOf([]*cluster.Workload{w})
		},
		BudgetStatus: remembered(func(budget *cluster.Budget) disruption.Status {
			// An invalid budget has the zero status, which allows nothing.
			status, _ := disruption.StatusOf(budget, disruption.MembersOf(coveredIn(budget.Namespace)[budget]))
			return status
		}),
	}
	c.State.PreviewDaemons(func(w *cluster.Workload) *cluster.Template { return &c.Preview(w).Template })
	return c
}

// servicesOver returns the Services that select a pod, in no order.
func (c *Cluster) servicesOver(pod *cluster.Pod) []cluster.Ref {
	if c.services == nil {
		c.services = map[string]*cluster.SelectorIndex[cluster.Ref]{}
		for ref, selector := range c.Snapshot.Services {
			if c.services[ref.Namespace] == nil {
				c.services[ref.Namespace] = &cluster.SelectorIndex[cluster.Ref]{}
			}
			if len(selector) > 0 {
				c.services[ref.Namespace].Add(labels.SelectorFromValidatedSet(selector), ref)
			}
		}
	}
	return c.services[pod.Namespace].Matching(pod.Template.Labels)
}

func remembered[K comparable, V any](compute func(K) V) func(K) V {
	known := map[K]V{}
	return func(key K) V {
		if _, ok := known[key]; !ok {
			known[key] = compute(key)
		}
		return known[key]
	}
}
