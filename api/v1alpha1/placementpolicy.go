package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PlacementPolicy gives matching pods tolerations, a node selector and node affinity as they are created.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=tollgate
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=`.spec.priority`
// +kubebuilder:printcolumn:name="Enforce",type=boolean,JSONPath=`.spec.enforce`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Dry-Run",type=boolean,JSONPath=`.spec.dryRun`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.matchedPods`
// +kubebuilder:printcolumn:name="Outdated",type=integer,JSONPath=`.status.outdatedPods`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type PlacementPolicy struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +required
	Spec PlacementPolicySpec `json:"spec"`
	// +optional
	Status PlacementPolicyStatus `json:"status,omitzero"`
}

// PlacementPolicySpec says which pods a policy is for and what they get.
// +kubebuilder:validation:XValidation:rule="!has(self.failClosed) || !self.failClosed || has(self.enforce) && self.enforce",message="failClosed needs enforce: set that too, or remove failClosed",fieldPath=".failClosed"
// +kubebuilder:validation:XValidation:rule="!has(self.confineDaemonSets) || !self.confineDaemonSets || has(self.enforce) && self.enforce",message="confineDaemonSets needs enforce: set that too, or remove confineDaemonSets",fieldPath=".confineDaemonSets"
type PlacementPolicySpec struct {
	// namespaceSelector picks namespaces by their labels. Without it, the policy matches in every namespace.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// podSelector picks pods by their labels. Without it, the policy matches every pod.
	// +optional
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`

	// tolerations are added to the pod's own, except for those that the pod already covers. A key may have the wildcard *, which
	// matches any run of characters other than /. With the operator Gt or Lt, the policy is stored, but is applied only if the
	// controller runs with --comparison-operators.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// nodeSelector is merged into the pod's node selector. For each key, the stronger source wins.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// nodeAffinity narrows the pod's node affinity. The pod must meet the required terms as well as its own, and the preferred terms
	// are appended. There may be 16 terms of each sort.
	// +optional
	NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity,omitempty"`

	// priority decides between policies that disagree. The higher one wins. At equal priority, the name that sorts last wins.
	// +optional
	// +kubebuilder:default=0
	Priority int32 `json:"priority,omitempty"`

	// enforce makes the policy win over annotations and the pod's own spec, with an admission warning. The policy then also applies in
	// spite of the label tollgate.dev/ignore.
	// +optional
	// +kubebuilder:default=false
	Enforce bool `json:"enforce,omitempty"`

	// failClosed makes the API server refuse a matching pod that lacks the node selector or the required node affinity, even while
	// Tollgate is down. No other pod is affected. It needs `enforce`.
	// +optional
	FailClosed bool `json:"failClosed,omitempty"`

	// confineDaemonSets puts the node selector and node affinity into the template of a matching DaemonSet, the next time that is
	// created or changed. So turning it on deletes no pod. It needs `enforce`.
	// +optional
	ConfineDaemonSets bool `json:"confineDaemonSets,omitempty"`

	// dryRun makes the policy change and refuse nothing. Its status still counts the pods that it would reach.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`

	// daemonSets also puts the tolerations into the templates of matching DaemonSets, which brings them
	// to more nodes. Their pods are not restarted.
	// +optional
	DaemonSets bool `json:"daemonSets,omitempty"`

	// includeSystemNamespaces lets the policy match in kube-system, kube-public and kube-node-lease.
	// +optional
	IncludeSystemNamespaces bool `json:"includeSystemNamespaces,omitempty"`

	// import also gives matching pods the placement that is written in other projects' formats.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=3
	Import []Import `json:"import,omitempty"`
}

// Import is another project's way of writing placement.
// +kubebuilder:validation:Enum=OpenFaaSProfiles;DevWorkspaceAnnotations;SchedulerAnnotations
type Import string

// The imports.
const (
	// ImportOpenFaaSProfiles follows a pod's `com.openfaas.profile` annotation.
	ImportOpenFaaSProfiles Import = "OpenFaaSProfiles"
	// ImportDevWorkspaceAnnotations reads the namespace's annotations under `controller.devfile.io`.
	ImportDevWorkspaceAnnotations Import = "DevWorkspaceAnnotations"
	// ImportSchedulerAnnotations reads the namespace's annotations under `scheduler.alpha.kubernetes.io` and `openshift.io`.
	ImportSchedulerAnnotations Import = "SchedulerAnnotations"
)

// PlacementPolicyStatus says whether a policy is in force, and how far it reaches.
type PlacementPolicyStatus struct {
	// conditions has Ready, which is true once the webhook applies this generation of the policy.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// inForceSince is when this generation of the spec began to be applied. The webhook cannot have missed a pod that is older. It is
	// absent for a dry run and for an invalid policy.
	// +optional
	InForceSince *metav1.Time `json:"inForceSince,omitempty"`

	// matchedPods counts the Pending and running pods that the policy applies to. It is absent until they are counted.
	// +optional
	MatchedPods *int32 `json:"matchedPods,omitempty"`
	// outdatedPods counts the matched pods that run without something that the policy gives.
	// +optional
	OutdatedPods *int32 `json:"outdatedPods,omitempty"`
}

// PlacementPolicyList is a list of PlacementPolicy.
//
// +kubebuilder:object:root=true
type PlacementPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []PlacementPolicy `json:"items"`
}
