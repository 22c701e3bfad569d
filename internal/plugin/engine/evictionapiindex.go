package engine

import (
	"maps"
	"slices"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
)

// budgetIndex keeps each of many evictions from looking at every budget and every pod of its namespace.
// It holds for as long as no budget or workload is added or changed.
type budgetIndex struct {
	cluster *Cluster
	// byNamespace holds the budgets of the namespaces that have not been asked about yet.
	byNamespace map[string][]*cluster.Budget
	// budgetsOf and workloadsOf hold those that may cover, or be covered by, each other.
	budgetsOf   map[*Workload][]*cluster.Budget
	workloadsOf map[*cluster.Budget][]*Workload
}

func newBudgetIndex(c *Cluster) *budgetIndex {
	x := &budgetIndex{c, map[string][]*cluster.Budget{}, map[*Workload][]*cluster.Budget{}, map[*cluster.Budget][]*Workload{}}
	for _, budget := range c.Snapshot.Budgets {
		x.byNamespace[budget.Namespace] = append(x.byNamespace[budget.Namespace], budget)
	}
	return x
}

// mayEvict is Cluster.MayEvict.
func (x *budgetIndex) mayEvict(p *Pod) disruption.Verdict {
	x.addNamespace(p.Namespace)
	return disruption.Evict(p.member(), x.budgetsOf[p.Workload], x.status)
}

func (x *budgetIndex) status(budget *cluster.Budget) disruption.Status {
	x.addNamespace(budget.Namespace)
	return x.cluster.statusAmong(budget, x.workloadsOf[budget])
}

func (x *budgetIndex) addNamespace(namespace string) {
	budgets, workloads := x.byNamespace[namespace], x.cluster.byNamespace[namespace]
	if len(budgets) == 0 {
		return
	}
	delete(x.byNamespace, namespace)
	type label struct{ key, value string }
	carriers := map[label][]*Workload{}
	for _, w := range workloads {
		add := func(labels map[string]string) {
			for key, value := range labels {
				if found := carriers[label{key, value}]; len(found) == 0 || found[len(found)-1] != w {
					carriers[label{key, value}] = append(found, w)
				}
			}
		}
		last := w.Template.Labels
		add(last)
		for _, pod := range w.Pods {
			if !maps.Equal(pod.Template.Labels, last) {
				last = pod.Template.Labels
				add(last)
			}
		}
	}
	for _, budget := range budgets {
		if budget.Selector == nil {
			continue
		}
		candidates := workloads
		for key, value := range budget.Selector.MatchLabels {
			if found := carriers[label{key, value}]; len(found) < len(candidates) {
				candidates = found
			}
		}
		covers, err := disruption.Covers(budget)
		if err != nil {
			// That names it as unreadable.
			x.cluster.statusAmong(budget, nil)
			continue
		}
		for _, w := range candidates {
			next := &cluster.Pod{Namespace: namespace, Template: &cluster.Template{Labels: w.PodLabels()}}
			if covers(next) || slices.ContainsFunc(w.Pods, covers) {
				x.budgetsOf[w], x.workloadsOf[budget] = append(x.budgetsOf[w], budget), append(x.workloadsOf[budget], w)
			}
		}
	}
}
