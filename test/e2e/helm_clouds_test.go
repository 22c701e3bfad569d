package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// deployObjects creates the chart's objects of some kinds, in a new namespace that it returns.
func deployObjects(t *testing.T, values string, kinds ...string) string {
	t.Helper()
	namespace := newNamespace(t)
	for _, object := range chartObjects(t, values) {
		if slices.Contains(kinds, object.GetKind()) {
			object.SetNamespace(namespace)
			must(t, env.client.Create(t.Context(), object, client.FieldValidation(metav1.FieldValidationStrict)))
		}
	}
	return namespace
}

func TestHelmWithoutNodeWebhooks(t *testing.T) {
	const values = `{nodeWebhooks: {enabled: false}, gates: {enabled: false}}`
	for _, object := range chartObjects(t, values) {
		text := asJSON(t, object)
		if strings.HasPrefix(object.GetAPIVersion(), "admissionregistration.") && strings.Contains(strings.ToLower(text), `"node`) {
			t.Errorf("%s %s names nodes: %s", object.GetKind(), object.GetName(), text)
		}
	}
	notes := runHelm(t, values, "install", "tollgate", chartDir, "--dry-run=client", "--values=-").wantCode(t, 0)
	if !strings.Contains(notes, "a NoExecute taint does not wait for Tollgate") {
		t.Error("the notes do not say what is lost")
	}

	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: deployObjects(t, values, "Deployment"), Name: "tollgate-controller"},
	}
	must(t, refresh(deployment))
	restartController(t, deployment.Spec.Template.Spec.Containers[0].Args...)
	_, address := installedWebhooks(t)
	for _, path := range []string{"/taints", "/gates"} {
		if code := (webhookPort{address.Host, address.Hostname()}).status(t, http.MethodPost, path, "{}"); code != http.StatusNotFound {
			t.Errorf("%s answers %d", path, code)
		}
	}
}

func TestHelmRollsOutOnTheHostNetworkWithNoSpareNode(t *testing.T) {
	addNodes(t, newNode("host-1"), newNode("host-2"))
	namespace := deployObjects(t, `{hostNetwork: true, ports: {webhook: 10260, metrics: 10261, health: 10262},
		priorityClassName: system-cluster-critical, resourceQuota: {enabled: true}}`,
		"ServiceAccount", "Service", "ResourceQuota", "Deployment")
	waitReplicas(t, namespace, "")
	kubectl(t, "", "rollout", "restart", "deployment", "--namespace", namespace).wantCode(t, 0)
	kubectl(t, "", "rollout", "status", "deployment", "--namespace", namespace, "--timeout=45s").wantCode(t, 0)
	pods := waitReplicas(t, namespace, "")
	wantReplicasOn(t, pods, "host-1", "host-2")

	container, held := pods[0].Spec.Containers[0], map[string]int32{}
	for _, port := range container.Ports {
		held[port.Name] = port.HostPort
		if flag := fmt.Sprintf("--%s-address=:%d", port.Name, port.HostPort); !slices.Contains(container.Args, flag) {
			t.Errorf("the arguments %q lack %s", container.Args, flag)
		}
	}
	for name, want := range map[string]int32{"tollgate-webhook": 10260, "tollgate-metrics": 10261} {
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		if must(t, refresh(service)); held[service.Spec.Ports[0].TargetPort.String()] != want {
			t.Errorf("%s leads to %v of the host ports %v, want %d", name, service.Spec.Ports[0].TargetPort, held, want)
		}
	}
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "tollgate-controller"}}
	waitFact(t, quota, "the pods under the quota", 2, func() int64 { return quota.Status.Used.Pods().Value() })
}

// The sandbox has no pod network, so this stops at what the API server stores.
func TestHelmRestrictsThePorts(t *testing.T) {
	const ca = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
	namespace := deployObjects(t, fmt.Sprintf(`{clientCertificate: {ca: %q, names: [apiserver]}, networkPolicy: {enabled: true,
		webhookFrom: [{ipBlock: {cidr: 192.0.2.0/28}}]}}`, ca), "NetworkPolicy", "ConfigMap", "Deployment")
	name := metav1.ObjectMeta{Namespace: namespace, Name: "tollgate-controller"}
	policy, deployment := &networkingv1.NetworkPolicy{ObjectMeta: name}, &appsv1.Deployment{ObjectMeta: name}
	must(t, errors.Join(refresh(policy), refresh(deployment)))
	if diff := cmp.Diff(deployment.Spec.Selector, &policy.Spec.PodSelector); diff != "" {
		t.Errorf("the policy's selector (-want +got):\n%s", diff)
	}
	// A rule with no peers would let everybody in.
	const want = `[{"ports":[{"protocol":"TCP","port":"webhook"}],"from":[{"ipBlock":{"cidr":"192.0.2.0/28"}}]}]`
	if got := asJSON(t, policy.Spec.Ingress); got != want {
		t.Errorf("the policy lets in %s, want %s", got, want)
	}

	pod := deployment.Spec.Template.Spec
	mounted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: pod.Volumes[0].ConfigMap.Name}}
	must(t, refresh(mounted))
	flags := []string{"--client-ca-file=" + pod.Containers[0].VolumeMounts[0].MountPath + "/ca.crt", "--client-name=apiserver"}
	if args := pod.Containers[0].Args; mounted.Data["ca.crt"] != ca || !slices.Equal(args[1:], flags) {
		t.Errorf("the controller gets %q and the files %v", args, mounted.Data)
	}
}

// helm upgrade --reuse-values has only the values of the release before.
func TestHelmNeedsNoValueThatTheFirstReleaseLacked(t *testing.T) {
	var values map[string]any
	must(t, yaml.Unmarshal([]byte(checkoutText(t, chartDir+"/values.yaml")), &values))
	for _, name := range []string{"nodeWebhooks", "ports", "hostNetwork", "networkPolicy", "clientCertificate", "resourceQuota", "relocation"} {
		delete(values, name)
	}
	older := filepath.Join(t.TempDir(), "chart")
	must(t, os.CopyFS(older, os.DirFS(env.checkout.Path(chartDir))))
	must(t, os.WriteFile(filepath.Join(older, "values.yaml"), []byte(asJSON(t, values)), 0o600))
	render := func(chart string) string { return runHelm(t, "", "template", "tollgate", chart).wantCode(t, 0) }
	if diff := cmp.Diff(render(chartDir), render(older)); diff != "" {
		t.Errorf("the objects (-with +without):\n%s", diff)
	}
}

func TestHelmTakesTheValuesForEachCloud(t *testing.T) {
	blocks := captured("(?s)```yaml\n(.*?)```", checkoutText(t, "docs/tasks/managed-clouds.md"))
	for _, values := range blocks {
		chartObjects(t, values)
	}
	if len(blocks) == 0 {
		t.Error("the page has no values")
	}
}
