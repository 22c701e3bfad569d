package explain

import (
	"slices"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// Policy is the answer for one PlacementPolicy: whom it matches, and to what effect.
type Policy struct {
	// Name is the policy's name.
	Name string `json:"name"`
	// Priority is its priority.
	Priority int32 `json:"priority"`
	// Enforce is true if it is enforced.
	Enforce bool `json:"enforce"`
	// DryRun is true if it is a dry run. `workloads` then says what it would do in force.
	DryRun bool `json:"dryRun"`
	// NamespaceSelector is its namespace selector, as for `kubectl -l`. An empty one matches everything.
	NamespaceSelector string `json:"namespaceSelector"`
	// PodSelector is its pod selector, in the same form.
	PodSelector string `json:"podSelector"`
	// Invalid says why the policy is invalid, and so is not applied at all.
	Invalid string `json:"invalid,omitempty"`
	// Namespaces names the namespaces that it selects, with or without workloads.
	Namespaces []string `json:"namespaces"`
	// Workloads has the workloads that it selects.
	Workloads []PolicyWorkload `json:"workloads"`
	// Within says where workloads were looked for, as in "in namespace shop", if that was not everywhere.
	Within string `json:"within,omitempty"`
	// NoMatch is set when a valid policy selects no workload.
	NoMatch *diagnosis.NoMatch `json:"noMatch,omitempty"`
	// Conflicts has the other policies that, together with this one, leave a pod no node.
	Conflicts []policy.Conflict `json:"conflicts"`
	// NotChecked has a sentence for each thing that the answer leaves out.
	NotChecked gap.List `json:"notChecked"`
}

// PolicyWorkload is a workload that a policy selects.
type PolicyWorkload struct {
	// Ref names the workload.
	cluster.Ref
	policy.Effect
	// Pods names its pods that have not ended.
	Pods []string `json:"pods"`
	// OutdatedPods names those that were admitted without what the policy would give them now.
	OutdatedPods []string `json:"outdatedPods"`
	// Remedy is a sentence that introduces the command.
	Remedy string `json:"remedy,omitempty"`
	// Command is a shell command that replaces the outdated pods, or the first of them.
	Command string `json:"command,omitempty"`
}

// PolicyOf explains one of a snapshot's policies against some of its workloads. It needs no nodes. within is as in Policy.
func PolicyOf(
	p *v1alpha1.PlacementPolicy, snapshot *cluster.Snapshot, policies *policy.Set, workloads []*cluster.Workload, within string,
) Policy {
	namespaces, pods := cluster.Selector(p.Spec.NamespaceSelector), cluster.Selector(p.Spec.PodSelector)
	result := Policy{
		Name: p.Name, Priority: p.Spec.Priority, Enforce: p.Spec.Enforce, DryRun: p.Spec.DryRun, Within: within,
		NamespaceSelector: namespaces.String(), PodSelector: pods.String(), NotChecked: slices.Clone(snapshot.Unseen),
	}
	if errs := policies.Invalid(p.Name); errs != nil {
		result.Invalid = errs[0].Error()
		return result
	}
	match := diagnosis.MatchPolicy(p, snapshot, workloads, within)
	result.Namespaces, result.NoMatch, result.Conflicts = match.Namespaces, match.NoMatch, policies.Conflicts(p)
	result.NotChecked = append(result.NotChecked, match.NotChecked...)
	// A dry run is explained by what it would do.
	policies = policies.WithInForce(p.Name)
	for _, w := range match.Workloads {
		effect, _ := policies.EffectOf(p.Name, snapshot, w)
		result.NotChecked = append(result.NotChecked, effect.NotChecked...)
		matched := PolicyWorkload{Ref: w.Ref, Effect: effect}
		matched.addPods(p, snapshot, policies, w)
		result.Workloads = append(result.Workloads, matched)
	}
	result.NotChecked = result.NotChecked.Sorted()
	return result
}

func (m *PolicyWorkload) addPods(p *v1alpha1.PlacementPolicy, snapshot *cluster.Snapshot, policies *policy.Set, w *cluster.Workload) {
	isOfPolicy := func(source policy.Source) bool {
		return source.Kind == policy.FromPolicy && source.Name == p.Name || slices.ContainsFunc(p.Spec.Import, source.ImportedBy)
	}
	namespace, keyless := snapshot.Namespace(w.Namespace), policies.WithKeys(nil)
	// Only the author's template tells an earlier value of the policy's from the pod's own.
	authored := admission.Authored(w)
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
			lacks[pod.Template] = slices.ContainsFunc(admission.Lacked(subject, policies, keyless), isOfPolicy) ||
				w.Role() != cluster.Daemon && authored != nil && slices.ContainsFunc(policies.Superseded(subject, authored), isOfPolicy)
		}
		if lacks[pod.Template] {
			m.OutdatedPods, outdated = append(m.OutdatedPods, pod.Name), append(outdated, pod)
		}
	}
	// While the policy is a dry run, a new pod would lack the same.
	if len(outdated) > 0 && !p.Spec.DryRun {
		m.Remedy, m.Command = disruption.ReplacePods(snapshot, w, outdated)
	}
}
