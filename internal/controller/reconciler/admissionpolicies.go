package reconciler

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
)

// policyLag is how long an API server usually takes to load a changed admission policy: it looks once a second.
const policyLag = 1500 * time.Millisecond

// AdmissionPolicies keeps the ValidatingAdmissionPolicies and bindings that are generated from one kind of Tollgate's
// resources. A policy and its binding have the same name. It serves one worker.
type AdmissionPolicies struct {
	env       Env
	ownerKind string
	// written is when the objects of each name last changed.
	written map[string]time.Time
}

// NewAdmissionPolicies returns one for owners of a kind. Their controller must watch both kinds of object.
func NewAdmissionPolicies(env Env, ownerKind string) *AdmissionPolicies {
	return &AdmissionPolicies{env: env, ownerKind: ownerKind, written: map[string]time.Time{}}
}

func generated(name string) (*admissionv1.ValidatingAdmissionPolicy, *admissionv1.ValidatingAdmissionPolicyBinding) {
	meta := metav1.ObjectMeta{Name: name}
	return &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta}, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta}
}

// Ensure creates or repairs a policy and its binding. If the rule and the action change together, the order of
// the two writes keeps a Deny binding from ever meeting a rule that was only to warn.
func (a *AdmissionPolicies) Ensure(ctx context.Context, owner metav1.Object,
	policySpec admissionv1.ValidatingAdmissionPolicySpec, bindingSpec admissionv1.ValidatingAdmissionPolicyBindingSpec,
) error {
	policy, binding := generated(bindingSpec.PolicyName)
	ensurePolicy := func() error { return a.ensure(ctx, owner, policy, func() { policy.Spec = policySpec }) }
	ensureBinding := func() error { return a.ensure(ctx, owner, binding, func() { binding.Spec = bindingSpec }) }
	first, second := ensurePolicy, ensureBinding
	// A new binding always comes second, since an existing policy of that name could be somebody else's.
	denies := slices.Contains(bindingSpec.ValidationActions, admissionv1.Deny)
	if !denies && a.env.Client.Get(ctx, client.ObjectKeyFromObject(binding), binding) == nil {
		first, second = ensureBinding, ensurePolicy
	}
	if err := first(); err != nil {
		return err
	}
	return second()
}

// ensure creates or repairs one object. The cache holds only those with Tollgate's label, so somebody else's
// object of the same name makes the creation fail, and is not overwritten.
func (a *AdmissionPolicies) ensure(ctx context.Context, owner metav1.Object, object client.Object, setSpec func()) error {
	result, err := controllerutil.CreateOrUpdate(ctx, a.env.Client, object, func() error {
		setSpec()
		object.SetLabels(labels.Merge(object.GetLabels(), cache.GeneratedLabels()))
		object.SetOwnerReferences([]metav1.OwnerReference{{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: a.ownerKind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true),
		}})
		return nil
	})
	if result != controllerutil.OperationResultNone {
		a.noteWrite(object)
	}
	return err
}

// Discard deletes a policy and its binding, if they exist.
func (a *AdmissionPolicies) Discard(ctx context.Context, name string) error {
	policy, binding := generated(name)
	return errors.Join(a.discard(ctx, binding), a.discard(ctx, policy))
}

func (a *AdmissionPolicies) discard(ctx context.Context, object client.Object) error {
	err := a.env.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
	// One that was orphaned on purpose stays.
	if err == nil && metav1.GetControllerOf(object) != nil {
		if err = a.env.Client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}); err == nil {
			a.noteWrite(object)
		}
	}
	return client.IgnoreNotFound(err)
}

func (a *AdmissionPolicies) noteWrite(object client.Object) {
	maps.DeleteFunc(a.written, func(name string, _ time.Time) bool { return a.Loading(name) == 0 })
	a.written[object.GetName()] = a.env.Clock.Now()
}

// Loading returns how much longer the API servers may need to take in the last write to the objects of that name.
func (a *AdmissionPolicies) Loading(name string) time.Duration {
	return max(0, policyLag-a.env.Clock.Since(a.written[name]))
}
