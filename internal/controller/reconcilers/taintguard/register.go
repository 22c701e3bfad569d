// Package taintguard compiles guards into admission policies.
package taintguard

import (
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"tollgate.dev/tollgate/internal/controller/reconciler"
)

// Register adds the reconcilers to the manager.
func Register(mgr manager.Manager, env reconciler.Env) error {
	return guardReconciler{env, reconciler.NewAdmissionPolicies(env, "TaintGuard")}.register(mgr)
}
