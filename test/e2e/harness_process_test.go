package e2e

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/test/sandbox"
)

// outcome is what a finished command left.
type outcome struct {
	command        string
	stdout, stderr string
	code           int
}

// wantCode fails the test unless the command exited with code, and returns its stdout.
func (o outcome) wantCode(t testing.TB, code int) string {
	t.Helper()
	if o.code != code {
		t.Fatalf("%s: exit status %d, want %d\nstdout:\n%s\nstderr:\n%s", o.command, o.code, code, o.stdout, o.stderr)
	}
	return o.stdout
}

// kubectl runs kubectl against the sandbox, from the root of the checkout.
func kubectl(t testing.TB, stdin string, args ...string) outcome {
	t.Helper()
	return runCommand(t, env.sandbox.Kubectl(), stdin, args)
}

// tollgate runs kubectl-tollgate against the sandbox, from the root of the checkout.
func tollgate(t testing.TB, stdin string, args ...string) outcome {
	t.Helper()
	plugin, err := env.plugin()
	must(t, err)
	settings := clusterSettings()
	for flag, on := range map[string]bool{
		"--pod-toleration-restriction":   settings.PodTolerationRestriction,
		"--extended-resource-toleration": settings.ExtendedResourceToleration,
	} {
		if on && args[0] != "version" && args[0] != "snapshot" && !strings.HasPrefix(args[0], "__") {
			args = append(slices.Clip(args), flag)
		}
	}
	return runCommand(t, plugin, stdin, args)
}

func runCommand(t testing.TB, binary, stdin string, args []string) outcome {
	t.Helper()
	// Not t.Context(), which has ended by the time a cleanup runs.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir = string(env.checkout)
	// A home of its own keeps the user's kubectl preferences and caches out of it.
	cmd.Env = append(os.Environ(), "KUBECONFIG="+env.sandbox.Kubeconfig(), "HOME="+filepath.Dir(env.sandbox.Kubeconfig()))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	command := filepath.Base(binary) + " " + strings.Join(args, " ")
	var exit *exec.ExitError
	if err := cmd.Run(); ctx.Err() != nil || err != nil && !errors.As(err, &exit) {
		t.Fatalf("%s: %v\nstderr:\n%s", command, errors.Join(err, ctx.Err()), &stderr)
	}
	return outcome{command: command, stdout: stdout.String(), stderr: stderr.String(), code: cmd.ProcessState.ExitCode()}
}

// clusterSettings describes the sandbox's API server.
func clusterSettings() cluster.Settings {
	settings, plugins := cluster.DefaultSettings(), sandbox.AdmissionPlugins()
	settings.PodTolerationRestriction = slices.Contains(plugins, "PodTolerationRestriction")
	settings.ExtendedResourceToleration = slices.Contains(plugins, "ExtendedResourceToleration")
	return settings
}

// killController ends the controller with SIGKILL, until restartController or the end of the test.
func killController(t testing.TB) {
	t.Helper()
	t.Cleanup(func() {
		select {
		case <-env.controller.Done():
			must(t, env.controller.Start(context.Background()))
		default:
		}
	})
	env.controller.Kill()
}

// restartController stops the controller if it runs, starts it with extra flags, and waits until the
// API server calls it. The flags last until the end of the test.
func restartController(t testing.TB, flags ...string) {
	t.Helper()
	t.Cleanup(func() {
		if len(flags) > 0 || t.Failed() {
			resetController(t)
		}
	})
	must(t, env.controller.Stop())
	must(t, env.controller.Start(t.Context(), flags...))
}

// resetController runs the controller with the sandbox's own flags again.
func resetController(t testing.TB) {
	t.Helper()
	env.controller.Kill()
	// Or the next test that elects a leader would wait for this lease to expire.
	remove(t, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "tollgate-controller"}})
	must(t, env.controller.Start(context.Background()))
}

// addScheduler runs a scheduler that consults an extender, until the test ends. It returns the
// spec.schedulerName that sends a pod there.
func addScheduler(t testing.TB, extenderURL string) string {
	t.Helper()
	name := uniqueName("extended")
	stop, err := env.sandbox.AddScheduler(t.Context(), sandbox.Scheduler{Name: name, ExtenderURL: extenderURL})
	must(t, err)
	t.Cleanup(stop)
	return name
}
