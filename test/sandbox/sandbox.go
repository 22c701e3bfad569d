// Package sandbox runs a real Kubernetes control plane on loopback, with KWOK as the kubelet of
// every Node and Tollgate's controller as a process of its own. It serves both `make sandbox` and
// the end-to-end tests.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Keys that steer the simulated kubelet; see kwok.yaml. Each takes the value "true".
const (
	// HoldAnnotation keeps a pod Running but not Ready for as long as it is there.
	HoldAnnotation = "sandbox.tollgate.dev/hold"
	// CompleteAnnotation makes a running pod succeed. Without it even a Job's pod runs for ever.
	CompleteAnnotation = "sandbox.tollgate.dev/complete"
	// NoKubeletLabel, on a node from its creation, leaves the node and its pods alone: no status,
	// no lease, no deletion. Kubernetes finds the node unreachable within about a minute.
	NoKubeletLabel = "sandbox.tollgate.dev/no-kubelet"
)

// startTimeout bounds each wait for a component. It is generous because CI machines are busy.
const startTimeout = 3 * time.Minute

// Options configure a sandbox. The variable KUBERNETES_VERSION picks its version.
type Options struct {
	// Checkout is the root of Tollgate's source tree.
	Checkout Checkout
	// Dir holds the kubeconfig, the logs and all other state. One sandbox at a time can use it.
	Dir string
	// FeatureGates goes to every Kubernetes component, written as Name=true,Other=false.
	FeatureGates string
	// RuntimeConfig turns on APIs that are off by default, written as group/version=true.
	RuntimeConfig string
	// Controllers names those that kube-controller-manager runs, which must include serviceaccount.
	// Empty means its default set.
	Controllers string
	// APIServerOnly leaves out KWOK, the scheduler and the controller manager.
	APIServerOnly bool
	// RealNodes, if set, prepares the control plane for real kubelets, and leaves KWOK out.
	RealNodes *RealNodes
	// Progress receives a line for each step, and the output of builds. It may be nil.
	Progress io.Writer
}

// RealNodes describes nodes that the caller runs. It is for a network namespace of the caller's own.
type RealNodes struct {
	// Names are those of the nodes. Each gets a KubeletKubeconfig.
	Names []string
	// APIServerIP is where the API server listens, in place of loopback.
	APIServerIP string
	// MonitorGracePeriod is how long a node may be silent before it counts as unreachable.
	MonitorGracePeriod time.Duration
}

// Sandbox is a running control plane.
type Sandbox struct {
	options     Options
	state       *stateDir
	binaries    string
	ports       portPicker
	credentials credentials
	server      string // the API server's URL
	etcd        port
	clientset   kubernetes.Interface
	components  []*component // in the order of their start

	// alive ends, with the reason as its cause, when a control-plane component does.
	alive context.Context
	fail  context.CancelCauseFunc

	mu        sync.Mutex
	processes []*process
}

// Start runs a control plane with no nodes and without Tollgate, which Install adds. The context
// bounds only the start; the sandbox then runs until Stop.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	if options.Progress == nil {
		options.Progress = io.Discard
	}
	state, err := claimStateDir(options.Dir)
	if err != nil {
		return nil, err
	}
	s := &Sandbox{options: options, state: state}
	s.alive, s.fail = context.WithCancelCause(context.Background())
	if err := s.startControlPlane(ctx); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// Stop ends every process and removes all state but the logs.
func (s *Sandbox) Stop() error {
	s.fail(errors.New("the sandbox was stopped"))
	s.mu.Lock()
	defer s.mu.Unlock()
	// Nothing is kept, so nothing is gained by the API server's slow, graceful shutdown.
	for _, p := range slices.Backward(s.processes) {
		p.kill()
	}
	return s.state.release()
}

// Done is closed when the sandbox is stopped or a control-plane component ends. Tollgate's
// controller is not one of those.
func (s *Sandbox) Done() <-chan struct{} { return s.alive.Done() }

// Err says why Done is closed, and is nil before that.
func (s *Sandbox) Err() error { return context.Cause(s.alive) }

// Kubeconfig is the path of a cluster administrator's kubeconfig.
func (s *Sandbox) Kubeconfig() string { return s.state.path(adminKubeconfig) }

// KubeletKubeconfig is the path of a kubeconfig with the rights of one of the RealNodes.
func (s *Sandbox) KubeletKubeconfig(node string) string { return s.kubeconfigOf(kubeletUser(node)) }

// KubeProxyKubeconfig is the path of a kubeconfig with kube-proxy's rights.
func (s *Sandbox) KubeProxyKubeconfig() string { return s.kubeconfigOf(kubeProxyUser) }

// Kubectl is the path of a kubectl of the cluster's version.
func (s *Sandbox) Kubectl() string { return filepath.Join(s.binaries, "kubectl") }

// Config returns a cluster administrator's client configuration, without a rate limit.
func (s *Sandbox) Config() *rest.Config {
	return &rest.Config{
		Host:            s.server,
		BearerToken:     s.credentials.adminToken,
		TLSClientConfig: rest.TLSClientConfig{CAData: s.credentials.certificate},
		QPS:             -1,
	}
}

func (s *Sandbox) say(format string, args ...any) {
	_, _ = fmt.Fprintf(s.options.Progress, "sandbox: "+format+"\n", args...)
}

// run starts a process that logs to logs/NAME.log and that Stop will end.
func (s *Sandbox) run(name, binary string, args ...string) (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.Err(); err != nil {
		return nil, err
	}
	// A home of its own keeps the user's ~/.kwok and ~/.kube out of the sandbox.
	p, err := startProcess(name, s.state.log(name), s.state.private(""), binary, args)
	if err != nil {
		return nil, err
	}
	s.processes = append(s.processes, p)
	return p, nil
}

// await polls until check passes. It gives up early if the control plane ends, or p, which may be nil.
func (s *Sandbox) await(ctx context.Context, p *process, what string, check func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		if p != nil && !p.running() {
			return false, p.exitError()
		}
		if err := s.Err(); err != nil {
			return false, err
		}
		last = check(ctx)
		return last == nil, nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		if err = fmt.Errorf("waited %s for %s: %w", startTimeout, what, last); p != nil {
			err = fmt.Errorf("%w\n%s", err, p.logTail())
		}
	}
	return err
}
