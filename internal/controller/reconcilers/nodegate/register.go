// Package nodegate puts gates' taints on nodes and takes them off, and keeps the gates' status.
package nodegate

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"tollgate.dev/tollgate/internal/controller/reconciler"
)

// Register adds the reconcilers to the manager.
func Register(mgr manager.Manager, env reconciler.Env) error {
	return errors.Join(
		(&nodeReconciler{Env: env}).register(mgr),
		(&gateStatusReconciler{Env: env}).register(mgr),
		(&autoscalerHoldReconciler{Env: env}).register(mgr),
	)
}
