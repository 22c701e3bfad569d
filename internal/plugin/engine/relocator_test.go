package engine

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/relocation"
)

func retiredNode(name string) *corev1.Node {
	return WithTaints(nodeOf(name, "True"), coretest.Taints("retired:NoSchedule"))
}

func runningPod(name, kind, owner, node string) *corev1.Pod {
	return new(coretest.YAML[corev1.Pod](fmt.Sprintf(`{
		metadata: {name: %s, uid: u, labels: {app: w}, ownerReferences: [{kind: %s, name: %s, controller: true}]},
		spec: {nodeName: %s, containers: [{resources: {requests: {cpu: 1}}}]},
		status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}`, name, kind, owner, node)))
}

func snapshotOf(objects ...runtime.Object) *cluster.Snapshot {
	builder := cluster.NewBuilder()
	for _, object := range objects {
		builder.Add(object)
	}
	return builder.Snapshot()
}

func retiring() []*relocation.Relocation {
	return []*relocation.Relocation{relocation.New(&v1alpha1.Relocation{Spec: v1alpha1.RelocationSpec{
		When: v1alpha1.RelocationCauses{Taints: []v1alpha1.GuardedTaint{{Key: "retired"}}},
	}})}
}

func TestMoves(t *testing.T) {
	gated := workloadOf[appsv1.Deployment]("replicas: 2", "x")
	gated.Spec.Template.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "wait"}}
	for name, test := range map[string]struct {
		workload runtime.Object
		kind     string
		budget   string
		want     []string
	}{
		"the new pod comes first, one at a time": {
			workloadOf[appsv1.Deployment]("replicas: 2", "x"), "Deployment", "2",
			[]string{"w-2 on b", "w-0 evicted from a", "w-3 on b", "w-1 evicted from a"},
		},
		"a StatefulSet's pod is evicted first": {
			workloadOf[appsv1.StatefulSet]("replicas: 2", "x"), "StatefulSet", "1",
			[]string{"w-0 evicted from a", "w-0 on b", "w-1 evicted from a", "w-1 on b"},
		},
		"but not past its budget": {
			workloadOf[appsv1.StatefulSet]("replicas: 2", "x"), "StatefulSet", "2", []string{"w-0 BudgetExhausted", "w-1 BudgetExhausted"},
		},
		"a move that fails is undone, and not tried again": {
			gated, "Deployment", "1", []string{"w-2 deleted from", "w-0 BackOff", "w-1 BackOff"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			snapshot := snapshotOf(retiredNode("a"), nodeOf("b", "True"), test.workload,
				runningPod("w-0", test.kind, "w", "a"), runningPod("w-1", test.kind, "w", "a"),
				new(coretest.YAML[policyv1.PodDisruptionBudget](`{metadata: {name: w}, spec: {selector: {}, minAvailable: `+test.budget+`}}`)))
			untouched, _ := json.Marshal(snapshot.Pods)
			var got []string
			verbs := map[EventType]string{PodScheduled: "on", PodEvicted: "evicted from", PodDeleted: "deleted from"}
			c := New(snapshot, Options{Observe: func(e Event) {
				if verb := verbs[e.Type]; verb != "" {
					got = append(got, strings.TrimSpace(e.Pod.Name+" "+verb+" "+e.Pod.Node))
				}
			}})
			r := c.Relocate(retiring(), nil)
			if err := c.RunUntilQuiet(); err != nil {
				t.Fatal(err)
			}
			for _, s := range r.Stuck {
				got = append(got, s.Pod.Name+" "+string(s.Type))
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if w := c.Workload(c.Sources[0].Ref); len(w.active) != 2 || len(w.released) > 0 {
				t.Errorf("%d replicas are left, and %d released pods", len(w.active), len(w.released))
			}
			if now, _ := json.Marshal(snapshot.Pods); string(now) != string(untouched) {
				t.Error("the input has changed")
			}
		})
	}
}

// crowdedPool has so many pods on retired nodes, in Deployments of some size, and just the room for them elsewhere.
func crowdedPool(pods, replicas int) *cluster.Snapshot {
	var objects []runtime.Object
	const perNode = 10
	for i := range pods / perNode {
		spare := nodeOf(fmt.Sprint("new-", i), "True")
		spare.Status.Allocatable[corev1.ResourceCPU] = coretest.YAML[corev1.ResourceList](fmt.Sprintf("cpu: %d", perNode))[corev1.ResourceCPU]
		objects = append(objects, retiredNode(fmt.Sprint("old-", i)), spare)
	}
	for i := range pods {
		owner := fmt.Sprint("w", i/replicas)
		if i%replicas == 0 {
			d := workloadOf[appsv1.Deployment](fmt.Sprint("replicas: ", replicas), "x")
			d.Name, objects = owner, append(objects, d)
		}
		objects = append(objects, runningPod(fmt.Sprint("p", i), "Deployment", owner, fmt.Sprint("old-", i/perNode)))
	}
	return snapshotOf(objects...)
}

func TestEachMoveIsJudgedAFewTimes(t *testing.T) {
	const pods = 300
	c := New(crowdedPool(pods, 5), Options{})
	r, asked := c.Relocate(retiring(), nil), 0
	workloadOf := r.rules.WorkloadOf
	r.rules.WorkloadOf = func(pod *cluster.Pod) *cluster.Workload { asked++; return workloadOf(pod) }
	if err := c.RunUntilQuiet(); err != nil || len(r.Moves) != pods || len(r.Stuck) > 0 {
		t.Fatalf("%d moves, %d stuck: %v", len(r.Moves), len(r.Stuck), err)
	}
	if asked > 10*pods {
		t.Errorf("pods were judged %d times for %d moves", asked, pods)
	}
}

func BenchmarkMoves(b *testing.B) {
	for _, size := range [][2]int{{500, 5}, {5000, 5}, {5000, 5000}} {
		b.Run(fmt.Sprintf("pods=%d,replicas=%d", size[0], size[1]), func(b *testing.B) {
			snapshot := crowdedPool(size[0], size[1])
			for b.Loop() {
				c := New(snapshot, Options{})
				if r := c.Relocate(retiring(), nil); c.RunUntilQuiet() != nil || len(r.Moves) != size[0] {
					b.Fatalf("%d moves: %v", len(r.Moves), c.Err)
				}
			}
		})
	}
}
