package cluster

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"tollgate.dev/tollgate/internal/core/workload"
)

// customIndex finds the workload of a custom resource from which an operator made a pod or a controller.
type customIndex struct {
	byObject map[Ref][]*Workload
	// identified is by namespace and name, which one of a pod's labels has for its value.
	identified map[Ref][]*Workload
}

func newCustomIndex(controllers []*Workload) customIndex {
	x := customIndex{map[Ref][]*Workload{}, map[Ref][]*Workload{}}
	for _, w := range controllers {
		if w.Custom == nil {
			continue
		}
		if x.byObject[w.Object()] = append(x.byObject[w.Object()], w); w.Custom.Identified {
			key := Ref{Namespace: w.Namespace, Name: w.Object().Name}
			x.identified[key] = append(x.identified[key], w)
		}
	}
	return x
}

// find returns nil if no workload stands for what has this owner and this template.
func (x customIndex) find(owner Ref, t *Template) *Workload {
	if len(x.byObject) == 0 || owner == (Ref{}) {
		return nil
	}
	owned := x.byObject[owner]
	if len(owned) == 1 && owned[0].Ref == owner {
		return owned[0]
	}
	candidates := slices.Clone(owned)
	for _, value := range t.Labels {
		candidates = append(candidates, x.identified[Ref{Namespace: owner.Namespace, Name: value}]...)
	}
	slices.SortFunc(candidates, func(a, b *Workload) int { return a.Compare(b.Ref) })
	var best *Workload
	var bestScore []int
	for _, w := range slices.Compact(candidates) {
		if !labels.ValidatedSetSelector(w.Custom.Labels).Matches(labels.Set(t.Labels)) {
			continue
		}
		// Where the operator's labels do not tell two templates apart, the author's labels and images may.
		var shared int
		for key, value := range w.Template.Labels {
			if t.Labels[key] == value {
				shared++
			}
		}
		score := []int{len(w.Custom.Labels), shared, sets.New(t.Images...).Intersection(sets.New(w.Template.Images...)).Len()}
		if slices.Compare(score, bestScore) > 0 && slices.Max(score) > 0 {
			best, bestScore = w, score
		}
	}
	return best
}

// GroupedLike returns the snapshot with its pods grouped as they are once custom resources are applied, so that the two
// can be compared. A cluster's custom resources are not read, so its pods stand in for them.
func (s *Snapshot) GroupedLike(after *Snapshot) Snapshot {
	isNew := func(w *Workload) bool { return w.Custom != nil && s.Controller(w.Ref) == nil }
	grouped := *s
	if !slices.ContainsFunc(after.Controllers, isNew) {
		return grouped
	}
	grouped.Controllers = slices.Clone(s.Controllers)
	for _, w := range after.Workloads() {
		if isNew(w) && len(w.Pods) > 0 {
			grouped.Controllers = append(grouped.Controllers,
				&Workload{Ref: w.Ref, Template: w.Template, Custom: w.Custom, Replacement: w.Replacement, Inferred: true})
		}
	}
	slices.SortFunc(grouped.Controllers, func(a, b *Workload) int { return a.Compare(b.Ref) })
	return grouped
}

// HasCustomOwner reports whether an operator makes the workload's pods, by rules that are not all known.
func (w *Workload) HasCustomOwner() bool { return workload.IsCustom(w.Kind) }

// splitBySpec divides the pods of a custom owner that was not read into workloads whose pods are placed alike. Those that the
// table tells apart stay apart, under the names that the owner's manifest would give them.
func splitBySpec(w *Workload, definition *workload.Definition) []*Workload {
	type group struct {
		*Workload
		name string
	}
	var groups []group
	// The newest spec is the present one, and gets the plain name.
	for _, pod := range slices.SortedStableFunc(slices.Values(w.Pods), func(a, b *Pod) int { return b.Created.Compare(a.Created) }) {
		name := definition.NameOf(pod.Template.Labels)
		i := slices.IndexFunc(groups, func(g group) bool { return g.name == name && placedAlike(g.StandIn.Template, pod.Template) })
		if i < 0 {
			first := &Workload{Ref: w.Ref, Inferred: true, StandIn: pod, Replacement: w.Replacement}
			i, groups = len(groups), append(groups, group{first, name})
		}
		groups[i].addPod(pod)
	}
	// A state that what-if wrote has the whole name in its pods' owner.
	if len(groups) == 1 && (groups[0].name == "" || w.Ref != w.Object()) {
		return []*Workload{w}
	}
	workloads, taken := make([]*Workload, len(groups)), map[string]int{}
	for i, g := range groups {
		slices.SortFunc(g.Pods, func(a, b *Pod) int { return strings.Compare(a.Name, b.Name) })
		name := cmp.Or(g.name, roleOf(g.StandIn.Template.Labels), strings.TrimPrefix(g.Pods[0].Name, w.Name+"-"))
		g.Ref, workloads[i] = w.Within(name), g.Workload
		if taken[name]++; taken[name] > 1 {
			g.Ref = g.Within(strconv.Itoa(taken[name]))
		}
	}
	return workloads
}

// roleOf returns what a pod's labels seem to call its part in the whole, or "".
func roleOf(podLabels map[string]string) string {
	for _, ending := range []string{"pool-name", "pool", "group", "role", "component"} {
		for _, key := range slices.Sorted(maps.Keys(podLabels)) {
			if strings.HasSuffix(strings.ToLower(key), ending) && podLabels[key] != "" {
				return podLabels[key]
			}
		}
	}
	return ""
}

// placedAlike leaves out a pod's own claims, and its pin to one node. A successor takes those from the pod that it replaces.
func placedAlike(a, b *Template) bool {
	return a == b || maps.Equal(a.NodeSelector, b.NodeSelector) && maps.EqualFunc(a.Requests, b.Requests, resource.Quantity.Equal) &&
		a.RuntimeClassName == b.RuntimeClassName && a.PriorityClassName == b.PriorityClassName && a.SchedulerName == b.SchedulerName &&
		slices.Equal(a.HostPorts, b.HostPorts) && reflect.DeepEqual(a.Tolerations, b.Tolerations) &&
		(a.PinnedToNode() && b.PinnedToNode() || reflect.DeepEqual(a.NodeAffinity, b.NodeAffinity)) &&
		reflect.DeepEqual(a.PodAffinity, b.PodAffinity) && reflect.DeepEqual(a.AntiAffinity, b.AntiAffinity) &&
		reflect.DeepEqual(a.TopologySpread, b.TopologySpread)
}

// PinnedToNode reports whether the pod's affinity names its node, in the way of a DaemonSet's pod.
func (t *Template) PinnedToNode() bool { return withoutNodePin(t.NodeAffinity) != t.NodeAffinity }
