package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/test/sandbox"
)

const (
	retiredKey = "example.com/retired"
	rigLabel   = "example.com/rig"
	rigApp     = "web"
)

// moveRig is a namespace with one workload, and two nodes of its own. Its pods start on the old node, and each later
// one stays unready until the test lets it through. So a test stops a move where it likes.
type moveRig struct {
	t          *testing.T
	namespace  string
	old, spare *corev1.Node
	deployment *appsv1.Deployment
	relocation *v1alpha1.Relocation
	// first are the pods as they were before any move.
	first []corev1.Pod

	mu          sync.Mutex
	created     int
	fewestReady int
}

func newMoveRig(t *testing.T) *moveRig {
	t.Helper()
	r := &moveRig{t: t, namespace: newNamespace(t)}
	r.old = newNode(r.namespace+"-old", withNodeLabel(rigLabel, r.namespace))
	r.spare = newNode(r.namespace+"-spare", withNodeLabel(rigLabel, "none"))
	addNodes(t, r.old, r.spare)
	return r
}

func (r *moveRig) podOptions(options ...podOption) []podOption {
	return append(options, withNodeSelector(map[string]string{rigLabel: r.namespace}), withAnnotation(sandbox.HoldAnnotation, "true"))
}

func (r *moveRig) withDeployment(replicas int32, changes ...func(*appsv1.Deployment)) *moveRig {
	r.t.Helper()
	r.deployment = newDeployment(r.namespace, rigApp, replicas, r.podOptions()...)
	for _, change := range changes {
		change(r.deployment)
	}
	create(r.t, r.deployment)
	return r.running(int(replicas))
}

func (r *moveRig) withStatefulSet(replicas int32) *moveRig {
	r.t.Helper()
	create(r.t, &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: rigApp}, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: selectApp(rigApp), Template: newTemplate(rigApp, r.podOptions()...),
		PodManagementPolicy: appsv1.ParallelPodManagement,
	}})
	return r.running(int(replicas))
}

// withBudget waits until the budget has counted the pods.
func (r *moveRig) withBudget(minAvailable, maxUnavailable *intstr.IntOrString) *policyv1.PodDisruptionBudget {
	r.t.Helper()
	budget := create(r.t, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: rigApp},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selectApp(rigApp), MinAvailable: minAvailable, MaxUnavailable: maxUnavailable},
	})
	eventually(r.t, "the budget's status", func() error {
		return errors.Join(refresh(budget), expect("healthy pods", int(budget.Status.CurrentHealthy), len(r.first)))
	})
	return budget
}

// withQuota limits the number of pods, and waits until those that run are counted.
func (r *moveRig) withQuota(pods int64) *moveRig {
	r.t.Helper()
	quota := create(r.t, &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: rigApp},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(pods, resource.DecimalSI)}},
	})
	eventually(r.t, "the quota's status", func() error {
		return errors.Join(refresh(quota), expect("pods", int(quota.Status.Used.Pods().Value()), len(r.first)))
	})
	return r
}

// running waits for the first pods, opens the spare node, and begins to count.
func (r *moveRig) running(replicas int) *moveRig {
	r.t.Helper()
	for _, pod := range waitPods(r.t, r.namespace, rigApp, replicas, func(*corev1.Pod) error { return nil }) {
		r.letThrough(&pod)
	}
	r.first = waitPods(r.t, r.namespace, rigApp, replicas, podReady)
	update(r.t, r.spare, func() { r.spare.Labels[rigLabel] = r.namespace })

	var pods corev1.PodList
	must(r.t, env.client.List(r.t.Context(), &pods, client.InNamespace(r.namespace)))
	changes, err := env.clientset.CoreV1().Pods(r.namespace).Watch(r.t.Context(), metav1.ListOptions{ResourceVersion: pods.ResourceVersion})
	must(r.t, err)
	ready := map[types.UID]bool{}
	for i := range r.first {
		ready[r.first[i].UID] = true
	}
	r.fewestReady = replicas
	go func() {
		for change := range changes.ResultChan() {
			pod, ok := change.Object.(*corev1.Pod)
			if !ok || pod.Labels[appLabel] != rigApp {
				continue
			}
			if delete(ready, pod.UID); change.Type != watch.Deleted && pod.DeletionTimestamp == nil && podReady(pod) == nil {
				ready[pod.UID] = true
			}
			r.mu.Lock()
			if r.fewestReady = min(r.fewestReady, len(ready)); change.Type == watch.Added {
				r.created++
			}
			r.mu.Unlock()
		}
	}()
	return r
}

// wantHistory checks how many pods were created since the first ones, and how few were Ready at the worst moment.
func (r *moveRig) wantHistory(created, fewestReady int) {
	r.t.Helper()
	eventually(r.t, "the watch on the pods", func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		return errors.Join(expect("pods created", r.created, created), expect("fewest Ready pods", r.fewestReady, fewestReady))
	})
}

func (r *moveRig) newRelocation(changes ...func(*v1alpha1.RelocationSpec)) *v1alpha1.Relocation {
	r.t.Helper()
	relocation := &v1alpha1.Relocation{ObjectMeta: metav1.ObjectMeta{Name: uniqueName(r.namespace)}, Spec: v1alpha1.RelocationSpec{
		NodeSelector:      &metav1.LabelSelector{MatchLabels: map[string]string{rigLabel: r.namespace}},
		NamespaceSelector: selectNamespace(r.namespace),
		When:              v1alpha1.RelocationCauses{Taints: []v1alpha1.GuardedTaint{{Key: retiredKey}}},
	}}
	for _, change := range changes {
		change(&relocation.Spec)
	}
	return create(r.t, relocation)
}

// retire taints the old node, and creates a Relocation for that.
func (r *moveRig) retire(changes ...func(*v1alpha1.RelocationSpec)) *moveRig {
	r.t.Helper()
	taintNode(r.t, r.old, retiredKey+":NoSchedule")
	r.relocation = r.newRelocation(changes...)
	return r
}

func (r *moveRig) pods(match func(*corev1.Pod) bool) (pods []corev1.Pod, err error) {
	var list corev1.PodList
	err = env.client.List(context.Background(), &list, client.InNamespace(r.namespace), client.MatchingLabels{appLabel: rigApp})
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil || !match(&pod) }), err
}

func (r *moveRig) waitCount(what string, count int, match func(*corev1.Pod) bool) (pods []corev1.Pod) {
	r.t.Helper()
	eventually(r.t, what, func() (err error) {
		pods, err = r.pods(match)
		return errors.Join(err, expect(what, len(pods), count))
	})
	return pods
}

// held waits until so many new pods run, unready.
func (r *moveRig) held(count int) []corev1.Pod {
	r.t.Helper()
	return r.waitCount("new pods that are held", count, func(pod *corev1.Pod) bool {
		return pod.Annotations[sandbox.HoldAnnotation] != "" && pod.Status.Phase == corev1.PodRunning
	})
}

func (r *moveRig) released(count int) []corev1.Pod {
	r.t.Helper()
	return r.waitCount("released pods", count, func(pod *corev1.Pod) bool { return pod.Annotations[v1alpha1.RelocatingAnnotation] != "" })
}

func (r *moveRig) letThrough(pod *corev1.Pod) {
	r.t.Helper()
	r.annotate(pod, sandbox.HoldAnnotation, "null")
}

func (r *moveRig) annotate(pod *corev1.Pod, key, valueJSON string) {
	r.t.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, key, valueJSON)
	must(r.t, env.client.Patch(r.t.Context(), pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch)))
}

// replaceOne lets the one held pod become Ready.
func (r *moveRig) replaceOne() *corev1.Pod {
	r.t.Helper()
	pod := &r.held(1)[0]
	r.letThrough(pod)
	return pod
}

// waitStatus waits for a status of the Relocation's current generation.
func (r *moveRig) waitStatus(what string, check func(*v1alpha1.RelocationStatus) error) {
	r.t.Helper()
	eventually(r.t, what, func() error {
		if err := refresh(r.relocation); err != nil {
			return err
		}
		status := &r.relocation.Status
		if len(status.Conditions) == 0 || status.Conditions[0].ObservedGeneration != r.relocation.Generation {
			return errors.New("the status is not up to date")
		}
		if err := check(status); err != nil {
			return fmt.Errorf("%w in %s", err, asJSON(r.t, status))
		}
		return nil
	})
}

func (r *moveRig) waitSettled(moved int32) {
	r.t.Helper()
	r.waitStatus("the Relocation to settle", func(s *v1alpha1.RelocationStatus) error {
		return errors.Join(expect("Settled", meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionSettled), true),
			expect("moved", s.Moved, moved), expect("in flight", len(s.Moves), 0))
	})
}

// waitStuck waits until nothing is in flight, and the first stuck pod has the type and the text.
func (r *moveRig) waitStuck(kind v1alpha1.StuckType, text string) {
	r.t.Helper()
	r.waitStatus("a stuck pod", func(s *v1alpha1.RelocationStatus) error {
		if s.InFlight > 0 || len(s.Stuck) == 0 || s.Stuck[0].Type != kind || !strings.Contains(s.Stuck[0].Message, text) {
			return fmt.Errorf("want %s with %q", kind, text)
		}
		return expect("Settled", meta.IsStatusConditionFalse(s.Conditions, v1alpha1.ConditionSettled), true)
	})
}

// wantMoved checks that all replicas are Ready on the spare node, and that there is no other pod.
func (r *moveRig) wantMoved(replicas int) {
	r.t.Helper()
	waitPods(r.t, r.namespace, rigApp, replicas, func(pod *corev1.Pod) error {
		return errors.Join(podReady(pod), expect("node", pod.Spec.NodeName, r.spare.Name))
	})
}

// wantUndone checks that the first pods are the only ones, with the labels and owners that they had.
func (r *moveRig) wantUndone() {
	r.t.Helper()
	waitPods(r.t, r.namespace, rigApp, len(r.first), func(pod *corev1.Pod) error {
		i := slices.IndexFunc(r.first, func(first corev1.Pod) bool { return first.UID == pod.UID })
		if i < 0 {
			return fmt.Errorf("%s is new", pod.Name)
		}
		return errors.Join(expect("the record", pod.Annotations[v1alpha1.RelocatingAnnotation], ""),
			expect("labels", asJSON(r.t, pod.Labels), asJSON(r.t, r.first[i].Labels)),
			expect("owners", asJSON(r.t, pod.OwnerReferences), asJSON(r.t, r.first[i].OwnerReferences)))
	})
}

func (r *moveRig) waitWorkloadEvent(reason, text string) {
	r.t.Helper()
	eventually(r.t, "the event "+reason, func() error {
		var list eventsv1.EventList
		must(r.t, env.client.List(r.t.Context(), &list, client.InNamespace(r.namespace)))
		var notes []string
		for _, e := range list.Items {
			if e.Regarding.Name == rigApp && e.Reason == reason && strings.Contains(e.Note, text) {
				return nil
			}
			notes = append(notes, e.Note)
		}
		return fmt.Errorf("none has %q: %q", text, notes)
	})
}

func (r *moveRig) evict(pod *corev1.Pod) {
	r.t.Helper()
	must(r.t, env.clientset.CoreV1().Pods(r.namespace).EvictV1(r.t.Context(), &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: pod.Name},
	}))
}

func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// inRigs runs each case in a rig of its own. They mostly wait, so all run at once, however few cores there are.
func inRigs(t *testing.T, cases map[string]func(*testing.T, *moveRig)) {
	var group sync.WaitGroup
	for name, run := range cases {
		group.Go(func() { t.Run(name, func(t *testing.T) { run(t, newMoveRig(t)) }) })
	}
	group.Wait()
}
