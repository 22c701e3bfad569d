package autoscaler

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/plugin/engine"
	"tollgate.dev/tollgate/internal/plugin/engine/timeline"
)

// The upstream files that comments name are under cluster-autoscaler/ in kubernetes/autoscaler. A real
// loop comes a little late, so a time that is up at the very moment of one counts as passed.

// scaler is what the autoscaler remembers of the whole cluster.
type scaler struct {
	lastAdd, lastDelete time.Duration
	halted              bool
	last                drainTrial
	// nextTrial is set once a trial has been large. The last verdicts stand at least until then.
	nextTrial time.Duration
	// These are scratch space for scale-down.
	unneeded, occupied, others []*Node
	moves                      []move
}

// poolView is what the autoscaler knows of a pool.
type poolView struct {
	ready, unready, notStarted int
	// increase is the size of the open scale-up request, if there is one.
	increase int
	deadline time.Duration

	backoff, backoffUntil, failedAt time.Duration
	// models are the nodes from which this loop could make the template. model is the last one chosen.
	models []*Node
	model  *corev1.Node
	// blocked is why it last did not grow. told holds the reasons given since it grew or no pod waited,
	// since a template that changes at random would give the same ones by turns.
	blocked string
	told    []string
}

// Loop is one loop. It follows RunOnce in core/static_autoscaler.go.
func (a *Autoscaler) Loop() {
	a.Work += int64(len(a.Nodes))
	unready, registered := a.countNodes()
	for _, p := range a.Pools {
		a.updateRequest(p)
	}
	a.removeUnregistered()
	halt := a.Config.TooUnready(unready, registered)
	if halt != a.scaler.halted {
		event := timeline.Event{Type: timeline.AutoscalerResumed, Reason: fmt.Sprintf("%d of %d nodes are unready", unready, registered)}
		if halt {
			event.Type = timeline.AutoscalerHalted
			event.Reason += fmt.Sprintf(": more than %d, and more than %g%%", a.Config.OKUnreadyCount, a.Config.MaxUnreadyPercentage)
		}
		a.Record(event)
		a.scaler.halted = halt
	}
	if halt {
		for _, n := range a.Cluster.Nodes() {
			n.Avoided = false
		}
		return
	}
	settling := a.scaleUp()
	if a.Config.ScaleDown {
		a.scaleDown(settling)
	}
	for _, p := range a.Pools {
		if short := min(p.Min-p.Size, a.roomInCluster()); a.Config.EnforceMinSize && short > 0 && a.whyUnsafe(p) == "" {
			a.increase(p, short, "the pool is below its minimum")
		}
	}
}

// removeUnregistered gives up on machines that take longer to boot than the provision time.
func (a *Autoscaler) removeUnregistered() {
	var late []*Node
	for _, n := range a.Nodes {
		if n.Node == nil && a.Now-n.requested > a.Config.ProvisionTime {
			late = append(late, n)
		}
	}
	for _, n := range late {
		if n.Pool.Size > n.Pool.Min {
			a.Delete(n, fmt.Sprintf("it did not join within the %s provision time", timeline.Span(a.Config.ProvisionTime)))
		}
	}
}

// countNodes follows updateReadinessStats in clusterstate/clusterstate.go.
func (a *Autoscaler) countNodes() (unready, registered int) {
	// As in processors/nodeinfosprovider, a node must have been up this long to serve as a template.
	const stable = time.Minute
	for _, p := range a.Pools {
		p.ready, p.unready, p.notStarted, p.models = 0, 0, 0, p.models[:0]
	}
	var outside poolView
	for _, n := range a.Nodes {
		if n.Node == nil {
			continue
		}
		registered++
		view := &outside
		if n.Pool != nil {
			view = &n.Pool.poolView
		}
		overdue := !n.ready && a.Now-n.Joined >= a.Config.StartupTime
		switch {
		case n.ready:
			view.ready++
			if n.Pool != nil && a.Now-n.Joined >= stable && !n.cordoned {
				view.models = append(view.models, n)
			}
		case overdue:
			view.unready++
			unready++
			if !n.overdue && n.Joined == engine.LongAgo {
				a.nodeEvent(timeline.NodeUnready, n, "it is not Ready or has a startup taint, and is taken to be past the start-up time")
			} else if !n.overdue {
				a.nodeEvent(timeline.NodeUnready, n, fmt.Sprintf("the %s start-up time has passed", timeline.Span(a.Config.StartupTime)))
			}
		default:
			view.notStarted++
		}
		n.overdue = overdue
	}
	for _, p := range a.Pools {
		if len(p.models) > 0 {
			p.model = p.models[a.random.IntN(len(p.models))].Object()
		}
	}
	return unready, registered
}

// outstanding counts the nodes that boot or have not started.
func (p *Pool) outstanding() int { return p.Size - p.ready - p.unready }

// expects reports whether a pool's outstanding nodes count as upcoming; see GetUpcomingNodes.
func (a *Autoscaler) expects(p *Pool) bool {
	return a.Config.Version < V136 || p.increase > 0 && a.Now >= p.backoffUntil
}

// updateRequest follows updateScaleRequests, and utils/backoff/exponential_backoff.go.
func (a *Autoscaler) updateRequest(p *Pool) {
	if a.Now-p.failedAt >= a.Config.BackoffReset {
		p.backoff, p.backoffUntil = 0, 0
	}
	if p.outstanding() <= 0 {
		p.increase = 0
	}
	if p.increase == 0 || a.Now < p.deadline {
		return
	}
	if p.backoff == 0 {
		p.backoff = a.Config.InitialBackoff
	} else if a.Now >= p.backoffUntil {
		p.backoff = min(2*p.backoff, a.Config.MaxBackoff)
	}
	p.increase, p.failedAt, p.backoffUntil = 0, a.Now, a.Now+p.backoff
	a.Record(timeline.Event{Type: timeline.ScaleUpTimedOut, Pool: p.Name, Reason: fmt.Sprintf(
		"a new node was not ready within the %s provision time; the pool backs off for %s",
		timeline.Span(a.Config.ProvisionTime), timeline.Span(p.backoff))})
}

// whyUnsafe follows NodeGroupScaleUpSafety. It returns "" for a pool that may grow.
func (a *Autoscaler) whyUnsafe(p *Pool) string {
	switch {
	case a.Now < p.backoffUntil:
		return "the pool is backed off for " + timeline.Span(p.backoff)
	case a.Config.TooUnready(p.Size-p.increase-p.ready, p.ready+p.unready+p.notStarted):
		return "too many of the pool's nodes are not ready"
	default:
		return ""
	}
}

// template is what the autoscaler takes a new node to be like: a live node of the pool, else the last
// that it saw, else what the cloud says, which includes the pool's startup taints.
func (a *Autoscaler) template(p *Pool) *corev1.Node {
	var template *corev1.Node
	if p.model != nil {
		template = like(p.model, "")
	} else {
		template = like(p.Warm, "")
		template.Spec.Taints = append(template.Spec.Taints, p.StartupTaints...)
	}
	template.Spec.Taints = slices.DeleteFunc(template.Spec.Taints, func(t corev1.Taint) bool {
		return a.Config.Classify(t.Key) != Ordinary
	})
	if slices.ContainsFunc(p.models, func(n *Node) bool { return n.copied != p.models[0].copied }) {
		a.noteRandom(fmt.Sprintf("the nodes of pool %s differ in their taints or their zone, "+
			"and each loop takes any one of them as the template for new nodes", p.Name))
	}
	return template
}
