package e2e

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/test/oldpool"
)

func closedPool(name string) v1alpha1.PlacementPolicySpec {
	return v1alpha1.PlacementPolicySpec{
		PodSelector: selectApp(name), NodeSelector: map[string]string{"pool": name}, Enforce: true, FailClosed: true,
	}
}

func TestHelmWithFeaturesOffAndFailingClosed(t *testing.T) {
	// YAML would read both names as numbers.
	r := newHelmRelease(t, "123", fmt.Sprint(rand.IntnRange(1e6, 1e7)))
	namespace, cni := newNamespace(t), newNamespace(t)
	const spot = `{includeSystemNamespaces: true, daemonSets: true, podSelector: {matchLabels: {spot: "yes"}},
		tolerations: [{key: spot, operator: Exists}]}`
	failing := fmt.Sprintf(`failurePolicy: Fail, failOpenNamespaces: [%s], policies: {spot: %s}`, cni, spot)
	r.apply(`{wildcards: {enabled: false}, gates: {enabled: false}, guards: {enabled: false}, `+failing+"}").wantCode(t, 0)
	featureRights := []string{
		"patch nodes", "list nodegates", "list taintguards", "create validatingadmissionpolicies",
		"delete validatingadmissionpolicybindings",
		"list replicasets", "get configmaps/tollgate-keys",
	}
	// These are off by default.
	featureRights = append(featureRights, "create pods --subresource=eviction", "create pods", "list poddisruptionbudgets")
	r.wantRights(false, featureRights...)
	if slices.ContainsFunc(r.webhooks().Webhooks, func(w admissionv1.MutatingWebhook) bool { return w.Name == "gates.tollgate.dev" }) {
		t.Error("the gates' webhook is installed")
	}

	log := r.start()
	waitPolicyReady(t, "spot")
	closed := create(t, &v1alpha1.PlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: namespace}, Spec: closedPool(namespace)})
	waitFact(t, closed, "the reason why it is not Ready", v1alpha1.ReasonDisabled, func() string {
		return ptr.Deref(meta.FindStatusCondition(closed.Status.Conditions, v1alpha1.ConditionReady), metav1.Condition{}).Reason
	})
	remove(t, closed)
	wantsSpot := withLabel("spot", "yes")
	for _, in := range []string{namespace, cni, metav1.NamespaceSystem} {
		pod, _ := dryRun(t, newPod(in, "placed", wantsSpot))
		wantTolerations(t, pod.Spec.Tolerations, "spot "+defaultTolerations)
	}
	// What policies need still works: healing, updating a DaemonSet, and protecting from a new taint.
	node := newNode(uniqueName("node"), withTaints("late:NoSchedule"))
	addNodes(t, node)
	pending := create(t, newPod(namespace, "pending"))
	create(t, newDaemonSet(namespace, "agent"))
	waitPod(t, pending, podUnschedulable)
	policyFor(t, namespace, "late", `{daemonSets: true, tolerations: [{key: late, operator: Exists}]}`)
	waitPod(t, pending, podReady)
	waitPods(t, namespace, "agent", 1, podReady)
	taintNode(t, node, "late:NoExecute")
	unserved := create(t, oldpool.Relocation())
	waitFact(t, unserved, "a Ready condition that names the chart's value", true, func() bool {
		ready := meta.FindStatusCondition(unserved.Status.Conditions, v1alpha1.ConditionReady)
		return ready != nil && ready.Status == metav1.ConditionFalse && strings.Contains(ready.Message, "relocation.enabled")
	})
	wantNothingForbidden(t, log())

	must(t, env.controller.Stop())
	r.apply("{guards: {enabled: false}, failClosed: {enabled: true}, "+failing+"}").wantCode(t, 0)
	r.wantRights(true, "create validatingadmissionpolicies", "delete validatingadmissionpolicybindings")
	r.apply("{relocation: {enabled: true}, "+failing+"}").wantCode(t, 0)
	r.wantRights(true, featureRights...)
	r.wantRights(false, "delete pods --all-namespaces", "patch deployments", "patch replicasets")
	err := env.client.Create(t.Context(), newPod(namespace, "refused"), client.DryRunAll)
	if err == nil || !strings.Contains(err.Error(), "failed calling webhook") {
		t.Errorf("an ordinary pod with no replica up: got %v, want a refusal", err)
	}
	// All that a cold cluster needs goes through.
	annotated := withAnnotation(v1alpha1.TolerationsAnnotation, "spot")
	for _, in := range []string{cni, metav1.NamespaceSystem, r.namespace} {
		dryRun(t, newPod(in, "needed"))
		dryRun(t, newDaemonSet(in, "needed"))
		dryRun(t, newDeployment(in, "needed", 1, annotated))
	}
	fresh := newNode(uniqueName("fresh"))
	addNodes(t, fresh)
	labelNode(t, fresh, "example.com/relabelled", "true")
	taintNode(t, fresh, "example.com/new:NoExecute")
	dryRun(t, &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: uniqueName("new"), Annotations: map[string]string{v1alpha1.TolerationsAnnotation: "spot"}},
	})
	waitReplicas(t, r.namespace, "")
}

// openCRDs lets the API server store other projects' kinds, written as Kind.group, with any content.
func openCRDs(t *testing.T, kinds ...string) {
	t.Helper()
	var manifest string
	for _, name := range kinds {
		kind, group, _ := strings.Cut(name, ".")
		manifest += fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.%[3]s}
spec:
  group: %[3]s
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, kind, strings.ToLower(kind)+"s", group)
	}
	kubectl(t, manifest, "create", "-f", "-").wantCode(t, 0)
	t.Cleanup(func() { kubectl(t, manifest, "delete", "-f", "-").wantCode(t, 0) })
	kubectl(t, manifest, "wait", "--for=condition=Established", "-f", "-").wantCode(t, 0)
}

// The test plays cert-manager, doing what the chart's Certificate and annotation ask of it.
func TestHelmWithCertManagerOnlyServesTheSecret(t *testing.T) {
	openCRDs(t, "Certificate.cert-manager.io", "Issuer.cert-manager.io", "ServiceMonitor.monitoring.coreos.com",
		"PrometheusRule.monitoring.coreos.com")
	r := newHelmRelease(t, "placement", uniqueName("platform"))
	r.apply(`{certManager: {enabled: true}, serviceMonitor: {enabled: true}, prometheusRule: {enabled: true, labels: {release: prom}},
		knownKeys: ["declared.example.com/key:NoSchedule"]}`).wantCode(t, 0)
	r.wantRights(false, "update secrets/tollgate-webhook-tls", "patch secrets/tollgate-webhook-tls",
		"get secrets/tollgate-ca", "patch mutatingwebhookconfigurations/tollgate")
	get := func(args ...string) string {
		return kubectl(t, "", append([]string{"get", "--namespace", r.namespace}, args...)...).wantCode(t, 0)
	}
	monitored := get("servicemonitor/tollgate", `-o=go-template={{range $k, $v := .spec.selector.matchLabels}}{{$k}}={{$v}},{{end}}`)
	ports := get("services", "-l", strings.TrimSuffix(monitored, ","), "-o=jsonpath={.items[*].spec.ports[*].name}")
	if ports != get("servicemonitor/tollgate", "-o=jsonpath={.spec.endpoints[*].port}") {
		t.Errorf("the ServiceMonitor selects the ports %q", ports)
	}
	if alerts := get("prometheusrules", "-l", "release=prom", "-o=jsonpath={..alert}"); !strings.Contains(alerts, "TollgateGateStuck") {
		t.Errorf("the PrometheusRule has the alerts %q", alerts)
	}

	configuration := r.webhooks()
	source, ok := strings.CutPrefix(configuration.Annotations["cert-manager.io/inject-ca-from"], r.namespace+"/")
	if !ok {
		t.Fatalf("the webhooks have the annotations %v", configuration.Annotations)
	}
	secretName, host, _ := strings.Cut(get("certificates.cert-manager.io", source,
		"-o=jsonpath={.spec.secretName} {.spec.dnsNames[0]}"), " ")
	secret := &corev1.Secret{ObjectMeta: r.meta(secretName)}
	issue := func(life time.Duration) (ca []byte, expiry float64) {
		chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: host, MaxAge: life})
		must(t, err)
		parsed, err := cert.ParseCertsPEM(chain)
		must(t, err)
		leaf, ca := pem.Decode(chain)
		update(t, secret, func() {
			secret.Data = map[string][]byte{corev1.TLSCertKey: pem.EncodeToMemory(leaf), corev1.TLSPrivateKeyKey: key}
		})
		return ca, float64(parsed[0].NotAfter.Unix())
	}
	inject := func(ca []byte) {
		update(t, configuration, func() {
			for i := range configuration.Webhooks {
				configuration.Webhooks[i].ClientConfig.CABundle = ca
			}
		})
	}
	const expiration = "tollgate_certificate_expiration_timestamp_seconds"

	// Its life began an hour ago, so a controller in charge would renew it at once.
	oldCA, oldExpiry := issue(80 * time.Minute)
	inject(oldCA)
	log := r.start()
	pod, _ := dryRun(t, newPod(metav1.NamespaceDefault, "known", tolerating("declared.example.com/*")))
	if !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "declared.example.com/key" }) {
		t.Errorf("knownKeys did not reach the controller: a pod got %v", pod.Spec.Tolerations)
	}

	newCA, newExpiry := issue(48 * time.Hour)
	eventually(t, "the controller to see the new certificate", func() error {
		if !strings.Contains(log(), "an API server would refuse its certificate") {
			return fmt.Errorf("its log is\n%s", log())
		}
		return nil
	})
	if got := controllerMetric(t, expiration); got != oldExpiry || controllerMetric(t, "tollgate_webhook_ready") != 1 {
		t.Errorf("before its CA is injected, the served certificate expires at %v, want %v and a ready replica", got, oldExpiry)
	}
	inject(newCA)
	waitMetricAbove(t, expiration, newExpiry-1)
	if must(t, refresh(configuration)); !bytes.Equal(configuration.Webhooks[0].ClientConfig.CABundle, newCA) {
		t.Error("the caBundle was changed")
	}
	wantNothingForbidden(t, log())
}
