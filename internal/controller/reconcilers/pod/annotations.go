package pod

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/internal/controller/reconciler"
)

// newPod is how old a pod may be and still be reported, so that a restart does not report them all again.
const newPod = 5 * time.Minute

const reasonTooManyKeys = "TooManyKeys"

// annotationReporter puts an event on each new pod with a malformed annotation or too many keys. The
// admission warning goes to whoever created the pod, which is usually a controller. And the webhook
// cannot record the event itself: the pod has no identity yet, and the request may be a dry run.
type annotationReporter struct{ reconciler.Env }

func (r annotationReporter) register(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("annotation-reporter").
		For(&corev1.Pod{}, builder.WithPredicates(predicate.Funcs{
			CreateFunc: func(e event.CreateEvent) bool { return r.Clock.Since(e.Object.GetCreationTimestamp().Time) < newPod },
			UpdateFunc: func(event.UpdateEvent) bool { return false },
			DeleteFunc: func(event.DeleteEvent) bool { return false },
		})).
		Complete(r)
}

func (r annotationReporter) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cached := r.Cache.Pods().Get(request.NamespacedName)
	if cached == nil {
		return reconcile.Result{}, nil
	}
	pod := cached.Expand()
	subject, err := r.Cache.PodSubject(ctx, pod)
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	decision := r.Cache.Policies().Heal(subject)
	if overflow := decision.Overflow(); len(overflow) > 0 {
		r.Event(pod, corev1.EventTypeWarning, reasonTooManyKeys, "Place", strings.Join(overflow, "; "))
	}
	var faults []string
	for _, fault := range decision.Malformed {
		faults = append(faults, fault.String())
	}
	if len(faults) > 0 {
		r.Event(pod, corev1.EventTypeWarning, "MalformedAnnotation", "Place", strings.Join(faults, "; "))
	}
	return reconcile.Result{}, nil
}
