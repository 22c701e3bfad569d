package relocation

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
)

func TestAnOfferSelectsOnlyItsNodes(t *testing.T) {
	var nodes []*corev1.Node
	for name, labels := range map[string]map[string]string{
		"a": {"pool": "old", corev1.LabelHostname: "host-a"}, "b": {"pool": "old", corev1.LabelHostname: "host-b"},
		"c": {"pool": "new", corev1.LabelHostname: "host-c"}, "d": {"pool": "new"},
	} {
		nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	}
	for want, names := range map[string][]string{
		"pool=old": {"a", "b"}, "kubernetes.io/hostname=host-a": {"a"}, "kubernetes.io/hostname in (host-a,host-c)": {"a", "c"},
		"<none>": {"d"},
	} {
		if got := metav1.FormatLabelSelector(SelectNodes(names, nodes)); got != want {
			t.Errorf("%v: got %s, want %s", names, got, want)
		}
	}
}

func TestAnOfferHasAFreeNameAndIsQuoted(t *testing.T) {
	spec := v1alpha1.RelocationSpec{When: v1alpha1.RelocationCauses{Taints: []v1alpha1.GuardedTaint{{Key: "it's"}}}}
	got := CreateCommand(Offer("$(no)", spec, []*v1alpha1.Relocation{Offer("move-pods", spec, nil)}))
	const want = `echo '{"kind":"Relocation","apiVersion":"tollgate.dev/v1alpha1","metadata":{"name":"move-pods-2"},` +
		`"spec":{"when":{"taints":[{"key":"it'\''s"}]}}}' | kubectl create -f -`
	if got != want {
		t.Errorf("got %s", got)
	}
}
