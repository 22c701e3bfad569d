package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
)

// playAtRandom overfills a few nodes, and then changes nodes and evicts pods. It returns all that happens.
func playAtRandom(t *testing.T, seed uint64, noShortcuts bool) (lines []string) {
	r := rand.New(rand.NewPCG(seed, 0))
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	node := func(i int) *corev1.Node {
		return new(coretest.YAML[corev1.Node](fmt.Sprintf(`{metadata: {name: n%d, labels: {host: n%[1]d, zone: %s}},
			spec: {taints: [%s]}, status: {allocatable: {cpu: %d}}}`, i, pick("a", "b"), pick("", "{key: k, effect: NoSchedule}"), 1+r.IntN(5))))
	}
	builder := cluster.NewBuilder()
	builder.Add(new(coretest.YAML[schedulingv1.PriorityClass](`{metadata: {name: high}, value: 10}`)))
	for i := range 4 {
		builder.Add(node(i))
	}
	for i := range 6 {
		selector := fmt.Sprintf("{matchLabels: {app: w%d}}", r.IntN(6))
		builder.Add(new(coretest.YAML[appsv1.Deployment](fmt.Sprintf(`{metadata: {name: w%d}, spec: {replicas: %d, template: {
			metadata: {labels: {app: w%[1]d}}, spec: {containers: [{resources: {requests: {cpu: %[3]d}}}], %s %s}}}}`, i, 1+r.IntN(3), 1+r.IntN(3),
			pick("", "", "nodeSelector: {zone: a},", "priorityClassName: high,", "tolerations: [{operator: Exists}],"),
			pick("", "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: "+
				selector+"}]}}", "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: "+
				selector+"}]")))))
		if r.IntN(3) == 0 {
			builder.Add(new(coretest.YAML[policyv1.PodDisruptionBudget](fmt.Sprintf(`{metadata: {name: b%d}, spec: {maxUnavailable: 1,
				selector: %s}}`, i, pick(selector, "{matchExpressions: [{key: app, operator: In, values: [w0, w1]}]}")))))
		}
	}
	c := New(builder.Snapshot(), Options{
		Settings: cluster.DefaultSettings(), End: time.Duration(seed%2) * time.Hour, NoShortcuts: noShortcuts,
		Observe: func(e Event) {
			if e.Pod != nil {
				lines = append(lines, fmt.Sprint(e.At, e.Type, " ", e.Pod.Name, " ", e.Pod.Node))
			}
		},
	})
	for _, w := range c.Sources {
		c.Start(c.Workload(w.Ref))
	}
	for step := range 20 {
		c.At(time.Duration(step+1)*time.Minute, func() {
			if pods := slices.SortedFunc(c.Pods(), ByAge); r.IntN(2) == 0 {
				verdict := c.Evict(pods[r.IntN(len(pods))], "")
				lines = append(lines, fmt.Sprint(verdict.Refusal, verdict.BudgetNames(), verdict.Status.Expected, verdict.Status.Healthy))
			} else {
				c.SetNode(node(r.IntN(6)), "")
			}
		})
	}
	if err := c.RunUntilQuiet(); err != nil {
		t.Fatal(err)
	}
	return lines
}

func TestShortcutsChangeNoEvent(t *testing.T) {
	const seeds = 60
	events := 0
	for seed := range uint64(seeds) {
		want := playAtRandom(t, seed, true)
		if diff := cmp.Diff(want, playAtRandom(t, seed, false)); diff != "" {
			t.Fatalf("seed %d (-the long way +with shortcuts):\n%s", seed, diff)
		}
		events += len(want)
	}
	if events < 40*seeds {
		t.Errorf("too little happened for the comparison to mean much: %d events", events)
	}
}
