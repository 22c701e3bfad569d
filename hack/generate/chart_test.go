package main

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The schema of the chart's values is written by hand, and refuses any field of a policy that it does not list.
func TestChartValuesTakeEveryFieldOfAPolicy(t *testing.T) {
	file, err := os.Open("../../deploy/chart/crds/placementpolicies.tollgate.dev.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	crds, err := readDefinitions(file)
	if err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile("../../deploy/chart/values.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	var values struct {
		Definitions map[string]struct{ Properties map[string]json.RawMessage }
	}
	if err := json.Unmarshal(text, &values); err != nil {
		t.Fatal(err)
	}
	spec := crds[0].Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
	want, got := slices.Sorted(maps.Keys(spec.Properties)), slices.Sorted(maps.Keys(values.Definitions["policy"].Properties))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("fields of a policy (-CRD +values.schema.json):\n%s", diff)
	}
}
