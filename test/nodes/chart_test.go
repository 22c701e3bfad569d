//go:build nodes && linux

package nodes

import (
	"fmt"
	"testing"

	"tollgate.dev/tollgate/test/nodes/cluster"
)

func TestInstall(t *testing.T) {
	if env.installed {
		uninstall(t)
	}
	// The chart must start where every node is dedicated, and disturb nothing that runs there.
	wantUnchanged := remember(t, daemonSet(t, newNamespace(t), "earlier", tolerating("dedicated")))
	for _, node := range env.Nodes {
		taint(t, node, "dedicated=other:NoSchedule")
	}

	withTollgate(t)

	shell(t, "kubectl tollgate status")
	replicas := controller.waitReady(t)
	if replicas[0].Spec.NodeName == replicas[1].Spec.NodeName {
		t.Errorf("both replicas run on %s", replicas[0].Spec.NodeName)
	}
	for _, pod := range replicas {
		if restarts := pod.Status.ContainerStatuses[0].RestartCount; restarts != 0 {
			t.Errorf("%s restarted %d times", pod.Name, restarts)
		}
	}
	wantUnchanged(t)
}

func TestUpgrade(t *testing.T) {
	withTollgate(t)
	wantUnchanged := remember(t, dependents(t)...)
	image := cluster.ControllerRepository + ":" + nextRelease(t)

	follow(t, "tasks/upgrade.md", "Upgrade")

	eventually(t, "the old replicas to end", func() error {
		for _, pod := range controller.pods(t) {
			if pod.Spec.Containers[0].Image != image {
				return fmt.Errorf("%s runs %s", pod.Name, pod.Spec.Containers[0].Image)
			}
		}
		return nil
	})
	controller.waitReady(t)
	waitAdmission(t)
	// Only a leader makes a policy Ready, so this shows that a new replica has taken over.
	apply(t, `{apiVersion: tollgate.dev/v1alpha1, kind: PlacementPolicy, metadata: {name: later},
  spec: {podSelector: {matchLabels: {app: later}}, tolerations: [{key: later, operator: Exists}]}}`)
	wantUnchanged(t)
}

func TestUninstall(t *testing.T) {
	withTollgate(t)
	wantUnchanged := remember(t, dependents(t)...)

	uninstall(t)

	eventually(t, "the replicas to end", func() error {
		if pods := controller.pods(t); len(pods) != 0 {
			return fmt.Errorf("%d are left", len(pods))
		}
		return nil
	})
	wantUnchanged(t)
	const kinds = "crds,mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,clusterroles"
	if left := shell(t, "kubectl get "+kinds+" -o name >all; grep tollgate all || true"); left != "" {
		t.Errorf("the uninstall left:\n%s", left)
	}
}

// dependents returns workloads that stay on a NoExecute node only by a policy or a wildcard, under a gate that evicts.
func dependents(t *testing.T) []workload {
	t.Helper()
	node, byPolicy, byWildcard := env.Nodes[2], newNamespace(t), newNamespace(t)
	taint(t, node, "pool.example.com/batch:NoExecute")
	apply(t, `
apiVersion: tollgate.dev/v1alpha1
kind: PlacementPolicy
metadata: {name: batch}
spec:
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: `+byPolicy+`}}
  daemonSets: true
  tolerations: [{key: pool.example.com/batch, operator: Exists}]
`)
	agent := daemonSet(t, byPolicy, "agent")
	workloads := []workload{
		agent,
		deployment(t, byPolicy, "by-policy", 1, on(node)),
		daemonSet(t, byWildcard, "wildcard-agent", tolerating("pool.example.com/*")),
		deployment(t, byWildcard, "by-wildcard", 1, on(node), tolerating("pool.example.com/*")),
	}
	agent.waitReady(t)
	gateOn(t, agent)
	return workloads
}
