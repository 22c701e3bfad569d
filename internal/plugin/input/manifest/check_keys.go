package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/taint"
)

var (
	placementAnnotations = []string{v1alpha1.TolerationsAnnotation, v1alpha1.NodeSelectorAnnotation, v1alpha1.NodeAffinityAnnotation}
	// otherAnnotations are Tollgate's records, or may stand anywhere.
	otherAnnotations = []string{
		v1alpha1.LintIgnoreAnnotation, v1alpha1.AppliedAnnotation, v1alpha1.WildcardsAnnotation, v1alpha1.ConfinedAnnotation,
		v1alpha1.InjectedAnnotation, v1alpha1.TouchAnnotation, v1alpha1.RelocatingAnnotation, v1alpha1.BackOffAnnotation,
	}
	// podKeys are the label and the annotations that act on pods.
	podKeys = append([]string{v1alpha1.IgnoreLabel}, placementAnnotations...)
)

// sectionOf says where one of podKeys belongs.
func sectionOf(key string) string {
	if key == v1alpha1.IgnoreLabel {
		return "labels"
	}
	return "annotations"
}

func entriesOf(meta metav1.Object, section string) map[string]string {
	if section == "labels" {
		return meta.GetLabels()
	}
	return meta.GetAnnotations()
}

// checkKeys finds the tollgate.dev keys of a namespace or pod template that have no effect.
func (c *checker) checkKeys(metadata jsontext.Pointer, meta metav1.Object) {
	for _, section := range []string{"labels", "annotations"} {
		entries := entriesOf(meta, section)
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			isOwn := strings.HasPrefix(strings.ToLower(key), v1alpha1.GroupVersion.Group+"/")
			switch at := metadata.AppendToken(section).AppendToken(key); {
			case !isOwn, section == "annotations" && slices.Contains(otherAnnotations, key):
			case !slices.Contains(podKeys, key):
				remedy := cmp.Or(suggest(key, podKeys...), "the keys are "+strings.Join(podKeys, ", "))
				c.report(UnknownKey, at, "unknown key, which has no effect", remedy)
			case section != sectionOf(key):
				c.report(MisplacedKey, at, noEffectHere, "move it to the "+sectionOf(key))
			case section == "annotations" && entries[key] == "" && c.valueAt(at).Kind() == 'n':
				c.report(UnquotedNull, at, "has no effect: YAML reads an unquoted NULL as empty",
					"put it in quotes, or remove it")
				c.findings[len(c.findings)-1].Detail.Fix = key + `: "` + v1alpha1.Null + `"`
			}
		}
	}
}

// checkOuterKeys finds the keys that stand on a workload and so never reach its pods.
func (c *checker) checkOuterKeys(outerAt jsontext.Pointer, outer metav1.Object, podAt jsontext.Pointer, pod metav1.Object) {
	for _, key := range podKeys {
		section := sectionOf(key)
		// Charts often put one set of labels and annotations on both.
		if value, ok := entriesOf(outer, section)[key]; ok && value != entriesOf(pod, section)[key] {
			c.report(MisplacedKey, outerAt.AppendToken(section).AppendToken(key), noEffectHere, c.moveTo(podAt, section))
		}
	}
}

// checkPatterns finds wildcards that Tollgate does not offer. The decision warns of an annotation's other mistakes.
func (c *checker) checkPatterns(metadata jsontext.Pointer, meta metav1.Object) {
	for _, m := range policy.CheckAnnotations(policy.Source{}, meta.GetAnnotations(), c.rules) {
		if m.Key == v1alpha1.TolerationsAnnotation && taint.IsPatternError(m.Err) {
			c.report(InvalidPattern, (metadata + "/annotations").AppendToken(m.Key), m.Err.Error(), "")
		}
	}
}
