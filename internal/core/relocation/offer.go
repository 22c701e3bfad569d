package relocation

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
)

// Offer returns a Relocation to advise. It has the wanted name, unless that is invalid or one of the existing ones has it.
func Offer(name string, spec v1alpha1.RelocationSpec, existing []*v1alpha1.Relocation) *v1alpha1.Relocation {
	if len(validation.IsDNS1123Label(name)) > 0 {
		name = "move-pods"
	}
	object := &v1alpha1.Relocation{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Relocation"},
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec,
	}
	for i := 2; slices.ContainsFunc(existing, func(r *v1alpha1.Relocation) bool { return r.Name == object.Name }); i++ {
		object.Name = name + "-" + strconv.Itoa(i)
	}
	return object
}

// CreateCommand is the shell line that creates a Relocation. It never overwrites one.
func CreateCommand(object *v1alpha1.Relocation) string {
	manifest, _ := json.Marshal(object) // Its fields always encode.
	return disruption.ShellLine("echo", string(manifest)) + " | kubectl create -f -"
}

// WaitCommand is the shell line that waits until no pod remains.
func WaitCommand(object *v1alpha1.Relocation) string {
	return disruption.ShellLine("kubectl", "wait", "--for=condition="+v1alpha1.ConditionSettled, "--timeout=1h", "relocation/"+object.Name)
}

// SelectNodes returns a selector that matches the named nodes and no other: their pool's label, or else their host names.
// It is nil if neither does.
func SelectNodes(names []string, nodes []*corev1.Node) *metav1.LabelSelector {
	named, hosts, pool := sets.New(names...), sets.New[string](), ""
	for _, node := range nodes {
		if named.Has(node.Name) {
			hosts.Insert(node.Labels[corev1.LabelHostname])
			pool = cluster.PoolLabel(node)
		}
	}
	exact := func(key string, values sets.Set[string]) bool {
		return !slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
			value, has := node.Labels[key]
			return (has && values.Has(value)) != named.Has(node.Name)
		})
	}
	byPool, value, _ := strings.Cut(pool, "=")
	// One node is named as itself, even if it is all of its pool.
	switch byHost := len(hosts) > 0 && exact(corev1.LabelHostname, hosts); {
	case pool != "" && (len(names) > 1 || !byHost) && exact(byPool, sets.New(value)):
		return &metav1.LabelSelector{MatchLabels: map[string]string{byPool: value}}
	case !byHost:
		return nil
	case len(hosts) == 1:
		return &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelHostname: sets.List(hosts)[0]}}
	default:
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelHostname, Operator: metav1.LabelSelectorOpIn, Values: sets.List(hosts)},
		}}
	}
}
