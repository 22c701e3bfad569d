package oldpool

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"tollgate.dev/tollgate/api/v1alpha1"
)

// Workload is a controller with its budgets, and what a Relocation should do with its pods. They have the label app=NAME.
type Workload struct {
	Name     string
	Replicas int
	// Method is empty for pods that stay. Stuck says why, unless they have no cause to move.
	Method v1alpha1.MoveMethod
	Stuck  v1alpha1.StuckType
	// SharesBudget is set for those of which, all together, one pod may be down.
	SharesBudget bool
	// BlocksDrain is set if a budget would hold kubectl drain for ever.
	BlocksDrain bool

	// kind is Deployment unless set. The others are YAML, in which NAME stands for the name.
	kind, spec, annotations, podSpec string
	budgets                          []string
}

const (
	recreate = "strategy: {type: Recreate},"
	spread   = `topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule,
		labelSelector: {matchLabels: {app: NAME}}}],`
	apart = `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname,
		labelSelector: {matchLabels: {app: NAME}}}]}},`
)

// movable has each kind of workload that moves, with the most replicas that it gets.
var movable = []Workload{
	{Name: "single", Replicas: 1, Method: v1alpha1.StartFirst},
	{Name: "single-min-1", Replicas: 1, Method: v1alpha1.StartFirst, budgets: []string{"minAvailable: 1"}, BlocksDrain: true},
	{Name: "single-max-0", Replicas: 1, Method: v1alpha1.StartFirst, budgets: []string{"maxUnavailable: 0"}, BlocksDrain: true},
	{Name: "min-all", Replicas: 4, Method: v1alpha1.StartFirst, budgets: []string{"minAvailable: 100%"}, BlocksDrain: true},
	{Name: "many", Replicas: 24, Method: v1alpha1.StartFirst},
	{Name: "max-1", Replicas: 10, Method: v1alpha1.StartFirst, budgets: []string{"maxUnavailable: 1"}},
	{Name: "max-quarter", Replicas: 16, Method: v1alpha1.StartFirst, budgets: []string{"maxUnavailable: 25%"}},
	{Name: "min-half", Replicas: 10, Method: v1alpha1.StartFirst, budgets: []string{"minAvailable: 50%"}},
	{Name: "spread", Replicas: 9, Method: v1alpha1.StartFirst, podSpec: spread},
	{Name: "apart", Replicas: 8, Method: v1alpha1.StartFirst, podSpec: apart, budgets: []string{"minAvailable: 1"}},
	{Name: "recreate", Replicas: 4, Method: v1alpha1.EvictFirst, spec: recreate, budgets: []string{"maxUnavailable: 1"}},
	{Name: "no-surge", Replicas: 4, Method: v1alpha1.EvictFirst, spec: "strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}},"},
	{Name: "shard", Replicas: 3, Method: v1alpha1.EvictFirst, spec: recreate, SharesBudget: true},
	// This has no budget. KWOK ends a pod so fast that the budget can miss it, and then counts its namesake as disrupted for 2 minutes.
	{Name: "stateful", Replicas: 5, Method: v1alpha1.EvictFirst, kind: "StatefulSet", podSpec: apart},
}

// Movable returns workloads with that many pods in all. If drainable, none of them would block kubectl drain.
func Movable(seed uint64, pods int, drainable bool) []Workload {
	random := rand.New(rand.NewPCG(seed, 0))
	var workloads []Workload
	for i := 0; pods > 0; i++ {
		w := movable[i%len(movable)]
		if w.Replicas > 1 {
			w.Replicas = 2 + random.IntN(w.Replicas-1)
		}
		if w.Replicas > pods {
			continue
		}
		if drainable && w.BlocksDrain {
			w.budgets, w.BlocksDrain = nil, false
		}
		// Pods are taken in order of name, which should not follow their kind.
		w.Name = fmt.Sprintf("%c%d-%s", 'a'+random.IntN(26), i, w.Name)
		workloads, pods = append(workloads, w), pods-w.Replicas
	}
	return workloads
}

// Staying returns workloads that a Relocation must leave alone.
func Staying() []Workload {
	return []Workload{
		{Name: "tolerant", Replicas: 2, podSpec: "tolerations: [{key: " + taintKey + ", operator: Exists}],"},
		{Name: "bare", Replicas: 1, Stuck: v1alpha1.StuckNoController, kind: "Pod"},
		{Name: "opted-out", Replicas: 2, Stuck: v1alpha1.StuckOptedOut, annotations: `karpenter.sh/do-not-disrupt: "true"`},
		{Name: "scratch", Replicas: 2, Stuck: v1alpha1.StuckLocalData, podSpec: "volumes: [{name: scratch, emptyDir: {}}],"},
		{Name: "pinned", Replicas: 2, Stuck: v1alpha1.StuckNoPlace, podSpec: "nodeSelector: {pool: old},"},
		{Name: "only-stateful", Replicas: 1, Stuck: v1alpha1.StuckDowntime, kind: "StatefulSet"},
		{Name: "only-recreate", Replicas: 1, Stuck: v1alpha1.StuckDowntime, spec: recreate},
		{Name: "quorum", Replicas: 2, Stuck: v1alpha1.StuckBudget, kind: "StatefulSet", budgets: []string{"minAvailable: 2"}},
		{Name: "twice", Replicas: 2, Stuck: v1alpha1.StuckSeveralBudgets, budgets: []string{"minAvailable: 1", "maxUnavailable: 1"}},
		{Name: "job", Replicas: 1, Stuck: v1alpha1.StuckJob, kind: "Job", podSpec: "restartPolicy: Never,"},
		{Name: "agent", Replicas: 1, Stuck: v1alpha1.StuckDaemonSet, kind: "DaemonSet", podSpec: "nodeSelector: {kubernetes.io/hostname: old-00},"},
	}
}

// Objects returns the workloads and their budgets, as a repository would hold them.
func Objects(namespace string, workloads []Workload) ([]*unstructured.Unstructured, error) {
	manifests := []string{budget("shards", `shard: "true"`, "maxUnavailable: 1")}
	for _, w := range workloads {
		manifests = append(manifests, strings.ReplaceAll(w.manifest(), "NAME", w.Name))
		for i, limit := range w.budgets {
			manifests = append(manifests, budget(fmt.Sprint(w.Name, "-", i), "app: "+w.Name, limit))
		}
	}
	objects := make([]*unstructured.Unstructured, len(manifests))
	for i, manifest := range manifests {
		if err := yaml.Unmarshal([]byte(manifest), &objects[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", manifest, err)
		}
		objects[i].SetNamespace(namespace)
	}
	return objects, nil
}

func (w Workload) manifest() string {
	metadata := fmt.Sprintf(`labels: {app: NAME, shard: "%t"}, annotations: {%s}`, w.SharesBudget, w.annotations)
	pod := "{" + w.podSpec + " containers: [{name: main, image: example.com/app, resources: {requests: {cpu: 100m, memory: 128Mi}}}]}"
	apiVersion, spec := "apps/v1", w.spec+" selector: {matchLabels: {app: NAME}},"
	switch w.kind {
	case "Pod":
		return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: NAME, %s}, spec: %s}", metadata, pod)
	case "Job":
		apiVersion, spec = "batch/v1", ""
	case "DaemonSet":
	default:
		spec += fmt.Sprintf(" replicas: %d,", w.Replicas)
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: NAME}, spec: {%s template: {metadata: {%s}, spec: %s}}}",
		apiVersion, cmp.Or(w.kind, "Deployment"), spec, metadata, pod)
}

func budget(name, selector, limit string) string {
	return fmt.Sprintf("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {selector: {matchLabels: {%s}}, %s}}",
		name, selector, limit)
}
