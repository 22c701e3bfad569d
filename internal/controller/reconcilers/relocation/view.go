package relocation

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/relocation"
)

// view is the cluster as the caches have it.
type view struct {
	*relocation.Cluster
	pods        map[string][]viewPod
	controllers map[types.UID]*relocation.Controller
}

// viewPod is a cached pod with what says whose it is.
type viewPod struct {
	*cache.Pod
	labels map[string]string
	owners []metav1.OwnerReference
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
		p.sources, p.sourcesSince = startSources(p.lifetime, p.api, &p.waker), p.Clock.Now()
	}
	began := p.Clock.Now()
	defer func() { p.waker.cost.Store(int64(p.Clock.Since(began))) }()

	nodes, err := p.Cache.Nodes(ctx)
	if err != nil {
		return wanted, err
	}
	p.nodes = make(map[string]*corev1.Node, len(nodes))
	for _, node := range nodes {
		if p.nodes[node.Name] = node; watched(wanted.relocations, node) {
			wanted.nodes.Insert(node.Name)
		}
	}
	moving := slices.ContainsFunc(p.standing, func(s *standing) bool { return len(s.Status.Moves) > 0 })
	if !moving && len(wanted.nodes) == 0 {
		return wanted, p.sources.err()
	}
	if !moving && !before.unsettled {
		// Whether a pod has to leave does not depend on the pods of other nodes. A custom kind's template does.
		custom := customKinds()
		v, err := p.newView(ctx, func(pod *cache.Pod) bool { return wanted.nodes.Has(pod.Node()) || custom(pod) })
		if err != nil {
			return wanted, err
		}
		plans := v.Plan(wanted.relocations, nil)
		if !slices.ContainsFunc(plans, func(plan relocation.Plan) bool { return plan.Remaining() > 0 }) {
			p.adopt(plans)
			return wanted, nil
		}
	}
	p.view, err = p.newView(ctx, func(*cache.Pod) bool { return true })
	return wanted, err
}

// customKinds returns a test for the pods of custom kinds, which decodes the owners of siblings only once.
func customKinds() func(*cache.Pod) bool {
	builtIn := map[types.UID]*cache.Pod{}
	return func(pod *cache.Pod) bool {
		if sibling := builtIn[pod.ControllerUID()]; sibling != nil && pod.PlacedLike(sibling) {
			return false
		}
		if !relocation.IsBuiltIn(relocation.OwnerOf(pod)) && len(pod.GetOwnerReferences()) > 0 {
			return true
		}
		builtIn[pod.ControllerUID()] = pod
		return false
	}
}

func (p *pass) newView(ctx context.Context, include func(*cache.Pod) bool) (*view, error) {
	if err := p.sources.err(); err != nil {
		return nil, err
	}
	b, v := cluster.NewBuilder(), &view{pods: map[string][]viewPod{}}
	b.MarkLive()
	b.MarkListed("persistentvolumes")
	for _, node := range p.nodes {
		b.Add(node)
	}
	pods := slices.DeleteFunc(p.Cache.Pods().In(metav1.NamespaceAll), func(pod *cache.Pod) bool { return !include(pod) })
	for cached, pod := range cache.ExpandAll(pods) {
		v.pods[pod.Namespace] = append(v.pods[pod.Namespace], viewPod{cached, pod.Labels, pod.OwnerReferences})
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
	byName := func(pod viewPod, name string) int { return cmp.Compare(pod.Name, name) }
	if i, found := slices.BinarySearchFunc(pods, of.Name, byName); found {
		return pods[i].Expand()
	}
	return nil
}

// cached returns a workload as the caches have it.
func (v *view) cached(m *v1alpha1.PodMove) *relocation.Replicas {
	w := &relocation.Replicas{Now: v.Now, Controllers: v.controllers, Namespace: v.Snapshot.Namespace(m.Namespace)}
	var whose corev1.Pod
	for _, pod := range v.pods[m.Namespace] {
		if whose.Labels, whose.OwnerReferences = pod.labels, pod.owners; pod.UID == m.UID || relocation.BelongsTo(&whose, m.Workload) {
			w.Pods = append(w.Pods, pod.Expand())
		}
	}
	return w
}
