// Package relocation moves the pods that Relocations select. One reconciler serves them all, since their moves
// compete for the same room, quotas and budgets.
package relocation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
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
	"tollgate.dev/tollgate/internal/core/relocation"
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
func Register(ctx context.Context, mgr manager.Manager, env reconciler.Env, api Clients, enabled bool) error {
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
		reconciler.IndexPods(ctx, mgr, releasedIndex, hasRecord),
		builder.ControllerManagedBy(mgr).Named("relocation").
			WithOptions(controller.Options{RateLimiter: reconciler.RetryLimiter()}).
			WatchesRawSource(start).
			WatchesRawSource(env.OnCacheChange(func(context.Context) []reconcile.Request {
				w.changedIn("")
				return nil
			})).
			Watches(&corev1.Pod{}, onChange(w.podChanged)).
			Watches(&corev1.Node{}, onChange(w.nodeChanged)).
			Watches(&corev1.Namespace{}, onChange(func(_, now *corev1.Namespace) { w.changedIn(now.Name) })).
			Watches(&appsv1.DaemonSet{}, onChange(func(old, now *appsv1.DaemonSet) {
				if old == nil || old.Generation != now.Generation {
					w.changedIn(now.Namespace)
				}
			})).
			Complete(r),
	)
}

func hasRecord(pod client.Object) bool {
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

// interest says which changes matter. The zero value is for a cluster without Relocations.
type interest struct {
	relocations []*relocation.Relocation
	// nodes are those that pods may have to leave, and namespaces those with a move in flight.
	nodes, namespaces sets.Set[string]
	// unsettled is set while a pod remains, which any change might let move.
	unsettled bool
}

// waker decides whether a change is worth a pass, and how soon.
type waker struct {
	queue    atomic.Pointer[queue]
	interest atomic.Pointer[interest]
	// cost is how long the latest pass took to read and plan.
	cost atomic.Int64
}

// soon is for what a move or a person waits for. It leaves half of the time to the webhook.
func (w *waker) soon() { w.after(max(time.Duration(w.cost.Load()), 20*time.Millisecond)) }

// later is for a cluster's constant churn, which gets 2% of the time.
func (w *waker) later() { w.after(max(50*time.Duration(w.cost.Load()), 250*time.Millisecond)) }

func (w *waker) after(delay time.Duration) {
	if q := w.queue.Load(); q != nil {
		(*q).AddAfter(reconcile.Request{}, delay)
	}
}

func (w *waker) sourceChanged(namespace string) {
	if namespace == everything {
		w.soon()
	} else {
		w.changedIn(namespace)
	}
}

func (w *waker) changedIn(namespace string) {
	switch i := w.interest.Load(); {
	case i.namespaces.Has(namespace):
		w.soon()
	case i.unsettled || len(i.nodes) > 0:
		w.later()
	}
}

func (w *waker) podChanged(old, now *corev1.Pod) {
	i := w.interest.Load()
	switch {
	case i.namespaces.Has(now.Namespace) || hasRecord(now) && cache.IsActive(now):
		w.soon()
	case i.unsettled:
		w.later()
	case !i.nodes.Has(now.Spec.NodeName):
	case old == nil || old.Spec.NodeName != now.Spec.NodeName || cache.IsActive(old) != cache.IsActive(now) || !maps.Equal(old.Labels, now.Labels):
		w.later()
	}
}

func (w *waker) nodeChanged(old, now *corev1.Node) {
	i := w.interest.Load()
	same := old != nil && old.Spec.Unschedulable == now.Spec.Unschedulable && maps.Equal(old.Labels, now.Labels) &&
		slices.EqualFunc(old.Spec.Taints, now.Spec.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value })
	switch {
	case !same && (watched(i.relocations, now) || old != nil && watched(i.relocations, old)):
		w.soon()
	case i.unsettled:
		w.later()
	}
}

func watched(relocations []*relocation.Relocation, node *corev1.Node) bool {
	return slices.ContainsFunc(relocations, func(r *relocation.Relocation) bool { return r.Watches(node) })
}
