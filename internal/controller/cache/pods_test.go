package cache

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
)

func TestACachedPodStillShowsWhetherItWaits(t *testing.T) {
	const unschedulable = `conditions: [{type: PodScheduled, status: "False"}]`
	for text, want := range map[string]struct{ active, waiting bool }{
		`{}`:                                {active: true},
		`{status: {` + unschedulable + `}}`: {active: true, waiting: true},
		`{spec: {nodeName: a}, status: {` + unschedulable + `}}`:  {active: true},
		`{status: {phase: Failed, ` + unschedulable + `}}`:        {},
		`{status: {phase: Succeeded}}`:                            {},
		`{metadata: {deletionTimestamp: "2030-01-01T00:00:00Z"}}`: {},
	} {
		pod := coretest.YAML[*corev1.Pod](text)
		cached := Compact(pod)
		for _, got := range []struct{ active, waiting bool }{
			{IsActive(pod), IsWaiting(pod)}, {cached.IsActive(), cached.IsWaiting()}, {IsActive(cached.Expand()), IsWaiting(cached.Expand())},
		} {
			if got != want {
				t.Errorf("%s: got %+v", text, got)
			}
		}
	}
}

func TestACachedPodKeepsWhatARelocationReads(t *testing.T) {
	pod := coretest.YAML[*corev1.Pod](`
metadata: {annotations: {karpenter.sh/do-not-disrupt: "true", example.com/other: x}}
spec:
  priorityClassName: high
  activeDeadlineSeconds: 60
  restartPolicy: Never
  volumes: [{name: scratch, emptyDir: {}}, {name: data, persistentVolumeClaim: {claimName: data}}]
  containers:
  - resources: {requests: {cpu: 1}, limits: {cpu: 2, memory: 1Gi}}
  - resources: {limits: {cpu: 1, memory: 1Gi}}`)
	read := func() string {
		t := cluster.NewPod(pod).Template
		return fmt.Sprint(t.OptOut, t.LocalData, t.PriorityClassName, t.HasDeadline, t.RunsToCompletion, len(t.Volumes), t.Sizing,
			t.Requests.Cpu(), t.Requests.Memory())
	}
	want := read()
	if pod = Compact(pod).Expand(); read() != want || len(pod.Annotations) != 1 {
		t.Errorf("got %s with the annotations %v, want %s", read(), pod.Annotations, want)
	}

	plain := coretest.YAML[*corev1.Pod](`
spec: {volumes: [{name: shm, emptyDir: {medium: Memory}}], containers: [{resources: {requests: {cpu: 1}}}]}`)
	plain = Compact(plain).Expand()
	if plain.Annotations != nil || plain.Spec.Volumes != nil || plain.Spec.Containers[0].Resources.Limits != nil {
		t.Errorf("an ordinary pod has grown: %v", plain)
	}
}
