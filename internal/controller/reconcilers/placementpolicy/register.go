// Package placementpolicy keeps the policies' status, and counts the pods of policies and guards.
package placementpolicy

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"tollgate.dev/tollgate/internal/controller/reconciler"
)

// Register adds the reconcilers to the manager.
func Register(mgr manager.Manager, env reconciler.Env) error {
	return errors.Join(policyStatus{env, newFailClosed(env)}.register(mgr), mgr.Add(&podCounts{Env: env, publisher: newPublisher(env)}))
}
