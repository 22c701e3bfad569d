//go:build nodes && linux

package nodes

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestRelocation(t *testing.T) {
	withTollgate(t)
	shell(t, "helm upgrade tollgate "+chartDir+" --namespace tollgate-system --reset-then-reuse-values --wait --set relocation.enabled=true")
	waitAdmission(t)
	namespace := newNamespace(t)
	web := deployment(t, namespace, "web", 1, slowToStart)
	address := web.expose(t)

	// callWhile has a client call the Service from before its pod's node is emptied until the old pod has ended.
	callWhile := func(t *testing.T, empty func(node string)) traffic {
		old := web.waitReady(t)[0]
		waitAnswer(t, address, old.Name)
		stop := keepCalling(t, address)
		empty(old.Spec.NodeName)
		eventually(t, "the old pod to end", func() error {
			if slices.ContainsFunc(web.pods(t), func(pod corev1.Pod) bool { return pod.Spec.NodeName == old.Spec.NodeName }) {
				return fmt.Errorf("%s still has a pod", old.Spec.NodeName)
			}
			return nil
		})
		waitAnswer(t, address, web.waitReady(t)[0].Name)
		seen := stop()
		t.Logf("answers %v, the slowest in %s; %d requests failed, over %s",
			seen.answers, seen.slowest.Round(time.Millisecond), seen.failed, seen.gap.Round(100*time.Millisecond))
		return seen
	}
	drain := func(t *testing.T, node string, timeout time.Duration) (string, error) {
		t.Cleanup(func() { shell(t, "kubectl uncordon "+node) })
		return runShell(fmt.Sprintf("kubectl drain %s --ignore-daemonsets --timeout=%s", node, timeout))
	}
	drainFully := func(t *testing.T) func(string) {
		return func(node string) {
			if output, err := drain(t, node, patience); err != nil {
				t.Fatalf("kubectl drain: %v\n%s\n%s", err, output, overview())
			}
		}
	}

	t.Run("a taint costs no request", func(t *testing.T) {
		apply(t, relocationOn("example.com/retired"))
		callWhile(t, func(node string) { taint(t, nodeNamed(node), "example.com/retired:NoSchedule") }).wantNoGap(t)
		shell(t, "kubectl wait --for=condition=Settled relocation/test")
	})
	t.Run("kubectl drain leaves a gap", func(t *testing.T) {
		if seen := callWhile(t, drainFully(t)); seen.failed == 0 {
			t.Error("no request failed, so the client would not have noticed a gap under the Relocation either")
		}
	})

	shell(t, "kubectl create poddisruptionbudget web --selector=app=web --min-available=1 --namespace "+namespace)
	t.Run("kubectl drain hangs under a budget", func(t *testing.T) {
		old := web.waitReady(t)[0]
		output, err := drain(t, old.Spec.NodeName, 12*time.Second)
		if err == nil || !strings.Contains(output, "would violate the pod's disruption budget") || web.waitReady(t)[0].UID != old.UID {
			t.Errorf("kubectl drain: %v\n%s", err, output)
		}
	})
	t.Run("with the cordon in when it passes", func(t *testing.T) {
		apply(t, relocationOn(corev1.TaintNodeUnschedulable))
		callWhile(t, drainFully(t)).wantNoGap(t)
	})
}

func relocationOn(key string) string {
	return "{apiVersion: tollgate.dev/v1alpha1, kind: Relocation, metadata: {name: test}, spec: {when: {taints: [{key: " + key + "}]}}}"
}

// slowToStart gives a pod the start-up time of a real service, and the pause in which kube-proxy learns that it is ending.
func slowToStart(spec *corev1.PodSpec) {
	container := &spec.Containers[0]
	container.ReadinessProbe.InitialDelaySeconds = 8
	container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 4}}}
}

func waitAnswer(t *testing.T, address, pod string) {
	t.Helper()
	eventually(t, pod+" to answer through its Service", func() error {
		if name, err := call(http.MethodGet, address, "/"); name != pod {
			return fmt.Errorf("the answer is %q, with the error %w", name, err)
		}
		return nil
	})
}

// traffic is what a client saw.
type traffic struct {
	// answers counts them by pod.
	answers map[string]int
	slowest time.Duration
	failed  int
	// gap lasts from the start of the first request that failed to the end of the last.
	gap     time.Duration
	lastErr error
}

func (seen traffic) wantNoGap(t *testing.T) {
	t.Helper()
	if seen.failed > 0 || len(seen.answers) != 2 {
		t.Errorf("%d requests failed (%v), and %q answered; want no failure, and the old and the new pod",
			seen.failed, seen.lastErr, slices.Sorted(maps.Keys(seen.answers)))
	}
}

// keepCalling sends one request after another, with no retry, until stop.
func keepCalling(t *testing.T, address string) (stop func() traffic) {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan traffic, 1)
	go func() {
		seen, firstFailure := traffic{answers: map[string]int{}}, time.Time{}
		for ctx.Err() == nil {
			start := time.Now()
			name, err := call(http.MethodGet, address, "/")
			if err == nil {
				seen.answers[name]++
				seen.slowest = max(seen.slowest, time.Since(start))
				continue
			}
			if seen.failed++; seen.failed == 1 {
				firstFailure = start
			}
			seen.gap, seen.lastErr = time.Since(firstFailure), fmt.Errorf("at %s: %w", start.Format(time.StampMilli), err)
		}
		result <- seen
	}()
	return func() traffic {
		cancel()
		return <-result
	}
}
