package engine

import (
	"fmt"
	"maps"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// manyDifferent has just enough nodes, workloads and pods for a small sample. Some workloads fit one node, and some none.
func manyDifferent(workloads int) *cluster.Snapshot {
	builder := cluster.NewBuilder()
	for i := range 120 {
		node := coretest.YAML[corev1.Node](fmt.Sprintf(`{metadata: {name: n%d, labels: {host: n%[1]d, zone: z%d}},
			status: {allocatable: {cpu: 64}}}`, i, i%3))
		if i%4 == 1 {
			node.Spec.Taints = coretest.Taints("k:NoSchedule")
		}
		builder.Add(&node)
	}
	const own = `labelSelector: {matchLabels: {app: own}}, matchLabelKeys: [name]`
	var kinds []appsv1.Deployment
	for _, spec := range []string{
		"", "tolerations: [{key: k, operator: Exists}]", "nodeSelector: {zone: z1}",
		"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, " + own + "}]}}",
		"topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, " + own + "}]",
		"nodeSelector: {host: n1}", "nodeSelector: {host: n5}, tolerations: [{key: k, operator: Exists}]",
	} {
		kinds = append(kinds, coretest.YAML[appsv1.Deployment](`{spec: {replicas: 4, template: {spec: {containers: [{}], `+spec+`}}}}`))
	}
	for i := range workloads {
		d := kinds[i%len(kinds)].DeepCopy()
		d.Namespace, d.Name = "x", fmt.Sprint("w", i)
		d.Spec.Template.Labels = map[string]string{"app": "own", "name": d.Name}
		d.Spec.Template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m")}
		builder.Add(d)
	}
	return builder.Snapshot()
}

func TestASmallSampleIsNamedAndLeavesTheSamePodsPending(t *testing.T) {
	play := func(workloads int, noShortcuts bool) (c *Cluster, pending map[string]int, notes int) {
		c = New(manyDifferent(workloads), Options{Settings: cluster.DefaultSettings(), NoShortcuts: noShortcuts, Observe: func(e Event) {
			if e.Type == NotChecked && e.Gap == SmallSample {
				notes++
			}
		}})
		for _, w := range c.Sources {
			c.Start(c.Workload(w.Ref))
		}
		if err := c.RunUntilQuiet(); err != nil {
			t.Fatal(err)
		}
		pending = map[string]int{}
		for p := range c.Pods() {
			if p.Host == nil {
				pending[p.Workload.Name]++
			}
		}
		return c, pending, notes
	}
	if c, _, notes := play(manyClasses, false); notes != 0 || c.queue.placed <= firstPods {
		t.Errorf("%d workloads: %d notes after %d pods, want none after over %d", manyClasses, notes, c.queue.placed, firstPods)
	}
	_, want, plainNotes := play(manyClasses+1, true)
	c, got, notes := play(manyClasses+1, false)
	if notes != 1 || plainNotes != 0 {
		t.Errorf("the sample is named %d times, and %d times by the plain way; want 1 and 0", notes, plainNotes)
	}
	if len(want) == 0 || !maps.Equal(got, want) {
		t.Errorf("%d workloads have Pending pods, and not as the %d of the plain way", len(got), len(want))
	}
	for p := range c.Pods() {
		check := c.State.Check(schedule.Candidate{Namespace: p.Namespace, Template: p.Template, Replaces: []*cluster.Pod{p.Pod}})
		if p.Host != nil && !check.Feasible(p.Host.Node) {
			t.Fatalf("%s is on %s, where it does not fit: %v", p.Name, p.Host.Name, check.Fit(p.Host.Node).Reasons)
		}
	}
}
