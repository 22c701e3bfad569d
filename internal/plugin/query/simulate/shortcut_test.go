package simulate

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/gap"
)

// randomInput is two small pools with jobs, taints and, at times, a gate and pods that mind their neighbours.
func randomInput(seed uint64) Input {
	r := rand.New(rand.NewPCG(seed, 0))
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	var steps []string
	for i := range 1 + r.IntN(8) {
		steps = append(steps, fmt.Sprintf(`{at: %dm, run: {name: j%d, pods: %d, for: %dm, requests: {%s}, %s}}`,
			r.IntN(60), i, 1+r.IntN(25), 1+r.IntN(50),
			pick("cpu: 1", "cpu: 300m, memory: 3Gi", "cpu: 2500m", "memory: 1Gi", "", "cpu: 1, example.com/gpu: 1"),
			pick("", "labels: {app: web}", "nodeSelector: {pool: b}", "tolerations: [{operator: Exists}]")))
	}
	steps = append(steps, fmt.Sprintf(`{at: %dm, taint: {pool: %s, taints: ["k:%s"]}}`,
		r.IntN(90), pick("a", "b"), pick("NoSchedule", "NoExecute", "PreferNoSchedule")))
	objects := []runtime.Object{
		new(coretest.YAML[appsv1.DaemonSet](`{metadata: {name: agent},
			spec: {template: {spec: {containers: [{resources: {requests: {cpu: 200m}}}]}}}}`)),
		new(coretest.YAML[appsv1.Deployment](`{metadata: {name: web}, spec: {replicas: 5,
			template: {metadata: {labels: {app: web}}, spec: {` + pick("", "",
			`containers: [{ports: [{hostPort: 80}]}]`,
			`affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname,
				labelSelector: {matchLabels: {app: web}}}]}}`,
			`topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule,
				labelSelector: {matchLabels: {app: web}}}]`,
		) + `}}}}`)),
	}
	if r.IntN(2) == 0 {
		objects = append(objects, new(coretest.YAML[policyv1.PodDisruptionBudget](`{metadata: {name: b}, spec: {`+
			pick("maxUnavailable: 1", "minAvailable: 5")+`, selector: `+pick("{}", "{matchLabels: {app: web}}",
			"{matchExpressions: [{key: app, operator: DoesNotExist}]}")+`}}`)))
	}
	if r.IntN(2) == 0 {
		objects = append(objects, gateOf(`{expectedDuration: `+pick("5m", "25m")+`, timeout: `+pick("20m", "1h")+`, holdAutoscaler: true}`))
	}
	return inputOf(fmt.Sprintf(`
duration: 90m
autoscaler: {version: %q, args: [--scan-interval=30s, %s]}
nodePools:
- {name: a, nodes: %d, max: 30, allocatable: {cpu: 4, memory: 8Gi, pods: 6},
   startupTaints: [{key: cold, effect: NoSchedule, removedAfter: %s}]}
- {name: b, nodes: %d, max: 12, allocatable: {cpu: 8, memory: 8Gi, example.com/gpu: 2}}
steps: [%s]`,
		pick("1.34", "1.36"), pick("", "--startup-taint=cold"), r.IntN(6), pick("2m", "20m"), r.IntN(3),
		strings.Join(steps, ", ")), objects...)
}

// Since the two runs share nothing, this also shows that a seed gives one result.
func TestShortcutsChangeNoResult(t *testing.T) {
	var total Summary
	for seed := range uint64(40) {
		long := randomInput(seed)
		long.noShortcuts = true
		want, got := mustRun(t, long), mustRun(t, randomInput(seed))
		if !reflect.DeepEqual(want, got) {
			t.Fatalf("seed %d (-the long way +with shortcuts):\n%s", seed, cmp.Diff(want, got))
		}
		total.NodesBought += got.Summary.NodesBought
		total.NodesDeleted += got.Summary.NodesDeleted
		total.PodsEvicted += got.Summary.PodsEvicted
	}
	if min(total.NodesBought, total.NodesDeleted, total.PodsEvicted) < 100 {
		t.Errorf("too little happened for the comparison to mean much: %+v", total)
	}
}

// largeInput has 1,200 pods with anti-affinity on underused nodes, and a pool that could take them.
func largeInput(steps string) Input {
	var objects []runtime.Object
	for i := range 60 {
		objects = append(objects, new(coretest.YAML[appsv1.Deployment](fmt.Sprintf(`{metadata: {name: w%d}, spec: {replicas: 20,
			template: {metadata: {labels: {app: w%[1]d}}, spec: {containers: [{resources: {requests: {cpu: 100m}}}],
				affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname,
					labelSelector: {matchLabels: {app: w%[1]d}}}]}}}}}}`, i))))
	}
	return inputOf(`
duration: 12m
autoscaler: {args: [--scan-interval=1m, --scale-down-unneeded-time=7m]}
nodePools:
- {name: a, nodes: 110, max: 110, allocatable: {cpu: 8}}
- {name: b, nodes: 30, min: 30, taints: [{key: k, effect: NoSchedule}], allocatable: {cpu: 8}}
steps:
- {at: 30s, taint: {pool: b, taints: [k-]}}
`+steps, objects...)
}

func TestALargeTrialIsPutOffAndTheAnswerSaysSo(t *testing.T) {
	for steps, deleted := range map[string]int{
		"": 5,
		// After the trial, every node is closed. None may be drained on its old verdict.
		`- {at: 2m, taint: {pool: a, taints: ["k:NoSchedule"]}}
- {at: 2m, taint: {pool: b, taints: ["k:NoSchedule"]}}`: 0,
	} {
		long := largeInput(steps)
		long.noShortcuts = true
		want, got := mustRun(t, long), mustRun(t, largeInput(steps))
		if got.Summary != want.Summary || got.Summary.NodesDeleted != deleted || got.Summary.PodsPending > 0 {
			t.Errorf("%q: got %+v, want %+v with %d deleted", steps, got.Summary, want.Summary, deleted)
		}
		if !slices.ContainsFunc(got.NotChecked, func(g gap.Gap) bool { return strings.Contains(fmt.Sprint(g), "times of scale-down") }) {
			t.Errorf("%q: the answer does not say what it left out: %v", steps, got.NotChecked)
		}
	}
}
