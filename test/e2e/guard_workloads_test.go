package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/guard"
)

// workloadOfEveryKind builds one of each kind that has a pod template.
func workloadOfEveryKind(namespace string, options ...podOption) []client.Object {
	const name = "app"
	metadata, template := metav1.ObjectMeta{Namespace: namespace, Name: name}, newTemplate(name, options...)
	job := batchv1.JobSpec{Template: *template.DeepCopy()}
	job.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return []client.Object{
		newDeployment(namespace, name, 1, options...),
		newDaemonSet(namespace, name, options...),
		&appsv1.ReplicaSet{ObjectMeta: metadata, Spec: appsv1.ReplicaSetSpec{Selector: selectApp(name), Template: template}},
		&appsv1.StatefulSet{ObjectMeta: metadata, Spec: appsv1.StatefulSetSpec{Selector: selectApp(name), Template: template}},
		&corev1.ReplicationController{ObjectMeta: metadata, Spec: corev1.ReplicationControllerSpec{Template: &template}},
		&batchv1.Job{ObjectMeta: metadata, Spec: job},
		&batchv1.CronJob{ObjectMeta: metadata, Spec: batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: job}}},
	}
}

func TestAGuardWarnsAWorkloadsAuthorAndCountsItsPods(t *testing.T) {
	namespace := newTenant(t).namespace
	addNodes(t, newNode(uniqueName("node")))
	warned, denied := uniqueName("warned"), uniqueName("denied")
	train := create(t, newDeployment(namespace, "train", 2, tolerating(denied)))
	waitPods(t, namespace, "train", 2, podReady)
	allow := `, allow: [{namespaceSelector: {}, podSelector: {matchLabels: {trusted: "yes"}}}]}`
	warning, denying := newGuard("{taints: [{key: "+warned+"}]"+allow), newGuard("{action: Deny, taints: [{key: "+denied+"}]"+allow)
	applyGuards(t, warning, denying)
	for g, want := range map[*v1alpha1.TaintGuard]int32{warning: 0, denying: 2} {
		waitFact(t, g, "the violating pods", want, func() int32 { return ptr.Deref(g.Status.ViolatingPods, -1) })
		if got := controllerMetric(t, `tollgate_guard_violating_pods{guard="`+g.Name+`"}`); got != float64(want) {
			t.Errorf("the metric has %v violating pods, want %d", got, want)
		}
	}
	generated := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: guard.WorkloadNamePrefix + warning.Name}}

	// warningsOf creates a workload with the tenant's rights alone, and returns what guards say. It must be accepted.
	warningsOf := func(object client.Object) []string {
		recorder, config := &warningRecorder{}, env.sandbox.Config()
		config.WarningHandlerWithContext, config.Impersonate.UserName = recorder, "system:serviceaccount:"+namespace+":default"
		api, err := client.New(config, client.Options{Scheme: env.client.Scheme(), Mapper: env.client.RESTMapper()})
		must(t, err)
		must(t, api.Create(t.Context(), object, client.DryRunAll))
		return slices.DeleteFunc(recorder.list(), func(text string) bool { return !strings.Contains(text, "TaintGuard") })
	}
	const objection = " does not allow this workload's pods the toleration "
	annotated := warningsOf(newDeployment(namespace, "annotated", 1, withAnnotation(v1alpha1.TolerationsAnnotation, warned+","+denied)))
	wantWarning(t, annotated, warning.Name+objection+warned+" (pod annotation)")
	wantWarning(t, annotated, "is left out: TaintGuard "+denying.Name)

	killController(t)
	for _, object := range workloadOfEveryKind(namespace, tolerating(warned+" "+denied)) {
		warnings := warningsOf(object)
		wantWarning(t, warnings, warning.Name+objection+warned)
		wantWarning(t, warnings, denying.Name+objection+denied+"; a pod that has it is refused")
	}
	for _, object := range slices.Concat(workloadOfEveryKind(namespace),
		workloadOfEveryKind(namespace, tolerating(warned+" "+denied), withLabel("trusted", "yes"))) {
		if warnings := warningsOf(object); len(warnings) > 0 {
			t.Errorf("%s drew %q", describe(object), warnings)
		}
	}
	restartController(t)

	update(t, train, func() { train.Spec.Replicas = new(int32(3)) })
	eventually(t, "status to show the refusal", func() error {
		answer := statusOf(t, namespace)
		if len(answer.Blocked) != 1 || !strings.Contains(answer.Blocked[0].FailedCreate, denying.Name) ||
			len(answer.Violating) != 1 || len(answer.Violating[0].Pods) != 2 || answer.Violating[0].Command != "" {
			return fmt.Errorf("blocked: %+v, violating: %+v", answer.Blocked, answer.Violating)
		}
		return nil
	})

	eventually(t, "the new controller to count", func() error {
		if !strings.Contains(scrapeController(t), `{guard="`+warning.Name+`"}`) {
			return errors.New("the guard has no metric")
		}
		return nil
	})
	waitFact(t, generated, "type checking", &admissionv1.TypeChecking{}, func() *admissionv1.TypeChecking {
		return generated.Status.TypeChecking
	})
	remove(t, warning)
	waitGone(t, generated)
	waitSeriesGone(t, "guard", warning.Name)
}
