package whatif

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// indexedCluster is a Cluster, prepared for questions.
type indexedCluster struct {
	Cluster
	model *engine.Cluster
	// empty holds the answers of emptied.
	empty map[*corev1.Node]*schedule.Node
}

func (c Cluster) options() engine.Options {
	return engine.Options{Settings: c.Settings, Tollgate: c.Tollgate}
}

func (s *indexedCluster) nextPod(w *cluster.Workload) *engine.NextPod {
	return s.model.NextPod(s.model.Workload(w.Ref))
}

// workload returns the named workload, or nil.
func (s *indexedCluster) workload(ref cluster.Ref) *cluster.Workload {
	if w := s.model.Workload(ref); w != nil {
		return w.Workload
	}
	return nil
}

// run is a cluster in the engine, and what has been seen to happen in it.
type run struct {
	indexedCluster
	outcome      Outcome
	gaps         map[gap.Gap]bool
	deletedNodes map[string]bool

	// losses are in order of time.
	losses []*loss
	lost   map[*engine.Pod]bool
	// outdated holds the pods that a rollout ended.
	outdated map[*engine.Pod]bool
	// created holds each workload's new pods, other than replacements, and stopped counts those that its rollout ended.
	created map[cluster.Ref][]*engine.Pod
	stopped map[cluster.Ref]int
	// started holds the pods that were created or sent to a node, and terminated those that were deleted.
	started, terminated []*engine.Pod

	// relocator is nil if no Relocation is played. failedMoves says why a workload's move is given up.
	relocator   *engine.Relocator
	failedMoves map[*engine.Workload]string
}

// loss is a pod that is evicted or preempted.
type loss struct {
	Eviction
	pod       *engine.Pod
	preemptor *engine.Pod
	cause     engine.CauseType
	// wasHealthy is whether it counted for a budget.
	wasHealthy bool
}

func newRun(c Cluster) *run {
	return &run{
		indexedCluster: indexedCluster{Cluster: c}, gaps: map[gap.Gap]bool{}, lost: map[*engine.Pod]bool{},
		created: map[cluster.Ref][]*engine.Pod{}, stopped: map[cluster.Ref]int{}, outdated: map[*engine.Pod]bool{},
		failedMoves: map[*engine.Workload]string{},
	}
}

func (r *run) options() engine.Options {
	options := r.Cluster.options()
	options.Observe = r.observe
	return options
}

func (r *run) note(gaps ...gap.Gap) {
	for _, g := range gaps {
		r.gaps[g] = true
	}
}

func (r *run) observe(e engine.Event) {
	switch p := e.Pod; e.Type {
	case engine.NotChecked:
		if e.Workload != nil {
			e.Gap = e.Gap.About(e.Workload)
		}
		r.note(e.Gap)
	case engine.PodCreated:
		r.podCreated(p, e.Replaces)
	case engine.PodScheduled:
		if !p.Made {
			r.started, r.outcome.Scheduled = append(r.started, p), append(r.outcome.Scheduled, podOf(p))
		}
	case engine.PodRejected:
		r.started = append(r.started, p)
	case engine.PodEvicted:
		r.podEvicted(e)
	case engine.PodDeleted:
		if r.terminated = append(r.terminated, p); e.Cause.Type == engine.ByRollout && p.Node != "" {
			r.stopped[p.Workload.Ref]++
			r.outdated[p] = true
		}
	case engine.MoveFailed:
		r.moveFailed(e)
	case engine.PodProtected:
		r.outcome.Protected = append(r.outcome.Protected, podOf(p))
	case engine.PodLeaving:
		r.outcome.UnderWay = append(r.outcome.UnderWay, Countdown{podOf(p), e.Cause.AfterSeconds, r.describe(e.Cause)})
	case engine.TaintRemoved, engine.TaintRestored:
		undone := UndoneTaint{Node: e.Node.Name, Taint: e.Cause.Taint.ToString(), Restored: e.Type == engine.TaintRestored}
		r.outcome.UndoneTaints = append(r.outcome.UndoneTaints, undone)
	}
}

func (r *run) podCreated(p, predecessor *engine.Pod) {
	w := p.Workload
	r.started = append(r.started, p)
	if isReplacement := predecessor != nil && (predecessor.Made || predecessor.Released() || r.lost[predecessor]); !isReplacement {
		r.created[w.Ref] = append(r.created[w.Ref], p)
	}
}

func (r *run) podEvicted(e engine.Event) {
	p := e.Pod
	if p.Made || p.Host == nil {
		// It never ran before the change. What counts is what becomes of its last successor.
		return
	}
	r.lost[p], r.terminated = true, append(r.terminated, p)
	if e.Cause.Type == engine.ByRelocation {
		return
	}
	l := &loss{pod: p, preemptor: e.Cause.Preemptor, cause: e.Cause.Type, wasHealthy: p.Ready}
	l.Eviction = Eviction{Pod: podOf(p), AfterSeconds: int64(e.At / time.Second), Estimate: e.Cause.Estimate, Cause: r.describe(e.Cause)}
	r.losses = append(r.losses, l)
}

func podOf(p *engine.Pod) Pod {
	return Pod{Namespace: p.Namespace, Name: p.Name, Node: p.Node, Workload: p.Workload.Ref}
}

func (r *run) describe(cause engine.Cause) string {
	switch cause.Type {
	case engine.ByDaemonSelector:
		return "its DaemonSet no longer selects the node"
	case engine.ByDaemonTaint:
		return "its DaemonSet's template does not tolerate " + cause.Taint.ToString()
	case engine.ByNodeDeletion:
		return "its node is deleted"
	case engine.ByPreemption:
		return "preempted by a pod of " + cause.Preemptor.Workload.String()
	case engine.ByRequest:
		return cause.Reason
	case engine.ByJobFailure:
		return "its Job fails"
	default:
		if cause.Unmoved {
			return r.describeTaint(cause.Eviction, cause.Tolerations) + "; its new tolerationSeconds does not move a clock that runs"
		}
		return r.describeTaint(cause.Eviction, cause.Tolerations)
	}
}

func (r *run) describeTaint(e taint.Eviction, tolerations []corev1.Toleration) string {
	if e.Toleration < 0 {
		return "does not tolerate " + e.Taint.ToString()
	}
	first, cause := &tolerations[e.Toleration], fmt.Sprintf("tolerates %s for %d s", e.Taint.ToString(), e.AfterSeconds)
	if *first.TolerationSeconds > e.AfterSeconds {
		cause += fmt.Sprintf(", since its %d s overflow in Kubernetes", *first.TolerationSeconds)
	}
	if slices.ContainsFunc(tolerations[e.Toleration+1:], func(t corev1.Toleration) bool {
		return t.TolerationSeconds == nil && r.Settings.Tolerates(&t, &e.Taint)
	}) {
		cause += ": " + taint.FormatToleration(first) + " matches first and shadows a permanent toleration"
	}
	return cause
}

// result returns the cluster as it now stands.
func (r *run) result() Cluster {
	c := r.Cluster
	c.Nodes = nil
	for _, node := range r.model.State.Nodes() {
		c.Nodes = append(c.Nodes, node.Node)
	}
	pods, models := make(map[cluster.Ref]*cluster.Pod, len(c.Pods)), map[cluster.Ref]cluster.Ref{}
	for p := range r.model.Pods() {
		if ref := p.Ref(); p.Made {
			model := p.Workload.Ref
			if p.Workload.Inferred {
				model = p.Workload.StandIn.Ref()
			}
			pods[ref], models[ref] = p.Pod, cmp.Or(c.Models[model], model)
		} else if pods[ref] == nil && !r.deletedNodes[p.Node] {
			if pods[ref] = p.Pod; c.Models[ref] != (cluster.Ref{}) {
				models[ref] = c.Models[ref]
			}
		}
	}
	c.Pods, c.Models, c.Controllers = sorted(pods), models, slices.Clone(c.Controllers)
	for i, w := range c.Controllers {
		if w.Role() != cluster.Daemon || r.workload(w.Ref) == nil {
			continue
		}
		if stored := r.nextPod(w).Workload.Template; !engine.SameNodes(&w.Template, &stored) {
			c.Controllers[i] = new(*w)
			c.Controllers[i].Template = stored
		}
	}
	return c
}

// Populate gives pods to the workloads that are only manifests and have none.
func Populate(c Cluster, isManifest func(cluster.Ref) bool) (Cluster, error) {
	hasManifest := slices.ContainsFunc(c.Controllers, func(w *cluster.Workload) bool { return isManifest(w.Ref) })
	if !hasManifest && !slices.ContainsFunc(c.Pods, engine.IsManifestOnly) {
		return c, nil
	}
	r := newRun(c)
	options := r.options()
	// The pods that were read are the ones that the question is about.
	options.NoPreemption = true
	r.model = engine.New(&c.Snapshot, options)
	for _, w := range r.model.Sources {
		if isManifest(w.Ref) && engine.AwaitsPods(w) {
			r.model.Start(r.model.Workload(w.Ref))
		}
	}
	if err := r.model.RunUntilQuiet(); err != nil {
		return c, err
	}
	c = r.result()
	c.placedBySample = r.gaps[engine.SmallSample]
	for _, daemons := range []bool{true, false} {
		for _, w := range r.model.Sources {
			if rollout, ok := r.rolloutOf(w); ok && (w.Role() == cluster.Daemon) == daemons {
				c.placedFirst = append(c.placedFirst, rollout)
			}
		}
	}
	return c, nil
}
