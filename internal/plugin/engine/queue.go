package engine

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// queue is the pods that wait for the scheduler, and what has changed since it last tried them.
type queue struct {
	classes []*Class
	// arrived holds the pods that have come at this moment. untried is set until a new class has been tried.
	arrived []*Pod
	untried bool
	// changed holds the nodes that may take more than before.
	changed []*Node
	// anywhere is set when any node may, and neighboursLeft when any may for pods that mind their neighbours.
	anywhere, neighboursLeft bool
	// anyStarted is set when a pod has, which may be what another one's affinity waits for.
	anyStarted bool
	// recounted is not nil once a pod has started or begun to terminate. It holds the classes whose spreads count such a pod.
	recounted map[*Class]bool
	// spreads finds those classes, by namespace.
	spreads map[string]*cluster.SelectorIndex[*Class]

	// scored counts what upstream has been shown for its scores.
	created, placed, scored, effort int
	// sampled is set once SmallSample has been noted.
	sampled bool
	// cursor is where the next search for nodes starts.
	cursor int
	// preferred and avoided are scratch space for choose.
	preferred, avoided []*schedule.Node
}

func (q *queue) hasNews() bool {
	return q.untried || q.anywhere || q.neighboursLeft || len(q.changed) > 0 || q.recounted != nil
}

func (q *queue) reconsider(n *Node) {
	if !n.changed {
		n.changed, q.changed = true, append(q.changed, n)
	}
}

func (q *queue) started(p *Pod) {
	q.placed, q.anyStarted = q.placed+1, len(q.classes) > 0
	q.recount(p)
}

func (q *queue) recount(p *Pod) {
	if len(q.classes) == 0 {
		return
	}
	if q.recounted == nil {
		q.recounted = map[*Class]bool{}
	}
	for _, class := range q.spreads[p.Namespace].Matching(p.Template.Labels) {
		q.recounted[class] = true
	}
}

// addSpread files a spread constraint that a class must keep to.
func (q *queue) addSpread(class *Class, selector labels.Selector) {
	if q.spreads == nil {
		q.spreads = map[string]*cluster.SelectorIndex[*Class]{}
	}
	if q.spreads[class.Namespace] == nil {
		q.spreads[class.Namespace] = &cluster.SelectorIndex[*Class]{}
	}
	q.spreads[class.Namespace].Add(selector, class)
}

func (q *queue) left(p *Pod) {
	q.reconsider(p.Host)
	q.neighboursLeft = true
	// It may have kept others out of its whole zone.
	q.anywhere = q.anywhere || p.Template.AntiAffinity != nil
}

// Retry hands the scheduler one of the input's Pending pods, with any tolerations that Tollgate adds.
func (c *Cluster) Retry(p *Pod) {
	// Any room that was kept for it is freed, and its priority lets it claim that again.
	c.State.Unbind(p.Pod)
	if patched := c.withAddedTolerations(p); patched != p.Template {
		c.setPlacement(p, patched)
	}
	c.enqueue(p)
}

func (c *Cluster) enqueue(p *Pod) {
	if p.Workload.Role() == cluster.Daemon {
		// It waits with its node.
		if p.target != nil {
			c.scheduleDaemonPod(p)
		}
		return
	}
	if !c.untilQuiet() {
		// A scale-up delay counts from then.
		c.own(p)
		p.Created = Date(p.Born)
	}
	class, q := p.Class(), &c.queue
	if len(class.pending) == 0 {
		class.stuck, class.shutOut, q.untried, q.classes = false, false, true, append(q.classes, class)
	}
	p.queued, class.pending, q.arrived = true, append(class.pending, p), append(q.arrived, p)
	c.Pending++
	p.Workload.queued++
}

func (c *Cluster) dequeue(p *Pod) {
	class := p.class
	if class.pending[0] == p {
		class.pending = class.pending[1:]
	} else {
		class.pending = without(class.pending, p)
	}
	if len(class.pending) == 0 {
		// The oldest is the likeliest to go, and takes no copying.
		if q := &c.queue; q.classes[0] == class {
			q.classes = q.classes[1:]
		} else {
			i := slices.Index(q.classes, class)
			q.classes = slices.Delete(q.classes, i, i+1)
		}
	}
	p.queued = false
	c.Pending--
	p.Workload.queued--
}

// Waiting returns the pending pods by class, oldest first. They are the queue's own lists: do not write into them.
func (c *Cluster) Waiting() [][]*Pod {
	waiting := make([][]*Pod, len(c.queue.classes))
	for i, class := range c.queue.classes {
		waiting[i] = class.pending
	}
	return waiting
}

// schedulePending starts the pods that fit, in the order of kube-scheduler's queue.
func (c *Cluster) schedulePending() {
	q, news := &c.queue, c.queue
	q.changed, q.recounted, q.untried, q.anywhere, q.neighboursLeft, q.anyStarted = nil, nil, false, false, false, false
	for _, n := range news.changed {
		n.changed = false
		for _, p := range slices.Clone(n.daemons) {
			if p.Active() && p.Host == nil && p.Made && p.RejectedOn == nil && !n.Gone {
				c.scheduleDaemonPod(p)
			}
		}
	}
	order := func(a, b *Class) int {
		return cmp.Or(cmp.Compare(b.Template.PriorityValue(), a.Template.PriorityValue()), ByAge(a.pending[0], b.pending[0]))
	}
	open := slices.DeleteFunc(slices.Clone(q.classes), func(class *Class) bool {
		return len(news.changed) == 0 && !news.opensAll(class)
	})
	slices.SortFunc(open, order)
	for len(open) > 0 && c.Going() {
		class, candidates := open[0], news.changed
		class.shutOut = class.shutOut && !c.mayHost(class, news.changed) && !c.mayHost(class, q.changed)
		everywhere := news.opensAll(class) && !class.shutOut
		if everywhere {
			candidates = c.nodes
		}
		switch {
		case !c.scheduleFirst(class, candidates):
			class.stuck, open = true, open[1:]
			if everywhere && !c.NoShortcuts {
				class.shutOut = !c.mayHost(class, c.nodes)
			}
		case len(class.pending) == 0:
			open = open[1:]
		default:
			// It moves back to the place of its next pod.
			i, _ := slices.BinarySearchFunc(open[1:], class, order)
			copy(open, open[1:i+1])
			open[i] = class
		}
	}
}

// mayHost reports whether any of some nodes is one for such pods, and has room or could be given it by preemption.
func (c *Cluster) mayHost(class *Class, nodes []*Node) bool {
	if len(nodes) == 0 {
		return false
	}
	check := c.anyCheck(class)
	preempts := check.MayPreempt()
	return slices.ContainsFunc(nodes, func(n *Node) bool {
		return !n.Gone && (preempts || n.Free.holds(class.Need)) && check.Eligible(n.Node)
	})
}

// opensAll reports whether such pods may now fit a node that has not itself changed.
func (q *queue) opensAll(class *Class) bool {
	if !class.stuck || q.anywhere {
		return true
	}
	return !class.Solitary && (q.neighboursLeft || len(q.changed) > 0 || q.anyStarted && len(affinityTerms(class.Template)) > 0 ||
		q.recounted[class])
}

func (c *Cluster) reportPending() {
	for _, p := range c.queue.arrived {
		if p.queued && c.Going() {
			c.emit(Event{Type: PodPending, Pod: p})
		}
	}
	c.queue.arrived = nil
}
