// Package relocation moves the pods that Relocations select. One reconciler serves them all, since their moves
// compete for the same room, quotas and budgets.
package relocation

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/reconciler"
)

// releasedIndex holds the pods that have v1alpha1.RelocatingAnnotation.
const releasedIndex = "relocating"

// Clients reach what the manager's client cannot: watches that may fail or end, and requests without retries.
type Clients struct {
	Typed   kubernetes.Interface
	Dynamic dynamic.Interface
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Register adds the reconciler to the manager. If it is not enabled, it only says so and undoes the moves in flight.
func Register(mgr manager.Manager, env reconciler.Env, api Clients, enabled bool) error {
	r := newReconciler(env, api, enabled)
	w := &r.waker
	start := source.Func(func(ctx context.Context, q queue) error {
		w.queue.Store(&q)
		generation := func(o client.Object) (int64, bool) { return o.GetGeneration(), true }
		// A watch of the manager's would keep it from starting without the CRD.
		resource := api.Dynamic.Resource(v1alpha1.GroupVersion.WithResource("relocations"))
		r.lifetime, r.relocations = ctx, follow(ctx, "relocations", resource, generation, func(string) { w.soon() })
		w.soon()
		return nil
	})
	return errors.Join(
		env.Cache.Pods().Index(releasedIndex, hasRecord),
		builder.ControllerManagedBy(mgr).Named("relocation").
			WithOptions(controller.Options{RateLimiter: reconciler.RetryLimiter()}).
			WatchesRawSource(start).
			WatchesRawSource(env.OnCacheChange(func(context.Context) []reconcile.Request {
				w.placementChanged()
				return nil
			})).
			Watches(&corev1.Pod{}, onChange(w.podChanged)).
			Watches(&corev1.Node{}, onChange(w.nodeChanged)).
			Watches(&corev1.Namespace{}, onChange(w.namespaceChanged)).
			Watches(&appsv1.DaemonSet{}, onChange(func(old, now *appsv1.DaemonSet) {
				if old == nil || old.Generation != now.Generation {
					w.changedIn(now.Namespace)
				}
			})).
			Complete(r),
	)
}

func hasRecord(pod *cache.Pod) bool {
	_, has := pod.GetAnnotations()[v1alpha1.RelocatingAnnotation]
	return has
}

// onChange passes nil as the old object of one that has come or gone.
func onChange[T client.Object](changed func(old, now T)) handler.EventHandler {
	call := func(old, now client.Object) {
		before, _ := old.(T)
		if after, ok := now.(T); ok {
			changed(before, after)
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ queue) { call(nil, e.Object) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ queue) { call(e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ queue) { call(nil, e.Object) },
	}
}
