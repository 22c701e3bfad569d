package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/coretest"
)

// waitPolicyCounts waits until a policy's status has these counts, and returns the policy.
func waitPolicyCounts(t *testing.T, name string, matched, outdated int32) *v1alpha1.PlacementPolicy {
	t.Helper()
	p := &v1alpha1.PlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
	waitFact(t, p, "the matched and outdated pods", [2]int32{matched, outdated}, func() [2]int32 {
		return [2]int32{ptr.Deref(p.Status.MatchedPods, -1), ptr.Deref(p.Status.OutdatedPods, -1)}
	})
	return p
}

// waitSeriesGone waits until no metric has the label.
func waitSeriesGone(t *testing.T, label, value string) {
	t.Helper()
	eventually(t, "the metrics of "+value+" to go", func() error {
		if series := fmt.Sprintf("{%s=%q}", label, value); strings.Contains(scrapeController(t), series) {
			return fmt.Errorf("there is still %s", series)
		}
		return nil
	})
}

func TestADryRunIsCountedAndChangesNothing(t *testing.T) {
	namespace, key := newNamespace(t), uniqueName("spot")
	plain := newNode(uniqueName("plain"))
	addNodes(t, plain, newNode(key, withNodeLabel("pool", key), withTaints(key+":NoSchedule")))
	create(t, newDeployment(namespace, "web", 2))
	agent := create(t, newDaemonSet(namespace, "agent"))
	pending := create(t, newPod(namespace, "pending", withNodeSelector(map[string]string{"pool": key})))
	waitPods(t, namespace, "web", 2, podReady)
	waitRolledOut(t, agent, 1)
	waitPod(t, pending, podUnschedulable)

	wroteNothing := controllerWrites(t, namespace)
	policyFor(t, namespace, key,
		`{dryRun: true, enforce: true, daemonSets: true, nodeSelector: {pool: `+key+`}, tolerations: [{key: `+key+`, operator: Exists}]}`)
	p := waitPolicyCounts(t, key, 4, 3)
	if ready := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady); ready.Reason != v1alpha1.ReasonDryRun {
		t.Errorf("Ready is %v", ready)
	}
	if row := strings.Fields(kubectl(t, "", "get", "placementpolicy", key, "--no-headers").wantCode(t, 0)); !strings.Contains(
		strings.Join(row, " "), " True true 4 3 ") {
		t.Errorf("kubectl get shows %q", row)
	}
	if got := controllerMetric(t, `tollgate_policy_outdated_pods{policy="`+key+`"}`); got != 3 {
		t.Errorf("the metric has %v outdated pods", got)
	}
	if next, warnings := dryRun(t, newPod(namespace, "next")); listsKey(next.Spec.Tolerations, key) ||
		len(next.Spec.NodeSelector)+len(warnings) > 0 {
		t.Errorf("a new pod got %v and %v, with the warnings %q", next.Spec.Tolerations, next.Spec.NodeSelector, warnings)
	}

	// Another policy's counts show that the pods were counted again.
	policyFor(t, namespace, key+"-typo", `{podSelector: {matchLabels: {app: typo}}, nodeSelector: {pool: none}}`)
	waitPolicyCounts(t, key+"-typo", 0, 0)
	if again := waitPolicyCounts(t, key, 4, 3); again.ResourceVersion != p.ResourceVersion {
		t.Errorf("the status was written again:\n%+v\n%+v", p.Status, again.Status)
	}
	removePolicy(t, key+"-typo")
	waitSeriesGone(t, "policy", key+"-typo")
	must(t, wroteNothing())

	// In force, it would protect these pods.
	taintNode(t, plain, key+":NoExecute")
	waitPods(t, namespace, "web", 2, podUnschedulable)

	update(t, p, func() { p.Spec.DryRun = false })
	waitPod(t, pending, runningOn(key))
	waitPolicyReady(t, key)
	answer := statusOf(t, namespace)
	if len(answer.Missed) != 1 || answer.Missed[0].Name != "web" || answer.Missed[0].Cause != admission.CauseOlder {
		t.Errorf("once it is in force, status lists %+v", answer.Missed)
	}
}

func TestOnlyPodsThatTheWebhookMissedRaiseTheAlert(t *testing.T) {
	node := newNode(uniqueName("node"), withNodeLabel("pool", "old"))
	addNodes(t, node)
	team := uniqueName("team")
	annotated, labelled, edited, withAgents := newNamespace(t), newNamespace(t), newNamespace(t), newNamespace(t)
	// OpenShift's annotation, since an API server with PodNodeSelector would apply Kubernetes' own.
	imported := createNamespace(t, metav1.ObjectMeta{
		Name: uniqueName("imported"), Annotations: map[string]string{"openshift.io/node-selector": "pool=old"},
	})
	missed := createNamespace(t, metav1.ObjectMeta{Name: uniqueName("missed"), Labels: map[string]string{team: "true"}})
	applyPolicy(t, team, coretest.YAML[v1alpha1.PlacementPolicySpec](
		`{namespaceSelector: {matchLabels: {`+team+`: "true"}}, enforce: true, nodeSelector: {pool: big}}`))
	policyFor(t, edited, edited, `{nodeSelector: {pool: old}}`)
	agent := create(t, newDaemonSet(withAgents, "agent"))
	waitRolledOut(t, agent, 1)
	policyFor(t, withAgents, withAgents, `{daemonSets: true, tolerations: [{key: `+team+`, operator: Exists}]}`)
	policyFor(t, withAgents, withAgents+"-big", `{enforce: true, nodeSelector: {pool: big}, tolerations: [{key: gpu, operator: Exists}]}`)
	waitPods(t, withAgents, "agent", 1, podLists(team))
	// No replacement would differ from the DaemonSet's pods.
	if out := tollgate(t, "", "status", "-n", withAgents).wantCode(t, 0); strings.Contains(out, "rollout restart") {
		t.Errorf("status advises a restart:\n%s", out)
	}

	outliveSecond(waitPolicyReady(t, withAgents+"-big"))
	want := map[string]admission.Cause{missed: admission.CauseWebhook}
	for _, namespace := range []string{annotated, labelled, edited, imported} {
		want[namespace] = admission.CauseOlder
		waitPod(t, create(t, newPod(namespace, "pod")), podReady)
	}
	// The next controller has seen none of this happen.
	killController(t)
	missedPod := create(t, newPod(missed, "pod"))
	waitPod(t, missedPod, podReady)
	kubectl(t, "", "annotate", "namespace", annotated, v1alpha1.NodeSelectorAnnotation+"=pool=old").wantCode(t, 0)
	kubectl(t, "", "label", "namespace", labelled, team+"=true").wantCode(t, 0)
	kubectl(t, "", "patch", "placementpolicy", edited, "--type=merge", "-p", `{"spec":{"nodeSelector":{"pool":"new"}}}`).wantCode(t, 0)
	kubectl(t, "", "patch", "placementpolicy", withAgents, "--type=merge", "-p", `{"spec":{"dryRun":true}}`).wantCode(t, 0)
	restartController(t)
	policyFor(t, imported, imported, `{import: [SchedulerAnnotations]}`)

	waitPolicyCounts(t, imported, 1, 1)
	waitPolicyCounts(t, edited, 1, 1)
	waitPolicyCounts(t, team, 2, 2)
	waitMissedPods(t, 1, 4)
	waitEvent(t, missedPod, "PlacementMissed")
	for namespace, cause := range want {
		answer := statusOf(t, namespace)
		if len(answer.Missed) != 1 || answer.Missed[0].Cause != cause {
			t.Errorf("in %s, want the cause %s, got %+v", namespace, cause, answer.Missed)
		}
		if enforced := namespace == missed || namespace == labelled; enforced != (len(answer.Outside) == 1) {
			t.Errorf("in %s, these are outside: %+v", namespace, answer.Outside)
		}
		var events corev1.EventList
		must(t, env.client.List(t.Context(), &events, client.InNamespace(namespace), client.MatchingFields{"reason": "PlacementMissed"}))
		if cause != admission.CauseWebhook && len(events.Items) > 0 {
			t.Errorf("in %s, an event blames the webhook: %s", namespace, events.Items[0].Message)
		}
	}
	if _, err := saveSnapshot(t, "", labelled).compare(t, "status"); err != nil {
		t.Error(err)
	}

	// A policy that became a dry run unseen is like one that was deleted unseen: an unrelated change takes nothing away.
	update(t, agent, func() { agent.Spec.Template.Labels["version"] = "2" })
	if !listsKey(agent.Spec.Template.Spec.Tolerations, team) {
		t.Errorf("a new label left the DaemonSet with %v", agent.Spec.Template.Spec.Tolerations)
	}
}
