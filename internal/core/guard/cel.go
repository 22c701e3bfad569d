package guard

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cel"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
)

// NamePrefix and a guard's name together name its ValidatingAdmissionPolicy and binding.
const NamePrefix = "tollgate-guard-"

// The fields of the toleration t, any of which may be absent.
const (
	key      = "t.?key.orValue('')"
	operator = "t.?operator.orValue('')"
	value    = "t.?value.orValue('')"
	effect   = "t.?effect.orValue('')"
)

// Policy returns the guard as the API server can enforce it. Defaults are spelt out, so that the stored
// object compares equal.
func (g *Guard) Policy() admissionv1.ValidatingAdmissionPolicySpec {
	return admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy:    new(admissionv1.Fail),
		MatchConstraints: cel.MatchPods(nil, nil, g.exemptNamespaces(), admissionv1.Create, admissionv1.Update),
		MatchConditions: []admissionv1.MatchCondition{{
			Name:       "tolerations-are-new",
			Expression: "oldObject == null || object.spec.?tolerations != oldObject.spec.?tolerations",
		}},
		Variables: []admissionv1.Variable{
			{Name: "namespaceLabels", Expression: "namespaceObject.metadata.?labels.orValue({})"},
			{Name: "podLabels", Expression: "object.metadata.?labels.orValue({})"},
			{Name: "daemon", Expression: cel.IsDaemonPod()},
			{Name: "allowed", Expression: g.allowedCEL()},
			// Each variable has a cost limit of its own.
			{Name: "guarded", Expression: "variables.allowed ? [] : object.spec.?tolerations.orValue([]).filter(t, " +
				cel.All(g.guardedCEL(), cel.Not(g.exemptCEL())) + ")"},
			{Name: "stored", Expression: "oldObject == null ? [] : oldObject.spec.?tolerations.orValue([]).map(t, " + identity + ")"},
			{Name: "offending", Expression: "variables.guarded.filter(t, !((" + identity + ") in variables.stored))"},
		},
		Validations: []admissionv1.Validation{{
			Expression:        "size(variables.offending) == 0",
			Reason:            new(metav1.StatusReasonForbidden),
			Message:           g.messagePrefix() + "that it has for a guarded taint",
			MessageExpression: cel.Quote(g.messagePrefix()) + " + [variables.offending[0]].map(t, " + shortForm + ")[0]",
		}},
	}
}

// Binding returns what puts Policy in force.
func (g *Guard) Binding() admissionv1.ValidatingAdmissionPolicyBindingSpec {
	return admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName:        NamePrefix + g.Name,
		ValidationActions: []admissionv1.ValidationAction{admissionv1.ValidationAction(g.Action)},
	}
}

// identity is what an update cannot change of a toleration: all but its time.
const identity = key + " + ' ' + " + operator + " + ' ' + " + value + " + ' ' + " + effect

// shortForm is taint.FormatToleration.
const shortForm = "t.?key.orValue('(any key)') + " +
	"(" + operator + " == 'Exists' ? '' : (" + operator + " == 'Gt' ? '>' : " + operator + " == 'Lt' ? '<' : '=') + " + value + ") + " +
	"(has(t.effect) ? ':' + t.effect : '') + (has(t.tolerationSeconds) ? ':' + string(t.tolerationSeconds) : '')"

func (g *Guard) allowedCEL() string {
	alternatives := []string{cel.IsMirrorPod()}
	for _, a := range g.allowed {
		namespaces, pods := cel.Selector(a.namespaces, "variables.namespaceLabels"), cel.Selector(a.pods, "variables.podLabels")
		alternatives = append(alternatives, cel.All(cel.All(namespaces...), cel.All(pods...)))
	}
	return cel.Any(alternatives...)
}

func (g *Guard) guardedCEL() string {
	var alternatives []string
	for _, guarded := range g.Spec.Taints {
		var parts []string
		if guarded.Effect != "" {
			parts = append(parts, effect+" in "+cel.List([]string{"", string(guarded.Effect)}))
		}
		if guarded.Value != nil {
			parts = append(parts, acceptsCEL(*guarded.Value))
		}
		alternatives = append(alternatives, cel.All(append(parts, keyCEL(guarded.Key))...))
	}
	return cel.Any(alternatives...)
}

// keyCEL is true of a toleration for the key or pattern. The API server charges a regular expression by its
// length times the key's, so the pattern's pieces are looked for first.
func keyCEL(guarded string) string {
	if !taint.IsPattern(guarded) {
		return key + " in " + cel.List([]string{"", guarded})
	}
	var parts []string
	pieces := strings.Split(guarded, "*")
	for i, piece := range slices.Backward(pieces) {
		switch {
		case piece == "":
		case i == 0:
			parts = append(parts, key+".startsWith("+cel.Quote(piece)+")")
		case i == len(pieces)-1:
			parts = append(parts, key+".endsWith("+cel.Quote(piece)+")")
		default:
			parts = append(parts, key+".contains("+cel.Quote(piece)+")")
		}
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(guarded), `\*`, "[^/]*") + "$"
	return cel.Any(key+" == ''", cel.All(append(parts, key+".matches("+cel.Quote(pattern)+")")...))
}

// acceptsCEL is true of a toleration that accepts a taint's value.
func acceptsCEL(taintValue string) string {
	alternatives := []string{operator + " == 'Exists'", cel.All(operator+" in ['', 'Equal']", value+" == "+cel.Quote(taintValue))}
	if n, err := strconv.ParseInt(taintValue, 10, 64); err == nil && strconv.FormatInt(n, 10) == taintValue {
		alternatives = append(alternatives,
			cel.All(operator+" == 'Gt'", fmt.Sprintf("int(%s) < %d", value, n)),
			cel.All(operator+" == 'Lt'", fmt.Sprintf("int(%s) > %d", value, n)))
	}
	return cel.Any(alternatives...)
}

func (g *Guard) exemptCEL() string {
	var ofDaemons []string
	for _, t := range cluster.DaemonTolerations(true) {
		ofDaemons = append(ofDaemons, t.Key+":"+string(t.Effect))
	}
	exists := operator + " == 'Exists'"
	return cel.Any(
		key+".startsWith("+cel.Quote(v1alpha1.WildcardMarkerPrefix)+")",
		key+" == "+cel.Quote(v1alpha1.InjectedMarker),
		cel.All(key+" in "+cel.List([]string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}), exists,
			"has(t.tolerationSeconds)", fmt.Sprintf("t.tolerationSeconds <= %d", g.longestDefault())),
		cel.All("variables.daemon", exists, "("+key+" + ':' + "+effect+") in "+cel.List(ofDaemons)),
	)
}
