package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

func validityRules() []Rule {
	return []Rule{
		{Name: "invalid-toleration", Severity: Error, workload: invalidTolerations, cluster: invalidLooseTolerations,
			Summary: "The API server would reject a toleration."},
		{Name: "invalid-selector", Severity: Error, workload: invalidSelector,
			Summary: "The API server would reject a node selector or a required node affinity."},
		{Name: "invalid-taint", Severity: Error, cluster: invalidTaints,
			Summary: "The API server would reject a taint of a node or a pool."},
		{Name: "unusable-pool", Severity: Error, cluster: unusablePools,
			Summary: "A NodePool's labels or requirements keep it from adding any node."},
		{Name: "invalid-policy", Severity: Error, cluster: invalidPolicies,
			Summary: "A PlacementPolicy would be rejected, or left out."},
		{Name: "invalid-gate", Severity: Error, cluster: invalidGates,
			Summary: "A NodeGate would be rejected."},
		{Name: "invalid-guard", Severity: Error, cluster: invalidGuards,
			Summary: "A TaintGuard would be rejected."},
		{Name: "invalid-relocation", Severity: Error, cluster: invalidRelocations,
			Summary: "A Relocation would be rejected."},
		{Name: "invalid-annotation", Severity: Warning, cluster: invalidAnnotations,
			Summary: "An entry of one of Tollgate's annotations is skipped."},
		{Name: "refused-pod", Severity: Error, workload: refusedPod,
			Summary: "Admission would refuse the workload's pods."},
	}
}

func invalidTolerations(p *pass, w *workload) {
	if w.admitted {
		return
	}
	for i := range w.Template.Tolerations {
		t := &w.Template.Tolerations[i]
		for _, err := range p.Settings.ValidateToleration(t, field.NewPath(w.root+"spec", "tolerations").Index(i)) {
			p.reportFix(w.author(), err.Field, err.ErrorBody(), correction(*t, p.Settings.Rules))
		}
	}
}

func invalidLooseTolerations(p *pass) {
	for _, list := range p.looseLists() {
		for _, e := range list.entries {
			for _, err := range p.Settings.ValidateToleration(&e.Toleration, field.NewPath(e.field)) {
				p.reportFix(list.subject, err.Field, err.ErrorBody(), correction(e.Toleration, p.Settings.Rules))
			}
		}
	}
}

func invalidSelector(p *pass, w *workload) {
	for _, err := range selectorErrors(w) {
		p.report(w.author(), err.Field, "%s", err.ErrorBody())
	}
}

// selectorErrors mirrors ValidateNodeSelector in pkg/apis/core/validation, for labels.
func selectorErrors(w *workload) field.ErrorList {
	var errs field.ErrorList
	spec := field.NewPath(w.root + "spec")
	for _, key := range slices.Sorted(maps.Keys(w.Template.NodeSelector)) {
		path := spec.Child("nodeSelector").Key(key)
		errs = slices.Concat(errs, taint.ValidateKey(key, path), taint.ValidateValue(w.Template.NodeSelector[key], path))
	}
	affinity := w.Template.NodeAffinity
	if affinity == nil || affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return errs
	}
	terms := affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	path := spec.Child("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
	if len(terms) == 0 {
		errs = append(errs, field.Required(path, "give at least one term"))
	}
	for i, term := range terms {
		for j, r := range term.MatchExpressions {
			errs = append(errs, requirementErrors(r, path.Index(i).Child("matchExpressions").Index(j))...)
		}
	}
	return errs
}

func requirementErrors(r corev1.NodeSelectorRequirement, path *field.Path) field.ErrorList {
	errs := taint.ValidateKey(r.Key, path.Child("key"))
	need := func(met bool, what string) {
		if !met {
			errs = append(errs, field.Invalid(path.Child("values"), r.Values, fmt.Sprintf("the operator %s takes %s", r.Operator, what)))
		}
	}
	switch r.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		need(len(r.Values) > 0, "at least one value")
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		need(len(r.Values) == 0, "no values")
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		need(len(r.Values) == 1, "one value")
	default:
		operators := []string{"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"}
		errs = append(errs, field.NotSupported(path.Child("operator"), r.Operator, operators))
	}
	return errs
}

func invalidTaints(p *pass) {
	invalidPoolTaints(p)
	for _, node := range p.Snapshot.Nodes {
		for i, t := range node.Spec.Taints {
			path := field.NewPath("spec", "taints").Index(i)
			errs := taint.Validate(&t, path)
			if slices.ContainsFunc(node.Spec.Taints[:i], func(other corev1.Taint) bool { return other.MatchTaint(&t) }) {
				errs = append(errs, field.Invalid(path, t.ToString(), "an earlier taint has the same key and effect; remove one"))
			}
			for _, err := range errs {
				p.report(subjectOf("Node", node.Name, node.Annotations), err.Field, "%s", err.ErrorBody())
			}
		}
	}
}

func invalidPolicies(p *pass) {
	for _, placement := range p.Snapshot.Policies {
		for _, err := range p.policies.Invalid(placement.Name) {
			var fix string
			for i, t := range placement.Spec.Tolerations {
				if strings.HasPrefix(err.Field, fmt.Sprintf("spec.tolerations[%d]", i)) && !p.valid(&t) {
					fix = correction(t, p.Settings.Rules)
				}
			}
			p.reportFix(policySubject(placement), err.Field, err.ErrorBody(), fix)
		}
	}
}

func invalidAnnotations(p *pass) {
	check := func(s subject, root string) {
		for _, m := range policy.CheckAnnotations(policy.Source{}, s.annotations, p.Settings.Rules) {
			p.report(s, annotationField(root, m.Key), "Tollgate skips %v", m.Err)
		}
	}
	for _, namespace := range p.namespaces() {
		check(namespace, "")
	}
	for _, w := range p.Workloads {
		check(locate(w))
	}
}

func refusedPod(p *pass, w *workload) {
	switch {
	case w.Stored:
	case w.preview.Denial() != nil:
		// The rule guard-denies reports this.
	case w.preview.RefusesNodeName:
		p.report(w.subject, w.root+"spec.nodeName", "%s", w.preview.Refusal)
	case w.preview.Refusal != "":
		p.report(w.subject, w.root+"spec", "%s", w.preview.Refusal)
	case w.Namespace == p.Settings.TollgateNamespace && wildcard.HasPattern(w.Template.Tolerations):
		p.report(w.subject, w.root+"spec.tolerations",
			"the webhook skips Tollgate's own namespace, so the API server refuses a * key there; name the keys")
	}
}
