package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
)

// Controller is one replica of tollgate-controller, under the shipped RBAC. It keeps its ports
// from one run to the next. Its methods are for one goroutine at a time.
type Controller struct {
	sandbox                  *Sandbox
	binary, kubeconfig       string
	webhook, health, metrics port
	process                  *process // the latest run
}

// Start runs the controller, with flags after the sandbox's own, and returns once the API server
// calls its webhook.
func (c *Controller) Start(ctx context.Context, flags ...string) error {
	if err := c.Launch(flags...); err != nil {
		return err
	}
	return c.Await(ctx)
}

// Launch is Start without the wait.
func (c *Controller) Launch(flags ...string) error {
	if c.process != nil && c.process.running() {
		return errors.New("the controller is already running; stop or kill it first")
	}
	s, command := c.sandbox, c.Command()
	p, err := s.run(controllerName, command[0], append(command[1:], flags...)...)
	if err != nil {
		return err
	}
	c.process = p
	return os.WriteFile(s.state.path(controllerPID), fmt.Appendln(nil, p.cmd.Process.Pid), 0o600)
}

// Await returns once the controller is ready and the API server calls its webhook.
func (c *Controller) Await(ctx context.Context) error {
	s, p := c.sandbox, c.process
	if err := s.awaitHealthy(ctx, p, c.HealthURL()+"/readyz"); err != nil {
		return err
	}
	return s.await(ctx, p, "the API server to call the webhook", c.probe)
}

// Stop sends SIGTERM and waits. It is an error for the controller not to end cleanly.
func (c *Controller) Stop() error { return c.process.stop() }

// Kill sends SIGKILL and waits.
func (c *Controller) Kill() { c.process.kill() }

// Done is closed when the latest run ends.
func (c *Controller) Done() <-chan struct{} { return c.process.exited }

// PID is the process ID of the latest run.
func (c *Controller) PID() int { return c.process.cmd.Process.Pid }

// LogTail returns the last lines that the controller wrote, under the path of the whole log.
func (c *Controller) LogTail() string { return c.process.logTail() }

// LogPath is the file that every run of the controller appends to.
func (c *Controller) LogPath() string { return c.process.log }

// HealthURL is the base of /healthz and /readyz.
func (c *Controller) HealthURL() string { return "http://" + c.health.address() }

// MetricsURL is where the controller serves Prometheus metrics.
func (c *Controller) MetricsURL() string { return "http://" + c.metrics.address() + "/metrics" }

// Command is the program and arguments that run this replica.
func (c *Controller) Command() []string {
	command := []string{
		c.binary,
		"--kubeconfig=" + c.kubeconfig,
		"--namespace=" + Namespace,
		"--webhook-address=" + c.webhook.address(),
		"--health-address=" + c.health.address(),
		"--metrics-address=" + c.metrics.address(),
		"--leader-elect=false", // or a restart would wait for the last run's lease to expire
	}
	// The release has no such flag.
	if c.binary == c.sandbox.state.private(controllerName) {
		command = append(command, "--relocation")
	}
	return command
}

// probe checks the whole path of admission. The webhook fails open, so only a changed pod shows
// that the API server has seen its configuration and trusts its certificate.
func (c *Controller) probe(ctx context.Context) error {
	const key = "probe"
	pod, err := c.sandbox.clientset.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "probe-",
			Annotations:  map[string]string{v1alpha1.TolerationsAnnotation: key},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == key }) {
		return fmt.Errorf("an annotated pod got no toleration; %s may say why", c.sandbox.state.log("kube-apiserver"))
	}
	return nil
}
