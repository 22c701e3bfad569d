package schedule

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"tollgate.dev/tollgate/internal/core/taint"
)

// Verdict is the answer for one pod and one node.
type Verdict string

// The verdicts, best first.
const (
	// Fits means that the node would take the pod.
	Fits Verdict = "Fits"
	// Avoided means that the node would take the pod, but has a PreferNoSchedule taint that the pod does not tolerate.
	Avoided Verdict = "Avoided"
	// Provisionable means that a pool could add a node that would take the pod.
	Provisionable Verdict = "Provisionable"
	// Blocked means that the node would not take the pod.
	Blocked Verdict = "Blocked"
)

// Rank is lower for a better verdict.
func (v Verdict) Rank() int { return slices.Index([]Verdict{Fits, Avoided, Provisionable, Blocked}, v) }

// ReasonType is the kind of rule that keeps a pod from running.
type ReasonType string

// The reason types.
const (
	// ReasonTaint means that the node has a taint that the pod does not tolerate.
	ReasonTaint ReasonType = "Taint"
	// ReasonCordon means that the node is cordoned.
	ReasonCordon ReasonType = "Cordon"
	// ReasonNodeSelector means that the node's labels do not match the pod's node selector.
	ReasonNodeSelector ReasonType = "NodeSelector"
	// ReasonNodeAffinity means that the node does not match the pod's required node affinity.
	ReasonNodeAffinity ReasonType = "NodeAffinity"
	// ReasonNodeName means that the pod names another node.
	ReasonNodeName ReasonType = "NodeName"
	// ReasonResources means that the node has too little of a resource left.
	ReasonResources ReasonType = "Resources"
	// ReasonHostPort means that a host port that the pod needs is in use.
	ReasonHostPort ReasonType = "HostPort"
	// ReasonPodAffinity means that no pod that it must be near runs there.
	ReasonPodAffinity ReasonType = "PodAffinity"
	// ReasonPodAntiAffinity means that an anti-affinity, the pod's own or another pod's, rules the node out.
	ReasonPodAntiAffinity ReasonType = "PodAntiAffinity"
	// ReasonTopologySpread means that a topology spread constraint rules the node out.
	ReasonTopologySpread ReasonType = "TopologySpread"
	// ReasonVolume means that one of the pod's volumes is missing, or cannot be used there.
	ReasonVolume ReasonType = "Volume"
	// ReasonDevice means that a device that the pod claims cannot be allocated there.
	ReasonDevice ReasonType = "Device"
	// ReasonPool means that a pool's own state or limit keeps it from adding a node.
	ReasonPool ReasonType = "Pool"
	// ReasonFeature means that the pod needs a feature that the node does not declare.
	ReasonFeature ReasonType = "Feature"
	// ReasonPodGroup means that the pod waits for a PodGroup that does not exist.
	ReasonPodGroup ReasonType = "PodGroup"
	// ReasonSchedulingGate means that the scheduler does not look at the pod until its scheduling gates are removed.
	ReasonSchedulingGate ReasonType = "SchedulingGate"
	// ReasonScheduler is any other objection of the Kubernetes scheduler, in its own words.
	ReasonScheduler ReasonType = "Scheduler"
	// ReasonKubelet means that the pod could be bound to the node, whose kubelet would then reject it.
	ReasonKubelet ReasonType = "Kubelet"
	// ReasonRefused means that the API server would not create the pod.
	ReasonRefused ReasonType = "Refused"
	// ReasonQuota means that a ResourceQuota refuses the pod.
	ReasonQuota ReasonType = "Quota"
	// ReasonGuard means that a TaintGuard refuses the pod.
	ReasonGuard ReasonType = "Guard"
	// ReasonGate means that a NodeGate still has its taint on the node. That ends by itself, unless the node is stuck.
	ReasonGate ReasonType = "Gate"
)

// Reason is one thing that keeps a pod off a node, or makes the scheduler avoid it.
type Reason struct {
	// Type is the kind of rule.
	Type ReasonType `json:"type"`
	// Message says what is wrong. It is the same for all nodes that fail in the same way.
	Message string `json:"message"`
	// Taint is the taint at fault.
	Taint *corev1.Taint `json:"taint,omitempty"`
	// About is what Tollgate knows of that taint.
	// ---
	// Package diagnosis fills it in.
	About *taint.Known `json:"about,omitempty"`
	// Gate names the NodeGate, for the type Gate.
	Gate string `json:"gate,omitempty"`
	// Stuck is true if the taint will not go by itself: the gate's timeout has passed, or there is a deadlock.
	Stuck bool `json:"stuck,omitempty"`
	// Guard names the TaintGuard, for the type Guard.
	Guard string `json:"guard,omitempty"`
	// Claim names a claim that the pod needs, and that is missing or cannot be used.
	Claim string `json:"claim,omitempty"`
	// PriorityClass names a PriorityClass that the pod needs, and that is missing.
	PriorityClass string `json:"priorityClass,omitempty"`
	// Label is the key of the node selector that does not match, or the topology key.
	Label string `json:"label,omitempty"`
	// Resource is the resource that the node lacks.
	Resource corev1.ResourceName `json:"resource,omitempty"`
	// Free is how much of that resource is left.
	Free *resource.Quantity `json:"free,omitempty"`
}

// evidence collects reasons. A nil one stands for a caller who wants only yes or no, and so pays for no
// message.
type evidence struct {
	reasons []Reason
}

// against notes a reason, and returns false for the filter to return.
func (e *evidence) against(reason func() Reason) bool {
	if e != nil {
		e.reasons = append(e.reasons, reason())
	}
	return false
}
