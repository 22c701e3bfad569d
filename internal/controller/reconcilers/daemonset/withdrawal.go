package daemonset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/controller/tolerations/daemonset"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
)

const (
	// removalGrace is how long a toleration stays in a template after its source has gone. Losing it can
	// cost the DaemonSet pods, and a policy also goes when it is replaced or Tollgate is uninstalled.
	removalGrace = 10 * time.Second
	// removalRecheck is how often a removal that is put off for longer is looked at again.
	removalRecheck = 5 * time.Minute
)

// withdrawal says how much of a template update may be stored now, given the tolerations that it removes.
type withdrawal struct {
	// template is what to store now, or nil.
	template *cluster.Template
	// wait is how long until the rest is due.
	wait time.Duration
	// deleted counts the pods that the DaemonSet controller will delete for it.
	deleted int
	// kept says why tolerations stay although nothing gives them any more.
	kept string
}

// withdraw lets an update take a toleration from running pods only if somebody asked for that.
func (r *templateReconciler) withdraw(
	ctx context.Context, ds *appsv1.DaemonSet, want *cluster.Template, state *daemonSetState,
) (withdrawal, error) {
	have := daemonset.Template(ds)
	if !policy.Loses(&have, want) {
		state.removalSince = time.Time{}
		return withdrawal{template: want}, nil
	}
	if state.removalSince.IsZero() {
		state.removalSince = r.Clock.Now()
	}
	if wait := removalGrace - r.Clock.Since(state.removalSince); wait > 0 {
		return withdrawal{wait: wait}, nil
	}
	if name := r.Cache.Policies().InvalidSource(&have); name != "" {
		return withdrawal{}, errors.New("some come from policy " + name + ", which is now invalid")
	}
	// Deleting the CRD deletes every policy. That is an uninstall, which must not take pods off nodes.
	if err := r.Live.List(ctx, &v1alpha1.PlacementPolicyList{}, client.Limit(1)); apierrors.IsNotFound(err) {
		r.Cache.ForgetEdits()
		return withdrawal{wait: removalRecheck}, nil
	} else if err != nil {
		return withdrawal{}, err
	}

	dependent, deleted, err := r.dependentPods(ctx, ds, have, *want)
	missing := r.Cache.MissingSources(&have)
	sourceEdited := len(missing) == 0 && r.Cache.SawEdit(&have)
	annotation := ds.Annotations[v1alpha1.AllowRemovalAnnotation]
	allowed := annotation == "true" || annotation == strconv.FormatInt(ds.Generation, 10)
	if err != nil || dependent == 0 || sourceEdited || allowed {
		return withdrawal{template: want, deleted: deleted}, err
	}
	why := "no policy or gate was seen to change or go"
	if len(missing) > 0 {
		why = reconciler.JoinSources(missing) + " is missing and was not seen to go"
	}
	w := withdrawal{wait: removalRecheck, kept: fmt.Sprintf(
		"Nothing gives it some of its tolerations any more. It keeps them, since %s, and pods depend on them: %d now. "+
			"To let them go, run: kubectl annotate --overwrite daemonset -n %s %s %s=%d",
		why, dependent, ds.Namespace, ds.Name, v1alpha1.AllowRemovalAnnotation, ds.Generation)}
	if kept := policy.KeepInjected(*want, &have); policy.Loses(&kept, &have) {
		// The update also adds tolerations, and those can be stored now.
		w.template = &kept
	}
	return w, nil
}

// dependentPods counts the DaemonSet's pods on nodes that a change of template closes to it, and those of
// them under a NoExecute taint. The others run on until the next rollout.
func (r *templateReconciler) dependentPods(
	ctx context.Context, ds *appsv1.DaemonSet, from, to cluster.Template,
) (dependent, deleted int, err error) {
	nodes, err := r.Cache.Nodes(ctx)
	if err != nil {
		return 0, 0, err
	}
	rules, before, after := r.Cache.Policies().Settings().Rules, from.AsDaemon().Tolerations, to.AsDaemon().Tolerations
	for _, node := range nodes {
		closedBy := func(effect corev1.TaintEffect) bool {
			return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
				return t.Effect == effect && rules.First(before, &t) >= 0 && rules.First(after, &t) < 0
			})
		}
		evicts := closedBy(corev1.TaintEffectNoExecute)
		if !evicts && !closedBy(corev1.TaintEffectNoSchedule) {
			continue
		}
		if len(r.Cache.DaemonPods(node.Name, cluster.Ref{Namespace: ds.Namespace, Name: ds.Name})) > 0 {
			if dependent++; evicts {
				deleted++
			}
		}
	}
	return dependent, deleted, nil
}
