package relocation

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/core/relocation"
)

// interest says which changes matter. The zero value is for a cluster without Relocations.
type interest struct {
	relocations []*relocation.Relocation
	// nodes are those that pods may have to leave, and namespaces those with a move in flight.
	nodes, namespaces sets.Set[string]
	// unsettled is set while a pod remains, which any change might let move.
	unsettled bool
}

// waker decides whether a change is worth a pass, and how soon.
type waker struct {
	queue    atomic.Pointer[queue]
	interest atomic.Pointer[interest]
	// cost is how long the latest pass took to read and plan.
	cost atomic.Int64
}

// soon is for what a move or a person waits for. It leaves half of the time to the webhook.
func (w *waker) soon() { w.after(max(time.Duration(w.cost.Load()), 20*time.Millisecond)) }

// later is for a cluster's constant churn, which gets 2% of the time.
func (w *waker) later() { w.after(max(50*time.Duration(w.cost.Load()), 500*time.Millisecond)) }

func (w *waker) after(delay time.Duration) {
	if q := w.queue.Load(); q != nil {
		(*q).AddAfter(reconcile.Request{}, delay)
	}
}

// roomChanged is for what bears on whether a pod can move, and not on whether it has to.
func (w *waker) roomChanged(namespace string) {
	if namespace == everything || w.interest.Load().unsettled {
		w.sourceChanged(namespace)
	}
}

func (w *waker) sourceChanged(namespace string) {
	if namespace == everything {
		w.soon()
	} else {
		w.changedIn(namespace)
	}
}

func (w *waker) changedIn(namespace string) {
	switch i := w.interest.Load(); {
	case i.namespaces.Has(namespace):
		w.soon()
	case i.unsettled || len(i.nodes) > 0:
		w.later()
	}
}

func (w *waker) placementChanged() {
	if i := w.interest.Load(); i.unsettled || len(i.nodes) > 0 {
		w.soon()
	}
}

// namespaceChanged ignores one that comes or goes, which has no pods.
func (w *waker) namespaceChanged(old, now *corev1.Namespace) {
	if old != nil && (!maps.Equal(old.Labels, now.Labels) || !maps.Equal(old.Annotations, now.Annotations)) {
		w.placementChanged()
	}
}

func (w *waker) podChanged(old, now *cache.Pod) {
	i := w.interest.Load()
	switch {
	case i.namespaces.Has(now.Namespace) || hasRecord(now) && now.IsActive():
		w.soon()
	case i.unsettled:
		w.later()
	case !i.nodes.Has(now.Node()):
	case old == nil, old.Node() != now.Node(), old.IsActive() != now.IsActive(),
		!maps.Equal(old.GetLabels(), now.GetLabels()):
		w.later()
	}
}

func (w *waker) nodeChanged(old, now *corev1.Node) {
	i := w.interest.Load()
	same := old != nil && placesAlike(old, now)
	switch {
	case !same && (watched(i.relocations, now) || old != nil && watched(i.relocations, old)):
		w.soon()
	case i.unsettled:
		w.later()
	}
}

func placesAlike(a, b *corev1.Node) bool {
	return a.Spec.Unschedulable == b.Spec.Unschedulable && maps.Equal(a.Labels, b.Labels) &&
		slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value })
}

func watched(relocations []*relocation.Relocation, node *corev1.Node) bool {
	return slices.ContainsFunc(relocations, func(r *relocation.Relocation) bool { return r.Watches(node) })
}
