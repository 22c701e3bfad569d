package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Relocation moves running pods off nodes that their replacements could not use, and starts the new pod first wherever that is
// possible. It sets no taint itself, and stays in force until it is deleted.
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
	// nodeSelector picks the nodes that pods may be moved off. Without it, every node matches.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`

	// namespaceSelector picks namespaces by their labels. Without it, every namespace matches.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// podSelector picks pods by their labels. Without it, every pod matches.
	// +optional
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`

	// when names the causes for a move. It needs a taint or placementChanged. Nothing else moves a pod.
	// +required
	When RelocationCauses `json:"when"`

	// maxInFlight is how many pods may be on the move at once.
	// +optional
	// +kubebuilder:default=5
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=500
	MaxInFlight *int32 `json:"maxInFlight,omitempty"`

	// readyTimeout is how long a new pod may take to become available. After that, the move is undone and the workload is left alone
	// for a while. For a StatefulSet, the time includes the old pod's grace period.
	// +optional
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be above zero"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h)){1,4})$`
	ReadyTimeout *metav1.Duration `json:"readyTimeout,omitempty"`

	// allow lists the costs that you accept for a move: Downtime, LocalData or Jobs.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=3
	Allow []RelocationCost `json:"allow,omitempty"`

	// paused keeps further moves from starting. Those in flight are finished.
	// +optional
	Paused bool `json:"paused,omitempty"`
}

// RelocationCauses are the reasons for which a pod has to leave its node.
// +kubebuilder:validation:XValidation:rule="has(self.taints) && size(self.taints) > 0 || has(self.placementChanged) && self.placementChanged",message="name at least one cause: list taints, or set placementChanged to true"
type RelocationCauses struct {
	// taints moves a pod off a node that has one of these taints, unless its replacement would tolerate that. The key
	// node.kubernetes.io/unschedulable is the cordon. The effect may not be PreferNoSchedule, which would let the replacement come
	// back.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:XValidation:rule="!has(self.effect) || self.effect != 'PreferNoSchedule'",message="a PreferNoSchedule taint lets the next pod come back: use NoSchedule",fieldPath=".effect"
	Taints []GuardedTaint `json:"taints,omitempty"`

	// placementChanged moves a pod if the node selector or node affinity that Tollgate would give its replacement rules out its node.
	// +optional
	PlacementChanged bool `json:"placementChanged,omitempty"`
}

// RelocationCost is a harm that a move does only if it is allowed.
// +kubebuilder:validation:Enum=Downtime;LocalData;Jobs
type RelocationCost string

// The costs.
const (
	// AllowDowntime means that a workload's last Ready pod stops before the new one starts.
	AllowDowntime RelocationCost = "Downtime"
	// AllowLocalData means that the contents of emptyDir volumes are lost.
	AllowLocalData RelocationCost = "LocalData"
	// AllowJobs means that the pods of Jobs are evicted, and not waited for.
	AllowJobs RelocationCost = "Jobs"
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

// StuckType is why a pod stays on a node that it should leave. Unless its row says otherwise, the pod stays until somebody acts,
// and makes the Relocation Stalled.
type StuckType string

// These pods stay until somebody acts.
const (
	// StuckNoController means that nothing would replace the pod. Delete it, and apply its manifest again.
	StuckNoController StuckType = "NoController"
	// StuckOptedOut means that the pod or its namespace asks to be left alone. Ask its owner.
	StuckOptedOut StuckType = "OptedOut"
	// StuckLocalData means that the pod has an emptyDir on disk. Allow LocalData.
	StuckLocalData StuckType = "LocalData"
	// StuckLocalVolume means that the pod's volume is on this node. Move the data, or give it up.
	StuckLocalVolume StuckType = "LocalVolume"
	// StuckDowntime means that the pod is the only replica, and its replacement cannot start first. Add a replica, or allow Downtime.
	StuckDowntime StuckType = "Downtime"
	// StuckRefused means that admission refuses the replacement, or the pod's release from its ReplicaSet. Change the template or the
	// rule.
	StuckRefused StuckType = "Refused"
	// StuckQuota means that the replacement would exceed a quota. Raise the quota.
	StuckQuota StuckType = "Quota"
	// StuckNoPlace means that no node takes the replacement. `explain` says what kind of node to add. A topology spread counts the
	// tainted nodes too, unless it has `nodeTaintsPolicy: Honor`.
	StuckNoPlace StuckType = "NoPlace"
	// StuckNotChecked means that the pod must be evicted first, and that another scheduler, scheduling gates, devices or a PodGroup
	// leave its next place in doubt. Move it yourself, or allow Downtime. A pod that its StatefulSet keeps on an earlier template has
	// this type too, and you must move that one yourself.
	StuckNotChecked StuckType = "NotChecked"
	// StuckBudget means that the pod's budget allows no eviction even with all pods Ready. Lower the budget, or add a replica.
	StuckBudget StuckType = "BudgetExhausted"
	// StuckSeveralBudgets means that the Eviction API refuses the pod, because two budgets cover it. Keep only one.
	StuckSeveralBudgets StuckType = "SeveralBudgets"
	// StuckBackOff means that a move of the pod's workload has failed. Mend what the message names.
	StuckBackOff StuckType = "BackOff"
	// StuckOverdue means that the pod is still Terminating a minute after its grace period. Look at its finalizers and its node's
	// kubelet.
	StuckOverdue StuckType = "Overdue"
)

// These pods wait for something that ends by itself.
const (
	// StuckJob means that the pod waits for its Job to finish. This ends by itself.
	StuckJob StuckType = "Job"
	// StuckRollout means that the pod waits for a rollout to finish. This ends by itself.
	StuckRollout StuckType = "Rollout"
	// StuckNotReady means that the pod waits for other pods to become Ready. This ends by itself.
	StuckNotReady StuckType = "NotReady"
	// StuckTerminating means that the pod waits for quota that Terminating pods still use. This ends by itself.
	StuckTerminating StuckType = "Terminating"
)

// These pods belong to their node and go with it. They do not count as remaining.
const (
	// StuckDaemonSet means that the pod is a DaemonSet's, and goes with its node. It does not count as remaining.
	StuckDaemonSet StuckType = "DaemonSet"
	// StuckMirror means that the pod is a static pod, and goes with its node. It does not count as remaining.
	StuckMirror StuckType = "Mirror"
)

// RelocationStatus says how far a Relocation has got.
type RelocationStatus struct {
	// conditions has Ready, Settled and Stalled. Ready is true while pods may be moved. Settled is true while no pod remains. Stalled
	// is true while some pod stays until somebody acts.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// moved counts the moves that were completed.
	// +optional
	Moved int32 `json:"moved"`
	// remaining counts the pods that have yet to leave, including those that are in flight, Terminating or stuck. Pods of DaemonSets
	// and static pods go with their node, and do not count.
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
	// namespace is the pod's namespace.
	Namespace string `json:"namespace"`
	// name is the pod's name.
	Name string `json:"name"`
	// uid is the pod's UID.
	UID types.UID `json:"uid"`
	// node is the node that the pod leaves.
	Node string `json:"node"`
	// method is the order in which the pod is replaced, StartFirst or EvictFirst.
	Method MoveMethod `json:"method"`
	// since is when the move began.
	Since metav1.Time `json:"since"`
	// owner is the controller that makes the replacement.
	Owner MoveOwner `json:"owner"`
	// workload is the owner's Deployment if it has one, and otherwise the owner.
	Workload MoveOwner `json:"workload"`
	// before describes the workload's pods as the move began, so that the replacement can be told from them.
	Before PodsBefore `json:"before"`
}

// MoveOwner is a controller in the pod's namespace.
type MoveOwner struct {
	// apiVersion is its API version.
	APIVersion string `json:"apiVersion"`
	// kind is its kind.
	Kind string `json:"kind"`
	// name is its name.
	Name string `json:"name"`
	// uid is its UID.
	UID types.UID `json:"uid"`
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
	// namespace is the pod's namespace.
	Namespace string `json:"namespace"`
	// name is the pod's name.
	Name string `json:"name"`
	// node is the node that it should leave.
	Node string `json:"node"`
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
