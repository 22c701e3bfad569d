package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/test/sandbox"
)

// waitOwnPod waits until one of the pods in Tollgate's namespace is in the wanted state, and returns it.
func waitOwnPod(t *testing.T, want func(*corev1.Pod) error) *corev1.Pod {
	t.Helper()
	var found *corev1.Pod
	eventually(t, "a replica", func() error {
		var pods corev1.PodList
		must(t, env.client.List(t.Context(), &pods, client.InNamespace(sandbox.Namespace)))
		var others []error
		for i := range pods.Items {
			if found = &pods.Items[i]; want(found) == nil {
				return nil
			}
			others = append(others, want(found))
		}
		return fmt.Errorf("%v", others)
	})
	return found
}

func TestHelmReplicasKeepOffFailingNodes(t *testing.T) {
	// The failing nodes are larger, which draws a pod.
	small := func(name, taint string) *corev1.Node {
		return newNode(name, withTaints(taint), withAllocatable(corev1.ResourceCPU, "1"), withAllocatable(corev1.ResourceMemory, "1Gi"))
	}
	healthy := []*corev1.Node{small("healthy-1", "dedicated=apps:NoSchedule"), small("healthy-2", "karpenter.sh/controller:NoSchedule")}
	full := newNode("full")
	full.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue}}
	addNodes(t, healthy...)
	waitTaint := func(node *corev1.Node, key string) {
		waitFact(t, node, key, true, func() bool {
			return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
		})
	}
	deployment := shippedDeployment(t)
	t.Cleanup(func() {
		eventually(t, "the replicas to go", func() error {
			pods, err := env.clientset.CoreV1().Pods(sandbox.Namespace).List(context.Background(), metav1.ListOptions{})
			if err == nil && len(pods.Items) > 0 {
				err = fmt.Errorf("there are %d", len(pods.Items))
			}
			return err
		})
	})

	// With no other replica to add a later key, a new one must tolerate everything.
	first, _ := dryRun(t, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "first", Labels: deployment.Spec.Template.Labels},
		Spec:       deployment.Spec.Template.Spec,
	})
	if !slices.Contains(first.Spec.Tolerations, corev1.Toleration{
		Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule,
	}) {
		t.Errorf("the only replica tolerates %v", first.Spec.Tolerations)
	}

	// While none answers, one waits where a kubelet would reject it, and the other starts and replaces it.
	killController(t)
	// Two at once may both choose the node under pressure, which the install page names as a limit.
	deployment.Spec.Replicas = new(int32(1))
	create(t, deployment)
	waitOwnPod(t, podReady)
	addNodes(t, full)
	waitTaint(full, corev1.TaintNodeDiskPressure)
	update(t, deployment, func() { deployment.Spec.Replicas = new(int32(2)) })
	waitOwnPod(t, func(pod *corev1.Pod) error {
		if pod.Spec.NodeName == full.Name {
			t.Fatalf("%s went to the node under pressure", pod.Name)
		}
		return podHas(pod, "refused", func(c corev1.PodCondition) bool { return strings.Contains(c.Message, "full is under disk") })
	})
	restartController(t)
	wantReplicasOn(t, waitReplicas(t, sandbox.Namespace, ""), "healthy-1", "healthy-2")

	dead := newNode("dead", withNodeLabel(sandbox.NoKubeletLabel, "true"))
	dead.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	must(t, env.client.Create(t.Context(), dead))
	t.Cleanup(func() { removeNode(t, dead) })
	waitTaint(dead, corev1.TaintNodeUnreachable)
	addNodes(t, newNode("leaving", withTaints("ToBeDeletedByClusterAutoscaler:NoSchedule")))
	kubectl(t, "", "rollout", "restart", "deployment", "--namespace", sandbox.Namespace).wantCode(t, 0)
	kubectl(t, "", "rollout", "status", "deployment", "--namespace", sandbox.Namespace, "--timeout=45s").wantCode(t, 0)
	pods := waitReplicas(t, sandbox.Namespace, "")
	for _, pod := range pods {
		if !strings.HasPrefix(pod.Spec.NodeName, "healthy-") {
			t.Errorf("a rollout sent %s to the node %s", pod.Name, pod.Spec.NodeName)
		}
	}

	// A later NoExecute taint evicts no replica, and a later key leaves none Pending.
	witness := runPod(t, newNamespace(t), "witness", onNode(pods[0].Spec.NodeName))
	for _, node := range healthy {
		taintNode(t, node, "later.example.com/evict:NoExecute")
		kubectl(t, "", "cordon", node.Name).wantCode(t, 0)
	}
	waitGone(t, witness)
	remove(t, &pods[1])
	waiting := waitOwnPod(t, podUnschedulable)
	addNodes(t, small("later", "later.example.com/pool:NoSchedule"))
	waitPod(t, waiting, runningOn("later"))
	waitPod(t, &pods[0], podReady)
}
