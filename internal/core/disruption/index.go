package disruption

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// Index finds a pod's budgets without asking each. It compiles those of a namespace when that is first asked about.
type Index struct {
	byNamespace map[string][]*cluster.Budget
	compiled    map[string]*cluster.SelectorIndex[*cluster.Budget]
}

// NewIndex prepares some budgets.
func NewIndex(budgets []*cluster.Budget) *Index {
	x := &Index{map[string][]*cluster.Budget{}, map[string]*cluster.SelectorIndex[*cluster.Budget]{}}
	for _, budget := range budgets {
		x.byNamespace[budget.Namespace] = append(x.byNamespace[budget.Namespace], budget)
	}
	return x
}

// In returns the budgets of a namespace.
func (x *Index) In(namespace string) []*cluster.Budget { return x.byNamespace[namespace] }

// Covering returns the budgets that cover a pod with such labels, in their order. One with an invalid selector covers none.
func (x *Index) Covering(namespace string, podLabels map[string]string) []*cluster.Budget {
	selectors := x.compiled[namespace]
	if selectors == nil && len(x.In(namespace)) > 0 {
		selectors = &cluster.SelectorIndex[*cluster.Budget]{}
		x.compiled[namespace] = selectors
		for _, budget := range x.In(namespace) {
			if selector, err := metav1.LabelSelectorAsSelector(budget.Selector); err == nil {
				selectors.Add(selector, budget)
			}
		}
	}
	return selectors.Matching(podLabels)
}

// Covered returns, for each budget, those of the workloads of which it covers a pod, in their order.
func (x *Index) Covered(workloads []*cluster.Workload) map[*cluster.Budget][]*cluster.Workload {
	covered := map[*cluster.Budget][]*cluster.Workload{}
	for _, w := range workloads {
		for i, pod := range w.Pods {
			if i > 0 && pod.Template == w.Pods[i-1].Template {
				continue
			}
			for _, budget := range x.Covering(pod.Namespace, pod.Template.Labels) {
				if known := covered[budget]; len(known) == 0 || known[len(known)-1] != w {
					covered[budget] = append(known, w)
				}
			}
		}
	}
	return covered
}
