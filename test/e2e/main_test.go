// Package e2e tests Tollgate on a real control plane.
//
// All tests share one sandbox. Nodes, policies and the controller belong to the whole cluster, so
// tests run one at a time and the helpers undo what they did when a test ends. A test may call
// t.Parallel only if nothing outside its own namespace affects it or is affected by it.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/test/sandbox"
)

// env is the sandbox that the tests share. TestMain fills it in.
var env struct {
	checkout   sandbox.Checkout
	sandbox    *sandbox.Sandbox
	controller *sandbox.Controller
	// client and clientset act as a cluster administrator, with no cache and no rate limit.
	client    client.WithWatch
	clientset kubernetes.Interface
	// plugin builds kubectl-tollgate on the first call and returns its path.
	plugin func() (string, error)
}

func TestMain(m *testing.M) {
	flag.Parse()
	log.SetLogger(klog.Background())
	dir, err := os.MkdirTemp("", "tollgate-e2e-")
	if err == nil {
		err = runInSandbox(m, dir)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "e2e: %v\ne2e: the logs are kept in %s\n", err, dir)
		os.Exit(1)
	}
	if err := os.RemoveAll(dir); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
	}
}

func runInSandbox(m *testing.M, dir string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if env.checkout, err = sandbox.FindCheckout(); err != nil {
		return err
	}
	env.sandbox, err = sandbox.Start(ctx, sandbox.Options{Checkout: env.checkout, Dir: dir, Progress: os.Stderr})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, env.sandbox.Stop(), env.sandbox.Races()) }()
	if env.controller, err = env.sandbox.Install(ctx); err != nil {
		return err
	}
	config := env.sandbox.Config()
	config.WarningHandler = rest.NoWarnings{}
	if env.client, err = newClient(config); err != nil {
		return err
	}
	if env.clientset, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	env.plugin = sync.OnceValues(func() (string, error) { return env.checkout.Build(ctx, "kubectl-tollgate", dir) })
	if flag.Lookup("test.run").Value.String() == "" {
		// Linking it takes a while, during which the first tests mostly wait. Its first user gets any error.
		go func() { _, _ = env.plugin() }()
	}

	status := make(chan int, 1)
	go func() { status <- m.Run() }()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-env.sandbox.Done():
		return env.sandbox.Err()
	case code := <-status:
		if code != 0 {
			return errors.New("tests failed")
		}
		return nil
	}
}

// newClient returns a client that knows Kubernetes' and Tollgate's types.
func newClient(config *rest.Config) (client.WithWatch, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return client.NewWithWatch(config, client.Options{Scheme: scheme})
}
