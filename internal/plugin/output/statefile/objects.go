package statefile

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/internal/plugin/query/whatif"
)

// patch is a JSON merge patch.
type patch map[string]any

func at(value any, path ...string) patch {
	if len(path) > 1 {
		value = at(value, path[1:]...)
	}
	return patch{path[0]: value}
}

// objects returns the documents of the resulting cluster, sorted.
func (s *Source) objects(result *whatif.Cluster) ([]json.RawMessage, error) {
	entries, patches := maps.Clone(s.entries), map[cluster.Ref][]patch{}
	// An object of these kinds stays only if the result has it.
	maps.DeleteFunc(entries, func(ref cluster.Ref, _ entry) bool {
		return slices.Contains([]string{"Node", "NodePool", "PlacementPolicy", "NodeGate", "TaintGuard", "Relocation", cluster.KindPod}, ref.Kind)
	})
	keep := func(ref cluster.Ref, changes ...patch) { entries[ref], patches[ref] = s.entries[ref], changes }
	addIfAbsent := func(ref cluster.Ref, apiVersion string, body ...patch) {
		if entries[ref] = s.entries[ref]; entries[ref].data == nil {
			entries[ref] = entry{data: json.RawMessage("{}")}
			patches[ref] = append([]patch{{"apiVersion": apiVersion, "kind": ref.Kind}}, body...)
		}
	}

	for _, node := range result.Nodes {
		keep(cluster.Ref{Kind: "Node", Name: node.Name},
			at(node.Spec.Taints, "spec", "taints"), at(node.Status.Allocatable, "status", "allocatable"),
			at(node.Status.Conditions, "status", "conditions"))
	}
	for _, p := range result.Policies {
		keep(cluster.Ref{Kind: "PlacementPolicy", Name: p.Name})
	}
	for _, g := range result.Gates {
		keep(cluster.Ref{Kind: "NodeGate", Name: g.Name})
	}
	for _, g := range result.Guards {
		keep(cluster.Ref{Kind: "TaintGuard", Name: g.Name})
	}
	for _, r := range result.Relocations {
		keep(cluster.Ref{Kind: "Relocation", Name: r.Name})
	}
	for name, namespace := range result.Namespaces {
		ref := cluster.Ref{Kind: "Namespace", Name: name}
		if was, ok := s.entries[ref].object.(*corev1.Namespace); ok {
			keep(ref, annotationPatches(nil, was.Annotations, namespace.Annotations)...)
		}
	}
	for namespace, quotas := range result.Quotas {
		for _, q := range quotas {
			// One without a status is counted from the pods when it is read.
			ref := cluster.Ref{Kind: "ResourceQuota", Namespace: namespace, Name: q.Name}
			if was, ok := s.entries[ref].object.(*corev1.ResourceQuota); ok && len(was.Status.Used) > 0 {
				keep(ref, at(q.Used, "status", "used"))
			}
		}
	}
	for _, w := range result.Controllers {
		if w.Platform != nil {
			// Its pods stand in for it.
			continue
		}
		keep(w.Ref, controllerPatches(cluster.NewController(s.entries[w.Ref].object), w)...)
	}
	for ref, e := range entries {
		if e.function != nil {
			entries[ref] = entry{data: json.RawMessage("{}")}
			patches[ref] = []patch{
				{"apiVersion": platform.Functions.GroupVersion().String(), "kind": ref.Kind, "spec": e.function.Spec},
				at(ref.Name, "spec", "name"),
			}
		}
	}
	for _, pod := range result.Pods {
		if model, isNew := result.Models[pod.Ref()]; isNew {
			entries[pod.Ref()] = entry{object: s.newPod(pod, model)}
		} else if was, ok := s.entries[pod.Ref()].object.(*corev1.Pod); ok {
			keep(pod.Ref(), podPatches(was, pod)...)
		}
	}
	for _, node := range result.Nodes {
		ref := cluster.Ref{Kind: "Node", Name: node.Name}
		was, _ := s.entries[ref].object.(*corev1.Node)
		if was != nil && (was.Spec.Unschedulable != node.Spec.Unschedulable || !maps.Equal(was.Labels, node.Labels)) {
			// A merge would keep a label that was removed.
			patches[ref] = append(patches[ref], at(nil, "metadata", "labels"), at(node.Labels, "metadata", "labels"),
				at(node.Spec.Unschedulable, "spec", "unschedulable"))
		}
	}
	for _, pool := range result.NodePools {
		object := platform.NewNodePool(pool)
		addIfAbsent(pool.Ref(), platform.NodePools.GroupVersion().String(),
			patch{"metadata": object.Metadata, "spec": object.Spec, "status": object.Status})
		if len(pool.Status.Used) > 0 {
			patches[pool.Ref()] = append(patches[pool.Ref()],
				at(cluster.Plus(pool.Status.Used, pool.CapacityOf(result.Nodes)), "status", "resources"))
		}
	}
	for _, pool := range result.NodeGroups {
		// A ClusterConfig comes only from a file, which is there.
		object := platform.NewMachines(pool)
		addIfAbsent(pool.Ref(), platform.MachineDeployments.GroupVersion().String(), patch{"metadata": object.Metadata, "spec": object.Spec})
	}
	for _, overlay := range result.NodeOverlays {
		addIfAbsent(cluster.Ref{Kind: "NodeOverlay", Name: overlay.Name}, platform.NodeOverlays.GroupVersion().String(),
			at(patch{"requirements": overlay.Requirements, "capacity": overlay.Capacity}, "spec"))
	}
	if len(result.GroupStatuses) > 0 {
		addIfAbsent(cluster.Ref{Kind: "ConfigMap", Namespace: platform.AutoscalerNamespace, Name: platform.AutoscalerStatus}, "v1",
			at(platform.FormatAutoscalerStatus(result.GroupStatuses), "data", platform.AutoscalerStatusEntry))
	}
	for _, rule := range result.ReadinessRules {
		addIfAbsent(cluster.Ref{Kind: "NodeReadinessRule", Name: rule.Name}, platform.ReadinessRules.GroupVersion().String(),
			at(rule.Taint, "spec", "taint"))
	}
	keys := cluster.Ref{Kind: "ConfigMap", Namespace: result.Settings.TollgateNamespace, Name: wildcard.KeysConfigMap}
	if delete(entries, keys); result.Tollgate {
		text, err := storedKeysOf(slices.Concat(result.Remembered, result.Declared)).Encode()
		if err != nil {
			return nil, err
		}
		addIfAbsent(keys, "v1")
		patches[keys] = append(patches[keys], at(text, "data", wildcard.KeysEntry))
	}

	var objects []json.RawMessage
	for _, ref := range slices.SortedFunc(maps.Keys(entries), cluster.Ref.Compare) {
		data, err := entries[ref].patched(ref, patches[ref])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
		objects = append(objects, data)
	}
	return objects, nil
}

func (e entry) patched(ref cluster.Ref, patches []patch) (json.RawMessage, error) {
	data, err := e.json()
	if err != nil {
		return nil, err
	}
	if e.data != nil {
		// A document may have left these to -n and to generateName.
		identity := patch{"name": ref.Name}
		if ref.Namespace != "" {
			identity["namespace"] = ref.Namespace
		}
		patches = append(patches, at(identity, "metadata"))
	}
	for _, p := range patches {
		text, err := json.Marshal(p)
		if err != nil {
			return nil, err
		}
		if data, err = jsonpatch.MergePatch(data, text); err != nil {
			return nil, err
		}
	}
	return data, nil
}

func storedKeysOf(taints []corev1.Taint) wildcard.StoredKeys {
	evicts := map[string]bool{}
	for _, t := range taints {
		evicts[t.Key] = evicts[t.Key] || t.Effect == corev1.TaintEffectNoExecute
	}
	var keys wildcard.StoredKeys
	for _, key := range slices.Sorted(maps.Keys(evicts)) {
		keys.Keys = append(keys.Keys, wildcard.StoredKey{Key: key, NoExecute: evicts[key]})
	}
	return keys
}

func controllerPatches(was, now *cluster.Workload) []patch {
	kinds := cluster.WorkloadKinds()
	kind := kinds[slices.IndexFunc(kinds, func(k cluster.WorkloadKind) bool { return k.Kind == now.Kind })]
	patches := templatePatches(kind.TemplatePath, &was.Template, &now.Template)
	if now.Role() == cluster.Daemon {
		// A merge would keep what a policy no longer gives, so each field is removed first.
		replace := func(value any, path ...string) {
			path = slices.Concat(kind.TemplatePath, []string{"spec"}, path)
			patches = append(patches, at(nil, path...), at(value, path...))
		}
		if !maps.Equal(was.Template.NodeSelector, now.Template.NodeSelector) {
			replace(now.Template.NodeSelector, "nodeSelector")
		}
		if !equality.Semantic.DeepEqual(was.Template.NodeAffinity, now.Template.NodeAffinity) {
			replace(now.Template.NodeAffinity, "affinity", "nodeAffinity")
		}
	}
	// The one replica of a workload that is scaled from zero is only there to be judged.
	if was.Replicas != now.Replicas && !now.OnDemand {
		patches = append(patches, at(now.Replicas, "spec", "replicas"))
	}
	return patches
}

func podPatches(was *corev1.Pod, now *cluster.Pod) []patch {
	patches := templatePatches(nil, &cluster.Template{Tolerations: was.Spec.Tolerations, Annotations: was.Annotations}, now.Template)
	if was.Spec.NodeName != now.Node || !now.Ready && slices.ContainsFunc(was.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	}) {
		patches = append(patches, at(now.Node, "spec", "nodeName"), at(statusOf(now), "status"))
	}
	if now.Terminating && was.DeletionTimestamp == nil {
		patches = append(patches, at(deletedAt(), "metadata", "deletionTimestamp"), at(statusOf(now), "status"))
	}
	return patches
}

func templatePatches(path []string, was, now *cluster.Template) []patch {
	patches := annotationPatches(path, was.Annotations, now.Annotations)
	if !equality.Semantic.DeepEqual(was.Tolerations, now.Tolerations) {
		patches = append(patches, at(now.Tolerations, slices.Concat(path, []string{"spec", "tolerations"})...))
	}
	return patches
}

func annotationPatches(path []string, was, now map[string]string) []patch {
	changes := patch{}
	for _, key := range []string{
		v1alpha1.TolerationsAnnotation, v1alpha1.NodeSelectorAnnotation,
		v1alpha1.AppliedAnnotation, v1alpha1.WildcardsAnnotation, v1alpha1.InjectedAnnotation, v1alpha1.ConfinedAnnotation,
	} {
		old, had := was[key]
		if value, has := now[key]; has && value != old {
			changes[key] = value
		} else if had && !has {
			changes[key] = nil
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return []patch{at(changes, slices.Concat(path, []string{"metadata", "annotations"})...)}
}
