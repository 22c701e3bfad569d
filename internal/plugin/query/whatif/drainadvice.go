package whatif

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// DrainInstead is what a drain would do in place of a change that breaches a budget.
type DrainInstead struct {
	// Ends is true if a drain of the same nodes would end.
	Ends bool `json:"ends"`
	// Command is the command for that drain, if it ends.
	Command string `json:"command,omitempty"`
	// Stuck has the pods that keep it from ending, if it does not.
	Stuck []Stuck `json:"stuck"`
	// AlsoEvicts has the pods that only the drain would evict, and that get no new place.
	AlsoEvicts []Pod `json:"alsoEvicts,omitempty"`
}

// tryDrainInstead drains the nodes whose new taint or deletion breaches a budget. No drain helps against any other cause.
func (c *comparison) tryDrainInstead() {
	if len(c.outcome.BudgetsBreached) == 0 || c.script != nil {
		return
	}
	emptied := map[string]bool{}
	for _, l := range c.losses {
		if l.cause == engine.ByNodeDeletion || l.cause == engine.ByTaint && !l.pod.Host.Dead() {
			emptied[l.Node] = true
		}
	}
	if len(emptied) == 0 {
		return
	}
	// The other nodes that the change closes would take no replacement either.
	for _, was := range c.before.Nodes {
		now := c.model.State.Node(was.Name)
		if now == nil || c.changed[was.Name] && slices.ContainsFunc(now.Spec.Taints, func(t corev1.Taint) bool {
			return t.Effect == corev1.TaintEffectNoExecute && !engine.HasTaint(was, t)
		}) {
			emptied[was.Name] = true
		}
	}
	names := slices.Sorted(maps.Keys(emptied))
	c.adviseRelocation(names)
	options := engine.DrainOptions{IgnoreDaemonSets: true, Force: true, DeleteEmptyDirData: true, PressOn: true}
	r, played, err := c.rehearseDrain(c.before.Cordon(names, true), names, options)
	if err != nil {
		c.note(gap.Unmodelled("whether a drain would end: %v", err))
		return
	}
	advice := &DrainInstead{Ends: played.Ends(), Stuck: r.stuckIn(played)}
	if c.outcome.DrainInstead = advice; !advice.Ends {
		return
	}
	lost := map[Pod]bool{}
	for _, l := range c.losses {
		lost[l.Pod] = true
	}
	for _, l := range r.losses {
		if fate := placeOf(lastSuccessor(l.pod)); !lost[l.Pod] && (fate == Pending || fate == None) {
			advice.AlsoEvicts = append(advice.AlsoEvicts, l.Pod)
		}
	}
	words := slices.Concat([]string{"kubectl", "drain"}, choosing(names, c.before.Nodes), []string{"--ignore-daemonsets"})
	if slices.ContainsFunc(r.losses, func(l *loss) bool { return l.cause == engine.ByRequest && l.pod.Template.EmptyDir }) {
		words = append(words, "--delete-emptydir-data")
	}
	if slices.ContainsFunc(r.losses, func(l *loss) bool { return l.cause == engine.ByRequest && l.Workload.Kind == cluster.KindPod }) {
		words = append(words, "--force")
	}
	advice.Command = disruption.ShellLine(words...)
}

// choosing returns kubectl's arguments for some nodes, sorted by name: a selector if they are a whole pool.
func choosing(names []string, nodes []*corev1.Node) []string {
	pools := map[string][]string{}
	for _, node := range nodes {
		if label := cluster.PoolLabel(node); label != "" {
			pools[label] = append(pools[label], node.Name)
		}
	}
	for label, members := range pools {
		key, value, _ := strings.Cut(label, "=")
		// A node of another pool may have the label too.
		stranger := func(node *corev1.Node) bool { return node.Labels[key] == value && cluster.PoolLabel(node) != label }
		if len(names) > 1 && slices.Equal(members, names) && !slices.ContainsFunc(nodes, stranger) {
			return []string{"-l", label}
		}
	}
	return names
}
