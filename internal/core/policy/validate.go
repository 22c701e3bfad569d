package policy

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
)

// The bounds of a policy's lists. The CRD needs them, since the API server prices a validation rule by
// its largest input.
const (
	MaxTolerations      = 64
	MaxTerms            = 16
	MaxTermRequirements = 16
)

// Validate refuses a policy that cannot be compiled, or that would make the API server refuse a pod.
// The CRD has the same rules; this serves files, and what depends on a cluster's feature gates.
func Validate(p *v1alpha1.PlacementPolicy, rules taint.Rules) field.ErrorList {
	spec := field.NewPath("spec")
	errs := slices.Concat(
		cluster.ValidateSelector(p.Spec.NamespaceSelector, spec.Child("namespaceSelector")),
		cluster.ValidateSelector(p.Spec.PodSelector, spec.Child("podSelector")),
		cluster.AtMost(MaxTolerations, len(p.Spec.Tolerations), spec.Child("tolerations")),
		cluster.AtMost(cluster.MaxSelectorKeys, len(p.Spec.NodeSelector), spec.Child("nodeSelector")),
	)
	for i := range p.Spec.Tolerations {
		errs = append(errs, rules.ValidateToleration(&p.Spec.Tolerations[i], spec.Child("tolerations").Index(i))...)
	}
	for _, key := range slices.Sorted(maps.Keys(p.Spec.NodeSelector)) {
		errs = append(errs, validateLabel(key, p.Spec.NodeSelector[key], spec.Child("nodeSelector").Key(key))...)
	}
	if p.Spec.FailClosed && !p.Spec.Enforce {
		errs = append(errs, field.Invalid(spec.Child("failClosed"), true, "failClosed needs enforce: set that too, or remove failClosed"))
	}
	if p.Spec.ConfineDaemonSets && !p.Spec.Enforce {
		errs = append(errs, field.Invalid(spec.Child("confineDaemonSets"), true,
			"confineDaemonSets needs enforce: set that too, or remove confineDaemonSets"))
	}
	imports := []v1alpha1.Import{
		v1alpha1.ImportOpenFaaSProfiles, v1alpha1.ImportDevWorkspaceAnnotations, v1alpha1.ImportSchedulerAnnotations,
	}
	for i, name := range p.Spec.Import {
		if !slices.Contains(imports, name) {
			errs = append(errs, field.NotSupported(spec.Child("import").Index(i), name, imports))
		} else if slices.Contains(p.Spec.Import[:i], name) {
			errs = append(errs, field.Duplicate(spec.Child("import").Index(i), name))
		}
	}
	return append(errs, validateAffinity(p.Spec.NodeAffinity, spec.Child("nodeAffinity"))...)
}

func validateLabel(key, value string, path *field.Path) field.ErrorList {
	return append(taint.ValidateKey(key, path), taint.ValidateValue(value, path)...)
}

func validateAffinity(affinity *corev1.NodeAffinity, path *field.Path) field.ErrorList {
	if affinity == nil {
		return nil
	}
	preferred := path.Child("preferredDuringSchedulingIgnoredDuringExecution")
	errs := cluster.AtMost(MaxTerms, len(preferredTerms(affinity)), preferred)
	if required := affinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		terms := path.Child("requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
		errs = append(errs, cluster.AtMost(MaxTerms, len(required.NodeSelectorTerms), terms)...)
		if len(required.NodeSelectorTerms) == 0 {
			errs = append(errs, field.Required(terms, "give at least one term"))
		}
		for i, term := range required.NodeSelectorTerms {
			if isEmpty(term) {
				errs = append(errs, field.Required(terms.Index(i),
					"an empty term matches no node; give it matchExpressions or matchFields"))
			}
			errs = append(errs, validateTerm(term, terms.Index(i))...)
		}
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		termPath := preferred.Index(i)
		errs = append(errs, validateWeight(term.Weight, termPath)...)
		errs = append(errs, validateTerm(term.Preference, termPath.Child("preference"))...)
	}
	return errs
}

func validateTerm(term corev1.NodeSelectorTerm, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		cluster.AtMost(MaxTermRequirements, len(term.MatchExpressions), path.Child("matchExpressions")),
		cluster.AtMost(MaxTermRequirements, len(term.MatchFields), path.Child("matchFields")),
	)
	for i, r := range term.MatchExpressions {
		errs = append(errs, validateExpression(r, path.Child("matchExpressions").Index(i))...)
	}
	for i, r := range term.MatchFields {
		at := path.Child("matchFields").Index(i)
		if r.Key != metav1.ObjectNameField {
			errs = append(errs, field.NotSupported(at.Child("key"), r.Key, []string{metav1.ObjectNameField}))
		}
		if r.Operator != corev1.NodeSelectorOpIn && r.Operator != corev1.NodeSelectorOpNotIn {
			errs = append(errs, field.NotSupported(at.Child("operator"), r.Operator,
				[]corev1.NodeSelectorOperator{corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn}))
		}
		if len(r.Values) != 1 || len(validation.IsDNS1123Subdomain(r.Values[0])) > 0 {
			errs = append(errs, field.Invalid(at.Child("values"), r.Values, "must be one node name"))
		}
	}
	return errs
}

func validateExpression(r corev1.NodeSelectorRequirement, path *field.Path) field.ErrorList {
	values := path.Child("values")
	errs := append(taint.ValidateKey(r.Key, path.Child("key")), cluster.AtMost(cluster.MaxValues, len(r.Values), values)...)
	for i, value := range r.Values {
		errs = append(errs, taint.ValidateValue(value, values.Index(i))...)
	}
	switch r.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		if len(r.Values) == 0 {
			errs = append(errs, field.Required(values, "In and NotIn need at least one value"))
		}
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		if len(r.Values) > 0 {
			errs = append(errs, field.Forbidden(values, "Exists and DoesNotExist take no values"))
		}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		if len(r.Values) != 1 || !isInteger(r.Values[0]) {
			errs = append(errs, field.Invalid(values, r.Values, "Gt and Lt take one integer"))
		}
	default:
		errs = append(errs, field.NotSupported(path.Child("operator"), r.Operator,
			[]string{"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"}))
	}
	return errs
}

func isInteger(text string) bool {
	_, err := strconv.ParseInt(text, 10, 64)
	return err == nil
}

func validatePodAffinity(a *corev1.Affinity, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	term := func(t corev1.PodAffinityTerm, path *field.Path) {
		errs = slices.Concat(errs,
			taint.ValidateKey(t.TopologyKey, path.Child("topologyKey")),
			cluster.ValidateSelector(t.LabelSelector, path.Child("labelSelector")),
			cluster.ValidateSelector(t.NamespaceSelector, path.Child("namespaceSelector")))
		for i, name := range t.Namespaces {
			if len(validation.IsDNS1123Label(name)) > 0 {
				errs = append(errs, field.Invalid(path.Child("namespaces").Index(i), name, "must be the name of a namespace"))
			}
		}
		if len(t.MatchLabelKeys)+len(t.MismatchLabelKeys) > 0 {
			errs = append(errs, field.Forbidden(path, "matchLabelKeys and mismatchLabelKeys are not supported here; use labelSelector"))
		}
	}
	terms := func(rules *corev1.PodAffinity, path *field.Path) {
		if rules == nil {
			return
		}
		for i, required := range rules.RequiredDuringSchedulingIgnoredDuringExecution {
			term(required, path.Child("requiredDuringSchedulingIgnoredDuringExecution").Index(i))
		}
		for i, preferred := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
			at := path.Child("preferredDuringSchedulingIgnoredDuringExecution").Index(i)
			errs = append(errs, validateWeight(preferred.Weight, at)...)
			term(preferred.PodAffinityTerm, at.Child("podAffinityTerm"))
		}
	}
	terms(a.PodAffinity, path.Child("podAffinity"))
	terms((*corev1.PodAffinity)(a.PodAntiAffinity), path.Child("podAntiAffinity"))
	return errs
}

func validateWeight(weight int32, term *field.Path) field.ErrorList {
	if weight < 1 || weight > 100 {
		return field.ErrorList{field.Invalid(term.Child("weight"), weight, "must be from 1 to 100")}
	}
	return nil
}
