package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/plugin/query/explain"
)

// explained runs explain -o json and returns its workloads.
func explained(t testing.TB, code int, stdin string, args ...string) []explain.Workload {
	t.Helper()
	var answer struct{ Workloads []explain.Workload }
	must(t, json.Unmarshal([]byte(tollgate(t, stdin, append([]string{"explain", "-o", "json"}, args...)...).wantCode(t, code)), &answer))
	return answer.Workloads
}

func TestFunctionsLandOnTheTaintedPool(t *testing.T) {
	const example = "examples/functions/"
	namespace := createNamespace(t, metav1.ObjectMeta{Name: "openfaas-fn"})
	kubectl(t, "", "apply", "-f", example+"nodes.yaml", "-f", example+"functions.yaml").wantCode(t, 0)
	t.Cleanup(func() {
		for _, name := range []string{"general-1", "spot-1", "spot-2"} {
			removeNode(t, newNode(name))
		}
	})
	waitFunctions := func(want func(*corev1.Pod) error) {
		eventually(t, "the three function pods", func() error {
			var pods corev1.PodList
			must(t, env.client.List(t.Context(), &pods, client.InNamespace(namespace)))
			for i := range pods.Items {
				if err := want(&pods.Items[i]); err != nil {
					return err
				}
			}
			if len(pods.Items) != 3 {
				return fmt.Errorf("there are %d", len(pods.Items))
			}
			return nil
		})
	}

	waitFunctions(podUnschedulable)
	why := tollgate(t, "", "explain", "-n", namespace, "deploy/transcode").wantCode(t, 1)
	if !strings.Contains(why, "dedicated=functions:NoSchedule") {
		t.Errorf("explain does not name the taint:\n%s", why)
	}

	t.Cleanup(func() { removePolicy(t, "functions-on-spot") })
	kubectl(t, "", "apply", "-f", example+"policy.yaml").wantCode(t, 0)
	waitFunctions(runningOn("spot-1", "spot-2"))
	placed := explained(t, 0, "", "-n", namespace, "deploy/transcode")[0].Placement.Tolerations
	if !slices.ContainsFunc(placed, func(t policy.Toleration) bool {
		return t.Key == "dedicated" && t.Source.Name == "functions-on-spot"
	}) {
		t.Errorf("the toleration is not credited to its policy: %+v", placed)
	}

	// The only replica leaves its node, although its budget would hold up a drain.
	const retire = "examples/relocation/retire.yaml"
	var transcode corev1.PodList
	must(t, env.client.List(t.Context(), &transcode, client.InNamespace(namespace), client.MatchingLabels{"faas_function": "transcode"}))
	old := transcode.Items[0]
	kubectl(t, "", "apply", "-f", "examples/relocation/transcode-budget.yaml").wantCode(t, 0)
	tollgate(t, "", "what-if", "drain", old.Spec.NodeName).wantCode(t, 1)
	kubectl(t, "", "taint", "node", old.Spec.NodeName, "retired:NoSchedule").wantCode(t, 0)
	if preview := tollgate(t, "", "what-if", "apply", retire).wantCode(t, 0); !strings.Contains(preview, "transcode") {
		t.Errorf("the preview does not name transcode:\n%s", preview)
	}
	t.Cleanup(func() { kubectl(t, "", "delete", "-f", retire).wantCode(t, 0) })
	kubectl(t, "", "apply", "-f", retire).wantCode(t, 0)
	kubectl(t, "", "wait", "-f", retire, "--for=condition=Settled", "--timeout=80s").wantCode(t, 0)
	waitFunctions(runningOn(map[string]string{"spot-1": "spot-2", "spot-2": "spot-1"}[old.Spec.NodeName]))
}

func TestExplainDoesNotAnswerWithoutNodes(t *testing.T) {
	namespace := newNamespace(t)
	create(t, newDeployment(namespace, "web", 0))
	kubectl(t, "", "create", "rolebinding", "view", "-n", namespace, "--clusterrole=view", "--user=tenant").wantCode(t, 0)
	eventually(t, "the tenant's rights", func() error {
		o := tollgate(t, "", "explain", "-n", namespace, "--as=tenant")
		if o.code != 2 || !strings.Contains(o.stderr, "you may not list nodes") {
			return fmt.Errorf("exit status %d: %s", o.code, o.stderr)
		}
		return nil
	})
}
