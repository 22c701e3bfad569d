package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/plugin/query/lint"
)

func TestLintAgreesWithTheAPIServerOnTolerations(t *testing.T) {
	const count = 600
	w, namespace := newWorld(t, 40), newNamespace(t)
	// The webhook refuses some attempts at a wildcard itself, and the verdict is to be the API server's.
	killController(t)
	api, _ := clientWithWarnings(t)
	mostly := func(usual, odd []string) string {
		if w.chance(15) {
			return oneOf(w, odd...)
		}
		return oneOf(w, usual...)
	}
	var manifests strings.Builder
	rejected, pods := map[string]error{}, make([]*corev1.Pod, count)
	for i := range pods {
		toleration := corev1.Toleration{
			Key: mostly([]string{"", "a", "example.com/gpu", strings.Repeat("k", 63)},
				[]string{"a b", "/a", "a/b/c", "A.com/a", "-a", "a=b", "a?", strings.Repeat("k", 64)}),
			Operator: corev1.TolerationOperator(mostly([]string{"", "Equal", "Exists"}, []string{"exists", "In", "Gt", "Lt"})),
			Value:    mostly([]string{"", "", "a", "1"}, []string{"*", "a/b", "é", "a-", strings.Repeat("v", 64)}),
			Effect: corev1.TaintEffect(mostly([]string{"", "NoSchedule", "PreferNoSchedule", "NoExecute"},
				[]string{"Schedule", "noexecute"})),
		}
		if w.chance(25) {
			toleration.TolerationSeconds = new(oneOf[int64](w, -1, 0, 300))
		}
		pods[i] = newPod(namespace, fmt.Sprintf("p%d", i), withTolerations(toleration))
		pods[i].TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
		manifests.WriteString(asJSON(t, pods[i]) + "\n")
		if err := api.Create(t.Context(), pods[i].DeepCopy(), client.DryRunAll); apierrors.IsInvalid(err) {
			rejected[pods[i].Name] = err
		} else {
			must(t, err)
		}
	}

	var result lint.Result
	must(t, json.Unmarshal([]byte(tollgate(t, manifests.String(), "lint", "-f", "-", "-o", "json").wantCode(t, 1)), &result))
	faulted := map[string]bool{}
	for _, f := range result.Findings {
		faulted[f.Name] = faulted[f.Name] || f.Severity == lint.Error
	}
	for _, pod := range pods {
		if faulted[pod.Name] != (rejected[pod.Name] != nil) {
			t.Errorf("%s: lint finds an error: %t; the API server says: %v", asJSON(t, pod.Spec.Tolerations),
				faulted[pod.Name], rejected[pod.Name])
		}
	}
	t.Logf("%d of %d rejected", len(rejected), count)
	if n := len(rejected); n < count/5 || n > count*4/5 {
		t.Errorf("%d of %d were rejected, which tests one side too little", n, count)
	}
}

func TestLintAndStatusFindPodsAdmittedWhileTheWebhookWasDown(t *testing.T) {
	namespace := newNamespace(t)
	outliveSecond(applyPolicy(t, namespace, v1alpha1.PlacementPolicySpec{
		NamespaceSelector: selectNamespace(namespace), NodeSelector: map[string]string{"pool": namespace},
	}))
	exists := func(*corev1.Pod) error { return nil }
	killController(t)
	web := create(t, newDeployment(namespace, "web", 2))
	waitPods(t, namespace, "web", 2, exists)
	restartController(t)
	create(t, newDeployment(namespace, "placed", 1))
	waitPods(t, namespace, "placed", 1, exists)

	for _, command := range []string{"lint", "status"} {
		out := tollgate(t, "", command, "-n", namespace, "-o", "json").wantCode(t, 1)
		if !strings.Contains(out, "2 pods lack the placement of policy "+namespace+" (the webhook did not answer") ||
			!strings.Contains(out, "kubectl rollout restart -n "+namespace+" deployment/web") ||
			strings.Contains(out, "restart -n "+namespace+" deployment/placed") {
			t.Errorf("%s says:\n%s", command, out)
		}
	}

	update(t, web, func() { metav1.SetMetaDataAnnotation(&web.ObjectMeta, v1alpha1.LintIgnoreAnnotation, "missed-policy") })
	if out := tollgate(t, "", "lint", "-n", namespace, "--fail-on", "never").wantCode(t, 0); strings.Contains(out, "missed-policy") {
		t.Errorf("the annotation is not obeyed:\n%s", out)
	}
}
