package relocation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/relocation"
)

const retired = "when: {taints: [{key: retired}]}"

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type objects = coretest.Objects

func object[T any](name, fields string) *T {
	o := new(coretest.YAML[T]("{" + fields + "}"))
	any(o).(metav1.Object).SetName(name)
	any(o).(metav1.Object).SetNamespace(coretest.Namespace)
	return o
}

func controlledBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, Controller: new(true)}}
}

// podsOf returns a pod on each of the nodes. It is Ready unless the node's name ends in "!".
func podsOf(name string, template *corev1.PodTemplateSpec, owners []metav1.OwnerReference, nodes string) (pods objects) {
	for i, node := range strings.Fields(nodes) {
		pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
		pod.Namespace, pod.Name, pod.OwnerReferences = coretest.Namespace, fmt.Sprintf("%s-%d", name, i), owners
		pod.Spec.NodeName, pod.Status.Phase = strings.TrimSuffix(node, "!"), corev1.PodRunning
		if pod.Spec.NodeName == node {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
		pods = append(pods, pod)
	}
	return pods
}

func templateOf(name, fields string) corev1.PodTemplateSpec {
	t := coretest.YAML[corev1.PodTemplateSpec]("{" + fields + "}")
	t.Labels = labels.Merge(t.Labels, labels.Set{"app": name})
	return t
}

// deployment returns a Deployment, its ReplicaSet and its pods.
func deployment(name, nodes, spec, template string) objects {
	d := object[appsv1.Deployment](name, "spec: {"+spec+"}")
	d.Spec.Replicas, d.Spec.Template = new(int32(len(strings.Fields(nodes)))), templateOf(name, template)
	rs := object[appsv1.ReplicaSet](name+"-h1", "")
	rs.OwnerReferences, rs.Spec.Replicas, rs.Spec.Template = controlledBy("Deployment", name), d.Spec.Replicas, *d.Spec.Template.DeepCopy()
	rs.Spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "h1"
	return append(objects{d, rs}, podsOf(name, &rs.Spec.Template, controlledBy("ReplicaSet", rs.Name), nodes)...)
}

func statefulSet(name, nodes, template string) objects {
	s := object[appsv1.StatefulSet](name, "")
	s.Spec.Replicas, s.Spec.Template = new(int32(len(strings.Fields(nodes)))), templateOf(name, template)
	return append(objects{s}, podsOf(name, &s.Spec.Template, controlledBy("StatefulSet", name), nodes)...)
}

func job(spec string) objects {
	const name = "etl"
	j := object[batchv1.Job](name, "spec: {"+spec+"}")
	j.Spec.Template = templateOf(name, "")
	return append(objects{j}, podsOf(name, &j.Spec.Template, controlledBy("Job", name), "old")...)
}

func budget(name, spec string) *policyv1.PodDisruptionBudget {
	return object[policyv1.PodDisruptionBudget](name, "spec: {selector: {matchLabels: {app: web}}, "+spec+"}")
}

func cpu(amount string) string {
	return "spec: {containers: [{name: c, resources: {requests: {cpu: " + amount + "}}}]}"
}

// lastPod changes the last of the objects, which is a pod.
func lastPod(all objects, change func(*corev1.Pod)) objects {
	change(all[len(all)-1].(*corev1.Pod))
	return all
}

func clusterOf(more objects) *relocation.Cluster {
	snapshot := append(objects{coretest.Node("old", "retired:NoSchedule"), coretest.Node("new", "")}, more...).Snapshot()
	return relocation.NewCluster(snapshot, policy.SetOf(snapshot, cluster.DefaultSettings()), now)
}

func relocationOf(name, spec string) *relocation.Relocation {
	return relocation.New(object[v1alpha1.Relocation](name, "spec: {"+spec+"}"))
}

// summary has an entry for each pod of a plan.
func summary(plan relocation.Plan) string {
	var entries []string
	for _, m := range plan.Start {
		entries = append(entries, m.Pod.Name+"="+string(m.Method))
	}
	for _, s := range plan.Queued {
		entries = append(entries, s.Pod.Name+"=queued")
	}
	for _, s := range plan.InFlight {
		entries = append(entries, s.Pod.Name+"=moving")
	}
	for _, s := range plan.Stuck {
		entries = append(entries, s.Pod.Name+"="+string(s.Type))
	}
	slices.Sort(entries)
	return strings.Join(entries, " ")
}

func TestPlan(t *testing.T) {
	const (
		recreate  = "strategy: {type: Recreate}"
		downtime  = retired + ", allow: [Downtime]"
		claimed   = "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}"
		onePerAny = "spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
			"[{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}}}"
	)
	web := func(more ...objects) objects { return slices.Concat(append(more, deployment("web", "old", "", ""))...) }
	claim := func(mode, volume string) objects {
		pv := object[corev1.PersistentVolume]("pv", "spec: {"+volume+"}")
		return objects{pv, object[corev1.PersistentVolumeClaim]("data", "spec: {volumeName: pv, accessModes: ["+mode+"]}")}
	}
	cordoned, oldInZone, newInZone := coretest.Node("old", ""), coretest.Node("old", "retired:NoSchedule"), coretest.Node("new", "")
	cordoned.Spec.Unschedulable, oldInZone.Labels["zone"], newInZone.Labels["zone"] = true, "a", "a"
	quota := objects{object[corev1.ResourceQuota]("q", "spec: {hard: {pods: '1'}}")}
	backOff := func(value string) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Annotations = map[string]string{v1alpha1.BackOffAnnotation: value} }
	}
	terminating := func(due time.Duration) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: now.Add(due)} }
	}
	quotaOfTwo := objects{object[corev1.ResourceQuota]("q", "spec: {hard: {pods: '2'}}")}
	custom := func(template string) objects {
		owners := []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Flow", Name: "f", Controller: new(true)}}
		return podsOf("f", new(templateOf("f", template)), owners, "new old")
	}
	behind := func(strategy string) objects {
		objects := statefulSet("db", "old new", "metadata: {labels: {controller-revision-hash: r1}}")
		set := objects[0].(*appsv1.StatefulSet)
		set.Spec.UpdateStrategy, set.Status.UpdateRevision = coretest.YAML[appsv1.StatefulSetUpdateStrategy](strategy), "r2"
		return objects
	}
	const (
		jobs       = retired + ", allow: [Jobs]"
		disruption = "{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}"
		anyExit    = "{action: FailJob, onExitCodes: {operator: NotIn, values: [0]}}"
		oneExit    = "{action: FailJob, onExitCodes: {operator: In, values: [42]}}"
	)

	for name, c := range map[string]struct {
		spec    string
		objects objects
		want    string
	}{
		"one replica starts first":  {retired, web(), "web-0=StartFirst"},
		"a taint that is not named": {"when: {taints: [{key: other}]}", web(), ""},
		"another value":             {"when: {taints: [{key: retired, value: 'yes'}]}", web(), ""},
		"a pattern":                 {"when: {taints: [{key: 'ret*'}]}", web(), "web-0=StartFirst"},
		"PreferNoSchedule":          {retired, web(objects{coretest.Node("old", "retired:PreferNoSchedule")}), ""},
		"other nodes":               {retired + ", nodeSelector: {matchLabels: {pool: new}}", web(), ""},
		"other pods":                {retired + ", podSelector: {matchLabels: {app: db}}", web(), ""},
		"other namespaces":          {retired + ", namespaceSelector: {matchLabels: {team: a}}", web(), ""},
		"a cordon before its taint": {"when: {taints: [{key: node.kubernetes.io/unschedulable}]}", web(objects{cordoned}), "web-0=StartFirst"},
		"paused":                    {retired + ", paused: true", web(), "web-0=queued"},

		"a policy lets the next pod stay": {retired,
			web(objects{coretest.Policy("p", "spec: {tolerations: [{key: retired, operator: Exists}]}")}), ""},
		"only the old pod tolerates": {retired,
			lastPod(web(), func(p *corev1.Pod) { p.Spec.Tolerations = coretest.Tolerations("retired") }), "web-0=StartFirst"},
		"a dry run is no cause": {"when: {placementChanged: true}",
			web(objects{coretest.Policy("p", "spec: {dryRun: true, nodeSelector: {pool: new}}")}), ""},
		"a policy's selector": {"when: {placementChanged: true}",
			web(objects{coretest.Policy("p", "spec: {nodeSelector: {pool: new}}")}), "web-0=StartFirst"},
		"a policy's affinity": {"when: {placementChanged: true}", web(objects{coretest.Policy("p", "spec: {nodeAffinity: "+
			"{requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: NotIn, values: [old]}]}]}}}")}),
			"web-0=StartFirst"},
		"its own selector is no policy": {"when: {placementChanged: true}", deployment("web", "old", "", "spec: {nodeSelector: {pool: new}}"), ""},

		"maxInFlight":       {retired + ", maxInFlight: 1", web(deployment("api", "old", "", "")), "api-0=StartFirst web-0=queued"},
		"one of a workload": {retired, deployment("web", "old old", "", ""), "web-0=StartFirst web-1=queued"},
		"maxSurge": {retired, deployment("web", "old old old", "strategy: {rollingUpdate: {maxSurge: 2}}", ""),
			"web-0=StartFirst web-1=StartFirst web-2=queued"},
		"room for one": {retired, slices.Concat(deployment("api", "old", "", cpu("3")), deployment("web", "old", "", cpu("3"))),
			"api-0=StartFirst web-0=NoPlace"},

		"Recreate, alone":        {retired, deployment("web", "old", recreate, ""), "web-0=Downtime"},
		"Recreate with Downtime": {downtime, deployment("web", "old", recreate, ""), "web-0=EvictFirst"},
		"maxSurge 0":             {retired, deployment("web", "old new", "strategy: {rollingUpdate: {maxSurge: 0}}", ""), "web-0=EvictFirst"},
		"a StatefulSet":          {retired, statefulSet("db", "old old", ""), "db-0=EvictFirst db-1=queued"},
		"a replica is down":      {downtime, statefulSet("db", "old new new!", ""), "db-0=NotReady"},
		"the one that is down":   {retired, statefulSet("db", "old! new", ""), "db-0=EvictFirst"},
		"another scheduler":      {retired, statefulSet("db", "old new", "spec: {schedulerName: gang}"), "db-0=NotChecked"},
		"ReadWriteOnce":          {retired, append(deployment("web", "old", "", claimed), claim("ReadWriteOnce", "")...), "web-0=Downtime"},
		"ReadWriteMany":          {retired, append(deployment("web", "old", "", claimed), claim("ReadWriteMany", "")...), "web-0=StartFirst"},
		"a disk that two replicas share": {downtime,
			append(deployment("web", "old old", "", claimed), claim("ReadWriteOnce", "accessModes: [ReadWriteOnce]")...),
			"web-0=LocalVolume web-1=LocalVolume"},
		"a disk of its own": {downtime,
			append(deployment("web", "old", "", claimed), claim("ReadWriteOnce", "accessModes: [ReadWriteOnce]")...), "web-0=EvictFirst"},
		"a local volume": {downtime, append(deployment("web", "old", "", claimed), claim("ReadWriteOnce", "local: {path: /d}")...),
			"web-0=LocalVolume"},
		"a Service by the hash": {downtime,
			web(objects{object[corev1.Service]("s", "spec: {selector: {pod-template-hash: h1}}")}), "web-0=EvictFirst"},
		"a Service by another hash": {retired,
			web(objects{object[corev1.Service]("s", "spec: {selector: {pod-template-hash: h2}}")}), "web-0=StartFirst"},
		"a NetworkPolicy by the hash": {downtime, web(objects{object[networkingv1.NetworkPolicy]("n",
			"spec: {ingress: [{from: [{podSelector: {matchLabels: {pod-template-hash: h1}}}]}]}")}), "web-0=EvictFirst"},

		"a bare pod":  {retired, objects{coretest.StoredPod("bare", "", "nodeName: old")}, "bare=NoController"},
		"a DaemonSet": {retired, podsOf("logs", new(templateOf("logs", "")), controlledBy("DaemonSet", "logs"), "old"), "logs-0=DaemonSet"},
		"a Job":       {retired, job(""), "etl-0=Job"},
		"Jobs":        {retired + ", allow: [Jobs]", job(""), "etl-0=EvictFirst"},
		"no retry":    {retired + ", allow: [Jobs]", job("backoffLimit: 0"), "etl-0=Job"},
		"emptyDir":    {retired, deployment("web", "old", "", "spec: {volumes: [{name: v, emptyDir: {}}]}"), "web-0=LocalData"},
		"LocalData": {retired + ", allow: [LocalData]", deployment("web", "old", "", "spec: {volumes: [{name: v, emptyDir: {}}]}"),
			"web-0=StartFirst"},
		"in memory": {retired, deployment("web", "old", "", "spec: {volumes: [{name: v, emptyDir: {medium: Memory}}]}"), "web-0=StartFirst"},
		"Karpenter's opt-out": {retired, deployment("web", "old", "", "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}"),
			"web-0=OptedOut"},
		"safe to evict": {retired,
			deployment("web", "old", "", "metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'}}"), "web-0=StartFirst"},
		"ignored": {retired, deployment("web", "old", "", "metadata: {labels: {tollgate.dev/ignore: 'true'}}"), "web-0=OptedOut"},
		"pinned":  {retired, deployment("web", "old", "", "spec: {nodeName: old}"), "web-0=NoPlace"},

		"minAvailable 1":   {retired, web(objects{budget("b", "minAvailable: 1")}), "web-0=StartFirst"},
		"maxUnavailable 0": {retired, web(objects{budget("b", "maxUnavailable: 0")}), "web-0=StartFirst"},
		"minAvailable 2":   {retired, web(objects{budget("b", "minAvailable: 2")}), "web-0=BudgetExhausted"},
		"two budgets":      {retired, web(objects{budget("a", "minAvailable: 0"), budget("b", "minAvailable: 0")}), "web-0=SeveralBudgets"},
		"a budget that will recover": {retired, append(deployment("web", "old new!", "", ""), budget("b", "minAvailable: 2")),
			"web-0=NotReady"},
		"a budget against evicting first": {retired, append(statefulSet("web", "old new", ""), budget("b", "maxUnavailable: 0")),
			"web-0=BudgetExhausted"},

		"a full quota":              {retired, web(quota), "web-0=Quota"},
		"a full quota and Downtime": {downtime, web(quota), "web-0=EvictFirst"},
		"in its own way":            {retired, append(deployment("web", "old", "", onePerAny), oldInZone, newInZone), "web-0=NoPlace"},
		"in its own way, Downtime":  {downtime, append(deployment("web", "old", "", onePerAny), oldInZone, newInZone), "web-0=EvictFirst"},
		"refused": {retired, append(deployment("web", "old", "", "spec: {tolerations: [{key: gpu, operator: Exists}]}"),
			coretest.Guard("g", "spec: {action: Deny, taints: [{key: gpu}]}")), "web-0=Refused"},
		"a rollout": {retired, lastPod(deployment("web", "old new", "", ""), func(p *corev1.Pod) {
			p.OwnerReferences, p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = controlledBy("ReplicaSet", "web-h2"), "h2"
		}), "web-0=Rollout"},

		"a Terminating pod remains": {retired, lastPod(web(), terminating(time.Hour)), "web-0=moving"},
		"and takes no slot": {retired + ", maxInFlight: 1",
			web(lastPod(deployment("api", "old", "", ""), terminating(time.Hour))), "api-0=moving web-0=StartFirst"},
		"one that never stops": {retired, lastPod(web(), terminating(-time.Hour)), "web-0=Overdue"},
		"quota that a Terminating pod holds": {downtime,
			web(quotaOfTwo, lastPod(deployment("api", "new", "", ""), terminating(time.Hour))), "web-0=Terminating"},
		"quota that another move holds": {downtime,
			web(objects{object[corev1.ResourceQuota]("q", "spec: {hard: {pods: '3'}}")}, deployment("api", "old", "", "")),
			"api-0=StartFirst web-0=queued"},
		"room that a sibling's move holds": {retired, deployment("web", "old old", "", cpu("3")), "web-0=StartFirst web-1=queued"},

		"a shared ReadWriteMany claim": {retired, append(deployment("web", "old old", "", claimed), claim("ReadWriteMany", "")...),
			"web-0=StartFirst web-1=queued"},
		"one writer or many readers": {retired, append(deployment("web", "old", "", claimed), claim("ReadWriteOnce, ReadOnlyMany", "")...),
			"web-0=Downtime"},
		"a disk in the template": {retired, deployment("web", "old", "", "spec: {volumes: [{name: v, iscsi: {iqn: a}}]}"), "web-0=Downtime"},
		"a driver's local volume": {downtime, append(deployment("web", "old", "", claimed), claim("ReadWriteOnce",
			"nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: lvm/node, operator: In, values: [old]}]}]}}")...),
			"web-0=LocalVolume"},

		"a custom controller's server": {retired, custom(""), "f-1=EvictFirst"},
		"a step of a workflow":         {retired, custom("spec: {restartPolicy: Never}"), "f-1=Job"},
		"a step, with Jobs":            {jobs, custom("spec: {restartPolicy: Never}"), "f-1=EvictFirst"},
		"a custom DaemonSet": {downtime, custom("spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
			"{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [old]}]}]}}}}"), "f-1=NoPlace"},
		"no retry for an index":      {jobs, job("backoffLimitPerIndex: 0"), "etl-0=Job"},
		"no retry under a policy":    {jobs, job("backoffLimit: 0, podFailurePolicy: {rules: [" + oneExit + "]}"), "etl-0=Job"},
		"a Job that fails on a kill": {jobs, job("podFailurePolicy: {rules: [" + anyExit + ", " + disruption + "]}"), "etl-0=Job"},
		"a Job that ignores evictions": {jobs,
			job("backoffLimit: 0, podFailurePolicy: {rules: [" + disruption + ", " + anyExit + "]}"), "etl-0=EvictFirst"},

		"an update that waits for OnDelete": {retired, behind("{type: OnDelete}"), "db-0=NotChecked"},
		"below the partition":               {retired, behind("{type: RollingUpdate, rollingUpdate: {partition: 2}}"), "db-0=NotChecked"},
		"above the partition":               {retired, behind("{type: RollingUpdate, rollingUpdate: {partition: 1}}"), "db-0=Rollout"},
		"down after a lower one":            {retired, statefulSet("db", "new new! old!", ""), "db-2=NotReady"},
		"down before a higher one":          {retired, statefulSet("db", "new old! new!", ""), "db-1=EvictFirst"},

		"backing off":  {retired, lastPod(deployment("web", "old new", "", ""), backOff(`{"message":"m","until":"2030-01-01T00:01:00Z"}`)), "web-0=BackOff"},
		"backed off":   {retired, lastPod(web(), backOff(`{"message":"m","until":"2029-12-31T23:59:00Z"}`)), "web-0=StartFirst"},
		"moved before": {retired, lastPod(web(), backOff(`{"message":"m"}`)), "web-0=BackOff"},
	} {
		t.Run(name, func(t *testing.T) {
			state, r := clusterOf(c.objects), []*relocation.Relocation{relocationOf("r", c.spec)}
			plan := state.Plan(r, nil)[0]
			if diff := cmp.Diff(c.want, summary(plan)); diff != "" {
				t.Errorf("plan (-want +got):\n%s", diff)
			}
			if again := summary(state.Plan(r, nil)[0]); again != summary(plan) {
				t.Errorf("planning changed the cluster: the second plan is %s", again)
			}
			for _, s := range plan.Stuck {
				if s.Message == "" || s.Fix == "" {
					t.Errorf("%s lacks a reason or a remedy: %+v", s.Pod.Name, s.Obstacle)
				}
			}
		})
	}
}

func TestTheFirstRelocationThatCanMovesAPod(t *testing.T) {
	c := clusterOf(slices.Concat(deployment("web", "old", "", ""), statefulSet("db", "old", "")))
	plans := c.Plan([]*relocation.Relocation{relocationOf("a", retired), relocationOf("b", retired+", allow: [Downtime]")}, nil)
	got := []string{summary(plans[0]), summary(plans[1])}
	if diff := cmp.Diff([]string{"db-0=moving web-0=StartFirst", "db-0=EvictFirst web-0=moving"}, got); diff != "" {
		t.Errorf("plans (-want +got):\n%s", diff)
	}
}

func TestAMoveInFlightKeepsItsPlace(t *testing.T) {
	c := clusterOf(slices.Concat(deployment("api", "old", "", cpu("3")), deployment("web", "old", "", cpu("3"))))
	pod := c.Snapshot.Pods[1]
	move := relocation.Move{Subject: relocation.Subject{Pod: pod, Workload: c.WorkloadOf(pod)}, Relocation: "r", Method: v1alpha1.StartFirst}
	plan := c.Plan([]*relocation.Relocation{relocationOf("r", retired)}, []relocation.Move{move})[0]
	if got, want := summary(plan), "api-0=NoPlace web-0=moving"; got != want || plan.Remaining() != 2 {
		t.Errorf("the plan is %s with %d remaining, want %s with 2", got, plan.Remaining(), want)
	}
}

func TestTheRemedyFitsTheObstacle(t *testing.T) {
	const spread = "spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: pool, whenUnsatisfiable: DoNotSchedule, " +
		"labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [pod-template-hash]}]}"
	for want, objects := range map[string]objects{
		"set nodeTaintsPolicy to Honor": deployment("web", "old new", "", spread),
		"add a node":                    deployment("web", "old", "", cpu("100")),
		"run a second replica":          statefulSet("db", "old", ""),
		"add Downtime": append(deployment("web", "old", "", "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}"),
			object[corev1.PersistentVolume]("pv", ""),
			object[corev1.PersistentVolumeClaim]("data", "spec: {volumeName: pv, accessModes: [ReadWriteOnce]}")),
	} {
		plan := clusterOf(objects).Plan([]*relocation.Relocation{relocationOf("r", retired)}, nil)[0]
		if len(plan.Stuck) != 1 || !strings.HasPrefix(plan.Stuck[0].Fix, want) {
			t.Errorf("want one stuck pod with the remedy %q, got %+v", want, plan.Stuck)
		}
	}
}
