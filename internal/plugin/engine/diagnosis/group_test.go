package diagnosis

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/schedule"
)

func TestMain(m *testing.M) { coretest.Main(m) }

func TestGroupsAreThoseOfAskingEachNode(t *testing.T) {
	now := time.Date(2025, 1, 2, 0, 0, 0, 0, time.UTC)
	warm := coretest.Gate("warm", `metadata: {creationTimestamp: "2025-01-01T00:00:00Z"},
		spec: {nodeSelector: {matchLabels: {pool: x}}, waitFor: [{allocatable: {name: nvidia.com/gpu}}]}`)
	taints := rapid.SampledFrom([][]corev1.Taint{nil, {warm.NodeTaint()}, coretest.Taints("node.kubernetes.io/not-ready:NoExecute")})
	workloads := rapid.SampledFrom(objects{web(1, cpus(1)), web(1, cpus(3)), web(1, oneGPU), web(1, apart)})
	blank, resident := node("", ""), podOf(cluster.KindReplicaSet, "", cpus(2))
	sameNodes := cmp.Transformer("names", schedule.NodeSet.Names)
	seen := map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		all := objects{warm, workloads.Draw(t, "workload")}
		for i := range rapid.IntRange(1, 6).Draw(t, "nodes") {
			n := blank.DeepCopy()
			n.Name, n.Spec.Taints = fmt.Sprint("node-", i), taints.Draw(t, "taints")
			n.Labels = map[string]string{corev1.LabelHostname: n.Name, "pool": rapid.SampledFrom([]string{"x", "y"}).Draw(t, "pool")}
			n.CreationTimestamp = metav1.NewTime(now.Add(-rapid.SampledFrom([]time.Duration{0, 24 * time.Hour}).Draw(t, "age")))
			all = append(all, n)
			for j := range rapid.IntRange(0, 2).Draw(t, "residents") {
				pod := resident.DeepCopy()
				pod.Name, pod.Spec.NodeName = fmt.Sprint(n.Name, "-", j), n.Name
				all = append(all, pod)
			}
		}
		snapshot := all.Snapshot()
		j := New(snapshot, cluster.DefaultSettings())
		j.Now = now
		q := j.NextPod(snapshot.Controllers[0])
		if rapid.Bool().Draw(t, "refused") {
			q.Ranking.Refused = map[*schedule.Node][]schedule.Reason{j.State.Nodes()[0]: {{Type: schedule.ReasonScheduler}}}
		}
		groups := j.Groups(q)
		if diff := cmp.Diff(j.groupsOf(q, j.eachAlone(j.State.Nodes())), groups, sameNodes); diff != "" {
			t.Fatalf("(-each node +samples):\n%s", diff)
		}
		for _, g := range groups {
			label := cluster.PoolLabel(j.State.Node(g.Nodes.First()).Node)
			if g.Nodes.Any(func(name string) bool { return cluster.PoolLabel(j.State.Node(name).Node) != label }) {
				label = ""
			}
			if g.Label != label {
				t.Fatalf("%v have the label %q, want %q", g.Nodes.Names(), g.Label, label)
			}
			for _, r := range g.Reasons {
				seen[fmt.Sprint(r.Type, " ", r.Stuck)] = true
			}
		}
	})
	for _, reason := range []string{"Gate false", "Gate true", "Taint false", "Resources false", "PodAntiAffinity false", "Scheduler false"} {
		if !seen[reason] {
			t.Errorf("no cluster gave the reason %q", reason)
		}
	}
}

func TestTheOneNodeOfManyThatFitsIsFound(t *testing.T) {
	const nodes = 70
	for _, open := range []int{0, 31, 32, nodes - 1, nodes} {
		all := objects{web(2, cpus(3))}
		for i := range nodes {
			n := node(fmt.Sprintf("node-%02d", i), "")
			if all = append(all, n); i != open {
				all = append(all, coretest.StoredPod(n.Name, "", "nodeName: "+n.Name+", "+cpus(2)))
			}
		}
		snapshot := all.Snapshot()
		j, w := New(snapshot, cluster.DefaultSettings()), snapshot.Controllers[0]
		q, r := j.NextPod(w), j.Replicas(w)
		if want := open < nodes; q.anyNode(q.Check.Feasible) != want || (r.Fit == 1) != want || r.Fit+r.Blocked != 2 {
			t.Errorf("with room on node %d: some node fits: %t; the replicas are %+v", open, q.anyNode(q.Check.Feasible), r)
		}
	}
}
