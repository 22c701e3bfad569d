package nodegate

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/core/gate"
)

// replicaLag is how long a deleted gate stays, for other replicas' webhooks to stop applying it.
const replicaLag = 2 * time.Second

// gateStatusReconciler keeps each gate's status and metrics, and its finalizer until its taints are gone.
type gateStatusReconciler struct {
	reconciler.Env
	finalizers, statuses writePace
}

func (r *gateStatusReconciler) register(mgr manager.Manager) error {
	all := func(context.Context) []reconcile.Request {
		var requests []reconcile.Request
		for _, g := range r.Cache.Gates() {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: g.Name}})
		}
		return requests
	}
	return builder.ControllerManagedBy(mgr).Named("gate-status").
		WithOptions(controller.Options{RateLimiter: reconciler.RetryLimiter()}).
		For(&v1alpha1.NodeGate{}).
		Watches(&corev1.Node{}, reconciler.Batched(all)).
		Watches(&corev1.Pod{}, reconciler.Batched(all), builder.WithPredicates(reconciler.PodsThat(isBoundDaemon))).
		Watches(&appsv1.DaemonSet{}, reconciler.Batched(all), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(r.OnCacheChange(all)).
		Complete(r)
}

func (r *gateStatusReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var object v1alpha1.NodeGate
	if err := r.Client.Get(ctx, request.NamespacedName, &object); err != nil {
		r.Metrics.ForgetGate(request.Name)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	around := gate.Surroundings{Gates: r.Cache.Gates(), Rules: r.Cache.Policies().Settings().Rules}
	i := slices.IndexFunc(around.Gates, func(g *gate.Gate) bool { return g.UID == object.UID && g.Generation == object.Generation })
	if i < 0 {
		// This generation is not compiled yet. OnCacheChange fires when it is.
		return reconcile.Result{}, nil
	}
	g := around.Gates[i]
	var err error
	if around.Nodes, err = r.Cache.Nodes(ctx); err != nil {
		return reconcile.Result{}, err
	}
	if object.DeletionTimestamp != nil {
		return r.finalize(ctx, &object, g, around)
	}
	// Write the status even if the finalizer is refused.
	result := reconcile.Result{RequeueAfter: r.setFinalizer(ctx, &object, controllerutil.AddFinalizer)}
	if around.DaemonSets, err = r.Cache.DaemonSets(ctx); err != nil {
		return reconcile.Result{}, err
	}

	now := r.Clock.Now()
	var nodes []gate.NodeState
	for _, node := range around.Nodes {
		if g.Matches(node) {
			observation, results, err := r.Cache.Observe(ctx, g, node, now)
			if err != nil {
				return reconcile.Result{}, err
			}
			nodes = append(nodes, gate.NodeState{Node: node, Observation: observation, Results: results})
		}
	}
	status := g.Summarize(object.Status, nodes, around.Review(g), now)
	r.measure(g, &status)
	if status.Held > status.Stuck {
		// In a dry run, or where writes are refused, no node event comes when the timeout passes.
		result.RequeueAfter = sooner(result.RequeueAfter, min(max(g.Timeout, time.Second), time.Minute))
	}
	if equality.Semantic.DeepEqual(object.Status, status) {
		return result, nil
	}
	object.Status = status
	pause := r.statuses.pause(object.UID, r.Clock.Now())
	if pause == 0 {
		// Only refusals count, since a status may rightly change twice a second.
		if err := r.Client.Status().Update(ctx, &object); isRefusal(err) {
			r.statuses.note(object.UID, err, r.Clock.Now())
			r.Event(&object, corev1.EventTypeWarning, "GateNotUpdated", "Gate", "Could not update the status: "+err.Error())
			pause = r.statuses.pause(object.UID, r.Clock.Now())
		}
	}
	result.RequeueAfter = sooner(result.RequeueAfter, pause)
	return result, nil
}

func (r *gateStatusReconciler) measure(g *gate.Gate, status *v1alpha1.NodeGateStatus) {
	counts := map[string]int32{
		"matching": status.Nodes, "held": status.Held, "stuck": status.Stuck, "retainted": status.Retainted, "spared": status.Spared,
	}
	for state, count := range counts {
		if g.Spec.DryRun && state != "matching" {
			// A dry run must not set off alerts.
			count = 0
		}
		r.Metrics.GateNodes.With(prometheus.Labels{"gate": g.Name, "state": state}).Set(float64(count))
	}
	r.Metrics.GateTimeouts.WithLabelValues(g.Name)
}

// finalize lets a deleted gate go once no node has anything of it left.
func (r *gateStatusReconciler) finalize(
	ctx context.Context, object *v1alpha1.NodeGate, g *gate.Gate, around gate.Surroundings,
) (reconcile.Result, error) {
	if wait := replicaLag - r.Clock.Since(object.DeletionTimestamp.Time); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	for _, node := range around.Nodes {
		shared := slices.ContainsFunc(around.Gates, func(other *gate.Gate) bool {
			return other.Active() && other.Matches(node) && g.Owns(other.Taint)
		})
		taintRemains := g.Tainted(node) && !shared && g.Step(node, gate.Observation{}).Clears
		if g.RecordOn(node) != nil || taintRemains {
			return reconcile.Result{}, nil
		}
	}
	if r.delaysRemain(object) {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	return reconcile.Result{RequeueAfter: r.setFinalizer(ctx, object, controllerutil.RemoveFinalizer)}, nil
}

// setFinalizer returns how soon to try again, or zero.
func (r *gateStatusReconciler) setFinalizer(
	ctx context.Context, object *v1alpha1.NodeGate, change func(client.Object, string) bool,
) time.Duration {
	changed := object.DeepCopy()
	if !change(changed, v1alpha1.GateFinalizer) {
		return 0
	}
	if pause := r.finalizers.pause(object.UID, r.Clock.Now()); pause > 0 {
		return pause
	}
	err := r.Client.Patch(ctx, changed, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
	if err != nil && !isRefusal(err) {
		return 0
	}
	if err == nil && slices.Equal(changed.Finalizers, object.Finalizers) && object.DeletionTimestamp == nil {
		err = errUndone
	}
	r.finalizers.note(object.UID, err, r.Clock.Now())
	if err != nil {
		r.Event(object, corev1.EventTypeWarning, "GateNotUpdated", "Gate",
			"Could not update the finalizer, which keeps a deleted gate until its taints are gone: "+err.Error())
		return r.finalizers.pause(object.UID, r.Clock.Now())
	}
	*object = *changed
	return 0
}
