package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/plugin/query/whatif"
)

// TestTutorialHoldsOfflineAndLive runs the page's commands, and then makes each change for real.
func TestTutorialHoldsOfflineAndLive(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(string(env.checkout), "docs", "get-started", "tutorial.md"))
	must(t, err)
	steps := regexp.MustCompile("(?m)^\\$ kubectl tollgate (.*)\n((?:[^$`\n].*\n|\n)*)").FindAllStringSubmatch(string(page), -1)
	if len(steps) != 8 {
		t.Fatalf("found %d commands in the tutorial, want 8", len(steps))
	}
	state, namespace := filepath.Join(t.TempDir(), "state.yaml"), newNamespace(t)
	dump := filepath.Join(t.TempDir(), "live.yaml")
	for _, name := range []string{"node1", "node2", "node3"} {
		addNodes(t, newNode(name, withAllocatable(corev1.ResourceCPU, "4"), withAllocatable(corev1.ResourceMemory, "16Gi")))
	}
	// allowed is where each workload may run, given the steps so far.
	allowed, replicas := map[string][]string{}, map[string]int{}
	for _, step := range steps {
		args, code := strings.Fields(strings.ReplaceAll(step[1], "state.yaml", state)), 0
		if strings.HasPrefix(step[2], "Harm") {
			code = 1
		}
		preview := func(args ...string) (o whatif.Outcome) {
			must(t, json.Unmarshal([]byte(tollgate(t, "", slices.Concat(args, []string{"-o", "json"})...).wantCode(t, code)), &o))
			return o
		}
		change := args[:slices.Index(args, "-f")]
		offline := preview(args[:slices.Index(args, "--write-state")]...)
		live := preview(slices.Concat(change, []string{"-n", namespace, "--write-state", dump})...)
		tollgate(t, "", "what-if", "taint", "--all", "probe:PreferNoSchedule", "-f", dump).wantCode(t, 0)
		shown := "^" + strings.ReplaceAll(regexp.QuoteMeta(step[2]), `\.\.\.`+"\n", "(?s:.*)") + "$"
		if got := tollgate(t, "", args...).wantCode(t, code); !regexp.MustCompile(shown).MatchString(got) {
			t.Fatalf("%s prints\n%s\nbut the page shows\n%s", step[1], got, step[2])
		}

		actual := change[1:]
		if actual[0] == "apply" {
			actual = []string{"apply", "-n", namespace, "-f", actual[1]}
		}
		kubectl(t, "", actual...).wantCode(t, 0)
		for _, r := range offline.Rollouts {
			allowed[r.Name], replicas[r.Name] = r.Nodes, r.Placed
		}
		for _, e := range offline.Evicted {
			allowed[e.Workload.Name] = []string{e.ReplacementNode}
		}
		for _, e := range live.Evicted {
			if diff := cmp.Diff(allowed[e.Workload.Name], []string{e.ReplacementNode}); diff != "" {
				t.Errorf("%s (-offline +live):\n%s", step[1], diff)
			}
		}
		for name, nodes := range allowed {
			waitPods(t, namespace, name, replicas[name], runningOn(nodes...))
		}
	}
}
