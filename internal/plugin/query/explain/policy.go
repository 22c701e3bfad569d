package explain

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/policy"
)

// Policy is the answer for one PlacementPolicy: whom it matches, and to what effect.
type Policy struct {
	Name     string `json:"name"`
	Priority int32  `json:"priority"`
	Enforce  bool   `json:"enforce"`
	// The selectors are in kubectl's form. An empty one matches everything.
	NamespaceSelector string `json:"namespaceSelector"`
	PodSelector       string `json:"podSelector"`
	// Invalid is why the policy is left out whole, or "".
	Invalid string `json:"invalid,omitempty"`
	// Namespaces are those that it selects, with or without workloads.
	Namespaces []string         `json:"namespaces"`
	Workloads  []PolicyWorkload `json:"workloads"`
	// Within says where Workloads were looked for, as in "in namespace shop", if that was not everywhere.
	Within string `json:"within,omitempty"`
	// NoMatch is set when a valid policy selects no workload.
	NoMatch    *NoMatch `json:"noMatch,omitempty"`
	NotChecked gap.List `json:"notChecked"`
}

// PolicyWorkload is a workload that a policy selects.
type PolicyWorkload struct {
	cluster.Ref
	policy.Effect
	// Pods are those that have not ended.
	Pods []string `json:"pods"`
	// OutdatedPods are those of them that were admitted without what the policy would give them now.
	OutdatedPods []string `json:"outdatedPods"`
	// Remedy introduces Command, a shell command that replaces the outdated pods, or the first of them.
	Remedy  string `json:"remedy,omitempty"`
	Command string `json:"command,omitempty"`
}

// PolicyOf explains one of a snapshot's policies against some of its workloads. It needs no nodes. within is as in Policy.
func PolicyOf(
	p *v1alpha1.PlacementPolicy, snapshot *cluster.Snapshot, policies *policy.Set, workloads []*cluster.Workload, within string,
) Policy {
	namespaces, pods := cluster.Selector(p.Spec.NamespaceSelector), cluster.Selector(p.Spec.PodSelector)
	result := Policy{
		Name: p.Name, Priority: p.Spec.Priority, Enforce: p.Spec.Enforce, Within: within,
		NamespaceSelector: namespaces.String(), PodSelector: pods.String(), NotChecked: slices.Clone(snapshot.Unseen),
	}
	if errs := policies.Invalid(p.Name); errs != nil {
		result.Invalid = errs[0].Error()
		return result
	}
	known := knownNamespaces(snapshot, workloads)
	for _, namespace := range known {
		if namespaces.Matches(labels.Set(namespace.Labels)) && (p.Spec.IncludeSystemNamespaces || !policy.IsSystemNamespace(namespace.Name)) {
			result.Namespaces = append(result.Namespaces, namespace.Name)
		}
	}
	var undecided []string
	for _, w := range workloads {
		effect, selected := policies.EffectOf(p.Name, snapshot, w)
		result.NotChecked = append(result.NotChecked, effect.NotChecked...)
		if effect.Undecided {
			undecided = append(undecided, w.Namespace)
		}
		if selected {
			matched := PolicyWorkload{Ref: w.Ref, Effect: effect}
			matched.addPods(p, snapshot, policies, w)
			result.Workloads = append(result.Workloads, matched)
		}
	}
	if len(undecided) > 0 {
		result.NotChecked = append(result.NotChecked, gap.Missing("the policy selects by the labels of namespaces that are not in the input: %s",
			strings.Join(slices.Compact(undecided), ", ")))
	}
	switch {
	case len(result.Workloads) > 0:
	case len(known) == 0 && !snapshot.Live:
		result.NoMatch = &NoMatch{Message: "The input has no workloads; add some with -f, or the cluster's with --live."}
	case len(result.Namespaces) == 0 && snapshot.Lacks("", "namespaces"):
		result.NoMatch = &NoMatch{Message: "It may match some in the namespaces that could not be read."}
	case len(undecided) > 0:
		result.NoMatch = &NoMatch{
			Field: fieldNamespaceSelector, Message: "It may match some once their Namespace objects are in the input; add those, or --live.",
		}
	default:
		result.NoMatch = whyNoMatch(namespaces, pods, known, result.Namespaces, workloads, within)
	}
	result.NotChecked = result.NotChecked.Sorted()
	return result
}

func knownNamespaces(snapshot *cluster.Snapshot, workloads []*cluster.Workload) []*cluster.Namespace {
	names := slices.Collect(maps.Keys(snapshot.Namespaces))
	for _, w := range workloads {
		names = append(names, w.Namespace)
	}
	slices.Sort(names)
	var namespaces []*cluster.Namespace
	for _, name := range slices.Compact(names) {
		namespaces = append(namespaces, snapshot.Namespace(name))
	}
	return namespaces
}

func (m *PolicyWorkload) addPods(p *v1alpha1.PlacementPolicy, snapshot *cluster.Snapshot, policies *policy.Set, w *cluster.Workload) {
	isOfPolicy := func(source policy.Source) bool {
		return source.Kind == policy.FromPolicy && source.Name == p.Name || slices.ContainsFunc(p.Spec.Import, source.ImportedBy)
	}
	namespace, keyless := snapshot.Namespace(w.Namespace), policies.WithKeys(nil)
	// Replicas share their template, and so their answer.
	lacks := map[*cluster.Template]bool{}
	var outdated []*cluster.Pod
	for _, pod := range w.Pods {
		if pod.Finished() || pod.Terminating {
			continue
		}
		m.Pods = append(m.Pods, pod.Name)
		if !pod.Stored || pod.ReleasedFrom != "" {
			continue
		}
		if _, asked := lacks[pod.Template]; !asked {
			subject := policy.Subject{Namespace: namespace, Template: *pod.Template, Role: w.Role(), DaemonSet: w.Name}
			// A pod that named its node gets no selector, but only its template still shows that.
			subject.Template.NodeName = w.Template.NodeName
			lacks[pod.Template] = slices.ContainsFunc(admission.Lacked(subject, policies, keyless), isOfPolicy)
		}
		if lacks[pod.Template] {
			m.OutdatedPods, outdated = append(m.OutdatedPods, pod.Name), append(outdated, pod)
		}
	}
	if len(outdated) > 0 {
		m.Remedy, m.Command = disruption.ReplacePods(snapshot, w, outdated)
	}
}
