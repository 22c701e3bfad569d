package nodegate

import (
	"slices"
	"time"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/gate"
)

// longestDelayCleanup keeps a pod that cannot be patched from blocking a gate's deletion.
const longestDelayCleanup = time.Minute

// delaysRemain reports whether a deleted gate is the last with holdAutoscaler, and pods still have their
// scale-up delay. An uninstall waits for the gates to go, and would leave those delays for ever.
func (r *gateStatusReconciler) delaysRemain(deleted *v1alpha1.NodeGate) bool {
	isLast := deleted.Spec.HoldAutoscaler && !slices.ContainsFunc(r.Cache.Gates(), (*gate.Gate).HoldsAutoscaler)
	if !isLast || r.Clock.Since(deleted.DeletionTimestamp.Time) > longestDelayCleanup {
		return false
	}
	return r.Cache.Pods().AnyIndexed(delayedIndex)
}
