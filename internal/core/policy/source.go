package policy

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
)

// SourceKind is a place that placement can come from.
type SourceKind string

// The kinds of source.
const (
	// FromDefault is the API server's default tolerations for nodes that are not ready or unreachable.
	FromDefault SourceKind = "Default"
	// FromPolicy is a PlacementPolicy.
	FromPolicy SourceKind = "Policy"
	// FromNamespaceAnnotation is one of Tollgate's annotations on the namespace.
	FromNamespaceAnnotation SourceKind = "NamespaceAnnotation"
	// FromPodAnnotation is one of Tollgate's annotations on the pod or its template.
	FromPodAnnotation SourceKind = "PodAnnotation"
	// FromPodSpec is the pod's own spec.
	FromPodSpec SourceKind = "PodSpec"
	// FromWildcard is the expansion of the pod's own wildcards.
	FromWildcard SourceKind = "Wildcard"
	// FromImport is another project's annotation that a policy imports.
	FromImport SourceKind = "Import"
	// FromProfile is an OpenFaaS Profile that a policy imports.
	FromProfile SourceKind = "Profile"
	// FromGate is a NodeGate that waits for this DaemonSet.
	FromGate SourceKind = "Gate"
	// FromDaemonSet is the DaemonSet controller, which adds tolerations to its pods.
	FromDaemonSet SourceKind = "DaemonSet"
	// FromRuntimeClass is the pod's RuntimeClass.
	FromRuntimeClass SourceKind = "RuntimeClass"
	// FromAdmissionPlugin is an optional admission plugin of the API server.
	// ---
	// Only a preview can tell its work apart.
	FromAdmissionPlugin SourceKind = "AdmissionPlugin"
	// FromCloud is a managed cloud's own webhook.
	// ---
	// Only a preview can tell its work apart.
	FromCloud SourceKind = "Cloud"
)

// Source is where a toleration, a selector key or an affinity came from.
type Source struct {
	// Kind is the kind of source.
	Kind SourceKind `json:"kind"`
	// Name is the name of the policy, namespace or other object.
	Name string `json:"name,omitempty"`
	// Enforced is true for a policy with `enforce`.
	Enforced bool `json:"enforced,omitempty"`
}

func (s Source) String() string {
	switch s.Kind {
	case FromDefault:
		return "Kubernetes default"
	case FromPolicy:
		if s.Enforced {
			return "enforced policy " + s.Name
		}
		return "policy " + s.Name
	case FromNamespaceAnnotation:
		return "annotation of namespace " + s.Name
	case FromPodAnnotation:
		return "pod annotation"
	case FromPodSpec:
		return "pod spec"
	case FromWildcard:
		return "the pod's wildcards"
	case FromImport:
		return "imported " + s.Name
	case FromProfile:
		return "OpenFaaS profile " + s.Name
	case FromGate:
		return "gate " + s.Name
	case FromDaemonSet:
		return "DaemonSet controller"
	case FromCloud:
		return s.Name
	default:
		return string(s.Kind) + " " + s.Name
	}
}

// ID is the source's name in the tollgate.dev/applied annotation.
func (s Source) ID() string {
	switch s.Kind {
	case FromNamespaceAnnotation:
		return "namespace/" + s.Name
	case FromPodAnnotation:
		return "pod-annotation"
	case FromWildcard:
		return "wildcard"
	default:
		return strings.ToLower(string(s.Kind)) + "/" + s.Name
	}
}

// ImportedBy reports whether the import is what brings the source to a pod.
func (s Source) ImportedBy(name v1alpha1.Import) bool {
	return s.Kind == FromImport && s.Name == string(name) || s.Kind == FromProfile && name == v1alpha1.ImportOpenFaaSProfiles
}

func (s Source) isAnnotation() bool {
	return s.Kind == FromNamespaceAnnotation || s.Kind == FromPodAnnotation
}

// isAdmissionPlugin is true of what the API server adds by itself, with or without Tollgate.
func (s Source) isAdmissionPlugin() bool {
	return s.Kind == FromRuntimeClass || s.Kind == FromAdmissionPlugin || s.Kind == FromCloud
}

// Toleration is a toleration and its source.
type Toleration struct {
	corev1.Toleration
	// Source is where the toleration comes from.
	Source Source `json:"source"`
}

// Label is one key of a node selector and its source.
type Label struct {
	// Key is the key of the node label.
	Key string `json:"key"`
	// Value is the value that the label must have.
	Value string `json:"value"`
	// Source is where the entry comes from.
	Source Source `json:"source"`
}

// Affinity is one source's share of a pod's node affinity.
type Affinity struct {
	corev1.NodeAffinity
	// Source is where these terms come from.
	Source Source `json:"source"`
}
