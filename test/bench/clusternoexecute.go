package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/test/sandbox"
)

const (
	// These name a node each, and the namespace of its pods.
	coveredNode, bareNode = "covered", "bare"
	keyFamily             = "evict.example.com/"
	noExecuteRounds       = 9
)

// benchNoExecute gives a node one never-seen NoExecute key after another, which a wildcard of each of its pods covers. In turn
// with that, a bare client adds the same toleration to as many pods of another node, without and with a dry run first.
func benchNoExecute(ctx context.Context, o options) ([]row, error) {
	return onTestbed(ctx, o, sandbox.Options{}, func(t testbed) ([]row, error) {
		count := o.scaled(100)
		if _, err := t.addNodeWithPods(ctx, coveredNode, count, keyFamily+"*"); err != nil {
			return nil, err
		}
		plain, err := t.addNodeWithPods(ctx, bareNode, count, "other")
		if err != nil {
			return nil, err
		}
		var ours, bare, dry []time.Duration
		for round := range noExecuteRounds {
			key := fmt.Sprint(keyFamily, round)
			taint := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"taints":[{"key":%q,"effect":"NoExecute"}]}}`, key))
			toleration := client.RawPatch(types.JSONPatchType,
				fmt.Appendf(nil, `[{"op":"add","path":"/spec/tolerations/-","value":{"key":%q,"operator":"Exists","effect":"NoExecute"}}]`, key))
			patchAll := func(options ...client.PatchOption) error {
				return each(plain, func(pod *corev1.Pod) error { return t.api.Patch(ctx, pod, toleration, options...) })
			}
			for _, step := range []struct {
				samples *[]time.Duration
				do      func() error
			}{
				{&ours, func() error {
					return t.api.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: coveredNode}}, taint)
				}},
				{&dry, func() error { return patchAll(client.DryRunAll) }},
				{&bare, func() error { return patchAll() }},
			} {
				start := time.Now()
				err := step.do()
				if *step.samples = append(*step.samples, time.Since(start)); err != nil {
					return nil, err
				}
				if err := t.checkCovered(ctx, count, key); err != nil {
					return nil, err
				}
			}
		}
		return []row{{
			fmt.Sprintf("A node write with a new NoExecute key, %d covered pods", count), short(median(ours)),
			fmt.Sprintf("%s for a bare client's patches, and %s for their dry runs", short(median(bare)), short(median(dry))),
			ratio(median(ours), median(bare)), "at most 500ms", median(ours) <= 500*time.Millisecond,
		}}, nil
	})
}

// addNodeWithPods returns once the pods, which tolerate the key, are running.
func (t testbed) addNodeWithPods(ctx context.Context, name string, count int, key string) ([]*corev1.Pod, error) {
	if err := t.addNamespace(ctx, name, nil); err != nil {
		return nil, err
	}
	if err := t.createNodes(ctx, []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: name}}}); err != nil {
		return nil, err
	}
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		pods[i] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: fmt.Sprint("pod-", i)}, Spec: corev1.PodSpec{
			NodeName: name, Containers: []corev1.Container{{Name: "main", Image: "registry.example.com/app:1"}},
			Tolerations: []corev1.Toleration{{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute}},
		}}
	}
	if err := each(pods, func(pod *corev1.Pod) error { return t.api.Create(ctx, pod) }); err != nil {
		return nil, err
	}
	return pods, await(ctx, "the pods to run", func(ctx context.Context) (bool, error) {
		var running corev1.PodList
		err := t.api.List(ctx, &running, client.InNamespace(name), client.MatchingFields{"status.phase": string(corev1.PodRunning)})
		return len(running.Items) == count, err
	})
}

// checkCovered fails unless every covered pod tolerates the key.
func (t testbed) checkCovered(ctx context.Context, count int, key string) error {
	var pods corev1.PodList
	if err := t.api.List(ctx, &pods, client.InNamespace(coveredNode)); err != nil {
		return err
	}
	protected := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == key })
	})
	if len(protected) != count {
		return fmt.Errorf("only %d of %d pods tolerate %s", len(protected), count, key)
	}
	return nil
}
