package e2e

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/uuid"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/relocation"
)

func withReadyTimeout(timeout time.Duration) func(*v1alpha1.RelocationSpec) {
	return func(spec *v1alpha1.RelocationSpec) { spec.ReadyTimeout = &metav1.Duration{Duration: timeout} }
}

func allowDowntime(spec *v1alpha1.RelocationSpec) {
	spec.Allow = []v1alpha1.RelocationCost{v1alpha1.AllowDowntime}
}

func withStrategy(maxSurge, maxUnavailable int32) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) {
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromInt32(maxSurge)), MaxUnavailable: new(intstr.FromInt32(maxUnavailable)),
		}
	}
}

// sendBack has another project's webhook put every new pod on the old node.
func (r *moveRig) sendBack() {
	mutate(r.t, r.namespace, []string{"pods"}, func(request *admissionv1.AdmissionRequest) string {
		if request.Operation != admissionv1.Create {
			return ""
		}
		return fmt.Sprintf(`[{"op":"add","path":"/spec/nodeName","value":%q}]`, r.old.Name)
	})
}

// refuseEvictions refuses the controller's evictions until allow is called. tried waits for the first.
func (r *moveRig) refuseEvictions() (tried, allow func()) {
	var seen, allowed atomic.Bool
	intercept(r.t, r.namespace, []string{"pods/eviction"}, func(request *admissionv1.AdmissionRequest) error {
		if request.UserInfo.Username != tollgateUser || allowed.Load() {
			return nil
		}
		seen.Store(true)
		return errors.New("not now")
	})
	tried = func() { eventually(r.t, "an eviction", func() error { return expect("tried", seen.Load(), true) }) }
	return tried, func() { allowed.Store(true) }
}

func TestRelocationMovesPods(t *testing.T) {
	inRigs(t, map[string]func(*testing.T, *moveRig){
		"a single replica, under a budget that counts replicas": func(t *testing.T, r *moveRig) {
			budget := r.withDeployment(1).withBudget(nil, new(intstr.FromInt32(0)))
			// It matches the released pod, and would adopt one that had no controller.
			create(t, &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: "other"}, Spec: appsv1.ReplicaSetSpec{
				Replicas: new(int32(0)), Selector: selectApp(rigApp), Template: newTemplate(rigApp),
			}})
			must(t, refresh(r.deployment))
			generation := r.deployment.Generation
			r.retire().held(1)
			record, _ := relocation.RecordOf(r.released(1)[0].Annotations)
			must(t, expect("the record's Relocation", record.Relocation, r.relocation.Name))
			must(t, errors.Join(refresh(budget), expect("expected pods", budget.Status.ExpectedPods, 1)))
			r.replaceOne()
			r.waitSettled(1)
			r.wantMoved(1)
			r.wantHistory(1, 1)
			r.waitWorkloadEvent("MoveStarted", "has the taint "+retiredKey)
			r.waitWorkloadEvent("Moved", r.first[0].Name)
			must(t, errors.Join(refresh(r.deployment), expect("the Deployment's generation", r.deployment.Generation, generation)))
			series := fmt.Sprintf(`tollgate_relocation_moves_total{method="StartFirst",relocation=%q,result="completed"}`, r.relocation.Name)
			must(t, expect(series, controllerMetric(t, series), 1))
		},
		"several of one Deployment, each once its own replacement is there": func(_ *testing.T, r *moveRig) {
			r.withDeployment(3, withStrategy(2, 0)).withBudget(new(intstr.FromString("100%")), nil)
			r.letThrough(&r.retire().held(2)[0])
			r.waitStatus("the third move", func(s *v1alpha1.RelocationStatus) error {
				return errors.Join(expect("moved", s.Moved, 1), expect("in flight", s.InFlight, 2), expect("remaining", s.Remaining, 2))
			})
			for _, pod := range r.held(2) {
				r.letThrough(&pod)
			}
			r.waitSettled(3)
			r.wantMoved(3)
			r.wantHistory(3, 3)
		},
		"behind a Service, and with a quota that has room for one more": func(t *testing.T, r *moveRig) {
			create(t, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: rigApp}, Spec: corev1.ServiceSpec{
				ClusterIP: corev1.ClusterIPNone, Selector: selectApp(rigApp).MatchLabels,
			}})
			r.withDeployment(2, withStrategy(2, 0)).withQuota(3).retire().replaceOne()
			r.waitStatus("the first move", func(s *v1alpha1.RelocationStatus) error { return expect("moved", s.Moved, 1) })
			r.replaceOne()
			r.waitSettled(2)
			r.wantHistory(2, 2)
		},
		"a StatefulSet that uses up its quota": func(_ *testing.T, r *moveRig) {
			r.withStatefulSet(1).withQuota(1).retire(allowDowntime).replaceOne()
			r.waitSettled(1)
			r.wantMoved(1)
		},
		"a Job": func(t *testing.T, r *moveRig) {
			job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: rigApp}}
			job.Spec.Template = newTemplate(rigApp, r.podOptions()...)
			job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			create(t, job)
			r.running(1).retire().waitStuck(v1alpha1.StuckJob, "has not finished")
			update(t, r.relocation, func() { r.relocation.Spec.Allow = []v1alpha1.RelocationCost{v1alpha1.AllowJobs} })
			// The Job controller waits 10 s before it replaces a pod, so only the eviction is awaited.
			waitGone(t, &r.first[0])
			r.waitWorkloadEvent("MoveStarted", "Evicting pod "+r.first[0].Name)
		},
		"of a custom controller": func(t *testing.T, r *moveRig) {
			// The test is that controller. The garbage collector cannot look up the kind, and so leaves the pods alone.
			owner := metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Shard", Name: rigApp, UID: uuid.NewUUID(), Controller: new(true)}
			start := func(name string) {
				pod := newPod(r.namespace, name, r.podOptions(withLabel(appLabel, rigApp))...)
				pod.OwnerReferences = []metav1.OwnerReference{owner}
				create(t, pod)
			}
			start("first")
			waitGone(t, &r.running(1).retire(allowDowntime).first[0])
			start("second")
			r.replaceOne()
			r.waitSettled(1)
		},
		"and settles only once the old pod has stopped": func(t *testing.T, r *moveRig) {
			old := &r.withDeployment(1).first[0]
			update(t, old, func() { old.Finalizers = []string{"example.com/hold"} })
			r.retire().replaceOne()
			r.waitStatus("the eviction", func(s *v1alpha1.RelocationStatus) error {
				return errors.Join(expect("moved", s.Moved, 1), expect("in flight", s.InFlight, 0), expect("remaining", s.Remaining, 1))
			})
			update(t, old, func() { old.Finalizers = nil })
			r.waitSettled(1)
		},
		"after minReadySeconds": func(t *testing.T, r *moveRig) {
			next := r.withDeployment(1, func(d *appsv1.Deployment) { d.Spec.MinReadySeconds = 3 }).retire().held(1)[0]
			before := time.Now()
			r.letThrough(&next)
			r.waitSettled(1)
			// A condition's time is cut to the second.
			must(t, expect("waited", time.Since(before) >= 2*time.Second, true))
		},
		"a StatefulSet, one at a time": func(_ *testing.T, r *moveRig) {
			r.withStatefulSet(2).retire().replaceOne()
			r.waitStatus("the first move", func(s *v1alpha1.RelocationStatus) error { return expect("moved", s.Moved, 1) })
			r.replaceOne()
			r.waitSettled(2)
			r.wantMoved(2)
			r.wantHistory(2, 1)
		},
		"for kubectl drain, which a budget would block": func(t *testing.T, r *moveRig) {
			r.withDeployment(1).withBudget(new(intstr.FromInt32(1)), nil)
			r.relocation = r.newRelocation(func(spec *v1alpha1.RelocationSpec) { spec.When.Taints[0].Key = corev1.TaintNodeUnschedulable })
			// A drain of several nodes cordons all of them first, and so finds the pods of the later ones released.
			kubectl(t, "", "cordon", r.old.Name).wantCode(t, 0)
			r.released(1)
			drained := make(chan outcome, 1)
			refused := breakAt(t, r.namespace, []string{"pods/eviction"}, func(*admissionv1.AdmissionRequest) bool { return true })
			go func() {
				defer close(drained)
				drained <- kubectl(t, "", "drain", r.old.Name, "--ignore-daemonsets")
			}()
			refused.wait(t)
			refused.resume <- nil
			r.replaceOne()
			(<-drained).wantCode(t, 0)
			r.waitSettled(1)
			r.wantMoved(1)
			r.wantHistory(1, 1)
		},
		"that a new policy sends elsewhere": func(t *testing.T, r *moveRig) {
			r.withDeployment(1).relocation = r.newRelocation(func(spec *v1alpha1.RelocationSpec) {
				spec.When = v1alpha1.RelocationCauses{PlacementChanged: true}
			})
			r.waitSettled(0)
			applyPolicy(t, r.namespace, v1alpha1.PlacementPolicySpec{
				NamespaceSelector: selectNamespace(r.namespace), NodeSelector: map[string]string{corev1.LabelHostname: r.spare.Name},
			})
			r.replaceOne()
			r.waitSettled(1)
			r.wantMoved(1)
			r.wantHistory(1, 1)
		},
		"only for a taint that is named": func(t *testing.T, r *moveRig) {
			taintNode(t, r.withDeployment(1).old, "example.com/other:NoSchedule")
			r.relocation = r.newRelocation()
			r.waitSettled(0)
			r.wantHistory(0, 1)
			version := r.relocation.ResourceVersion
			// The passes for another Relocation leave a settled one as it is.
			settled := r.relocation
			r.relocation = r.newRelocation(func(spec *v1alpha1.RelocationSpec) { spec.When.Taints[0].Key = "example.com/other" })
			r.replaceOne()
			r.waitSettled(1)
			must(t, errors.Join(refresh(settled), expect("the settled one's version", settled.ResourceVersion, version)))
		},
	})
}

func TestRelocationMovesOnlyWhatCanLand(t *testing.T) {
	inRigs(t, map[string]func(*testing.T, *moveRig){
		"a replacement that never gets Ready": func(t *testing.T, r *moveRig) {
			r.withDeployment(1).retire().held(1)
			update(t, r.relocation, func() { withReadyTimeout(2 * time.Second)(&r.relocation.Spec) })
			r.waitStuck(v1alpha1.StuckBackOff, "within 2s")
			r.wantUndone()
			r.wantHistory(1, 1)
			r.waitWorkloadEvent("MoveFailed", "within 2s")
			must(t, expect("Stalled", meta.IsStatusConditionTrue(r.relocation.Status.Conditions, v1alpha1.ConditionStalled), true))
			series := fmt.Sprintf(`tollgate_relocation_stuck_pods{relocation=%q,type="BackOff"}`, r.relocation.Name)
			waitMetricAbove(t, series, 0)

			update(t, r.relocation, func() { r.relocation.Spec.ReadyTimeout.Duration = time.Hour })
			r.annotate(&r.first[0], v1alpha1.BackOffAnnotation, "null")
			r.replaceOne()
			r.waitSettled(1)
		},
		"a replacement that is refused": func(t *testing.T, r *moveRig) {
			intercept(t, r.withDeployment(1).namespace, []string{"pods"}, func(request *admissionv1.AdmissionRequest) error {
				if request.Operation == admissionv1.Create {
					return errors.New("the image is not signed")
				}
				return nil
			})
			r.retire().waitStuck(v1alpha1.StuckBackOff, "the image is not signed")
			r.wantUndone()
			r.wantHistory(0, 1)
		},
		"a replacement that lands back": func(_ *testing.T, r *moveRig) {
			r.withDeployment(1).sendBack()
			r.retire().waitStuck(v1alpha1.StuckBackOff, "landed where it should not")
			r.wantUndone()
			r.wantHistory(1, 1)
		},
		"an eviction that stays refused": func(t *testing.T, r *moveRig) {
			tried, _ := r.withDeployment(1).refuseEvictions()
			r.retire().replaceOne()
			tried()
			update(t, r.relocation, func() { withReadyTimeout(time.Second)(&r.relocation.Spec) })
			r.waitStuck(v1alpha1.StuckBackOff, "not now")
			r.wantUndone()
			r.wantHistory(1, 1)
		},
		"a release that would change the pod": func(t *testing.T, r *moveRig) {
			mutate(t, r.withDeployment(1).namespace, []string{"pods"}, func(*admissionv1.AdmissionRequest) string {
				return `[{"op":"replace","path":"/spec/containers/0/image","value":"mirror.example.com/app:1"}]`
			})
			r.retire().waitStuck(v1alpha1.StuckRefused, "cannot be released")
			r.wantHistory(0, 1)
		},
		"a StatefulSet whose next pod PodSecurity refuses": func(t *testing.T, r *moveRig) {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.withStatefulSet(2).namespace}}
			update(t, namespace, func() { namespace.Labels["pod-security.kubernetes.io/enforce"] = "restricted" })
			r.retire().waitStuck(v1alpha1.StuckRefused, "violates PodSecurity")
			must(t, expect("stuck", r.relocation.Status.StuckCount, 2))
			r.wantHistory(0, 2)
		},
		"a StatefulSet whose pod lands back": func(t *testing.T, r *moveRig) {
			r.withStatefulSet(2).sendBack()
			next := r.retire().replaceOne()
			r.waitStuck(v1alpha1.StuckBackOff, "landed where it should not")
			must(t, refresh(next))
			backOff, marked := relocation.BackOffOf(next.Annotations)
			must(t, errors.Join(expect("marked for good", marked && backOff.Until.IsZero(), true), expect("moved", r.relocation.Status.Moved, 0)))
			r.wantHistory(1, 1)
		},
		"pods that the cache must know to stay": func(t *testing.T, r *moveRig) {
			r.withDeployment(1, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "scratch"}} })
			create(t, newDaemonSet(r.namespace, "agent", withNodeSelector(map[string]string{corev1.LabelHostname: r.old.Name})))
			waitPods(t, r.namespace, "agent", 1, podReady)
			r.retire().waitStuck(v1alpha1.StuckLocalData, "emptyDir")
			r.annotate(&r.first[0], "karpenter.sh/do-not-disrupt", `"true"`)
			r.waitStuck(v1alpha1.StuckOptedOut, "do-not-disrupt")
			s := r.relocation.Status
			must(t, errors.Join(expect("the last stuck pod", s.Stuck[len(s.Stuck)-1].Type, v1alpha1.StuckDaemonSet),
				expect("remaining", s.Remaining, 1), expect("stuck", s.StuckCount, 1)))
		},
	})
}

func TestRelocationSurvivesChangesInMidMove(t *testing.T) {
	undoneBy := func(why string, change func(*testing.T, *moveRig)) func(*testing.T, *moveRig) {
		return func(t *testing.T, r *moveRig) {
			r.withDeployment(1).retire().held(1)
			change(t, r)
			r.waitWorkloadEvent("MoveCancelled", why)
			r.wantUndone()
			r.wantHistory(1, 1)
		}
	}
	newImage := func(r *moveRig) { r.deployment.Spec.Template.Spec.Containers[0].Image = "example.com/app:2" }
	inRigs(t, map[string]func(*testing.T, *moveRig){
		"the Relocation is deleted": undoneBy("no Relocation", func(t *testing.T, r *moveRig) { remove(t, r.relocation) }),
		"the Relocation is narrowed": undoneBy("no longer has to leave", func(t *testing.T, r *moveRig) {
			update(t, r.relocation, func() { r.relocation.Spec.PodSelector = selectApp("another") })
		}),
		"the taint is lifted": undoneBy("no longer has to leave", func(t *testing.T, r *moveRig) {
			update(t, r.old, func() { r.old.Spec.Taints = nil })
		}),
		"the pod opts out": undoneBy("safe-to-evict", func(_ *testing.T, r *moveRig) {
			r.annotate(&r.first[0], "cluster-autoscaler.kubernetes.io/safe-to-evict", `"false"`)
		}),
		"the tenant strips the record": func(_ *testing.T, r *moveRig) {
			r.withDeployment(1).retire().held(1)
			r.annotate(&r.first[0], v1alpha1.RelocatingAnnotation, "null")
			r.waitStuck(v1alpha1.StuckBackOff, "was removed or changed")
			r.wantUndone()
		},
		"the tenant makes the undo fail": func(t *testing.T, r *moveRig) {
			r.withDeployment(1).retire().held(1)
			pod := &r.released(1)[0]
			update(t, pod, func() {
				pod.Annotations["karpenter.sh/do-not-disrupt"] = "true"
				pod.OwnerReferences = []metav1.OwnerReference{
					{APIVersion: "example.com/v1", Kind: "Shard", Name: rigApp, UID: uuid.NewUUID(), Controller: new(true)},
				}
			})
			r.waitWorkloadEvent("MoveFailed", "Only one reference can have Controller")
			r.waitStuck(v1alpha1.StuckOptedOut, "do-not-disrupt")
			r.released(0)
		},
		"the tenant copies a record": func(t *testing.T, r *moveRig) {
			r.withDeployment(1).retire(func(spec *v1alpha1.RelocationSpec) { spec.MaxInFlight = new(int32(1)) }).held(1)
			record := r.released(1)[0].Annotations[v1alpha1.RelocatingAnnotation]
			copied := create(t, newPod(r.namespace, "copy", withAnnotation(v1alpha1.RelocatingAnnotation, record),
				withNodeSelector(map[string]string{corev1.LabelHostname: r.spare.Name})))
			waitPod(t, copied, func(pod *corev1.Pod) error {
				return errors.Join(expect("the record", pod.Annotations[v1alpha1.RelocatingAnnotation], ""),
					expect("owners", len(pod.OwnerReferences), 0))
			})
			r.replaceOne()
			r.waitSettled(1)
		},
		"a pause": func(t *testing.T, r *moveRig) {
			r.withDeployment(2).retire().held(1)
			update(t, r.relocation, func() { r.relocation.Spec.Paused = true })
			r.replaceOne()
			r.waitStatus("the move in flight to end", func(s *v1alpha1.RelocationStatus) error {
				return errors.Join(expect("moved", s.Moved, 1), expect("in flight", s.InFlight, 0), expect("remaining", s.Remaining, 1))
			})
			r.wantHistory(1, 2)
			update(t, r.relocation, func() { r.relocation.Spec.Paused = false })
			r.replaceOne()
			r.waitSettled(2)
		},
		"a second Relocation overlaps": func(_ *testing.T, r *moveRig) {
			r.withDeployment(1).retire().held(1)
			first := r.relocation
			r.relocation = r.newRelocation()
			r.waitStatus("the second to see the move", func(s *v1alpha1.RelocationStatus) error {
				return errors.Join(expect("remaining", s.Remaining, 1), expect("in flight", s.InFlight, 0))
			})
			r.replaceOne()
			r.waitSettled(0)
			r.relocation = first
			r.waitSettled(1)
			r.wantHistory(1, 1)
		},
		"an autoscaler scales up": func(t *testing.T, r *moveRig) {
			r.withDeployment(1).retire().held(1)
			update(t, r.deployment, func() { r.deployment.Spec.Replicas = new(int32(2)) })
			for _, pod := range r.held(2) {
				r.letThrough(&pod)
			}
			r.waitSettled(1)
			r.wantMoved(2)
			r.wantHistory(2, 1)
		},
		"an autoscaler scales down": func(t *testing.T, r *moveRig) {
			r.withDeployment(2).retire().held(1)
			update(t, r.deployment, func() { r.deployment.Spec.Replicas = new(int32(1)) })
			r.waitStatus("the first move", func(s *v1alpha1.RelocationStatus) error { return expect("moved", s.Moved, 1) })
			r.replaceOne()
			r.waitSettled(2)
			r.wantMoved(1)
			r.wantHistory(2, 1)
		},
		"the Deployment is scaled to 0": func(t *testing.T, r *moveRig) {
			r.withDeployment(1).retire().held(1)
			update(t, r.deployment, func() { r.deployment.Spec.Replicas = new(int32(0)) })
			r.wantMoved(0)
			r.waitSettled(0)
		},
		"the Deployment is deleted": func(t *testing.T, r *moveRig) {
			r.withDeployment(1).retire().held(1)
			remove(t, r.deployment)
			r.wantMoved(0)
			r.waitSettled(0)
		},
		"a rollout": func(t *testing.T, r *moveRig) {
			r.withDeployment(1).retire().held(1)
			update(t, r.deployment, func() { newImage(r) })
			r.waitWorkloadEvent("MoveCancelled", "rolling out")
			r.letThrough(&r.waitCount("pods of the new version", 1, isNewVersion)[0])
			r.wantMoved(1)
			r.waitSettled(0)
			r.wantHistory(2, 1)
		},
		"a Recreate rollout": func(t *testing.T, r *moveRig) {
			r.withDeployment(1).retire().held(1)
			update(t, r.deployment, func() {
				newImage(r)
				r.deployment.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
			})
			waitGone(t, &r.first[0])
			r.letThrough(&r.waitCount("pods of the new version", 1, isNewVersion)[0])
			r.wantMoved(1)
			r.waitSettled(0)
		},
		"a drain evicts the released pod first": func(_ *testing.T, r *moveRig) {
			r.withDeployment(2).retire().held(1)
			r.evict(&r.released(1)[0])
			r.replaceOne()
			r.waitStatus("the first move", func(s *v1alpha1.RelocationStatus) error { return expect("moved", s.Moved, 1) })
			r.replaceOne()
			r.waitSettled(2)
			r.wantMoved(2)
			r.wantHistory(2, 1)
		},
	})
}

func isNewVersion(pod *corev1.Pod) bool { return strings.HasSuffix(pod.Spec.Containers[0].Image, ":2") }
