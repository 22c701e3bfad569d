package relocation

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/relocation"
)

type recordingQueue struct {
	queue
	delay time.Duration
}

func (q *recordingQueue) AddAfter(_ reconcile.Request, delay time.Duration) { q.delay = delay }

func TestWhichChangesAreWorthAPass(t *testing.T) {
	const never, soon, later = 0, time.Second, 50 * time.Second
	cordon := relocation.New(coretest.YAML[*v1alpha1.Relocation](`spec: {when: {taints: [{key: node.kubernetes.io/unschedulable}]}}`))
	settled := interest{relocations: []*relocation.Relocation{cordon}, nodes: sets.New("watched")}
	moving := interest{relocations: settled.relocations, nodes: settled.nodes, namespaces: sets.New("shop"), unsettled: true}
	pod := func(old, now string) func(*waker) {
		return func(w *waker) {
			w.podChanged(cache.Compact(coretest.YAML[*corev1.Pod](old)), cache.Compact(coretest.YAML[*corev1.Pod](now)))
		}
	}
	node := func(now string) func(*waker) {
		return func(w *waker) { w.nodeChanged(&corev1.Node{}, coretest.YAML[*corev1.Node](now)) }
	}
	const onWatched = `spec: {nodeName: watched}`
	for name, test := range map[string]struct {
		change                   func(*waker)
		without, settled, moving time.Duration
	}{
		"a pod is bound elsewhere":         {pod(`{}`, `spec: {nodeName: other}`), never, never, later},
		"a pod is bound to a watched node": {pod(`{}`, onWatched), never, later, later},
		"the status of a pod there":        {pod(onWatched, onWatched+"\nstatus: {phase: Running}"), never, never, later},
		"a pod beside a moving one":        {pod(`{}`, `metadata: {namespace: shop}`), never, never, soon},
		"a released pod":                   {pod(`{}`, `metadata: {annotations: {tollgate.dev/relocating: x}}`), soon, soon, soon},
		"a heartbeat":                      {node(`status: {conditions: [{type: Ready}]}`), never, never, later},
		"another taint":                    {node(`spec: {taints: [{key: other, effect: NoSchedule}]}`), never, never, later},
		"a cordon":                         {node(`spec: {unschedulable: true}`), never, soon, soon},
		"a budget beside a moving pod":     {func(w *waker) { w.roomChanged("shop") }, never, never, soon},
		"a policy":                         {(*waker).placementChanged, never, soon, soon},
	} {
		var got [3]time.Duration
		for i, state := range []interest{{}, settled, moving} {
			w, recorder := &waker{}, &recordingQueue{}
			w.queue.Store(new(queue(recorder)))
			w.interest.Store(&state)
			w.cost.Store(int64(time.Second))
			test.change(w)
			got[i] = recorder.delay
		}
		if want := [3]time.Duration{test.without, test.settled, test.moving}; got != want {
			t.Errorf("%s: without a Relocation, settled and moving, the pass comes after %v, want %v", name, got, want)
		}
	}
}
