package placementpolicy

import (
	"context"
	"errors"
	"slices"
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

// failClosed keeps the ValidatingAdmissionPolicies and bindings of each policy that has failClosed.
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

// discard lifts a policy's refusals, but for those that are wanted. For a deleted policy the garbage collector would
// too, but it can take half a minute to learn of a new CRD.
func (f failClosed) discard(ctx context.Context, policyName string, wanted ...policy.AdmissionPolicy) (err error) {
	forPods, forDaemonSets := policy.AdmissionPolicyNames(policyName)
	for _, name := range []string{forPods, forDaemonSets} {
		if f.env.FailClosed && !slices.ContainsFunc(wanted, func(a policy.AdmissionPolicy) bool { return a.Binding.PolicyName == name }) {
			err = errors.Join(err, f.generated.Discard(ctx, name))
		}
	}
	return err
}

// sync writes or removes the objects of a policy that the webhook knows, and adds the outcome to its Ready condition.
// While wait is above zero the API servers may not have loaded them, so the condition must not be stored.
func (f failClosed) sync(ctx context.Context, p *v1alpha1.PlacementPolicy, ready *metav1.Condition) (wait time.Duration, err error) {
	if p.DeletionTimestamp != nil {
		return 0, nil
	}
	notReady := func(reason, why string) {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, reason, reconciler.CutNote(why)
	}
	const open = "Applied to matching pods, but failClosed is not in force: "
	forPods, forDaemonSets := policy.AdmissionPolicyNames(p.Name)
	var wanted []policy.AdmissionPolicy
	if p.Spec.FailClosed {
		wanted = f.env.Cache.Policies().AdmissionPolicies(p)
	}
	switch {
	case len(wanted) == 0 && p.Spec.FailClosed && ready.Reason == v1alpha1.ReasonInForce:
		ready.Message += " failClosed refuses nothing, since the policy has no nodeSelector and no required nodeAffinity."
	case len(wanted) == 0:
	case !f.env.FailClosed:
		notReady(v1alpha1.ReasonDisabled, open+"the controller runs without --fail-closed; set the chart value failClosed.enabled.")
		return 0, nil
	case slices.ContainsFunc(wanted, func(a policy.AdmissionPolicy) bool { return a.Spec.Size() > maxGeneratedBytes }):
		notReady(v1alpha1.ReasonNotCompiled, open+"its admission policy is too large to store; shorten it, or the stronger ones that overlap it.")
		// One from before would refuse what the webhook gives now.
		wanted = nil
	default:
		ready.Message += " ValidatingAdmissionPolicy " + forPods + " refuses those that lack it."
	}
	err = f.discard(ctx, p.Name, wanted...)
	for _, a := range wanted {
		err = errors.Join(err, f.generated.Ensure(ctx, p, a.Spec, a.Binding))
	}
	if err != nil {
		notReady(v1alpha1.ReasonNotCompiled, "The admission policies of failClosed could not be brought up to date: "+err.Error())
	}
	if wait = max(f.generated.Loading(forPods), f.generated.Loading(forDaemonSets)); apierrors.IsConflict(err) {
		// The cache is behind.
		wait = max(wait, time.Second)
	}
	if wait > 0 {
		return wait, nil
	}
	return 0, err
}
