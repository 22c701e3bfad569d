package operator

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/controller/reconcilers/daemonset"
	"tollgate.dev/tollgate/internal/controller/reconcilers/nodegate"
	"tollgate.dev/tollgate/internal/controller/reconcilers/placementpolicy"
	"tollgate.dev/tollgate/internal/controller/reconcilers/pod"
	"tollgate.dev/tollgate/internal/controller/reconcilers/relocation"
	"tollgate.dev/tollgate/internal/controller/reconcilers/taintguard"
	inplace "tollgate.dev/tollgate/internal/controller/tolerations/daemonset"
)

func addReconcilers(
	mgr manager.Manager, o Options, api relocation.Clients, updater *inplace.Updater, env reconciler.Env,
) error {
	err := errors.Join(placementpolicy.Register(mgr, env), pod.Register(mgr, env, o.BackgroundRate),
		daemonset.Register(mgr, env, updater), relocation.Register(mgr, env, api, o.Relocation))
	if o.Guards {
		err = errors.Join(err, taintguard.Register(mgr, env))
	}
	if o.Gates {
		err = errors.Join(err, nodegate.Register(mgr, env))
	}
	return err
}
