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

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cel"
	"tollgate.dev/tollgate/internal/core/cluster"
)

// AdmissionPolicy is a ValidatingAdmissionPolicy of failClosed, and the binding of the same name that puts it in force.
type AdmissionPolicy struct {
	Spec    admissionv1.ValidatingAdmissionPolicySpec
	Binding admissionv1.ValidatingAdmissionPolicyBindingSpec
}

// AdmissionPolicyNames names the admission policies that a policy can have.
func AdmissionPolicyNames(policyName string) (forPods, forDaemonSets string) {
	if hash := sha256.Sum256([]byte(policyName)); len(policyName) > 200 {
		// With a prefix, it could be too long for a name.
		policyName = fmt.Sprintf("%s-%x", strings.TrimRight(policyName[:200], ".-"), hash[:8])
	}
	return "tollgate-policy-" + policyName, "tollgate-daemonsets-" + policyName
}

// AdmissionPolicies returns Refusals for one of the set's policies as the API server can enforce it, and
// DaemonSetRefusals too if the policy confines DaemonSets. It returns none if the policy refuses nothing.
func (s *Set) AdmissionPolicies(object *v1alpha1.PlacementPolicy) []AdmissionPolicy {
	i := slices.IndexFunc(s.policies, func(p *compiled) bool { return p.source.Name == object.Name })
	if i < 0 || !s.policies[i].refusesPods() {
		return nil
	}
	p := s.policies[i]
	stronger := slices.DeleteFunc(slices.Clone(s.policies[:i]), func(q *compiled) bool {
		return !q.source.Enforced || disjoint(q.namespaces, p.namespaces) || disjoint(q.pods, p.pods)
	})
	forPods, forDaemonSets := AdmissionPolicyNames(object.Name)

	w := celWriter{policy: p, stronger: stronger, pod: "object", judged: newPod}
	// Kubernetes lets no update widen a pod's selector or affinity, even under a scheduling gate.
	pods := cel.MatchPods(object.Spec.NamespaceSelector, object.Spec.PodSelector, s.failOpenNamespaces(), admissionv1.Create)
	all := []AdmissionPolicy{w.write(forPods, pods,
		admissionv1.MatchCondition{Name: "not-a-daemon-or-mirror-pod", Expression: cel.Not(cel.Any(cel.IsDaemonPod(), cel.IsMirrorPod()))})}
	if !p.confinesDaemonSets {
		return all
	}

	stronger = slices.DeleteFunc(stronger, func(q *compiled) bool { return !q.confinesDaemonSets })
	w = celWriter{policy: p, stronger: stronger, pod: "object.spec.template", judged: newTemplate}
	w.exempt = w.Join(cel.Any, append(s.awaitedCEL(), cel.Not(w.matches(p)))...)
	daemonSets := cel.MatchPods(object.Spec.NamespaceSelector, nil, s.failOpenNamespaces(), admissionv1.Create, admissionv1.Update)
	daemonSets.ResourceRules[0].APIGroups, daemonSets.ResourceRules[0].Resources = []string{"apps"}, []string{"daemonsets"}
	// Labels decide which policies match. Tolerations are left out, since Tollgate updates those of older DaemonSets.
	anew := []string{"oldObject == null"}
	for _, field := range []string{"spec.?nodeSelector", "spec.?affinity.?nodeAffinity", "spec.?nodeName", "?metadata.?labels"} {
		anew = append(anew, "object.spec.template."+field+" != oldObject.spec.template."+field)
	}
	condition := admissionv1.MatchCondition{Name: "new-or-selects-anew", Expression: cel.Any(anew...)}
	return append(all, w.write(forDaemonSets, daemonSets, condition))
}

// awaitedCEL has a condition for each DaemonSet that a gate waits for.
func (s *Set) awaitedCEL() (conditions []string) {
	for _, ref := range slices.SortedFunc(maps.Keys(s.awaited), cluster.Ref.Compare) {
		conditions = append(conditions, cel.All("request.namespace == "+cel.Quote(ref.Namespace), "object.metadata.name == "+cel.Quote(ref.Name)))
	}
	return conditions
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
	// pod is the expression for the pod or the template, and exempt, if set, is true of an object that is not judged.
	pod, exempt string
	judged      judged
}

func (w *celWriter) write(name string, match *admissionv1.MatchResources, condition admissionv1.MatchCondition) AdmissionPolicy {
	validations := slices.Concat(w.selectorValidations(), w.affinityValidations())
	return AdmissionPolicy{
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy: new(admissionv1.Fail), MatchConstraints: match, MatchConditions: []admissionv1.MatchCondition{condition},
			Variables: w.List, Validations: validations,
		},
		Binding: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	}
}

func (w *celWriter) forbidUnless(expression, message string) admissionv1.Validation {
	if w.exempt != "" {
		expression = cel.Any(w.Let("exempt", w.exempt), expression)
	}
	return admissionv1.Validation{Expression: expression, Message: message, Reason: new(metav1.StatusReasonForbidden)}
}

func (w *celWriter) matches(p *compiled) string {
	return w.Short(w.Join(cel.All, slices.Concat(
		cel.Selector(p.namespaces, w.Let("namespaceLabels", "namespaceObject.metadata.?labels.orValue({})")),
		cel.Selector(p.pods, w.Let("podLabels", w.pod+".?metadata.?labels.orValue({})")))...))
}

func (w *celWriter) selectorValidations() []admissionv1.Validation {
	if len(w.policy.nodeSelector) == 0 {
		return nil
	}
	selector := w.Let("selector", w.pod+".spec.?nodeSelector.orValue({})")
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
	return []admissionv1.Validation{w.forbidUnless(w.Join(cel.All, keys...), w.policy.lacksSelector(w.judged))}
}

func (w *celWriter) affinityValidations() []admissionv1.Validation {
	wanted := requiredTerms(w.policy.nodeAffinity)
	if len(wanted) == 0 {
		return nil
	}
	skipped := w.affinityIsSkipped()
	terms := w.Let("terms",
		w.pod+".spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])")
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
		w.forbidUnless(cel.Any(skipped, cel.Not(tooLarge)), w.policy.tooLarge(w.judged)),
		w.forbidUnless(met, w.policy.lacksAffinity(w.judged)),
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
