package engine

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// MaxPods is the most pods that a workload may be scaled to. It is above what Kubernetes supports in a cluster.
const MaxPods = 200_000

// LimitError says that a workload has too many pods to play.
type LimitError struct {
	Workload cluster.Ref
	Cause    string
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("%s: %s; use fewer replicas", e.Workload, e.Cause)
}

// Workload is a controller, or a pod that has none.
type Workload struct {
	*cluster.Workload
	// Alike, if set, is the same for workloads that are admitted alike.
	Alike ClassKey
	// RunTime is zero for pods that never finish.
	RunTime time.Duration
	// Refused counts the pods that it lacks because the API server will not create them, and Refusal says why.
	Refused int
	Refusal string
	// RefusedBefore counts those that it lacked in that way before a Change which left it alone.
	RefusedBefore int
	// RolledOut is set once a changed template has begun to roll out.
	RolledOut bool

	cluster *Cluster
	// position is its place among the workloads of its namespace.
	position int
	next     *NextPod
	// active holds its replicas, and released the pods that still run beside them.
	active, released []*Pod
	// unadopted is set while its pods of the input are not yet in active. firstSerial is kept for the first of them.
	unadopted   bool
	firstSerial int
	// target is how many pods it keeps. lost counts those that are gone without its having seen so.
	target, lost, terminating int
	// queued counts its pods that wait for the scheduler.
	queued int
	// unreplaced holds the lost pods that it has seen go, and owes a successor.
	unreplaced                []*Pod
	dirty, deleted, overQuota bool
	rollout                   *rollout
	// preempts is set once one of its pods has.
	preempts bool
	// refusedOn holds the nodes for which a DaemonSet could not create its pod.
	refusedOn []*Node
	// ordinals is set for a StatefulSet.
	ordinals *ordinals
	// previous is a changed DaemonSet's next pod as it was. unseen is set for one that is new.
	previous *NextPod
	unseen   bool
}

func (w *Workload) isOrdinary() bool { return w.Role() == cluster.Ordinary }

// Workload returns the named workload, or nil.
func (c *Cluster) Workload(ref cluster.Ref) *Workload { return c.workloads[ref] }

// Workloads yields the workloads, in no order.
func (c *Cluster) Workloads() iter.Seq[*Workload] { return maps.Values(c.workloads) }

// AddWorkload adds a workload that makes no pod until Start or AddPods is called.
func (c *Cluster) AddWorkload(source *cluster.Workload) *Workload {
	w := &Workload{Workload: source, cluster: c, position: len(c.byNamespace[source.Namespace])}
	if c.workloads[w.Ref] = w; w.Role() == cluster.Daemon {
		c.DaemonSets = append(c.DaemonSets, w)
	}
	c.byNamespace[w.Namespace] = append(c.byNamespace[w.Namespace], w)
	if w.Replacement.KeepsName {
		w.ordinals = &ordinals{pods: map[string]*Pod{}}
	}
	return w
}

// Start has a controller make all the pods that it should have. Pods that are only manifests give way to them.
func (c *Cluster) Start(w *Workload) {
	for _, p := range w.ActivePods() {
		if IsManifestOnly(p.Pod) {
			c.Drop(p)
		}
	}
	if w.Role() == cluster.Daemon {
		w.unseen = true
		c.markDirty(w)
	} else if !w.OnDemand {
		c.scale(w)
	}
}

func (c *Cluster) scale(w *Workload) {
	c.targetReplicas(w)
	c.markDirty(w)
}

// targetReplicas has a controller go by its replicas, and no longer by the pods that it had.
func (c *Cluster) targetReplicas(w *Workload) {
	c.adopt(w)
	if w.target = w.Desired(); w.target > MaxPods || len(c.podOf)+w.target-len(w.active) > MaxPods+len(c.Snapshot.Pods) {
		c.Fail(&LimitError{w.Ref, fmt.Sprintf("its pods pass the limit of %d", MaxPods)})
	}
	if w.ordinals != nil {
		w.ordinals.complete, w.ordinals.stale = true, true
	}
}

// AddPods has a workload run so many more pods.
func (c *Cluster) AddPods(w *Workload, count int) {
	if w.target += count; !w.deleted {
		c.syncReplicas(w)
	}
}

// DeleteWorkload deletes a workload and its pods.
func (c *Cluster) DeleteWorkload(w *Workload, reason string) {
	w.deleted = true
	delete(c.workloads, w.Ref)
	c.DaemonSets = slices.DeleteFunc(c.DaemonSets, func(d *Workload) bool { return d == w })
	for _, p := range slices.Concat(w.ActivePods(), w.released) {
		c.deletePod(p, Cause{Type: ByRequest, Reason: reason})
	}
}

func (c *Cluster) markDirty(w *Workload) {
	if !w.dirty {
		w.dirty, c.dirtyWorkloads = true, append(c.dirtyWorkloads, w)
	}
}

// wakeController wakes a controller that waits for its pods to start or to go.
func (c *Cluster) wakeController(w *Workload) {
	if w.rollout != nil || w.ordinals != nil && w.Replacement.Ordered {
		c.markDirty(w)
	}
}

// syncWorkloads lets the controllers act. DaemonSets come first, since their pods are on a node before any other.
func (c *Cluster) syncWorkloads() {
	workloads := c.dirtyWorkloads
	c.dirtyWorkloads = nil
	slices.SortFunc(workloads, func(a, b *Workload) int {
		return cmp.Or(trueFirst(a.Role() == cluster.Daemon, b.Role() == cluster.Daemon), a.Compare(b.Ref))
	})
	for _, w := range workloads {
		switch w.dirty = false; {
		case w.deleted || !c.Going():
		case w.Role() == cluster.Daemon:
			c.syncDaemonSet(w)
		case w.ordinals != nil:
			c.syncStatefulSet(w)
		case w.rollout != nil:
			c.syncDeployment(w)
		default:
			c.syncReplicas(w)
		}
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

// syncReplicas is the controller of any kind whose pods stand in for each other.
func (c *Cluster) syncReplicas(w *Workload) {
	c.createSome(w, w.target-len(w.active)-w.lost)
	if len(w.active) > w.target {
		// Those that wait go first, and then the newest.
		pods := w.ActivePods()
		slices.SortStableFunc(pods, func(a, b *Pod) int { return trueFirst(a.Node != "", b.Node != "") })
		for _, p := range pods[max(w.target, 0):] {
			c.deletePod(p, Cause{Type: ByScaleDown})
		}
	}
}

func (c *Cluster) createSome(w *Workload, count int) {
	for w.Refused = 0; count > 0 && c.Going(); count-- {
		var predecessor *Pod
		if len(w.unreplaced) > 0 {
			predecessor = w.unreplaced[0]
		}
		if c.create(w, "", predecessor, nil) == nil {
			w.Refused = count
			return
		}
		if predecessor != nil {
			w.unreplaced = w.unreplaced[1:]
		}
	}
}

// planReplacement is a controller's answer to the loss of a pod. It takes a second, so that time passes even
// while pods are evicted as fast as they land.
func (c *Cluster) planReplacement(p *Pod) {
	c.At(c.after(time.Second), func() {
		w := p.Workload
		p.lost, w.lost = false, w.lost-1
		switch {
		case w.Kind == cluster.KindPod || c.JobFailed(p):
			w.target--
		case w.Role() == cluster.Daemon:
			c.replaceDaemonPod(p)
		case w.ordinals != nil:
			w.ordinals.stale = true
		default:
			w.unreplaced = append(w.unreplaced, p)
		}
		c.markDirty(w)
	})
}

// Unreplaced returns the pods that have gone, and that it has not made again.
func (w *Workload) Unreplaced() []*Pod {
	if p := w.nextOrdinal(); p != nil && p.Gone {
		return []*Pod{p}
	}
	return w.unreplaced
}
