package engine

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/gap"
)

const (
	// evictionRetry is how long kubectl waits after a budget has refused.
	evictionRetry = 5 * time.Second
	// nodeInterval is the least that a node with pods takes, since kubectl polls to see them gone.
	nodeInterval = 2 * time.Second
)

// DrainOptions are kubectl drain's flags.
type DrainOptions struct {
	Force, DeleteEmptyDirData, IgnoreDaemonSets, DisableEviction bool
	// PodSelector is nil to take every pod.
	PodSelector labels.Selector
	// GracePeriod is in seconds, and nil for each pod's own.
	GracePeriod *int
	// Timeout is for each node. SkipWaitForDelete is how long past its deletion a pod is waited for. 0 is for ever.
	Timeout, SkipWaitForDelete time.Duration
	// Began is the date, against which a Terminating pod's age is told.
	Began time.Time

	// PressOn is no flag of kubectl's. Such a drain records each obstacle and goes on, to show what lies behind it.
	PressOn bool
}

// DrainState is how the drain of one node ends.
type DrainState string

// The states.
const (
	// Drained means that every pod that should leave the node does.
	Drained DrainState = "Drained"
	// DrainRefused means that kubectl objects to some pod, and evicts none.
	DrainRefused DrainState = "Refused"
	// DrainFailed means that kubectl gives up on the node.
	DrainFailed DrainState = "Failed"
	// DrainHangs means that kubectl waits for ever.
	DrainHangs DrainState = "Hangs"
	// DrainNotReached means that the drain hangs on an earlier node. This one stays cordoned.
	DrainNotReached DrainState = "NotReached"
)

// NodeDrain is the drain of one node.
type NodeDrain struct {
	Node      *Node
	State     DrainState
	Obstacles []Obstacle
	// Waited is set if a budget made it wait.
	Waited bool

	began time.Duration
	// refused holds the pods that are to be asked for again, and leaving those that kubectl waits to see gone.
	refused, leaving []*Pod
}

// Drain is kubectl drain, as k8s.io/kubectl/pkg/drain has it, once all of its nodes are cordoned.
type Drain struct {
	DrainOptions
	Nodes []*NodeDrain
	// DaemonPods counts those that it leaves running.
	DaemonPods int

	cluster *Cluster
	// finished holds, by node, the pods that have ended. They take no room, so the nodes do not know them.
	finished map[string][]*cluster.Pod
	next     int
}

// Drain starts to drain some cordoned nodes, one after the other.
func (c *Cluster) Drain(names []string, options DrainOptions) *Drain {
	d := &Drain{DrainOptions: options, cluster: c, finished: map[string][]*cluster.Pod{}}
	for _, pod := range c.Snapshot.Pods {
		if pod.Finished() {
			d.finished[pod.Node] = append(d.finished[pod.Node], pod)
		}
	}
	for _, name := range names {
		d.Nodes = append(d.Nodes, &NodeDrain{Node: c.Node(name), State: DrainNotReached})
	}
	c.relocator.yieldToDrain(true)
	// The controllers answer the cordon first.
	c.Settle()
	c.At(c.Now, d.beginNode)
	return d
}

// Ends reports whether kubectl would exit with success.
func (d *Drain) Ends() bool {
	return !slices.ContainsFunc(d.Nodes, func(n *NodeDrain) bool { return n.State != Drained || len(n.Obstacles) > 0 })
}

func (d *Drain) beginNode() {
	if d.next == len(d.Nodes) {
		d.cluster.relocator.yieldToDrain(false)
		return
	}
	c, n := d.cluster, d.Nodes[d.next]
	d.next, n.began = d.next+1, c.Now
	// kubectl lists the pods once, so it does not see one that comes back.
	var pods []*Pod
	for _, bound := range slices.Concat(n.Node.Pods, d.finished[n.Node.Name]) {
		if p := c.PodOf(bound); p != nil {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, ByAge)
	for _, p := range pods {
		goes, objections := d.filter(p)
		for _, objection := range objections {
			n.Obstacles = append(n.Obstacles, Obstacle{Pod: p, Type: objection})
		}
		if goes {
			n.refused = append(n.refused, p)
		}
	}
	if len(n.Obstacles) > 0 && !d.PressOn {
		d.endNode(n, DrainRefused)
		return
	}
	// These go first, since a budget may allow more without them.
	for _, p := range n.refused {
		if p.Finished() && !p.WouldStayTerminating() {
			c.remove(p)
			clear(c.budgets.statuses)
		}
	}
	d.evictPods(n)
}

// evictPods is one round of requests. kubectl makes a node's all at once.
func (d *Drain) evictPods(n *NodeDrain) {
	c := d.cluster
	n.refused = slices.DeleteFunc(n.refused, func(p *Pod) bool {
		refusal := d.evict(p)
		switch refusal {
		case "":
			n.leaving = append(n.leaving, p)
		case disruption.SeveralBudgets:
			n.Obstacles = append(n.Obstacles, d.refusedByBudget(p))
		}
		return refusal != disruption.Exhausted
	})
	n.Waited = n.Waited || len(n.refused) > 0
	c.relocator.moveAmong(n.refused)
	next, goesOn := c.nextHappening()
	// Nothing changes before then, so the rounds in between are left out.
	retry := c.after(max((next - c.Now + evictionRetry - 1).Truncate(evictionRetry), evictionRetry))
	switch waits := len(n.refused) > 0 || slices.ContainsFunc(n.leaving, d.isAwaited); {
	case !waits && len(n.Obstacles) > 0:
		d.endNode(n, DrainFailed)
	case !waits:
		d.endNode(n, Drained)
	case d.Timeout > 0 && (!goesOn || retry-n.began >= d.Timeout):
		c.At(c.after(d.Timeout-(c.Now-n.began)), func() { d.giveUp(n, DrainFailed) })
	case goesOn:
		c.At(retry, func() { d.evictPods(n) })
	default:
		d.giveUp(n, DrainHangs)
	}
}

func (d *Drain) evict(p *Pod) disruption.Refusal {
	c := d.cluster
	if p.Active() && d.DisableEviction {
		c.evict(p, Cause{Type: ByRequest, Reason: "deleted by the drain"})
	} else if p.Active() {
		verdict := c.MayEvict(p)
		if w := verdict.Status.Assumed; w != nil {
			c.note(nil, gap.Missing("the replicas of %s, from which budget %s counts; they are taken to be as many as its pods",
				w, verdict.Budgets[0].Name))
		}
		if verdict.Refusal != "" {
			return verdict.Refusal
		}
		c.evict(p, Cause{Type: ByRequest, Reason: "evicted by the drain"})
	}
	finalizer := p.ForeignFinalizer()
	if finalizer != "" && p.Deletion == nil && d.SkipWaitForDelete == 0 {
		c.note(p.Workload, gap.Unmodelled("whether the finalizer %s is removed from its pods; the drain waits for that", finalizer))
	}
	if kept := finalizer != "" && p.Deletion != nil; !p.Gone && !kept && d.isAbrupt() {
		c.remove(p)
	}
	return ""
}

// isAbrupt reports whether the drain gives no grace period, so that the API server waits for no kubelet.
func (d *Drain) isAbrupt() bool { return d.GracePeriod != nil && *d.GracePeriod == 0 }

// isAwaited reports whether kubectl still waits for a deleted pod.
func (d *Drain) isAwaited(p *Pod) bool { return !d.skips(p) && (!p.Gone || d.lingersOnDeadNode(p)) }

// skips reports whether kubectl would stop waiting for a pod before it gives up on the node.
func (d *Drain) skips(p *Pod) bool {
	return d.SkipWaitForDelete > 0 && (d.Timeout == 0 || d.SkipWaitForDelete+d.gracePeriodOf(p) < d.Timeout)
}

// lingersOnDeadNode reports whether a pod waits for a dead kubelet. The flag gives a grace period even to a pod that has none.
func (d *Drain) lingersOnDeadNode(p *Pod) bool {
	if d.isAbrupt() || p.Host == nil {
		return false
	}
	return p.Host.keepsTerminating() && (d.GracePeriod != nil || !p.Workload.NoGracePeriod)
}

// gracePeriodOf is how far ahead a pod's deletionTimestamp is set. A pod's own period is taken to be the default.
func (d *Drain) gracePeriodOf(p *Pod) time.Duration {
	switch {
	case p.Deletion != nil:
		return p.Deletion.Due.Sub(d.Began)
	case d.GracePeriod != nil:
		return time.Duration(*d.GracePeriod) * time.Second
	default:
		return 30 * time.Second
	}
}

// nextHappening returns when anything will next happen, if it ever does.
func (c *Cluster) nextHappening() (time.Duration, bool) {
	if len(c.dirtyNodes)+len(c.dirtyWorkloads) > 0 || c.queue.hasNews() {
		return c.Now, true
	}
	next, planned := c.Next()
	// A toleration can ask for so long that no retry comes after it.
	return max(next, c.Now), planned && next < -LongAgo
}

func (d *Drain) giveUp(n *NodeDrain, state DrainState) {
	for _, p := range n.refused {
		obstacle := Obstacle{Pod: p, Type: OutOfTime}
		if p.Active() {
			obstacle = d.refusedByBudget(p)
		}
		n.Obstacles = append(n.Obstacles, obstacle)
		if d.PressOn && d.lingersOnDeadNode(p) && !d.skips(p) {
			n.Obstacles = append(n.Obstacles, Obstacle{Pod: p, Type: StaysTerminating})
		}
	}
	for _, p := range n.leaving {
		if d.isAwaited(p) {
			n.Obstacles = append(n.Obstacles, Obstacle{Pod: p, Type: StaysTerminating})
		}
	}
	d.endNode(n, state)
}

func (d *Drain) endNode(n *NodeDrain, state DrainState) {
	var pause time.Duration
	if len(n.leaving) > 0 {
		pause = nodeInterval
	}
	if n.State, n.refused, n.leaving = state, nil, nil; state != DrainHangs || d.PressOn {
		d.cluster.At(d.cluster.after(pause), d.beginNode)
	} else {
		d.cluster.relocator.yieldToDrain(false)
	}
}

// OthersServing reports whether a pod's workload has another that serves: any, and one of the input.
func (p *Pod) OthersServing() (some, original bool) {
	for _, other := range p.Workload.active {
		if other != p && other.Serving() {
			if some = true; !other.Made {
				return true, true
			}
		}
	}
	return some || slices.ContainsFunc(p.Workload.released, func(other *Pod) bool { return other != p && other.Serving() }), false
}

// KeepsOneReady reports whether a budget lets a pod go only while another is ready.
func (d *Drain) KeepsOneReady(p *Pod) bool {
	return !d.DisableEviction && d.cluster.MayEvict(p).Status.Required > 0
}
