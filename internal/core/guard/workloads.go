package guard

import (
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cel"
)

// WorkloadNamePrefix and a guard's name together name the admission policy and binding that warn of its workloads.
// They are objects of their own, so that no order of writes lets a Deny binding meet a workload.
const WorkloadNamePrefix = "tollgate-workloads-"

// WorkloadPolicy puts a workload's template to the test that its pods will meet. A pod's own warning or refusal goes to a
// controller, where nobody reads it.
func (g *Guard) WorkloadPolicy() admissionv1.ValidatingAdmissionPolicySpec {
	match := cel.MatchPods(nil, nil, g.exemptNamespaces(), admissionv1.Create, admissionv1.Update)
	ofPods := match.ResourceRules[0]
	rule := func(group string, resources ...string) admissionv1.NamedRuleWithOperations {
		r := ofPods
		r.APIGroups, r.Resources = []string{group}, resources
		return r
	}
	match.ResourceRules = []admissionv1.NamedRuleWithOperations{
		rule("apps", "daemonsets", "deployments", "replicasets", "statefulsets"),
		rule("batch", "cronjobs", "jobs"),
		rule("", "replicationcontrollers"),
	}
	prefix, suffix := fmt.Sprintf("TaintGuard %s does not allow this workload's pods the toleration ", g.Name), ""
	if g.Action == v1alpha1.GuardDeny {
		suffix = "; a pod that has it is refused"
	}
	return admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy:    new(admissionv1.Ignore),
		MatchConstraints: match,
		MatchConditions: []admissionv1.MatchCondition{{
			Name: "not-generated-or-going",
			Expression: "!has(object.metadata.deletionTimestamp) && !object.metadata.?ownerReferences.orValue([]).exists(o, " +
				"o.?controller.orValue(false) && request.kind.kind + '/' + o.kind in ['ReplicaSet/Deployment', 'Job/CronJob'])",
		}},
		Variables: []admissionv1.Variable{
			{Name: "spec", Expression: "request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec : dyn(object).spec"},
			{Name: "namespaceLabels", Expression: "namespaceObject.metadata.?labels.orValue({})"},
			{Name: "podLabels", Expression: "variables.spec.?template.?metadata.?labels.orValue({})"},
			{Name: "daemon", Expression: "request.kind.kind == 'DaemonSet'"},
			{Name: "allowed", Expression: g.allowedCEL()},
			{Name: "offending", Expression: "variables.allowed ? [] : variables.spec.?template.?spec.?tolerations.orValue([]).filter(t, " +
				cel.All(g.guardedCEL(), cel.Not(g.exemptCEL())) + ")"},
		},
		Validations: []admissionv1.Validation{{
			Expression:        "size(variables.offending) == 0",
			Message:           prefix + "that they have for a guarded taint" + suffix,
			MessageExpression: cel.Quote(prefix) + " + [variables.offending[0]].map(t, " + shortForm + ")[0] + " + cel.Quote(suffix),
		}},
	}
}

// WorkloadBinding puts WorkloadPolicy in force. It never denies.
func (g *Guard) WorkloadBinding() admissionv1.ValidatingAdmissionPolicyBindingSpec {
	action := admissionv1.Warn
	if g.Action == v1alpha1.GuardAudit {
		action = admissionv1.Audit
	}
	return admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: WorkloadNamePrefix + g.Name, ValidationActions: []admissionv1.ValidationAction{action},
	}
}
