// Package disruption knows what a pod's budgets allow.
//
// Like all of internal/core it is pure: no client, clock, file or log.
package disruption

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// ReplacePods is the advice for replacing some of a workload's pods. It never takes more of them away at
// once than a disruption budget allows, nor all of several.
func ReplacePods(snapshot *cluster.Snapshot, w *cluster.Workload, pods []*cluster.Pod) (remedy, command string) {
	budgets := budgetsOver(snapshot, w)
	remedy = "to replace it"
	if len(pods) > 1 {
		remedy = "to replace them"
	}
	if restartsSafely(w, budgets) {
		return remedy, ShellLine("kubectl", "rollout", "restart", "-n", w.Namespace, strings.ToLower(w.Kind)+"/"+w.Name)
	}
	if w.Kind == cluster.KindPod {
		remedy = "nothing replaces a bare pod, so apply its manifest again after"
	} else if len(pods) > 1 {
		remedy = "replace one, wait until its successor is Ready, and ask again for the next"
	}
	// One that is not Ready costs nothing.
	first := pods[max(slices.IndexFunc(pods, func(pod *cluster.Pod) bool { return !pod.Ready }), 0)]
	// Files may just lack the budget.
	if len(budgets) > 0 || !snapshot.Live || snapshot.Lacks(w.Namespace, "poddisruptionbudgets") {
		return remedy, EvictionCommand(first)
	}
	// kubectl 1.30 can take a replacement of the same name for the old pod, and wait for ever.
	command = ShellLine("kubectl", "delete", "pod", "-n", w.Namespace, first.Name)
	if w.Kind != cluster.KindPod {
		command += " --wait=false"
	}
	return remedy, command
}

// coveringBudget is a budget over some of a workload's pods.
type coveringBudget struct {
	*cluster.Budget
	// exact is set when it covers all of them, and no other.
	exact bool
}

func budgetsOver(snapshot *cluster.Snapshot, w *cluster.Workload) []coveringBudget {
	var found []coveringBudget
	for _, budget := range snapshot.Budgets {
		if budget.Namespace != w.Namespace {
			continue
		}
		if covers, err := Covers(budget); err == nil && slices.ContainsFunc(w.Pods, covers) {
			differs := func(pod *cluster.Pod) bool {
				return pod.Namespace == w.Namespace && covers(pod) != slices.Contains(w.Pods, pod)
			}
			found = append(found, coveringBudget{budget, !slices.ContainsFunc(snapshot.Pods, differs)})
		}
	}
	return found
}

// restartsSafely reports whether kubectl rollout restart replaces every pod, and at a pace that the budgets
// allow. A rollout asks none of them.
func restartsSafely(w *cluster.Workload, budgets []coveringBudget) bool {
	rolls := w.Kind == cluster.KindDeployment || w.Kind == cluster.KindStatefulSet || w.Kind == cluster.KindDaemonSet
	if update := w.Update; !rolls || update.Strategy == cluster.OnDelete || update.Partition > 0 || update.Paused {
		return false
	}
	desired := int(w.Replicas)
	if w.Kind == cluster.KindDaemonSet {
		desired = len(w.Pods)
	}
	_, unavailable, err := w.Limits(desired)
	if w.Update.Strategy == cluster.Recreate {
		unavailable = desired
	}
	if err != nil || desired > 1 && unavailable >= desired {
		return false
	}
	return !slices.ContainsFunc(budgets, func(budget coveringBudget) bool {
		required, err := budget.Required(desired)
		// The strategy of a controller that was not read is not known.
		return w.Inferred || unavailable > 0 && (err != nil || !budget.exact || desired-unavailable < required)
	})
}

// EvictionCommand asks the Eviction API, which refuses while a budget is used up. kubectl has no verb for one pod.
func EvictionCommand(pod *cluster.Pod) string {
	name, _ := json.Marshal(pod.Name) // A string always encodes.
	body := fmt.Sprintf(`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":%s}}`, name)
	path := fmt.Sprintf("/api/v1/namespaces/%s/pods/%s/eviction", url.PathEscape(pod.Namespace), url.PathEscape(pod.Name))
	return ShellLine("echo", body) + " | " + ShellLine("kubectl", "create", "--raw", path, "-f", "-")
}

// plainWord is one that a shell leaves alone. zsh expands a leading "=".
var plainWord = regexp.MustCompile(`^[\w./-][\w./=:-]*$`)

// ShellLine quotes the words that need it. Names in files have been through no API server.
func ShellLine(words ...string) string {
	words = slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
