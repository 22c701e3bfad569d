package relocation

import (
	"cmp"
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
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/relocation"
)

// view is the cluster as the caches have it.
type view struct {
	*relocation.Cluster
	nodes       map[string]*corev1.Node
	pods        map[string][]*corev1.Pod
	controllers map[types.UID]*relocation.Controller
}

// look builds the view, and returns the changes that would make it stale.
func (p *pass) look(ctx context.Context) (interest, error) {
	before := p.waker.interest.Load()
	wanted := interest{relocations: p.active(), nodes: sets.New[string](), namespaces: sets.New[string]()}
	if len(wanted.relocations) == 0 {
		if p.sources != nil {
			p.sources.stop()
			p.sources = nil
		}
		p.waker.cost.Store(0)
		return wanted, nil
	}
	// No change may be missed between reading the caches and knowing which matter.
	wanted.unsettled = true
	p.publish(interest{relocations: wanted.relocations, namespaces: before.namespaces, unsettled: true})
	if p.sources == nil {
		p.sources, p.sourcesSince = startSources(p.lifetime, p.api, p.waker.sourceChanged), p.Clock.Now()
	}
	began := p.Clock.Now()
	defer func() { p.waker.cost.Store(int64(p.Clock.Since(began))) }()

	nodes, err := p.Cache.Nodes(ctx)
	if err != nil {
		return wanted, err
	}
	for _, node := range nodes {
		if watched(wanted.relocations, node) {
			wanted.nodes.Insert(node.Name)
		}
	}
	moving := slices.ContainsFunc(p.standing, func(s *standing) bool { return len(s.Status.Moves) > 0 })
	if !moving && len(wanted.nodes) == 0 {
		return wanted, p.sources.err()
	}
	if !moving && !before.unsettled {
		// Whether a pod has to leave does not depend on the pods of other nodes. A custom kind's template does.
		v, err := p.newView(ctx, nodes, func(pod *corev1.Pod) bool {
			return wanted.nodes.Has(pod.Spec.NodeName) || len(pod.OwnerReferences) > 0 && !relocation.IsBuiltIn(relocation.OwnerOf(pod))
		})
		if err != nil {
			return wanted, err
		}
		if plans := v.Plan(wanted.relocations, nil); !slices.ContainsFunc(plans, func(plan relocation.Plan) bool { return plan.Remaining() > 0 }) {
			p.adopt(plans)
			return wanted, nil
		}
	}
	p.view, err = p.newView(ctx, nodes, func(*corev1.Pod) bool { return true })
	return wanted, err
}

func (p *pass) newView(ctx context.Context, nodes []*corev1.Node, include func(*corev1.Pod) bool) (*view, error) {
	if err := p.sources.err(); err != nil {
		return nil, err
	}
	b, v := cluster.NewBuilder(), &view{nodes: map[string]*corev1.Node{}, pods: map[string][]*corev1.Pod{}}
	b.MarkLive()
	b.MarkListed("persistentvolumes")
	for _, node := range nodes {
		v.nodes[node.Name] = node
		b.Add(node)
	}
	pods, err := p.Pods.In(metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !include(pod) })
	// The builder does far less work for a pod that follows a sibling.
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cluster.Ref{Namespace: a.Namespace, Name: a.Name}.Compare(cluster.Ref{Namespace: b.Namespace, Name: b.Name})
	})
	for _, pod := range pods {
		v.pods[pod.Namespace] = append(v.pods[pod.Namespace], pod)
		b.Add(pod)
	}
	var namespaces corev1.NamespaceList
	if err := p.Client.List(ctx, &namespaces, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range namespaces.Items {
		b.Add(&namespaces.Items[i])
	}
	daemonSets, err := p.Cache.DaemonSets(ctx)
	if err != nil {
		return nil, err
	}
	for _, ds := range daemonSets {
		b.AddWorkload(ds)
	}
	if v.controllers, err = p.sources.addTo(b); err != nil {
		return nil, err
	}
	v.Cluster = relocation.NewCluster(b.Snapshot(), p.Cache.Policies(), p.Clock.Now())
	preview := v.Preview
	v.Preview = func(w *cluster.Workload) *policy.Preview {
		next := preview(w)
		if refused, found := p.refusals[w.Ref]; found && next.Refusal == "" {
			next = new(*next)
			next.Refusal = refused.Message
		}
		return next
	}
	return v, nil
}

// pod returns the cached pod from which one of the snapshot's was made, or nil.
func (v *view) pod(of *cluster.Pod) *corev1.Pod {
	pods := v.pods[of.Namespace]
	if i, found := slices.BinarySearchFunc(pods, of.Name, func(pod *corev1.Pod, name string) int { return cmp.Compare(pod.Name, name) }); found {
		return pods[i]
	}
	return nil
}

// cached returns a workload as the caches have it.
func (v *view) cached(m *v1alpha1.PodMove) *relocation.Replicas {
	w := &relocation.Replicas{Now: v.Now, Controllers: v.controllers, Namespace: v.Snapshot.Namespace(m.Namespace)}
	for _, pod := range v.pods[m.Namespace] {
		if pod.UID == m.UID || relocation.BelongsTo(pod, m.Workload) {
			w.Pods = append(w.Pods, pod)
		}
	}
	return w
}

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
		return nil, nil //nolint:nilnil // Absence is an answer.
	}
	err := p.Live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: owner.Name}, object)
	if apierrors.IsNotFound(err) || err == nil && object.GetUID() != owner.UID {
		return nil, nil //nolint:nilnil // Absence is an answer.
	}
	return object, err
}
