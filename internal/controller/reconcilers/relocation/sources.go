package relocation

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/core/relocation"
)

// sources caches what only Relocations read. It runs on the leader, and only while there is one.
type sources struct {
	stop        context.CancelFunc
	controllers []*follower[*relocation.Controller]
	objects     []*follower[runtime.Object]
	pools       *follower[*cluster.NodePool]
}

func startSources(ctx context.Context, api Clients, w *waker) *sources {
	ctx, stop := context.WithCancel(ctx)
	const all = metav1.NamespaceAll
	core, apps := api.Typed.CoreV1(), api.Typed.AppsV1()
	return &sources{
		stop: stop,
		controllers: []*follower[*relocation.Controller]{
			follow(ctx, "deployments", apps.Deployments(all), slimController, w.sourceChanged),
			follow(ctx, "replicasets", apps.ReplicaSets(all), slimController, w.sourceChanged),
			follow(ctx, "statefulsets", apps.StatefulSets(all), slimController, w.sourceChanged),
			follow(ctx, "replicationcontrollers", core.ReplicationControllers(all), slimController, w.sourceChanged),
			follow(ctx, "jobs", api.Typed.BatchV1().Jobs(all), slimController, w.sourceChanged),
		},
		objects: []*follower[runtime.Object]{
			follow(ctx, "poddisruptionbudgets", api.Typed.PolicyV1().PodDisruptionBudgets(all), slim, w.roomChanged),
			follow(ctx, "persistentvolumeclaims", core.PersistentVolumeClaims(all), slim, w.roomChanged),
			follow(ctx, "persistentvolumes", core.PersistentVolumes(), slim, w.roomChanged),
			follow(ctx, "resourcequotas", core.ResourceQuotas(all), slim, w.roomChanged),
			follow(ctx, "limitranges", core.LimitRanges(all), slim, w.roomChanged),
			follow(ctx, "services", core.Services(all), slim, w.roomChanged),
			follow(ctx, "networkpolicies", api.Typed.NetworkingV1().NetworkPolicies(all), slim, w.roomChanged),
			follow(ctx, "runtimeclasses", api.Typed.NodeV1().RuntimeClasses(), slim, w.sourceChanged),
			follow(ctx, "priorityclasses", api.Typed.SchedulingV1().PriorityClasses(), slim, w.roomChanged),
		},
		pools: follow(ctx, "nodepools", api.Dynamic.Resource(platform.NodePools), slimPool, w.roomChanged),
	}
}

// slimController drops a Deployment's old ReplicaSets, which are most of them.
func slimController(object client.Object) (*relocation.Controller, bool) {
	c := relocation.NewController(object)
	return c, c != nil && (c.Deployment == nil || c.Replicas > 0)
}

func slim(object client.Object) (runtime.Object, bool) {
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	switch o := object.(type) {
	case *corev1.Service:
		meta := metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name}
		return &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Selector: o.Spec.Selector}}, len(o.Spec.Selector) > 0
	case *networkingv1.NetworkPolicy:
		byHash := cluster.NewNetworkPolicy(o)
		return o, len(byHash.Local)+len(byHash.Remote) > 0
	default:
		return object, true
	}
}

// slimPool leaves out a pool that cannot be understood, since that is no sure place.
func slimPool(object client.Object) (*cluster.NodePool, bool) {
	var pool platform.NodePool
	u, ok := object.(*unstructured.Unstructured)
	if !ok || runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &pool) != nil {
		return nil, false
	}
	return pool.Core(), true
}

// err says why the sources are incomplete. Pools only add places, so they may be unreadable.
func (s *sources) err() (notSynced error) {
	var errs []error
	for _, f := range s.controllers {
		errs = append(errs, f.unread())
	}
	for _, f := range s.objects {
		errs = append(errs, f.unread())
	}
	if err := s.pools.unread(); errors.Is(err, errNotSynced) {
		notSynced = err
	}
	for _, err := range errs {
		if errors.Is(err, errNotSynced) {
			notSynced = err
		} else if err != nil {
			return err
		}
	}
	return notSynced
}

// addTo fills a builder, and returns the controllers by UID.
func (s *sources) addTo(b *cluster.Builder) (map[types.UID]*relocation.Controller, error) {
	controllers := map[types.UID]*relocation.Controller{}
	var errs []error
	for _, f := range s.controllers {
		errs = append(errs, f.each(func(c *relocation.Controller) {
			controllers[c.UID] = c
			b.AddWorkload(c.Workload)
		}))
	}
	for _, f := range s.objects {
		errs = append(errs, f.each(b.Add))
	}
	_ = s.pools.each(b.AddNodePool)
	return controllers, errors.Join(errs...)
}
