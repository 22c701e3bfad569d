package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/test/sandbox"
)

// busyCluster has one of everything that an uninstall could leave behind or harm.
type busyCluster struct {
	helmRelease
	pool         gatePool
	warm, cold   *corev1.Node
	ownTaintGate *v1alpha1.NodeGate
	waiting      *corev1.Pod
	running      map[string]types.UID
}

const (
	dedicatedTaint = "exit.example.com/dedicated:NoExecute"
	// Its pods run only by its toleration, which also goes into a DaemonSet's template.
	dedicatedPolicy = `{policies: {dedicated: {daemonSets: true, tolerations: [{key: "exit.example.com/*", operator: Exists}]}}}`
)

// newBusyCluster installs as the manual says, on a cluster whose only node is tainted.
func newBusyCluster(t *testing.T) (*busyCluster, func() string) {
	t.Helper()
	c := &busyCluster{helmRelease: newHelmRelease(t, "tollgate", sandbox.Namespace), pool: newGatePool(t)}
	c.warm = newNode(uniqueName("warm"), withTaints(dedicatedTaint))
	addNodes(t, c.warm)
	c.follow("get-started/install-the-controller.md", "Install with Helm")
	c.apply(dedicatedPolicy, "--reuse-values").wantCode(t, 0)
	log := c.start()
	waitPolicyReady(t, "dedicated")

	onWarm := withNodeSelector(map[string]string{corev1.LabelHostname: c.warm.Name})
	create(t, newDeployment(c.pool.name, "web", 2, onWarm))
	create(t, newDaemonSet(c.pool.name, "agent", onWarm))
	c.running = c.runningPods()

	closed := &v1alpha1.PlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: "closed"}, Spec: closedPool("closed")}
	must(t, env.client.Create(t.Context(), closed))
	waitPolicyReady(t, closed.Name)

	guard := newGuard(`{taints: [{key: exit.example.com/guarded}], action: Audit}`)
	must(t, env.client.Create(t.Context(), guard))
	waitFact(t, guard, "Ready", true, func() bool { return meta.IsStatusConditionTrue(guard.Status.Conditions, v1alpha1.ConditionReady) })

	holding := c.pool.gate(waitForWarm + ", holdAutoscaler: true")
	c.ownTaintGate = c.pool.gate(waitForWarm + ", holdAutoscaler: true, taint: {key: example.com/cold, value: very}")
	c.cold = c.pool.join(withTaints("exit.example.com/foreign:NoSchedule"))
	waitGateTaint(t, c.cold, holding, true)
	waitGateTaint(t, c.cold, c.ownTaintGate, true)
	c.waiting = create(t, newPod(c.pool.name, "waiting", withNodeSelector(c.pool.selector())))
	waitFact(t, c.waiting, "a scale-up delay", true, func() bool { return c.waiting.Annotations[gate.PodScaleUpDelay] != "" })
	waitFact(t, c.cold, "a hold on scale-down", "true", func() string { return c.cold.Annotations[gate.ScaleDownDisabled] })
	return c, log
}

func (c *busyCluster) runningPods() map[string]types.UID {
	c.Helper()
	uids := map[string]types.UID{}
	for _, pod := range append(waitPods(c, c.pool.name, "web", 2, podReady), waitPods(c, c.pool.name, "agent", 1, podReady)...) {
		uids[pod.Name] = pod.UID
	}
	return uids
}

func (c *busyCluster) wantCleanExit() {
	c.Helper()
	waitPod(c, c.waiting, runningOn(c.cold.Name))
	must(c, refresh(c.cold))
	if taints := c.cold.Spec.Taints; len(taints) != 1 || taints[0].Key != "exit.example.com/foreign" {
		c.Errorf("the gated node has the taints %v, want only the foreign one", taints)
	}
	for key := range c.cold.Annotations {
		if strings.Contains(key, "tollgate") || strings.Contains(key, "autoscaler") {
			c.Errorf("the gated node still has the annotation %s", key)
		}
	}
	for key := range c.waiting.Annotations {
		if strings.Contains(key, "autoscaler") {
			c.Errorf("the pod that waited still has the annotation %s", key)
		}
	}
	const kinds = "crds,mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings," +
		"clusterroles,clusterrolebindings," +
		"roles,rolebindings,serviceaccounts,secrets,configmaps,leases,services,deployments,poddisruptionbudgets"
	for name := range strings.Lines(kubectl(c, "", "get", kinds, "--all-namespaces", "-o=name").wantCode(c, 0)) {
		if strings.Contains(name, "tollgate") {
			c.Errorf("left behind: %s", name)
		}
	}
	if diff := cmp.Diff(c.running, c.runningPods()); diff != "" {
		c.Errorf("pods were evicted or restarted (-before +after):\n%s", diff)
	}
}

// stored is what the controller has written into the release's objects.
func (c *busyCluster) stored() map[string]string {
	c.Helper()
	secret, keys := &corev1.Secret{ObjectMeta: c.meta("tollgate-webhook-tls")}, &corev1.ConfigMap{ObjectMeta: c.meta("tollgate-keys")}
	lease := &coordinationv1.Lease{ObjectMeta: c.meta("tollgate-controller")}
	must(c, refresh(secret))
	must(c, refresh(keys))
	must(c, refresh(lease))
	if len(secret.Data) == 0 || len(keys.Data) == 0 || lease.Spec.RenewTime == nil {
		c.Fatalf("something is empty: %d entries in the Secret, %d in the ConfigMap, and the Lease %v", len(secret.Data),
			len(keys.Data), lease.Spec)
	}
	state := map[string]string{"Secret": fmt.Sprintf("%s", secret.Data), "keys": fmt.Sprint(keys.Data), "Lease": lease.Spec.String()}
	for _, webhook := range c.webhooks().Webhooks {
		if state[webhook.Name] = string(webhook.ClientConfig.CABundle); state[webhook.Name] == "" {
			c.Fatalf("%s has no caBundle", webhook.Name)
		}
	}
	return state
}

func TestHelmInstallsUpgradesAndLeavesNothing(t *testing.T) {
	c, log := newBusyCluster(t)
	wantNothingForbidden(t, log())

	// A running controller would repair what an upgrade wiped.
	must(t, env.controller.Stop())
	before := c.stored()
	c.follow("tasks/upgrade.md", "Upgrade")
	c.follow("tasks/upgrade.md", "Undo it")
	for i, flag := range []string{"--server-side=true", "--server-side=false"} {
		// A new version changes a label of every object.
		c.rewrite("../Chart.yaml", "\nversion: ", fmt.Sprintf("\nversion: 9.9.%d # ", i))
		c.apply(fmt.Sprintf("{image: {tag: v%d}}", i), "--reuse-values", flag).wantCode(t, 0)
		if diff := cmp.Diff(before, c.stored()); diff != "" {
			t.Fatalf("an upgrade with %s changed (-before +after):\n%s", flag, diff)
		}
	}
	for feature, remedy := range map[string]string{
		"gates": "kubectl delete nodegates --all", "guards": "kubectl delete taintguards --all", "failClosed": "take failClosed out of it",
	} {
		refusal := c.apply("{"+feature+": {enabled: false}}", "--reuse-values")
		if refusal.code == 0 || !strings.Contains(refusal.stderr, remedy) {
			t.Fatalf("turning %s off while there are some: exit status %d, %s", feature, refusal.code, refusal.stderr)
		}
	}

	// The controller makes this again, without Helm's labels. It then runs on through the uninstall.
	kubectl(t, "", "delete", "configmap", "tollgate-keys", "--namespace", c.namespace).wantCode(t, 0)
	log = c.start()
	eventually(t, "the ConfigMap to be back", func() error { return refresh(&corev1.ConfigMap{ObjectMeta: c.meta("tollgate-keys")}) })
	wantNothingForbidden(t, log())
	c.follow("tasks/uninstall.md", "Uninstall")
	c.wantCleanExit()
}

func TestHelmExitAfterTheControllerWasRemovedFirst(t *testing.T) {
	for name, recovery := range map[string]func(*busyCluster){
		"by hand": func(c *busyCluster) {
			c.follow("tasks/uninstall.md", "If the controller was removed first")
		},
		"by installing again": func(c *busyCluster) {
			c.follow("get-started/install-the-controller.md", "Install with Helm")
			c.apply(dedicatedPolicy, "--reuse-values").wantCode(c, 0)
			c.start()
			waitGone(c, c.ownTaintGate)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := newBusyCluster(t)
			must(t, env.controller.Stop())
			runHelm(t, "", "uninstall", c.name, "--namespace", c.namespace, "--wait").wantCode(t, 0)
			kubectl(t, "", "delete", "nodegates", "--all", "--wait=false").wantCode(t, 0)
			stuck := &v1alpha1.NodeGate{ObjectMeta: metav1.ObjectMeta{Name: c.ownTaintGate.Name}}
			must(t, refresh(stuck))
			wantGateTaint(t, c.cold, stuck, true)

			recovery(c)
			c.follow("tasks/uninstall.md", "Uninstall")
			c.wantCleanExit()
		})
	}
}
