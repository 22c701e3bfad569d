package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/query/whatif"
)

// maxDiffLine cuts short an affinity, whose terms multiply.
const maxDiffLine = 300

// placementDiff is what changes for one workload.
type placementDiff struct {
	whatif.PlacementChange
	removed, added, notes []string
}

// placementChanges writes each change once, under its workloads. Shorter stays come first, then the changes that reach most pods.
func (p *outcomePage) placementChanges(changes []whatif.PlacementChange) {
	if len(changes) == 0 {
		return
	}
	type group struct {
		placementDiff
		names      []string
		pods, harm int
	}
	alike := groupedBy(itemsOf(changes, diffOf), func(d placementDiff) string {
		return fmt.Sprintf("%q %q %q", d.removed, d.added, d.notes)
	})
	groups := itemsOf(alike, func(diffs []placementDiff) group {
		g := group{placementDiff: diffs[0], harm: min(len(diffs[0].EvictedSooner), 1)}
		for _, d := range diffs {
			g.names, g.pods = append(g.names, d.String()), g.pods+d.Pods
		}
		return g
	})
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Or(b.harm-a.harm, b.pods-a.pods, len(b.names)-len(a.names)) })
	p.title("Placement of new pods changes for "+count(len(changes), "workload"), bold)
	for _, g := range groups[:p.shown(len(groups))] {
		p.paragraph(indent(2), plain, workloadsAndPods(len(g.names), g.pods)+": "+p.names(g.names))
		p.diffLines("-", red, g.removed)
		p.diffLines("+", green, g.added)
		p.diffLines("!", yellow, g.notes)
	}
	p.rest(len(groups))
}

func (p *outcomePage) diffLines(sign string, c colour, lines []string) {
	lead, shown := span{"    " + sign + " ", c}, p.shown(len(lines))
	for _, line := range lines[:shown] {
		if len(line) > maxDiffLine && !p.full {
			line = fmt.Sprintf("%.*s... (--full shows all)", maxDiffLine, line)
		}
		p.paragraph(lead, c, line)
	}
	if shown < len(lines) {
		p.paragraph(lead, faint, "and "+number(len(lines)-shown)+" more; --full shows all")
	}
}

func workloadsAndPods(workloads, pods int) string {
	return count(workloads, "workload") + " with " + count(pods, "pod")
}

func diffOf(change whatif.PlacementChange) placementDiff {
	before, after := placementLines(change.Before), placementLines(change.After)
	d := placementDiff{
		PlacementChange: change,
		removed:         slices.DeleteFunc(slices.Clone(before), sets.New(after...).Has),
		added:           slices.DeleteFunc(slices.Clone(after), sets.New(before...).Has),
		notes:           itemsOf(change.EvictedSooner, func(e whatif.SoonerEviction) string { return "evicted " + soonerText(e) }),
	}
	if len(d.removed)+len(d.added) == 0 {
		d.notes = append(d.notes, "the same entries in another order, or repeated")
	}
	return d
}

func placementLines(placement whatif.Placement) []string {
	lines := itemsOf(placement.Effective(), func(t corev1.Toleration) string { return "tolerates " + toleration(&t) })
	for _, key := range slices.Sorted(maps.Keys(placement.NodeSelector)) {
		lines = append(lines, "selects "+key+"="+placement.NodeSelector[key])
	}
	if placement.NodeAffinity == nil {
		return lines
	}
	if required := placement.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		lines = append(lines, "requires "+schedule.FormatTerms(required.NodeSelectorTerms))
	}
	for _, term := range placement.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		preference := schedule.FormatTerms([]corev1.NodeSelectorTerm{term.Preference})
		lines = append(lines, fmt.Sprintf("prefers (weight %d) %s", term.Weight, preference))
	}
	return lines
}

func soonerText(e whatif.SoonerEviction) string {
	before, taint := "never", "any other NoExecute taint"
	if e.BeforeSeconds != nil {
		before = fmt.Sprintf("%d s", *e.BeforeSeconds)
	}
	if e.Key != "" {
		taint = (&corev1.Taint{Key: e.Key, Value: e.Value, Effect: corev1.TaintEffectNoExecute}).ToString()
	}
	if e.AfterSeconds == 0 && e.BeforeSeconds != nil {
		return fmt.Sprintf("at once instead of after %s, by %s", before, taint)
	}
	return fmt.Sprintf("after %d s instead of %s, by %s", e.AfterSeconds, before, taint)
}

// soonerHeadline names the shortest of the stays that are cut, or returns "".
func soonerHeadline(changes []whatif.PlacementChange) string {
	harmed := only(changes, whatif.PlacementChange.Harmful)
	if len(harmed) == 0 {
		return ""
	}
	var all []whatif.SoonerEviction
	for _, change := range harmed {
		all = append(all, only(change.EvictedSooner, func(e whatif.SoonerEviction) bool { return e.Harm })...)
	}
	shortest := soonerText(slices.MinFunc(all, func(a, b whatif.SoonerEviction) int { return cmp.Compare(a.AfterSeconds, b.AfterSeconds) }))
	if slices.ContainsFunc(all, func(e whatif.SoonerEviction) bool { return soonerText(e) != shortest }) {
		shortest = "for example " + shortest
	}
	return "a shorter eviction time for the new pods of " + count(len(harmed), "workload") + ": " + shortest + "."
}

// policyNotice is a headline for an applied policy that does not do what its author may expect.
type policyNotice struct{ lead, text string }

func policyNotices(o *whatif.Outcome) []policyNotice {
	// Applying a folder applies its unchanged policies too, which is no news beside what does change.
	somethingChanges := o.Harmful() || len(o.PlacementChanges)+len(o.Rollouts)+len(o.Moves)+len(o.Gates) > 0 ||
		slices.ContainsFunc(o.Policies, func(a whatif.AppliedPolicy) bool { return !a.Unchanged })
	var notices []policyNotice
	for _, a := range o.Policies {
		add := func(lead string, text ...string) {
			notices = append(notices, policyNotice{lead + ": ", "PlacementPolicy " + a.Name + " " + strings.Join(text, " ")})
		}
		switch {
		case a.Unchanged && somethingChanges:
		case a.DryRun && a.WasInForce:
			add("Dry run", "stops applying, as if it were deleted.")
		case a.DryRun:
			add("Dry run", "changes nothing now.")
		case a.Unchanged && (a.NoMatch == nil || a.NoMatch.Undecided):
			add("No change", "is applied already.")
		case a.Undecided():
			add("Cannot tell", "is not known to match a workload.", a.NoMatch.Message)
		case a.NoMatch != nil && o.Incomplete:
			add("No match", "matches no workload that was read.", a.NoMatch.Message)
		case a.NoMatch != nil:
			add("No match", "matches no workload.", a.NoMatch.Message)
		case !a.ChangesPlacement && !a.ChangesEnforcement:
			add("No change", "matches", workloadsAndPods(a.Workloads, a.Pods)+", but changes the placement of no new pod."+mayMatchMore(a))
		}
	}
	return notices
}

func mayMatchMore(a whatif.AppliedPolicy) string {
	if len(a.UndecidedIn) == 0 {
		return ""
	}
	return " It may match more in " + count(len(a.UndecidedIn), "namespace") + " whose labels were not read."
}

func (p *outcomePage) policyNotices(notices []policyNotice) {
	for _, notice := range notices[:p.shown(len(notices))] {
		p.paragraph(span{notice.lead, yellow}, plain, notice.text)
	}
	p.rest(len(notices))
}

// appliedPolicies leaves out those whose count is given elsewhere: in the headline, or with what a dry run would do.
func (p *outcomePage) appliedPolicies(o *whatif.Outcome) {
	policies := only(o.Policies, func(a whatif.AppliedPolicy) bool {
		return a.NoMatch == nil && (a.ChangesPlacement || a.ChangesEnforcement || a.Unchanged && !a.DryRun)
	})
	if len(policies) > 0 {
		p.blank()
	}
	for _, a := range policies[:p.shown(len(policies))] {
		p.paragraph(span{}, plain, "PlacementPolicy "+a.Name+" matches "+workloadsAndPods(a.Workloads, a.Pods)+"."+mayMatchMore(a))
	}
	p.rest(len(policies))
}

// policyGaps names what keeps each applied policy from doing what it says.
func (p *outcomePage) policyGaps(policies []whatif.AppliedPolicy) {
	var conflicts, escapes []outcomeItem
	for _, a := range policies {
		ref := cluster.Ref{Kind: "PlacementPolicy", Name: a.Name}
		// Those of a dry run are given with what it would do.
		if len(a.Conflicts) > 0 && !a.DryRun {
			conflicts = append(conflicts, outcomeItem{ref, itemsOf(a.Conflicts, func(c policy.Conflict) string { return c.Message })})
		}
		if len(a.EscapedBy) > 0 {
			escapes = append(escapes, outcomeItem{ref, []string{p.names(itemsOf(a.EscapedBy, cluster.Ref.String))}})
		}
	}
	p.section("Policies that exclude each other", yellow, conflicts)
	p.section("Enforced, but not for these DaemonSets; that takes confineDaemonSets: true", yellow, escapes)
}
