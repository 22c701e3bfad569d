package cel

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// MatchPods matches operations on the selected pods, outside the exempt namespaces. An omitted selector
// matches everything. Defaults are spelt out, so that the stored object compares equal.
func MatchPods(
	namespaces, pods *metav1.LabelSelector, exempt []string, operations ...admissionv1.OperationType,
) *admissionv1.MatchResources {
	outside := ptr.Deref(namespaces.DeepCopy(), metav1.LabelSelector{})
	outside.MatchExpressions = append(outside.MatchExpressions,
		metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: exempt})
	return &admissionv1.MatchResources{
		MatchPolicy:       new(admissionv1.Equivalent),
		NamespaceSelector: &outside,
		ObjectSelector:    new(ptr.Deref(pods.DeepCopy(), metav1.LabelSelector{})),
		ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: operations,
			Rule: admissionv1.Rule{
				APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"},
				Scope: new(admissionv1.NamespacedScope),
			},
		}}},
	}
}
