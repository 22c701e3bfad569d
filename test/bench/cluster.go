package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/test/bench/synthetic"
	"tollgate.dev/tollgate/test/sandbox"
)

const (
	// writers is how many nodes the controller patches at a time.
	writers = 16
	// patience bounds each wait for the cluster.
	patience = 3 * time.Minute
)

// testbed is a control plane with Tollgate installed.
type testbed struct {
	api        client.WithWatch
	sandbox    *sandbox.Sandbox
	controller *sandbox.Controller
}

// onTestbed runs measure on a control plane of its own.
func onTestbed(ctx context.Context, o options, config sandbox.Options, measure func(testbed) ([]row, error)) (rows []row, err error) {
	if config.Checkout, err = sandbox.FindCheckout(); err != nil {
		return nil, err
	}
	config.Dir, config.Progress = filepath.Join(o.dir, "sandbox"), os.Stderr
	// The others would add noise, and the garbage collector would delete pods whose owners are made up.
	config.Controllers = cmp.Or(config.Controllers, "serviceaccount,nodelifecycle")
	log.SetLogger(logr.Discard()) // or the client complains that there is none
	s, err := sandbox.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.Stop()) }()

	t := testbed{sandbox: s}
	if t.controller, err = s.Install(ctx); err != nil {
		return nil, err
	}
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	if t.api, err = client.NewWithWatch(s.Config(), client.Options{Scheme: kinds}); err != nil {
		return nil, err
	}
	return measure(t)
}

// each calls do for every item, writers at a time.
func each[T any](items []T, do func(T) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(writers)
	for _, item := range items {
		if failed.Err() == nil {
			group.Go(func() error { return do(item) })
		}
	}
	return group.Wait()
}

func await(ctx context.Context, what string, holds wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, true, holds); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// addNamespace returns once the namespace can take pods.
func (t testbed) addNamespace(ctx context.Context, name string, labels map[string]string) error {
	err := t.api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	if client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	return await(ctx, "a service account in "+name, func(ctx context.Context) (bool, error) {
		err := t.api.Get(ctx, client.ObjectKey{Namespace: name, Name: "default"}, &corev1.ServiceAccount{})
		return err == nil, client.IgnoreNotFound(err)
	})
}

// addPolicies returns once the controller says that all are in force.
func (t testbed) addPolicies(ctx context.Context, policies []*v1alpha1.PlacementPolicy) error {
	if err := each(policies, func(p *v1alpha1.PlacementPolicy) error { return t.api.Create(ctx, p.DeepCopy()) }); err != nil {
		return err
	}
	return await(ctx, "the policies to be ready", func(ctx context.Context) (bool, error) {
		var list v1alpha1.PlacementPolicyList
		err := t.api.List(ctx, &list)
		return !slices.ContainsFunc(list.Items, func(p v1alpha1.PlacementPolicy) bool {
			return !meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.ConditionReady)
		}), err
	})
}

// addNodes creates a synthetic cluster's nodes.
func (t testbed) addNodes(ctx context.Context, count int) error {
	var nodes []*corev1.Node
	for object := range synthetic.Cluster(count) {
		node, ok := object.(*corev1.Node)
		if !ok {
			break
		}
		node.ResourceVersion = ""
		nodes = append(nodes, node)
	}
	return t.createNodes(ctx, nodes)
}

// createNodes returns once Kubernetes takes the nodes for ready.
func (t testbed) createNodes(ctx context.Context, nodes []*corev1.Node) error {
	if err := each(nodes, func(node *corev1.Node) error { return t.api.Create(ctx, node) }); err != nil {
		return err
	}
	return await(ctx, "the nodes to be ready", func(ctx context.Context) (bool, error) {
		var list corev1.NodeList
		err := t.api.List(ctx, &list)
		return !slices.ContainsFunc(list.Items, func(node corev1.Node) bool { return hasTaint(&node, corev1.TaintNodeNotReady) }), err
	})
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}
