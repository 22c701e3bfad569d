package relocation

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/relocation"
)

// live reads the workload of some moves from the API server. Every step is decided on that.
func (p *pass) live(ctx context.Context, moves ...*v1alpha1.PodMove) (*relocation.Replicas, error) {
	first := moves[0]
	namespace, err := p.Cache.Namespace(ctx, first.Namespace)
	if err != nil {
		return nil, err
	}
	w := &relocation.Replicas{Controllers: map[types.UID]*relocation.Controller{}, Namespace: namespace}
	owners := sets.New(first.Workload)
	for _, m := range moves {
		owners.Insert(m.Owner)
	}
	for owner := range owners {
		object, err := p.owner(ctx, first.Namespace, owner)
		if err != nil {
			return nil, err
		}
		if c := relocation.NewController(object); c != nil {
			w.Controllers[owner.UID] = c
		}
	}
	selector := labels.Everything()
	if c := w.Controllers[first.Workload.UID]; c != nil {
		selector = cluster.Selector(c.Selector)
	}
	var list corev1.PodList
	if err := p.Live.List(ctx, &list, client.InNamespace(first.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return nil, err
	}
	for i := range list.Items {
		if pod := &list.Items[i]; relocation.BelongsTo(pod, first.Workload) {
			w.Pods = append(w.Pods, pod)
		}
	}
	for _, m := range moves {
		// A pod whose labels or owners were changed must not be taken for gone.
		if !slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return pod.UID == m.UID }) {
			pod := &corev1.Pod{}
			if err := p.Live.Get(ctx, client.ObjectKey{Namespace: m.Namespace, Name: m.Name}, pod); client.IgnoreNotFound(err) != nil {
				return nil, err
			} else if pod.UID == m.UID {
				w.Pods = append(w.Pods, pod)
			}
		}
	}
	w.Now = p.Clock.Now()
	return w, nil
}

// owner reads a controller from the API server. It is nil if that is gone, or of a custom kind.
func (p *pass) owner(ctx context.Context, namespace string, owner v1alpha1.MoveOwner) (client.Object, error) {
	object := map[string]client.Object{
		cluster.KindDeployment: &appsv1.Deployment{}, cluster.KindReplicaSet: &appsv1.ReplicaSet{}, cluster.KindJob: &batchv1.Job{},
		cluster.KindStatefulSet: &appsv1.StatefulSet{}, cluster.KindReplicationController: &corev1.ReplicationController{},
	}[owner.Kind]
	if object == nil || !relocation.IsBuiltIn(owner) {
		return nil, nil
	}
	err := p.Live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: owner.Name}, object)
	if apierrors.IsNotFound(err) || err == nil && object.GetUID() != owner.UID {
		return nil, nil
	}
	return object, err
}

// liveNode is nil for a node that is gone.
func (p *pass) liveNode(ctx context.Context, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := p.Live.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return node, nil
}

// cachesAreCurrent reports whether the caches have the taints and policies that were written before a new or changed
// Relocation. Watches are not ordered among themselves, and a script that waits for Settled may delete the nodes next.
func (p *pass) cachesAreCurrent(ctx context.Context, r *relocation.Relocation) (bool, error) {
	var policies v1alpha1.PlacementPolicyList
	if err := p.Live.List(ctx, &policies); err != nil {
		return false, err
	}
	for i := range policies.Items {
		if !p.Cache.Knows(&policies.Items[i]) {
			return false, nil
		}
	}
	var nodes metav1.PartialObjectMetadataList
	nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if err := p.Live.List(ctx, &nodes, client.MatchingLabelsSelector{Selector: cluster.Selector(r.Spec.NodeSelector)}); err != nil {
		return false, err
	}
	for i := range nodes.Items {
		listed := &nodes.Items[i]
		cached := &corev1.Node{}
		err := p.Client.Get(ctx, client.ObjectKey{Name: listed.Name}, cached, client.UnsafeDisableDeepCopy)
		if client.IgnoreNotFound(err) != nil {
			return false, err
		}
		if cached.ResourceVersion == listed.ResourceVersion {
			continue
		}
		if node, err := p.liveNode(ctx, listed.Name); err != nil || node != nil && r.Watches(node) && !placesAlike(cached, node) {
			return false, err
		}
	}
	return true, nil
}
