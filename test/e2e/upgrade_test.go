package e2e

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/test/sandbox"
)

func TestUpgradeFromTheRelease(t *testing.T) {
	installRelease(t)
	pool := newGatePool(t)
	namespace, family := pool.name, uniqueName("upgrade")+".example.com/"
	on := func(role string) podOption { return withNodeSelector(map[string]string{"role": role}) }

	// Wildcards, with one key on a node and one that is only remembered.
	wild := newNode("wild", withNodeLabel("role", "wild"), withTaints(family+"live:NoExecute"))
	gone := newNode("gone", withTaints(family+"gone:NoSchedule"))
	addNodes(t, wild, gone)
	waitKeyStored(t, family+"gone")
	removeNode(t, gone)
	waitKnownKeys(t, family, "gone", "live")
	create(t, newDeployment(namespace, "wild-web", 2, on("wild"), tolerating(family+"*")))
	wildAgent := create(t, newDaemonSet(namespace, "wild-agent", on("wild"), tolerating(family+"*")))
	create(t, newPod(namespace, "wild-bare", on("wild"), tolerating(family+"*")))
	wildPods := map[string]int{"wild-web": 2, "wild-agent": 1, "wild-bare": 1}
	for app, count := range wildPods {
		waitPods(t, namespace, app, count, podReady)
	}

	// Policies. The DaemonSets come first, so that the release changes their templates in place.
	addNodes(t, newNode("open", withNodeLabel("role", "agents")),
		newNode("dedicated", withNodeLabel("role", "agents"), withNodeLabel("tier", "web"), withTaints("dedicated:NoExecute")),
		newNode("later", withNodeLabel("role", "agents"), withTaints("later:NoSchedule")))
	steady := create(t, newDaemonSet(namespace, "steady", on("agents")))
	changing := create(t, newDaemonSet(namespace, "changing", on("agents")))
	waitRolledOut(t, steady, 1)
	waitRolledOut(t, changing, 1)
	forAgent := func(app, key string) {
		policyFor(t, namespace, app,
			`{daemonSets: true, podSelector: {matchLabels: {app: `+app+`}}, tolerations: [{key: `+key+`, operator: Exists}]}`)
	}
	forAgent("steady", "dedicated")
	forAgent("changing", "earlier")
	policyFor(t, namespace, "web",
		`{podSelector: {matchLabels: {app: web}}, nodeSelector: {tier: web}, tolerations: [{key: dedicated, operator: Exists}]}`)
	web := create(t, newDeployment(namespace, "web", 1))
	waitPods(t, namespace, "web", 1, podReady)
	waitTemplate(t, changing, "earlier", true)
	waitRolledOut(t, steady, 2)

	// Gates, each with a node that it holds and one that it has released.
	warmer, awaitWarmer := pool.daemonSet("warmer", withAnnotation(sandbox.HoldAnnotation, "true"), tolerating("example.com/cold"))
	startup := pool.gate("waitFor: [" + awaitWarmer + "]")
	continuous := pool.gate("mode: Continuous, taint: {key: example.com/cold, effect: NoExecute}, " + waitForWarm)
	waitTemplate(t, warmer, startup.NodeTaint().Key, true)
	held, released := pool.join(), pool.join(withNodeLabel(warmLabel, "true"))
	pool.setReady(warmer, held, false)
	pool.setReady(warmer, released, true)
	for _, g := range []*v1alpha1.NodeGate{startup, continuous} {
		waitGateCounts(t, g, gateCounts{Nodes: 2, Held: 1})
	}
	// A Startup gate that had forgotten this node would now hold it again.
	pool.setReady(warmer, released, false)
	runPod(t, namespace, "on-released", withNodeSelector(pool.selector()))

	applyGuards(t, newGuard(`{taints: [{key: guarded}], action: Deny}`))

	pods, templates := podUIDs(t, client.InNamespace(namespace)), generations(t, namespace)
	newTaints := watchForNewTaints(t)
	must(t, env.controller.Upgrade(t.Context()))

	// Withdrawing a toleration has a grace period, so by its end any other template would have lost its own too.
	forAgent("changing", "later")
	waitTemplate(t, changing, "earlier", false)
	waitRolledOut(t, changing, 2)
	now := generations(t, namespace)
	now[changing.UID] = templates[changing.UID]
	if diff := cmp.Diff(templates, now); diff != "" {
		t.Errorf("the upgrade changed templates:\n%s", diff)
	}
	for _, g := range []*v1alpha1.NodeGate{startup, continuous} {
		wantGateTaint(t, held, g, true)
	}
	// The release left this to the template alone.
	waitPods(t, namespace, "steady", 2, podLists("dedicated"))

	pool.setReady(warmer, held, true)
	labelNode(t, held, warmLabel, "true")
	waitGateTaint(t, held, startup, false)
	waitGateTaint(t, held, continuous, false)
	if added := newTaints(); len(added) > 0 {
		t.Errorf("the upgrade tainted nodes: %q", added)
	}

	waitKnownKeys(t, family, "gone", "live")
	control := runPod(t, namespace, "control", on("wild"), tolerating(family+"live"))
	taintNode(t, wild, family+"new:NoExecute")
	waitGone(t, control)
	waitTemplate(t, wildAgent, family+"new", true)
	for app, count := range wildPods {
		waitPods(t, namespace, app, count, podLists(family+"new"))
	}

	update(t, web, func() { web.Spec.Replicas = new(int32(2)) })
	for _, pod := range waitPods(t, namespace, "web", 2, podReady) {
		if pod.Spec.NodeName != "dedicated" {
			t.Errorf("%s missed its policy, and is on %s", pod.Name, pod.Spec.NodeName)
		}
	}
	err := env.client.Create(t.Context(), newPod(namespace, "intruder", tolerating("guarded")), client.DryRunAll)
	if err == nil || !strings.Contains(err.Error(), "TaintGuard") {
		t.Errorf("the guard's answer is %v", err)
	}
	wantSurvivors(t, namespace, pods)
}

// installRelease puts the release in place of the shipped manifests, until Upgrade or the end of the test.
func installRelease(t *testing.T) {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			must(t, env.controller.Upgrade(context.Background()))
		}
	})
	must(t, env.controller.Stop())
	removeInstall(t)
	must(t, env.controller.InstallRelease(t.Context()))
}

// generations returns those of a namespace's Deployments and DaemonSets.
func generations(t testing.TB, namespace string) map[types.UID]int64 {
	t.Helper()
	var deployments appsv1.DeploymentList
	var daemonSets appsv1.DaemonSetList
	must(t, env.client.List(t.Context(), &deployments, client.InNamespace(namespace)))
	must(t, env.client.List(t.Context(), &daemonSets, client.InNamespace(namespace)))
	all := map[types.UID]int64{}
	for _, d := range deployments.Items {
		all[d.UID] = d.Generation
	}
	for _, ds := range daemonSets.Items {
		all[ds.UID] = ds.Generation
	}
	return all
}

// watchForNewTaints returns a function that ends the watch, and lists each taint that a node gained, however briefly.
func watchForNewTaints(t *testing.T) func() []string {
	t.Helper()
	var nodes corev1.NodeList
	must(t, env.client.List(t.Context(), &nodes))
	taintsOf := func(node *corev1.Node) sets.Set[string] {
		taints := sets.New[string]()
		for _, taint := range node.Spec.Taints {
			taints.Insert(node.Name + " " + taint.ToString())
		}
		return taints
	}
	had := map[string]sets.Set[string]{}
	for _, node := range nodes.Items {
		had[node.Name] = taintsOf(&node)
	}
	watcher, err := env.clientset.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{ResourceVersion: nodes.ResourceVersion})
	must(t, err)
	result := make(chan []string, 1)
	go func() {
		var added []string
		for event := range watcher.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok {
				added = append(added, sets.List(taintsOf(node).Difference(had[node.Name]))...)
				had[node.Name] = taintsOf(node)
			}
		}
		result <- added
	}()
	return func() []string {
		if len(result) > 0 {
			t.Error("the watch on nodes ended early")
		}
		watcher.Stop()
		return <-result
	}
}
