package v1alpha1

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// DefaultGateTaintPrefix and a gate's name are the key of its taint unless it gives one.
// cluster-autoscaler knows such keys as startup taints with no flag.
const DefaultGateTaintPrefix = "startup-taint.cluster-autoscaler.kubernetes.io/"

// NodeGate keeps a taint on new nodes until they are prepared.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=tollgate
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name must be at most 63 characters, since it becomes part of a taint's and an annotation's key"
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Dry-Run",type=boolean,JSONPath=`.spec.dryRun`,priority=1
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Held",type=integer,JSONPath=`.status.held`
// +kubebuilder:printcolumn:name="Stuck",type=integer,JSONPath=`.status.stuck`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NodeGate struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +required
	Spec NodeGateSpec `json:"spec"`
	// +optional
	Status NodeGateStatus `json:"status,omitzero"`
}

// NodeTaint returns the gate's taint, with the defaults filled in.
func (g *NodeGate) NodeTaint() corev1.Taint {
	if t := g.Spec.Taint; t != nil {
		return corev1.Taint{Key: t.Key, Value: t.Value, Effect: cmp.Or(t.Effect, corev1.TaintEffectNoSchedule)}
	}
	return corev1.Taint{Key: DefaultGateTaintPrefix + g.Name, Effect: corev1.TaintEffectNoSchedule}
}

// NodeGateSpec says which nodes wait, and for what.
//
// +kubebuilder:validation:XValidation:rule="has(self.taint) == has(oldSelf.taint) && (!has(self.taint) || self.taint == oldSelf.taint)",message="taint cannot change, since nodes carry it; create a new gate and then delete this one",fieldPath=".taint"
// +kubebuilder:validation:XValidation:rule="!has(self.maxRetainted) || (type(self.maxRetainted) == string ? self.maxRetainted.matches('^(100|[1-9][0-9]?)%$') : self.maxRetainted >= 1 && self.maxRetainted <= 2147483647)",message="maxRetainted must be a number from 1 to 2147483647, or from 1% to 100%",fieldPath=".maxRetainted"
type NodeGateSpec struct {
	// nodeSelector picks nodes by their labels. Without it, the gate matches every node.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`

	// taint is the taint that keeps pods off. It cannot be changed later. The default is
	// `startup-taint.cluster-autoscaler.kubernetes.io/<name>:NoSchedule`, which cluster-autoscaler knows with no flag.
	// +optional
	Taint *GateTaint `json:"taint,omitempty"`

	// waitFor lists the checks, all of which must pass. Each has exactly one of daemonSet, `condition`, `allocatable` and `label`.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	WaitFor []GateCheck `json:"waitFor"`

	// settle is how long the checks must pass without a break. The default is 0s.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h)){1,4})$`
	Settle *metav1.Duration `json:"settle,omitempty"`

	// mode says how often a node is gated. Startup gates each node once. Continuous taints it again when a check fails.
	// +optional
	// +kubebuilder:default=Startup
	Mode GateMode `json:"mode,omitempty"`

	// retaintAfter is how long a check must fail without a break before a running node is tainted. The default is 30s if the taint's
	// effect is NoExecute, and otherwise 0s.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h)){1,4})$`
	RetaintAfter *metav1.Duration `json:"retaintAfter,omitempty"`

	// maxRetainted is how many running nodes a Continuous gate may have tainted at once. It is a number, or a percentage of the
	// matching nodes, which is rounded down but is at least 1. The default is 20%.
	// +optional
	MaxRetainted *intstr.IntOrString `json:"maxRetainted,omitempty"`

	// expectedDuration is how long preparing a node usually takes. `lint` compares it with the autoscaler's timers.
	// +optional
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be above zero"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h)){1,4})$`
	ExpectedDuration *metav1.Duration `json:"expectedDuration,omitempty"`

	// timeout is how long a node may keep the taint before it counts as stuck. The default is twice expectedDuration, or 15m without
	// that.
	// +optional
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be above zero"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h)){1,4})$`
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// onTimeout says what happens to a stuck node. Hold keeps the taint and raises an alert. Release takes the taint off.
	// +optional
	// +kubebuilder:default=Hold
	OnTimeout TimeoutAction `json:"onTimeout,omitempty"`

	// holdAutoscaler keeps cluster-autoscaler from deleting a node that has the taint, and from buying another node for the pods that
	// will run there. It lasts until the timeout.
	// +optional
	HoldAutoscaler bool `json:"holdAutoscaler,omitempty"`

	// dryRun makes the gate only report in its status what it would do. Turning it on takes the gate's taint off its nodes, and
	// nothing then removes a taint that a pool adds.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`
}

// GateTaint is the taint of a gate. A node's taint with this key and effect is the gate's, whatever its value.
type GateTaint struct {
	// key is the taint's key. A node's taint with this key and effect belongs to the gate, whatever its value.
	// +required
	Key string `json:"key"`
	// value is the taint's value.
	// +optional
	Value string `json:"value,omitempty"`
	// effect is the taint's effect. NoExecute evicts the pods that already run on a node.
	// +optional
	// +kubebuilder:default=NoSchedule
	// +kubebuilder:validation:Enum=NoSchedule;PreferNoSchedule;NoExecute
	Effect corev1.TaintEffect `json:"effect,omitempty"`
}

// GateMode says whether a gate watches a node after releasing it.
// +kubebuilder:validation:Enum=Startup;Continuous
type GateMode string

// The modes.
const (
	GateStartup    GateMode = "Startup"
	GateContinuous GateMode = "Continuous"
)

// TimeoutAction says what becomes of a stuck node.
// +kubebuilder:validation:Enum=Hold;Release
type TimeoutAction string

// The actions.
const (
	TimeoutHold    TimeoutAction = "Hold"
	TimeoutRelease TimeoutAction = "Release"
)

// GateCheck is one thing to wait for. It has exactly one of its fields.
//
// +kubebuilder:validation:XValidation:rule="[has(self.daemonSet), has(self.condition), has(self.allocatable), has(self.label)].exists_one(set, set)",message="a check must have exactly one of daemonSet, condition, allocatable and label"
type GateCheck struct {
	// daemonSet passes while that DaemonSet's pod on the node is Ready. The gate gives the DaemonSet its toleration. A pod that was
	// Ready on an earlier node of the same name counts once this node has been Ready for 30s, which gives the kubelet time to say
	// otherwise.
	// +optional
	DaemonSet *DaemonSetCheck `json:"daemonSet,omitempty"`
	// condition passes while the node has the condition.
	// +optional
	Condition *ConditionCheck `json:"condition,omitempty"`
	// allocatable passes while the node offers enough of a resource.
	// +optional
	Allocatable *AllocatableCheck `json:"allocatable,omitempty"`
	// label passes while the node has the label.
	// +optional
	Label *LabelCheck `json:"label,omitempty"`
}

// DaemonSetCheck names a DaemonSet.
type DaemonSetCheck struct {
	// namespace is the DaemonSet's namespace.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
	// name is the DaemonSet's name.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`
}

// ConditionCheck names a node condition.
type ConditionCheck struct {
	// type is the condition's type.
	// +required
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="self != ''",message="must not be empty"
	Type corev1.NodeConditionType `json:"type"`
	// status is the status that it must have.
	// +optional
	// +kubebuilder:default="True"
	// +kubebuilder:validation:Enum="True";"False";"Unknown"
	Status corev1.ConditionStatus `json:"status,omitempty"`
}

// AllocatableCheck names a resource.
type AllocatableCheck struct {
	// name is the resource's name, such as `nvidia.com/gpu`.
	// +required
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="self != ''",message="must not be empty"
	Name corev1.ResourceName `json:"name"`
	// atLeast is how much of it the node must offer. The default is 1.
	// +optional
	// ---
	// The usual pattern lets through exponents, such as 1e1.5, with which no client can list the gates.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[^eE]{1,32}([eE](i|[-+]?[0-9]{1,2})?)?$`
	AtLeast *resource.Quantity `json:"atLeast,omitempty"`
}

// LabelCheck names a label.
type LabelCheck struct {
	// key is the label's key.
	// +required
	Key string `json:"key"`
	// value is the value that the label must have. Without it, any value passes.
	// +optional
	Value *string `json:"value,omitempty"`
}

// NodeGateStatus says what a gate is doing. In a dry run it says what the gate would be doing.
type NodeGateStatus struct {
	// conditions has Ready and Stalled. Ready is false while something keeps the gate from working. Stalled is true while a node is
	// stuck.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// nodes counts the matching nodes.
	// +optional
	Nodes int32 `json:"nodes"`
	// held counts the matching nodes that have the taint. In a dry run, this and the fields below say what the gate would do.
	// +optional
	Held int32 `json:"held"`
	// stuck counts the held nodes that are past the timeout.
	// +optional
	Stuck int32 `json:"stuck"`
	// retainted counts the held nodes that were released once and tainted again.
	// +optional
	Retainted int32 `json:"retainted"`
	// spared counts the running nodes that fail a check and are not tainted. Either the failure has not lasted for retaintAfter or is
	// not the node's own, or maxRetainted is reached, or a DaemonSet is missing or lacks the toleration.
	// +optional
	Spared int32 `json:"spared"`

	// sample lists up to 10 of the held nodes, longest held first.
	// +optional
	// +listType=atomic
	Sample []HeldNode `json:"sample,omitempty"`
	// keptOff lists, as namespace/name, up to 20 other DaemonSets that wait for a node's release.
	// +optional
	// +listType=atomic
	KeptOff []string `json:"keptOff,omitempty"`
	// missingDaemonSets lists, as namespace/name, the awaited DaemonSets that do not exist.
	// +optional
	// +listType=atomic
	MissingDaemonSets []string `json:"missingDaemonSets,omitempty"`
}

// HeldNode is a node that a gate holds.
type HeldNode struct {
	// name is the node's name.
	Name string `json:"name"`
	// since is when the gate began to hold it.
	Since metav1.Time `json:"since"`
	// waitingFor lists the checks that fail. It is empty while the node waits for `settle` to pass.
	// +optional
	// +listType=atomic
	WaitingFor []string `json:"waitingFor,omitempty"`
}

// NodeGateList is a list of NodeGate.
//
// +kubebuilder:object:root=true
type NodeGateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []NodeGate `json:"items"`
}
