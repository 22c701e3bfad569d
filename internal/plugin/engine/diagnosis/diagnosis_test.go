package diagnosis

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/schedule"
)

type (
	objects = coretest.Objects
	reasons = []schedule.ReasonType
)

var node = coretest.Node

const (
	oneGPU = "containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]"
	apart  = `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
		{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}`
	claimsData = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"
)

func cpus(n int) string { return fmt.Sprintf("containers: [{resources: {requests: {cpu: %d}}}]", n) }

func web(replicas int32, spec string) *appsv1.Deployment {
	d := coretest.Deployment("web", "", spec)
	d.Spec.Replicas = &replicas
	return d
}

func statefulSet(tolerations, spec string) *appsv1.StatefulSet {
	d := coretest.Deployment("web", tolerations, spec)
	return &appsv1.StatefulSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.StatefulSetSpec{Template: d.Spec.Template}}
}

// podOf is a stored pod whose controller is named web.
func podOf(kind, name, spec string) *corev1.Pod {
	pod := coretest.StoredPod(name, "", spec)
	pod.Labels = map[string]string{"app": "web"}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: "web", Controller: new(true)}}
	return pod
}

func labelled(n *corev1.Node, labels map[string]string) *corev1.Node {
	maps.Copy(n.Labels, labels)
	return n
}

func withGPU(n *corev1.Node) *corev1.Node {
	n.Status.Allocatable["nvidia.com/gpu"] = resource.MustParse("1")
	return n
}

// judgeWeb returns a judge, and the workload named web.
func judgeWeb(o objects) (*Judge, *cluster.Workload) {
	j := New(o.Snapshot(), cluster.DefaultSettings())
	all := j.Snapshot.Workloads()
	return j, all[slices.IndexFunc(all, func(w *cluster.Workload) bool { return w.Name == "web" })]
}

func check[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func typesOf(all []schedule.Reason) (types reasons) {
	for _, r := range all {
		types = append(types, r.Type)
	}
	return types
}

func TestAPendingPodIsJudgedByItsOwnSpec(t *testing.T) {
	type outcome struct {
		Stranded, Stale, Healed bool
		Nodes                   int
	}
	tainted := node("a", "db:NoSchedule")
	partitioned := statefulSet("db", "")
	partitioned.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
	nominated := podOf("StatefulSet", "web-0", cpus(4))
	nominated.Status.NominatedNodeName = "a"
	withSidecar := "containers: [{resources: {requests: {cpu: 4}}}, {resources: {requests: {cpu: 1}}}]"
	forA := `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
		{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}}}`
	for name, test := range map[string]struct {
		objects objects
		want    outcome
	}{
		"its template has gained the toleration": {
			objects{tainted, statefulSet("db", ""), podOf("StatefulSet", "web-0", "")}, outcome{Stranded: true, Stale: true, Nodes: 1},
		},
		"below the partition it would come back the same": {
			objects{tainted, partitioned, podOf("StatefulSet", "web-0", "")}, outcome{Stranded: true, Nodes: 1},
		},
		"an injected sidecar would come back too": {
			objects{node("a", ""), statefulSet("", cpus(4)), podOf("StatefulSet", "web-0", withSidecar)}, outcome{Stranded: true, Nodes: 1},
		},
		"a policy owes it the toleration": {
			objects{tainted, podOf("StatefulSet", "web-0", ""), coretest.Policy("db", "spec: {tolerations: [{key: db, operator: Exists}]}")},
			outcome{Stranded: true, Healed: true, Nodes: 1},
		},
		"the room that is kept for it is its own": {objects{node("a", ""), nominated}, outcome{Nodes: 1}},
		"a DaemonSet's pod has one node to ask": {
			objects{tainted, node("b", ""), coretest.DaemonSet("web", "", ""), podOf("DaemonSet", "web-x", forA)},
			outcome{Stranded: true, Nodes: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			j, w := judgeWeb(test.objects)
			d := j.PendingPod(w, w.Pods[0])
			got := outcome{Stranded: d.Stranded(), Stale: d.Stale, Healed: d.Healing != nil}
			for _, group := range d.NodeGroups {
				got.Nodes += group.Nodes.Len()
			}
			check(t, test.want, got)
		})
	}
}

func TestOnlyAlikePodsShareADiagnosis(t *testing.T) {
	indexed := func(name, spec string) *corev1.Pod {
		pod := podOf("StatefulSet", name, spec)
		pod.Labels[appsv1.StatefulSetPodNameLabel] = name
		return pod
	}
	j, w := judgeWeb(objects{node("a", ""), indexed("web-0", cpus(5)), indexed("web-1", cpus(5)), indexed("web-2", cpus(1))})
	first, second, third := j.PendingPod(w, w.Pods[0]), j.PendingPod(w, w.Pods[1]), j.PendingPod(w, w.Pods[2])
	check(t, []bool{true, true, false}, []bool{first == second, first.Stranded(), third.Stranded()})
}

func TestHolds(t *testing.T) {
	class := func(mode storagev1.VolumeBindingMode) *storagev1.StorageClass {
		return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Provisioner: "example.com/disk", VolumeBindingMode: &mode}
	}
	claim := func(name string, phase corev1.PersistentVolumeClaimPhase) *corev1.PersistentVolumeClaim {
		return &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: coretest.Namespace, Name: name},
			Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: new("disk")},
			Status:     corev1.PersistentVolumeClaimStatus{Phase: phase},
		}
	}
	immediate, late := class(storagev1.VolumeBindingImmediate), class(storagev1.VolumeBindingWaitForFirstConsumer)
	const gated = "schedulingGates: [{name: example.com/queue}]"
	volume := reasons{schedule.ReasonVolume}
	for name, test := range map[string]struct {
		objects objects
		want    reasons
	}{
		"a scheduling gate":                 {objects{web(1, gated)}, reasons{schedule.ReasonSchedulingGate}},
		"a gate that something removes":     {objects{web(1, gated), podOf("Deployment", "web-x", "nodeName: a")}, nil},
		"a claim that a cluster lacks":      {objects{web(1, claimsData), late, claim("other", "")}, volume},
		"a claim that manifests leave out":  {objects{web(1, claimsData)}, nil},
		"a claim that got no volume":        {objects{web(1, claimsData), immediate, claim("data", corev1.ClaimPending)}, volume},
		"a claim that is yet to be applied": {objects{web(1, claimsData), immediate, claim("data", "")}, nil},
		"a claim that waits for the pod":    {objects{web(1, claimsData), late, claim("data", corev1.ClaimPending)}, nil},
		"a class that a cluster lacks":      {objects{web(1, "priorityClassName: high"), late}, reasons{schedule.ReasonRefused}},
		"a class that manifests leave out":  {objects{web(1, "priorityClassName: high")}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			j, w := judgeWeb(append(test.objects, node("a", "")))
			check(t, test.want, typesOf(j.NextPod(w).Holds))
		})
	}
}

func TestTheNearestMissHasWhatThePodAsksFor(t *testing.T) {
	pressed := corev1.TaintNodeDiskPressure + ":NoSchedule " + corev1.TaintNodeMemoryPressure + ":NoSchedule"
	small := node("a", "")
	small.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("1")
	for name, o := range map[string]objects{
		"a GPU":                {node("a", ""), withGPU(node("b", pressed)), web(1, oneGPU)},
		"a GPU that is in use": {node("a", ""), withGPU(node("b", "x:NoSchedule")), coretest.StoredPod("p", "", "nodeName: b, "+oneGPU), web(1, oneGPU)},
		"a label":              {node("a", ""), node("b", pressed), web(1, "nodeSelector: {pool: b}")},
		"the size":             {small, node("b", pressed), coretest.StoredPod("p", "", "nodeName: b, "+cpus(3)), web(1, cpus(2))},
	} {
		t.Run(name, func(t *testing.T) {
			j, w := judgeWeb(o)
			check(t, []string{"b"}, j.Diagnose(j.NextPod(w)).NearestMiss.Nodes.Names())
		})
	}
}

func TestWhereAFixSendsAPod(t *testing.T) {
	addOn := web(1, "priorityClassName: system-cluster-critical")
	spot := func(name, taints string) *corev1.Node {
		return labelled(node(name, taints), map[string]string{"karpenter.sh/capacity-type": "spot"})
	}
	fargate := labelled(node("a", "eks.amazonaws.com/compute-type=fargate:NoSchedule"),
		map[string]string{"eks.amazonaws.com/compute-type": "fargate"})
	daemonSet, system := coretest.DaemonSet("web", "", ""), node("b", "CriticalAddonsOnly:NoSchedule")
	confined := coretest.Policy("ours", "spec: {enforce: true, nodeSelector: {pool: b}}")
	for name, test := range map[string]struct {
		objects objects
		want    []string
	}{
		"an add-on to the system pool":       {objects{node("a", "x:NoSchedule"), system, addOn}, []string{"b"}},
		"an application elsewhere":           {objects{system, node("c", "x:NoSchedule y:NoSchedule"), web(1, "")}, []string{"c"}},
		"no add-on to spot nodes":            {objects{spot("a", "x:NoSchedule"), addOn}, nil},
		"nor where they share the taint":     {objects{node("a", "x:NoSchedule"), spot("b", "x:NoSchedule y:PreferNoSchedule"), addOn}, nil},
		"an application to spot nodes":       {objects{spot("a", "x:NoSchedule"), web(1, "")}, []string{"a"}},
		"a node's agent to spot nodes":       {objects{spot("a", "x:NoSchedule"), coretest.DaemonSet("web", "", "priorityClassName: system-node-critical")}, []string{"a"}},
		"no DaemonSet to Fargate":            {objects{fargate, node("b", ""), daemonSet}, nil},
		"a pod without a GPU away from them": {objects{node("a", "nvidia.com/gpu:NoSchedule"), node("b", "x:NoSchedule"), web(1, "")}, []string{"b"}},
		"a confined DaemonSet to its pool":   {objects{node("a", "x:NoSchedule"), node("b", "y:NoSchedule"), confined, daemonSet}, []string{"b"}},
		"and not to another":                 {objects{node("a", "x:NoSchedule"), node("b", ""), confined, daemonSet}, nil},
		"no tenant to a pool that a policy gives to others": {
			objects{node("a", "theirs:NoSchedule"), web(1, ""),
				coretest.Policy("ours", "spec: {enforce: true, tolerations: [{key: ours, operator: Exists}]}"),
				coretest.Policy("theirs", "spec: {podSelector: {matchLabels: {app: db}}, tolerations: [{key: theirs, operator: Exists}]}")},
			nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			j, w := judgeWeb(test.objects)
			var got []string
			if fix := j.Diagnose(j.NextPod(w)).Fix; fix != nil {
				got = fix.Opens.Nodes
			}
			check(t, test.want, got)
		})
	}
}

func TestReplicasTogether(t *testing.T) {
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: coretest.Namespace, Name: "pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("3")}},
	}
	low := func(name, node string) *corev1.Pod {
		return coretest.StoredPod(name, "", "priority: -1, nodeName: "+node+", "+cpus(4))
	}
	type outcome struct {
		Running, Fit, Blocked, OverQuota int
		Reasons                          reasons
	}
	room := reasons{schedule.ReasonResources}
	for name, test := range map[string]struct {
		objects objects
		want    outcome
	}{
		"all fit":            {objects{web(4, cpus(2))}, outcome{Fit: 4}},
		"room":               {objects{web(5, cpus(3))}, outcome{Fit: 2, Blocked: 3, Reasons: room}},
		"a billion":          {objects{web(1e9, cpus(3))}, outcome{Fit: 2, Blocked: 1e9 - 2, Reasons: room}},
		"room by preemption": {objects{web(5, cpus(2)), low("p", "a"), low("q", "b")}, outcome{Fit: 4, Blocked: 1, Reasons: room}},
		"anti-affinity": {
			objects{web(3, apart), podOf("Deployment", "web-x", "nodeName: a, "+apart)},
			outcome{Running: 1, Fit: 1, Blocked: 1, Reasons: reasons{schedule.ReasonPodAntiAffinity}},
		},
		"a quota, which counts a Pending pod once": {
			objects{web(5, ""), quota, podOf("Deployment", "web-x", "")},
			outcome{Fit: 3, Blocked: 2, OverQuota: 2, Reasons: reasons{schedule.ReasonQuota}},
		},
		"a Pending pod by its own spec": {
			objects{web(2, ""), podOf("Deployment", "web-x", cpus(5))}, outcome{Fit: 1, Blocked: 1, Reasons: room},
		},
	} {
		t.Run(name, func(t *testing.T) {
			j, w := judgeWeb(append(test.objects, node("a", ""), node("b", "")))
			// The second answer shows that the first left nothing behind.
			for range 2 {
				r := j.Replicas(w)
				check(t, test.want, outcome{r.Running, r.Fit, r.Blocked, r.OverQuota, typesOf(r.Reasons)})
			}
		})
	}
}
