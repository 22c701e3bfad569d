package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/test/oldpool"
)

// moveWatch checks a Relocation's promises after every write to a namespace's pods, in the order in which they were stored.
type moveWatch struct {
	workloads map[string]oldpool.Workload
	// original holds the pods from before the first move.
	original map[types.UID]*corev1.Pod

	mu sync.Mutex
	// pods includes those that are being deleted.
	pods   map[types.UID]*corev1.Pod
	moves  map[string]v1alpha1.MoveMethod
	peak   int
	faults []string
}

// watchMoves waits until the workloads are Ready, and watches from there.
func watchMoves(t *testing.T, namespace string, workloads []oldpool.Workload) *moveWatch {
	t.Helper()
	w := &moveWatch{workloads: map[string]oldpool.Workload{}, moves: map[string]v1alpha1.MoveMethod{}}
	for _, workload := range workloads {
		w.workloads[workload.Name] = workload
	}
	api := env.clientset.CoreV1().Pods(namespace)
	var version string
	eventually(t, "the workloads to be Ready", func() error {
		list, err := api.List(t.Context(), metav1.ListOptions{})
		must(t, err)
		version, w.original, w.pods = list.ResourceVersion, map[types.UID]*corev1.Pod{}, map[types.UID]*corev1.Pod{}
		for _, pod := range list.Items {
			w.original[pod.UID], w.pods[pod.UID] = &pod, &pod
		}
		return w.atRest()
	})
	// The API server ends a watch that falls behind. This one goes on where that ended, and so misses nothing.
	changes, err := watchtools.NewRetryWatcherWithContext(t.Context(), version, &cache.ListWatch{WatchFuncWithContext: api.Watch})
	must(t, err)
	go func() {
		for event := range changes.ResultChan() {
			w.observe(event)
		}
	}()
	return w
}

// expected says, by name, what should become of the original pods.
func (w *moveWatch) expected() (map[string]v1alpha1.MoveMethod, map[string]v1alpha1.StuckType) {
	moves, stuck := map[string]v1alpha1.MoveMethod{}, map[string]v1alpha1.StuckType{}
	for _, pod := range w.original {
		if workload := w.workloads[pod.Labels[appLabel]]; workload.Method != "" {
			moves[pod.Name] = workload.Method
		} else if workload.Stuck != "" {
			stuck[pod.Name] = workload.Stuck
		}
	}
	return moves, stuck
}

func (w *moveWatch) observe(event watch.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	pod, ok := event.Object.(*corev1.Pod)
	if !ok {
		w.fault("the watch failed: %v", event.Object)
		return
	}
	before, gone := w.pods[pod.UID], event.Type == watch.Deleted
	if w.pods[pod.UID] = pod; gone {
		delete(w.pods, pod.UID)
	}
	leaving := gone || pod.DeletionTimestamp != nil
	switch {
	case w.original[pod.UID] == nil:
		if leaving || hasMoveRecord(pod) || strings.HasPrefix(pod.Spec.NodeName, "old-") {
			w.fault("the new pod %s was moved again, deleted, or put on the old pool", pod.Name)
		}
	case hasMoveRecord(pod):
		w.moves[pod.Name] = v1alpha1.StartFirst
	case hasMoveRecord(before):
		w.fault("the move of %s was undone", pod.Name)
	case leaving:
		w.moves[pod.Name] = v1alpha1.EvictFirst
	}
	if gone && !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == "EvictionByEvictionAPI" }) {
		w.fault("%s went without the Eviction API", pod.Name)
	}
	w.checkCounts()
}

// checkCounts asks as much of a workload as any budget of its own does, or more.
func (w *moveWatch) checkCounts() {
	ready, inFlight, shardsDown := map[string]int{}, 0, 0
	for _, pod := range w.pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if podReady(pod) == nil {
			ready[pod.Labels[appLabel]]++
		}
		if hasMoveRecord(pod) {
			inFlight++
		}
	}
	for name, workload := range w.workloads {
		down := max(workload.Replicas-ready[name], 0)
		if down > 1 || down == 1 && workload.Method != v1alpha1.EvictFirst {
			w.fault("%s had %d of %d pods Ready", name, ready[name], workload.Replicas)
		}
		if inFlight += down; workload.SharesBudget {
			shardsDown += down
		}
	}
	if shardsDown > 1 {
		w.fault("%d pods were down under a budget that allows 1", shardsDown)
	}
	w.peak = max(w.peak, inFlight)
}

func (w *moveWatch) fault(format string, args ...any) {
	if message := fmt.Sprintf(format, args...); !slices.Contains(w.faults, message) {
		w.faults = append(w.faults, message)
	}
}

func hasMoveRecord(pod *corev1.Pod) bool { return pod.Annotations[v1alpha1.RelocatingAnnotation] != "" }

// begun counts the pods that have been released or evicted.
func (w *moveWatch) begun() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.moves)
}

// waitBegun looks more often than eventually does, so that a kill comes close after the write that it waited for.
func (w *moveWatch) waitBegun(t *testing.T, count int) {
	t.Helper()
	for deadline := time.Now().Add(patience); w.begun() < count; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.finish(t)
			t.Fatalf("%d moves began, want %d\n%s", w.begun(), count, kubectl(t, "", "get", "relocations", "-o=yaml").stdout)
		}
	}
}

func (w *moveWatch) releasedWorkloads() (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, pod := range w.pods {
		if hasMoveRecord(pod) {
			names = append(names, pod.Labels[appLabel])
		}
	}
	return names
}

// atRest is nil if each workload has just its replicas, all Ready and all its controller's.
func (w *moveWatch) atRest() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	count := map[string]int{}
	for _, pod := range w.pods {
		count[pod.Labels[appLabel]]++
		owner := metav1.GetControllerOf(pod)
		ofReplicaSet, hashed := owner != nil && owner.Kind == "ReplicaSet", pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != ""
		if hasMoveRecord(pod) || pod.DeletionTimestamp != nil || ofReplicaSet != hashed {
			return errors.New(pod.Name + " is a stray")
		}
		if err := podReady(pod); err != nil {
			return err
		}
	}
	for name, workload := range w.workloads {
		if count[name] != workload.Replicas {
			return fmt.Errorf("%s has %d pods, want %d", name, count[name], workload.Replicas)
		}
	}
	return nil
}

// finish reports the promises that were broken. It returns each pod's method, and the most moves that were seen at once.
func (w *moveWatch) finish(t *testing.T) (map[string]v1alpha1.MoveMethod, int) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, fault := range w.faults {
		t.Error(fault)
	}
	return maps.Clone(w.moves), w.peak
}
