package guard

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
)

const (
	maxEntries    = 16
	maxNameLength = 200
)

// Validate has the CRD's rules, for guards in files.
func Validate(g *v1alpha1.TaintGuard) field.ErrorList {
	taints, allow := field.NewPath("spec", "taints"), field.NewPath("spec", "allow")
	errs := slices.Concat(ValidateTaints(g.Spec.Taints, taints), cluster.AtMost(maxEntries, len(g.Spec.Allow), allow))
	if len(g.Name) > maxNameLength {
		errs = append(errs, field.TooLong(field.NewPath("metadata", "name"), "", maxNameLength))
	}
	if len(g.Spec.Taints) == 0 {
		errs = append(errs, field.Required(taints, "name at least one taint"))
	}
	for i, entry := range g.Spec.Allow {
		namespaces := allow.Index(i).Child("namespaceSelector")
		if entry.NamespaceSelector == nil {
			errs = append(errs, field.Required(namespaces, "tenants choose their own pods' labels; write {} to allow every namespace"))
		}
		errs = slices.Concat(errs, cluster.ValidateSelector(entry.NamespaceSelector, namespaces),
			cluster.ValidateSelector(entry.PodSelector, allow.Index(i).Child("podSelector")))
	}
	actions := []v1alpha1.GuardAction{v1alpha1.GuardWarn, v1alpha1.GuardAudit, v1alpha1.GuardDeny}
	if g.Spec.Action != "" && !slices.Contains(actions, g.Spec.Action) {
		errs = append(errs, field.NotSupported(field.NewPath("spec", "action"), g.Spec.Action, actions))
	}
	return errs
}

// ValidateTaints checks a list of taints, as a guard or a Relocation names them.
func ValidateTaints(taints []v1alpha1.GuardedTaint, path *field.Path) field.ErrorList {
	errs := cluster.AtMost(maxEntries, len(taints), path)
	for i, t := range taints {
		errs = slices.Concat(errs, taint.ValidatePattern(t.Key, path.Index(i).Child("key")),
			taint.ValidateValue(ptr.Deref(t.Value, ""), path.Index(i).Child("value")))
		if t.Effect != "" && !slices.Contains(taint.Effects(), t.Effect) {
			errs = append(errs, field.NotSupported(path.Index(i).Child("effect"), t.Effect, taint.Effects()))
		}
	}
	return errs
}
