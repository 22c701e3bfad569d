package engine

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/taint"
)

// EventType is what happened.
type EventType int

// The event types.
const (
	// PodCreated has the pod that it Replaces, if any.
	PodCreated EventType = iota
	// PodRefused has the Workload whose pod the API server does not create, and the reason in Note.
	PodRefused
	// PodPending comes once for a new pod that finds no node at that moment.
	PodPending
	PodScheduled
	// PodRejected comes in its place if the kubelet fails the pod.
	PodRejected
	// PodStarted comes later for a pod that had to wait for a volume.
	PodStarted
	// PodEvicted is the end of a pod that its owner still wants, and PodDeleted of one that it does not.
	PodEvicted
	PodDeleted
	PodFinished
	// PodProtected means that a toleration from Tollgate has put off the pod's eviction.
	PodProtected
	// PodLeaving is a pod on a changed node whose eviction began before the run, and is not played.
	PodLeaving
	// NodeChanged and GateTimedOut have their reason in Note.
	NodeChanged
	GateTimedOut
	// TaintRemoved and TaintRestored are the node lifecycle controller's answer to a change of its taints.
	TaintRemoved
	TaintRestored
	// MoveFailed has the Workload, the reason in Note, and as its Pod the replacement, if there is one.
	MoveFailed
	// NotChecked has a Gap, what the model leaves out, and the Workload that it is about, if any.
	NotChecked
)

// Event is something that happens. Its pod and node go on changing afterwards.
type Event struct {
	Type     EventType
	At       time.Duration
	Pod      *Pod
	Replaces *Pod
	Node     *Node
	Cause    Cause
	Workload *Workload
	Note     string
	Gap      gap.Gap
}

// CauseType is why a pod goes.
type CauseType int

// The causes.
const (
	// ByTaint is the taint eviction controller.
	ByTaint CauseType = iota + 1
	// ByDaemonTaint and ByDaemonSelector are the DaemonSet controller, whose template no longer suits the node.
	ByDaemonTaint
	ByDaemonSelector
	ByNodeDeletion
	ByPreemption
	// ByJobFailure ends the other pods of a Job that has passed its backoffLimit.
	ByJobFailure
	ByScaleDown
	ByRollout
	ByRelocation
	// ByRequest is the caller's doing.
	ByRequest
)

// Cause is why a pod goes, with the evidence.
type Cause struct {
	Type CauseType
	// Eviction has the taint at fault. For ByTaint, it also has the time, and an index in Tolerations.
	taint.Eviction
	Tolerations []corev1.Toleration
	// Estimate is set when the clock started before the run, at a time that no object records.
	Estimate bool
	// Unmoved is set when the pod has been given another time since, which that clock does not heed.
	Unmoved   bool
	Preemptor *Pod
	// Reason is the caller's own, for ByRequest and ByRelocation.
	Reason string
}

func (c *Cluster) emit(e Event) {
	clear(c.budgets.statuses)
	if e.Type != NotChecked {
		c.relocator.wake()
	}
	if c.Observe != nil {
		e.At = c.Now
		c.Observe(e)
		// The observer may have asked a budget, and what it was told of happens only now.
		clear(c.budgets.statuses)
	}
}

// note says what was not checked. w is nil if the gaps need no subject.
func (c *Cluster) note(w *Workload, gaps ...gap.Gap) {
	for _, g := range gaps {
		c.emit(Event{Type: NotChecked, Workload: w, Gap: g})
	}
}
