package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/test/sandbox"
)

const chartDir = "deploy/chart"

var obtainHelm = sync.OnceValues(func() (string, error) { return env.checkout.Obtain(context.Background(), "helm", os.Stderr) })

func runHelm(t testing.TB, stdin string, args ...string) outcome {
	t.Helper()
	helm, err := obtainHelm()
	must(t, err)
	return runCommand(t, helm, stdin, args)
}

// chartObjects renders the chart with values written as YAML.
func chartObjects(t testing.TB, values string) []*unstructured.Unstructured {
	t.Helper()
	return decodeObjects(t, runHelm(t, values, "template", "tollgate", chartDir, "--namespace", sandbox.Namespace, "--values=-").wantCode(t, 0))
}

func decodeObjects(t testing.TB, text string) []*unstructured.Unstructured {
	t.Helper()
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		if must(t, err); len(object.Object) > 0 {
			objects = append(objects, object)
		}
	}
}

func checkoutText(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(env.checkout.Path(path))
	must(t, err)
	return string(text)
}

// helmRelease is the chart installed in place of the shipped manifests. KWOK plays the Deployment's pods,
// and the sandbox's controller does their work, with their flags and their service account.
type helmRelease struct {
	*testing.T
	name, namespace string
	// chart is a copy whose webhook Service leads to loopback, since no cluster IP does. The API server
	// still checks the certificate against the Service's name.
	chart string
}

// newHelmRelease takes the shipped manifests out until the test ends. It installs nothing yet.
func newHelmRelease(t *testing.T, name, namespace string) helmRelease {
	t.Helper()
	r := helmRelease{t, name, namespace, filepath.Join(t.TempDir(), "chart")}
	must(t, os.CopyFS(r.chart, os.DirFS(env.checkout.Path(chartDir))))
	host, port, err := net.SplitHostPort(env.controller.WebhookAddress())
	must(t, err)
	r.rewrite("services.yaml", "type: ClusterIP", "type: ExternalName\n  externalName: "+host)
	r.rewrite("webhooks.yaml", "port: 443", "port: "+port)

	t.Cleanup(func() {
		env.controller.Kill()
		runHelm(t, "", "uninstall", name, "--namespace", namespace, "--ignore-not-found").wantCode(t, 0)
		if kubectl(t, "", "get", "crd", "nodegates.tollgate.dev").code == 0 {
			for _, gate := range strings.Fields(kubectl(t, "", "get", "nodegates", "-o=name").stdout) {
				kubectl(t, "", "patch", gate, "--type=merge", `-p={"metadata": {"finalizers": null}}`)
			}
		}
		removeInstall(t)
		remove(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
		must(t, env.controller.Reinstall(context.Background()))
	})
	must(t, env.controller.Stop())
	removeInstall(t)
	return r
}

// removeInstall deletes the shipped manifests. It empties and finalizes their namespace itself, since kubectl's
// rate limit and the namespace controller would take 10 s and more.
func removeInstall(t testing.TB) {
	t.Helper()
	objects := decodeObjects(t, checkoutText(t, "deploy/install.yaml")+"---\n"+checkoutText(t, "deploy/relocation.yaml"))
	objects = slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == "Namespace" })
	for _, object := range objects {
		must(t, client.IgnoreNotFound(refresh(object)))
		remove(t, object)
	}
	for _, object := range objects {
		waitGone(t, object)
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: sandbox.Namespace}}
	err := refresh(namespace)
	if must(t, client.IgnoreNotFound(err)); err == nil && namespace.DeletionTimestamp == nil {
		kubectl(t, "", "delete", "deployments,replicasets,pods,secrets,leases,events", "--all", "--force", "--namespace", namespace.Name).
			wantCode(t, 0)
		remove(t, namespace)
		must(t, refresh(namespace))
		namespace.Spec.Finalizers = nil
		_, err := env.clientset.CoreV1().Namespaces().Finalize(context.Background(), namespace, metav1.UpdateOptions{})
		must(t, client.IgnoreNotFound(err))
	}
	waitGone(t, namespace)
}

func (r helmRelease) rewrite(template, old, replacement string) {
	r.Helper()
	path := filepath.Join(r.chart, "templates", template)
	text, err := os.ReadFile(path)
	if must(r, err); strings.Count(string(text), old) != 1 {
		r.Fatalf("%s should have %q once", template, old)
	}
	must(r, os.WriteFile(path, []byte(strings.Replace(string(text), old, replacement, 1)), 0o600))
}

// apply installs or upgrades, with values written as YAML.
func (r helmRelease) apply(values string, flags ...string) outcome {
	r.Helper()
	return runHelm(r, values, append([]string{
		"upgrade", "--install", r.name, r.chart, "--namespace", r.namespace, "--create-namespace", "--values=-",
	}, flags...)...)
}

// start runs the controller as the Deployment says, and returns a function that reads its log from here on.
func (r helmRelease) start() func() string {
	r.Helper()
	deployment := &appsv1.Deployment{ObjectMeta: r.meta("tollgate-controller")}
	must(r, refresh(deployment))
	must(r, env.controller.Authorize(r.Context(), r.namespace))
	before, err := os.Stat(env.controller.LogPath())
	must(r, err)
	// These two take back flags of the sandbox's own.
	defaults := []string{"--leader-elect=true", "--relocation=false"}
	must(r, env.controller.Start(r.Context(), append(defaults, deployment.Spec.Template.Spec.Containers[0].Args...)...))
	return func() string {
		log, err := os.ReadFile(env.controller.LogPath())
		must(r, err)
		return string(log[before.Size():])
	}
}

func (r helmRelease) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.namespace, Name: name}
}

func (r helmRelease) webhooks() *admissionv1.MutatingWebhookConfiguration {
	r.Helper()
	configuration := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "tollgate"}}
	must(r, refresh(configuration))
	return configuration
}

// follow runs the commands under a heading of the manual, with the copy of the chart.
func (r helmRelease) follow(page, heading string) {
	r.Helper()
	helm, err := obtainHelm()
	must(r, err)
	path := fmt.Sprintf("PATH=%q:%q:$PATH\n", filepath.Dir(helm), filepath.Dir(env.sandbox.Kubectl()))
	commands, err := env.checkout.Commands(page, heading)
	must(r, err)
	commands = strings.ReplaceAll(commands, chartDir+" ", r.chart+" ")
	runCommand(r, "sh", "", []string{"-euc", path + commands}).wantCode(r, 0)
}

// wantRights checks questions for kubectl auth can-i, such as "patch nodes".
func (r helmRelease) wantRights(want bool, questions ...string) {
	r.Helper()
	for _, question := range questions {
		as := []string{"--namespace", r.namespace, "--as", "system:serviceaccount:" + r.namespace + ":tollgate-controller"}
		answer := kubectl(r, "", slices.Concat([]string{"auth", "can-i"}, strings.Fields(question), as)...)
		if !strings.HasPrefix(answer.stdout, map[bool]string{true: "yes", false: "no"}[want]) ||
			strings.Contains(answer.stderr, "doesn't have a resource type") {
			r.Errorf("may the controller %s? got %q %s, want %t", question, answer.stdout, answer.stderr, want)
		}
	}
}

func wantNothingForbidden(t testing.TB, log string) {
	t.Helper()
	if !strings.Contains(log, "Serving a certificate") {
		t.Errorf("this is not the log of a whole run:\n%s", log)
	}
	for line := range strings.Lines(log) {
		if strings.Contains(strings.ToLower(line), "forbidden") && !strings.Contains(line, "being terminated") {
			t.Errorf("the controller lacks a right: %s", line)
		}
	}
}

// waitReplicas waits until the chart's Deployment has two Ready pods besides the one that is leaving, if
// any, and returns them.
func waitReplicas(t testing.TB, namespace, leaving string) []corev1.Pod {
	t.Helper()
	var pods []corev1.Pod
	eventually(t, "two Ready replicas", func() error {
		list, err := env.clientset.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		pods = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.Name == leaving })
		if len(pods) != 2 {
			return fmt.Errorf("there are %d", len(pods))
		}
		return errors.Join(podReady(&pods[0]), podReady(&pods[1]))
	})
	return pods
}
