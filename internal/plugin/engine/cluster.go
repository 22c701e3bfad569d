// Package engine is the one model of a cluster over time: a queue of events, and the small actors that
// answer them. Those are the workload controllers, the scheduler, taint eviction, the node lifecycle, the
// Eviction API and Tollgate itself. They visit only the nodes and workloads that a change reaches.
//
// It has no client, clock, file or log. One input gives one result.
package engine

import (
	"slices"
	"sync"
	"time"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/scheduler"
)

// Options say how a run is played.
type Options struct {
	Settings cluster.Settings
	// Tollgate is set when its controller is in force.
	Tollgate bool
	// End is when the run stops. Without it, the run goes on until nothing is left to happen. To get there,
	// it evicts for a taint no pod that it has placed itself, and takes a NodePool for a place.
	End time.Duration
	// MaxWork bounds Cluster.Work, unless it is 0.
	MaxWork int64
	// NoShortcuts is for tests. It turns off the shortcuts, which change no result, and the approximations of a very large run.
	NoShortcuts bool
	// NoPreemption leaves a pod Pending that could only get a place by evicting others.
	NoPreemption bool
	// ChecksPass says how long after a node's join a gate's checks pass, if they ever do. PutGate needs it.
	ChecksPass func(*gate.Gate) (after time.Duration, passes bool)
	// Observe is told of each event as it happens.
	Observe func(Event)
}

// Cluster is the state of a run. Its times count from the run's start.
type Cluster struct {
	Options
	// Snapshot is what admission reads. After changing it, call Readmit. Nodes and pods move in State alone.
	Snapshot cluster.Snapshot
	Policies *policy.Set
	State    *schedule.State
	// Sources are the input's workloads, sorted.
	Sources []*cluster.Workload

	Now time.Duration
	// Work counts looks at a node, so that a limit is the same on every machine.
	Work int64
	// Err ends the run.
	Err error
	// Running and Pending count the pods other than DaemonSets' and mirror pods, in a run that has an End.
	Running, Pending int
	// Gates are those that PutGate has set going.
	Gates []*gate.Gate
	// DaemonSets are in the order in which they came.
	DaemonSets []*Workload

	workloads   map[cluster.Ref]*Workload
	byNamespace map[string][]*Workload
	nodes       []*Node
	nodeOf      map[*schedule.Node]*Node
	// podOf holds the pods of the workloads that something has reached. byOwner finds those that nothing has yet.
	byOwner map[cluster.Ref][]*Workload
	podOf   map[*cluster.Pod]*Pod
	// serials counts the pods made under each name, and failures the lost pods of each Job.
	serials  map[cluster.Ref]int
	failures map[cluster.Ref]int32
	// shared holds the next pods of workloads that are alike.
	shared map[ClassKey]*NextPod

	budgets budgets

	// stranded holds, by claim, the volumes that are attached to a node that has failed.
	stranded map[cluster.Ref]*attachment

	scheduler *scheduler.Scheduler
	quotas    *cluster.QuotaUsage
	// overQuota holds, by namespace, the workloads that wait for a pod to go.
	overQuota map[string][]*Workload

	// relocator is nil unless there is something for it to do.
	relocator *Relocator

	timers  timers
	classes classes
	queue   queue
	// dirtyNodes and dirtyWorkloads have changed since their controllers last looked.
	dirtyNodes     []*Node
	dirtyWorkloads []*Workload
}

// Index prepares a snapshot for questions about its workloads' next pods. Nothing can happen in it.
func Index(snapshot *cluster.Snapshot, options Options) *Cluster {
	return index(snapshot, options, snapshot.Workloads)
}

func index(snapshot *cluster.Snapshot, options Options, sources func() []*cluster.Workload) *Cluster {
	c := &Cluster{
		Options: options, Snapshot: *snapshot,
		serials: map[cluster.Ref]int{}, failures: map[cluster.Ref]int32{}, shared: map[ClassKey]*NextPod{},
		budgets: newBudgets(snapshot.Budgets), byNamespace: map[string][]*Workload{}, overQuota: map[string][]*Workload{},
		classes: classes{byKey: map[ClassKey]*Class{}, written: map[string]bool{}},
	}
	// Both walk every pod.
	var binding sync.WaitGroup
	binding.Go(func() { c.State = schedule.NewState(&c.Snapshot, c.Settings.Rules) })
	c.Sources = sources()
	c.Policies = policy.SetOf(&c.Snapshot, c.Settings)
	c.workloads = make(map[cluster.Ref]*Workload, len(c.Sources))
	for _, source := range c.Sources {
		c.AddWorkload(source)
	}
	binding.Wait()
	c.State.PreviewDaemons(func(w *cluster.Workload) *cluster.Template { return new(c.Policies.Preview(&c.Snapshot, w).Template) })
	c.scheduler, c.quotas = scheduler.New(c.State), cluster.NewQuotaUsage(&c.Snapshot)
	c.scheduler.DisruptionsAllowed = func(budget *cluster.Budget) int { return c.budgetStatus(budget).Allowed() }
	return c
}

// New returns a cluster at rest: every controller is taken to be content with the pods that it has, since
// the snapshot may hold only some of them.
func New(snapshot *cluster.Snapshot, options Options) *Cluster {
	c := Index(snapshot, options)
	c.begin()
	return c
}

func (c *Cluster) begin() {
	c.nodeOf, c.podOf = make(map[*schedule.Node]*Node, len(c.Snapshot.Nodes)), map[*cluster.Pod]*Pod{}
	c.byOwner = make(map[cluster.Ref][]*Workload, len(c.Sources))
	for _, node := range c.State.Nodes() {
		c.addNode(node)
	}
	for _, source := range c.Sources {
		w := c.workloads[source.Ref]
		w.unadopted, w.firstSerial = true, c.queue.created+1
		c.queue.created += len(w.Pods)
		// An autoscaler looks at every node, and each changed node has to know its DaemonSets' pods.
		if !c.untilQuiet() || w.Role() == cluster.Daemon {
			c.adopt(w)
			continue
		}
		for _, pod := range w.Pods {
			if owner := ownerOf(pod); !slices.Contains(c.byOwner[owner], w) {
				c.byOwner[owner] = append(c.byOwner[owner], w)
			}
		}
	}
	c.At(0, c.finishTerminating)
}

// Going reports whether the run is within its limits.
func (c *Cluster) Going() bool { return c.Err == nil && (c.MaxWork == 0 || c.Work <= c.MaxWork) }

// Fail ends the run, unless it has failed already.
func (c *Cluster) Fail(err error) {
	if c.Err == nil {
		c.Err = err
	}
}

// Settle plays all that happens at the present moment. Pods that go at one time free their room before
// any is placed.
func (c *Cluster) Settle() {
	for c.Going() {
		switch next, planned := c.Next(); {
		case planned && next <= c.Now:
			c.timers.pop()()
		case len(c.dirtyNodes) > 0:
			c.syncNodes()
		case len(c.dirtyWorkloads) > 0:
			c.syncWorkloads()
		case c.queue.hasNews():
			c.schedulePending()
		case c.relocator.advance():
		default:
			c.reportPending()
			return
		}
	}
}

// RunUntilQuiet plays on until nothing is left to happen.
func (c *Cluster) RunUntilQuiet() error {
	for c.Settle(); c.Going(); c.Settle() {
		next, planned := c.Next()
		if !planned {
			break
		}
		c.Now = next
	}
	return c.Err
}

func (c *Cluster) untilQuiet() bool { return c.End == 0 }
