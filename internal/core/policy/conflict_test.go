package policy

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

func TestConflicts(t *testing.T) {
	// Each term is a list of expressions.
	requires := func(terms ...string) string {
		return "nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" +
			strings.Join(terms, "]}, {matchExpressions: [") + "]}]}}"
	}
	is := func(key, operator, values string) string {
		return "{key: " + key + ", operator: " + operator + ", values: [" + values + "]}"
	}
	onNode := func(name string) string {
		return strings.Replace(requires(is("metadata.name", "In", name)), "matchExpressions", "matchFields", 1)
	}
	onA, onB := requires(is("pool", "In", "a")), requires(is("pool", "In", "b"))
	const inSystem = ", includeSystemNamespaces: true, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}"
	for name, test := range map[string]struct{ applied, stored, keys string }{
		"other values":            {onA, onB, "pool"},
		"a value in common":       {requires(is("pool", "In", "a, b")), onB, ""},
		"other keys":              {onA, requires(is("zone", "In", "b")), ""},
		"In and NotIn":            {onA, requires(is("pool", "NotIn", "a")), "pool"},
		"NotIn twice":             {requires(is("pool", "NotIn", "b")), requires(is("pool", "NotIn", "a")), ""},
		"Exists and NotIn":        {requires(is("pool", "Exists", "")), requires(is("pool", "NotIn", "a")), ""},
		"Exists and DoesNotExist": {requires(is("pool", "Exists", "")), requires(is("pool", "DoesNotExist", "")), "pool"},
		"NotIn and DoesNotExist":  {requires(is("pool", "NotIn", "a")), requires(is("pool", "DoesNotExist", "")), ""},
		"no number between":       {requires(is("gen", "Gt", `"4"`)), requires(is("gen", "Lt", `"5"`)), "gen"},
		"one number between":      {requires(is("gen", "Gt", `"4"`)), requires(is("gen", "Lt", `"6"`)), ""},
		"other nodes by name":     {onNode("n1"), onNode("n2"), "metadata.name"},
		"one alternative is left": {requires(is("pool", "In", "a"), is("zone", "In", "z")), onB, ""},
		"no alternative is left":  {requires(is("pool", "In", "a"), is("zone", "In", "z")), onB + ", nodeSelector: {zone: x}", "pool zone"},
		"selector and affinity":   {"nodeSelector: {pool: a}", onB, "pool"},
		"priority and affinity":   {onA + ", priority: 9, enforce: true", onB, "pool"},
		"two selectors":           {"nodeSelector: {pool: a}", "nodeSelector: {pool: b}", ""},
		"the selector loses":      {"nodeSelector: {pool: a}", onB + ", nodeSelector: {pool: b}, priority: 1", ""},
		"the selector wins":       {"nodeSelector: {pool: a}, priority: 2", onB + ", nodeSelector: {pool: b}, priority: 1", "pool"},
		"enforce beats priority":  {"nodeSelector: {pool: a}, priority: 2", onB + ", nodeSelector: {pool: b}, enforce: true", ""},
		"impossible by itself":    {requires(is("zone", "In", "z")), onB + ", nodeSelector: {pool: a}", ""},
		"a dry run is warned":     {onA + ", dryRun: true", onB, "pool"},
		"a dry run is in no way":  {onA, onB + ", dryRun: true", ""},
		"invalid":                 {onA + ", failClosed: true", onB, ""},
		"only one in kube-system": {onA + inSystem, onB, ""},
		"both in kube-system":     {onA + inSystem, onB + inSystem, "pool"},
		"other namespaces":        {onA + ", namespaceSelector: {matchLabels: {t: a}}", onB + ", namespaceSelector: {matchLabels: {t: b}}", ""},
		"unrelated labels":        {onA + ", namespaceSelector: {matchLabels: {t: a}}", onB + ", podSelector: {matchLabels: {t: b}}", "pool"},
		"other pods": {
			onA + ", podSelector: {matchLabels: {t: a}}", onB + ", podSelector: {matchExpressions: [" + is("t", "NotIn", "a") + "]}", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			parse := func(name, spec string) *v1alpha1.PlacementPolicy {
				var p v1alpha1.PlacementPolicy
				if err := yaml.UnmarshalStrict([]byte("{metadata: {name: "+name+"}, spec: {"+spec+"}}"), &p); err != nil {
					t.Fatal(err)
				}
				return &p
			}
			// The applied policy's older self is no rival.
			set := NewSet([]*v1alpha1.PlacementPolicy{parse("applied", onB), parse("stored", test.stored)}, cluster.Settings{})
			if errs := set.Invalid("stored"); errs != nil {
				t.Fatal(errs)
			}
			var got, want string
			for _, conflict := range set.Conflicts(parse("applied", test.applied)) {
				got += conflict.Policy + ": " + strings.Join(conflict.Keys, " ")
			}
			if test.keys != "" {
				want = "stored: " + test.keys
			}
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
