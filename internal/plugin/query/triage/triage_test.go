package triage

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/test/bench/synthetic"
)

type objects = coretest.Objects

var (
	now  = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	node = coretest.Node
)

const (
	unreachable = corev1.TaintNodeUnreachable + ":NoSchedule"
	apart       = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"[{topologyKey: kubernetes.io/hostname, labelSelector: {}}]}}"
	overRacks  = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]"
	claimsData = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"
)

// labelled gives a node a label whose value is its key.
func labelled(n *corev1.Node, key string) *corev1.Node {
	n.Labels[key] = key
	return n
}

func volumeOn(node string) objects {
	return objects{
		new(coretest.YAML[corev1.PersistentVolume]("{metadata: {name: data}, spec: {nodeAffinity: {required: {nodeSelectorTerms: " +
			"[{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [" + node + "]}]}]}}}}")),
		new(coretest.YAML[corev1.PersistentVolumeClaim](
			"{metadata: {namespace: shop, name: data}, spec: {volumeName: data}, status: {phase: Bound}}")),
	}
}

func cpu(n int) string {
	return fmt.Sprintf("containers: [{name: c, resources: {requests: {cpu: %d}}}]", n)
}

func ago(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }

func aged[T metav1.Object](object T, d time.Duration) T {
	object.SetCreationTimestamp(ago(d))
	return object
}

// pod is an hour old. It runs if its spec has a nodeName.
func pod(name, spec string, options ...func(*corev1.Pod)) *corev1.Pod {
	p := aged(coretest.StoredPod(name, "", spec), time.Hour)
	if p.Spec.NodeName != "" {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	for _, option := range options {
		option(p)
	}
	return p
}

func of(kind, name string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, Controller: new(true)}}
	}
}

func refused(message string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: message},
		}
	}
}

func deleted(since time.Duration, finalizers ...string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.DeletionTimestamp, p.Finalizers = new(ago(since)), finalizers }
}

func deployment(name string, replicas int32, spec string) *appsv1.Deployment {
	d := coretest.Deployment(name, "", spec)
	d.Spec.Replicas = &replicas
	return d
}

func managed(d *appsv1.Deployment) *appsv1.Deployment {
	d.Labels = map[string]string{"addonmanager.kubernetes.io/mode": "Reconcile"}
	return d
}

func statefulSet(replicas int32, tolerations string) *appsv1.StatefulSet {
	d := coretest.Deployment("db", tolerations, "")
	return &appsv1.StatefulSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.StatefulSetSpec{Replicas: &replicas, Template: d.Spec.Template}}
}

func replicaSet(name string, of *appsv1.Deployment) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: of.Namespace, Name: name, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: "Deployment", Name: of.Name, Controller: new(true)},
		}},
		Spec: appsv1.ReplicaSetSpec{Template: of.Spec.Template},
	}
}

func quota(hard string) *corev1.ResourceQuota {
	return new(coretest.YAML[corev1.ResourceQuota]("{metadata: {namespace: shop, name: q}, spec: {hard: {" + hard + "}}}"))
}

func liveBuilder(o objects) *cluster.Builder {
	builder := cluster.NewBuilder()
	builder.MarkLive()
	builder.SetReadAt(now)
	for _, object := range o {
		builder.Add(object.DeepCopyObject())
	}
	return builder
}

func run(builder *cluster.Builder) *Result {
	return Run(builder.Snapshot(), cluster.DefaultSettings(), func(*cluster.Workload) bool { return true })
}

// summary has a line for each cause and each wait: what it is, its count and its workloads.
func summary(r *Result) (lines []string) {
	line := func(what string, a Affected) {
		for _, w := range a.Workloads {
			what += " " + w.Name
		}
		lines = append(lines, fmt.Sprint(a.Count, " ", what))
	}
	for _, c := range r.Causes {
		if c.Reported != nil && c.Reported.Disagrees {
			line(string(c.Type)+" (disputed):", c.Affected)
		} else {
			line(string(c.Type)+":", c.Affected)
		}
	}
	for _, w := range r.Waiting {
		line("wait for "+string(w.For)+":", w.Affected)
	}
	return lines
}

func TestCausesAndWaits(t *testing.T) {
	const warm = "spec: {taint: {key: warming}, timeout: 10m, waitFor: [{label: {key: warm}}]}"
	gate := aged(coretest.Gate("warm", warm), 24*time.Hour)
	plainPool := &cluster.NodePool{Name: "main"}
	warmPool := &cluster.NodePool{Name: "main", StartupTaints: coretest.Taints("warming:NoSchedule")}
	warming := func(age time.Duration) *corev1.Node {
		n := aged(node("a", "warming:NoSchedule"), age)
		n.Labels[schedule.NodePoolLabel] = "main"
		return n
	}
	web, rolling := of("Deployment", "web"), deployment("web", 1, apart)
	nominated := func(p *corev1.Pod) { p.Status.NominatedNodeName = "a" }
	job := func(status batchv1.JobStatus) *batchv1.Job {
		return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "job"}, Status: status}
	}
	for name, test := range map[string]struct {
		objects objects
		pool    *cluster.NodePool
		want    []string
		// fix is part of the first cause's, and says of its message or advice.
		fix, says string
	}{
		"a workload that fills its nodes is healthy": {
			objects: objects{node("a", ""), deployment("web", 1, apart), pod("web-1", "nodeName: a, "+apart, web)},
		},
		"a Job that has ended needs no pod": {objects: objects{node("a", "x:NoSchedule"), job(batchv1.JobStatus{Succeeded: 1})}},
		"one taint is one cause, and a workload that is down comes first": {
			objects: objects{
				node("a", "x:NoSchedule"), deployment("api", 6, "nodeSelector: {disk: ssd}"),
				pod("api-1", "nodeName: a", of("Deployment", "api")),
				deployment("web", 2, ""), pod("bare", ""),
			},
			want: []string{"3 Taint: bare web", "5 NodeSelector: api"},
		},
		"a full pool is the cause, and not another pool's taint": {
			objects: objects{node("a", ""), node("b", "db:NoSchedule"), pod("big", "nodeName: a, "+cpu(3)), pod("web", cpu(2))},
			want:    []string{"1 Resources: web"}, fix: "explain",
		},
		"the volume is the cause, if the nodes that the pod selects cannot reach it": {
			objects: append(volumeOn("a"), node("a", ""), node("b", ""), pod("db", "nodeSelector: {kubernetes.io/hostname: b}, "+claimsData)),
			want:    []string{"1 Volume: db"}, fix: "pv/data",
		},
		"labels that no node has together": {
			objects: objects{labelled(node("a", ""), "x"), labelled(node("b", ""), "z"), pod("web", "nodeSelector: {x: x, z: z}")},
			want:    []string{"1 NodeSelector: web"}, fix: "--label-columns=x,z",
		},
		"a topology key that no node has": {
			objects: objects{node("a", ""), pod("web", overRacks)}, want: []string{"1 TopologySpread: web"}, fix: "--show-labels",
		},
		"full nodes are the cause, and not those outside the topology": {
			objects: objects{
				node("a", ""), labelled(node("b", ""), "rack"), pod("big", "nodeName: b, "+cpu(3)), pod("web", overRacks+", "+cpu(2)),
			},
			want: []string{"1 Resources: web"},
		},
		"replicas that fit alone, but not together": {
			objects: objects{node("a", ""), deployment("web", 5, cpu(2))}, want: []string{"3 Resources: web", "2 wait for Creation: web"},
		},
		"a quota is raised by what all of its workloads lack": {
			objects: objects{node("a", ""), quota("pods: 1"), deployment("api", 2, ""), deployment("web", 2, "")},
			want:    []string{"3 Quota: api web", "1 wait for Creation: api"}, fix: `{"pods":"4"}`,
		},
		"a pod that a quota refuses takes none of it": {
			objects: objects{node("a", ""), quota("cpu: 2"), deployment("api", 1, cpu(3)), deployment("web", 1, cpu(1))},
			want:    []string{"1 Quota: api", "1 wait for Creation: web"}, fix: `{"cpu":"4"}`, says: "0 is used; each pod needs 3",
		},
		"a fix names the workloads that it does not help": {
			objects: objects{
				node("a", "x:NoSchedule"), pod("big", "nodeName: a, "+cpu(3)), deployment("api", 1, cpu(2)), deployment("web", 1, ""),
			},
			want: []string{"2 Taint: api web"}, fix: "# This does not help shop/api;",
		},
		"what stands in the way besides a taint is named": {
			objects: objects{node("a", "x:NoSchedule"), pod("big", "nodeName: a, "+cpu(3)), pod("web", cpu(2))},
			want:    []string{"1 Taint: web"}, says: "not enough cpu",
		},
		"an add-on is told why it gets no toleration for spot nodes": {
			objects: objects{node("a", "spot:NoSchedule"), pod("dns", "priorityClassName: system-cluster-critical")},
			want:    []string{"1 Taint: dns"}, says: "no fix for spot nodes",
		},
		"a DaemonSet that is too large for every node is not left without any": {
			objects: objects{labelled(node("a", ""), corev1.LabelInstanceTypeStable), coretest.DaemonSet("logs", "", cpu(9))},
			want:    []string{"1 Resources: logs"}, fix: "explain", says: "Lower its request",
		},
		"later ordinals wait for one that is not Ready": {
			objects: objects{node("a", ""), statefulSet(3, ""), pod("db-0", "nodeName: a", of("StatefulSet", "db"), refused(""))},
			want:    []string{"2 wait for Readiness: db"},
		},
		"dead nodes are one cause": {
			objects: objects{
				node("a", unreachable), node("b", unreachable), pod("x", "nodeName: a", deleted(0)), pod("z", "nodeName: b", deleted(0)),
			},
			want: []string{"2 Terminating: x z"}, fix: "NoExecute\nkubectl taint nodes b ", says: "the dead nodes a and b",
		},
		"a pod whose node was deleted does not run": {
			objects: objects{node("a", ""), pod("web", "nodeName: gone")}, want: []string{"1 wait for Eviction: web"},
		},
		"a pod waits for one that it must be near": {
			objects: objects{node("a", ""), deployment("cache", 1, ""), deployment("web", 1, "affinity: {podAffinity: "+
				"{requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, "+
				"labelSelector: {matchLabels: {app: cache}}}]}}")},
			want: []string{"1 wait for Creation: cache", "1 wait for Partner: web"},
		},
		"the command for a workload that is down comes first": {
			objects: objects{
				node("a", unreachable), node("b", unreachable), node("c", ""), deployment("api", 1, ""), statefulSet(1, ""),
				pod("api-1", "nodeName: a", of("Deployment", "api"), deleted(0)), pod("api-2", "nodeName: c", of("Deployment", "api")),
				pod("db-0", "nodeName: b", of("StatefulSet", "db"), deleted(0)),
			},
			want: []string{"2 Terminating: db api"}, fix: "data.\nkubectl taint nodes b ",
		},
		"a patch to a cloud's add-on does not last": {
			objects: objects{node("a", ""), managed(deployment("dns", 1, "nodeSelector: {kubernetes.io/hostname: A}"))},
			want:    []string{"1 NodeSelector: dns"}, fix: "# Its cloud will undo this",
		},
		"a quota stops a rollout": {
			objects: objects{
				node("a", ""), quota("pods: 1"), rolling, replicaSet("old", rolling), replicaSet("new", rolling),
				pod("web-1", "nodeName: a", of("ReplicaSet", "old")),
			},
			want: []string{"1 Quota: web"},
		},
		"a rollout waits for the place of its old pod": {
			objects: objects{
				node("a", ""), rolling, replicaSet("old", rolling), replicaSet("new", rolling),
				pod("web-1", "nodeName: a, "+apart, of("ReplicaSet", "old")), pod("web-2", apart, of("ReplicaSet", "new")),
			},
			want: []string{"1 PodAntiAffinity: web"}, fix: `"maxUnavailable":1`,
		},
		"later ordinals wait behind a stale pod": {
			objects: objects{node("a", "x:NoSchedule"), statefulSet(3, "x"), pod("db-0", "", of("StatefulSet", "db"))},
			want:    []string{"3 StaleTemplate: db"}, fix: "status.phase=Pending,metadata.name=db-0",
		},
		"a StatefulSet's fix also replaces its Pending pod": {
			objects: objects{node("a", "x:NoSchedule"), statefulSet(1, ""), pod("db-0", "", of("StatefulSet", "db"))},
			want:    []string{"1 Taint: db"}, fix: "]'\nkubectl delete pod",
		},
		"a policy's toleration never came": {
			objects: objects{node("a", "x:NoSchedule"), coretest.Policy("x", "spec: {tolerations: [{key: x, operator: Exists}]}"),
				pod("web", "")},
			want: []string{"1 Taint: web"}, fix: "pod/web",
		},

		"a dead node's fix comes with its warning": {
			objects: objects{node("a", unreachable), statefulSet(1, ""),
				pod("db-0", "nodeName: a", of("StatefulSet", "db"), deleted(0))},
			want: []string{"1 Terminating: db"}, fix: "# The machine must be off",
		},
		"a finalizer keeps an ordinal, and is not removed": {
			objects: objects{
				node("a", ""), statefulSet(1, ""), pod("db-0", "nodeName: a", of("StatefulSet", "db"), deleted(time.Hour, "backup")),
			},
			want: []string{"1 Terminating: db"}, fix: "kubectl describe",
		},
		"a pod within its grace period makes room": {
			objects: objects{node("a", ""), pod("old", "nodeName: a, "+cpu(3), deleted(-time.Second)), pod("web", cpu(3))},
			want:    []string{"1 wait for Termination: web"},
		},
		"a pod on a dead node is about to be evicted": {
			objects: objects{node("a", unreachable), pod("web", "nodeName: a")}, want: []string{"1 wait for Eviction: web"},
		},
		"a pod tolerates its dead node for ever": {
			objects: objects{node("a", unreachable), coretest.StoredPod("web", "(any)", "nodeName: a")}, want: []string{"1 Taint: web"},
		},

		"a pod was just created": {
			objects: objects{node("a", ""), aged(pod("web", "schedulingGates: [{name: x}]"), time.Second)},
			want:    []string{"1 wait for Scheduling: web"},
		},
		"a new pod that the scheduler has refused is broken": {
			objects: objects{node("a", "x:NoSchedule"), aged(pod("web", "", refused("untolerated taint")), time.Second)},
			want:    []string{"1 Taint: web"},
		},
		"no scheduler runs": {objects: objects{node("a", ""), pod("web", "")}, want: []string{"1 Scheduler: web"}, fix: "lease"},
		"the scheduler finds no node where there is one": {
			objects: objects{node("a", ""), pod("web", "", refused("an extender said no"))}, want: []string{"1 Scheduler (disputed): web"},
		},
		"the scheduler has another reason": {
			objects: objects{node("a", "x:NoSchedule"), pod("web", "", refused("1 Insufficient cpu"))},
			want:    []string{"1 Taint (disputed): web"},
		},
		"a pod preempts": {
			objects: objects{node("a", ""), pod("low", "nodeName: a, "+cpu(3), deleted(0)), pod("web", cpu(3), nominated)},
			want:    []string{"1 wait for Preemption: web"},
		},
		"a victim does not go": {
			objects: objects{node("a", ""), pod("low", "nodeName: a, "+cpu(3), deleted(time.Hour, "backup")),
				pod("web", cpu(3), nominated)},
			want: []string{"1 Terminating: web"}, fix: "pod/low",
		},

		"a gate is about to open": {
			objects: objects{warming(time.Minute), gate, pod("web", "")}, want: []string{"1 wait for NodeStartup: web"},
		},
		"a gate is stuck": {objects: objects{warming(time.Hour), gate, pod("web", "")}, want: []string{"1 Gate: web"}},
		"a new node is not Ready yet": {
			objects: objects{aged(node("a", corev1.TaintNodeNotReady+":NoSchedule"), time.Minute), pod("web", "")},
			want:    []string{"1 wait for NodeStartup: web"},
		},
		"an old node is not Ready": {
			objects: objects{aged(node("a", corev1.TaintNodeNotReady+":NoSchedule"), time.Hour), pod("web", "")},
			want:    []string{"1 Taint: web"}, fix: "describe node/a",
		},
		"a pool adds a node": {
			objects: objects{gate, aged(pod("web", ""), time.Minute)}, pool: warmPool, want: []string{"1 wait for Provisioning: web"},
		},
		"a pool has added none": {objects: objects{pod("web", "")}, pool: plainPool, want: []string{"1 Resources: web"}, fix: "nodepools"},
		"Karpenter counts on a stuck node": {
			objects: objects{warming(time.Hour), gate, aged(pod("web", ""), time.Minute)}, pool: warmPool,
			want: []string{"1 Gate: web"}, fix: "explain node/a",
		},
		"a pool does not declare its gate": {
			objects: objects{gate, aged(pod("web", ""), time.Minute)}, pool: plainPool, want: []string{"1 Gate: web"}, fix: "startupTaints",
		},
		"a pool keeps out the DaemonSet that its gate waits for": {
			objects: objects{
				coretest.Gate("warm", "spec: {waitFor: [{daemonSet: {namespace: shop, name: agent}}]}"),
				coretest.DaemonSet("agent", "", ""),
				coretest.Deployment("web", "gpu", ""),
			},
			pool: &cluster.NodePool{Name: "gpu", Taints: coretest.Taints("gpu:NoSchedule")},
			want: []string{"1 Deadlock: web"}, fix: "daemonset/agent",
		},
	} {
		t.Run(name, func(t *testing.T) {
			builder := liveBuilder(test.objects)
			if test.pool != nil {
				builder.AddNodePool(test.pool)
			}
			r := run(builder)
			if diff := cmp.Diff(test.want, summary(r), cmpopts.EquateEmpty()); diff != "" {
				t.Fatalf("(-want +got):\n%s", diff)
			}
			if test.fix != "" && !strings.Contains(r.Causes[0].Fix, test.fix) {
				t.Errorf("the fix lacks %q:\n%s", test.fix, r.Causes[0].Fix)
			}
			if test.says != "" && !strings.Contains(r.Causes[0].Message+r.Causes[0].Advice, test.says) {
				t.Errorf("%q is not in %q or %q", test.says, r.Causes[0].Message, r.Causes[0].Advice)
			}
			if slices.ContainsFunc(r.Causes, func(c *Cause) bool { return c.Fix == "" || c.Advice == "" }) {
				t.Error("a cause has no fix or no advice")
			}
		})
	}
}

func TestOnlyAMisspeltLabelIsCorrected(t *testing.T) {
	for _, test := range []struct {
		value, has string
		misspelt   bool
	}{
		{"genral", "general", true}, {"generall", "general", true}, {"genreal", "general", true}, {"GPU", "gpu", true},
		{"arm64", "amd64", false}, {"gpu", "cpu", false}, {"us-east-1c", "us-east-1a", false}, {"node-12", "node-1", false},
		{"team-b", "team-a", false}, {"xlarge", "large", false}, {"nonprod", "prod", false},
	} {
		n := node("a", "")
		n.Labels["pool"] = test.has
		r := run(liveBuilder(objects{n, deployment("web", 1, "nodeSelector: {pool: "+test.value+"}")}))
		if c := r.Causes[0]; c.Mends != test.misspelt {
			t.Errorf("for %s beside %s, the fix is %s", test.value, test.has, c.Fix)
		}
	}
}

func TestWhatCouldNotBeReadIsNeverCalledWell(t *testing.T) {
	for _, withheld := range []string{"nodes", "pods", "deployments"} {
		builder := liveBuilder(objects{deployment("web", 1, ""), pod("web-1", "nodeName: a", of("Deployment", "web"))})
		builder.AddUnread(cluster.Unread{Resource: withheld, Cause: gap.CauseForbidden})
		if r := run(builder); r.Complete || len(r.NotChecked) == 0 || len(r.Causes) > 0 {
			t.Errorf("without %s: complete %t, not checked %v, %v", withheld, r.Complete, r.NotChecked, summary(r))
		}
	}
}

func TestAmongManyNodesTheOneThatMattersIsFound(t *testing.T) {
	const nodes = 400
	var o objects
	for i := range nodes {
		n := node(fmt.Sprint("n", i), "")
		o = append(o, n, pod(fmt.Sprint("filler-", i), "nodeName: "+n.Name+", "+cpu(2)))
	}
	const port = "containers: [{name: c, ports: [{hostPort: 80}]}]"
	o = append(o, pod("pinned", "nodeSelector: {kubernetes.io/hostname: n77}, "+cpu(3)), pod("fits", port))
	for i := range nodes - 1 {
		o = append(o, pod(fmt.Sprint("server-", i), fmt.Sprintf("nodeName: n%d, %s", i, port)))
	}
	if diff := cmp.Diff([]string{"1 Scheduler: fits", "1 Resources: pinned"}, summary(run(liveBuilder(o)))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// BenchmarkRun has 5,000 nodes and 150,000 pods. One workload in 25 is Pending, for one of three causes.
func BenchmarkRun(b *testing.B) {
	builder := liveBuilder(nil)
	for object := range synthetic.Cluster(5000) {
		builder.Add(broken(object))
	}
	snapshot := builder.Snapshot()
	var r *Result
	for b.Loop() {
		r = Run(snapshot, cluster.DefaultSettings(), func(*cluster.Workload) bool { return true })
	}
	pods, workloads := 0, 0
	for _, c := range r.Causes {
		pods, workloads = pods+c.Count, workloads+len(c.Workloads)
	}
	b.ReportMetric(float64(pods), "stuck-pods")
	b.ReportMetric(float64(workloads), "broken-workloads")
}

func broken(object runtime.Object) runtime.Object {
	p, isPod := object.(*corev1.Pod)
	if !isPod || p.OwnerReferences[0].Kind == cluster.KindDaemonSet {
		return object
	}
	draw := crc32.ChecksumIEEE([]byte(p.OwnerReferences[0].Name))
	if draw%25 != 0 {
		return object
	}
	p = p.DeepCopy()
	p.Spec.NodeName, p.Spec.Tolerations, p.Status = "", nil, corev1.PodStatus{Phase: corev1.PodPending}
	switch draw % 3 {
	case 0:
		p.Spec.NodeSelector = map[string]string{"pool": "pool-4"}
	case 1:
		p.Spec.NodeSelector = map[string]string{"pool": "retired"}
	default:
		p.Spec.NodeSelector = nil
		p.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = *resource.NewMilliQuantity(31_700+int64(draw%100), resource.DecimalSI)
	}
	return p
}
