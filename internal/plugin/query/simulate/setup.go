package simulate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/relocation"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine"
	"tollgate.dev/tollgate/internal/plugin/engine/autoscaler"
	"tollgate.dev/tollgate/internal/plugin/engine/scenario"
)

// pool is a node group, and what the scenario says of it.
type pool struct {
	*autoscaler.Pool
	spec scenario.NodePool
}

// setUp builds the cluster of time 0, and plans the steps.
func (s *simulation) setUp() {
	s.taintsMayChange = slices.ContainsFunc(s.in.Scenario.Spec.Steps, func(step scenario.Step) bool { return step.Run == nil })
	for _, g := range s.in.Snapshot.Gates {
		s.PutGate(g, engine.LongAgo)
	}
	s.setUpNodes()
	s.Readmit()
	s.Resync()
	for _, source := range s.Sources {
		s.setUpWorkload(s.Workload(source.Ref))
	}
	for _, n := range s.scaler.Nodes {
		if n.IsCold() {
			s.warmUp(n)
		}
	}
	s.planSteps()
	s.notChecked(s.Snapshot.Unseen...)
	if len(s.Snapshot.NodePools) > 0 {
		s.notChecked(gap.Unmodelled("Karpenter is not modelled; its NodePools add no node"))
	}
	if len(s.Snapshot.NodeGroups) > 0 {
		s.notChecked(gap.Unmodelled("the node groups of eksctl and Cluster API add no node; declare them under the scenario's nodePools"))
	}
	for _, r := range s.Snapshot.Relocations {
		s.notChecked(gap.Unmodelled("Relocation %s is not played, so it moves no pod here; what-if previews its moves", r.Name))
	}
	if slices.ContainsFunc(s.Snapshot.Pods, relocation.IsReleased) {
		s.notChecked(gap.Unmodelled("the moves in flight are not finished; their old pods run on beside the new ones"))
	}
	// So that time 0 is played even if no step is at it.
	s.At(0, func() {})
}

func (s *simulation) addPool(spec scenario.NodePool) *pool {
	p := &pool{&autoscaler.Pool{Name: spec.Name, Min: int(spec.Min), BootTime: spec.Boot()}, spec}
	for _, t := range spec.StartupTaints {
		p.StartupTaints = append(p.StartupTaints, t.Taint())
	}
	s.pools, s.scaler.Pools = append(s.pools, p), append(s.scaler.Pools, p.Pool)
	return p
}

func (s *simulation) setUpNodes() {
	for _, spec := range s.in.Scenario.Spec.NodePools {
		s.addPool(spec)
	}
	declared := s.pools
	for _, object := range s.in.Snapshot.Nodes {
		s.adopt(object, s.poolFor(object, declared))
	}
	for i, p := range s.pools {
		s.describe(p)
		if len(p.Warm.Status.Allocatable) == 0 && i < len(declared) {
			s.fail(fmt.Sprintf("spec.nodePools[%d].allocatable", i),
				"missing, and the input has no node of this pool that gives it", `add it, such as {cpu: "4", memory: 16Gi}`)
		}
		for p.Size < int(p.spec.Nodes) {
			s.scaler.AddWarmNode(p.Pool)
		}
		p.Max = int(ptr.Deref(p.spec.Max, int32(max(p.Size, p.Min))))
		// The controller learns a pool's keys from its nodes.
		if p.Size > 0 {
			s.Snapshot.Declared = slices.Concat(s.Snapshot.Declared, p.Warm.Spec.Taints, p.StartupTaints)
		}
	}
	switch nodes := len(s.scaler.Nodes); {
	case nodes == 0 && len(s.pools) == 0:
		s.fail("spec.nodePools", "there are no nodes and no pools", "add a pool, or a dump of nodes with -f")
	case nodes > scenario.MaxNodes:
		s.fail("spec.nodePools", fmt.Sprintf("with the input's there are %d nodes, past the limit of %d", nodes, scenario.MaxNodes),
			"dump only the pools that matter to the question")
	}
}

// poolFor finds the pool of one of the input's nodes. A pool that only its nodes' label names keeps its size.
func (s *simulation) poolFor(object *corev1.Node, declared []*pool) *autoscaler.Pool {
	_, name, _ := strings.Cut(cluster.PoolLabel(object), "=")
	p := s.pool(name)
	if p == nil {
		for _, other := range declared {
			if set := other.spec.Labels; len(set) > 0 && labels.SelectorFromValidatedSet(set).Matches(labels.Set(object.Labels)) {
				return other.Pool
			}
		}
		if name == "" {
			return nil
		}
		p = s.addPool(scenario.NodePool{Name: name})
		s.notChecked(gap.Missing("pool %s keeps its size; list it under nodePools, with min and max, to let it scale", name))
	}
	if !slices.Contains(declared, p) {
		p.Min++
	}
	return p.Pool
}

// adopt takes over one of the input's nodes. A dump does not say when it was made, so gates start afresh.
func (s *simulation) adopt(object *corev1.Node, p *autoscaler.Pool) {
	object = new(*object)
	object.Annotations = maps.Clone(object.Annotations)
	maps.DeleteFunc(object.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, v1alpha1.GateAnnotationPrefix) })
	gate.RemoveManagedAnnotation(object.Annotations, gate.ScaleDownDisabled)
	s.scaler.Adopt(object, p, slices.DeleteFunc(slices.Clone(object.Spec.Taints), func(t corev1.Taint) bool {
		gated := slices.ContainsFunc(s.Gates, func(g *gate.Gate) bool { return g.Owns(t) && g.Matches(object) })
		return !gated && (p == nil || !autoscaler.HasTaint(p.StartupTaints, t))
	}))
	if len(object.Status.Allocatable) == 0 {
		s.notChecked(gap.Missing("some nodes have no status.allocatable, and are taken to have room for every pod"))
	}
}

// setUpWorkload sorts out a workload's pods of the input, and has it make those that it lacks.
func (s *simulation) setUpWorkload(w *engine.Workload) {
	s.notChecked(s.NextPod(w).NotChecked...)
	s.NextClass(w)
	for _, source := range w.Pods {
		switch p := s.PodOf(source); {
		case p.Terminating && p.Host != nil:
			// The engine lets it go, unless something holds it.
		case !p.Active():
			s.Drop(p)
		case p.Node != "" && s.Node(p.Node) == nil:
			s.notChecked(gap.Missing("pods on nodes that are not in the input are left out"))
			s.Drop(p)
		case p.Node == "" && w.Role() == cluster.Daemon:
			// Its node gets a new one.
			s.Drop(p)
		case p.Node == "" && p.Stored:
			s.Retry(p)
		}
	}
	// A Job that has had pods may be complete.
	if engine.AwaitsPods(w.Workload) || w.Kind != cluster.KindJob && w.Kind != cluster.KindPod {
		s.start(w)
	}
	isPlaced := func(p *cluster.Pod) bool { return p.Stored || p.Node != "" }
	if w.Role() == cluster.Daemon || w.Desired() == 0 || w.OnDemand || slices.ContainsFunc(w.Pods, isPlaced) {
		return
	}
	if cause, remedy := s.whyUnschedulable(w); cause != "" {
		s.Fail(&scenario.Error{Object: w.Ref, Cause: cause, Remedy: remedy})
	}
}

func (s *simulation) start(w *engine.Workload) {
	switch {
	case w.Kind == cluster.KindCronJob:
		s.notChecked(gap.Unmodelled("CronJobs start no Jobs; use a run with every"))
	case w.OnDemand:
		s.notChecked(gap.Unmodelled("%s: the pods that it makes on demand; use a run for those", w.Kind))
	case w.Kind == cluster.KindJob && w.Desired() > 0:
		s.notChecked(gap.Missing("a Job's manifest does not say how long it takes, so it runs to the end; use a run with for"))
	}
	s.Start(w)
}

// admitBoundManifests takes the manifests of pods that name their node to run there from the start.
func admitBoundManifests(snapshot *cluster.Snapshot, settings cluster.Settings) *cluster.Snapshot {
	isBound := func(p *cluster.Pod) bool { return p.Node != "" && engine.IsManifestOnly(p) }
	if !slices.ContainsFunc(snapshot.Pods, isBound) {
		return snapshot
	}
	admitted, policies := new(*snapshot), policy.SetOf(snapshot, settings)
	admitted.Pods = slices.Clone(snapshot.Pods)
	for i, p := range snapshot.Pods {
		if !isBound(p) {
			continue
		}
		bare := &cluster.Workload{Ref: p.Ref(), Template: *p.Template, Resources: p.Resources}
		if preview := policies.Preview(snapshot, bare); preview.Refusal == "" {
			admitted.Pods[i] = new(*p)
			admitted.Pods[i].Template, admitted.Pods[i].Stored, admitted.Pods[i].Resources = &preview.Template, true, nil
		}
	}
	return admitted
}

func (s *simulation) pool(name string) *pool {
	if i := slices.IndexFunc(s.pools, func(p *pool) bool { return p.Name == name }); i >= 0 {
		return s.pools[i]
	}
	return nil
}

// describe works out what a pool's new node is like once it is warm.
func (s *simulation) describe(p *pool) {
	warm := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelOSStable: "linux"}}}
	if i := slices.IndexFunc(s.scaler.Nodes, func(n *autoscaler.Node) bool { return n.Pool == p.Pool }); i >= 0 {
		n := s.scaler.Nodes[i]
		maps.Copy(warm.Labels, n.Labels)
		warm.Status.Allocatable, warm.Status.DeclaredFeatures = n.Status.Allocatable, n.Status.DeclaredFeatures
		warm.Spec.Taints = slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(t corev1.Taint) bool {
			return autoscaler.HasTaint(n.Startup, t) || s.scaler.Config.Classify(t.Key) != autoscaler.Ordinary
		})
	}
	maps.Copy(warm.Labels, p.spec.Labels)
	if cluster.PoolLabel(warm) == "" {
		warm.Labels["pool"] = p.Name
	}
	if p.spec.Allocatable != nil {
		warm.Status.Allocatable = p.spec.Allocatable
	}
	if p.spec.Taints != nil {
		warm.Spec.Taints = p.spec.Taints
	}
	p.Warm = warm
}

// whyUnschedulable says why no pool or node could ever hold a workload's pod, or returns "" if one might.
func (s *simulation) whyUnschedulable(w *engine.Workload) (cause, remedy string) {
	if s.NextPod(w).Refusal != "" {
		// No scheduler sees the pod, and the run shows the refusal.
		return "", ""
	}
	class := s.NextClass(w)
	if s.fitsSomePool[class] {
		return "", ""
	}
	check := s.Check(class)
	var causes []string
	blocked := func(name string, object *corev1.Node, startup []corev1.Taint) bool {
		for _, r := range check.Fit(schedule.NewNode(object)).Reasons {
			isTaint := r.Type == schedule.ReasonTaint
			if r.Type == schedule.ReasonResources || r.Type == schedule.ReasonNodeSelector || r.Type == schedule.ReasonNodeAffinity ||
				isTaint && !s.taintsMayChange && !autoscaler.HasTaint(startup, *r.Taint) {
				if len(causes) < 3 {
					causes = append(causes, name+": "+r.Message)
				}
				return true
			}
		}
		return false
	}
	for _, p := range s.pools {
		if !blocked(p.Name, p.Warm, nil) {
			s.fitsSomePool[class] = true
			return "", ""
		}
	}
	for _, n := range s.scaler.Nodes {
		if n.Node == nil {
			continue
		}
		told := len(causes)
		if !blocked(n.Name, n.Object(), n.Startup) {
			s.fitsSomePool[class] = true
			return "", ""
		}
		if n.Pool != nil {
			causes = causes[:told]
		}
	}
	return "the pod fits no pool (" + cmp.Or(strings.Join(causes, "; "), "there is none") + ")", "change the pod or a pool"
}
