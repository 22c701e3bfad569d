package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Relocation moves each running pod whose next pod could not use its node, and starts the new pod first
// wherever that is possible. It sets no taint itself, and stands until it is deleted.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=tollgate
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Moved",type=integer,JSONPath=`.status.moved`
// +kubebuilder:printcolumn:name="Remaining",type=integer,JSONPath=`.status.remaining`
// +kubebuilder:printcolumn:name="In-Flight",type=integer,JSONPath=`.status.inFlight`
// +kubebuilder:printcolumn:name="Stuck",type=integer,JSONPath=`.status.stuckCount`
// +kubebuilder:printcolumn:name="Settled",type=string,JSONPath=`.status.conditions[?(@.type=="Settled")].status`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Settled")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Relocation struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +required
	Spec RelocationSpec `json:"spec"`
	// +optional
	Status RelocationStatus `json:"status,omitzero"`
}

// RelocationSpec says which pods move, for what cause, and at what cost.
type RelocationSpec struct {
	// nodeSelector picks the nodes that pods may be moved off. Omitted, it matches all of them.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`

	// namespaceSelector picks namespaces by their labels. Omitted, it matches all of them.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// podSelector picks pods by their labels. Omitted, it matches all of them.
	// +optional
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`

	// when names the causes for a move. Nothing else moves a pod.
	// +required
	When RelocationCauses `json:"when"`

	// maxInFlight is how many pods may be on the move at once.
	// +optional
	// +kubebuilder:default=5
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=500
	MaxInFlight *int32 `json:"maxInFlight,omitempty"`

	// readyTimeout is how long a new pod may take to become available. After that the move is undone, and
	// the workload is left alone for a while.
	// +optional
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be above zero"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h)){1,4})$`
	ReadyTimeout *metav1.Duration `json:"readyTimeout,omitempty"`

	// allow lists the costs that a move may have. Downtime stops a workload's last Ready pod before the next
	// one starts, LocalData loses what is in emptyDir volumes, and Jobs evicts their pods instead of waiting.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=3
	Allow []RelocationCost `json:"allow,omitempty"`

	// paused starts no further move. Those in flight are finished.
	// +optional
	Paused bool `json:"paused,omitempty"`
}

// RelocationCauses are the reasons for which a pod has to leave its node.
// +kubebuilder:validation:XValidation:rule="has(self.taints) && size(self.taints) > 0 || has(self.placementChanged) && self.placementChanged",message="name at least one cause: list taints, or set placementChanged to true"
type RelocationCauses struct {
	// taints moves a pod off a node that has one of these, unless its next pod would tolerate that.
	// The key node.kubernetes.io/unschedulable is the cordon.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:XValidation:rule="!has(self.effect) || self.effect != 'PreferNoSchedule'",message="a PreferNoSchedule taint lets the next pod come back: use NoSchedule",fieldPath=".effect"
	Taints []GuardedTaint `json:"taints,omitempty"`

	// placementChanged moves a pod when the node selector or node affinity that Tollgate would give its next
	// pod rules out its node.
	// +optional
	PlacementChanged bool `json:"placementChanged,omitempty"`
}

// RelocationCost is a harm that a move does only if it is allowed.
// +kubebuilder:validation:Enum=Downtime;LocalData;Jobs
type RelocationCost string

// The costs.
const (
	AllowDowntime  RelocationCost = "Downtime"
	AllowLocalData RelocationCost = "LocalData"
	AllowJobs      RelocationCost = "Jobs"
)

// MoveMethod is the order in which a pod is replaced.
type MoveMethod string

// The methods.
const (
	// StartFirst evicts the old pod once the new one is available.
	StartFirst MoveMethod = "StartFirst"
	// EvictFirst evicts the old pod, and waits for its controller to replace it.
	EvictFirst MoveMethod = "EvictFirst"
)

// StuckType is why a pod stays on a node that it should leave.
type StuckType string

// These pods stay until somebody acts.
const (
	StuckNoController   StuckType = "NoController"
	StuckOptedOut       StuckType = "OptedOut"
	StuckLocalData      StuckType = "LocalData"
	StuckLocalVolume    StuckType = "LocalVolume"
	StuckDowntime       StuckType = "Downtime"
	StuckRefused        StuckType = "Refused"
	StuckQuota          StuckType = "Quota"
	StuckNoPlace        StuckType = "NoPlace"
	StuckNotChecked     StuckType = "NotChecked"
	StuckBudget         StuckType = "BudgetExhausted"
	StuckSeveralBudgets StuckType = "SeveralBudgets"
	// StuckBackOff follows a move that failed.
	StuckBackOff StuckType = "BackOff"
	// StuckOverdue is a pod that is still there well after its grace period.
	StuckOverdue StuckType = "Overdue"
)

// These pods wait for something that ends by itself.
const (
	StuckJob      StuckType = "Job"
	StuckRollout  StuckType = "Rollout"
	StuckNotReady StuckType = "NotReady"
	// StuckTerminating waits for the quota that other pods hold until they have stopped.
	StuckTerminating StuckType = "Terminating"
)

// These pods belong to their node and go with it. They do not count as remaining.
const (
	StuckDaemonSet StuckType = "DaemonSet"
	StuckMirror    StuckType = "Mirror"
)

// RelocationStatus says how far a Relocation has got.
type RelocationStatus struct {
	// conditions holds Ready, which is true while pods may be moved; Settled, which is true while none remains;
	// and Stalled, which is true while some pod stays until somebody acts.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// moved counts the moves that were completed.
	// +optional
	Moved int32 `json:"moved"`
	// remaining counts the pods that have yet to leave, with those in flight and those that are stuck.
	// Pods of DaemonSets and static pods go with their node, and do not count.
	// +optional
	Remaining int32 `json:"remaining"`
	// inFlight counts the moves that have begun and not ended.
	// +optional
	InFlight int32 `json:"inFlight"`

	// stuck lists up to 50 pods that cannot move now. Those that need somebody to act come first.
	// +optional
	// +listType=atomic
	Stuck []StuckPod `json:"stuck,omitempty"`
	// stuckCount counts the remaining pods that cannot move now.
	// +optional
	StuckCount int32 `json:"stuckCount"`

	// moves lists the moves in flight. Each is written here before it begins, so that a new leader goes on with it.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=500
	Moves []PodMove `json:"moves,omitempty"`
}

// PodMove is a move in flight.
type PodMove struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// node is the one that the pod leaves.
	Node string `json:"node"`
	// method is StartFirst or EvictFirst.
	Method MoveMethod  `json:"method"`
	Since  metav1.Time `json:"since"`
	// owner makes the replacement.
	Owner MoveOwner `json:"owner"`
	// workload is the Deployment of an owner that has one, and otherwise the owner.
	Workload MoveOwner `json:"workload"`
	// before describes the workload's pods as the move began.
	Before PodsBefore `json:"before"`
}

// MoveOwner is a controller in the pod's namespace.
type MoveOwner struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
}

// PodsBefore tells a replacement from the pods that were there, without comparing two clocks.
type PodsBefore struct {
	// newest is when the youngest of them was created.
	Newest metav1.Time `json:"newest"`
	// newestUIDs holds the first characters of the UIDs of those that were created in that second. If it is empty,
	// all pods of that second were there.
	// +optional
	// +listType=atomic
	NewestUIDs []string `json:"newestUIDs,omitempty"`
	// ready counts the other replicas that were Ready.
	// +optional
	Ready int32 `json:"ready,omitempty"`
	// unready counts those that were not. The move does not wait for them.
	// +optional
	Unready int32 `json:"unready,omitempty"`
}

// StuckPod is a pod that stays, with the reason and the remedy.
type StuckPod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	// type is the kind of reason, such as NoPlace, Downtime or BudgetExhausted.
	Type StuckType `json:"type"`
	// message says why the pod stays.
	Message string `json:"message"`
	// fix says what would let it move.
	// +optional
	Fix string `json:"fix,omitempty"`
}

// RelocationList is a list of Relocation.
//
// +kubebuilder:object:root=true
type RelocationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Relocation `json:"items"`
}
