// Package reconciler is what the reconcilers share. Each reads from the cache, asks the core, and writes only
// what has changed.
package reconciler

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"tollgate.dev/tollgate/internal/core/policy"

	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/metrics"
)

// Env is what the reconcilers share.
type Env struct {
	Client  client.Client
	Live    client.Reader
	Cache   *cache.Cache
	Events  events.EventRecorder
	Metrics *metrics.Metrics
	Clock   clock.Clock
	// IgnoredAnnotations are those that other webhooks may change when a pod is patched.
	IgnoredAnnotations []string
	// FailClosed is set when the controller may write the admission policies of failClosed.
	FailClosed bool
}

// OnCacheChange is a source that fires after the cache has taken in a change of policies or keys, so that
// a reconciler never acts on what the webhook does not know yet. It also delays the reconciler's start until
// the cache is complete.
func (e Env) OnCacheChange(requests func(context.Context) []reconcile.Request) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		changes := e.Cache.Changes()
		e.Cache.WaitForSync(ctx)
		go func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-changes:
				}
				start := e.Clock.Now()
				for _, request := range requests(ctx) {
					queue.Add(request)
				}
				// In a burst of changes, spend a tenth of the time on this at most.
				e.Clock.Sleep(9 * e.Clock.Since(start))
			}
		}()
		return nil
	})
}

// OnPlacementChange reconciles the objects of a namespace, or of all, when their placement may have changed.
func (e Env) OnPlacementChange(b *builder.Builder, in func(ctx context.Context, namespace string) []reconcile.Request) *builder.Builder {
	inOne := func(ctx context.Context, namespace client.Object) []reconcile.Request {
		return in(ctx, namespace.GetName())
	}
	inAll := func(ctx context.Context) []reconcile.Request { return in(ctx, corev1.NamespaceAll) }
	return b.Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(inOne)).WatchesRawSource(e.OnCacheChange(inAll))
}

// Requests names the cached objects that a list would return.
func (e Env) Requests(ctx context.Context, list client.ObjectList, options ...client.ListOption) []reconcile.Request {
	var requests []reconcile.Request
	err := e.Client.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...)
	if err == nil {
		err = meta.EachListItem(list, func(item runtime.Object) error {
			if object, ok := item.(client.Object); ok {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
			}
			return nil
		})
	}
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Could not list from the cache")
	}
	return requests
}

// RetryLimiter backs off for half a minute at most. The default's 16 minutes would leave pods waiting
// long after a fault has passed.
func RetryLimiter() workqueue.TypedRateLimiter[reconcile.Request] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, 30*time.Second)
}

// Batched gathers the events of half a second into one reconciliation.
func Batched(requests func(context.Context) []reconcile.Request) handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	add := func(ctx context.Context, q queue) {
		for _, request := range requests(ctx) {
			q.AddAfter(request, 500*time.Millisecond)
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, _ event.CreateEvent, q queue) { add(ctx, q) },
		UpdateFunc: func(ctx context.Context, _ event.UpdateEvent, q queue) { add(ctx, q) },
		DeleteFunc: func(ctx context.Context, _ event.DeleteEvent, q queue) { add(ctx, q) },
	}
}

// Event records an event on an object.
func (e Env) Event(object runtime.Object, eventType, reason, action, note string) {
	e.Events.Eventf(object, nil, eventType, reason, action, "%s", CutNote(note))
}

// CutNote cuts an event's note to the length that the API server accepts.
func CutNote(note string) string {
	const limit = 1024
	if len(note) > limit {
		return strings.ToValidUTF8(note[:limit-3], "") + "..."
	}
	return note
}

// IgnoreStale drops the error of a write to an object that has changed or gone, since its watch event causes a retry.
func IgnoreStale(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// JoinSources lists sources for an event.
func JoinSources(sources []policy.Source) string {
	names := make([]string, len(sources))
	for i, source := range sources {
		names[i] = source.String()
	}
	return strings.Join(names, ", ")
}
