package e2e

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/relocation"
)

func TestRelocationIsJudgedAlikeByTheAPIServerAndInFiles(t *testing.T) {
	const cause = ", when: {placementChanged: true}"
	taints := func(list string) string { return "when: {taints: [" + list + "]}" }
	for spec, path := range map[string]string{
		taints("{key: node.kubernetes.io/unschedulable}, {key: 'example.com/*', value: '', effect: NoExecute}"): "",
		taints(repeatYAML(16, "{key: a#}")): "",
		"maxInFlight: 500, readyTimeout: 1h30m, allow: [Downtime, LocalData, Jobs], paused: true" + cause: "",
		"maxInFlight: 1, readyTimeout: 500ms, allow: [], nodeSelector: {}" + cause:                        "",

		"paused: true": "when",
		"when: {}":     "when",
		"when: {taints: [], placementChanged: false}":                             "when",
		taints(repeatYAML(17, "{key: a#}")):                                       "when.taints",
		taints("{value: a}"):                                                      "when.taints[0].key",
		taints("{key: a}, {key: 'a b'}"):                                          "when.taints[1].key",
		taints("{key: 'a=b:NoSchedule'}"):                                         "when.taints[0].key",
		taints("{key: a, value: 'b c'}"):                                          "when.taints[0].value",
		taints("{key: a, effect: Never}"):                                         "when.taints[0].effect",
		taints("{key: a, effect: PreferNoSchedule}"):                              "when.taints[0].effect",
		"nodeSelector: {matchExpressions: [{key: a, operator: In}]}" + cause:      "nodeSelector.matchExpressions[0].values",
		"namespaceSelector: {matchExpressions: [{key: a, operator: Is}]}" + cause: "namespaceSelector.matchExpressions[0].operator",
		"podSelector: {matchLabels: {'a b': c}}" + cause:                          "podSelector.matchLabels",
		"maxInFlight: 0" + cause:                                                  "maxInFlight",
		"maxInFlight: 501" + cause:                                                "maxInFlight",
		"readyTimeout: 0s" + cause:                                                "readyTimeout",
		"readyTimeout: -1s" + cause:                                               "readyTimeout",
		"allow: [Everything]" + cause:                                             "allow[0]",
		"allow: [Jobs, Jobs]" + cause:                                             "allow[1]",
	} {
		t.Run(spec, func(t *testing.T) {
			var typed v1alpha1.Relocation
			must(t, yaml.UnmarshalStrict([]byte("spec: {"+spec+"}"), &typed))
			core, server := relocation.Validate(&typed), tryRelocation(t, spec)
			if path == "" {
				must(t, server)
				must(t, core.ToAggregate())
				return
			}
			wantRefusal(t, server, path, "")
			if len(core) == 0 || core[0].Field != "spec."+path {
				t.Errorf("Validate gives %v, want an error about spec.%s", core, path)
			}
		})
	}

	// One stored Relocation that Go cannot decode would stop every client from listing them.
	for _, timeout := range []string{"1d", "soon", "600", "9999999h"} {
		wantRefusal(t, tryRelocation(t, "readyTimeout: "+timeout+cause), "readyTimeout", "")
	}
}

func tryRelocation(t *testing.T, spec string) error {
	t.Helper()
	var written unstructured.Unstructured
	must(t, yaml.Unmarshal([]byte("{apiVersion: tollgate.dev/v1alpha1, kind: Relocation, metadata: {name: judged}, spec: {"+spec+"}}"),
		&written))
	return env.client.Create(t.Context(), &written, client.DryRunAll)
}

func TestRelocationHasTheSameDefaultsInTheAPIServerAndInFiles(t *testing.T) {
	written := coretest.YAML[v1alpha1.Relocation]("{metadata: {name: defaulted}, spec: {when: {placementChanged: true}}}")
	stored, _ := dryRun(t, &written)
	spec, inFiles := stored.Spec, relocation.New(&written)
	if spec.MaxInFlight == nil || int(*spec.MaxInFlight) != inFiles.MaxInFlight ||
		spec.ReadyTimeout == nil || spec.ReadyTimeout.Duration != inFiles.ReadyTimeout || spec.Paused || len(spec.Allow) > 0 {
		t.Errorf("stored as %s, but files get maxInFlight %d and readyTimeout %s", asJSON(t, spec), inFiles.MaxInFlight, inFiles.ReadyTimeout)
	}
}
