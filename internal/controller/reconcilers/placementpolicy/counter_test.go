package placementpolicy

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/policy"
)

var (
	policyBirth    = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	spotToleration = []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}
	spotSelector   = map[string]string{"pool": "spot"}
)

func countPods(tb testing.TB, pods []*corev1.Pod, namedTheirNodes bool) *counter {
	tb.Helper()
	c := counterOf(namedTheirNodes, []*v1alpha1.PlacementPolicy{spotPolicy("spot")})
	addAll(tb, c, pods...)
	return c
}

func spotPolicy(name string) *v1alpha1.PlacementPolicy {
	return &v1alpha1.PlacementPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(policyBirth)},
		Spec:       v1alpha1.PlacementPolicySpec{Tolerations: spotToleration, NodeSelector: spotSelector},
	}
}

func counterOf(namedTheirNodes bool, policies []*v1alpha1.PlacementPolicy, guards ...*v1alpha1.TaintGuard) *counter {
	set := policy.NewSet(policies, cluster.DefaultSettings()).WithGuards(guards)
	c := newCounter(set, policies, []*corev1.Node{coretest.Node("node", "gpu:NoSchedule")}, 0)
	namespace := cluster.NewNamespace(&metav1.ObjectMeta{Name: "shop"})
	c.subject = func(pod *corev1.Pod) (policy.Subject, error) {
		return policy.Subject{Namespace: namespace, Template: cluster.NewTemplate(&pod.ObjectMeta, &pod.Spec)}, nil
	}
	c.namedItsNode = func(*cache.Pod) (bool, error) { return namedTheirNodes, nil }
	return c
}

func addAll(tb testing.TB, c *counter, pods ...*corev1.Pod) {
	tb.Helper()
	for _, pod := range pods {
		if err := c.add(cache.Compact(pod)); err != nil {
			tb.Fatal(err)
		}
	}
}

func placedReplica(owner int) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", CreationTimestamp: metav1.NewTime(policyBirth.Add(time.Hour)),
			Labels:          map[string]string{"app": fmt.Sprint(owner)},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", UID: types.UID(fmt.Sprint(owner)), Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: "node", Tolerations: spotToleration, NodeSelector: spotSelector},
	}
}

func TestCensusTellsReplicasApart(t *testing.T) {
	for name, test := range map[string]struct {
		change                  func(*corev1.Pod)
		named                   bool
		notApplied, policyNewer int
	}{
		"placed":                        {change: func(*corev1.Pod) {}},
		"no toleration":                 {change: func(p *corev1.Pod) { p.Spec.Tolerations = nil }, notApplied: 1},
		"no selector":                   {change: func(p *corev1.Pod) { p.Spec.NodeSelector = nil }, notApplied: 1},
		"named its node, no selector":   {change: func(p *corev1.Pod) { p.Spec.NodeSelector = nil }, named: true},
		"named its node, no toleration": {change: func(p *corev1.Pod) { p.Spec.Tolerations = nil }, named: true, notApplied: 1},
		"finished":                      {change: func(p *corev1.Pod) { p.Spec.Tolerations, p.Status.Phase = nil, corev1.PodSucceeded }},
		"opted out":                     {change: func(p *corev1.Pod) { p.Spec.Tolerations, p.Labels[v1alpha1.IgnoreLabel] = nil, "true" }},
		"annotation not applied": {notApplied: 1, change: func(p *corev1.Pod) {
			p.Annotations = map[string]string{v1alpha1.TolerationsAnnotation: "gpu"}
		}},
		"older than the policy": {policyNewer: 1, change: func(p *corev1.Pod) {
			p.Spec.Tolerations, p.CreationTimestamp.Time = nil, policyBirth.Add(-time.Hour)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			odd := placedReplica(1)
			test.change(odd)
			c := countPods(t, []*corev1.Pod{placedReplica(1), odd, placedReplica(1)}, test.named)
			notApplied, policyNewer := c.missed[admission.CauseWebhook], c.missed[admission.CauseOlder]
			if notApplied != test.notApplied || policyNewer != test.policyNewer {
				t.Errorf("counted %d not applied and %d older than their policy, want %d and %d", notApplied,
					policyNewer, test.notApplied, test.policyNewer)
			}
		})
	}
}

func TestEachPolicyIsCountedAndADryRunAsIfInForce(t *testing.T) {
	policies := []*v1alpha1.PlacementPolicy{
		spotPolicy("spot"),
		coretest.Policy("try-zone", "spec: {dryRun: true, nodeSelector: {zone: a}}"),
		coretest.Policy("try-other-zone", "spec: {dryRun: true, nodeSelector: {zone: b}}"),
		coretest.Policy("try-weaker", "spec: {dryRun: true, priority: -1, nodeSelector: {pool: other}}"),
		coretest.Policy("try-enforced", "spec: {dryRun: true, enforce: true, nodeSelector: {pool: other}}"),
		coretest.Policy("nobody", "spec: {podSelector: {matchLabels: {app: typo}}, nodeSelector: {zone: a}}"),
	}
	bare, optedOut := placedReplica(2), placedReplica(3)
	bare.Spec.NodeSelector, optedOut.Labels[v1alpha1.IgnoreLabel] = nil, "true"
	c := counterOf(false, policies)
	addAll(t, c, placedReplica(1), placedReplica(1), bare, optedOut)
	for name, want := range map[string]tally{
		"spot": {matched: 3, outdated: 1}, "try-zone": {matched: 3, outdated: 3}, "try-other-zone": {matched: 3, outdated: 3},
		"try-weaker": {matched: 3}, "try-enforced": {matched: 4, outdated: 4}, "nobody": {},
	} {
		if got := *c.of(name); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	if len(c.missed) != 1 || c.missed[admission.CauseWebhook] != 1 {
		t.Errorf("a pod cannot miss a dry run, but the missed ones are %v", c.missed)
	}
}

func TestAPodThatWasSeenInOrderIsNeverBlamedOnTheWebhook(t *testing.T) {
	pod := placedReplica(1)
	pod.UID, pod.Spec.Tolerations, pod.Labels[v1alpha1.IgnoreLabel] = "pod", nil, "true"
	cleared := countPods(t, []*corev1.Pod{pod}, false).cleared
	delete(pod.Labels, v1alpha1.IgnoreLabel)
	for range 2 {
		c := counterOf(false, []*v1alpha1.PlacementPolicy{spotPolicy("spot")})
		c.wasCleared = cleared
		if addAll(t, c, pod); c.missed[admission.CauseOlder] != 1 || len(c.examples) > 0 {
			t.Errorf("counted %v, with events for %v", c.missed, c.examples)
		}
		cleared = c.cleared
	}
}

func TestViolatingPods(t *testing.T) {
	for name, test := range map[string]struct {
		spec  string
		named bool
		want  int32
	}{
		"tolerates":                {spec: "{taints: [{key: spot}]}", want: 2},
		"allowed":                  {spec: "{taints: [{key: spot}], allow: [{namespaceSelector: {}}]}"},
		"ran before the taint":     {spec: "{taints: [{key: gpu}]}"},
		"named the node":           {spec: "{taints: [{key: gpu}]}", named: true, want: 2},
		"named it, and is allowed": {spec: "{taints: [{key: gpu}], allow: [{namespaceSelector: {}}]}", named: true},
	} {
		c := counterOf(test.named, nil, coretest.Guard("guard", "spec: "+test.spec))
		if addAll(t, c, placedReplica(1), placedReplica(1)); c.guards[0].violating != test.want {
			t.Errorf("%s: got %d, want %d", name, c.guards[0].violating, test.want)
		}
	}
}

// Each pod matches one of 1,000 policies, of which every other one is a dry run.
func BenchmarkCensusOf150000Pods(b *testing.B) {
	policies := make([]*v1alpha1.PlacementPolicy, 1000)
	for i := range policies {
		policies[i] = spotPolicy(fmt.Sprint("spot-", i))
		policies[i].Spec.DryRun = i%2 == 0
		policies[i].Spec.PodSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": fmt.Sprint(i)}}
	}
	for _, workloads := range []int{5000, 150000} {
		b.Run(fmt.Sprint(workloads, " workloads"), func(b *testing.B) {
			pods := make([]*cache.Pod, 150000)
			for i, place := range rand.New(rand.NewPCG(1, 2)).Perm(len(pods)) {
				pod := placedReplica(i % workloads)
				pod.UID, pod.Labels["team"] = types.UID(fmt.Sprint("pod-", i)), fmt.Sprint(i%len(policies))
				pod.Annotations = map[string]string{v1alpha1.AppliedAnnotation: "policy/spot-" + pod.Labels["team"]}
				pods[place] = cache.Compact(pod)
			}
			b.ReportAllocs()
			for b.Loop() {
				c := counterOf(false, policies, coretest.Guard("gpus", "spec: {taints: [{key: gpu}]}"))
				for _, pod := range pods {
					if err := c.add(pod); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
