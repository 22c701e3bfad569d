package cluster

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/workload"
)

// Builder collects objects into a Snapshot. A later object replaces an earlier one of the same kind,
// namespace and name. It is not safe for concurrent use.
type Builder struct {
	// Observe, if set, sees each object that Add is given, whole.
	Observe func(runtime.Object)

	poolSources

	nodes          map[Ref]*corev1.Node
	pods           podsByNamespace
	controllers    map[Ref]*Workload
	policies       map[Ref]*v1alpha1.PlacementPolicy
	gates          map[Ref]*v1alpha1.NodeGate
	guards         map[Ref]*v1alpha1.TaintGuard
	relocations    map[Ref]*v1alpha1.Relocation
	profiles       map[Ref]*Profile
	namespaces     map[string]*Namespace
	runtimeClasses map[string]*nodev1.RuntimeClass
	limitRanges    map[Ref]*LimitRange
	quotas         map[Ref]*Quota
	priorities     map[string]*schedulingv1.PriorityClass
	podGroups      map[Ref]bool
	services       map[Ref]map[string]string
	netPolicies    map[Ref]*NetworkPolicy
	devices        Devices
	version        Version
	listed         map[string]bool
	images         map[string]NodeImages
	readinessRules map[Ref]*ReadinessRule
	mutators       map[Ref]*Mutator
	deschedulers   map[Ref]*DeschedulerPolicy
	che            *Che
	custom         map[Ref]*CustomResource
	kinds          *workload.Table
	siblings       siblings
	storage        Storage
	budgets        map[Ref]*Budget
	remembered     []corev1.Taint
	declared       []corev1.Taint
	events         map[EventKey]Statement
	live           bool
	readAt         time.Time
	unread         []Unread
}

// NewBuilder returns an empty Builder.
func NewBuilder() *Builder {
	return &Builder{
		nodes:          map[Ref]*corev1.Node{},
		pods:           podsByNamespace{},
		controllers:    map[Ref]*Workload{},
		policies:       map[Ref]*v1alpha1.PlacementPolicy{},
		gates:          map[Ref]*v1alpha1.NodeGate{},
		guards:         map[Ref]*v1alpha1.TaintGuard{},
		relocations:    map[Ref]*v1alpha1.Relocation{},
		netPolicies:    map[Ref]*NetworkPolicy{},
		profiles:       map[Ref]*Profile{},
		namespaces:     map[string]*Namespace{},
		runtimeClasses: map[string]*nodev1.RuntimeClass{},
		limitRanges:    map[Ref]*LimitRange{},
		quotas:         map[Ref]*Quota{},
		priorities:     map[string]*schedulingv1.PriorityClass{},
		podGroups:      map[Ref]bool{},
		services:       map[Ref]map[string]string{},
		devices:        Devices{}.With(Devices{}),
		listed:         map[string]bool{},
		images:         map[string]NodeImages{},
		readinessRules: map[Ref]*ReadinessRule{},
		mutators:       map[Ref]*Mutator{},
		deschedulers:   map[Ref]*DeschedulerPolicy{},
		custom:         map[Ref]*CustomResource{},
		storage:        Storage{}.With(Storage{}),
		budgets:        map[Ref]*Budget{},
		events:         map[EventKey]Statement{},
	}
}

// Add keeps what placement needs of an object, and ignores other kinds. The snapshot shares memory
// with the object, so do not change it afterwards.
func (b *Builder) Add(object runtime.Object) {
	if b.Observe != nil {
		b.Observe(object)
	}
	switch o := object.(type) {
	case *corev1.Node:
		b.nodes[Ref{Name: o.Name}] = stripNode(o)
		b.images[o.Name] = newNodeImages(o.Status.Images)
		b.version.Lowest = max(b.version.Lowest, MinorVersion(o.Status.NodeInfo.KubeletVersion))
	case *corev1.Pod:
		pod := b.siblings.reduce(o)
		b.pods[pod.Namespace] = append(b.pods[pod.Namespace], pod)
	case *corev1.Namespace:
		b.namespaces[o.Name] = NewNamespace(&o.ObjectMeta)
	case *nodev1.RuntimeClass:
		b.runtimeClasses[o.Name] = o
	case *corev1.LimitRange:
		b.limitRanges[Ref{Namespace: o.Namespace, Name: o.Name}] = NewLimitRange(o)
	case *corev1.ResourceQuota:
		b.quotas[Ref{Namespace: o.Namespace, Name: o.Name}] = NewQuota(o)
	case *schedulingv1.PriorityClass:
		b.priorities[o.Name] = o
	case *PodGroup:
		b.podGroups[Ref{Namespace: o.Namespace, Name: o.Name}] = true
	case *corev1.Service:
		b.services[Ref{Namespace: o.Namespace, Name: o.Name}] = o.Spec.Selector
	case *storagev1.StorageClass:
		b.storage.Classes[o.Name] = withoutNamespace(o.DeepCopy())
	case *storagev1.CSINode:
		b.storage.CSINodes[o.Name] = withoutNamespace(&storagev1.CSINode{ObjectMeta: slimMeta(&o.ObjectMeta), Spec: o.Spec})
	case *resourcev1.DeviceClass:
		b.devices.Classes[Ref{Name: o.Name}] = withoutNamespace(o.DeepCopy())
	case *resourcev1.ResourceSlice:
		b.devices.Slices[Ref{Name: o.Name}] = &resourcev1.ResourceSlice{ObjectMeta: slimMeta(&o.ObjectMeta), Spec: o.Spec}
	case *resourcev1.DeviceTaintRule:
		b.devices.TaintRules[Ref{Name: o.Name}] = o
	case *resourcev1.ResourceClaim:
		claim := &resourcev1.ResourceClaim{ObjectMeta: slimMeta(&o.ObjectMeta), Spec: o.Spec, Status: o.Status}
		b.devices.Claims[Ref{Namespace: o.Namespace, Name: o.Name}] = claim
	case *resourcev1.ResourceClaimTemplate:
		b.devices.Templates[Ref{Namespace: o.Namespace, Name: o.Name}] = o
	case *corev1.PersistentVolumeClaim:
		b.storage.Claims[Ref{Namespace: o.Namespace, Name: o.Name}] = NewClaim(o)
	case *corev1.PersistentVolume:
		b.storage.Volumes[o.Name] = NewVolume(o)
	case *policyv1.PodDisruptionBudget:
		budget := NewBudget(o)
		b.budgets[budget.Ref] = budget
	case *corev1.Event:
		b.addEvent(o)
	case *v1alpha1.TaintGuard:
		b.guards[Ref{Name: o.Name}] = o
	case *v1alpha1.Relocation:
		b.relocations[Ref{Name: o.Name}] = o
	case *networkingv1.NetworkPolicy:
		policy := NewNetworkPolicy(o)
		b.netPolicies[policy.Ref] = policy
	case *v1alpha1.NodeGate:
		b.gates[Ref{Name: o.Name}] = o
	case *v1alpha1.PlacementPolicy:
		b.policies[Ref{Name: o.Name}] = o
	default:
		if controller := NewController(object); controller != nil {
			if earlier := b.controllers[controller.Ref]; earlier != nil && earlier.Admitted {
				controller.Previous = earlier
			}
			b.controllers[controller.Ref] = controller
		}
	}
}

// AddProfile adds an OpenFaaS profile.
func (b *Builder) AddProfile(p *Profile) { b.profiles[Ref{Namespace: p.Namespace, Name: p.Name}] = p }

// AddWorkload adds a Function or a DevWorkspace.
func (b *Builder) AddWorkload(w *Workload) { b.controllers[w.Ref] = w }

// AddMutator adds a webhook configuration or a policy of another project.
func (b *Builder) AddMutator(m *Mutator) { b.mutators[m.Ref] = m }

// AddDeschedulerPolicy adds a descheduler's configuration.
func (b *Builder) AddDeschedulerPolicy(p *DeschedulerPolicy) { b.deschedulers[p.Ref] = p }

// SetChe records the CheCluster.
func (b *Builder) SetChe(che *Che) { b.che = che }

// AddReadinessRule adds a rule.
func (b *Builder) AddReadinessRule(rule *ReadinessRule) {
	b.readinessRules[Ref{Name: rule.Name}] = rule
}

// SetRemembered records the keys that the controller has stored.
func (b *Builder) SetRemembered(keys []corev1.Taint) { b.remembered = keys }

// SetDeclared records the keys of --known-key.
func (b *Builder) SetDeclared(keys []corev1.Taint) { b.declared = keys }

// MarkLive records that an API server was read.
func (b *Builder) MarkLive() { b.live = true }

// SetReadAt records when.
func (b *Builder) SetReadAt(at time.Time) { b.readAt = at }

// MarkListed records that an API server gave every object of a resource.
func (b *Builder) MarkListed(resource string) { b.listed[resource] = true }

// SetServerVersion records the API server's version, such as v1.34.3.
func (b *Builder) SetServerVersion(text string) { b.version.Exact = MinorVersion(text) }

// Snapshot returns what has been added so far. Adding more does not change it.
func (b *Builder) Snapshot() *Snapshot {
	controllers, unchecked := b.withCustom()
	s := &Snapshot{
		Nodes:           sortedByRef(b.nodes),
		Pods:            b.pods.sorted(),
		Controllers:     sortedByRef(controllers),
		Unchecked:       unchecked,
		Kinds:           b.kinds,
		Policies:        sortedByRef(b.policies),
		Gates:           sortedByRef(b.gates),
		Guards:          sortedByRef(b.guards),
		Relocations:     sortedByRef(b.relocations),
		NetworkPolicies: sortedByRef(b.netPolicies),
		Profiles:        sortedByRef(b.profiles),
		Che:             b.che,
		Namespaces:      maps.Clone(b.namespaces),
		RuntimeClasses:  maps.Clone(b.runtimeClasses),
		LimitRanges:     byNamespace(b.limitRanges),
		Quotas:          byNamespace(b.quotas),
		ReadinessRules:  sortedByRef(b.readinessRules),
		Storage:         b.storage.With(Storage{}),
		PriorityClasses: maps.Clone(b.priorities),
		PodGroups:       maps.Clone(b.podGroups),
		Services:        maps.Clone(b.services),
		Devices:         b.devices.With(Devices{}),
		Images:          maps.Clone(b.images),
		Version:         b.version,
		Listed:          maps.Clone(b.listed),
		Budgets:         sortedByRef(b.budgets),
		Remembered:      b.remembered,
		Declared:        b.declared,
		Events:          maps.Clone(b.events),
		Live:            b.live,
		ReadAt:          b.readAt,
	}
	s.setUnread(b.unread)
	b.addPoolsTo(s)
	s.Mutators = mutatorsInForce(sortedByRef(b.mutators), b.live && !s.Lacks("", "mutatingadmissionpolicybindings"))
	s.DeschedulerPolicies = sortedByRef(b.deschedulers)
	s.resolvePriorities()
	return s
}

// withoutNamespace drops one that a manifest gives a cluster-scoped object, as the API server does.
func withoutNamespace[T metav1.Object](object T) T {
	object.SetNamespace("")
	return object
}

// podsByNamespace holds pods in the order of adding. That is nearly their order by name, which a map of all would lose.
type podsByNamespace map[string][]*Pod

// sorted keeps the last pod of each name.
func (p podsByNamespace) sorted() (sorted []*Pod) {
	for _, namespace := range slices.Sorted(maps.Keys(p)) {
		pods := p[namespace]
		slices.SortStableFunc(pods, func(a, b *Pod) int { return strings.Compare(a.Name, b.Name) })
		for i, pod := range pods {
			if i+1 == len(pods) || pods[i+1].Name != pod.Name {
				sorted = append(sorted, pod)
			}
		}
	}
	return slices.Clip(sorted)
}

func sortedByRef[T any](objects map[Ref]T) []T {
	sorted := slices.Grow([]T(nil), len(objects))
	refs := slices.AppendSeq(make([]Ref, 0, len(objects)), maps.Keys(objects))
	slices.SortFunc(refs, Ref.Compare)
	for _, ref := range refs {
		sorted = append(sorted, objects[ref])
	}
	return sorted
}

func byNamespace[T any](objects map[Ref]T) map[string][]T {
	grouped := map[string][]T{}
	for _, ref := range slices.SortedFunc(maps.Keys(objects), Ref.Compare) {
		grouped[ref.Namespace] = append(grouped[ref.Namespace], objects[ref])
	}
	return grouped
}

// stripNode drops most of a node's bytes, such as its images and managed fields.
func stripNode(node *corev1.Node) *corev1.Node {
	allocatable := node.Status.Allocatable
	if len(allocatable) == 0 {
		// As SetDefaults_NodeStatus in pkg/apis/core/v1/defaults.go.
		allocatable = node.Status.Capacity
	}
	var capacity corev1.ResourceList
	if node.Labels[NodePoolLabel] != "" {
		// It counts against the pool's limits.
		capacity = node.Status.Capacity
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:              node.Name,
			UID:               node.UID,
			CreationTimestamp: node.CreationTimestamp,
			Labels:            node.Labels,
			Annotations:       node.Annotations,
		},
		Spec: corev1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: allocatable, Conditions: node.Status.Conditions, DeclaredFeatures: node.Status.DeclaredFeatures,
		},
	}
}

// RemoveWorkloads removes the pods, or the controllers of one kind, so that they can be listed again.
func (b *Builder) RemoveWorkloads(kind string) {
	if kind == KindPod {
		clear(b.pods)
	}
	maps.DeleteFunc(b.controllers, func(ref Ref, _ *Workload) bool { return ref.Kind == kind })
}
