package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/plugin/query/whatif"
)

func requiringNodeLabel(key string, values ...string) *corev1.NodeAffinity {
	return &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}},
		}},
	}}
}

func policyManifestOf(t *testing.T, name string, spec v1alpha1.PlacementPolicySpec) string {
	t.Helper()
	data, err := json.Marshal(v1alpha1.PlacementPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "PlacementPolicy"},
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec,
	})
	must(t, err)
	return string(data)
}

func TestPlacementChangesAreWhatTheAPIServerGivesAPod(t *testing.T) {
	namespace, name := newNamespace(t), uniqueName("previewed")
	addNodes(t, newNode(name, withNodeLabel("previewed", "a"), withNodeLabel("disk", "ssd")))
	own := withTolerations(corev1.Toleration{Key: "own", Operator: corev1.TolerationOpExists})
	create(t, newDeployment(namespace, "web", 0, own))
	admitted := func() whatif.Placement {
		pod, _ := dryRun(t, newPod(namespace, "web", own))
		placement := whatif.Placement{Tolerations: pod.Spec.Tolerations, NodeSelector: pod.Spec.NodeSelector}
		if pod.Spec.Affinity != nil {
			placement.NodeAffinity = pod.Spec.Affinity.NodeAffinity
		}
		return placement
	}
	// step previews a policy, applies it, and holds the one against the other.
	step := func(spec v1alpha1.PlacementPolicySpec, code int) whatif.Outcome {
		t.Helper()
		var answer whatif.Outcome
		preview := tollgate(t, policyManifestOf(t, name, spec), "what-if", "apply", "-", "-o", "json")
		must(t, json.Unmarshal([]byte(preview.wantCode(t, code)), &answer))
		before := admitted()
		applyPolicy(t, name, spec)
		var want, got [][2]whatif.Placement
		if after := admitted(); !cmp.Equal(before, after) {
			want = append(want, [2]whatif.Placement{before, after})
		}
		for _, change := range answer.PlacementChanges {
			got = append(got, [2]whatif.Placement{change.Before, change.After})
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("before and after (-API server +what-if):\n%s", diff)
		}
		return answer
	}
	spec := v1alpha1.PlacementPolicySpec{
		DryRun: true, NamespaceSelector: selectNamespace(namespace),
		NodeSelector: map[string]string{"disk": "ssd"}, NodeAffinity: requiringNodeLabel("previewed", "a", "b"),
		Tolerations: []corev1.Toleration{{
			Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute,
			TolerationSeconds: new(int64(1)),
		}},
	}
	tried := step(spec, 0)
	spec.DryRun = false
	inForce := step(spec, 1)
	if len(tried.PlacementChanges) != 0 || len(inForce.PlacementChanges) != 1 || tried.OnceInForce == nil {
		t.Fatalf("the dry run changes %v, and the policy in force %v", tried.PlacementChanges, inForce.PlacementChanges)
	}
	if diff := cmp.Diff(inForce.PlacementChanges, tried.OnceInForce.PlacementChanges); diff != "" {
		t.Errorf("the dry run's forecast (-in force +forecast):\n%s", diff)
	}
	spec.DryRun = true
	if undone := step(spec, 0); len(undone.PlacementChanges) != 1 {
		t.Errorf("turning dryRun on changes %v", undone.PlacementChanges)
	}
}

func TestPoliciesThatExcludeEachOtherDrawAWarning(t *testing.T) {
	here, stored, applied := selectNamespace(uniqueName("shared")), uniqueName("stored"), uniqueName("applied")
	applyPolicy(t, stored, v1alpha1.PlacementPolicySpec{NamespaceSelector: here, NodeAffinity: requiringNodeLabel("pool", "a")})
	t.Cleanup(func() { removePolicy(t, applied) })
	// The first creates the policy, and the others change it.
	for _, test := range []struct {
		spec  v1alpha1.PlacementPolicySpec
		warns bool
	}{
		{v1alpha1.PlacementPolicySpec{NamespaceSelector: here, NodeAffinity: requiringNodeLabel("pool", "b")}, true},
		{v1alpha1.PlacementPolicySpec{NamespaceSelector: here, NodeAffinity: requiringNodeLabel("pool", "a", "b")}, false},
		{v1alpha1.PlacementPolicySpec{NamespaceSelector: here, NodeSelector: map[string]string{"pool": "b"}}, true},
		{v1alpha1.PlacementPolicySpec{NamespaceSelector: selectNamespace("elsewhere"), NodeSelector: map[string]string{"pool": "b"}}, false},
	} {
		manifest := policyManifestOf(t, applied, test.spec)
		result := kubectl(t, manifest, "apply", "-f", "-")
		result.wantCode(t, 0)
		if strings.Contains(result.stderr, "Warning: no node can meet both this policy and policy "+stored+" on pool,") != test.warns {
			t.Errorf("%s: want a warning: %t, got %q", manifest, test.warns, result.stderr)
		}
	}
}
