package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/taint"
)

const (
	requiredTermsPath  = "nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
	preferredTermsPath = "nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution"
)

func requiredTermsYAML(terms string) string {
	return "nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}"
}

func preferredTermsYAML(terms string) string {
	return "nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [" + terms + "]}"
}

// repeatYAML joins count copies of item, each with its number in place of #.
func repeatYAML(count int, item string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ", ")
}

// judgePolicy returns what the API server and the core say about the fields of a spec.
func judgePolicy(t *testing.T, spec string) (core field.ErrorList, server error) {
	t.Helper()
	manifest := []byte("{apiVersion: tollgate.dev/v1alpha1, kind: PlacementPolicy, metadata: {name: judged}, spec: {" + spec + "}}")
	var typed v1alpha1.PlacementPolicy
	must(t, yaml.UnmarshalStrict(manifest, &typed))
	// Sent as written: the Go type would drop empty fields and add missing ones.
	var written unstructured.Unstructured
	must(t, yaml.Unmarshal(manifest, &written))
	return policy.Validate(&typed, taint.Rules{ComparisonOperators: true}), env.client.Create(t.Context(), &written, client.DryRunAll)
}

// wantRefusal fails the test unless the API server blamed a field of the spec in the given words.
func wantRefusal(t *testing.T, err error, path, words string) {
	t.Helper()
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) || !apierrors.IsInvalid(err) {
		t.Fatalf("the API server answered %v, want a refusal", err)
	}
	// Kubernetes writes a map's key as .key or [key], depending on the check.
	dotted := strings.NewReplacer("[", ".", "]", "").Replace
	if !slices.ContainsFunc(refusal.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool {
		return dotted(cause.Field) == dotted("spec."+path) && strings.Contains(cause.Message, words)
	}) {
		t.Errorf("got %v\nwant an error about spec.%s that says %q", err, path, words)
	}
}

func TestInvalidPolicyIsRefusedWithTheFieldNamed(t *testing.T) {
	expression := func(text string) string { return requiredTermsYAML("{matchExpressions: [" + text + "]}") }
	nodeField := func(text string) string { return requiredTermsYAML("{matchFields: [" + text + "]}") }
	const (
		expressionPath = requiredTermsPath + "[0].matchExpressions[0]"
		nodeFieldPath  = requiredTermsPath + "[0].matchFields[0]"
	)
	for name, test := range map[string]struct{ spec, path, words string }{
		"unknown operator":       {"tolerations: [{key: a, operator: In}]", "tolerations[0].operator", `"Exists"`},
		"unknown effect":         {"tolerations: [{key: a}, {key: a, effect: Schedule}]", "tolerations[1].effect", `"NoSchedule"`},
		"empty toleration":       {"tolerations: [{}]", "tolerations[0].operator", "must be Exists"},
		"empty key with Equal":   {"tolerations: [{key: '', operator: Equal}]", "tolerations[0].operator", "must be Exists"},
		"Exists with a value":    {"tolerations: [{key: a, operator: Exists, value: b}]", "tolerations[0].value", "remove the value"},
		"seconds with no effect": {"tolerations: [{key: a, tolerationSeconds: 0}]", "tolerations[0].effect", "must be NoExecute"},
		"seconds with NoSchedule": {
			"tolerations: [{key: a, effect: NoSchedule, tolerationSeconds: 5}]", "tolerations[0].effect", "must be NoExecute",
		},
		"key with a value in it": {"tolerations: [{key: a=b}]", "tolerations[0].key", "must be a name"},
		"regular expression":     {"tolerations: [{key: 'example.com/.+'}]", "tolerations[0].key", "only * in a"},
		"upper-case prefix":      {"tolerations: [{key: Example.com/a}]", "tolerations[0].key", "lower-case"},
		"long name":              {"tolerations: [{key: " + strings.Repeat("a", 64) + "}]", "tolerations[0].key", "63"},
		"long prefix":            {"tolerations: [{key: " + strings.Repeat("a", 254) + "/b}]", "tolerations[0].key", "prefix"},
		"value with a space":     {"tolerations: [{key: a, value: b c}]", "tolerations[0].value", "letters"},
		"value with a newline":   {`tolerations: [{key: a, value: "b\n"}]`, "tolerations[0].value", "letters"},
		"Gt with no value":       {"tolerations: [{key: a, operator: Gt}]", "tolerations[0].value", "integer"},
		"Gt with a leading zero": {"tolerations: [{key: a, operator: Gt, value: '07'}]", "tolerations[0].value", "leading zeros"},
		"Lt out of range":        {"tolerations: [{key: a, operator: Lt, value: '9223372036854775808'}]", "tolerations[0]", "64-bit"},

		"node selector key":   {"nodeSelector: {ok: a, not ok: b}", "nodeSelector", "key 'not ok' must be a name"},
		"node selector value": {"nodeSelector: {pool: a/b}", "nodeSelector.pool", "letters"},
		"matchLabels key":     {"podSelector: {matchLabels: {a/b/c: d}}", "podSelector.matchLabels", "'a/b/c'"},
		"matchLabels value":   {"namespaceSelector: {matchLabels: {team: '*'}}", "namespaceSelector.matchLabels.team", "letters"},
		"selector with Gt": {
			"podSelector: {matchExpressions: [{key: a, operator: Gt, values: ['1']}]}", "podSelector.matchExpressions[0].operator", `"In"`,
		},
		"selector with an empty key": {
			"podSelector: {matchExpressions: [{key: '', operator: Exists}]}", "podSelector.matchExpressions[0].key", "must be a name",
		},
		"In with no values": {
			"podSelector: {matchExpressions: [{key: a, operator: In}]}", "podSelector.matchExpressions[0].values", "add a value",
		},
		"Exists with values": {
			"podSelector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}",
			"podSelector.matchExpressions[0].values", "remove them",
		},

		"no terms":               {requiredTermsYAML(""), requiredTermsPath, "add a term"},
		"empty term":             {requiredTermsYAML("{}"), requiredTermsPath + "[0]", "matches no node"},
		"term of empty lists":    {expression(""), requiredTermsPath + "[0]", "matches no node"},
		"affinity operator":      {expression("{key: a, operator: Equal}"), expressionPath + ".operator", `"In"`},
		"affinity value":         {expression("{key: a, operator: In, values: [b c]}"), expressionPath + ".values[0]", "should match"},
		"affinity Gt a word":     {expression("{key: a, operator: Gt, values: [b]}"), expressionPath + ".values", "whole number"},
		"affinity Gt two values": {expression("{key: a, operator: Gt, values: ['1', '2']}"), expressionPath + ".values", "must be one"},
		"affinity Lt a negative": {expression("{key: a, operator: Lt, values: ['-1']}"), expressionPath + ".values[0]", "should match"},
		"unknown node field":     {nodeField("{key: spec.x, operator: In, values: [a]}"), nodeFieldPath + ".key", "metadata.name"},
		"node field with Exists": {nodeField("{key: metadata.name, operator: Exists}"), nodeFieldPath + ".operator", `"In"`},
		"two node names": {
			nodeField("{key: metadata.name, operator: In, values: [a, b]}"), nodeFieldPath + ".values", "exactly one",
		},
		"invalid node name": {
			nodeField("{key: metadata.name, operator: In, values: [A]}"), nodeFieldPath + ".values[0]", "should match",
		},
		"weight 0":   {preferredTermsYAML("{weight: 0, preference: {}}"), preferredTermsPath + "[0].weight", "equal to 1"},
		"weight 101": {preferredTermsYAML("{weight: 101, preference: {}}"), preferredTermsPath + "[0].weight", "equal to 100"},
		"preference with no values": {
			preferredTermsYAML("{weight: 1, preference: {matchExpressions: [{key: a, operator: NotIn, values: []}]}}"),
			preferredTermsPath + "[0].preference.matchExpressions[0].values", "add a value",
		},

		"65 tolerations":   {"tolerations: [" + repeatYAML(65, "{key: k#}") + "]", "tolerations", "at most 64"},
		"65 selector keys": {"nodeSelector: {" + repeatYAML(65, "k#: v") + "}", "nodeSelector", "at most 64"},
		"17 terms": {
			requiredTermsYAML(repeatYAML(17, "{matchExpressions: [{key: k#, operator: Exists}]}")), requiredTermsPath, "at most 16",
		},
		"17 requirements": {
			expression(repeatYAML(17, "{key: k#, operator: Exists}")), requiredTermsPath + "[0].matchExpressions", "at most 16",
		},
		"257 values": {
			expression("{key: a, operator: In, values: [" + repeatYAML(257, "v#") + "]}"), expressionPath + ".values",
			"at most 256",
		},
	} {
		t.Run(name, func(t *testing.T) {
			core, server := judgePolicy(t, test.spec)
			wantRefusal(t, server, test.path, test.words)
			if len(core) == 0 {
				t.Error("policy.Validate accepts what the API server refuses")
			}
		})
	}
}

func TestValidPolicyIsAccepted(t *testing.T) {
	prefix, name := strings.Repeat("p", 253), strings.Repeat("n", 60)
	largestTerm := "{matchExpressions: [" + repeatYAML(16, "{key: "+prefix+"/"+name+"#, operator: In, values: [a]}") + "]}"
	for title, spec := range map[string]string{
		"empty spec":    "",
		"empty parts":   "namespaceSelector: {}, podSelector: {}, tolerations: [], nodeSelector: {}, nodeAffinity: {}",
		"empty strings": "tolerations: [{key: a, operator: '', value: '', effect: ''}], nodeSelector: {a: ''}",
		"catch-all":     "tolerations: [{operator: Exists}, {key: '', operator: Exists, value: '', effect: NoExecute}]",
		"wildcards":     "tolerations: [{key: 'example.com/*'}, {key: '*/gpu', operator: Exists}]",
		"seconds":       "tolerations: [{key: example.com/A_b.c, value: D-e, effect: NoExecute, tolerationSeconds: -1}]",
		"comparisons":   "tolerations: [{key: a, operator: Gt, value: '-9223372036854775808'}, {key: a, operator: Lt, value: '0'}]",
		"label selector": "podSelector: {matchLabels: {a: b}, matchExpressions: [{key: c, operator: NotIn, values: " +
			"['']}, {key: d, operator: Exists, values: []}]}",
		"affinity with Gt":   requiredTermsYAML("{matchExpressions: [{key: cores, operator: Gt, values: ['08']}]}"),
		"affinity to a node": requiredTermsYAML("{matchFields: [{key: metadata.name, operator: NotIn, values: [a.example.com]}]}"),
		"weights": preferredTermsYAML("{weight: 1, preference: {}}, {weight: 100, preference: " +
			"{matchExpressions: [{key: a, operator: Exists}]}}"),
		"largest allowed": strings.Join([]string{
			"tolerations: [" + repeatYAML(64, "{key: "+prefix+"/"+name+"#, value: "+name+"}") + "]",
			"nodeSelector: {" + repeatYAML(64, prefix+"/"+name+"#: "+name) + "}",
			requiredTermsYAML(repeatYAML(16, largestTerm)),
		}, ", "),
	} {
		t.Run(title, func(t *testing.T) {
			core, server := judgePolicy(t, spec)
			if server != nil {
				t.Errorf("the API server refused it: %v", server)
			}
			if len(core) > 0 {
				t.Errorf("policy.Validate refused it: %v", core)
			}
		})
	}
}

func TestKubectlGetShowsAPolicysColumns(t *testing.T) {
	name := uniqueName("columns")
	applyPolicy(t, name, v1alpha1.PlacementPolicySpec{
		NamespaceSelector: selectNamespace(name),
		NodeSelector:      map[string]string{"pool": "spot"},
		Priority:          7,
	})
	header, row, _ := strings.Cut(kubectl(t, "", "get", "placementpolicy", name).wantCode(t, 0), "\n")
	columns := []string{"NAME", "PRIORITY", "ENFORCE", "READY", "DRY-RUN", "MATCHED", "OUTDATED", "AGE"}
	if diff := cmp.Diff(columns, strings.Fields(header)); diff != "" {
		t.Errorf("header (-want +got):\n%s", diff)
	}
	if want := name + " 7 false True "; !strings.HasPrefix(strings.Join(strings.Fields(row), " "), want) {
		t.Errorf("got the row %q, want it to start with %q", row, want)
	}
}
