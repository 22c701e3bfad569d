package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
)

func (w *world) closedPolicies() (specs []v1alpha1.PlacementPolicySpec) {
	for i := range 10 {
		spec := w.policy()
		spec.NodeSelector, spec.Enforce, spec.FailClosed, spec.DryRun = w.labels(nil, 45), i != 0, i > 2, i == 3
		spec.ConfineDaemonSets = spec.Enforce && w.chance(60)
		specs = append(specs, spec)
	}
	return specs
}

// overflowingPolicies multiply a pod's terms by 16, 16 and 2, so the last is skipped where both others match.
func overflowingPolicies(namespace string) (specs []v1alpha1.PlacementPolicySpec) {
	for i, count := range []int{16, 16, 2} {
		spec := v1alpha1.PlacementPolicySpec{NamespaceSelector: selectNamespace(namespace), Priority: int32(-i), Enforce: true, FailClosed: i > 0}
		var terms []corev1.NodeSelectorTerm
		for j := range count {
			terms = append(terms, labelExists(fmt.Sprint("k", i, "-", j)))
		}
		if spec.NodeAffinity = requiredAffinity(terms...); i == 0 {
			spec.PodSelector = selectApp("overflows")
		}
		specs = append(specs, spec)
	}
	return specs
}

// largestPolicy has all the keys, terms and requirements that the CRD allows. If long, its first term is longer than
// an expression may be.
func largestPolicy(namespace string, long bool) v1alpha1.PlacementPolicySpec {
	spec := v1alpha1.PlacementPolicySpec{
		NamespaceSelector: selectNamespace(namespace), PodSelector: selectApp(fmt.Sprint("long-", long)),
		NodeSelector: map[string]string{}, Enforce: true, FailClosed: true,
	}
	for i := range cluster.MaxSelectorKeys {
		name := fmt.Sprintf("%063d", i)
		spec.NodeSelector[strings.Repeat("a.", 126)+"a/"+name] = name
	}
	terms := make([]corev1.NodeSelectorTerm, policy.MaxTerms)
	for i := range terms {
		for j := range policy.MaxTermRequirements {
			values := []string{fmt.Sprint(i, "-", j)}
			terms[i].MatchFields = append(terms[i].MatchFields,
				corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: values})
			for long && i == 0 && len(values) < cluster.MaxValues {
				values = append(slices.Clip(values), fmt.Sprintf("%063d", len(values)))
			}
			terms[i].MatchExpressions = append(terms[i].MatchExpressions,
				corev1.NodeSelectorRequirement{Key: fmt.Sprint("k", j), Operator: corev1.NodeSelectorOpIn, Values: values})
		}
	}
	spec.NodeAffinity = requiredAffinity(terms...)
	return spec
}

// largestPods are at the limits of what is judged, in the shapes that cost most, and one is past them.
func largestPods(namespace string, spec v1alpha1.PlacementPolicySpec) (pods []*corev1.Pod) {
	last := spec.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[policy.MaxTerms-1]
	const each = policy.MaxJudgedRequirements / policy.MaxJudgedTerms
	wide := corev1.NodeSelectorTerm{MatchExpressions: slices.Repeat(last.MatchExpressions[:1], each)}
	for _, terms := range [][]corev1.NodeSelectorTerm{
		slices.Repeat([]corev1.NodeSelectorTerm{last}, policy.MaxJudgedRequirements/(2*policy.MaxTermRequirements)),
		slices.Repeat([]corev1.NodeSelectorTerm{wide}, policy.MaxJudgedTerms),
		slices.Repeat([]corev1.NodeSelectorTerm{labelExists("k")}, policy.MaxJudgedTerms+1),
	} {
		pods = append(pods, newPod(namespace, "long-false", withNodeSelector(spec.NodeSelector), withRequiredTerms(terms...)))
	}
	return pods
}

// spoil takes from a placed pod, or changes, one thing that a policy may ask for.
func (w *world) spoil(placed *corev1.Pod) *corev1.Pod {
	pod := placed.DeepCopy()
	keys := slices.Sorted(maps.Keys(pod.Spec.NodeSelector))
	switch a := pod.Spec.Affinity; {
	case a != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil && w.chance(50):
		required := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		term := &required.NodeSelectorTerms[w.IntN(len(required.NodeSelectorTerms))]
		oneOf(w,
			func() { *term = corev1.NodeSelectorTerm{} },
			func() { *term = w.term() },
			func() { term.MatchFields = nil },
			func() { term.MatchExpressions = term.MatchExpressions[:len(term.MatchExpressions)/2] },
			func() { pod.Spec.Affinity = nil })()
	case len(keys) == 0 || w.chance(25):
		pod.Labels = w.labels(pod.Labels, 50)
	case w.chance(75):
		pod.Spec.NodeSelector[oneOf(w, keys...)] = oneOf(w, randomLabelValues...)
	default:
		delete(pod.Spec.NodeSelector, oneOf(w, keys...))
	}
	return pod
}

func daemonSetLike(pod *corev1.Pod) *appsv1.DaemonSet {
	return newDaemonSet(pod.Namespace, pod.Name, func(template *corev1.PodTemplateSpec) {
		template.Labels, template.Spec = maps.Clone(pod.Labels), *pod.Spec.DeepCopy()
	})
}

func TestFailClosedRefusesNothingPlacedAndEqualsTheAPIServer(t *testing.T) {
	w, seen := newWorld(t, 1700), sample{}
	for range 3 {
		w.namespaces = append(w.namespaces, createNamespace(t, metav1.ObjectMeta{Labels: w.labels(map[string]string{worldLabel: w.name}, 60)}))
	}
	overflows, large := newNamespace(t), newNamespace(t)
	namespaces := map[string]*cluster.Namespace{}
	for _, name := range append([]string{overflows, large}, w.namespaces...) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		must(t, refresh(namespace))
		namespaces[name] = cluster.NewNamespace(&namespace.ObjectMeta)
	}
	largest := largestPolicy(large, false)
	var policies []*v1alpha1.PlacementPolicy
	for i, spec := range append(slices.Concat(w.closedPolicies(), overflowingPolicies(overflows)), largest, largestPolicy(large, true)) {
		name := metav1.ObjectMeta{Name: fmt.Sprint(w.name, "-", i)}
		policies = append(policies, create(t, &v1alpha1.PlacementPolicy{ObjectMeta: name, Spec: spec}))
	}
	for _, p := range policies {
		waitPolicyReady(t, p.Name)
	}
	waitAdmissionPolicies(t)

	written := []*corev1.Pod{
		newPod(overflows, "overflows"), newPod(overflows, "fits"), newPod(large, "long-true"), newPod(large, "long-false"),
	}
	for i := range 60 {
		pod := newPod(oneOf(w, w.namespaces...), fmt.Sprint("pod-", i), withNodeSelector(w.labels(nil, 25)))
		pod.Labels = w.labels(pod.Labels, 60)
		if w.annotate(&pod.ObjectMeta, 25); w.chance(35) {
			pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: w.nodeAffinity()}
		}
		written = append(written, pod)
	}
	asked, templates := largestPods(large, largest), []*corev1.Pod{}
	for i, pod := range written {
		// This fails the test if a pod is refused while Tollgate is up.
		admitted, _ := dryRun(t, pod)
		placed := pod.DeepCopy()
		placed.Spec.NodeSelector, placed.Spec.Affinity = admitted.Spec.NodeSelector, admitted.Spec.Affinity
		asked = append(asked, pod, placed, w.spoil(placed), w.spoil(placed))
		if i%2 == 0 && slices.Contains(w.namespaces, pod.Namespace) {
			confined, _ := dryRun(t, daemonSetLike(pod))
			placed = pod.DeepCopy()
			placed.Spec.NodeSelector, placed.Spec.Affinity = confined.Spec.Template.Spec.NodeSelector, confined.Spec.Template.Spec.Affinity
			templates = append(templates, pod, placed, w.spoil(placed))
		}
	}

	killController(t)
	set := policy.NewSet(policies, clusterSettings())
	for n, pod := range slices.Concat(asked, templates) {
		object, judge := client.Object(pod.DeepCopy()), set.Refusals
		if n >= len(asked) {
			object, judge = daemonSetLike(pod), set.DaemonSetRefusals
		}
		refusals := judge(policy.Subject{Namespace: namespaces[pod.Namespace], Template: cluster.NewTemplate(&pod.ObjectMeta, &pod.Spec)})
		err := env.client.Create(t.Context(), object, client.DryRunAll)
		i := slices.IndexFunc(refusals, func(r policy.Refusal) bool { return err != nil && strings.HasSuffix(err.Error(), r.Message) })
		switch {
		case err == nil && len(refusals) == 0:
			seen["admitted"]++
		case i < 0:
			t.Fatalf("the API server answered %.900v, want one of %q, for\n%.3000s", err, refusals, asYAML(t, object))
		}
		for _, cause := range []string{"node selector", "its node affinity", "cannot check", "this DaemonSet"} {
			if i >= 0 && strings.Contains(refusals[i].Message, cause) {
				seen[cause]++
			}
		}
	}
	seen.wantEach(t, "admitted", "node selector", "its node affinity", "cannot check", "this DaemonSet")

	// Policies that were deleted while Tollgate was down are lifted too.
	for _, p := range policies {
		remove(t, p)
	}
	restartController(t)
	for _, p := range policies {
		rule, binding := generatedForPolicy(p.Name)
		for _, object := range []client.Object{rule, binding} {
			if refresh(object) == nil {
				waitGone(t, object)
			}
		}
	}
	eventually(t, "a pod to pass unplaced", func() error {
		return env.client.Create(t.Context(), newPod(overflows, "fits"), client.DryRunAll)
	})
}
