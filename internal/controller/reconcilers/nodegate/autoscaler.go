package nodegate

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/controller/tolerations/tolerationpatch"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/schedule"
)

const (
	delayedIndex = "delayed"
	// delayWriters lets a burst of pods get their delays before the provisional ones run out.
	delayWriters = 16
)

// autoscalerHoldReconciler asks cluster-autoscaler to add no node for the Pending pods that warming nodes will take.
// The pods compete for the same room, so it handles them all in one reconciliation.
type autoscalerHoldReconciler struct {
	reconciler.Env
	pace writePace
}

func (r *autoscalerHoldReconciler) register(mgr manager.Manager) error {
	if err := r.Cache.Pods().Index(delayedIndex, isDelayed); err != nil {
		return err
	}
	one := func(context.Context) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: "all"}}}
	}
	either := func(pod *cache.Pod) bool { return pod.IsWaiting() || isDelayed(pod) }
	return builder.ControllerManagedBy(mgr).Named("autoscaler-hold").
		WithOptions(controller.Options{RateLimiter: reconciler.RetryLimiter()}).
		Watches(&corev1.Node{}, reconciler.Batched(one)).
		Watches(&corev1.Pod{}, reconciler.Batched(one), builder.WithPredicates(reconciler.PodsThat(either))).
		WatchesRawSource(r.OnCacheChange(one)).
		Complete(r)
}

// hasManagedAnnotation reports whether Tollgate has given a pod or a node one of the autoscaler's annotations.
func hasManagedAnnotation(object client.Object) bool {
	_, noted := object.GetAnnotations()[v1alpha1.AutoscalerHoldAnnotation]
	return noted
}

// isDelayed reports whether a pod has a delay that is Tollgate's to renew or take back. The provisional one of
// a pod that found a node runs out by itself, which saves a write to every new pod.
func isDelayed(pod *cache.Pod) bool {
	return hasManagedAnnotation(pod) && (pod.IsWaiting() || !gate.IsProvisional(pod.GetAnnotations()))
}

func (r *autoscalerHoldReconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	wanted, err := r.wanted(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	// Remove delays first, so that no more pods are delayed than the nodes have room for.
	var unwanted []podDelay
	for _, pod := range r.Cache.Pods().Indexed(delayedIndex) {
		if wanted[pod.UID].pod == nil {
			unwanted = append(unwanted, podDelay{pod: pod.Expand()})
		}
	}
	var retry time.Duration
	for _, delays := range [][]podDelay{unwanted, slices.Collect(maps.Values(wanted))} {
		pauses := make([]time.Duration, len(delays))
		workqueue.ParallelizeUntil(ctx, delayWriters, len(delays), func(i int) { pauses[i] = r.annotate(ctx, delays[i]) })
		for _, pause := range pauses {
			retry = sooner(retry, pause)
		}
	}
	return reconcile.Result{RequeueAfter: retry}, nil
}

// podDelay is the delay that a pod should have. Zero is none.
type podDelay struct {
	pod   *corev1.Pod
	delay time.Duration
}

func (r *autoscalerHoldReconciler) wanted(ctx context.Context) (map[types.UID]podDelay, error) {
	gates := r.Cache.Gates()
	if !slices.ContainsFunc(gates, func(g *gate.Gate) bool { return g.Spec.HoldAutoscaler }) {
		return nil, nil
	}
	nodes, err := r.Cache.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	var warming []gate.Warming
	isWarming := map[string]bool{}
	for i, node := range nodes {
		if w, ok := gate.Warm(node, gates, r.Clock.Now()); ok {
			warming, nodes[i], isWarming[node.Name] = append(warming, w), w.Node, true
		}
	}
	if len(warming) == 0 {
		return nil, nil
	}
	daemonSets, err := r.Cache.DaemonSets(ctx)
	if err != nil {
		return nil, err
	}
	all := r.Cache.Pods().In(corev1.NamespaceAll)
	var pending []*corev1.Pod
	for _, pod := range cache.ExpandAll(slices.DeleteFunc(slices.Clone(all), func(pod *cache.Pod) bool { return !pod.IsWaiting() })) {
		pending = append(pending, pod)
	}
	if len(pending) == 0 {
		return nil, nil
	}
	// Sort as the scheduler does. Within a priority, pods that have a delay come first, so that they keep it.
	rank := func(pod *corev1.Pod) int {
		if hasManagedAnnotation(pod) && !gate.IsProvisional(pod.Annotations) {
			return 0
		}
		return 1
	}
	slices.SortFunc(pending, func(a, b *corev1.Pod) int {
		return cmp.Or(
			cmp.Compare(corehelpers.PodPriority(b), corehelpers.PodPriority(a)),
			cmp.Compare(rank(a), rank(b)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(a.UID, b.UID),
		)
	})
	waiting := make([]*cluster.Pod, len(pending))
	solitary := true
	for i, pod := range pending {
		waiting[i] = cluster.NewPod(pod)
		solitary = solitary && schedule.IsSolitary(waiting[i].Template)
	}

	snapshot := &cluster.Snapshot{Nodes: nodes}
	matter := slices.DeleteFunc(all, func(pod *cache.Pod) bool {
		mattersElsewhere := pod.Node() != "" && (pod.HasAntiAffinity() || !solitary)
		return !isWarming[pod.Node()] && !mattersElsewhere
	})
	for _, pod := range cache.ExpandAll(matter) {
		snapshot.Pods = append(snapshot.Pods, cluster.NewPod(pod))
	}
	delays := gate.Delays(schedule.NewState(snapshot, r.Cache.Policies().Settings().Rules), warming, daemonSets, waiting)
	wanted := map[types.UID]podDelay{}
	for i, pod := range pending {
		if delay, ok := delays[waiting[i]]; ok {
			wanted[pod.UID] = podDelay{pod, delay}
		}
	}
	return wanted, nil
}

// annotate returns how soon to try again, or zero.
func (r *autoscalerHoldReconciler) annotate(ctx context.Context, d podDelay) time.Duration {
	pod, annotations := d.pod, map[string]string{}
	maps.Copy(annotations, pod.Annotations)
	if d.delay == 0 {
		gate.RemoveManagedAnnotation(annotations, gate.PodScaleUpDelay)
	} else {
		gate.SetManagedAnnotation(annotations, gate.PodScaleUpDelay, d.delay.String())
	}
	if maps.Equal(annotations, pod.Annotations) {
		return 0
	}
	if pause := r.pace.pause(pod.UID, r.Clock.Now()); pause > 0 {
		return pause
	}
	patch := newLockedPatch(pod, annotations, nil)
	changing := append([]string{gate.PodScaleUpDelay, v1alpha1.AutoscalerHoldAnnotation}, r.IgnoredAnnotations...)
	err := tolerationpatch.Rehearse(ctx, r.Client, r.Live, client.ObjectKeyFromObject(pod), patch, changing...)
	if err == nil {
		err = patchCached(ctx, r.Client, pod, patch)
	}
	if err != nil && !isRefusal(err) {
		return 0
	}
	const reason, action = "ScaleUpDelayNotUpdated", "HoldAutoscaler"
	if contested := r.pace.note(pod.UID, err, r.Clock.Now()); contested {
		r.Event(pod, corev1.EventTypeWarning, reason, action,
			"The annotation "+gate.PodScaleUpDelay+" keeps changing, so Tollgate slows down.")
	} else if err != nil {
		r.Event(pod, corev1.EventTypeWarning, reason, action, "Could not update the annotation "+gate.PodScaleUpDelay+": "+err.Error())
	}
	return r.pace.pause(pod.UID, r.Clock.Now())
}
