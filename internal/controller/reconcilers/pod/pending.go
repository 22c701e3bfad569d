package pod

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
)

const waitingIndex = "waiting"

// pendingPodReconciler gives a pod that the scheduler could not place the tolerations that it would get if it were
// created now.
type pendingPodReconciler struct{ *patcher }

func (r pendingPodReconciler) register(mgr manager.Manager) error {
	if err := r.Cache.Pods().Index(waitingIndex, (*cache.Pod).IsWaiting); err != nil {
		return err
	}
	waiting := func(_ context.Context, namespace string) []reconcile.Request {
		return reconciler.PodRequests(slices.DeleteFunc(r.Cache.Pods().Indexed(waitingIndex), func(pod *cache.Pod) bool {
			return namespace != corev1.NamespaceAll && pod.Namespace != namespace
		}))
	}
	// The name is a label of controller-runtime's metrics, so it must not change.
	return r.OnPlacementChange(builder.ControllerManagedBy(mgr), waiting).Named("healer").
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, RateLimiter: reconciler.RetryLimiter()}).
		For(&corev1.Pod{}, builder.WithPredicates(
			reconciler.PodsThat((*cache.Pod).IsWaiting), predicate.Funcs{UpdateFunc: notOnlyPatchAnnotation})).
		Complete(r)
}

// notOnlyPatchAnnotation drops the event of a patch that the webhook missed, which would defeat the back-off.
func notOnlyPatchAnnotation(e event.UpdateEvent) bool {
	request := e.ObjectNew.GetAnnotations()[v1alpha1.TouchAnnotation]
	return request == "" || request == e.ObjectOld.GetAnnotations()[v1alpha1.TouchAnnotation]
}

func (r pendingPodReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod := r.Cache.Pods().Get(request.NamespacedName)
	if pod == nil {
		return reconcile.Result{}, nil
	}
	var note string
	healed, later, err := r.patchPod(ctx, pod, "Heal", func(pod *corev1.Pod) (want *cluster.Template, err error) {
		want, note, err = r.decide(ctx, pod)
		return want, err
	})
	if healed != nil {
		r.Metrics.PodsHealed.Inc()
		r.Event(healed, corev1.EventTypeNormal, "TolerationsAdded", "Heal", note)
	}
	return later, err
}

// decide returns the healed pod and what to say about it, or nil.
func (r pendingPodReconciler) decide(ctx context.Context, pod *corev1.Pod) (*cluster.Template, string, error) {
	if !cache.IsWaiting(pod) {
		return nil, "", nil
	}
	subject, err := r.Cache.PodSubject(ctx, pod)
	if err != nil {
		return nil, "", err
	}
	policies := r.Cache.Policies()
	decision := admission.PendingPod(policies, subject, func() (nodes []*corev1.Node) {
		if err == nil {
			nodes, err = r.Cache.Nodes(ctx)
		}
		return nodes
	})
	if err != nil {
		return nil, "", err
	}
	if overflow := decision.Overflow(); len(overflow) > 0 {
		r.Event(pod, corev1.EventTypeWarning, reasonTooManyKeys, "Heal", strings.Join(overflow, "; "))
	}
	if decision.Withheld {
		r.Event(pod, corev1.EventTypeWarning, "TolerationsWithheld", "Heal", "Tolerations from "+reconciler.JoinSources(decision.Applied)+
			" would let this pod onto nodes that an enforced policy forbids, and its selector cannot change. "+
			"Delete the pod to get one with both.")
	}
	if decision.Patch() == nil {
		return nil, "", nil
	}
	note := "Added tolerations from " + reconciler.JoinSources(decision.Applied) + "."
	subject.Template = decision.Template
	if whole := policies.Decide(subject); whole.Changed() {
		note += " A pod's node selector and affinity cannot change: only a new pod gets those of " +
			reconciler.JoinSources(whole.Applied) + "."
	}
	return &decision.Template, note, nil
}
