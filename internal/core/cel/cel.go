// Package cel writes the expressions of the admission policies that Tollgate generates. They use only the CEL
// of Kubernetes 1.30.
package cel

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// Quote is the only way by which a user's text gets into an expression. Go's escapes are CEL's too.
func Quote(text string) string { return strconv.QuoteToASCII(text) }

// List is a list of texts.
func List(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = Quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// All is true if each part is.
func All(parts ...string) string { return join(parts, " && ", "true") }

// Any is true if one of the parts is.
func Any(parts ...string) string { return join(parts, " || ", "false") }

// Not negates an expression.
func Not(part string) string { return "!(" + part + ")" }

func join(parts []string, operator, empty string) string {
	if len(parts) == 0 {
		return empty
	}
	return "(" + strings.Join(parts, operator) + ")"
}

// Selector returns the conditions on a map of labels that together are the selector.
func Selector(selector labels.Selector, set string) []string {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return []string{"false"}
	}
	var parts []string
	for _, r := range requirements {
		part := Quote(r.Key()) + " in " + set
		if values := r.Values().List(); len(values) > 0 {
			part = All(part, fmt.Sprintf("%s[%s] in %s", set, Quote(r.Key()), List(values)))
		}
		if r.Operator() == selection.NotIn || r.Operator() == selection.DoesNotExist {
			part = Not(part)
		}
		parts = append(parts, part)
	}
	return parts
}

// IsDaemonPod is true of a pod that the DaemonSet controller itself writes. Anyone can write the owner reference.
func IsDaemonPod() string {
	return All(
		"request.userInfo.username in "+List(cluster.DaemonSetControllers()),
		"object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet' && o.?controller.orValue(false))",
	)
}

// IsMirrorPod is true of a mirror pod that a kubelet writes. Anyone can write the annotation.
func IsMirrorPod() string {
	return All(
		Quote(corev1.MirrorPodAnnotationKey)+" in object.metadata.?annotations.orValue({})",
		"request.userInfo.username.startsWith("+Quote(cluster.KubeletPrefix)+")",
		Quote(cluster.KubeletGroup)+" in request.userInfo.?groups.orValue([])",
	)
}
