package placementpolicy

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// policyStatus keeps each policy's Ready condition.
type policyStatus struct {
	reconciler.Env
	failClosed failClosed
}

func (r policyStatus) register(mgr manager.Manager) error {
	return r.failClosed.watch(builder.ControllerManagedBy(mgr)).Named("policy-status").
		WithOptions(controller.Options{RateLimiter: reconciler.RetryLimiter()}).
		For(&v1alpha1.PlacementPolicy{}).
		WatchesRawSource(r.OnCacheChange(func(ctx context.Context) []reconcile.Request {
			return r.Requests(ctx, &v1alpha1.PlacementPolicyList{})
		})).
		Complete(r)
}

func (r policyStatus) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var p v1alpha1.PlacementPolicy
	if err := r.Client.Get(ctx, request.NamespacedName, &p, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
		return reconcile.Result{}, r.failClosed.discard(ctx, request.Name)
	} else if err != nil || !r.Cache.Knows(&p) {
		return reconcile.Result{}, err
	}
	ready := metav1.Condition{
		Type:               v1alpha1.ConditionReady,
		Status:             metav1.ConditionTrue,
		Reason:             v1alpha1.ReasonInForce,
		Message:            "Applied to matching pods as they are created.",
		ObservedGeneration: p.Generation,
	}
	if p.Spec.DryRun {
		ready.Reason, ready.Message = v1alpha1.ReasonDryRun, "The status counts the pods that the policy would reach. It changes nothing."
	}
	if r.Cache.Keys() == nil && wildcard.HasPattern(p.Spec.Tolerations) {
		ready.Message += " Its wildcards match nothing, since the controller runs with --wildcards=false."
	}
	if err := r.Cache.Unread(platform.Profiles); err != nil && slices.Contains(p.Spec.Import, v1alpha1.ImportOpenFaaSProfiles) {
		ready.Message += " Pods may miss their Profiles, which cannot be read: " + reconciler.CutNote(err.Error())
	}
	if errs := r.Cache.Policies().Invalid(p.Name); errs != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, v1alpha1.ReasonInvalid, "Not applied: "+errs[0].Error()
	}
	wait, failure := r.failClosed.sync(ctx, &p, &ready)
	if wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	conditions := slices.Clone(p.Status.Conditions)
	since := inForceSince(&p, !p.Spec.DryRun && r.Cache.Policies().Invalid(p.Name) == nil, r.Clock.Now())
	if !meta.SetStatusCondition(&conditions, ready) && since.Equal(p.Status.InForceSince) {
		return reconcile.Result{}, failure
	}
	changed := p.DeepCopy()
	changed.Status.Conditions, changed.Status.InForceSince = conditions, since
	return reconcile.Result{}, errors.Join(failure, client.IgnoreNotFound(r.Client.Status().Patch(ctx, changed, client.MergeFrom(&p))))
}

// inForceSince keeps the recorded time for as long as the generation stays. An edit leaves no time of its own.
func inForceSince(p *v1alpha1.PlacementPolicy, inForce bool, now time.Time) *metav1.Time {
	ready := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case !inForce:
		return nil
	case ready != nil && ready.ObservedGeneration == p.Generation && p.Status.InForceSince != nil:
		return p.Status.InForceSince
	case p.Generation == 1 && (ready == nil || ready.Reason != v1alpha1.ReasonInvalid):
		// Its pods were owed it from the start, even if no controller ran then.
		return &p.CreationTimestamp
	default:
		return &metav1.Time{Time: now}
	}
}
