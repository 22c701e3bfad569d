package report

import (
	"cmp"
	"fmt"
	"slices"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/plugin/query/whatif"
)

func countOf[T any](values []T, counts func(T) bool) (n int) {
	for _, value := range values {
		if counts(value) {
			n++
		}
	}
	return n
}

func only[T any](values []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(values), func(value T) bool { return !keep(value) })
}

// leftByRelocation is true of the stuck pods that have a section of their own.
func leftByRelocation(s whatif.Stuck) bool { return s.Relocation != "" }

// countHarmOfMoves adds what a headline says of moves.
func countHarmOfMoves(moves []whatif.Move, add func(n int, noun, rest string)) {
	down := only(moves, func(m whatif.Move) bool { return m.Has(v1alpha1.AllowDowntime) })
	add(len(groupedBy(down, func(m whatif.Move) cluster.Ref { return m.Workload })), "workload", " down during a move")
	add(countOf(moves, func(m whatif.Move) bool { return m.Has(v1alpha1.AllowLocalData) }), "pod", " losing local data")
	add(countOf(moves, whatif.Move.Unplaced), "moved pod", " not replaced")
}

// harmlessHeadline completes "No harm found".
func harmlessHeadline(o *whatif.Outcome) string {
	waiting := countOf(o.Stuck, func(s whatif.Stuck) bool { return leftByRelocation(s) && !s.GoesWithNode() })
	idle := slices.IndexFunc(o.IdleRelocations, func(r whatif.IdleRelocation) bool { return r.Applied })
	switch {
	case waiting > 0:
		return count(len(o.Moves), "pod") + " moved, " + number(waiting) + " to wait for."
	case len(o.Moves) > 0:
		return count(len(o.Moves), "pod") + " moved."
	case idle >= 0 && o.IdleRelocations[idle].Reason == whatif.Paused:
		return "Relocation " + o.IdleRelocations[idle].Name + " is paused."
	case idle >= 0:
		return "Relocation " + o.IdleRelocations[idle].Name + " has no pod to move."
	default:
		return "nothing is evicted or locked out."
	}
}

// relocated writes what the change has Relocations do.
func (p *outcomePage) relocated(o *whatif.Outcome) {
	p.moves(whatif.Relocated{Moves: o.Moves, Stuck: only(o.Stuck, leftByRelocation)}, "Moved", "Not moved")
	for _, r := range o.IdleRelocations {
		would := fmt.Sprintf("would move %s, and leave %s.", count(len(r.Moves), "pod"),
			number(countOf(r.Stuck, func(s whatif.Stuck) bool { return !s.GoesWithNode() })))
		switch r.Reason {
		case whatif.NothingToMove:
			p.title("Why Relocation "+r.Name+" moves nothing", yellow)
			p.paragraph(bullet(2), plain, r.Message)
		case whatif.Paused:
			p.title("Relocation "+r.Name+" is paused. Unpaused, it "+would, yellow)
		default:
			p.title("Relocation "+r.Name+" is not Ready, so this answer does not count on it", yellow)
			p.paragraph(bullet(2), plain, r.Message)
			p.paragraph(bullet(2), plain, "Once Ready, it "+would)
		}
		if r.Applied || p.full {
			p.moves(r.Relocated, "Would then be moved", "Would then not be moved")
		}
	}
	p.section("No longer moved", yellow, p.pods(o.NoLongerMoved))
}

func (p *outcomePage) moves(all whatif.Relocated, moved, notMoved string) {
	by := func(title string, names []string) string { return title + " by Relocation " + p.names(names) }
	stuck := only(all.Stuck, func(s whatif.Stuck) bool { return !s.GoesWithNode() })
	if acts := only(stuck, func(s whatif.Stuck) bool { return s.Harm }); len(acts) > 0 {
		p.obstacles(by(notMoved, itemsOf(acts, func(s whatif.Stuck) string { return s.Relocation })), red, acts)
	}
	if len(all.Moves) > 0 {
		p.section(by(moved, itemsOf(all.Moves, func(m whatif.Move) string { return m.Relocation })), bold, p.moveItems(all.Moves))
	}
	p.obstacles(notMoved+" yet", yellow, only(stuck, func(s whatif.Stuck) bool { return !s.Harm }))
	if n := len(all.Stuck) - len(stuck); n > 0 {
		p.title("Left with their nodes: "+count(n, "DaemonSet or static pod"), faint)
	}
}

// moveItems puts first the workloads that are harmed, since the list may be cut.
func (p *outcomePage) moveItems(moves []whatif.Move) []outcomeItem {
	groups := groupedBy(moves, func(m whatif.Move) cluster.Ref { return m.Workload })
	slices.SortStableFunc(groups, func(a, b []whatif.Move) int {
		return cmp.Compare(countOf(b, whatif.Move.Harmful), countOf(a, whatif.Move.Harmful))
	})
	methods := map[v1alpha1.MoveMethod]string{v1alpha1.StartFirst: "new pod first", v1alpha1.EvictFirst: "evicted first"}
	costs := map[v1alpha1.RelocationCost]string{
		v1alpha1.AllowDowntime:  "down until the new pod is ready",
		v1alpha1.AllowLocalData: "loses the data in its emptyDir volumes",
		v1alpha1.AllowJobs:      "its work is interrupted",
	}
	return itemsOf(groups, func(group []whatif.Move) outcomeItem {
		item := outcomeItem{ref: group[0].Workload}
		for _, alike := range groupedBy(group, func(m whatif.Move) string { return string(m.Method) + string(m.Replacement) + m.WhyNone }) {
			who := count(len(alike), "pod")
			if p.full {
				who = p.names(itemsOf(alike, func(m whatif.Move) string { return m.Name }))
			}
			line := who + " off " + p.names(itemsOf(alike, func(m whatif.Move) string { return m.Node })) + ", " + methods[alike[0].Method]
			if alike[0].Replacement == whatif.Placed {
				line += ", likely to " + p.names(itemsOf(alike, func(m whatif.Move) string { return m.ReplacementNode }))
			} else {
				line += "; " + p.replacements(itemsOf(alike, func(m whatif.Move) whatif.Eviction { return whatif.Eviction{Successor: m.Successor} }))
			}
			item.lines = append(item.lines, line)
		}
		for _, cost := range []v1alpha1.RelocationCost{v1alpha1.AllowDowntime, v1alpha1.AllowLocalData, v1alpha1.AllowJobs} {
			if slices.ContainsFunc(group, func(m whatif.Move) bool { return m.Has(cost) }) {
				item.lines = append(item.lines, costs[cost]+" (allow: "+string(cost)+")")
			}
		}
		return item
	})
}

// anyway sums up what the standing Relocations do without the change. It is listed only in full.
func (p *outcomePage) anyway(all whatif.Relocated) {
	stuck := countOf(all.Stuck, func(s whatif.Stuck) bool { return !s.GoesWithNode() })
	if len(all.Moves)+stuck == 0 {
		return
	}
	text := fmt.Sprintf("With or without this change, Relocations move %s and leave %s", count(len(all.Moves), "pod"), number(stuck))
	if !p.full {
		p.title(text+"; --full shows them.", faint)
		return
	}
	p.title(text+".", faint)
	p.section("Moved anyway", faint, p.moveItems(all.Moves))
	p.obstacles("Not moved anyway", faint, all.Stuck)
}

func (p *outcomePage) relocationInstead(offer *whatif.RelocationInstead) {
	if offer == nil {
		return
	}
	text := "A Relocation would move " + p.names(itemsOf(offer.Workloads, cluster.Ref.String)) + " with no downtime"
	if len(offer.Stuck) > 0 {
		text += ", but leave " + count(len(offer.Stuck), "pod") + " of " +
			p.names(itemsOf(offer.Stuck, func(s whatif.Stuck) string { return s.Workload.String() }))
	}
	p.title(text+". It needs the chart value relocation.enabled, and stands until you delete it. Run this first:", plain)
	for _, command := range offer.Commands {
		p.commandLine(2, command)
	}
	if slices.ContainsFunc(offer.Stuck, func(s whatif.Stuck) bool { return s.Harm }) {
		p.paragraph(span{}, yellow, "That returns at once, and the Relocation will not settle. Go on only when REMAINING equals STUCK:")
		p.commandLine(2, "kubectl get relocation "+offer.Manifest.Name+" --watch")
	}
}
