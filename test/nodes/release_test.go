//go:build nodes && linux

package nodes

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
)

// chartDir, within env.Dir, holds the release's chart under the name that the manual's commands use.
const chartDir = "deploy/chart"

// controller is the chart's Deployment.
var controller = workload{
	kind: "deployment", namespace: "tollgate-system", name: "tollgate-controller",
	labels: map[string]string{"app.kubernetes.io/name": "tollgate", "app.kubernetes.io/component": "controller"},
	size:   2,
}

func unpackRelease() error {
	const script = `mkdir -p "$1" && tar -xzf "$2" -C "$1" --strip-components=1 && tar -xzf "$3"`
	cmd := exec.Command("sh", "-c", script, "sh", chartDir, env.Release.Chart(), env.Release.Plugin())
	cmd.Dir = env.Dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("unpacking %s: %w\n%s", env.Release.Dir, err, output)
	}
	return nil
}

// follow runs the commands under a heading of the manual.
func follow(t *testing.T, page, heading string) {
	t.Helper()
	commands, err := env.Checkout.Commands(page, heading)
	must(t, err)
	shell(t, commands)
}

// withTollgate installs Tollgate, unless an earlier test has.
func withTollgate(t *testing.T) {
	t.Helper()
	if !env.installed {
		follow(t, "get-started/install-the-controller.md", "Install with Helm")
		env.installed = true
	}
	controller.waitReady(t)
	waitAdmission(t)
}

func uninstall(t *testing.T) {
	t.Helper()
	follow(t, "tasks/uninstall.md", "Uninstall")
	env.installed = false
}

// waitAdmission waits until the webhook has answered so many calls in a row that none can be going astray.
func waitAdmission(t *testing.T) {
	t.Helper()
	eventually(t, "the webhook to answer every call", func() error {
		for range 20 {
			if err := tryAdmission(t); err != nil {
				return err
			}
		}
		return nil
	})
}

// tryAdmission creates a pod as a dry run, and reports one that missed its placement.
func tryAdmission(t *testing.T) error {
	const key = "example.com/admitted"
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: "trial",
			Annotations: map[string]string{v1alpha1.TolerationsAnnotation: key},
		},
		Spec: standIn(),
	}
	if err := env.client.Create(t.Context(), pod, client.DryRunAll); err != nil {
		return err
	}
	if !slices.ContainsFunc(pod.Spec.Tolerations, func(toleration corev1.Toleration) bool { return toleration.Key == key }) {
		return fmt.Errorf("a pod was admitted without its toleration of %s", key)
	}
	return nil
}

// nextRelease makes the unpacked chart name another image, which every node has, and returns its tag.
func nextRelease(t *testing.T) string {
	t.Helper()
	file := filepath.Join(env.Dir, chartDir, "Chart.yaml")
	chart, err := os.ReadFile(file)
	must(t, err)
	line := regexp.MustCompile(`(?m)^appVersion: "?([^"\n]+)"?$`)
	tag := string(line.FindSubmatch(chart)[1]) + "-next"
	must(t, os.WriteFile(file, line.ReplaceAll(chart, []byte("appVersion: "+tag)), 0o600))
	for _, node := range env.Nodes {
		must(t, node.TagRelease(tag))
	}
	return tag
}
