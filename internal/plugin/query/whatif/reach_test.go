package whatif

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"tollgate.dev/tollgate/internal/plugin/engine"
)

func TestWorkloadsShareOnlyTheNodesThatEachWouldGain(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	var all objects
	for i := range 8 {
		n := node(fmt.Sprint("n", i), 1, pick("", "k:NoSchedule", "k:NoExecute", "other:NoSchedule"))
		n.Labels = map[string]string{"zone": pick("a", "b")}
		all = append(all, n)
	}
	for i := range 100 {
		all = append(all, deployment(fmt.Sprint("w", i), 1, pick("", "nodeSelector: {zone: a}", "nodeSelector: {zone: b}", "nodeName: n1",
			"tolerations: [{operator: Exists, effect: NoSchedule}]", "tolerations: [{key: k, operator: Exists}]",
			`affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
				{matchExpressions: [{key: zone, operator: NotIn, values: [a]}]}]}}}`)))
	}
	indexed := func(all objects) indexedCluster {
		c := Cluster{Snapshot: *snapshotOf(all), Tollgate: true}
		return indexedCluster{Cluster: c, model: engine.Index(&c.Snapshot, c.options())}
	}
	c := comparison{before: indexed(all), run: &run{indexedCluster: indexed(append(all, tolerating("k")))}}
	c.compareNodes()
	gained := 0
	for _, w := range c.model.Sources {
		now, then := c.nextPod(w), c.before.nextPod(w)
		got, want := c.newlyEligible(now, then, true), c.scanForEligible(now, then, true)
		if gained += len(want); !slices.Equal(got, want) {
			t.Errorf("%s gains %d nodes, want %d", w, len(got), len(want))
		}
	}
	if gained == 0 || len(c.eligible) > 7 {
		t.Errorf("%d nodes are gained in %d ways; want some, in at most one way for each kind of template", gained, len(c.eligible))
	}
}
