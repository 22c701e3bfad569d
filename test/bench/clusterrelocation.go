package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/test/oldpool"
	"tollgate.dev/tollgate/test/sandbox"
)

// benchRelocation empties the same pool on two control planes: by a Relocation with its defaults, and by kubectl drain.
func benchRelocation(ctx context.Context, o options) ([]row, error) {
	pods := o.scaled(oldpool.Pods)
	ours, err := timeEmptying(ctx, o, pods, testbed.relocate)
	if err != nil {
		return nil, err
	}
	drain, err := timeEmptying(ctx, o, pods, testbed.drain)
	if err != nil {
		return nil, err
	}
	r := ratio(ours, drain)
	return []row{{
		fmt.Sprintf("A Relocation moves %d pods off %d nodes", pods, oldpool.Size), short(ours),
		short(drain) + " for `kubectl drain`", r, "at most 1", r <= 1,
	}}, nil
}

// timeEmptying measures from the call of empty until every pod is Ready on the new pool.
func timeEmptying(ctx context.Context, o options, pods int, empty func(testbed, context.Context) error) (took time.Duration, err error) {
	_, err = onTestbed(ctx, o, sandbox.Options{Controllers: "*"}, func(t testbed) ([]row, error) {
		if err := t.fillOldPool(ctx, pods); err != nil {
			return nil, err
		}
		start := time.Now()
		if err := empty(t, ctx); err != nil {
			return nil, err
		}
		err := t.awaitReadyOn(ctx, "new-", pods)
		took = time.Since(start)
		return nil, err
	})
	return took, err
}

func (t testbed) fillOldPool(ctx context.Context, pods int) error {
	const namespace = "shop"
	objects, err := oldpool.Objects(namespace, oldpool.Movable(1, pods, true))
	if err != nil {
		return err
	}
	if err := t.createNodes(ctx, oldpool.Nodes()); err != nil {
		return err
	}
	if err := t.addNamespace(ctx, namespace, nil); err != nil {
		return err
	}
	if err := each(objects, func(object *unstructured.Unstructured) error { return t.api.Create(ctx, object) }); err != nil {
		return err
	}
	if err := t.awaitReadyOn(ctx, "old-", pods); err != nil {
		return err
	}
	if err := oldpool.Open(ctx, t.api); err != nil {
		return err
	}
	return t.awaitQuiet(ctx)
}

func (t testbed) relocate(ctx context.Context) error {
	if err := oldpool.Taint(ctx, t.api); err != nil {
		return err
	}
	r := oldpool.Relocation()
	if err := t.api.Create(ctx, r); err != nil {
		return err
	}
	return await(ctx, "the Relocation to settle", func(ctx context.Context) (bool, error) {
		err := t.api.Get(ctx, client.ObjectKeyFromObject(r), r)
		return meta.IsStatusConditionTrue(r.Status.Conditions, "Settled"), err
	})
}

func (t testbed) drain(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, t.sandbox.Kubectl(), "drain", "--selector="+oldpool.Selector, "--timeout="+patience.String())
	// A home of its own keeps the user's kubectl preferences and caches out of it.
	cmd.Env = append(os.Environ(), "KUBECONFIG="+t.sandbox.Kubeconfig(), "HOME="+filepath.Dir(t.sandbox.Kubeconfig()))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("kubectl drain: %w\n%s", err, output)
	}
	return nil
}

// awaitReadyOn waits until there are just so many pods, each Ready on a node whose name has the prefix.
func (t testbed) awaitReadyOn(ctx context.Context, prefix string, count int) error {
	return await(ctx, fmt.Sprintf("%d Ready pods on %s*", count, prefix), func(ctx context.Context) (bool, error) {
		var list corev1.PodList
		err := t.api.List(ctx, &list)
		return len(list.Items) == count && !slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool {
			return !strings.HasPrefix(pod.Spec.NodeName, prefix) || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			})
		}), err
	})
}
