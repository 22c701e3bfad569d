package lint

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/taint"
)

const missedPolicy = "missed-policy"

func policyRules() []Rule {
	return []Rule{
		{Name: "conflicting-policies", Severity: Warning, cluster: conflicts,
			Summary: "Two policies for the same pods leave them no node, or disagree at equal strength."},
		{Name: "unused-policy", Severity: Warning, cluster: unused,
			Summary: "A policy matches no workload."},
		{Name: "overridden-placement", Severity: Warning, workload: overridden,
			Summary: "A stronger source overrules what a pod or an annotation asks for."},
		{Name: missedPolicy, Severity: Warning, cluster: missed,
			Summary: "Pods lack what they would be given now."},
	}
}

func (p *pass) validPolicies() []*v1alpha1.PlacementPolicy {
	return slices.DeleteFunc(slices.Clone(p.Snapshot.Policies), func(placement *v1alpha1.PlacementPolicy) bool {
		return p.policies.Invalid(placement.Name) != nil
	})
}

// matcher returns a test of whether a policy matches a workload. unsure is the answer when that depends
// on the labels of a namespace that was not read, or on those that an operator adds.
func (p *pass) matcher(spec *v1alpha1.PlacementPolicySpec, unsure bool) func(*cluster.Workload) bool {
	namespaces, pods := cluster.Selector(spec.NamespaceSelector), cluster.Selector(spec.PodSelector)
	return func(w *cluster.Workload) bool {
		if w.Namespace == p.Settings.TollgateNamespace || policy.IsSystemNamespace(w.Namespace) && !spec.IncludeSystemNamespaces {
			return false
		}
		namespace := p.Snapshot.Namespace(w.Namespace)
		matches := unsure
		if !namespace.Undecided(namespaces) {
			matches = namespaces.Matches(labels.Set(namespace.Labels))
		}
		if len(w.UnknownLabels(pods)) > 0 {
			return matches && unsure
		}
		return matches && pods.Matches(labels.Set(w.PodLabels()))
	}
}

func unused(p *pass) {
	policies := p.validPolicies()
	if len(policies) > 0 && (p.Partial || len(p.Workloads) == 0) {
		p.notChecked(gap.Missing("whether each policy is used, which takes all workloads"))
		return
	}
	for _, placement := range policies {
		if !slices.ContainsFunc(p.Workloads, p.matcher(&placement.Spec, true)) {
			p.report(policySubject(placement), "spec", "matches no workload that was read; check its namespaceSelector and podSelector")
		}
	}
}

func conflicts(p *pass) {
	policies := p.validPolicies()
	excludingPolicies(p, policies)
	// They are sorted by name, and the later name wins.
	for i, loser := range policies {
		for _, winner := range policies[i+1:] {
			a, b := &loser.Spec, &winner.Spec
			if a.Priority != b.Priority || a.Enforce != b.Enforce {
				continue
			}
			if field, lost, won := disagreement(a, b); field != "" {
				if shared := p.shared(a, b); shared != "" {
					f := p.report(policySubject(loser), field,
						"%s loses to %s of policy %s for %s, only by their names; give one a higher priority, or narrow a selector",
						lost, won, winner.Name, shared)
					if f.About = []string{lost, winner.Name}; a.DryRun || b.DryRun {
						f.Severity, f.Message = Info, "once dryRun is turned off, "+f.Message
					}
				}
			}
		}
	}
}

// excludingPolicies reports what admission warns of, where the two policies are seen to share pods.
func excludingPolicies(p *pass, policies []*v1alpha1.PlacementPolicy) {
	byName := map[string]*v1alpha1.PlacementPolicy{}
	for _, placement := range policies {
		byName[placement.Name] = placement
	}
	for _, placement := range policies {
		field := "spec.nodeAffinity"
		if placement.Spec.NodeAffinity == nil {
			field = "spec.nodeSelector"
		}
		for _, conflict := range p.policies.Conflicts(placement) {
			// Two that are in force find each other.
			if conflict.Policy < placement.Name && !placement.Spec.DryRun {
				continue
			}
			if shared := p.shared(&placement.Spec, &byName[conflict.Policy].Spec); shared != "" {
				f := p.report(policySubject(placement), field, "for %s, %s", shared, conflict.Message)
				if f.About = append([]string{conflict.Policy}, conflict.Keys...); placement.Spec.DryRun {
					f.Severity = Info
				}
			}
		}
	}
}

func disagreement(a, b *v1alpha1.PlacementPolicySpec) (field, inA, inB string) {
	for _, key := range slices.Sorted(maps.Keys(a.NodeSelector)) {
		if value, set := b.NodeSelector[key]; set && value != a.NodeSelector[key] {
			return "spec.nodeSelector[" + key + "]", key + "=" + a.NodeSelector[key], key + "=" + value
		}
	}
	for i, t := range a.Tolerations {
		for _, other := range b.Tolerations {
			if taint.Disagree(&t, &other) {
				return fmt.Sprintf("spec.tolerations[%d]", i), taint.FormatToleration(&t), taint.FormatToleration(&other)
			}
		}
	}
	return "", "", ""
}

// shared names something that both policies match, or returns "".
func (p *pass) shared(a, b *v1alpha1.PlacementPolicySpec) string {
	if equality.Semantic.DeepEqual(a.NamespaceSelector, b.NamespaceSelector) && equality.Semantic.DeepEqual(a.PodSelector, b.PodSelector) {
		return "all their pods"
	}
	inA, inB := p.matcher(a, false), p.matcher(b, false)
	if i := slices.IndexFunc(p.Workloads, func(w *cluster.Workload) bool { return inA(w) && inB(w) }); i >= 0 {
		return p.Workloads[i].String()
	}
	return ""
}

func overridden(p *pass, w *workload) {
	for _, o := range w.preview.Overridden {
		if o.Cause == policy.Overruled {
			p.report(w.subject, w.root+"spec", "%s", o.Message)
		}
	}
	for _, overflow := range w.preview.Overflow() {
		p.report(w.subject, w.root+"spec", "%s", overflow)
	}
}

func missed(p *pass) {
	for _, m := range admission.MissedPolicies(p.Snapshot, p.Workloads, p.policies) {
		s, _ := locate(m.Workload)
		f := p.report(s, "", "%s: %s", m.Message, m.Command)
		f.ofState = true
		for _, source := range m.Sources {
			f.About = append(f.About, source.String())
		}
	}
}
