// Package timeline has the lines in which a run with a clock is told. Its types are the JSON that simulate prints.
package timeline

import (
	"fmt"
	"time"
)

// EventType is what happened.
type EventType string

// The event types.
const (
	// NodeRequested means that the autoscaler asks for a node.
	NodeRequested EventType = "NodeRequested"
	// NodeJoined means that the node joins the cluster.
	NodeJoined EventType = "NodeJoined"
	// NodeUnready means that the autoscaler counts the node as unready, and no longer as starting.
	NodeUnready EventType = "NodeUnready"
	// NodeReleased means that the node has lost the taints with which it joined.
	NodeReleased EventType = "NodeReleased"
	// NodeTainted means that the node's taints change.
	NodeTainted EventType = "NodeTainted"
	// NodeDeleted means that the node is deleted.
	NodeDeleted EventType = "NodeDeleted"
	// GateTimedOut means that a gate's timeout passes on the node.
	GateTimedOut EventType = "GateTimedOut"
	// PodPending means that the pod finds no node.
	PodPending EventType = "PodPending"
	// PodHeld means that a gate with holdAutoscaler keeps the autoscaler from buying a node for the pod.
	PodHeld EventType = "PodHeld"
	// PodScheduled means that the pod gets a node.
	PodScheduled EventType = "PodScheduled"
	// PodEvicted means that the pod is evicted.
	PodEvicted EventType = "PodEvicted"
	// PodFinished means that the pod has done its work.
	PodFinished EventType = "PodFinished"
	// PodDeleted means that the pod is deleted without an eviction.
	PodDeleted EventType = "PodDeleted"
	// PodRefused means that the API server does not create the pod.
	PodRefused EventType = "PodRefused"
	// PodRejected means that the node's kubelet rejects the pod.
	PodRejected EventType = "PodRejected"
	// PodPreempted means that the pod makes room for one of higher priority.
	PodPreempted EventType = "PodPreempted"
	// ScaleUpTimedOut means that a pool's new nodes did not come within the provision time.
	ScaleUpTimedOut EventType = "ScaleUpTimedOut"
	// ScaleUpBlocked means that the autoscaler cannot grow the pool.
	ScaleUpBlocked EventType = "ScaleUpBlocked"
	// AutoscalerHalted means that the autoscaler stops, because too many nodes are unready.
	AutoscalerHalted EventType = "AutoscalerHalted"
	// AutoscalerResumed means that the autoscaler works again.
	AutoscalerResumed EventType = "AutoscalerResumed"
	// ObjectApplied means that a step applies an object.
	ObjectApplied EventType = "ObjectApplied"
	// ObjectDeleted means that a step deletes an object.
	ObjectDeleted EventType = "ObjectDeleted"
)

// Drained is the reason of an eviction that a NodeDeleted event follows.
const Drained = "its node is being deleted"

// Event is a line of the timeline.
type Event struct {
	// AtSeconds is the time since the start.
	AtSeconds int64 `json:"atSeconds"`
	// Type says what happens.
	Type EventType `json:"type"`
	// Pool names the pool that the event is about.
	Pool string `json:"pool,omitempty"`
	// Node names the node, or is empty.
	Node string `json:"node"`
	// Namespace is the pod's namespace.
	Namespace string `json:"namespace,omitempty"`
	// Pod names the pod, or is empty.
	Pod string `json:"pod"`
	// Reason says why it happens.
	Reason string `json:"reason"`
}

// Span words a time: 40 s, 15 min, 1 min 10 s, 3 h.
func Span(d time.Duration) string {
	whole := int64(d / time.Second)
	switch minutes := whole / 60; {
	case minutes == 0:
		return fmt.Sprintf("%d s", whole)
	case whole%60 != 0 && minutes < 120:
		return fmt.Sprintf("%d min %d s", minutes, whole%60)
	case minutes < 120:
		return fmt.Sprintf("%d min", minutes)
	case minutes%60 != 0:
		return fmt.Sprintf("%d h %d min", minutes/60, minutes%60)
	default:
		return fmt.Sprintf("%d h", minutes/60)
	}
}
