package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TaintGuard says who may tolerate some taints. The controller turns it into a ValidatingAdmissionPolicy, so it stays in force
// while Tollgate is down.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=tollgate
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 200",message="metadata.name must be at most 200 characters, since it becomes part of other names"
// +kubebuilder:printcolumn:name="Action",type=string,JSONPath=`.spec.action`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Stopped-DaemonSets",type=integer,JSONPath=`.status.stoppedDaemonSetCount`
// +kubebuilder:printcolumn:name="Violating",type=integer,JSONPath=`.status.violatingPods`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type TaintGuard struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +required
	Spec TaintGuardSpec `json:"spec"`
	// +optional
	Status TaintGuardStatus `json:"status,omitzero"`
}

// TaintGuardSpec names the taints, and the pods that may tolerate them.
type TaintGuardSpec struct {
	// taints are the guarded taints.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Taints []GuardedTaint `json:"taints"`

	// allow lists who may tolerate them. A pod must match one of the entries. Without any, no pod is allowed.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Allow []GuardAllowance `json:"allow,omitempty"`

	// action is what happens to any other pod that tolerates them. Warn warns the client, Audit annotates the audit event, and Deny
	// refuses the pod.
	// +optional
	// +kubebuilder:default=Warn
	Action GuardAction `json:"action,omitempty"`
}

// GuardedTaint describes taints.
type GuardedTaint struct {
	// key is the taint's key. It may have the wildcard *, which matches any run of characters other than /.
	// +required
	Key string `json:"key"`
	// value narrows the entry to taints with this value. Without it, any value matches.
	// +optional
	Value *string `json:"value,omitempty"`
	// effect narrows the entry to taints with this effect. Without it, any effect matches.
	// +optional
	// +kubebuilder:validation:Enum="";NoSchedule;PreferNoSchedule;NoExecute
	Effect corev1.TaintEffect `json:"effect,omitempty"`
}

// GuardAllowance picks pods that may tolerate the taints.
type GuardAllowance struct {
	// namespaceSelector picks namespaces by their labels, and `{}` picks all of them. It is required because tenants choose their own
	// pods' labels.
	// +required
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
	// podSelector narrows the entry to some pods. Without it, every pod matches.
	// +optional
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`
}

// GuardAction is what a guard does about a pod that it does not allow.
// +kubebuilder:validation:Enum=Warn;Audit;Deny
type GuardAction string

// The actions.
const (
	GuardWarn  GuardAction = "Warn"
	GuardAudit GuardAction = "Audit"
	GuardDeny  GuardAction = "Deny"
)

// TaintGuardStatus says whether a guard is in force, and what it would stop.
type TaintGuardStatus struct {
	// conditions has Ready, which turns true 1.5s after this generation's admission policy and binding are stored. An API server looks
	// for them once a second, and a busy one can take longer.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// stoppedDaemonSets lists, as namespace/name, up to 20 DaemonSets that Deny stops, or would stop. Either it refuses their new
	// pods, or it withholds a toleration that Tollgate would give them. A CNI among them leaves new nodes unusable.
	// +optional
	// +listType=atomic
	StoppedDaemonSets []string `json:"stoppedDaemonSets,omitempty"`
	// stoppedDaemonSetCount counts all such DaemonSets.
	// +optional
	StoppedDaemonSetCount int32 `json:"stoppedDaemonSetCount"`

	// violatingPods counts the Pending and running pods that Deny would refuse, for a toleration or for nodeName. It is absent until
	// they are counted.
	// +optional
	ViolatingPods *int32 `json:"violatingPods,omitempty"`
}

// TaintGuardList is a list of TaintGuard.
//
// +kubebuilder:object:root=true
type TaintGuardList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []TaintGuard `json:"items"`
}
