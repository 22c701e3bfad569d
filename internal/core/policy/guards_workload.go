package policy

import (
	"fmt"
	"slices"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/taint"
)

// GuardWarnings tells a workload's author what guards will make of the tolerations that Tollgate gives its pods. The API
// server warns of those in the template, which is the one to be stored.
func (s *Set) GuardWarnings(subject Subject, template *cluster.Template) (warnings []string) {
	subject.Template = *template
	restricts := func(g *guard.Guard) bool { return g.Action != v1alpha1.GuardAudit && !g.Allows(subject.GuardedPod()) }
	// A DaemonSet's pods get nothing that its template lacks.
	if subject.Role != cluster.Ordinary || !slices.ContainsFunc(s.guards, restricts) {
		return nil
	}
	d := s.Decide(subject)
	for _, o := range d.Overridden {
		if o.Cause == Withheld {
			warnings = append(warnings, o.Message)
		}
	}
	for _, g := range s.guards {
		i := slices.IndexFunc(d.Placement.Tolerations, func(t Toleration) bool {
			return g.Objects(&t.Toleration, subject.Role) && !contains(template.Tolerations, &t.Toleration)
		})
		if i >= 0 && restricts(g) {
			t := &d.Placement.Tolerations[i]
			warnings = append(warnings, fmt.Sprintf("TaintGuard %s does not allow this workload's pods the toleration %s (%s)",
				g.Name, taint.FormatToleration(&t.Toleration), t.Source))
		}
	}
	return warnings
}
