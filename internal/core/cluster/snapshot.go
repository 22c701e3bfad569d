// Package cluster is the picture of a cluster that every decision works on, and a model of what
// Kubernetes adds to a manifest on its way to becoming a pod.
//
// Like all of internal/core it is pure: no client, clock, file or log.
package cluster

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/internal/core/workload"
)

// Snapshot is what was read from files or from an API server. It is not changed once built, and its
// parts share memory: copy before changing one. Every slice is sorted by namespace and name.
type Snapshot struct {
	Nodes []*corev1.Node
	Pods  []*Pod
	// Controllers are the objects that hold a pod template. Workloads derives the user's view.
	Controllers    []*Workload
	Namespaces     map[string]*Namespace
	RuntimeClasses map[string]*nodev1.RuntimeClass
	Policies       []*v1alpha1.PlacementPolicy
	Gates          []*v1alpha1.NodeGate
	Guards         []*v1alpha1.TaintGuard
	Relocations    []*v1alpha1.Relocation
	Profiles       []*Profile
	// LimitRanges and Quotas are by namespace.
	LimitRanges map[string][]*LimitRange
	Quotas      map[string][]*Quota

	PriorityClasses map[string]*schedulingv1.PriorityClass
	PodGroups       map[Ref]bool
	// Services holds the selector of each, since the scheduler spreads a Service's pods.
	Services map[Ref]map[string]string
	Devices  Devices
	// Images is by the name of the node.
	Images  map[string]NodeImages
	Version Version

	Storage         Storage
	Budgets         []*Budget
	NetworkPolicies []*NetworkPolicy

	// Mutators and DeschedulerPolicies are named in answers, and not played.
	Mutators            []*Mutator
	DeschedulerPolicies []*DeschedulerPolicy

	// Events holds the latest of each. An API server is asked only for the reasons that a command names.
	Events map[EventKey]Statement

	// Kinds describes the custom kinds. Nil stands for the built-in table.
	Kinds *workload.Table
	// Unchecked lists the objects of the files whose pods could not be judged. DescribeUnchecked words them.
	Unchecked []Unchecked

	// Che is nil without a CheCluster. Namespace applies it.
	Che *Che

	// NodePools are Karpenter's, and NodeGroups those of eksctl and Cluster API. Pools returns both.
	NodePools, NodeGroups []*NodePool
	NodeOverlays          []*NodeOverlay
	// GroupStatuses is what cluster-autoscaler reports. UnknownGroups names those of its groups that may grow, and whose
	// labels and taints nothing declares. Those at zero have no node to tell by, either.
	GroupStatuses []GroupStatus
	UnknownGroups []GroupStatus
	// ForeignGroups are in the files, but belong to another cluster than the nodes.
	ForeignGroups []*NodePool
	// NodeSources may add nodes, and are not judged.
	NodeSources []NodeSource

	ReadinessRules []*ReadinessRule
	// Remembered holds the keys that the controller has stored, and Declared those of --known-key.
	Remembered, Declared []corev1.Taint

	// Live is set when an API server was read, now or for a snapshot, so that what is absent does not exist.
	Live bool
	// ReadAt is when that was. It is zero for files that are no snapshot.
	ReadAt time.Time
	// Unread is what the server withheld. Decide by Lacks or Incomplete.
	Unread []Unread
	// Unseen says that in words, for an answer's gaps.
	Unseen gap.List
	// NodesUnseen is set when nodes are among that.
	NodesUnseen bool
	// Listed holds the resources, such as "csinodes", of which an API server gave every object.
	Listed map[string]bool
	// KeysUnseen is like Unseen, for sources of known keys. It matters only where a pattern is in use.
	KeysUnseen gap.List
}

// KnowsNodes reports whether there are nodes to ask about, or it is known that there are none.
func (s *Snapshot) KnowsNodes() bool { return len(s.Nodes) > 0 || s.Live && !s.NodesUnseen }

// Pools returns all that could add a node: the NodePools, then the NodeGroups.
func (s *Snapshot) Pools() []*NodePool {
	if len(s.NodeGroups) == 0 {
		return s.NodePools
	}
	return slices.Concat(s.NodePools, s.NodeGroups)
}

// Controller returns one of the Controllers, or nil.
func (s *Snapshot) Controller(ref Ref) *Workload {
	if i, found := slices.BinarySearchFunc(s.Controllers, ref, func(c *Workload, ref Ref) int { return c.Compare(ref) }); found {
		return s.Controllers[i]
	}
	return nil
}

// Pod returns one of the Pods, or nil.
func (s *Snapshot) Pod(ref Ref) *Pod {
	if i, found := slices.BinarySearchFunc(s.Pods, ref, func(p *Pod, ref Ref) int { return p.Ref().Compare(ref) }); found {
		return s.Pods[i]
	}
	return nil
}

// PodsIn returns the Pods of a namespace.
func (s *Snapshot) PodsIn(namespace string) []*Pod {
	first := sort.Search(len(s.Pods), func(i int) bool { return s.Pods[i].Namespace >= namespace })
	end := sort.Search(len(s.Pods), func(i int) bool { return s.Pods[i].Namespace > namespace })
	return s.Pods[first:end:end]
}

// Ref names the object.
type Ref struct {
	// Kind is the object's kind, such as Deployment.
	Kind string `json:"kind"`
	// Namespace is its namespace. It is empty for an object that has none.
	Namespace string `json:"namespace"`
	// Name is its name.
	Name string `json:"name"`
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return fmt.Sprintf("%s %s", r.Kind, r.Name)
	}
	return fmt.Sprintf("%s %s/%s", r.Kind, r.Namespace, r.Name)
}

// Namespace is what placement needs to know of a namespace.
type Namespace struct {
	Name        string
	Labels      map[string]string
	Annotations map[string]string
	// ManagedFields date the labels and annotations. Files seldom have them.
	ManagedFields []metav1.ManagedFieldsEntry
	// Assumed is set when only the name is known.
	Assumed bool
}

// NewNamespace adds the name label, which the API server gives every namespace.
func NewNamespace(meta *metav1.ObjectMeta) *Namespace {
	labels := meta.Labels
	if labels[corev1.LabelMetadataName] != meta.Name {
		labels = withEntry(labels, corev1.LabelMetadataName, meta.Name)
	}
	return &Namespace{Name: meta.Name, Labels: labels, Annotations: meta.Annotations, ManagedFields: meta.ManagedFields}
}

// Namespace returns the named namespace, or an assumed one if the snapshot lacks it.
func (s *Snapshot) Namespace(name string) *Namespace {
	if namespace, ok := s.Namespaces[name]; ok {
		return s.Che.applyTo(namespace)
	}
	namespace := NewNamespace(&metav1.ObjectMeta{Name: name})
	namespace.Assumed = true
	return namespace
}

// withEntry returns a copy of m with one entry set.
func withEntry(m map[string]string, key, value string) map[string]string {
	result := make(map[string]string, len(m)+1)
	maps.Copy(result, m)
	result[key] = value
	return result
}

// merged returns a new map, in which the entries of over replace those of under.
func merged[K comparable, V any](under, over map[K]V) map[K]V {
	result := make(map[K]V, len(under)+len(over))
	maps.Copy(result, under)
	maps.Copy(result, over)
	return result
}

// Catalogue returns the keys that patterns are matched against. The controller reads no node groups, so theirs are not among them.
func (s *Snapshot) Catalogue() *wildcard.Catalogue {
	taints := slices.Clone(s.Declared)
	for _, node := range s.Nodes {
		taints = append(taints, node.Spec.Taints...)
	}
	for _, pool := range s.NodePools {
		taints = append(append(taints, pool.Taints...), pool.StartupTaints...)
	}
	for _, rule := range s.ReadinessRules {
		taints = append(taints, rule.Taint)
	}
	for _, gate := range s.Gates {
		if !gate.Spec.DryRun {
			taints = append(taints, gate.NodeTaint())
		}
	}
	return wildcard.NewCatalogue(taints, s.Remembered...)
}
