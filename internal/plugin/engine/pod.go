package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// Pod is a pod of the input, or one that the run has made.
type Pod struct {
	*cluster.Pod
	Workload *Workload
	// Host is the node that it is or was bound to, or nil.
	Host *Node
	// Pool is the one that would add a node for it, or nil.
	Pool *cluster.NodePool
	// RejectedOn is the node whose kubelet failed it, and Rejection says why. Its successors would fare no better, so it stays.
	RejectedOn *Node
	Rejection  string
	// AwaitsClaim is set while it cannot start, because that claim's volume is attached to a dead node.
	AwaitsClaim string
	// Successor is the pod that its controller made in its place.
	Successor *Pod
	// Serial orders pods by creation.
	Serial int
	Born   time.Duration
	// ScaleUpDelay is that annotation, as a gate with holdAutoscaler has written it.
	ScaleUpDelay time.Duration
	// Made and Placed are set for a pod that the run has created, and has bound.
	Made, Placed, Gone bool

	// owned is set once Pod is no longer shared with the input.
	owned, queued, replaces bool
	// lost is set from its end until its controller has seen that, and outdated while a rollout is to replace it.
	lost, outdated bool
	class          *Class
	// released is set while a Relocation waits for its replacement. It serves, and is no replica.
	released bool
	// uncharged is set once no quota counts it, and wasTerminating if the input has it so.
	uncharged, wasTerminating bool
	// presumedReady is set for a pod of the input that is not ready, and is taken to become so.
	presumedReady bool
	// target is the node for which a DaemonSet made it.
	target *Node
	// index is its place in Workload.active.
	index int
	// evictAt is never unless an eviction is planned.
	evictAt time.Duration
}

// ByAge sorts the oldest first.
func ByAge(a, b *Pod) int { return cmp.Compare(a.Serial, b.Serial) }

// Active reports whether the pod waits or runs.
func (p *Pod) Active() bool { return !p.Gone && !p.Terminating && !p.Finished() }

// available reports whether a controller may count on the pod. One that has a place is taken to become
// ready, unless its kubelet has said otherwise.
func (p *Pod) available() bool {
	notReady := !p.Ready && !p.ReadyChanged.IsZero() && !p.presumedReady
	return p.Active() && (p.Pool != nil || p.Node != "" && !notReady && p.AwaitsClaim == "" && (p.Host == nil || !p.Host.Dead()))
}

// Serving reports whether the pod runs and is ready.
func (p *Pod) Serving() bool { return p.Node != "" && p.available() }

// IsManifestOnly reports whether no API server has seen a pod.
func IsManifestOnly(pod *cluster.Pod) bool {
	return !pod.Stored && (pod.Node == "" || pod.Template.NodeName != "")
}

// activate counts a pod for its workload and its node.
func (c *Cluster) activate(p *Pod) {
	w := p.Workload
	p.joinWorkload()
	c.takeSlot(p)
	if p.Host != nil && w.isOrdinary() {
		p.Host.Workers = append(p.Host.Workers, p)
		c.Running++
	}
}

func (p *Pod) joinWorkload() {
	if w := p.Workload; p.released {
		w.released = append(w.released, p)
	} else {
		p.index, w.active = len(w.active), append(w.active, p)
	}
}

func (p *Pod) leaveWorkload() {
	w := p.Workload
	if p.released {
		w.released = without(w.released, p)
		return
	}
	last := w.active[len(w.active)-1]
	w.active[p.index], last.index = last, p.index
	w.active = w.active[:len(w.active)-1]
}

// takeSlot gives a pod the node or the ordinal that no other pod of its workload may have meanwhile.
func (c *Cluster) takeSlot(p *Pod) {
	switch w := p.Workload; {
	case w.Role() == cluster.Daemon:
		if p.target = cmp.Or(p.target, p.Host); p.target == nil {
			p.target = c.Node(pinnedNode(p.Template))
		}
		if p.target != nil {
			p.target.daemons = append(p.target.daemons, p)
		}
	case w.ordinals != nil:
		w.ordinals.pods[p.Name] = p
	}
}

// own copies a pod of the input, so that it can be changed.
func (c *Cluster) own(p *Pod) {
	if p.owned {
		return
	}
	shared := p.Pod
	p.Pod, p.owned = new(*shared), true
	delete(c.podOf, shared)
	if c.podOf[p.Pod] = p; p.Host != nil {
		c.State.Unbind(shared)
		c.State.Bind(p.Pod, p.Host.Node)
	}
}

// bind runs a pod that waited.
func (c *Cluster) bind(p *Pod, check *schedule.Check, n *Node) {
	if reason, refused := schedule.KubeletRefusal(n.Object(), p.Template, c.Settings.Rules); refused {
		p.RejectedOn, p.Rejection = n, reason.Message
		c.emit(Event{Type: PodRejected, Pod: p})
		return
	}
	c.own(p)
	// Of two victims, the scheduler spares the one that started first. This is after every pod of the input.
	p.Started = time.Unix(math.MaxUint32, 0).Add(c.Now)
	p.Host, p.Node, p.Placed = n, n.Name, true
	c.startContainers(p)
	c.scheduler.Bind(check, p.Pod, n.Node)
	n.Free = n.Free.Minus(p.need())
	w := p.Workload
	if w.isOrdinary() {
		n.Workers = append(n.Workers, p)
		c.Running++
	} else {
		// It may be the CSI plugin for which they wait.
		c.collectTerminating(n)
	}
	c.queue.started(p)
	c.emit(Event{Type: PodScheduled, Pod: p})
	c.planEviction(p, nil, nil)
	c.wakeController(w)
	if w.RunTime > 0 {
		c.At(c.after(w.RunTime), func() {
			if p.Active() {
				c.emit(Event{Type: PodFinished, Pod: p})
				w.target--
				c.deactivate(p)
				c.remove(p)
			}
		})
	}
}

func (p *Pod) need() Room {
	if p.class != nil {
		return p.class.Need
	}
	return needOf(p.Template)
}

// evict ends a pod that its controller will want back.
func (c *Cluster) evict(p *Pod, cause Cause) {
	c.emit(Event{Type: PodEvicted, Pod: p, Cause: cause})
	c.lose(p)
}

// DeletePod is kubectl delete pod.
func (c *Cluster) DeletePod(p *Pod, reason string) {
	c.emit(Event{Type: PodDeleted, Pod: p, Cause: Cause{Type: ByRequest, Reason: reason}})
	c.lose(p)
}

func (c *Cluster) lose(p *Pod) {
	if p.released {
		c.terminate(p)
		return
	}
	w := p.Workload
	c.countFailure(p)
	if w.ordinals != nil {
		w.ordinals.stale = true
	}
	p.lost, w.lost = true, w.lost+1
	if c.terminate(p); !p.Gone && !w.Replacement.AfterTermination {
		c.planReplacement(p)
	}
}

// deletePod ends a pod that nobody wants any more.
func (c *Cluster) deletePod(p *Pod, cause Cause) {
	c.emit(Event{Type: PodDeleted, Pod: p, Cause: cause})
	c.terminate(p)
	p.freeSlot()
}

// freeSlot gives up the pod's node or ordinal.
func (p *Pod) freeSlot() {
	if p.target != nil {
		p.target.daemons = without(p.target.daemons, p)
	}
	if o := p.Workload.ordinals; o != nil && o.pods[p.Name] == p {
		delete(o.pods, p.Name)
	}
}

// terminate deletes a pod. It goes at once, unless it has a Hold.
func (c *Cluster) terminate(p *Pod) {
	c.deactivate(p)
	if n, w := p.Host, p.Workload; n != nil && w.Role() == cluster.Daemon && !slices.Contains(n.lostDaemons, w) {
		n.lostDaemons = append(n.lostDaemons, w)
	}
	if !p.WouldStayTerminating() {
		c.remove(p)
		return
	}
	c.own(p)
	p.Terminating, p.Ready = true, false
	p.Host.terminating = append(p.Host.terminating, p)
	p.Workload.terminating++
	c.queue.recount(p)
	if !c.chargesStuckPods(p.Namespace) {
		c.releaseQuota(p)
	}
}

func (c *Cluster) deactivate(p *Pod) {
	w := p.Workload
	p.leaveWorkload()
	if p.outdated {
		p.outdated = false
		w.rollout.remaining--
	}
	if p.queued {
		c.dequeue(p)
	}
	if p.Pool != nil {
		c.State.Promise(p.Pool, p.Template, -1)
	}
	if p.Host != nil && w.isOrdinary() {
		p.Host.Workers = without(p.Host.Workers, p)
		c.Running--
	}
}

// remove takes a pod's object away, and frees its room.
func (c *Cluster) remove(p *Pod) {
	w := p.Workload
	p.Gone = true
	delete(c.podOf, p.Pod)
	c.State.Unbind(p.Pod)
	c.releaseQuota(p)
	if n := p.Host; n != nil {
		n.Free = n.Free.Plus(p.need())
		c.queue.left(p)
		c.releaseVolumes(p)
		if i := slices.Index(n.terminating, p); i >= 0 {
			n.terminating, w.terminating = slices.Delete(n.terminating, i, i+1), w.terminating-1
			c.wakeController(w)
			if !w.Replacement.AfterTermination {
				return
			}
		}
	}
	if p.lost {
		c.planReplacement(p)
	}
}

// Drop takes one of the input's pods out, as if it had never been there.
func (c *Cluster) Drop(p *Pod) {
	if p.Active() {
		if !p.released {
			p.Workload.target--
		}
		c.deactivate(p)
	}
	p.freeSlot()
	c.remove(p)
}

func without(pods []*Pod, p *Pod) []*Pod {
	return slices.DeleteFunc(pods, func(other *Pod) bool { return other == p })
}
