package explain

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

type objects = coretest.Objects

var (
	node       = coretest.Node
	deployment = coretest.Deployment
	now        = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	warmGate   = coretest.Gate("warm", `metadata: {creationTimestamp: "2025-01-01T00:00:00Z"},
		spec: {taint: {key: warming}, timeout: 10m, waitFor: [{label: {key: warm}}]}`)
	gpuGuard = coretest.Guard("gpu", "spec: {action: Deny, taints: [{key: gpu}]}")
)

const allCPUs = "containers: [{resources: {requests: {cpu: 4}}}]"

// warming is a node that came with the taint of warmGate.
func warming(age time.Duration) *corev1.Node {
	n := node("a", "warming:NoSchedule")
	n.CreationTimestamp = metav1.NewTime(now.Add(-age))
	return n
}

func explainerOf(o objects) *Explainer {
	e := New(o.Snapshot(), cluster.DefaultSettings())
	e.SetTime(now)
	return e
}

// explainWeb explains the workload named web.
func explainWeb(o objects) Workload {
	e := explainerOf(o)
	all := e.snapshot.Workloads()
	return e.Workload(all[slices.IndexFunc(all, func(w *cluster.Workload) bool { return w.Name == "web" })])
}

func check[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

type reasons = []schedule.ReasonType

func typesOf(all []schedule.Reason) (types reasons) {
	for _, r := range all {
		types = append(types, r.Type)
	}
	return types
}

func TestNodeGroups(t *testing.T) {
	type group struct {
		Verdict    schedule.Verdict
		Nodes      []string
		Reasons    reasons
		EvictAfter *int64
	}
	for name, test := range map[string]struct {
		objects objects
		want    []group
	}{
		"best verdict first, and nodes that fail alike together": {
			objects{node("a", "gpu:NoSchedule"), node("b", "spot:PreferNoSchedule"), node("c", ""), node("d", "gpu:NoSchedule"),
				deployment("web", "", "")},
			[]group{
				{schedule.Fits, []string{"c"}, nil, nil},
				{schedule.Avoided, []string{"b"}, reasons{schedule.ReasonTaint}, nil},
				{schedule.Blocked, []string{"a", "d"}, reasons{schedule.ReasonTaint}, nil},
			},
		},
		"every blocker, and the nearest miss first": {
			objects{node("a", "gpu:NoSchedule"), node("b", "gpu:NoSchedule"), deployment("web", "", "nodeSelector: {pool: b}")},
			[]group{
				{schedule.Blocked, []string{"b"}, reasons{schedule.ReasonTaint}, nil},
				{schedule.Blocked, []string{"a"}, reasons{schedule.ReasonTaint, schedule.ReasonNodeSelector}, nil},
			},
		},
		"a node that evicts later is a group of its own": {
			objects{node("a", ""), node("b", "spot:NoExecute"), deployment("web", "spot:NoExecute:60", "")},
			[]group{{schedule.Fits, []string{"a"}, nil, nil}, {schedule.Fits, []string{"b"}, nil, new(int64(60))}},
		},
		"a policy's toleration counts": {
			objects{node("a", "gpu:NoSchedule"), deployment("web", "", ""),
				coretest.Policy("gpu", "spec: {tolerations: [{key: gpu, operator: Exists}]}")},
			[]group{{schedule.Fits, []string{"a"}, nil, nil}},
		},
		"a guard's refusal blocks untainted nodes too": {
			objects{node("a", ""), gpuGuard, deployment("web", "gpu", "")},
			[]group{{schedule.Blocked, []string{"a"}, reasons{schedule.ReasonGuard}, nil}},
		},
		"a gate's taint is put down to the gate": {
			objects{warming(time.Minute), warmGate, deployment("web", "", "")},
			[]group{{schedule.Blocked, []string{"a"}, reasons{schedule.ReasonGate}, nil}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []group
			for _, g := range explainWeb(test.objects).NodeGroups {
				got = append(got, group{g.Verdict, g.Nodes.Names(), typesOf(g.Reasons), g.EvictAfterSeconds})
			}
			check(t, test.want, got)
		})
	}
}

func TestOutcome(t *testing.T) {
	type outcome struct {
		Stranded   bool
		Likely     []string
		WaitsFor   []string
		Preemption *diagnosis.Preemption
	}
	web, batch := deployment("web", "", ""), coretest.StoredPod("batch", "", "nodeName: a, priority: 5, "+allCPUs)
	nearCache := deployment("web", "", "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
		"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}]}}")
	for name, test := range map[string]struct {
		objects objects
		want    outcome
	}{
		"equal nodes are equally likely": {objects{node("a", ""), node("b", ""), web}, outcome{Likely: []string{"a", "b"}}},
		"PreferNoSchedule repels":        {objects{node("a", "x:PreferNoSchedule"), node("b", ""), web}, outcome{Likely: []string{"b"}}},
		"a DaemonSet has no choice":      {objects{node("a", ""), coretest.DaemonSet("web", "", "")}, outcome{}},
		"no node":                        {objects{node("a", "gpu:NoSchedule"), web}, outcome{Stranded: true}},
		"a gate within its timeout":      {objects{warming(time.Minute), warmGate, web}, outcome{WaitsFor: []string{"warm"}}},
		"a gate past its timeout":        {objects{warming(time.Hour), warmGate, web}, outcome{Stranded: true}},
		"a gate and another blocker": {
			objects{warming(time.Minute), warmGate, deployment("web", "", "nodeSelector: {pool: b}")}, outcome{Stranded: true},
		},
		"a partner that is about to run": {objects{node("a", ""), deployment("cache", "", ""), nearCache}, outcome{Likely: []string{"a"}}},
		"a DaemonSet as the partner": {
			objects{node("a", ""), coretest.DaemonSet("cache", "", ""), nearCache}, outcome{Likely: []string{"a"}},
		},
		"a partner that has no place": {
			objects{node("a", ""), deployment("cache", "", "nodeSelector: {pool: b}"), nearCache}, outcome{Stranded: true},
		},
		"a higher priority preempts": {
			objects{node("a", ""), batch, coretest.StoredPod("web", "", "priority: 6, "+allCPUs)},
			outcome{Preemption: &diagnosis.Preemption{Node: "a", Victims: []diagnosis.Victim{{Namespace: coretest.Namespace, Name: "batch"}}}},
		},
		"an equal priority does not": {
			objects{node("a", ""), batch, coretest.StoredPod("web", "", "priority: 5, "+allCPUs)}, outcome{Stranded: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := explainWeb(test.objects)
			check(t, test.want, outcome{w.Stranded(), w.LikelyNodes, w.WaitsFor, w.Preemption})
		})
	}
}

func TestFix(t *testing.T) {
	tolerate := func(tolerations string, opens ...string) *diagnosis.Fix {
		return &diagnosis.Fix{Patch: diagnosis.Patch{Tolerations: coretest.Tolerations(tolerations)}, Opens: diagnosis.Places{Nodes: opens}}
	}
	web, controlPlane := deployment("web", "", ""), node("a", "node-role.kubernetes.io/control-plane:NoSchedule")
	for name, test := range map[string]struct {
		objects objects
		want    *diagnosis.Fix
	}{
		"the fewest tolerations": {
			objects{node("a", "x:NoSchedule y:NoSchedule"), node("b", "gpu=a100:NoSchedule"), web}, tolerate("gpu=a100:NoSchedule", "b"),
		},
		"the control plane last": {
			objects{controlPlane, node("b", "x:NoSchedule y:NoSchedule"), web}, tolerate("x:NoSchedule y:NoSchedule", "b"),
		},
		"not the control plane while the pod's own nodes are full": {
			objects{controlPlane, node("b", ""), coretest.StoredPod("big", "", "nodeName: b, "+allCPUs), deployment("web", "", allCPUs)},
			nil,
		},
		"the control plane if there is nothing else": {
			objects{controlPlane, web}, tolerate("node-role.kubernetes.io/control-plane:NoSchedule", "a"),
		},
		"not what a guard denies": {
			objects{node("a", "gpu:NoSchedule"), node("b", "x:NoSchedule"), gpuGuard, web}, tolerate("x:NoSchedule", "b"),
		},
		"a DaemonSet's missed nodes": {
			objects{node("a", ""), node("b", "x:NoSchedule"), coretest.DaemonSet("web", "", "")}, tolerate("x:NoSchedule", "b"),
		},
		"no DaemonSet onto the control plane": {objects{controlPlane, node("b", ""), coretest.DaemonSet("web", "", "")}, nil},
		"none where there is a place":         {objects{node("a", ""), node("b", "x:NoSchedule"), web}, nil},
		"no selector is dropped":              {objects{node("a", "x:NoSchedule"), deployment("web", "", "nodeSelector: {pool: b}")}, nil},
		"no pressure is tolerated":            {objects{node("a", corev1.TaintNodeDiskPressure+":NoSchedule"), web}, nil},
		"no gate is bypassed":                 {objects{warming(time.Hour), warmGate, web}, nil},
	} {
		t.Run(name, func(t *testing.T) { check(t, test.want, explainWeb(test.objects).Fix) })
	}
}

func TestAPoolBehindAGate(t *testing.T) {
	explainWith := func(startupTaints string, nodes ...*corev1.Node) Workload {
		builder := cluster.NewBuilder()
		builder.Add(warmGate.DeepCopy())
		builder.Add(deployment("web", "", ""))
		builder.AddNodePool(&cluster.NodePool{Name: "main", StartupTaints: coretest.Taints(startupTaints)})
		for _, n := range nodes {
			n.Labels[schedule.NodePoolLabel] = "main"
			builder.Add(n)
		}
		e := New(builder.Snapshot(), cluster.DefaultSettings())
		e.SetTime(now)
		return e.Workload(e.snapshot.Workloads()[0])
	}
	const declared = "warming:NoSchedule"
	if w := explainWith(declared); w.Stranded() || len(w.Warnings) > 0 || !mentions(w.NotChecked.Strings(), "NodeGate warm will release") {
		t.Errorf("a declared gate: %+v", w)
	}
	if w := explainWith(""); !mentions(w.Warnings, "buys node after node") {
		t.Errorf("an undeclared gate draws the warnings %q", w.Warnings)
	}
	if w := explainWith(declared, warming(time.Minute)); w.Stranded() {
		t.Errorf("a node that is starting strands the pod: %+v", w)
	}
	if w := explainWith(declared, warming(time.Hour)); !w.Stranded() || w.Replicas.Blocked != 1 || !mentions(w.Advice, "node/a") {
		t.Errorf("Karpenter counts on a stuck node, but the answer is %+v", w)
	}
}

func TestAnAutoscalersNodeGroupsAreNotChecked(t *testing.T) {
	o := objects{node("a", ""), deployment("web", "", "nodeSelector: {pool: gpu}")}
	check(t, false, mentions(explainWeb(o).NotChecked.Strings(), "at zero"))
	check(t, true, mentions(explainWeb(append(o, deployment("cluster-autoscaler", "", ""))).NotChecked.Strings(), "at zero"))
}

func mentions(sentences []string, words string) bool {
	return strings.Contains(strings.Join(sentences, "\n"), words)
}

func TestPodsOfANode(t *testing.T) {
	type resident struct {
		EvictAfter   *int64
		CannotReturn reasons
	}
	for name, test := range map[string]struct {
		taints, tolerations string
		want                resident
	}{
		"its own room is no blocker": {"", "", resident{}},
		"NoSchedule lets it stay":    {"x:NoSchedule", "", resident{nil, reasons{schedule.ReasonTaint}}},
		"NoExecute evicts at once":   {"x:NoExecute", "", resident{new(int64(0)), reasons{schedule.ReasonTaint}}},
		"tolerated for a time":       {"x:NoExecute", "x:NoExecute:60", resident{new(int64(60)), nil}},
	} {
		t.Run(name, func(t *testing.T) {
			web := coretest.StoredPod("web", test.tolerations, "nodeName: a, "+allCPUs)
			n, _ := explainerOf(objects{node("a", test.taints), web}).Node("a", nil)
			var got []resident
			for _, pod := range n.Pods {
				got = append(got, resident{pod.EvictAfterSeconds, typesOf(pod.CannotReturn)})
			}
			check(t, []resident{test.want}, got)
		})
	}
}

func TestGatesOfANode(t *testing.T) {
	for name, test := range map[string]struct {
		node *corev1.Node
		want Gate
	}{
		"released": {node("a", ""), Gate{}},
		"held":     {warming(time.Minute), Gate{Held: true, HeldSeconds: new(int64(60))}},
		"stuck":    {warming(10 * time.Minute), Gate{Held: true, HeldSeconds: new(int64(600)), Stuck: true}},
	} {
		t.Run(name, func(t *testing.T) {
			n, _ := explainerOf(objects{test.node, warmGate}).Node("a", nil)
			test.want.Name, test.want.TimeoutSeconds = "warm", 600
			if diff := cmp.Diff([]Gate{test.want}, n.Gates, cmpopts.IgnoreFields(Gate{}, "Checks")); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
