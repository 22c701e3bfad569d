package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of Tollgate's resources.
var GroupVersion = schema.GroupVersion{Group: "tollgate.dev", Version: "v1alpha1"}

// AddToScheme registers Tollgate's resources.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&PlacementPolicy{}, &PlacementPolicyList{}, &NodeGate{}, &NodeGateList{}, &TaintGuard{}, &TaintGuardList{},
		&Relocation{}, &RelocationList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
