package engine

import (
	"cmp"
	"slices"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
)

// budgets keeps each of many evictions from looking at every budget and every pod of its namespace.
type budgets struct {
	*disruption.Index
	// statuses holds those that were worked out since the last event.
	statuses map[*cluster.Budget]disruption.Status
	// covered holds the workloads of which a budget covers a pod, or has, or would cover the next. They are in the order
	// in which they came. It is kept for the namespaces in filed.
	covered map[*cluster.Budget][]*Workload
	filed   map[string]bool
}

func newBudgets(all []*cluster.Budget) budgets {
	return budgets{
		disruption.NewIndex(all), map[*cluster.Budget]disruption.Status{}, map[*cluster.Budget][]*Workload{}, map[string]bool{},
	}
}

// fileNamespace finds the workloads of a namespace's budgets, the first time that it is asked about.
func (c *Cluster) fileNamespace(namespace string) {
	b := &c.budgets
	if b.filed[namespace] || len(b.In(namespace)) == 0 {
		return
	}
	b.filed[namespace] = true
	for _, w := range c.byNamespace[namespace] {
		b.file(w, w.PodLabels())
		var last *cluster.Template
		add := func(pod *cluster.Pod) {
			if pod.Template != last {
				last = pod.Template
				b.file(w, last.Labels)
			}
		}
		for _, pod := range w.Pods {
			add(pod)
		}
		for _, p := range slices.Concat(w.active, w.released) {
			add(p.Pod)
		}
	}
	for _, budget := range b.In(namespace) {
		if len(b.covered[budget]) == 0 {
			if _, err := disruption.Covers(budget); err != nil {
				// That names it as unreadable.
				c.budgetStatus(budget)
			}
		}
	}
}

// file notes that a workload has a pod with some labels.
func (b *budgets) file(w *Workload, podLabels map[string]string) {
	if !b.filed[w.Namespace] {
		return
	}
	for _, budget := range b.Covering(w.Namespace, podLabels) {
		i, found := slices.BinarySearchFunc(b.covered[budget], w, func(a, b *Workload) int { return cmp.Compare(a.position, b.position) })
		if !found {
			b.covered[budget] = slices.Insert(b.covered[budget], i, w)
		}
	}
}
