package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestHelmRefusesBadValues(t *testing.T) {
	for values, want := range map[string]string{
		`{replica: 3}`: "replica",
		`{extraArgs: ["--webhook-address=:10250"]}`:           "use ports.webhook",
		`{nodeWebhooks: {enabled: false}}`:                    "set gates.enabled=false",
		`{ports: {webhook: 443}}`:                             "/ports/webhook",
		`{ports: {webhook: 8080}}`:                            "must differ",
		`{hostNetwork: true, ports: {webhook: 10250}}`:        "taken by the kubelet",
		`{networkPolicy: {enabled: true}}`:                    "must name the API servers",
		`{networkPolicy: {webhookFrom: [{}]}}`:                "/networkPolicy/webhookFrom/0",
		`{networkPolicy: {enabled: true}, hostNetwork: true}`: "nodes' firewall",
		`{resourceQuota: {enabled: true}}`:                    "set priorityClassName",
		`{clientCertificate: {ca: ca.crt}}`:                   "/clientCertificate/ca",
		`{clientCertificate: {names: [apiserver]}}`:           "--set-file",
		`{extraArgs: [--leader-elect=false]}`:                 "set replicas=1",
		`{replicas: 0}`:                                       "/replicas",
		`{failurePolicy: fail}`:                               "/failurePolicy",
		`{gates: false}`:                                      "/gates",
		`{gates: {enabled: "false"}}`:                         "/gates/enabled",
		`{image: {repository: "example.com/a:v1"}}`:           "/image/repository",
		`{image: {digest: abc}}`:                              "/image/digest",
		`{knownKeys: ["example.com/*"]}`:                      "/knownKeys/0",
		`{knownKeys: ["a:NoSchedul"]}`:                        "/knownKeys/0",
		`{policies: {spot: {toleration: []}}}`:                "/policies/spot",
		`{policies: {Spot: {}}}`:                              "Spot",
		`{certManager: {issuerRef: {kind: Issuer}}}`:          "/certManager/issuerRef",
		`{knownKeys: [a], wildcards: {enabled: false}}`:       "set wildcards.enabled=true",
		`{extraArgs: [--gates=false]}`:                        "use gates.enabled",
		`{extraArgs: [--relocation]}`:                         "use relocation.enabled",
		`{relocation: true}`:                                  "/relocation",
		`{podLabels: {app.kubernetes.io/name: renamed}}`:      "selects the replicas",
		`{tolerations: [{key: a, operator: exists}]}`:         "/tolerations/0/operator",
		`{failOpenNamespaces: ["kube-system,cni-system"]}`:    "/failOpenNamespaces/0",
	} {
		if got := runHelm(t, values, "template", chartDir, "--values=-"); got.code == 0 || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: exit status %d and %q, want a refusal with %q", values, got.code, got.stderr, want)
		}
	}
}

func TestHelmNamesTheImage(t *testing.T) {
	digest := "sha256:" + strings.Repeat("0", 64)
	for image, want := range map[string]string{
		`repository: "localhost:5000/a/b", tag: "1.10"`:                                    "localhost:5000/a/b:1.10 []",
		`repository: example.com/a, tag: x, digest: "` + digest + `", pullSecrets: [pull]`: "example.com/a@" + digest + " [{pull}]",
	} {
		for _, object := range chartObjects(t, "{image: {"+image+"}}") {
			if object.GetKind() != "Deployment" {
				continue
			}
			var deployment appsv1.Deployment
			must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, &deployment, true))
			pod := deployment.Spec.Template.Spec
			if got := fmt.Sprint(pod.Containers[0].Image, " ", pod.ImagePullSecrets); got == want {
				want = ""
			}
		}
		if want != "" {
			t.Errorf("%s: no Deployment has the image and pull secrets %s", image, want)
		}
	}
}

func TestHelmLeavesReasonsAndNoLabelsInThePlainManifests(t *testing.T) {
	manifests := checkoutText(t, "deploy/install.yaml") + checkoutText(t, "deploy/relocation.yaml")
	for _, text := range []string{"helm.sh/", "managed-by", "app.kubernetes.io/instance"} {
		if strings.Contains(manifests, text) {
			t.Errorf("the plain manifests have %q", text)
		}
	}
	rules, lines := 0, strings.Split(manifests, "\n")
	for i, line := range lines {
		if strings.HasPrefix(line, "- apiGroups:") {
			if rules++; !strings.HasPrefix(lines[i-1], "# ") {
				t.Errorf("the RBAC rule on line %d has no reason", i+1)
			}
		}
	}
	if rules == 0 {
		t.Error("found no RBAC rule")
	}
}

// deployReplicas creates the chart's pods, and nothing that would change the cluster, under the restricted profile.
func deployReplicas(t *testing.T) string {
	t.Helper()
	namespace := createNamespace(t, metav1.ObjectMeta{Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}})
	for _, object := range chartObjects(t, "{}") {
		if slices.Contains([]string{"ServiceAccount", "Deployment", "PodDisruptionBudget"}, object.GetKind()) {
			object.SetNamespace(namespace)
			create(t, object)
		}
	}
	return namespace
}

func wantReplicasOn(t *testing.T, pods []corev1.Pod, nodes ...string) {
	t.Helper()
	if diff := cmp.Diff(nodes, slices.Sorted(slices.Values([]string{pods[0].Spec.NodeName, pods[1].Spec.NodeName}))); diff != "" {
		t.Errorf("the replicas' nodes (-want +got):\n%s", diff)
	}
}

func TestHelmReplicasStartWhereEveryNodeIsTainted(t *testing.T) {
	addNodes(t,
		newNode("gated", withTaints("startup-taint.cluster-autoscaler.kubernetes.io/cache:NoSchedule"),
			withNodeLabel("karpenter.sh/capacity-type", "spot")),
		newNode("gpu", withTaints("nvidia.com/gpu=present:NoExecute"), withNodeLabel("nvidia.com/gpu.present", "true")))
	wantReplicasOn(t, waitReplicas(t, deployReplicas(t), ""), "gated", "gpu")
}

func TestHelmReplicasPreferOrdinaryNodesAndLeaveADrainedOne(t *testing.T) {
	// The other nodes are larger, and in another zone, both of which would draw a pod.
	ordinary := func(name string) *corev1.Node {
		return newNode(name, withTaints("dedicated=apps:NoSchedule"), withNodeLabel(corev1.LabelTopologyZone, "a"),
			withAllocatable(corev1.ResourceCPU, "1"), withAllocatable(corev1.ResourceMemory, "2Gi"))
	}
	addNodes(t, ordinary("ordinary-1"), ordinary("ordinary-2"))
	for i, label := range []string{
		"nvidia.com/gpu.present=true", "cloud.google.com/gke-accelerator=l4", "karpenter.sh/capacity-type=spot",
		"eks.amazonaws.com/capacityType=SPOT",
	} {
		key, value, _ := strings.Cut(label, "=")
		addNodes(t, newNode(fmt.Sprint("special-", i), withNodeLabel(key, value), withNodeLabel(corev1.LabelTopologyZone, "b")))
	}
	namespace := deployReplicas(t)
	pods := waitReplicas(t, namespace, "")
	wantReplicasOn(t, pods, "ordinary-1", "ordinary-2")

	term := pods[0].Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0]
	if len(term.PodAffinityTerm.MatchLabelKeys) > 0 {
		kubectl(t, "", "rollout", "restart", "deployment", "--namespace", namespace).wantCode(t, 0)
		kubectl(t, "", "rollout", "status", "deployment", "--namespace", namespace).wantCode(t, 0)
		pods = waitReplicas(t, namespace, "")
		wantReplicasOn(t, pods, "ordinary-1", "ordinary-2")
	} else if server, err := env.clientset.Discovery().ServerVersion(); err != nil || server.Minor != "30" {
		t.Errorf("the replicas have no matchLabelKeys, which docs/tasks/configure-the-controller.md says only of 1.30; this is %v, %v", server, err)
	}

	// KWOK ends a pod at once. The finalizer stands for the preStop pause, which outlasts the scheduling.
	addNodes(t, ordinary("ordinary-3"))
	leaving := &pods[0]
	update(t, leaving, func() { leaving.Finalizers = []string{"example.com/stopping"} })
	t.Cleanup(func() {
		must(t, client.IgnoreNotFound(env.client.Patch(context.Background(), leaving,
			client.RawPatch("application/merge-patch+json", []byte(`{"metadata": {"finalizers": null}}`)))))
	})
	kubectl(t, "", "drain", leaving.Spec.NodeName, "--skip-wait-for-delete-timeout=1").wantCode(t, 0)
	wantReplicasOn(t, waitReplicas(t, namespace, leaving.Name), pods[1].Spec.NodeName, "ordinary-3")
}
