package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/test/bench/synthetic"
	"tollgate.dev/tollgate/test/sandbox"
)

const (
	// oldestVersion cannot stream a list.
	oldestVersion = "1.30.3"
	mostMemory    = 256 << 20
	mostPerPod    = 1200
)

// benchMemory measures the controller on the default version of Kubernetes, and then on the oldest.
func benchMemory(ctx context.Context, o options) ([]row, error) {
	const variable = "KUBERNETES_VERSION"
	idle := max(5*time.Second, time.Duration(o.scale*float64(time.Minute)))
	rows, err := memoryRows(ctx, o, idle)
	chosen := os.Getenv(variable)
	if err != nil || chosen == oldestVersion {
		return rows, err
	}
	if err := os.Setenv(variable, oldestVersion); err != nil {
		return rows, err
	}
	more, err := memoryRows(ctx, o, idle/4)
	return append(rows, more...), errors.Join(err, os.Setenv(variable, chosen))
}

// memoryRows starts the controller on a cluster without pods and then with them. The difference is
// what the pods cost. Policies and a gate are installed, so that its reconcilers have something to look at.
func memoryRows(ctx context.Context, o options, idle time.Duration) ([]row, error) {
	return onTestbed(ctx, o, sandbox.Options{APIServerOnly: true}, func(t testbed) ([]row, error) {
		nodes := o.scaled(5000)
		pods := nodes * synthetic.PodsPerNode
		version, err := discovery.NewDiscoveryClientForConfigOrDie(t.sandbox.Config()).ServerVersion()
		err = errors.Join(err, t.addPolicies(ctx, teamPolicies(o.scaled(100))), t.api.Create(ctx, gateWaitingFor(presentLabel)))
		if err != nil {
			return nil, err
		}
		if err := t.startOn(ctx, nodesOf(nodes)); err != nil {
			return nil, err
		}
		empty, err := t.memory("VmRSS")
		if err != nil {
			return nil, err
		}
		if err := t.startOn(ctx, mixedPods(nodes)); err != nil {
			return nil, err
		}
		if err := t.awaitCounted(ctx); err != nil {
			return nil, err
		}

		before, errBefore := t.writes(ctx)
		errIdle := pause(ctx, idle)
		after, errAfter := t.writes(ctx)
		steady, errSteady := t.memory("VmRSS")
		peak, errPeak := t.memory("VmHWM")
		if err := errors.Join(errBefore, errIdle, errAfter, errSteady, errPeak); err != nil {
			return nil, err
		}
		perPod, on := (steady-empty)/int64(pods), " on "+strings.TrimPrefix(version.GitVersion, "v")
		rows := []row{{
			work:     fmt.Sprintf("Controller with %d nodes and %d pods%s", nodes, pods, on),
			measured: fmt.Sprintf("%s resident, %s at peak, %d bytes a pod", mebibytes(steady), mebibytes(peak), perPod),
			baseline: mebibytes(empty) + " without pods",
			target:   fmt.Sprintf("at most %d bytes a pod, and %s at peak", mostPerPod, mebibytes(mostMemory)),
			met:      perPod <= mostPerPod && peak <= mostMemory,
		}, {
			work:     fmt.Sprintf("Its writes in %s of idling", idle),
			measured: fmt.Sprintf("%d, after %d as it started", after-before, before),
			target:   "none",
			met:      after == before,
		}}
		if err := t.forceRelist(ctx); err != nil {
			return rows, err
		}
		again, err := t.memory("VmHWM")
		return append(rows, row{
			work: "Its peak when it lists everything again", measured: mebibytes(again), baseline: mebibytes(peak) + " at start",
			ratio: float64(again) / float64(peak),
		}), err
	})
}

// startOn stops the controller, stores the objects, and returns once a new run has caught up with them.
func (t testbed) startOn(ctx context.Context, objects iter.Seq[client.Object]) error {
	if err := t.controller.Stop(); err != nil {
		return err
	}
	if err := t.sandbox.Store(ctx, objects); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "bench: starting the controller")
	if err := t.controller.Start(ctx); err != nil {
		return err
	}
	return t.awaitQuiet(ctx)
}

// awaitCounted returns once the controller has been through all pods for the policies' status.
func (t testbed) awaitCounted(ctx context.Context) error {
	return await(ctx, "the pods to be counted", func(ctx context.Context) (bool, error) {
		var policy v1alpha1.PlacementPolicy
		err := t.api.Get(ctx, client.ObjectKey{Name: "team-0"}, &policy)
		return ptr.Deref(policy.Status.MatchedPods, 0) > 0, err
	})
}

// forceRelist adds a pod while the API server is down, so that no watch can go on, and returns once the controller has seen it.
func (t testbed) forceRelist(ctx context.Context) error {
	newPods := func(ctx context.Context) (float64, error) {
		page, err := t.scrape(ctx)
		if err != nil {
			return 0, err
		}
		const reconciles = "controller_runtime_reconcile_total"
		all, errAll := page.sum(reconciles, "")
		others, errOthers := page.sum(reconciles, `controller="annotation-reporter"`)
		return all - others, errors.Join(errAll, errOthers)
	}
	before, err := newPods(ctx)
	if err != nil {
		return err
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: metav1.NamespaceDefault, Name: "late", UID: "late", CreationTimestamp: metav1.Now(),
	}}
	if err := t.sandbox.Store(ctx, slices.Values([]client.Object{pod})); err != nil {
		return err
	}
	err = await(ctx, "the controller to list the pods again", func(ctx context.Context) (bool, error) {
		now, err := newPods(ctx)
		return now > before, err
	})
	return errors.Join(err, t.awaitQuiet(ctx))
}

func nodesOf(count int) iter.Seq[client.Object] {
	return func(yield func(client.Object) bool) {
		for object := range synthetic.Cluster(count) {
			if node, ok := object.(*corev1.Node); !ok || !yield(node) {
				return
			}
		}
	}
}

// mixedPods yields the pods of the DaemonSets, StatefulSets and Jobs of synthetic.Cluster, which differ from their siblings.
// The rest are an estate's, whose Deployments are small and all different. Each namespace comes before its first pod.
func mixedPods(nodes int) iter.Seq[client.Object] {
	return func(yield func(client.Object) bool) {
		var names []string
		left, namespaces := nodes*synthetic.PodsPerNode, sets.New(metav1.NamespaceSystem)
		add := func(pod *corev1.Pod) bool {
			if name := pod.Namespace; !namespaces.Has(name) {
				namespaces.Insert(name)
				if !yield(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: pod.CreationTimestamp}}) {
					return false
				}
			}
			left--
			return yield(pod) && left > 0
		}
		for object := range synthetic.Cluster(nodes) {
			switch object := object.(type) {
			case *corev1.Node:
				names = append(names, object.Name)
			case *corev1.Pod:
				if object.OwnerReferences[0].Kind != cluster.KindReplicaSet && !add(object) {
					return
				}
			}
		}
		// An estate has over 9 pods a node.
		for object := range synthetic.Estate(4 * max(nodes, 50)) {
			if pod, ok := object.(*corev1.Pod); ok {
				if pod.Spec.NodeName != "" {
					pod.Spec.NodeName = names[left%nodes]
				}
				if !add(pod) {
					return
				}
			}
		}
	}
}

// memory returns, in bytes, a figure from the kernel's account of the controller.
func (t testbed) memory(field string) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", t.controller.PID()))
	if err != nil {
		return 0, fmt.Errorf("reading the controller's memory, which needs Linux: %w", err)
	}
	_, rest, _ := strings.Cut(string(status), field+":")
	var kibibytes int64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return 0, fmt.Errorf("reading the controller's %s: %w", field, err)
	}
	return kibibytes << 10, nil
}
