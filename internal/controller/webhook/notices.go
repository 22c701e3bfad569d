package webhook

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// noticeSubject is the part of a namespace or a policy that can draw a warning.
type noticeSubject struct {
	Metadata objectMeta                   `json:"metadata"`
	Spec     v1alpha1.PlacementPolicySpec `json:"spec"`
}

// admitWithNotices warns the author of a namespace's annotations or of a policy. It changes nothing.
func (s *Server) admitWithNotices(_ context.Context, request *admissionv1.AdmissionRequest) (answer, error) {
	object, _, err := decode[noticeSubject](request)
	if err != nil {
		return answer{}, err
	}
	var a answer
	tolerations, rules := object.Spec.Tolerations, s.Cache.Policies().Settings().Rules
	if request.Kind.Kind == "Namespace" {
		source := policy.Source{Kind: policy.FromNamespaceAnnotation, Name: request.Name}
		for _, fault := range policy.CheckAnnotations(source, object.Metadata.Annotations, rules) {
			a.warnings = append(a.warnings, fault.String())
		}
		tolerations = policy.AnnotatedTolerations(object.Metadata.Annotations, rules)
	} else {
		placement := &v1alpha1.PlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: request.Name}, Spec: object.Spec}
		for _, conflict := range s.Cache.Policies().Conflicts(placement) {
			a.warnings = append(a.warnings, conflict.Message)
		}
	}
	for _, t := range tolerations {
		switch {
		case !taint.IsPattern(t.Key) || len(taint.ValidatePattern(t.Key, nil)) > 0:
		case s.Cache.Keys() == nil:
			a.warnings = append(a.warnings, "wildcards are turned off (--wildcards=false), so "+t.Key+" matches nothing")
		default:
			a.warnings = append(a.warnings, wildcard.Cautions(t.Key)...)
			for _, g := range s.Cache.Gates() {
				if g.CoveredBy(t, rules) && !gate.LetsDaemonSetsIn(&object.Spec) {
					a.warnings = append(a.warnings, g.Caution(t.Key))
				}
			}
		}
	}
	return a, nil
}
