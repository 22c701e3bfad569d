package triage

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// blameSelector is for a pod that selects no node.
func (t *triage) blameSelector(b batch, d *diagnosis.Diagnosis) finding {
	selector := labels.Set(d.Question.Check.Template.NodeSelector)
	keys := slices.Sorted(maps.Keys(selector))
	i := slices.IndexFunc(keys, func(key string) bool { return !t.labelValues[key][selector[key]] && !poolsMayGive(d, key) })
	if i < 0 {
		message := "no node has all of the labels " + selector.String()
		if hasReason(d, schedule.ReasonNodeAffinity) {
			message = "no node meets both the pod's affinity and its nodeSelector " + selector.String()
		}
		return found(schedule.ReasonNodeSelector, message, message,
			look("Add such a node, or ask for less", "get", "nodes", "--label-columns="+strings.Join(keys, ",")))
	}
	key, value := keys[i], selector[keys[i]]
	r := look("Add such a node, or correct the nodeSelector to one of these", "get", "nodes", "--label-columns="+key)
	if len(t.labelValues[key]) == 0 {
		r = look("Add or label such a node, or correct the nodeSelector", "get", "nodes", "--show-labels")
	}
	if meant := meantValue(value, t.labelValues[key]); meant != "" && b.Template.NodeSelector[key] == value {
		corrected := map[string]string{key: meant}
		r = t.tryTemplate(b, r, "If "+meant+" was meant, correct the nodeSelector", specPatch{NodeSelector: corrected},
			func(changed *cluster.Template) { changed.NodeSelector = labels.Merge(changed.NodeSelector, corrected) })
	}
	return found(schedule.ReasonNodeSelector, key+"="+value, fmt.Sprintf("no node has the label %s=%s", key, value), r)
}

// labelValues returns the values that the nodes have for each label.
func labelValues(nodes []*corev1.Node) map[string]map[string]bool {
	values := map[string]map[string]bool{}
	for _, node := range nodes {
		for key, value := range node.Labels {
			if values[key] == nil {
				values[key] = map[string]bool{}
			}
			values[key][value] = true
		}
	}
	return values
}

func hasReason(d *diagnosis.Diagnosis, kind schedule.ReasonType) bool {
	return slices.ContainsFunc(d.NodeGroups, func(g schedule.NodeGroup) bool {
		return slices.ContainsFunc(g.Reasons, func(r schedule.Reason) bool { return r.Type == kind })
	})
}

// poolsMayGive reports whether some NodePool's nodes can have the value that the pod selects for a label.
func poolsMayGive(d *diagnosis.Diagnosis, key string) bool {
	return slices.ContainsFunc(d.NodeGroups, func(g schedule.NodeGroup) bool {
		return g.Pool != nil && !slices.ContainsFunc(g.Reasons, func(r schedule.Reason) bool { return r.Label == key })
	})
}

// meantValue returns the one value of which another is a misspelling, or "".
func meantValue(value string, values map[string]bool) string {
	near := slices.DeleteFunc(slices.Collect(maps.Keys(values)), func(has string) bool { return !isMisspelling(value, has) })
	if len(near) != 1 {
		return ""
	}
	return near[0]
}

// isMisspelling allows another case, one letter too many or too few, and two letters swapped. A letter in the place of
// another makes a sibling, as in gpu and cpu or in the names of zones, and so do digits and sizes such as xlarge.
func isMisspelling(value, of string) bool {
	a, b := strings.ToLower(value), strings.ToLower(of)
	if a == b {
		return true
	}
	const shortest = 5
	if len(b) < shortest || strings.ContainsFunc(a+b, unicode.IsDigit) {
		return false
	}
	switch levenshtein.ComputeDistance(a, b) {
	case 1:
		return len(a) != len(b) && a[0] == b[0]
	case 2:
		return slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
	default:
		return false
	}
}
