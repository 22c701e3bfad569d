// Package pod gives pods that exist the tolerations that they lack.
package pod

import (
	"errors"

	"golang.org/x/time/rate"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"tollgate.dev/tollgate/internal/controller/reconciler"
)

// Register adds the reconcilers to the manager. backgroundRate is how many running pods a second may be patched.
func Register(mgr manager.Manager, env reconciler.Env, backgroundRate float64) error {
	p := &patcher{Env: env, backoff: newPatchBackoff(env.Clock), limiter: rate.NewLimiter(rate.Limit(backgroundRate), 1)}
	err := errors.Join(pendingPodReconciler{p}.register(mgr), daemonPodReconciler{p}.register(mgr),
		annotationReporter{env}.register(mgr))
	if env.Cache.Keys() != nil {
		err = errors.Join(err, (&runningPodReconciler{patcher: p}).register(mgr))
	}
	return err
}
