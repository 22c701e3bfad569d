package schedule

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
)

func drawSelector(t *rapid.T) *metav1.LabelSelector {
	if rapid.IntRange(0, 9).Draw(t, "omitted") == 9 {
		return nil
	}
	selector := &metav1.LabelSelector{MatchLabels: drawLabels(t)}
	for range rapid.IntRange(0, 2).Draw(t, "expressions") {
		r := rapid.SampledFrom([]metav1.LabelSelectorRequirement{
			{Operator: metav1.LabelSelectorOpIn, Values: []string{"a"}},
			{Operator: metav1.LabelSelectorOpIn, Values: []string{"b", "a", "b"}},
			{Operator: metav1.LabelSelectorOpNotIn, Values: []string{"a"}},
			{Operator: metav1.LabelSelectorOpExists},
			{Operator: metav1.LabelSelectorOpDoesNotExist},
		}).Draw(t, "expression")
		r.Key = rapid.SampledFrom([]string{"zone", "app"}).Draw(t, "key")
		selector.MatchExpressions = append(selector.MatchExpressions, r)
	}
	return selector
}

func TestIndexesFindWhatAScanFinds(t *testing.T) {
	namespaces := rapid.SampledFrom([]string{"one", "two"})
	keys := rapid.SliceOfN(rapid.SampledFrom([]string{"zone", "app"}), 0, 1)
	rapid.Check(t, func(t *rapid.T) {
		state := NewState(&cluster.Snapshot{}, taint.Rules{})
		node := state.SetNode(&corev1.Node{})
		for range rapid.IntRange(1, 10).Draw(t, "steps") {
			if len(node.Pods) > 0 && rapid.IntRange(0, 3).Draw(t, "unbind") == 3 {
				state.Unbind(rapid.SampledFrom(node.Pods).Draw(t, "pod"))
			} else {
				term := corev1.PodAffinityTerm{LabelSelector: drawSelector(t), Namespaces: rapid.SliceOfN(namespaces, 0, 1).Draw(t, "in")}
				term.MatchLabelKeys, term.MismatchLabelKeys = keys.Draw(t, "same"), keys.Draw(t, "other")
				anti := &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}
				if len(node.Pods) > 0 && rapid.Bool().Draw(t, "shared") {
					// A dump's pods share equal terms, whatever their labels.
					anti = node.Pods[0].Template.AntiAffinity
				}
				template := &cluster.Template{Labels: drawLabels(t), AntiAffinity: anti}
				state.Bind(&cluster.Pod{Namespace: namespaces.Draw(t, "namespace"), Template: template}, node)
			}

			scope, selector := rapid.SampledFrom([]string{"one", metav1.NamespaceAll}).Draw(t, "scope"), podSelector(drawSelector(t))
			var found []*cluster.Pod
			for pod := range state.selected(scope, selector) {
				found = append(found, pod)
			}
			want := slices.DeleteFunc(slices.Clone(node.Pods), func(pod *cluster.Pod) bool {
				return scope != metav1.NamespaceAll && pod.Namespace != scope || !selector.Matches(labels.Set(pod.Template.Labels))
			})
			if len(found) != len(want) || slices.ContainsFunc(want, func(pod *cluster.Pod) bool { return !slices.Contains(found, pod) }) {
				t.Fatalf("%q in %q selects %d pods, want %d", selector, scope, len(found), len(want))
			}

			namespace, own, holders := namespaces.Draw(t, "candidate"), drawLabels(t), boundPods{}
			for _, term := range state.antiAffinity.mayRepel(namespace, own) {
				for pod, node := range state.antiAffinity.holders[term] {
					holders[pod] = node
					got, want := state.compiled(term, pod.Template.Labels), compileTerm(term.PodAffinityTerm, pod.Template.Labels)
					if got.pods.String() != want.pods.String() {
						t.Fatalf("the term %q is remembered as %q", want.pods, got.pods)
					}
				}
			}
			for _, pod := range node.Pods {
				term := compileTerm(&antiAffinityTerms(pod.Template)[0], pod.Template.Labels)
				if state.reaches(term, pod.Namespace, namespace) && term.pods.Matches(labels.Set(own)) && holders[pod] == nil {
					t.Fatalf("the term %q was not found for the labels %v", term.pods, own)
				}
				delete(holders, pod)
			}
			if len(holders) > 0 {
				t.Fatalf("%d pods that are not bound still hold a term", len(holders))
			}
		}
	})
}
