package placementpolicy

import (
	"context"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/core/policy"
)

// maxGeneratedBytes is a little under what etcd stores in one object by default.
const maxGeneratedBytes = 1500 << 10

// failClosed keeps a ValidatingAdmissionPolicy and its binding for each policy that has failClosed.
type failClosed struct {
	env       reconciler.Env
	generated *reconciler.AdmissionPolicies
}

func newFailClosed(env reconciler.Env) failClosed {
	return failClosed{env, reconciler.NewAdmissionPolicies(env, "PlacementPolicy")}
}

// watch has a change to a generated object reconcile its policy.
func (f failClosed) watch(b *builder.Builder) *builder.Builder {
	if !f.env.FailClosed {
		return b
	}
	return b.Owns(&admissionv1.ValidatingAdmissionPolicy{}).Owns(&admissionv1.ValidatingAdmissionPolicyBinding{})
}

// discard lifts a policy's refusals. The garbage collector would too, but can take half a minute to learn of a new CRD.
func (f failClosed) discard(ctx context.Context, name string) error {
	if !f.env.FailClosed {
		return nil
	}
	return f.generated.Discard(ctx, policy.AdmissionPolicyName(name))
}

// sync writes or removes the objects of a policy that the webhook knows, and adds the outcome to its Ready condition.
// While wait is above zero the API servers may not have loaded them, so the condition must not be stored.
func (f failClosed) sync(ctx context.Context, p *v1alpha1.PlacementPolicy, ready *metav1.Condition) (wait time.Duration, err error) {
	if p.DeletionTimestamp != nil {
		return 0, nil
	}
	notClosed := func(reason, why string) {
		ready.Status, ready.Reason = metav1.ConditionFalse, reason
		ready.Message = reconciler.CutNote("Applied to matching pods, but failClosed is not in force: " + why)
	}
	var spec admissionv1.ValidatingAdmissionPolicySpec
	refuses, name := false, policy.AdmissionPolicyName(p.Name)
	if p.Spec.FailClosed {
		spec, refuses = f.env.Cache.Policies().AdmissionPolicy(p)
	}
	switch {
	case !refuses:
		if p.Spec.FailClosed && ready.Reason == v1alpha1.ReasonInForce {
			ready.Message += " failClosed refuses nothing, since the policy has no nodeSelector and no required nodeAffinity."
		}
		err = f.discard(ctx, p.Name)
	case !f.env.FailClosed:
		notClosed(v1alpha1.ReasonDisabled, "the controller runs with --fail-closed=false; set the chart value failClosed.enabled.")
	case spec.Size() > maxGeneratedBytes:
		notClosed(v1alpha1.ReasonNotCompiled, "its admission policy is too large to store; shorten it, or the stronger policies that overlap it.")
		// One from before would refuse what the webhook gives now.
		err = f.discard(ctx, p.Name)
	default:
		ready.Message += " ValidatingAdmissionPolicy " + name + " refuses those that lack it."
		if err = f.generated.Ensure(ctx, p, spec, policy.AdmissionBinding(p.Name)); err != nil {
			notClosed(v1alpha1.ReasonNotCompiled, err.Error())
		}
	}
	if !refuses && err != nil {
		ready.Status, ready.Reason = metav1.ConditionFalse, v1alpha1.ReasonNotCompiled
		ready.Message = reconciler.CutNote("ValidatingAdmissionPolicy " + name + " may still refuse pods: " + err.Error())
	}
	if wait = f.generated.Loading(name); apierrors.IsConflict(err) {
		// The cache is behind.
		wait = max(wait, time.Second)
	}
	if wait > 0 {
		return wait, nil
	}
	return 0, err
}
