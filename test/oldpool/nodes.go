// Package oldpool is a pool of nodes that is to be retired, with a seeded mix of workloads on it. The end-to-end tests
// and the benchmark empty the same one.
package oldpool

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
)

const (
	// Selector picks the old pool's nodes.
	Selector = "pool=old"
	// Size is how many there are.
	Size = 50
	// Pods is how many pods have to leave them.
	Pods = 500

	newPoolSize = 12
	zones       = 3
	taintKey    = "example.com/retired"
)

// Nodes returns both pools. The new one takes no pod until Open.
func Nodes() []*corev1.Node {
	var nodes []*corev1.Node
	for i := range Size {
		nodes = append(nodes, node("old", i))
	}
	for i := range newPoolSize {
		closed := node("new", i)
		closed.Spec.Taints = []corev1.Taint{{Key: "example.com/closed", Effect: corev1.TaintEffectNoSchedule}}
		nodes = append(nodes, closed)
	}
	return nodes
}

func node(pool string, i int) *corev1.Node {
	name := fmt.Sprintf("%s-%02d", pool, i)
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		"pool": pool, corev1.LabelHostname: name, corev1.LabelTopologyZone: fmt.Sprint("zone-", i%zones),
	}}}
}

// Open lets pods onto the new pool.
func Open(ctx context.Context, api client.Client) error {
	return setTaints(ctx, api, "new", newPoolSize, "null")
}

// Taint keeps new pods off the old pool.
func Taint(ctx context.Context, api client.Client) error {
	return setTaints(ctx, api, "old", Size, `[{"key": "`+taintKey+`", "effect": "NoSchedule"}]`)
}

func setTaints(ctx context.Context, api client.Client, pool string, size int, taints string) error {
	for i := range size {
		if err := api.Patch(ctx, node(pool, i), client.RawPatch(types.MergePatchType, []byte(`{"spec": {"taints": `+taints+`}}`))); err != nil {
			return err
		}
	}
	return nil
}

// Relocation returns one that acts on Taint's taint, with the defaults.
func Relocation() *v1alpha1.Relocation {
	return &v1alpha1.Relocation{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Relocation"},
		ObjectMeta: metav1.ObjectMeta{Name: "retire-old-pool"},
		Spec:       v1alpha1.RelocationSpec{When: v1alpha1.RelocationCauses{Taints: []v1alpha1.GuardedTaint{{Key: taintKey}}}},
	}
}
