package disruption

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
)

func TestEvict(t *testing.T) {
	// Each letter is a pod, and the first is evicted: Ready, Not ready, Pending or Terminating.
	for _, test := range []struct {
		name, kind, pods string
		budgets          []string
		want             Refusal
	}{
		{"no budget", cluster.KindDeployment, "R", nil, ""},
		{"one to spare", cluster.KindDeployment, "RR", []string{"minAvailable: 1"}, ""},
		{"none to spare", cluster.KindDeployment, "RN", []string{"maxUnavailable: 1"}, Exhausted},
		{"a terminating pod is not healthy", cluster.KindDeployment, "RT", []string{"minAvailable: 1"}, Exhausted},
		{"shares round up", cluster.KindDeployment, "RRR", []string{"minAvailable: 67%"}, Exhausted},
		{"two budgets", cluster.KindDeployment, "RR", []string{"minAvailable: 0", "minAvailable: 0"}, SeveralBudgets},
		{"a Pending pod asks no budget", cluster.KindDeployment, "P", []string{"minAvailable: 1", "minAvailable: 1"}, ""},
		{"an unready pod of a whole workload", cluster.KindDeployment, "NR", []string{"minAvailable: 1"}, ""},
		{"an unready pod of a broken one", cluster.KindDeployment, "NN", []string{"minAvailable: 1"}, Exhausted},
		{"unless the budget lets it go", cluster.KindDeployment, "NN",
			[]string{"minAvailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow"}, ""},
		{"a Job has no replicas to count from", cluster.KindJob, "RR", []string{"maxUnavailable: 1"}, Exhausted},
		{"a whole minAvailable needs none", cluster.KindJob, "RR", []string{"minAvailable: 1"}, ""},
		{"bare pods have none either", cluster.KindPod, "R", []string{"maxUnavailable: 1"}, Exhausted},
	} {
		w := &cluster.Workload{Ref: cluster.Ref{Kind: test.kind}, Replicas: int32(len(test.pods))}
		for _, state := range test.pods {
			pod := &cluster.Pod{
				Template: &cluster.Template{}, Phase: corev1.PodRunning,
				Ready: strings.ContainsRune("RT", state), Terminating: state == 'T',
			}
			if state == 'P' {
				pod.Phase = corev1.PodPending
			}
			w.Pods = append(w.Pods, pod)
		}
		var budgets []*cluster.Budget
		for _, spec := range test.budgets {
			budgets = append(budgets, cluster.NewBudget(new(coretest.YAML[policyv1.PodDisruptionBudget]("spec: {selector: {}, "+spec+"}"))))
		}
		got := NewIndex(budgets).Evict(Member{w.Pods[0], w, w.Pods[0].Ready}, func(budget *cluster.Budget) Status {
			status, err := StatusOf(budget, MembersOf([]*cluster.Workload{w}))
			if err != nil {
				t.Fatal(err)
			}
			return status
		})
		if got.Refusal != test.want {
			t.Errorf("%s: got %+v, want %q", test.name, got, test.want)
		}
	}
}
