package e2e

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/relocation"
	"tollgate.dev/tollgate/test/sandbox"
)

// outage lets the cases of a test meet while the controller is down.
type outage struct {
	staged, changed sync.WaitGroup
	down, up        chan struct{}
}

// Each case takes its move to another step. The controller is then killed, and a new leader takes over.
func TestRelocationSurvivesAKillBetweenAnyTwoSteps(t *testing.T) {
	// A case gets there, calls crash with what happens while the controller is down, and checks the end.
	type crash = func(meanwhile func())
	moved := func(r *moveRig, pods, fewestReady int) {
		r.waitSettled(int32(pods))
		r.wantMoved(pods)
		r.wantHistory(pods, fewestReady)
	}
	cases := map[string]func(*testing.T, *moveRig, crash){
		"released": func(_ *testing.T, r *moveRig, crash crash) {
			r.withDeployment(1).retire().held(1)
			crash(func() { r.replaceOne() })
			moved(r, 1, 1)
		},
		"replaced": func(_ *testing.T, r *moveRig, crash crash) {
			tried, allow := r.withDeployment(1).refuseEvictions()
			r.retire().replaceOne()
			tried()
			crash(allow)
			moved(r, 1, 1)
		},
		"evicted and not counted": func(_ *testing.T, r *moveRig, crash crash) {
			tried, _ := r.withDeployment(1).refuseEvictions()
			r.retire().replaceOne()
			tried()
			crash(func() { r.evict(&r.first[0]) })
			moved(r, 1, 1)
		},
		"undone with the printed command, and still listed": func(t *testing.T, r *moveRig, crash crash) {
			r.withDeployment(1).retire().held(1)
			crash(func() {
				record, _ := relocation.RecordOf(r.released(1)[0].Annotations)
				update(t, r.relocation, func() { r.relocation.Spec.Paused = true })
				kubectl(t, "", "patch", "pod", r.first[0].Name, "-n", r.namespace, "-p", record.UndoPatch()).wantCode(t, 0)
				r.wantUndone()
			})
			r.waitStatus("the move to be dropped", func(s *v1alpha1.RelocationStatus) error {
				return errors.Join(expect("moved", s.Moved, 0), expect("in flight", s.InFlight, 0))
			})
			r.wantHistory(1, 1)
		},
		"the Relocation is deleted after the replacement got Ready": func(t *testing.T, r *moveRig, crash crash) {
			r.withDeployment(2).retire().held(1)
			crash(func() {
				waitPod(t, r.replaceOne(), podReady)
				remove(t, r.relocation)
			})
			// Left to itself, the ReplicaSet would delete one of the two that share a node.
			r.wantUndone()
			r.wantHistory(1, 2)
		},
		"a rollout leaves the released pod as the only Ready one": func(t *testing.T, r *moveRig, crash crash) {
			r.withDeployment(1, withStrategy(1, 1), func(d *appsv1.Deployment) { d.Spec.RevisionHistoryLimit = new(int32(0)) }).retire().held(1)
			crash(func() {
				update(t, r.deployment, func() { r.deployment.Spec.Template.Spec.Containers[0].Image = "example.com/app:2" })
				r.waitCount("pods of the new version", 1, isNewVersion)
				r.waitCount("pods of the old ReplicaSet", 0, func(pod *corev1.Pod) bool {
					return relocation.OwnerOf(pod) == relocation.OwnerOf(&r.first[0])
				})
				remove(t, &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: r.first[0].OwnerReferences[0].Name}})
			})
			r.waitStuck(v1alpha1.StuckRollout, "runs on until")
			r.replaceOne()
			r.wantMoved(1)
			r.waitSettled(0)
			r.wantHistory(2, 1)
		},
		"listed and not evicted first": func(_ *testing.T, r *moveRig, crash crash) {
			tried, allow := r.withStatefulSet(1).refuseEvictions()
			r.retire(allowDowntime)
			tried()
			crash(allow)
			r.replaceOne()
			moved(r, 1, 0)
		},
		"evicted first": func(_ *testing.T, r *moveRig, crash crash) {
			r.withStatefulSet(2).retire().held(1)
			crash(func() {})
			r.replaceOne()
			r.waitStatus("the first move", func(s *v1alpha1.RelocationStatus) error { return expect("moved", s.Moved, 1) })
			r.replaceOne()
			moved(r, 2, 1)
		},
	}

	o := outage{down: make(chan struct{}), up: make(chan struct{})}
	var all sync.WaitGroup
	defer all.Wait()
	for name, run := range cases {
		o.staged.Add(1)
		o.changed.Add(1)
		all.Go(func() {
			staged, changed := sync.OnceFunc(o.staged.Done), sync.OnceFunc(o.changed.Done)
			defer staged()
			defer changed()
			t.Run(name, func(t *testing.T) {
				run(t, newMoveRig(t), func(meanwhile func()) {
					staged()
					<-o.down
					meanwhile()
					changed()
					<-o.up
				})
			})
		})
	}
	down, up := sync.OnceFunc(func() { close(o.down) }), sync.OnceFunc(func() { close(o.up) })
	defer up()
	defer down()

	// This one is listed and not released: the controller dies while its patch is in admission.
	r := newMoveRig(t).withDeployment(1)
	release := breakAt(t, r.namespace, []string{"pods"}, func(request *admissionv1.AdmissionRequest) bool {
		return request.UserInfo.Username == tollgateUser && !*request.DryRun
	})
	o.staged.Wait()
	r.retire()
	release.wait(t)
	killController(t)
	release.resume <- errors.New("the controller died")
	down()
	o.changed.Wait()
	t.Cleanup(func() { resetController(t) })
	must(t, env.controller.Start(t.Context(), "--leader-elect=true"))
	up()
	r.replaceOne()
	moved(r, 1, 1)
}

func (r *moveRig) waitNotReady(reason string) {
	r.t.Helper()
	r.waitStatus("Ready to be false", func(s *v1alpha1.RelocationStatus) error {
		ready := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionReady)
		return errors.Join(expect("Ready", ready.Status, metav1.ConditionFalse), expect("its reason", ready.Reason, reason),
			expect("the chart value is named", strings.Contains(ready.Message, "relocation.enabled"), true),
			expect("Settled", meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionSettled), false), expect("in flight", s.InFlight, 0))
	})
}

func TestRelocationWithoutItsRightsFlagOrCRD(t *testing.T) {
	r := newMoveRig(t).withDeployment(1).retire()
	r.held(1)
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "tollgate-relocation"}}
	must(t, refresh(binding))
	grant := func() {
		binding.ResourceVersion, binding.UID = "", ""
		must(t, client.IgnoreAlreadyExists(env.client.Create(context.Background(), binding)))
	}
	crd := filepath.Join("deploy", "chart", "crds", "relocations.tollgate.dev.yaml")
	install := func() {
		kubectl(t, "", "apply", "--server-side", "--force-conflicts", "-f", crd).wantCode(t, 0)
		kubectl(t, "", "wait", "--for=condition=Established", "-f", crd).wantCode(t, 0)
	}
	t.Cleanup(func() {
		if t.Failed() {
			grant()
			install()
			resetController(t)
		}
	})

	// As helm leaves it once the value is off.
	killController(t)
	remove(t, binding)
	must(t, env.controller.Start(t.Context(), "--relocation=false"))
	r.waitNotReady(v1alpha1.ReasonDisabled)
	r.wantUndone()

	// As helm leaves it after an upgrade from a release without the CRD.
	kubectl(t, "", "delete", "-f", crd).wantCode(t, 0)
	killController(t)
	must(t, env.controller.Start(t.Context()))
	install()
	r.relocation = r.newRelocation()
	r.waitNotReady(v1alpha1.ReasonForbidden)
	r.wantHistory(1, 1)

	grant()
	r.replaceOne()
	r.waitSettled(1)
	r.wantHistory(2, 1)
}

func TestRelocationDoesNotActOnAStaleCache(t *testing.T) {
	stall := withoutPodWatch(t)
	optedOut, replaced := newMoveRig(t).withStatefulSet(1), newMoveRig(t).withDeployment(1)
	tried, allow := replaced.refuseEvictions()
	next := replaced.retire().replaceOne()
	tried()

	// From here on the cache has a pod that may be evicted in each namespace, and the API server has none.
	stall()
	optedOut.annotate(&optedOut.first[0], "karpenter.sh/do-not-disrupt", `"true"`)
	optedOut.retire(allowDowntime)
	optedOut.waitStatus("a plan", func(s *v1alpha1.RelocationStatus) error { return expect("remaining", s.Remaining, 1) })
	replaced.annotate(next, sandbox.HoldAnnotation, `"true"`)
	waitPod(t, next, func(pod *corev1.Pod) error { return expect("Ready", podReady(pod) == nil, false) })
	// A pass that has reported this generation has also ended any eviction that it decided on before.
	update(t, replaced.relocation, func() { replaced.relocation.Spec.Paused = true })
	replaced.waitStatus("a later pass", func(*v1alpha1.RelocationStatus) error { return nil })
	allow()

	update(t, replaced.relocation, func() { withReadyTimeout(time.Second)(&replaced.relocation.Spec) })
	replaced.waitWorkloadEvent("MoveFailed", "was not available")
	replaced.wantUndone()
	replaced.wantHistory(1, 1)
	optedOut.wantUndone()
	optedOut.wantHistory(0, 1)
}
