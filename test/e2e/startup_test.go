package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
)

// whileRunning is eventually, but fails at once if the controller ends.
func whileRunning(t *testing.T, what string, check func() error) {
	t.Helper()
	eventually(t, what, func() error {
		select {
		case <-env.controller.Done():
			t.Fatalf("the controller ended before %s\n%s", what, env.controller.LogTail())
		default:
		}
		return check()
	})
}

func waitProbe(t *testing.T, path string, want int) {
	t.Helper()
	whileRunning(t, fmt.Sprint(path, " answers ", want), func() error {
		request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, env.controller.HealthURL()+path, nil)
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		if must(t, response.Body.Close()); response.StatusCode != want {
			return fmt.Errorf("it answers %s", response.Status)
		}
		return nil
	})
}

// launchController replaces the controller's run until the test ends, and does not wait for it. The function
// that it returns waits until the new run has logged a text.
func launchController(t *testing.T, flags ...string) (waitLog func(string)) {
	t.Helper()
	env.controller.Kill()
	t.Cleanup(func() { resetController(t) })
	before, err := os.Stat(env.controller.LogPath())
	must(t, err)
	must(t, env.controller.Launch(flags...))
	return func(text string) {
		t.Helper()
		whileRunning(t, "its log has "+text, func() error {
			log, err := os.ReadFile(env.controller.LogPath())
			if err == nil && !strings.Contains(string(log[before.Size():]), text) {
				err = fmt.Errorf("it is\n%s", log[before.Size():])
			}
			return err
		})
	}
}

// forbidController takes away the controller's rights on resources, until the test ends or restore is called.
func forbidController(t *testing.T, resources ...string) (restore func()) {
	t.Helper()
	var originals []*rbacv1.ClusterRole
	for _, name := range []string{"tollgate-controller", "tollgate-relocation"} {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}}
		must(t, refresh(role))
		originals = append(originals, role.DeepCopy())
		update(t, role, func() {
			role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
				return slices.Contains(resources, rule.Resources[0])
			})
		})
	}
	restore = func() {
		for _, role := range originals {
			role.ResourceVersion = ""
			must(t, env.client.Update(context.Background(), role))
		}
	}
	t.Cleanup(restore)
	return restore
}

func TestAReplicaWaitsForTheAPIServer(t *testing.T) {
	link, err := env.controller.NewLink()
	must(t, err)
	t.Cleanup(func() { must(t, link.Close()) })
	waitLog := launchController(t, "--kubeconfig="+link.Kubeconfig, "--leader-elect=true")
	for _, outage := range []string{"Waiting for the API server", "Lost the lease"} {
		link.SetUp(false)
		waitLog(outage)
		waitProbe(t, "/healthz", http.StatusOK)
		waitProbe(t, "/readyz", http.StatusInternalServerError)

		link.SetUp(true)
		must(t, env.controller.Await(t.Context()))
		// Only a leader reports on policies.
		policy := create(t, &v1alpha1.PlacementPolicy{
			ObjectMeta: metav1.ObjectMeta{Name: uniqueName("outage")},
			Spec:       v1alpha1.PlacementPolicySpec{NamespaceSelector: selectNamespace("none"), NodeSelector: map[string]string{"a": "b"}},
		})
		waitFact(t, policy, "Ready", true, func() bool {
			return meta.IsStatusConditionTrue(policy.Status.Conditions, v1alpha1.ConditionReady)
		})
		if gauge := controllerMetric(t, "tollgate_known_keys"); gauge == 0 {
			t.Error("the metrics are not those of the new caches")
		}
	}
	must(t, env.controller.Stop())
}

func TestAFailedListOfProfilesIsNotTakenForNone(t *testing.T) {
	namespace := newNamespace(t)
	policyFor(t, namespace, namespace, "import: [OpenFaaSProfiles]")
	installCRDs(t, platform.Profiles)
	profile := strings.Replace(poolProfile("spot"), "namespace: openfaas", "namespace: "+namespace, 1)
	kubectl(t, profile, "create", "-f", "-").wantCode(t, 0)

	restore := forbidController(t, "profiles")
	launchController(t, "--openfaas-namespace="+namespace)("Could not watch an optional resource")
	restore()
	must(t, env.controller.Await(t.Context()))
	pod, warnings := dryRun(t, newPod(namespace, "function", withAnnotation(cluster.ProfileAnnotation, "spot")))
	if pod.Spec.Affinity == nil {
		t.Errorf("a ready replica admitted a pod without its profile, and warned %q", warnings)
	}
}

func TestUnreadableResourcesAreReportedAndCostNoKey(t *testing.T) {
	namespace, family := newNamespace(t), uniqueName("unread")+".example.com/"
	policyFor(t, namespace, namespace, "import: [OpenFaaSProfiles]")
	// A pool that has shrunk to nothing may still declare this key.
	last := newNode(uniqueName("last"), withTaints(family+"pool:NoSchedule"))
	addNodes(t, last)
	waitKeyStored(t, family+"pool")
	removeNode(t, last)

	restore := forbidController(t, "profiles", "nodepools")
	launchController(t, "--key-max-age=1s")
	must(t, env.controller.Await(t.Context()))
	addNodes(t, newNode(uniqueName("node"), withTaints(family+"node:NoSchedule")))
	waitKeyStored(t, family+"node")
	waitKnownKeys(t, family, "node", "pool")

	_, warnings := dryRun(t, newPod(namespace, "function", withAnnotation(cluster.ProfileAnnotation, "spot")))
	wantWarning(t, warnings, "cannot read the Profiles")
	policy := &v1alpha1.PlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
	wantReported := func(want bool) {
		t.Helper()
		waitFact(t, policy, "the report", want, func() bool { return strings.Contains(policy.Status.Conditions[0].Message, "forbidden") })
		if got := controllerMetric(t, `tollgate_resource_unreadable{resource="profiles.openfaas.com"}`); (got == 1) != want {
			t.Errorf("the gauge is %v", got)
		}
	}
	wantReported(true)
	restore()
	wantReported(false)
}
