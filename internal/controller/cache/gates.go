package cache

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/policy"
)

const heldNodeIndex = "held"

// Gates returns the gates, sorted by name. There are none when gates are turned off.
func (c *Cache) Gates() []*gate.Gate { return c.resources.current().gates }

func (c *Cache) watchGates(ctx context.Context, informers cache.Cache) error {
	if err := informers.IndexField(ctx, &corev1.Node{}, heldNodeIndex, indexHeldNode); err != nil {
		return err
	}
	return watch(ctx, c, informers, &v1alpha1.NodeGate{}, func(g *v1alpha1.NodeGate, deleted bool) {
		if c.keys != nil && (deleted || g.Spec.DryRun) {
			c.keys.Set("gate/"+g.Name, nil)
		} else if c.keys != nil {
			c.keys.Set("gate/"+g.Name, []corev1.Taint{g.NodeTaint()})
		}
		noteEdit(&c.resources, policy.FromGate, c.resources.gates, g, deleted)
		if record(&c.resources, c.resources.gates, g, deleted) {
			c.changes.notify()
		}
	})
}

func indexHeldNode(node client.Object) []string {
	if gate.HasHold(node.GetAnnotations()) {
		return []string{"true"}
	}
	return nil
}

// MayWarmFor reports whether a pod could go to a node that a gate with holdAutoscaler is about to release.
func (c *Cache) MayWarmFor(ctx context.Context, pod *cluster.Template) bool {
	// A burst of nodes must not slow every pod's admission. With this many held nodes, assume that one fits.
	const most = 100
	gates := c.Gates()
	if !slices.ContainsFunc(gates, (*gate.Gate).HoldsAutoscaler) {
		return false
	}
	var held corev1.NodeList
	if c.cache.List(ctx, &held, client.MatchingFields{heldNodeIndex: "true"}, client.Limit(most), client.UnsafeDisableDeepCopy) != nil {
		return false
	}
	for i := range held.Items {
		if w, ok := gate.Warm(&held.Items[i], gates, time.Now()); ok && w.MayTake(pod, c.Policies().Settings().Rules) {
			return true
		}
	}
	return len(held.Items) == most
}

// DaemonPods returns the pods that are bound to a node's name, of some DaemonSets or of all.
func (c *Cache) DaemonPods(node string, only ...cluster.Ref) []*cluster.Pod {
	return reduce(slices.DeleteFunc(c.pods.by(nodeIndex, node), func(pod *Pod) bool {
		owns := func(ds cluster.Ref) bool {
			return ds.Namespace == pod.Namespace && ds.Name == pod.family.Value().controllerName
		}
		return !pod.IsDaemon() || len(only) > 0 && !slices.ContainsFunc(only, owns)
	}))
}

// PodsOn returns all pods that are bound to a node's name.
func (c *Cache) PodsOn(node string) []*cluster.Pod { return reduce(c.pods.by(nodeIndex, node)) }

func reduce(cached []*Pod) []*cluster.Pod {
	pods := make([]*cluster.Pod, len(cached))
	for i, pod := range cached {
		pods[i] = cluster.NewPod(pod.Expand())
	}
	return pods
}

// Observe runs a gate's checks on a node, from the caches.
func (c *Cache) Observe(ctx context.Context, g *gate.Gate, node *corev1.Node, now time.Time) (gate.Observation, gate.Results, error) {
	if !g.Matches(node) {
		return gate.Observation{Now: now}, nil, nil
	}
	var pods []*cluster.Pod
	if g.NeedsAllPods(node, now) {
		pods = c.PodsOn(node.Name)
	} else if awaited := g.Awaited(); len(awaited) > 0 {
		pods = c.DaemonPods(node.Name, awaited...)
	}
	return c.observe(ctx, c.cache, g, node, pods, now)
}

// ObserveLive is Observe with the awaited DaemonSets, their namespaces and their pods read from the API
// server. Watches can lag, and those of different kinds are not ordered.
func (c *Cache) ObserveLive(ctx context.Context, g *gate.Gate, node *corev1.Node, now time.Time) (gate.Observation, gate.Results, error) {
	pods := c.PodsOn(node.Name)
	for _, ref := range g.Awaited() {
		var fresh corev1.PodList
		if err := c.live.List(ctx, &fresh, client.InNamespace(ref.Namespace), client.MatchingFields{"spec.nodeName": node.Name}); err != nil {
			return gate.Observation{}, nil, err
		}
		pods = slices.DeleteFunc(pods, func(pod *cluster.Pod) bool { return pod.Namespace == ref.Namespace })
		for i := range fresh.Items {
			pods = append(pods, cluster.NewPod(&fresh.Items[i]))
		}
	}
	// Read the DaemonSets after their pods. If a pod is gone because its DaemonSet is, that is then seen too.
	return c.observe(ctx, c.live, g, node, pods, now)
}

func (c *Cache) observe(
	ctx context.Context, reader client.Reader, g *gate.Gate, node *corev1.Node, pods []*cluster.Pod, now time.Time,
) (gate.Observation, gate.Results, error) {
	daemonSets := gate.DaemonSets{}
	for _, ref := range g.Awaited() {
		var ds appsv1.DaemonSet
		var namespace corev1.Namespace
		err := reader.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &ds, client.UnsafeDisableDeepCopy)
		if err == nil {
			err = reader.Get(ctx, client.ObjectKey{Name: ref.Namespace}, &namespace, client.UnsafeDisableDeepCopy)
		}
		if client.IgnoreNotFound(err) != nil {
			return gate.Observation{}, nil, err
		}
		// A namespace that is deleted can lose its pods before its DaemonSets.
		if err == nil && ds.DeletionTimestamp == nil && namespace.DeletionTimestamp == nil {
			spec := &ds.Spec.Template.Spec
			daemonSets[ref] = &cluster.Template{
				Tolerations: spec.Tolerations, NodeSelector: spec.NodeSelector, HostNetwork: spec.HostNetwork,
			}
			if spec.Affinity != nil {
				daemonSets[ref].NodeAffinity = spec.Affinity.NodeAffinity
			}
		}
	}
	o, results := g.Observe(node, pods, daemonSets, c.Policies().Settings().Rules, now)
	return o, results, nil
}
