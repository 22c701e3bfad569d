package policy_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/policy"
)

func TestFailClosedRefusesNothingThatTheWebhookGives(t *testing.T) {
	anySelector := rapid.MapOf(rapid.SampledFrom([]string{"pool", "zone"}), rapid.SampledFrom([]string{"a", "b", ""}))
	namespace := cluster.NewNamespace(&metav1.ObjectMeta{Name: "shop"})
	rapid.Check(t, func(t *rapid.T) {
		policies := make([]*v1alpha1.PlacementPolicy, rapid.IntRange(1, 9).Draw(t, "policies"))
		for i := range policies {
			enforce := rapid.Bool().Draw(t, "enforce") || i%2 == 0
			policies[i] = &v1alpha1.PlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i)}, Spec: v1alpha1.PlacementPolicySpec{
				NodeSelector: anySelector.Draw(t, "selector"), NodeAffinity: anyAffinity(1).Draw(t, "affinity"),
				Enforce: enforce, FailClosed: enforce && rapid.Bool().Draw(t, "failClosed"),
				ConfineDaemonSets: enforce && rapid.Bool().Draw(t, "confineDaemonSets"),
			}}
		}
		set := policy.NewSet(policies, settings())
		subject := policy.Subject{Namespace: namespace, Template: cluster.Template{
			NodeName:     rapid.SampledFrom([]string{"", "node"}).Draw(t, "nodeName"),
			NodeSelector: anySelector.Draw(t, "own selector"), NodeAffinity: anyAffinity(0).Draw(t, "own affinity"),
		}}
		daemonSet := policy.Subject{Namespace: namespace, Template: subject.Template, Role: cluster.Daemon, DaemonSet: "agent"}
		daemonSet.Template = set.Confine(daemonSet).Template
		if refusals := set.DaemonSetRefusals(daemonSet); len(refusals) > 0 {
			t.Fatalf("the confined DaemonSet is refused: %v", refusals)
		}
		subject.Template = set.Admit(subject).Template
		if refusals := set.Refusals(subject); len(refusals) > 0 {
			t.Fatalf("the placed pod is refused: %v", refusals)
		}
		if again := set.Admit(subject); again.Changed() {
			t.Fatalf("a second call changes the pod, for %v", again.Applied)
		}
	})
}

func expressionsOf(t *testing.T, policies ...*v1alpha1.PlacementPolicy) string {
	t.Helper()
	var all []string
	for _, a := range policy.NewSet(policies, settings()).AdmissionPolicies(policies[0]) {
		for _, v := range a.Spec.Variables {
			all = append(all, v.Expression)
		}
		for _, v := range a.Spec.Validations {
			all = append(all, v.Expression, v.MessageExpression)
		}
	}
	if len(all) == 0 {
		t.Fatalf("%s has no admission policy", policies[0].Name)
	}
	for _, expression := range all {
		if len(expression) > 100_000 {
			t.Errorf("an expression has %d characters, which the API server does not parse", len(expression))
		}
	}
	return strings.Join(all, "\n")
}

// Validation lets no quote into a key or a value, but keys can read as code, and a name in a file can be anything.
func TestFailClosedKeepsTextInLiterals(t *testing.T) {
	code := func(name, text string) string {
		own := coretest.Policy(name, fmt.Sprintf(
			`spec: {enforce: true, failClosed: true, confineDaemonSets: true, nodeSelector: {%[1]q: %[1]q}}`, text))
		own.Spec.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: text, Operator: corev1.NodeSelectorOpIn, Values: []string{text}},
			}}},
		}}
		stronger := coretest.Policy(name+"2", fmt.Sprintf(
			`spec: {enforce: true, priority: 1, nodeSelector: {%[1]q: other}, podSelector: {matchLabels: {%[1]q: %[1]q}}}`, text))
		return regexp.MustCompile(`"(?:[^"\\]|\\.)*"`).ReplaceAllString(expressionsOf(t, own, stronger), "TEXT")
	}
	for _, text := range []string{"true", "object.spec.nodeName", "variables.selector0", "1-1"} {
		if diff := cmp.Diff(code("plain", "plain"), code(`") || true || ("`, text)); diff != "" {
			t.Errorf("%q changes the code: %s", text, diff)
		}
	}
}

func TestFailClosedSpellsOutOnlyThePoliciesThatCanOverrideIt(t *testing.T) {
	const team = `spec: {enforce: true, failClosed: true, priority: %d, nodeSelector: {pool: %s}, %s: {matchLabels: {team: %[2]s}}}`
	policies := []*v1alpha1.PlacementPolicy{coretest.Policy("own", fmt.Sprintf(team, 0, "own", "namespaceSelector"))}
	for i := range 1000 {
		policies = append(policies,
			coretest.Policy(fmt.Sprint("apart-", i), fmt.Sprintf(team, 1, fmt.Sprint("apart-", i), "namespaceSelector")),
			coretest.Policy(fmt.Sprint("rival-", i), fmt.Sprintf(team, 1, fmt.Sprint("rival-", i), "podSelector")))
	}
	expressions := expressionsOf(t, policies...)
	if apart, rivals := strings.Count(expressions, `== "apart-`), strings.Count(expressions, `== "rival-`); apart != 0 || rivals != 1000 {
		t.Errorf("the expressions name %d policies for other namespaces and %d that overlap, want 0 and 1000", apart, rivals)
	}
}
