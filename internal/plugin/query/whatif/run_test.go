package whatif

import (
	"fmt"
	"slices"
	"testing"

	"tollgate.dev/tollgate/internal/plugin/engine"
)

// The manifests' pods are placed in a run of their own, before the one that the answer is about.
func TestTheAnswerNamesASmallSampleThatPlacedTheManifests(t *testing.T) {
	var all objects
	for i := range 101 {
		all = append(all, node(fmt.Sprint("n", i), 100, ""))
	}
	like := deployment("w", 3, "")
	for i := range 2001 {
		d := like.DeepCopy()
		d.Name = fmt.Sprint("w", i)
		d.Spec.Template.Labels["app"] = d.Name
		all = append(all, d)
	}
	before := running(t, all)
	after, err := tainting("n0", "k:NoExecute")(before)
	if err != nil {
		t.Fatal(err)
	}
	outcome, err := Compare(before, after)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(outcome.NotChecked, engine.SmallSample) || len(outcome.Evicted) == 0 {
		t.Errorf("%d pods are evicted, and not checked is: %v", len(outcome.Evicted), outcome.NotChecked)
	}
}
