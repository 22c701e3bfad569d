package pod

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/metrics"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/controller/tolerations/daemonset"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/internal/core/workload"
)

// waitingDaemonPodPeriod is how often a Pending pod is looked at again, since no event tells of its node's taints.
const waitingDaemonPodPeriod = 10 * time.Second

// daemonPodReconciler gives a DaemonSet's pods the tolerations that its template gained without a restart. Karpenter
// keeps room for a DaemonSet by its newest pod, and would otherwise buy nodes that it does not fit on.
type daemonPodReconciler struct {
	*patcher
}

func (r daemonPodReconciler) register(mgr manager.Manager) error {
	all := func(_ context.Context, namespace string) []reconcile.Request {
		return reconciler.PodRequests(r.newestFirst(namespace, (*cache.Pod).IsDaemon))
	}
	return r.OnPlacementChange(builder.ControllerManagedBy(mgr), all).Named("daemonpods").
		WithOptions(controller.Options{MaxConcurrentReconciles: 2, RateLimiter: reconciler.RetryLimiter()}).
		For(&corev1.Pod{}, builder.WithPredicates(predicate.Funcs{
			CreateFunc: func(e event.CreateEvent) bool { return reconciler.PodOf(e.Object).IsDaemon() },
			UpdateFunc: func(e event.UpdateEvent) bool {
				pod := reconciler.PodOf(e.ObjectNew)
				return pod.IsDaemon() && pod.IsWaiting() && notOnlyPatchAnnotation(e)
			},
			DeleteFunc: func(event.DeleteEvent) bool { return false },
		})).
		Watches(&appsv1.DaemonSet{}, handler.Funcs{
			CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { r.enqueuePods(e.Object, q) },
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { r.enqueuePods(e.ObjectNew, q) },
		}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(r)
}

// enqueuePods puts a DaemonSet's newest pods in front of every other DaemonSet's older ones.
func (r daemonPodReconciler) enqueuePods(ds client.Object, q queue) {
	pods := r.newestFirst(ds.GetNamespace(), func(pod *cache.Pod) bool { return pod.ControllerUID() == ds.GetUID() })
	urgent, hasPriorities := q.(priorityqueue.PriorityQueue[reconcile.Request])
	for i, request := range reconciler.PodRequests(pods) {
		// Creation times are whole seconds, so Karpenter may take any pod of the latest second as the newest.
		if hasPriorities && pods[i].GetCreationTimestamp().Unix() == pods[0].GetCreationTimestamp().Unix() {
			urgent.AddWithOpts(priorityqueue.AddOpts{Priority: new(1)}, request)
		} else {
			q.Add(request)
		}
	}
}

func (r daemonPodReconciler) newestFirst(namespace string, wanted func(*cache.Pod) bool) []*cache.Pod {
	pods := slices.DeleteFunc(r.Cache.Pods().In(namespace), func(pod *cache.Pod) bool { return !pod.IsActive() || !wanted(pod) })
	slices.SortFunc(pods, func(a, b *cache.Pod) int { return b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time) })
	return pods
}

func (r daemonPodReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod := r.Cache.Pods().Get(request.NamespacedName)
	if pod == nil {
		return reconcile.Result{}, nil
	}
	patched, later, err := r.patchPod(ctx, pod, "FollowTemplate", func(pod *corev1.Pod) (*cluster.Template, error) {
		return r.decide(ctx, pod)
	})
	if patched == nil {
		if err == nil && later.IsZero() && pod.IsWaiting() {
			later.RequeueAfter = waitingDaemonPodPeriod
		}
		return later, err
	}
	if gainedNoExecute(pod.Expand(), patched) {
		// If the pod's node is being tainted, this patch may have protected it before the webhook could.
		r.Metrics.ProtectedPods.WithLabelValues(metrics.InBackground).Inc()
	}
	// Waiting afterwards keeps the time between reading a pod and writing it short.
	return reconcile.Result{}, r.limiter.Wait(ctx)
}

func gainedNoExecute(before, after *corev1.Pod) bool {
	return slices.ContainsFunc(after.Spec.Tolerations, func(t corev1.Toleration) bool {
		had := func(old corev1.Toleration) bool { return old.MatchToleration(&t) }
		return wildcard.MayEvict(t.Effect) && !slices.ContainsFunc(before.Spec.Tolerations, had)
	})
}

// decide returns the pod with what it lacks, or nil.
func (r daemonPodReconciler) decide(ctx context.Context, pod *corev1.Pod) (*cluster.Template, error) {
	if workload.ControllerKind(pod) != workload.DaemonSet || !cache.IsActive(pod) {
		return nil, nil
	}
	var ds appsv1.DaemonSet
	key := client.ObjectKey{Namespace: pod.Namespace, Name: metav1.GetControllerOfNoCopy(pod).Name}
	if err := r.Client.Get(ctx, key, &ds, client.UnsafeDisableDeepCopy); err != nil || !metav1.IsControlledBy(pod, &ds) {
		return nil, client.IgnoreNotFound(err)
	}
	subject, err := r.Cache.PodSubject(ctx, pod)
	if err != nil {
		return nil, err
	}
	var node corev1.Node
	if name := pinnedNode(&subject.Template); name != "" && cache.IsWaiting(pod) {
		if err := r.Client.Get(ctx, client.ObjectKey{Name: name}, &node, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return r.Cache.Policies().CatchUp(subject, new(daemonset.Template(&ds)), node.Spec.Taints), nil
}

// pinnedNode returns the node that a DaemonSet made its pod for, or "". It reads what
// ReplaceDaemonSetPodNodeNameNodeAffinity in pkg/controller/daemon/util writes.
func pinnedNode(pod *cluster.Template) string {
	if pod.NodeAffinity == nil || pod.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return ""
	}
	for _, term := range pod.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
