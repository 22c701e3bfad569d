package taintguard

import (
	"context"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/policy"
)

const maxStopped = 20

// guardReconciler keeps each guard's admission policies, for pods and for workloads, and its status.
type guardReconciler struct {
	reconciler.Env
	generated *reconciler.AdmissionPolicies
}

func (r guardReconciler) register(mgr manager.Manager) error {
	all := func(ctx context.Context) []reconcile.Request { return r.Requests(ctx, &v1alpha1.TaintGuardList{}) }
	return builder.ControllerManagedBy(mgr).Named("guards").
		WithOptions(controller.Options{RateLimiter: reconciler.RetryLimiter()}).
		For(&v1alpha1.TaintGuard{}).
		Owns(&admissionv1.ValidatingAdmissionPolicy{}).
		Owns(&admissionv1.ValidatingAdmissionPolicyBinding{}).
		Watches(&appsv1.DaemonSet{}, reconciler.Batched(all), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.Namespace{}, reconciler.Batched(all)).
		WatchesRawSource(r.OnCacheChange(all)).
		Complete(r)
}

func (r guardReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var object v1alpha1.TaintGuard
	if err := r.Client.Get(ctx, request.NamespacedName, &object); apierrors.IsNotFound(err) {
		// The garbage collector would do this too, but can take half a minute to learn of a new CRD.
		return reconcile.Result{}, errors.Join(
			r.generated.Discard(ctx, guard.NamePrefix+request.Name), r.generated.Discard(ctx, guard.WorkloadNamePrefix+request.Name))
	} else if err != nil || object.DeletionTimestamp != nil {
		return reconcile.Result{}, err
	}
	policies := r.Cache.Policies()
	i := slices.IndexFunc(policies.Guards(), func(g *guard.Guard) bool { return g.UID == object.UID && g.Generation == object.Generation })
	if i < 0 {
		// The webhook must know a guard first, or it could add what the API server then refuses.
		return reconcile.Result{}, nil
	}
	g := policies.Guards()[i]

	failure := r.generated.Ensure(ctx, &object, g.Policy(), g.Binding())
	if failure == nil {
		failure = r.generated.Ensure(ctx, &object, g.WorkloadPolicy(), g.WorkloadBinding())
	}
	if wait := max(r.generated.Loading(guard.NamePrefix+g.Name), r.generated.Loading(guard.WorkloadNamePrefix+g.Name)); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	if apierrors.IsConflict(failure) {
		// The cache is behind, and the event that brings it up to date brings another pass.
		return reconcile.Result{}, nil
	}
	stopped, err := r.stoppedDaemonSets(ctx, policies, g)
	if err != nil {
		return reconcile.Result{}, err
	}
	status := newStatus(&object, stopped, failure)
	if equality.Semantic.DeepEqual(status, object.Status) {
		return reconcile.Result{}, failure
	}
	object.Status = status
	return reconcile.Result{}, errors.Join(failure, reconciler.IgnoreStale(r.Client.Status().Update(ctx, &object)))
}

// newStatus returns a guard's status. failure is why its admission policy could not be written, or nil.
func newStatus(object *v1alpha1.TaintGuard, stopped []string, failure error) v1alpha1.TaintGuardStatus {
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonInForce, ObservedGeneration: object.Generation,
		Message: "Compiled into ValidatingAdmissionPolicy " + guard.NamePrefix + object.Name + ".",
	}
	if failure != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, v1alpha1.ReasonNotCompiled, reconciler.CutNote(failure.Error())
	}
	status := *object.Status.DeepCopy()
	status.StoppedDaemonSets, status.StoppedDaemonSetCount = stopped[:min(len(stopped), maxStopped)], int32(len(stopped))
	meta.SetStatusCondition(&status.Conditions, ready)
	return status
}

func (r guardReconciler) stoppedDaemonSets(ctx context.Context, policies *policy.Set, g *guard.Guard) ([]string, error) {
	daemonSets, err := r.Cache.DaemonSets(ctx)
	if err != nil {
		return nil, err
	}
	var stopped []string
	for _, ds := range daemonSets {
		namespace, err := r.Cache.Namespace(ctx, ds.Namespace)
		if err != nil {
			return nil, err
		}
		if policies.Stops(g, ds, namespace) {
			stopped = append(stopped, ds.Namespace+"/"+ds.Name)
		}
	}
	slices.Sort(stopped)
	return stopped, nil
}
