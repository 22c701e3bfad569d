package cache

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/workload"
	"tollgate.dev/tollgate/test/bench/synthetic"
)

var oddities = []string{
	`metadata: {annotations: {tollgate.dev/applied: policy/a, karpenter.sh/do-not-disrupt: "true", other: x}}`,
	`metadata: {annotations: {kubernetes.io/config.mirror: ""}}`,
	`metadata: {labels: {batch.kubernetes.io/job-completion-index: "3", apps.kubernetes.io/pod-index: ""}}`,
	`metadata: {deletionTimestamp: "2030-01-01T00:00:00Z"}`,
	`metadata: {ownerReferences: [{apiVersion: example.com/v1, kind: Thing, name: thing, uid: thing}]}`,
	`spec: {tolerations: [{key: a, effect: NoExecute, tolerationSeconds: 0}], nodeSelector: {empty: ""}}`,
	`spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {}, namespaceSelector: {}}]}}}`,
	`spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}]}}}}`,
	`spec: {volumes: [{name: scratch, emptyDir: {}}, {name: data, persistentVolumeClaim: {claimName: data}}]}`,
	`spec: {containers: [{ports: [{hostPort: 80}], resources: {requests: {cpu: 1m, memory: 1.5Gi}, limits: {cpu: 2, memory: 2G}}}]}`,
	`spec: {priorityClassName: high, activeDeadlineSeconds: 1, restartPolicy: Never}`,
	`spec: {schedulingGates: [{name: a}], resourceClaims: [{name: b}]}`,
	`status: {phase: Failed}`,
	`status: {conditions: [{type: Ready, status: Unknown}]}`,
	`status: {conditions: [{type: PodScheduled, status: "False", reason: SchedulerError, message: no room}]}`,
}

// variedPods are those of both synthetic clusters, of which every other has some oddities.
func variedPods(t *testing.T) (pods []*corev1.Pod) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, object := range slices.Concat(slices.Collect(synthetic.Cluster(20)), slices.Collect(synthetic.Estate(100))) {
		pod, ok := object.(*corev1.Pod)
		if !ok {
			continue
		}
		for range random.IntN(2) * 3 {
			// Decoding protobuf into a pod adds to its maps and lists.
			odd, rest := coretest.YAML[*corev1.Pod](oddities[random.IntN(len(oddities))]), pod
			if len(odd.Status.Conditions) > 0 {
				rest.Status.Conditions, rest.Spec.NodeName = nil, []string{"", rest.Spec.NodeName}[random.IntN(2)]
			}
			if pod = odd.DeepCopy(); pod.Unmarshal([]byte(encode(rest))) != nil {
				t.Fatal("a pod does not survive protobuf")
			}
			if odd.Status.Phase != "" {
				pod.Status.Phase = odd.Status.Phase
			}
			if odd.Spec.RestartPolicy != "" {
				pod.Spec.RestartPolicy, pod.Spec.PriorityClassName = odd.Spec.RestartPolicy, odd.Spec.PriorityClassName
			}
		}
		pods = append(pods, pod)
	}
	return pods
}

// derived is what the controller reads of a pod.
type derived struct {
	Meta                                  metav1.ObjectMeta
	Pod                                   *cluster.Pod
	Node                                  string
	Active, Waiting, Daemon, AntiAffinity bool
}

func derive(pod *corev1.Pod) derived {
	d := derived{
		Meta: *pod.ObjectMeta.DeepCopy(), Pod: cluster.NewPod(pod), Node: pod.Spec.NodeName, Active: IsActive(pod), Waiting: IsWaiting(pod),
		Daemon: workload.ControllerKind(pod) == workload.DaemonSet,
	}
	d.Meta.Annotations, d.AntiAffinity = cluster.PlacementAnnotations(pod.Annotations), d.Pod.Template.AntiAffinity != nil
	return d
}

func TestACompactPodGivesWhatTheWholeOneDoes(t *testing.T) {
	options := cmp.Options{
		cmpopts.EquateEmpty(), cmp.Comparer(func(a, b cluster.Sizing) bool { return equality.Semantic.DeepEqual(a.Limits(), b.Limits()) }),
		// Only the plugin reads these.
		cmpopts.IgnoreFields(cluster.Template{}, "Images", "Autoscaler"), cmpopts.IgnoreFields(cluster.Pod{}, "Started"),
	}
	whole := map[*Pod]*corev1.Pod{}
	var cached []*Pod
	for _, pod := range variedPods(t) {
		before := pod.DeepCopy()
		cached = append(cached, Compact(pod))
		if whole[cached[len(cached)-1]] = pod; !equality.Semantic.DeepEqual(before, pod) {
			t.Fatalf("%s was changed", pod.Name)
		}
	}
	expanded := map[*Pod]*corev1.Pod{}
	for p, pod := range ExpandAll(cached) {
		expanded[p] = pod
	}
	for _, p := range cached {
		want, direct := derive(whole[p]), derive(p.Expand())
		direct.Node, direct.Active, direct.Waiting = p.Node(), p.IsActive(), p.IsWaiting()
		direct.Daemon, direct.AntiAffinity = p.IsDaemon(), p.HasAntiAffinity()
		direct.Meta = meta.AsPartialObjectMetadata(p).ObjectMeta
		direct.Meta.Annotations = cluster.PlacementAnnotations(p.GetAnnotations())
		for _, got := range []derived{derive(p.Expand()), derive(expanded[p]), direct} {
			if !cmp.Equal(want, got, options) {
				t.Fatalf("%s: %s", p.Name, cmp.Diff(want, got, options))
			}
		}
	}
}

func TestPodsThatArePlacedAlikeDifferOnlyInTheirNode(t *testing.T) {
	template := func(p *Pod) *cluster.Template {
		t := cluster.NewPod(p.Expand()).Template
		if p.IsDaemon() {
			t.NodeAffinity = nil
		}
		return t
	}
	pods, alike := variedPods(t), 0
	for i := 1; i < len(pods); i++ {
		if a, b := Compact(pods[i-1]), Compact(pods[i]); a.PlacedLike(b) {
			if alike++; !equality.Semantic.DeepEqual(template(a).Labels, template(b).Labels) ||
				!equality.Semantic.DeepEqual(template(a).Annotations, template(b).Annotations) ||
				!equality.Semantic.DeepEqual(template(a).Tolerations, template(b).Tolerations) ||
				!equality.Semantic.DeepEqual(template(a).NodeSelector, template(b).NodeSelector) ||
				!equality.Semantic.DeepEqual(template(a).NodeAffinity, template(b).NodeAffinity) || (a.Node() == "") != (b.Node() == "") {
				t.Errorf("%s and %s differ", a.Name, b.Name)
			}
		}
	}
	if alike < len(pods)/10 {
		t.Errorf("only %d of %d pods are like the one before", alike, len(pods))
	}
}

func TestSiblingsOfEveryKindShareOneFamily(t *testing.T) {
	families, controllers := sets.New[family](), sets.New[string]()
	for object := range synthetic.Cluster(20) {
		if pod, ok := object.(*corev1.Pod); ok {
			families.Insert(Compact(pod).family.Value())
			controllers.Insert(pod.OwnerReferences[0].Name)
		}
	}
	if len(families) != len(controllers) {
		t.Errorf("%d controllers have %d families", len(controllers), len(families))
	}
}

func TestListingAgainKeepsThePodsThatHaveNotChanged(t *testing.T) {
	store := PodStore{toolscache.NewSharedIndexInformer(&toolscache.ListWatch{}, &corev1.Pod{}, 0, nil)}
	known := Compact(coretest.YAML[*corev1.Pod](`metadata: {namespace: a, name: b, uid: c, resourceVersion: "1"}`))
	if err := store.informer.GetIndexer().Add(known); err != nil {
		t.Fatal(err)
	}
	replaced, changed := known.Expand(), known.Expand()
	replaced.UID, changed.ResourceVersion = "d", "2"
	for object, kept := range map[runtime.Object]bool{known: true, known.Expand(): true, replaced: false, changed: false} {
		if got, err := store.compact(object); err != nil || (got == known) != kept {
			t.Errorf("%v: got %v and %v", object, got, err)
		}
	}
}

// BenchmarkReplace is the end of a list. It locks the store, for which the webhook for nodes waits.
func BenchmarkReplace(b *testing.B) {
	store := PodStore{toolscache.NewSharedIndexInformer(&toolscache.ListWatch{}, &corev1.Pod{}, 0, toolscache.Indexers{})}
	// The controller has three indexes that read annotations.
	for _, index := range []string{"a", "b", "c"} {
		if err := store.Index(index, func(pod *Pod) bool { return AsksForTolerations(pod.GetAnnotations()) }); err != nil {
			b.Fatal(err)
		}
	}
	var pods []any
	for object := range synthetic.Cluster(200) {
		if pod, ok := object.(*corev1.Pod); ok {
			pod.Annotations = map[string]string{"tollgate.dev/applied": "policy/a"}
			pods = append(pods, Compact(pod))
		}
	}
	b.ReportAllocs()
	for b.Loop() {
		if err := store.informer.GetIndexer().Replace(pods, "1"); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(pods)), "ns/pod")
}
