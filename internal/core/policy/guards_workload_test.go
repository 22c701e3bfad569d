package policy_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/policy"
)

func TestAWorkloadIsWarnedOfWhatTollgateGivesItsPods(t *testing.T) {
	subject := policy.Subject{Namespace: cluster.NewNamespace(&metav1.ObjectMeta{Name: "shop"})}
	template := &cluster.Template{
		Tolerations: coretest.Tolerations("own"), Annotations: map[string]string{v1alpha1.TolerationsAnnotation: "gpu"},
	}
	for spec, want := range map[string][]string{
		"taints: [{key: gpu}]": {"TaintGuard g does not allow this workload's pods the toleration gpu (pod annotation)"},
		"taints: [{key: gpu}], action: Deny": {
			"toleration gpu (pod annotation) is left out: TaintGuard g does not allow it to this pod",
		},
		"taints: [{key: gpu}], action: Audit":                    nil,
		"taints: [{key: gpu}], allow: [{namespaceSelector: {}}]": nil,
		// The API server warns of this one.
		"taints: [{key: own}]": nil,
	} {
		set := policy.NewSet(nil, cluster.DefaultSettings()).WithGuards([]*v1alpha1.TaintGuard{coretest.Guard("g", "spec: {"+spec+"}")})
		if diff := cmp.Diff(want, set.GuardWarnings(subject, template)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", spec, diff)
		}
	}
}
