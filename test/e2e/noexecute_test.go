package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/tolerations/protect"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/test/sandbox"
)

// evictingFamily returns a prefix of keys that nothing else uses, and the pattern that covers it.
func evictingFamily() (prefix, pattern string) {
	prefix = uniqueName("evict") + ".example.com/"
	return prefix, prefix + "*:NoExecute"
}

// evictWith writes a NoExecute taint, in place of the node's others.
func evictWith(ctx context.Context, api client.Client, node, key string, options ...client.PatchOption) error {
	patch := fmt.Appendf(nil, `{"spec":{"taints":[{"key":%q,"effect":"NoExecute"}]}}`, key)
	return api.Patch(ctx, newNode(node), client.RawPatch(types.MergePatchType, patch), options...)
}

func runPod(t testing.TB, namespace, name string, options ...podOption) *corev1.Pod {
	t.Helper()
	pod := create(t, newPod(namespace, name, options...))
	waitPod(t, pod, podReady)
	return pod
}

func wantRunning(t testing.TB, pod *corev1.Pod) {
	t.Helper()
	wantSurvivors(t, pod.Namespace, map[string]types.UID{pod.Name: pod.UID})
}

// churnPods creates and deletes pods until stop, which returns how many lived out their time. It
// fails the test if anything else deletes one.
func churnPods(t testing.TB, namespace string, options ...podOption) (stop func() int) {
	var stopped atomic.Bool
	var group sync.WaitGroup
	var lived int
	group.Go(func() {
		var pods []*corev1.Pod
		for tick := time.Tick(100 * time.Millisecond); !stopped.Load(); <-tick {
			pod := newPod(namespace, uniqueName("churn"), options...)
			if err := env.client.Create(context.Background(), pod); err != nil {
				t.Errorf("creating %s: %v", pod.Name, err)
				return
			}
			if pods = append(pods, pod); len(pods) > 8 {
				pod, pods = pods[0], pods[1:]
				if err := refresh(pod); err != nil || pod.DeletionTimestamp != nil {
					t.Errorf("%s was evicted (%v)", pod.Name, err)
				}
				remove(t, pod)
				lived++
			}
		}
	})
	stop = func() int {
		stopped.Store(true)
		group.Wait()
		return lived
	}
	t.Cleanup(func() { stop() })
	return stop
}

func TestNoExecuteKeysNeverSeenEvictNoCoveredPod(t *testing.T) {
	namespace, node := newNamespace(t), newNode("crowded", withAllocatable(corev1.ResourcePods, "200"))
	family, pattern := evictingFamily()
	addNodes(t, node)
	policyFor(t, namespace, "covered", `{daemonSets: true, podSelector: {matchLabels: {covered: policy}},
		tolerations: [{key: "`+family+`*", operator: Exists, effect: NoExecute}]}`)
	sizes := map[string]int{}
	for by, cover := range map[string]podOption{
		"pattern":    tolerating(pattern),
		"policy":     withLabel("covered", "policy"),
		"annotation": withAnnotation(v1alpha1.TolerationsAnnotation, pattern),
	} {
		sizes["web-"+by], sizes["db-"+by], sizes["agent-"+by] = 26, 7, 1
		create(t, newDeployment(namespace, "web-"+by, 26, cover))
		create(t, newDaemonSet(namespace, "agent-"+by, cover))
		create(t, &appsv1.StatefulSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "db-" + by},
			Spec: appsv1.StatefulSetSpec{
				Replicas: new(int32(7)), PodManagementPolicy: appsv1.ParallelPodManagement,
				Selector: selectApp("db-" + by), Template: newTemplate("db-"+by, cover),
			},
		})
	}
	for app, size := range sizes {
		waitPods(t, namespace, app, size, podReady)
	}
	covered := podUIDs(t, client.InNamespace(namespace))
	stopChurn := churnPods(t, namespace, tolerating(pattern))

	var earlier string
	var took []time.Duration
	for round := range 20 {
		control := runPod(t, namespace, fmt.Sprint("control-", round), tolerating(earlier))
		next := fmt.Sprint(family, round, ":NoExecute")
		start := time.Now()
		taintNode(t, node, next)
		took = append(took, time.Since(start).Round(time.Millisecond))
		waitGone(t, control)
		if wantSurvivors(t, namespace, covered); t.Failed() {
			t.Fatalf("stopping at %s", next)
		}
		earlier += " " + next
	}
	churned := stopChurn()
	for app, size := range sizes {
		waitPods(t, namespace, app, size, podReady)
	}
	wantSurvivors(t, namespace, covered)
	slices.Sort(took)
	t.Logf("with %d covered pods and %d churned, a node write took %s to %s, median %s", len(covered), churned, took[0],
		took[len(took)-1], took[len(took)/2])
}

func TestNoExecuteSparesAPodThatALaterPolicyCovers(t *testing.T) {
	namespace, key := newNamespace(t), uniqueName("later")
	addNodes(t, newNode("worker"))
	covered, control := runPod(t, namespace, "covered"), runPod(t, namespace, "control")
	policyFor(t, namespace, "later", `{podSelector: {matchLabels: {app: covered}}, tolerations: [{key: `+key+`, operator: Exists}]}`)
	must(t, evictWith(t.Context(), env.client, "worker", key))
	waitGone(t, control)
	wantRunning(t, covered)
}

func TestNoExecuteEvictsAtATimedPatternsTime(t *testing.T) {
	namespace := newNamespace(t)
	family, pattern := evictingFamily()
	addNodes(t, newNode("worker"))
	timed := runPod(t, namespace, "timed", tolerating(pattern+":3"))
	start := time.Now()
	must(t, evictWith(t.Context(), env.client, "worker", family+"a"))
	waitGone(t, timed)
	if stayed := time.Since(start); stayed < 3*time.Second {
		t.Errorf("it stayed for %s, want 3s", stayed)
	}
}

func TestNoExecuteDryRunHasNoSideEffects(t *testing.T) {
	namespace := newNamespace(t)
	family, pattern := evictingFamily()
	addNodes(t, newNode("worker"))
	pod, ds := runPod(t, namespace, "covered", tolerating(pattern)), create(t, newDaemonSet(namespace, "agent", tolerating(pattern)))
	waitRolledOut(t, ds, 1)

	must(t, evictWith(t.Context(), env.client, "worker", family+"rehearsed", client.DryRunAll))
	// Whatever the dry run had set off would be done by the time a later key has got everywhere.
	must(t, evictWith(t.Context(), env.client, "worker", family+"real"))
	waitTemplate(t, ds, family+"real", true)
	memory := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: wildcard.KeysConfigMap}}
	for _, object := range []client.Object{pod, ds, memory} {
		must(t, refresh(object))
		if text := asJSON(t, object); strings.Contains(text, family+"rehearsed") || !strings.Contains(text, family+"real") {
			t.Errorf("%s should have the real key alone: %s", describe(object), text)
		}
	}
}

// breakPodPatches keeps Tollgate from changing the pods of a namespace, until mend.
func breakPodPatches(t testing.TB, namespace string) (mend func()) {
	t.Helper()
	var mended atomic.Bool
	intercept(t, namespace, []string{"pods"}, func(request *admissionv1.AdmissionRequest) error {
		if request.UserInfo.Username == tollgateUser && !mended.Load() {
			return errors.New("pods are frozen")
		}
		return nil
	})
	return func() { mended.Store(true) }
}

func wantRetryable(t testing.TB, err error) {
	t.Helper()
	if !apierrors.IsServiceUnavailable(err) || !strings.Contains(err.Error(), "try again") ||
		!strings.Contains(err.Error(), "pods are frozen") {
		t.Fatalf("got %v, want a retryable refusal that names the cause", err)
	}
}

func TestNoExecuteWaitsForAFaultToClear(t *testing.T) {
	namespace := newNamespace(t)
	family, pattern := evictingFamily()
	addNodes(t, newNode("worker"))
	covered, control := runPod(t, namespace, "covered", tolerating(pattern)), runPod(t, namespace, "control")
	mend := breakPodPatches(t, namespace)
	api, warnings := clientWithWarnings(t)
	wantRetryable(t, evictWith(t.Context(), api, "worker", family+"a"))
	wantRunning(t, control)

	mend()
	must(t, evictWith(t.Context(), api, "worker", family+"a"))
	waitGone(t, control)
	wantRunning(t, covered)
	if got := warnings(); len(got) > 0 {
		t.Errorf("got the warnings %q", got)
	}
}

func TestNoExecuteCannotBeVetoed(t *testing.T) {
	namespace := newNamespace(t)
	family, pattern := evictingFamily()
	addNodes(t, newNode("worker"))
	covered := runPod(t, namespace, "covered", tolerating(pattern))
	breakPodPatches(t, namespace)
	api, warnings := clientWithWarnings(t)
	wantRetryable(t, evictWith(t.Context(), api, "worker", family+"a"))
	const left = 5 * time.Second
	deadline := time.Now().Add(left)

	// The time already served outlives the process. Most of it is written down here, and not waited for.
	shared := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: protect.DeferralsConfigMap}}
	waitFact(t, shared, "a deferral", true, func() bool { return len(shared.Data) > 0 })
	update(t, shared, func() {
		for id, text := range shared.Data {
			since, err := time.Parse(time.RFC3339Nano, text)
			must(t, err)
			shared.Data[id] = since.Add(left - protect.LongestDeferral).Format(time.RFC3339Nano)
		}
	})
	restartController(t)
	eventually(t, "the taint to pass", func() error {
		late := time.Now().After(deadline)
		err := evictWith(t.Context(), api, "worker", family+"a")
		if err != nil && late {
			t.Fatalf("still refused after %s: %v", protect.LongestDeferral, err)
		}
		return err
	})
	wantWarning(t, warnings(), "some may be evicted")
	waitGone(t, covered)
}

func TestNoExecuteDoesNotCutADaemonSetsRemovalGrace(t *testing.T) {
	namespace, key := newNamespace(t), uniqueName("replaced")
	family, pattern := evictingFamily()
	addNodes(t, newNode("worker"), newNode("dedicated", withTaints(key+":NoExecute")))
	spec := `{daemonSets: true, tolerations: [{key: ` + key + `, operator: Exists}]}`
	policyFor(t, namespace, "agents", spec)
	pods := waitRolledOut(t, create(t, newDaemonSet(namespace, "agent", tolerating(pattern))), 2)

	removePolicy(t, "agents")
	must(t, evictWith(t.Context(), env.client, "worker", family+"a"))
	policyFor(t, namespace, "agents", spec)
	waitRolledOut(t, newDaemonSet(namespace, "agent"), 2)
	wantSurvivors(t, namespace, pods)
}

// taintWebhookCalls is the API server's own count.
func taintWebhookCalls(t testing.TB) (calls int) {
	t.Helper()
	metrics, err := env.clientset.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	must(t, err)
	for line := range strings.Lines(string(metrics)) {
		if strings.HasPrefix(line, `apiserver_admission_webhook_admission_duration_seconds_count{name="taints.tollgate.dev"`) {
			count, err := strconv.Atoi(strings.Fields(line)[1])
			must(t, err)
			calls += count
		}
	}
	return calls
}

func TestNoExecuteLifecycleTaintsSkipTheWebhook(t *testing.T) {
	addNodes(t, newNode("failing"))
	before := taintWebhookCalls(t)
	for _, key := range taint.LifecycleKeys() {
		must(t, evictWith(t.Context(), env.client, "failing", key))
	}
	if calls := taintWebhookCalls(t) - before; calls != 0 {
		t.Errorf("lifecycle taints made %d calls", calls)
	}
	must(t, evictWith(t.Context(), env.client, "failing", uniqueName("ordinary")))
	if taintWebhookCalls(t) == before {
		t.Error("an ordinary taint made no call either")
	}
}

func TestNoExecuteKnownKeyEvictsNothingWithTheControllerKilled(t *testing.T) {
	namespace := newNamespace(t)
	family, pattern := evictingFamily()
	addNodes(t, newNode("worker"))
	covered, control := runPod(t, namespace, "covered", tolerating(pattern)), runPod(t, namespace, "control")
	ds := create(t, newDaemonSet(namespace, "agent", tolerating(pattern),
		withNodeSelector(map[string]string{corev1.LabelHostname: "worker"})))
	agents := waitRolledOut(t, ds, 1)

	addNodes(t, newNode("elsewhere", withTaints(family+"a:NoExecute")))
	waitTemplate(t, ds, family+"a", true)
	for _, app := range []string{"covered", "agent"} {
		waitPods(t, namespace, app, 1, func(pod *corev1.Pod) error {
			if !listsKey(pod.Spec.Tolerations, family+"a") {
				return fmt.Errorf("%s has %v", pod.Name, pod.Spec.Tolerations)
			}
			return nil
		})
	}
	killController(t)
	must(t, evictWith(t.Context(), env.client, "worker", family+"a"))
	waitGone(t, control)
	wantRunning(t, covered)
	wantSurvivors(t, namespace, agents)
}
