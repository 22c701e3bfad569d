package lint

import (
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/taint"
)

type objects = coretest.Objects

var (
	node       = coretest.Node
	deployment = coretest.Deployment
)

const podSpec = "spec.template.spec"

// found is a finding without its words.
type found struct{ Rule, Name, Field string }

func lintOf(o objects) *Result {
	snapshot := o.Snapshot()
	return Run(Input{Snapshot: snapshot, Workloads: snapshot.Workloads(), Settings: cluster.DefaultSettings()})
}

func checkFindings(t *testing.T, result *Result, want []found) {
	t.Helper()
	var got []found
	for _, f := range result.Findings {
		got = append(got, found{f.Rule, f.Name, f.Field})
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("findings (-want +got):\n%s", diff)
	}
}

func annotated(d *appsv1.Deployment, key, value string) *appsv1.Deployment {
	d.Spec.Template.Annotations = map[string]string{key: value}
	return d
}

func TestRulesOnOneListOfTolerations(t *testing.T) {
	at := func(rule, field string) []found { return []found{{rule, "web", podSpec + ".tolerations" + field}} }
	for tolerations, want := range map[string][]found{
		"a:NoSchedule b:NoExecute:60":    nil,
		"a:NoExecute:60 a:NoExecute:300": at("shadowed-toleration", "[1]"),
		"a:NoSchedule a:NoSchedule":      at("redundant-toleration", "[1]"),
		"a=1:NoSchedule a":               at("redundant-toleration", "[0]"),
		"a=1:NoExecute:60 a":             nil,
		"(any)":                          at("catch-all-toleration", "[0]"),
		"(any):NoExecute:60":             nil,
		masterKey:                        at("obsolete-toleration", "[0]"),
		"node.kubernetes.io/unreachble":  at("near-miss-key", "[0].key"),
	} {
		t.Run(tolerations, func(t *testing.T) { checkFindings(t, lintOf(objects{deployment("web", tolerations, "")}), want) })
	}
}

func TestRulesOnACluster(t *testing.T) {
	const toleratesGPU = "spec: {tolerations: [{key: gpu, operator: Exists}]}"
	guard := func(action string) *v1alpha1.TaintGuard {
		return coretest.Guard("gpu", "spec: {action: "+action+", taints: [{key: gpu}]}")
	}
	gate := func(name, spec string) *v1alpha1.NodeGate { return coretest.Gate(name, "spec: {"+spec+"}") }
	const warm = "taint: {key: warming}, waitFor: [{label: {key: warm}}]"
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: coretest.Namespace, Annotations: map[string]string{v1alpha1.NodeSelectorAnnotation: "pool=a"},
	}}
	confine := coretest.Policy("a", "spec: {enforce: true, nodeSelector: {pool: a}}")
	web, gpu := deployment("web", "", ""), node("a", "gpu=a100:NoSchedule")
	fargate := node("f", "eks.amazonaws.com/compute-type=fargate:NoSchedule")
	fargate.Labels["eks.amazonaws.com/compute-type"] = "fargate"
	pending := coretest.StoredPod("web-1", "", "")
	pending.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: "web", Controller: new(true)}}
	for name, test := range map[string]struct {
		objects objects
		want    []found
	}{
		"no node takes it":    {objects{gpu, web}, []found{{"nowhere-to-go", "web", podSpec}}},
		"a policy lets it in": {objects{gpu, web, coretest.Policy("gpu", toleratesGPU)}, nil},
		"it waits for a gate": {objects{node("a", "warming:NoSchedule"), gate("warm", warm), web}, nil},
		"the wrong value": {
			objects{gpu, node("b", ""), deployment("web", "gpu=h100", "")},
			[]found{{"mismatched-toleration", "web", podSpec + ".tolerations[0]"}},
		},
		"tolerated, not selected": {
			objects{gpu, node("b", ""), deployment("web", "gpu", "")},
			[]found{{"tolerated-not-selected", "web", podSpec + ".tolerations[0]"}},
		},
		"tolerated and selected": {objects{gpu, node("b", ""), deployment("web", "gpu", "nodeSelector: {pool: a}")}, nil},
		"a time on a lasting taint": {
			objects{node("a", "x:NoExecute"), deployment("web", "x:NoExecute:60", "")},
			[]found{{"eviction-loop", "web", podSpec + ".tolerations[0]"}},
		},
		"a named node that evicts is one finding": {
			objects{node("a", "x:NoExecute"), deployment("web", "", "nodeName: a")},
			[]found{{"eviction-loop", "web", podSpec + ".nodeName"}},
		},
		"a DaemonSet misses a node": {
			objects{gpu, node("b", ""), coretest.DaemonSet("logs", "", "")},
			[]found{{"daemonset-coverage", "logs", podSpec + ".tolerations"}},
		},
		"a catch-all reaches Fargate": {
			objects{fargate, node("b", ""), coretest.DaemonSet("logs", "(any)", "")},
			[]found{{"daemonset-overreach", "logs", podSpec + ".affinity.nodeAffinity"}},
		},
		"a DaemonSet is right to miss Fargate": {objects{fargate, node("b", ""), coretest.DaemonSet("logs", "", "")}, nil},
		"the network plugin waits for the node that waits for it": {
			objects{node("a", corev1.TaintNodeNotReady+":NoSchedule"), node("b", ""), coretest.DaemonSet("kube-router", "", "")},
			[]found{{"taint-deadlock", "kube-router", podSpec + ".tolerations"}},
		},
		"a Pending pod is older than its template": {
			objects{gpu, deployment("web", "gpu", ""), pending}, []found{{"nowhere-to-go", "web", podSpec}},
		},

		"a guard denies": {objects{guard("Deny"), deployment("web", "gpu", "")},
			[]found{{"guard-denies", "web", podSpec + ".tolerations[0]"}}},
		"a guard warns": {objects{guard("Warn"), deployment("web", "gpu", "")},
			[]found{{"guard-warns", "web", podSpec + ".tolerations[0]"}}},
		"a guard withholds": {
			objects{guard("Deny"), web, coretest.Policy("gpu", toleratesGPU)}, []found{{"withheld-toleration", "web", podSpec}},
		},
		"an enforced policy overrules": {
			objects{deployment("web", "", "nodeSelector: {pool: b}"), confine},
			[]found{{"overridden-placement", "web", podSpec}},
		},
		"an enforced policy refuses a node that does not exist": {
			objects{node("a", ""), deployment("web", "", "nodeName: gone"), confine},
			[]found{{"refused-pod", "web", podSpec + ".nodeName"}},
		},
		"a pod's annotation may override its namespace's": {
			objects{namespace, annotated(deployment("web", "", ""), v1alpha1.NodeSelectorAnnotation, "pool=b")}, nil,
		},
		"a policy matches nothing": {
			objects{web, coretest.Policy("db", "spec: {podSelector: {matchLabels: {app: db}}, nodeSelector: {pool: a}}")},
			[]found{{"unused-policy", "db", "spec"}},
		},

		"a gate times out too soon": {
			objects{gate("warm", warm+", expectedDuration: 5m, timeout: 5m")}, []found{{"early-timeout", "warm", "spec.timeout"}},
		},
		"two gates claim one taint": {
			objects{gate("a", warm), gate("b", warm)},
			[]found{{"conflicting-gates", "a", "spec.taint"}, {"conflicting-gates", "b", "spec.taint"}},
		},
	} {
		t.Run(name, func(t *testing.T) { checkFindings(t, lintOf(test.objects), test.want) })
	}
}

// The input has nothing of the awaited DaemonSets' namespace, so only the gate's status can tell.
func TestMissingDaemonSetByTheStatus(t *testing.T) {
	const (
		one      = "spec: {waitFor: [{daemonSet: {namespace: net, name: cni}}]}"
		two      = "spec: {waitFor: [{daemonSet: {namespace: net, name: cni}}, {daemonSet: {namespace: net, name: cni-plugin}}]}"
		notFound = `conditions: [{type: Ready, status: "False", reason: DaemonSetNotFound, ` +
			`message: DaemonSet net/cni-plugin does not exist.}]`
	)
	for name, test := range map[string]struct {
		fields, want string
	}{
		"no status": {one, ""},
		"listed": {
			two + ", status: {missingDaemonSets: [net/cni-plugin], " + notFound + "}", "spec.waitFor[1].daemonSet",
		},
		"only the reason, of one":         {one + ", status: {" + notFound + "}", "spec.waitFor[0].daemonSet"},
		"only the reason, of two":         {two + ", status: {" + notFound + "}", ""},
		"the reason of an earlier change": {one + ", metadata: {generation: 2}, status: {" + notFound + "}", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var want []found
			if test.want != "" {
				want = []found{{"missing-daemonset", "net", test.want}}
			}
			checkFindings(t, lintOf(objects{coretest.Gate("net", test.fields)}), want)
		})
	}
}

func TestAnAnnotationSuppressesOnlyItsRule(t *testing.T) {
	result := lintOf(objects{annotated(deployment("web", "a a "+masterKey, ""), v1alpha1.LintIgnoreAnnotation, "x, redundant-toleration")})
	checkFindings(t, result, []found{{"obsolete-toleration", "web", podSpec + ".tolerations[2]"}})
	if result.Suppressed != 1 {
		t.Errorf("%d findings were suppressed, want 1", result.Suppressed)
	}
}

func TestRulesAreSkippedOnlyForLackOfNodes(t *testing.T) {
	if skipped := lintOf(nil).Skipped; !slices.Contains(skipped, "nowhere-to-go") || slices.Contains(skipped, "invalid-toleration") {
		t.Errorf("without nodes, skipped %v", skipped)
	}
	if skipped := lintOf(objects{node("a", "")}).Skipped; len(skipped) > 0 {
		t.Errorf("with a node, skipped %v", skipped)
	}
}

func TestCorrection(t *testing.T) {
	for written, want := range map[string]string{
		"{key: a, operator: exists, effect: NoSchedul}":      `{key: "a", operator: Exists, effect: NoSchedule}`,
		"{key: a, operator: Exists, value: b}":               `{key: "a", operator: Equal, value: "b"}`,
		"{key: 'a=b:NoSchedule'}":                            `{key: "a", operator: Equal, value: "b", effect: NoSchedule}`,
		"{key: a, value: '*'}":                               `{key: "a", operator: Exists}`,
		"{key: a, effect: NoSchedule, tolerationSeconds: 5}": `{key: "a", effect: NoSchedule}`,
		// The first has lost its key, and the second would become a catch-all.
		"{value: b}":        "",
		"{operator: Equal}": "",
	} {
		if got := correction(coretest.YAML[corev1.Toleration](written), taint.Rules{}); got != want {
			t.Errorf("correction(%s) = %s, want %s", written, got, want)
		}
	}
}

func TestALongListOfTolerationsIsJudgedInPartAndSaysSo(t *testing.T) {
	d := deployment("web", "a:NoSchedule a:NoSchedule", "")
	pod := &d.Spec.Template.Spec
	for len(pod.Tolerations) < admission.MaxTolerations {
		pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: "b", Value: strconv.Itoa(len(pod.Tolerations))})
	}
	result := lintOf(objects{d})
	checkFindings(t, result, []found{{"redundant-toleration", "web", podSpec + ".tolerations[1]"}})
	if result.Incomplete() {
		t.Errorf("at the limit, not judged: %v", result.Unchecked)
	}

	pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Operator: corev1.TolerationOpExists})
	result = lintOf(objects{d})
	checkFindings(t, result, []found{{"catch-all-toleration", "web", podSpec + ".tolerations[2048]"}})
	if len(result.Unchecked) != 2 {
		t.Errorf("over the limit, not judged: %v, want one for each rule that compares entries", result.Unchecked)
	}
}
