package nodegate

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/core/gate"
)

// sparedRecheck is how soon a failing node asks again for a place under maxRetainted.
const sparedRecheck = 3 * time.Second

// nodeReconciler puts gates' taints on nodes and takes them off. It handles all gates of a node together, so
// that each node takes one write, and a taint that two gates share stays until both are done.
type nodeReconciler struct {
	reconciler.Env
	allowance retaintAllowance
	pace      writePace
	// streaks maps a node's name to its gateStreaks.
	streaks sync.Map
}

type gateStreaks map[checkRun]gate.Streak

type checkRun struct {
	node, gate types.UID
	generation int64
}

func (r *nodeReconciler) register(mgr manager.Manager) error {
	all := func(ctx context.Context) []reconcile.Request { return r.Requests(ctx, &corev1.NodeList{}) }
	return builder.ControllerManagedBy(mgr).Named("gate-nodes").
		WithOptions(controller.Options{MaxConcurrentReconciles: 16, RateLimiter: reconciler.RetryLimiter()}).
		For(&corev1.Node{}).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
			if pod := reconciler.PodOf(object); isBoundDaemon(pod) {
				return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: pod.Node()}}}
			}
			return nil
		})).
		Watches(&appsv1.DaemonSet{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
			if len(r.Cache.Gates()) == 0 {
				return nil
			}
			return all(ctx)
		}), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(r.OnCacheChange(all)).
		Complete(r)
}

func isBoundDaemon(pod *cache.Pod) bool { return pod.IsDaemon() && pod.Node() != "" }

func (r *nodeReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	gates := r.Cache.Gates()
	var node corev1.Node
	err := r.Client.Get(ctx, request.NamespacedName, &node, client.UnsafeDisableDeepCopy)
	// A gate whose finalizer was removed by hand must not leave a node that is never scaled down.
	if err != nil || len(gates) == 0 && !hasManagedAnnotation(&node) {
		r.streaks.Delete(request.Name)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	steps, results, err := r.steps(ctx, gates, &node)
	if err != nil {
		return reconcile.Result{}, err
	}
	pause := r.pace.pause(node.UID, r.Clock.Now())
	if next := gate.Apply(&node, steps); next != nil && (pause > 0 || !r.write(ctx, &node, next, steps, results)) {
		for _, step := range steps {
			if step.Transition == gate.Retainted {
				r.allowance.release(step.Gate, node.Name)
			}
		}
		// After a conflict there is no pause: the change that got in first brings the node back here.
		return reconcile.Result{RequeueAfter: max(pause, r.pace.pause(node.UID, r.Clock.Now()))}, nil
	}

	var result reconcile.Result
	for _, step := range steps {
		wait := max(step.Recheck.Sub(r.Clock.Now()), time.Millisecond)
		if step.Transition == gate.Spared && step.Recheck.IsZero() {
			wait = sparedRecheck
		} else if step.Recheck.IsZero() {
			continue
		}
		result.RequeueAfter = sooner(result.RequeueAfter, wait)
	}
	return result, nil
}

// write patches the node, records events and metrics, and reports whether the steps are stored.
func (r *nodeReconciler) write(ctx context.Context, node, next *corev1.Node, steps []gate.Step, results []gate.Results) bool {
	err := patchCached(ctx, r.Client, node, newLockedPatch(node, next.Annotations, &next.Spec.Taints))
	if err != nil && !isRefusal(err) {
		return false
	}
	contested := r.pace.note(node.UID, err, r.Clock.Now())
	if err != nil {
		log.FromContext(ctx).Error(err, "Could not update the node")
	}
	for i, step := range steps {
		g := step.Gate
		if err == nil {
			r.report(step, node, results[i])
		}
		switch {
		case g.Tainted(node) == g.Tainted(next) && reflect.DeepEqual(g.RecordOn(node), step.Record):
		case contested:
			r.warn(g, node, "NodeContested", fmt.Sprintf("keeps having to change node %s, and slows down. "+
				"Either a check flaps, or something else writes the gate's taint or annotations", node.Name))
		case err == nil:
		case g.Tainted(node) && !g.Tainted(next):
			// AKS, for example, refuses the removal of a node pool's taint.
			r.warn(g, node, "TaintNotUpdated", fmt.Sprintf("could not take its taint off node %s: %v", node.Name, err))
		case !g.Tainted(node) && g.Tainted(next):
			r.warn(g, node, "TaintNotUpdated", fmt.Sprintf("could not taint node %s: %v", node.Name, err))
		default:
			r.warn(g, node, "NodeNotUpdated", fmt.Sprintf("could not update its annotations on node %s: %v", node.Name, err))
		}
	}
	return err == nil
}

func (r *nodeReconciler) steps(ctx context.Context, gates []*gate.Gate, node *corev1.Node) ([]gate.Step, []gate.Results, error) {
	stored, _ := r.streaks.Load(node.Name)
	before, _ := stored.(gateStreaks)
	streaks := gateStreaks{}
	steps, results := make([]gate.Step, len(gates)), make([]gate.Results, len(gates))
	for i, g := range gates {
		run := checkRun{node.UID, g.UID, g.Generation}
		streaks[run] = before[run]
		decide := func(o gate.Observation, checks gate.Results, err error) error {
			if err == nil {
				streaks[run] = streaks[run].Extend(&o, checks)
				o.MayRetaint = func() bool { return r.allowance.take(ctx, r.Client, g, node.Name, r.Clock.Now()) }
				steps[i], results[i] = g.Step(node, o), checks
			}
			return err
		}
		if err := decide(r.Cache.Observe(ctx, g, node, r.Clock.Now())); err != nil {
			return nil, nil, err
		}
		disrupts := steps[i].Transition == gate.Retainted || steps[i].Transition == gate.Held && g.Evicts()
		if !disrupts {
			continue
		}
		// An eviction cannot be undone, and the patch's lock covers only the node. So read the gate and the pods live.
		err := r.checkCurrent(ctx, g)
		if err == nil {
			err = decide(r.Cache.ObserveLive(ctx, g, node, r.Clock.Now()))
		}
		if err != nil || steps[i].Transition != gate.Retainted {
			r.allowance.release(g, node.Name)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("confirming that gate %s must taint the node: %w", g.Name, err)
		}
	}
	r.streaks.Store(node.Name, streaks)
	return steps, results, nil
}

// checkCurrent fails if the API server has another version of the gate than the cache.
func (r *nodeReconciler) checkCurrent(ctx context.Context, g *gate.Gate) error {
	var stored v1alpha1.NodeGateList
	if err := r.Live.List(ctx, &stored, client.MatchingFields{metav1.ObjectNameField: g.Name}); err != nil {
		return err
	}
	if len(stored.Items) == 0 || stored.Items[0].UID != g.UID || stored.Items[0].Generation != g.Generation {
		return errors.New("the gate has just changed")
	}
	return nil
}

// report records the events and metrics of a stored transition. A release is the normal case, and gets no event.
func (r *nodeReconciler) report(step gate.Step, node *corev1.Node, results gate.Results) {
	g := step.Gate
	warn := func(reason, what string) {
		if failing := results.Failures(); len(failing) > 0 {
			what += ". Failing: " + strings.Join(failing, "; ")
		}
		r.warn(g, node, reason, what)
	}
	switch step.Transition {
	case gate.Released:
		r.Metrics.GateReleaseDuration.WithLabelValues(g.Name).Observe(step.Took.Seconds())
	case gate.Stuck:
		r.Metrics.GateTimeouts.WithLabelValues(g.Name).Inc()
		warn("NodeStuck", fmt.Sprintf("has held node %s for over %s", node.Name, g.Timeout))
	case gate.GaveUp:
		r.Metrics.GateTimeouts.WithLabelValues(g.Name).Inc()
		warn("NodeReleasedUnprepared", fmt.Sprintf("released node %s after %s, though it is not prepared", node.Name, g.Timeout))
	case gate.Freed:
		if !results.Pass() {
			warn("NodeReleasedUnprepared", fmt.Sprintf("lost its hold on node %s, because somebody else removed the taint", node.Name))
		}
	case gate.Retainted:
		warn("NodeRetainted", "tainted running node "+node.Name)
	}
	if step.Clears || step.Transition == gate.Freed {
		r.allowance.release(g, node.Name)
	}
}

func (r *nodeReconciler) warn(g *gate.Gate, node *corev1.Node, reason, what string) {
	note := fmt.Sprintf("Gate %s %s", g.Name, what)
	r.Event(node, corev1.EventTypeWarning, reason, "Gate", note)
	r.Events.Eventf(g.NodeGate, node, corev1.EventTypeWarning, reason, "Gate", "%s", reconciler.CutNote(note))
}
