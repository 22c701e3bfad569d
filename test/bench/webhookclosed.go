package main

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/test/sandbox"
)

// benchFailClosed measures what the generated admission policies add, to a pod that one of them matches and to one that
// none does. The API server tries every bound policy on every pod, so the cases take turns in blocks.
func benchFailClosed(ctx context.Context, o options) ([]row, error) {
	policies := teamPolicies(max(2, o.scaled(100)))
	for _, p := range policies {
		p.Spec.Enforce = true
	}
	// The policy that picks the measured pod is the first to fail closed.
	i := slices.IndexFunc(policies, func(p *v1alpha1.PlacementPolicy) bool { return p.Name == measuredTeam })
	policies[0], policies[i] = policies[i], policies[0]
	return onTestbed(ctx, o, sandbox.Options{}, func(t testbed) (rows []row, err error) {
		const bystander = "bystander"
		if err := t.addNamespace(ctx, bystander, nil); err != nil {
			return nil, err
		}
		c, err := newContest(ctx, t, policies)
		if err != nil {
			return nil, err
		}
		all := len(policies)
		times := map[int]timings{0: {}, 1: {}, all: {}}
		// There and back, which cancels a steady drift.
		for _, closed := range []int{0, 1, all, all, 1, 0} {
			if err := c.failClosed(ctx, policies, closed); err != nil {
				return nil, err
			}
			for turn := -warmUpPods; turn < o.scaled(600); turn++ {
				// Each namespace follows itself as often as the other.
				namespace := []string{ourNamespace, bystander}[(turn+warmUpPods)/2%2]
				pod, took, err := c.create(ctx, namespace)
				switch {
				case err != nil:
					return nil, err
				case isPlaced(pod) != (namespace == ourNamespace):
					return nil, fmt.Errorf("pod %s/%s has the selector %v", namespace, pod.Name, pod.Spec.NodeSelector)
				case turn >= 0:
					times[closed][namespace] = append(times[closed][namespace], took)
				}
			}
		}
		for _, closed := range []int{1, all} {
			for _, pod := range [][2]string{{ourNamespace, "a matching pod"}, {bystander, "another pod"}} {
				with, without := quantile(times[closed][pod[0]], 0.5), quantile(times[0][pod[0]], 0.5)
				rows = append(rows, row{
					work:     fmt.Sprintf("Creating %s, `failClosed` in %d of %d policies, median", pod[1], closed, all),
					measured: short(with), baseline: short(without) + " with it in none", ratio: ratio(with, without),
				})
			}
		}
		return rows, nil
	})
}

// failClosed leaves the field set in the first count policies only, and returns once that has taken effect.
func (c *contest) failClosed(ctx context.Context, policies []*v1alpha1.PlacementPolicy, count int) error {
	for i, p := range policies {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"failClosed": %t}}`, i < count))
		if err := c.api.Patch(ctx, p.DeepCopy(), patch); err != nil {
			return err
		}
	}
	err := await(ctx, "the policies to be ready", func(ctx context.Context) (bool, error) {
		var list v1alpha1.PlacementPolicyList
		err := c.api.List(ctx, &list)
		return !slices.ContainsFunc(list.Items, func(p v1alpha1.PlacementPolicy) bool {
			ready := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady)
			return ready == nil || ready.Status != metav1.ConditionTrue || ready.ObservedGeneration != p.Generation
		}), err
	})
	if err != nil {
		return err
	}
	return c.awaitQuiet(ctx)
}
