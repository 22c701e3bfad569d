package disruption

import (
	"math/rand/v2"
	"slices"
	"testing"

	policyv1 "k8s.io/api/policy/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
)

func TestIndexFindsWhatAScanFinds(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	var budgets []*cluster.Budget
	var workloads []*cluster.Workload
	for range 60 {
		budgets = append(budgets, cluster.NewBudget(new(coretest.YAML[policyv1.PodDisruptionBudget](
			"{metadata: {namespace: "+pick("one", "two")+"}, spec: {selector: "+pick("null", "{}", "{matchLabels: {app: a}}",
				"{matchLabels: {app: b, tier: a}}", "{matchExpressions: [{key: tier, operator: NotIn, values: [a]}]}",
				"{matchExpressions: [{key: app, operator: Invalid}]}")+"}}"))))
		w, namespace := &cluster.Workload{}, pick("one", "two", "three")
		for range r.IntN(4) {
			template := &cluster.Template{Labels: map[string]string{"app": pick("a", "b"), pick("tier", "other"): pick("a", "b")}}
			w.Pods = append(w.Pods, &cluster.Pod{Namespace: namespace, Template: template})
		}
		workloads = append(workloads, w)
	}
	covered := NewIndex(budgets).Covered(workloads)
	for _, budget := range budgets {
		covers, err := Covers(budget)
		want := slices.DeleteFunc(slices.Clone(workloads), func(w *cluster.Workload) bool {
			return err != nil || !slices.ContainsFunc(w.Pods, covers)
		})
		if !slices.Equal(covered[budget], want) {
			t.Errorf("%v covers %d workloads, want %d", budget.Selector, len(covered[budget]), len(want))
		}
	}
}
