package pod

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/metrics"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// runningPodReconciler gives running pods the known NoExecute keys that their wildcards match, so that such a taint
// can reach their node even while Tollgate is down.
//
// A request without a name stands for a namespace, and queues those of its pods that lack a key. A queue of
// all pods would take a third as much memory as the pods themselves.
type runningPodReconciler struct {
	*patcher
	queue atomic.Pointer[queue]
}

func (r *runningPodReconciler) register(mgr manager.Manager) error {
	// The name is a label of controller-runtime's metrics, so it must not change.
	return r.OnPlacementChange(builder.ControllerManagedBy(mgr), r.namespaces).Named("preparer").
		WithOptions(controller.Options{MaxConcurrentReconciles: 2, RateLimiter: reconciler.RetryLimiter()}).
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error {
			r.queue.Store(&q)
			return nil
		})).
		Watches(&corev1.Pod{}, handler.Funcs{
			CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) {
				if e.IsInInitialList {
					q.Add(namespaceRequest(e.Object.GetNamespace()))
				} else if isBound(reconciler.PodOf(e.Object)) {
					q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e.Object)})
				}
			},
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
				if isNewlyBound(reconciler.PodOf(e.ObjectOld), reconciler.PodOf(e.ObjectNew)) {
					q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e.ObjectNew)})
				}
			},
		}).
		Complete(r)
}

func namespaceRequest(namespace string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace}}
}

func (r *runningPodReconciler) namespaces(_ context.Context, namespace string) (requests []reconcile.Request) {
	if namespace != corev1.NamespaceAll {
		return []reconcile.Request{namespaceRequest(namespace)}
	}
	for _, name := range r.Cache.Pods().Namespaces() {
		requests = append(requests, namespaceRequest(name))
	}
	return requests
}

func isBound(pod *cache.Pod) bool { return pod.Node() != "" && pod.IsActive() }

// isNewlyBound also holds for a pod that took another's name while the watch was down, which a new list reports as an update.
func isNewlyBound(old, now *cache.Pod) bool {
	return isBound(now) && (!isBound(old) || old.UID != now.UID)
}

func (r *runningPodReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if request.Name == "" {
		r.queueLacking(ctx, request.Namespace)
		return reconcile.Result{}, nil
	}
	pod := r.Cache.Pods().Get(request.NamespacedName)
	if pod == nil || !isBound(pod) {
		return reconcile.Result{}, nil
	}
	patched, later, err := r.patchPod(ctx, pod, "Protect", func(pod *corev1.Pod) (*cluster.Template, error) { return r.decide(ctx, pod) })
	if patched == nil {
		return later, err
	}
	r.Metrics.ProtectedPods.WithLabelValues(metrics.InBackground).Inc()
	// Waiting afterwards keeps the time between reading a pod and writing it short.
	return reconcile.Result{}, r.limiter.Wait(ctx)
}

func (r *runningPodReconciler) queueLacking(ctx context.Context, namespace string) {
	// By controller, a pod that lacks nothing.
	complete := map[types.UID]*cache.Pod{}
	for _, pod := range r.Cache.Pods().In(namespace) {
		if sibling := complete[pod.ControllerUID()]; !isBound(pod) || sibling != nil && pod.PlacedLike(sibling) {
			continue
		}
		if want, err := r.decide(ctx, pod.Expand()); want == nil && err == nil {
			complete[pod.ControllerUID()] = pod
		} else {
			(*r.queue.Load()).Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(pod)})
		}
	}
}

// decide returns the pod with what it lacks, or nil.
func (r *runningPodReconciler) decide(ctx context.Context, pod *corev1.Pod) (*cluster.Template, error) {
	subject, err := r.Cache.PodSubject(ctx, pod)
	if err != nil {
		return nil, err
	}
	tolerations := r.Cache.Policies().ProtectFromKnownKeys(subject, r.Cache.Keys().Catalogue().Evicts)
	return policy.Protected(subject.Template, tolerations), nil
}
