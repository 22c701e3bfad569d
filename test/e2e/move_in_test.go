package e2e

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/taint"
)

// placementInWords writes what a pod has as the tables of docs/tasks/move-in.md do.
func placementInWords(pod *corev1.Pod) string {
	var has []string
	for _, t := range pod.Spec.Tolerations {
		if !strings.HasPrefix(t.Key, "node.kubernetes.io/") {
			has = append(has, "`"+taint.FormatToleration(&t)+"`")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		has = append(has, "`"+key+"="+pod.Spec.NodeSelector[key]+"`")
	}
	return strings.Join(has, ", ")
}

func TestMoveInPageHolds(t *testing.T) {
	page, tenants := checkoutText(t, "docs/tasks/move-in.md"), map[string]tenant{}
	for _, name := range []string{"team-a", "team-b", "team-c"} {
		team := newTenant(t)
		page, tenants[team.namespace] = strings.ReplaceAll(page, name, team.namespace), team
	}
	var policies []v1alpha1.PlacementPolicy
	var guards []*v1alpha1.TaintGuard
	for _, document := range strings.Split(strings.Join(captured("(?s)```yaml\n(.*?)```", page), "---\n"), "---\n") {
		switch kind := regexp.MustCompile(`(?m)^kind: (\w+)`).FindStringSubmatch(document)[1]; kind {
		case "PlacementPolicy":
			policies = append(policies, coretest.YAML[v1alpha1.PlacementPolicy](document))
		case "TaintGuard":
			guards = append(guards, new(coretest.YAML[v1alpha1.TaintGuard](document)))
		case "Namespace":
			shown := coretest.YAML[corev1.Namespace](document)
			stored := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: shown.Name}}
			update(t, stored, func() { stored.Annotations = shown.Annotations })
		}
	}
	rows := regexp.MustCompile("(?m)^\\| `(tenant[^`]*)` \\| `(.*?)` \\| (.*) \\|$").FindAllStringSubmatch(page, -1)
	if len(policies) != 3 || len(guards) != 2 || len(rows) != 11 {
		t.Fatalf("found %d policies, %d guards and %d rows", len(policies), len(guards), len(rows))
	}
	podOf := func(row []string) *corev1.Pod {
		asked := coretest.YAML[corev1.PodSpec](row[2])
		return newPod(row[1], "tried", withTolerations(asked.Tolerations...), withNodeSelector(asked.NodeSelector), onNode(asked.NodeName))
	}

	// The switch: one pod is as the old rule left it, and one was missed by it.
	first := rows[0][1]
	tried := policies[slices.IndexFunc(policies, func(p v1alpha1.PlacementPolicy) bool { return p.Name == "tolerate-batch" })]
	create(t, newPod(first, "mutated", withTolerations(tried.Spec.Tolerations...)))
	create(t, newPod(first, "missed"))
	tried.Spec.DryRun = true
	applyPolicy(t, tried.Name, tried.Spec)
	waitPolicyCounts(t, tried.Name, 2, 1)
	if pod, _ := dryRun(t, podOf(rows[0])); placementInWords(pod) != "" {
		t.Errorf("under a dry run, a pod has %s", placementInWords(pod))
	}

	for _, p := range policies {
		applyPolicy(t, p.Name, p.Spec)
	}
	applyGuards(t, guards...)
	for _, row := range rows {
		pod := podOf(row)
		err := tenants[row[1]].Create(t.Context(), pod, client.DryRunAll)
		if refusal, refused := strings.CutPrefix(row[3], "Refused: "); refused {
			if err == nil || !strings.Contains(err.Error(), strings.Trim(refusal, "`")) {
				t.Errorf("%s\ngot the error %v", row[0], err)
			}
		} else if err != nil || placementInWords(pod) != row[3] {
			t.Errorf("%s\ngot %s, %v", row[0], placementInWords(pod), err)
		}
	}
}
