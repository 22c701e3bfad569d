package status

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
)

type objects = coretest.Objects

var (
	now       = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	answering = Webhook{State: Answering, ExpandsWildcards: true}
	web       = cluster.Ref{Kind: cluster.KindDeployment, Namespace: coretest.Namespace, Name: "web"}
)

const (
	toleratesGPU     = "spec: {tolerations: [{key: gpu, operator: Exists}]}"
	toleratesPattern = "spec: {tolerations: [{key: example.com/*, operator: Exists}]}"
)

func statusOf(o objects, webhook Webhook) *Status {
	snapshot := o.Snapshot()
	return New(snapshot, snapshot.Workloads(), cluster.DefaultSettings(), webhook, now)
}

func check[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(Resource{}, "Message")); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestReadiness(t *testing.T) {
	reported := func(ready, generation string) string {
		return `metadata: {uid: u, generation: 2}, status: {conditions: [{type: Ready, status: "` + ready + `", observedGeneration: ` +
			generation + "}]}, "
	}
	const invalid = "spec: {tolerations: [{effect: NoSchedule}]}"
	for name, test := range map[string]struct {
		fields   string
		ready    bool
		problems int
	}{
		"Ready":                      {reported("True", "2") + toleratesGPU, true, 0},
		"not Ready":                  {reported("False", "2") + toleratesGPU, false, 1},
		"Ready before a change":      {reported("True", "1") + toleratesGPU, false, 1},
		"Ready, but invalid":         {reported("True", "2") + invalid, false, 1},
		"stored, and never reported": {"metadata: {uid: u}, " + toleratesGPU, false, 1},
		"a manifest":                 {toleratesGPU, false, 0},
		"an invalid manifest":        {invalid, false, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := statusOf(objects{coretest.Policy("gpu", test.fields)}, answering)
			check(t, "policies", []Policy{{Resource: Resource{Name: "gpu", Ready: test.ready}}}, s.Policies)
			check(t, "problems", test.problems, len(s.Problems))
		})
	}
}

func TestTheWebhookMattersOnlyToItsDependents(t *testing.T) {
	type counts struct{ Dependents, Problems, Warnings, NotChecked int }
	for name, test := range map[string]struct {
		state       State
		tolerations string
		want        counts
	}{
		"down, and not needed":       {NotAnswering, "gpu", counts{}},
		"down, and needed":           {NotAnswering, "example.com/*", counts{Dependents: 1, Problems: 1}},
		"not installed, and needed":  {NotInstalled, "example.com/*", counts{Dependents: 1, Problems: 1}},
		"not probed":                 {NotProbed, "example.com/*", counts{Dependents: 1}},
		"the probe showed nothing":   {Unknown, "example.com/*", counts{Dependents: 1, NotChecked: 1}},
		"answers, with no wildcards": {Answering, "example.com/*", counts{Dependents: 1, Warnings: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			s := statusOf(objects{coretest.Deployment("web", test.tolerations, "")}, Webhook{State: test.state})
			check(t, "counts", test.want, counts{len(s.Dependents), len(s.Problems), len(s.Warnings), len(s.NotChecked)})
		})
	}
}

func TestWildcardsHaveTheirKeysAndUsers(t *testing.T) {
	s := statusOf(objects{
		coretest.Node("a", "example.com/b:NoSchedule example.com/a:NoSchedule gpu:NoSchedule "+corev1.TaintNodeNotReady+":NoExecute"),
		coretest.Policy("all", toleratesPattern),
		coretest.Deployment("web", "example.com/* example.org/*", ""),
	}, answering)
	policy := cluster.Ref{Kind: "PlacementPolicy", Name: "all"}
	check(t, "known keys", []string{"example.com/a", "example.com/b", "gpu"}, s.KnownKeys)
	check(t, "dependents", []cluster.Ref{policy, web}, s.Dependents)
	check(t, "wildcards", []Wildcard{
		{"example.com/*", []string{"example.com/a", "example.com/b"},
			[]User{{Ref: policy, Via: viaTolerations}, {Ref: web, Via: viaTolerations}}},
		{"example.org/*", nil, []User{{Ref: web, Via: viaTolerations}}},
	}, s.Wildcards)
}

func TestGateCounts(t *testing.T) {
	node := func(name, taints string, age time.Duration) *corev1.Node {
		n := coretest.Node(name, taints)
		n.CreationTimestamp = metav1.NewTime(now.Add(-age))
		return n
	}
	nodes := objects{
		node("new", "warming:NoSchedule", time.Minute), node("old", "warming:NoSchedule", time.Hour), node("warm", "", time.Hour),
	}
	const fields = `metadata: {creationTimestamp: "2025-01-01T00:00:00Z"},
		status: {nodes: 9, held: 2, stuck: 1, sample: [{name: first}, {name: second}]},
		spec: {taint: {key: warming}, timeout: 10m, waitFor: [{label: {key: warm}}]`
	type counts struct {
		Nodes, Held int
		Stuck       []string
		Problems    int
	}
	for name, test := range map[string]struct {
		spec  string
		nodes objects
		want  counts
	}{
		"by the nodes":                    {"", nodes, counts{3, 2, []string{"old"}, 1}},
		"only the nodes that it selects":  {", nodeSelector: {matchLabels: {pool: new}}", nodes, counts{1, 1, nil, 0}},
		"by the status, for lack of them": {"", nil, counts{9, 2, []string{"first"}, 1}},
		"by the status, in a dry run":     {", dryRun: true", nodes, counts{9, 2, []string{"first"}, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			s := statusOf(append(objects{coretest.Gate("warm", fields+test.spec+"}")}, test.nodes...), answering)
			check(t, "counts", test.want, counts{s.Gates[0].Nodes, s.Gates[0].Held, s.Gates[0].StuckNodes, len(s.Problems)})
		})
	}
}

func TestAFailureCountsWhileItsPodLacksTheChange(t *testing.T) {
	for name, test := range map[string]struct {
		tolerations, spec string
		problems          int
	}{
		"Pending":           {"", "", 1},
		"running":           {"", "nodeName: b", 1},
		"patched after all": {"example.com/gpu", "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			snapshot := objects{
				coretest.Node("a", "example.com/gpu:NoExecute"), coretest.Node("b", ""),
				coretest.Policy("all", toleratesPattern),
				coretest.StoredPod("web", test.tolerations, test.spec),
			}.Snapshot()
			s := New(snapshot, snapshot.Workloads(), cluster.DefaultSettings(), answering, now)
			before := len(s.Problems)
			snapshot.Events[cluster.EventKey{Object: snapshot.Pods[0].Ref(), Reason: EventReasons()[0]}] = cluster.Statement{Message: "denied"}
			s.AddFailures(snapshot, snapshot.Workloads(), cluster.DefaultSettings())
			check(t, "new problems", test.problems, len(s.Problems)-before)
		})
	}
}

func TestAFailureCountsWhileATemplateHoldsAnInvalidPolicy(t *testing.T) {
	ds := coretest.DaemonSet("logs", "gpu "+v1alpha1.InjectedMarker+":NoSchedule", "")
	ds.Spec.Template.Annotations = map[string]string{
		v1alpha1.AppliedAnnotation: "policy/gpu", v1alpha1.InjectedAnnotation: `[{"key":"gpu","operator":"Exists"}]`,
	}
	for tolerations, problems := range map[string]int{"{key: gpu, operator: Exists}": 0, "{effect: NoSchedule}": 1} {
		snapshot := objects{ds, coretest.Policy("gpu", "spec: {daemonSets: true, tolerations: ["+tolerations+"]}")}.Snapshot()
		var s Status
		about := cluster.EventKey{Object: snapshot.Workloads()[0].Ref, Reason: EventReasons()[1]}
		snapshot.Events[about] = cluster.Statement{Message: "left as it is"}
		s.AddFailures(snapshot, snapshot.Workloads(), cluster.DefaultSettings())
		check(t, "problems with "+tolerations, problems, len(s.Problems))
	}
}
