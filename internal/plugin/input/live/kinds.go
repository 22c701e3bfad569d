package live

import (
	"encoding/json"
	"path"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/internal/plugin/query/status"
)

// Kind is a kind of object that is read from a cluster.
type Kind struct {
	schema.GroupKind
	Resource string
	// Versions are tried in order, until the server has one.
	Versions []string

	reach reach
	// name is set if only the object of that name is read.
	name string
	// loss is what an answer lacks when the kind cannot be read in full, and mention says which answers tell that.
	loss    string
	mention cluster.Mention
	// advisory is as in cluster.Unread.
	advisory bool
	// optional is set if a server may lack the kind, and tolerant if a failure to read it costs only a sentence.
	optional, tolerant bool
	// untyped is set for a kind that is fetched as plain JSON.
	untyped bool
	// decode is nil if a Builder takes the object as it comes.
	decode func(runtime.Object) (addTo func(*cluster.Builder), err error)
}

// reach is how much of a kind is asked for.
type reach int

const (
	wholeCluster      reach = iota
	everyNamespace          // or else the chosen one
	namespacesInScope       // or else the chosen one
	namespaceObjects        // or else that of the chosen namespace
	storedKeys              // one ConfigMap
	autoscalerStatus        // another
)

const events = "events"

// EventReasons lists the reasons of the events that any command reads.
func EventReasons() []string { return append(status.EventReasons(), cluster.FailedCreate) }

// Kinds lists all that is read from a cluster. Tests hold a snapshot's fields and the ClusterRole to it.
func Kinds() []Kind {
	typed := func(api schema.GroupVersion, name, resource string, reach reach, loss string) Kind {
		return Kind{
			GroupKind: api.WithKind(name).GroupKind(), Resource: resource, Versions: []string{api.Version},
			reach: reach, loss: loss, optional: api == v1alpha1.GroupVersion,
		}
	}
	core, own := corev1.SchemeGroupVersion, v1alpha1.GroupVersion
	kinds := []Kind{
		typed(core, "Node", "nodes", wholeCluster, "the cluster's nodes are unknown"),
		typed(core, "Namespace", "namespaces", namespaceObjects, "their labels and annotations are unknown"),
		typed(core, cluster.KindPod, "pods", everyNamespace, "the room that they take on nodes is not counted"),
	}
	for _, k := range cluster.WorkloadKinds() {
		if k.Kind != cluster.KindPod {
			kinds = append(kinds, typed(k.GroupVersion(), k.Kind, k.Resource, namespacesInScope, "they are known only by their pods"))
		}
	}
	keys := typed(core, "ConfigMap", "configmaps", storedKeys, "wildcards may match more keys than are shown")
	keys.mention, keys.decode = cluster.WithPatterns, decodeStoredKeys
	groups := typed(core, "ConfigMap", "configmaps", autoscalerStatus, "a node group at zero may be missed")
	groups.name, groups.decode = platform.AutoscalerStatus, decodeAutoscalerStatus
	groups.mention, groups.tolerant = cluster.WhenNeeded, true
	relocations := typed(own, "Relocation", cluster.Relocations, wholeCluster, "which pods they move is unknown")
	relocations.mention, relocations.tolerant = cluster.WhenNeeded, true
	networkPolicies := schedulerKind(cluster.SchedulerKind{
		GroupKind: schema.GroupKind{Group: networkingv1.GroupName, Kind: "NetworkPolicy"}, Resource: cluster.NetworkPolicies,
		Versions: []string{"v1"}, Namespaced: true, Empty: &networkingv1.NetworkPolicy{},
	})
	networkPolicies.loss = "a Relocation may have to evict a pod first that is shown to start first"
	kinds = append(kinds,
		typed(core, "LimitRange", "limitranges", everyNamespace, "the requests that they add to pods are unknown"),
		typed(core, "ResourceQuota", "resourcequotas", everyNamespace, "whether they limit pods is unknown"),
		typed(core, "PersistentVolumeClaim", "persistentvolumeclaims", everyNamespace, "the volumes of pods are unknown"),
		typed(core, "PersistentVolume", "persistentvolumes", wholeCluster, "the nodes that they tie pods to are unknown"),
		typed(policyv1.SchemeGroupVersion, "PodDisruptionBudget", "poddisruptionbudgets", everyNamespace,
			"whether evictions breach them is unknown"),
		typed(nodev1.SchemeGroupVersion, "RuntimeClass", "runtimeclasses", wholeCluster, "what they add to pods is unknown"),
		typed(own, "PlacementPolicy", "placementpolicies", wholeCluster, "what they add to pods is unknown"),
		typed(own, "NodeGate", "nodegates", wholeCluster, "which taints they hold is unknown"),
		typed(own, "TaintGuard", "taintguards", wholeCluster, "whether they refuse pods is unknown"),
		typed(core, "Event", events, namespacesInScope, "pods that could not be made or patched may go unnoticed"),
		keys, groups, relocations, networkPolicies,
	)
	for _, k := range cluster.SchedulerKinds() {
		kinds = append(kinds, schedulerKind(k))
	}
	for _, k := range platform.Kinds() {
		if !k.InFilesOnly() {
			kinds = append(kinds, foreignKind(k))
		}
	}
	return kinds
}

// schedulerKind decodes by the fields' names, so that one type serves several versions.
func schedulerKind(k cluster.SchedulerKind) Kind {
	kind := Kind{
		GroupKind: k.GroupKind, Resource: k.Resource, Versions: k.Versions,
		loss: "where the scheduler puts some pods is less sure", mention: cluster.WhenNeeded, optional: true, tolerant: true, untyped: true,
	}
	if k.Namespaced {
		kind.reach = everyNamespace
	}
	kind.decode = func(item runtime.Object) (func(*cluster.Builder), error) {
		object := k.Empty.DeepCopyObject()
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.(runtime.Unstructured).UnstructuredContent(), object)
		return func(b *cluster.Builder) { b.Add(object) }, err
	}
	return kind
}

// foreignKind is tolerant: another project's broken conversion webhook must not cost the whole answer.
func foreignKind(k platform.Kind) Kind {
	kind := Kind{
		GroupKind: schema.GroupKind{Group: k.Resource.Group, Kind: k.Name}, Resource: k.Resource.Resource,
		loss: k.Loss, advisory: k.IsMutator(), optional: true, tolerant: true, untyped: true,
	}
	for _, resource := range k.Versions() {
		kind.Versions = append(kind.Versions, resource.Version)
	}
	if k.IsWorkload() {
		kind.reach = namespacesInScope
	}
	if k.KeysOnly {
		kind.mention = cluster.WithPatterns
	} else if k.OnlyAddsPlaces() {
		kind.mention = cluster.WhenNeeded
	}
	kind.decode = func(item runtime.Object) (func(*cluster.Builder), error) {
		data, err := json.Marshal(item)
		if err != nil {
			return nil, err
		}
		object, err := k.Decode(data)
		return object.AddTo, err
	}
	return kind
}

func decodeStoredKeys(object runtime.Object) (func(*cluster.Builder), error) {
	keys, err := wildcard.ParseStoredKeys(object.(*corev1.ConfigMap).Data[wildcard.KeysEntry])
	return func(b *cluster.Builder) { b.SetRemembered(keys.Taints()) }, err
}

func decodeAutoscalerStatus(object runtime.Object) (func(*cluster.Builder), error) {
	groups, err := platform.ParseAutoscalerStatus(object.(*corev1.ConfigMap).Data[platform.AutoscalerStatusEntry])
	return func(b *cluster.Builder) { b.SetGroupStatuses(groups) }, err
}

// id names what is read in a Coverage and in an Unread.
func (k *Kind) id() string { return path.Join(k.Resource, k.name) }

// streamed is true of pods and their controllers, which are too many to hold whole.
func (k *Kind) streamed() bool {
	for _, workload := range cluster.WorkloadKinds() {
		if workload.GroupKind() == k.GroupKind {
			return true
		}
	}
	return false
}

func resourceOf(kind cluster.WorkloadKind) schema.GroupVersionResource {
	return kind.GroupVersion().WithResource(kind.Resource)
}
