package policy

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cel"
)

// AdmissionPolicyName names the ValidatingAdmissionPolicy and the binding of a failClosed policy.
func AdmissionPolicyName(policyName string) string {
	name := "tollgate-policy-" + policyName
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	hash := sha256.Sum256([]byte(policyName))
	return fmt.Sprintf("%s-%x", strings.TrimRight(name[:200], ".-"), hash[:8])
}

// AdmissionPolicy returns Refusals for one of the set's policies as the API server can enforce it, or false if
// that policy refuses nothing.
func (s *Set) AdmissionPolicy(object *v1alpha1.PlacementPolicy) (admissionv1.ValidatingAdmissionPolicySpec, bool) {
	i := slices.IndexFunc(s.policies, func(p *compiled) bool { return p.source.Name == object.Name })
	if i < 0 || !s.policies[i].refusesPods() {
		return admissionv1.ValidatingAdmissionPolicySpec{}, false
	}
	w := celWriter{policy: s.policies[i]}
	for _, q := range s.policies[:i] {
		if q.source.Enforced && !disjoint(q.namespaces, w.policy.namespaces) && !disjoint(q.pods, w.policy.pods) {
			w.stronger = append(w.stronger, q)
		}
	}
	validations := slices.Concat(w.selectorValidations(), w.affinityValidations())
	return admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(admissionv1.Fail),
		// Kubernetes lets no update widen a pod's selector or affinity, even under a scheduling gate.
		MatchConstraints: cel.MatchPods(object.Spec.NamespaceSelector, object.Spec.PodSelector, s.failOpenNamespaces(), admissionv1.Create),
		MatchConditions: []admissionv1.MatchCondition{
			{Name: "not-a-daemon-or-mirror-pod", Expression: cel.Not(cel.Any(cel.IsDaemonPod(), cel.IsMirrorPod()))},
		},
		Variables:   w.List,
		Validations: validations,
	}, true
}

// AdmissionBinding returns what puts a policy's AdmissionPolicy in force.
func AdmissionBinding(policyName string) admissionv1.ValidatingAdmissionPolicyBindingSpec {
	return admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: AdmissionPolicyName(policyName), ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}
}

// disjoint reports whether two selectors plainly match no labels in common. Without that, each team's admission
// policy would spell out every other team's policy, and change with it.
func disjoint(a, b labels.Selector) bool {
	as, _ := a.Requirements()
	bs, _ := b.Requirements()
	excludes := func(listed, other labels.Requirement) bool {
		return (listed.Operator() == selection.In || listed.Operator() == selection.Equals) &&
			!slices.ContainsFunc(listed.ValuesUnsorted(), func(value string) bool { return other.Matches(labels.Set{listed.Key(): value}) })
	}
	return slices.ContainsFunc(as, func(x labels.Requirement) bool {
		return slices.ContainsFunc(bs, func(y labels.Requirement) bool { return x.Key() == y.Key() && (excludes(x, y) || excludes(y, x)) })
	})
}

// celWriter writes compiled.objection as CEL.
type celWriter struct {
	cel.Variables
	policy *compiled
	// stronger holds the enforced policies that may win over it in some pod, strongest first.
	stronger []*compiled
}

func forbidUnless(expression, message string) admissionv1.Validation {
	return admissionv1.Validation{Expression: expression, Message: message, Reason: new(metav1.StatusReasonForbidden)}
}

func (w *celWriter) matches(p *compiled) string {
	return w.Short(w.Join(cel.All, slices.Concat(
		cel.Selector(p.namespaces, w.Let("namespaceLabels", "namespaceObject.metadata.?labels.orValue({})")),
		cel.Selector(p.pods, w.Let("podLabels", "object.metadata.?labels.orValue({})")))...))
}

func (w *celWriter) selectorValidations() []admissionv1.Validation {
	if len(w.policy.nodeSelector) == 0 {
		return nil
	}
	selector := w.Let("selector", "object.spec.?nodeSelector.orValue({})")
	var keys []string
	for _, key := range slices.Sorted(maps.Keys(w.policy.nodeSelector)) {
		is := func(value string) string { return selector + "[" + cel.Quote(key) + "] == " + cel.Quote(value) }
		values := []string{is(w.policy.nodeSelector[key])}
		for _, q := range w.stronger {
			if value, ok := q.nodeSelector[key]; ok && value != w.policy.nodeSelector[key] {
				values = append(values, cel.All(is(value), w.matches(q)))
			}
		}
		keys = append(keys, cel.All(cel.Quote(key)+" in "+selector, w.Join(cel.Any, values...)))
	}
	return []admissionv1.Validation{forbidUnless(w.Join(cel.All, keys...), w.policy.lacksSelector())}
}

func (w *celWriter) affinityValidations() []admissionv1.Validation {
	wanted := requiredTerms(w.policy.nodeAffinity)
	if len(wanted) == 0 {
		return nil
	}
	skipped := w.affinityIsSkipped()
	terms := w.Let("terms", "object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])")
	tooLarge := w.Let("tooLarge", fmt.Sprintf(
		"size(%[1]s) > %[2]d || %[1]s.map(t, size(t.?matchExpressions.orValue([])) + size(t.?matchFields.orValue([]))).sum() > %[3]d",
		terms, MaxJudgedTerms, MaxJudgedRequirements))
	// A term becomes its expressions and its fields, and each of those a list of texts. An empty one matches no node.
	const isFilled = "has(t.matchExpressions) || has(t.matchFields)"
	const asTexts = ".orValue([]).map(r, [r.key, r.operator] + r.?values.orValue([]))"
	outside := w.Let("outside", terms+".map(t, "+isFilled+", [t.?matchExpressions"+asTexts+", t.?matchFields"+asTexts+"])")
	// Each alternative has a variable, and so a cost limit, of its own.
	for _, term := range wanted {
		included := slices.Concat(w.includes("t[0]", term.MatchExpressions), w.includes("t[1]", term.MatchFields))
		outside = w.Let("outside", outside+".filter(t, "+cel.Not(cel.All(included...))+")")
	}
	met := cel.Any(skipped, tooLarge, "size("+terms+") > 0 && size("+outside+") == 0")
	return []admissionv1.Validation{
		forbidUnless(cel.Any(skipped, cel.Not(tooLarge)), w.policy.tooLarge()),
		forbidUnless(met, w.policy.lacksAffinity()),
	}
}

func (w *celWriter) includes(have string, requirements []corev1.NodeSelectorRequirement) []string {
	if len(requirements) == 0 {
		return nil
	}
	texts := make([]string, len(requirements))
	for i, r := range requirements {
		texts[i] = w.Short(cel.List(append([]string{r.Key, string(r.Operator)}, r.Values...)))
	}
	return []string{"sets.contains(" + have + ", " + w.Let("wanted", "["+strings.Join(texts, ", ")+"]") + ")"}
}

func (w *celWriter) affinityIsSkipped() string {
	most := w.policy.alternatives()
	for _, q := range w.stronger {
		most = min(most*q.alternatives(), maxAffinityGrowth+1)
	}
	if w.policy.alternatives() == 1 || most <= maxAffinityGrowth {
		return "false"
	}
	growth := "1"
	for _, q := range w.stronger {
		if q.alternatives() > 1 {
			grown := fmt.Sprint(growth, " * ", q.alternatives())
			growth = w.Let("growth", fmt.Sprintf("%s && %s <= %d ? %s : %s", w.matches(q), grown, maxAffinityGrowth, grown, growth))
		}
	}
	return fmt.Sprintf("%s * %d > %d", growth, w.policy.alternatives(), maxAffinityGrowth)
}
