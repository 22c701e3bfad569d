package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/plugin/engine"
	"tollgate.dev/tollgate/internal/plugin/query/whatif"
)

// drain writes the verdict on a drain, and the sections that only a drain has.
func (p *outcomePage) drain(o *whatif.Outcome) {
	d := o.Drain
	p.drainHeadline(o)
	now := slices.DeleteFunc(slices.Clone(o.Stuck), func(s whatif.Stuck) bool { return s.Later || leftByRelocation(s) })
	title := "Holds up the drain"
	if d.Ends {
		title = "Never leave their node"
	}
	p.obstacles(title, red, now)
	p.obstacles("Would hold it up next", red, slices.DeleteFunc(slices.Clone(o.Stuck), func(s whatif.Stuck) bool { return !s.Later }))

	p.section("Go down", red, itemsOf(d.Down, func(w whatif.Downtime) outcomeItem {
		until := "and stays down"
		if w.Recovers {
			until = "and is down until a new one is ready"
		}
		item := outcomeItem{w.Ref, []string{"loses its last ready pod on " + w.Node + ", " + until}}
		if w.Outruns != "" {
			item.lines = append(item.lines, "kubectl evicts it before Relocation "+w.Outruns+" can move it; "+
				"a budget with minAvailable: 1 makes the drain wait for the move")
		}
		return item
	}))
	p.section("Nowhere to run once the nodes are empty", red, itemsOf(d.Unplaced, func(u whatif.Unplaced) outcomeItem {
		return outcomeItem{u.Ref, []string{count(u.Pods, "pod") + ": " + u.Reason}}
	}))
	if room := d.MissingRoom; room != nil {
		p.paragraph(span{"  Missing room: ", bold}, plain, missingRoom(room))
	}
	p.section("Go down if a replacement is slow to start: no budget makes the drain wait", yellow,
		itemsOf(d.AtRisk, func(ref cluster.Ref) outcomeItem { return outcomeItem{ref: ref} }))
	p.section("Come back to a drained node, since the cordon does not stop them", yellow, p.pods(d.Returned))
	p.drained(o)
}

func (p *outcomePage) drainHeadline(o *whatif.Outcome) {
	d, nodes := o.Drain, map[engine.DrainState][]string{}
	for _, n := range d.Nodes {
		nodes[n.State] = append(nodes[n.State], n.Name)
	}
	parts := []string{fmt.Sprintf("%s of %s drained", number(len(nodes[engine.Drained])), count(len(d.Nodes), "node"))}
	if d.Ends {
		parts[0] = count(len(d.Nodes), "node") + " drained"
	}
	parts = append(parts, count(len(o.Evicted), "pod")+" evicted")
	add := func(n int, noun, rest string) {
		if n > 0 {
			parts = append(parts, count(n, noun)+rest)
		}
	}
	add(len(o.Moves), "pod", " moved")
	countHarmOfMoves(o.Moves, add)
	fates := map[whatif.Replacement]int{}
	for _, e := range o.Evicted {
		fates[e.Replacement]++
	}
	add(len(d.Down), "workload", " down")
	add(fates[whatif.Pending], "replacement", " with no place")
	add(fates[whatif.None], "pod", " not replaced")
	if d.Ends {
		add(len(o.Stuck)-countOf(o.Stuck, leftByRelocation), "pod", " left Terminating")
	}
	add(countOf(o.Stuck, leftByRelocation), "pod", " not moved")
	add(len(o.Preempted), "pod", " preempted")
	add(len(o.BudgetsBreached), "budget", " breached")
	add(len(o.CannotReturn), "workload", " cannot return")
	add(fates[whatif.Provisionable], "replacement", " waiting for a new node")
	add(len(d.AtRisk), "workload", " at risk")
	add(len(d.Returned), "pod", " back on a drained node")
	switch failed := slices.Concat(nodes[engine.DrainRefused], nodes[engine.DrainFailed]); {
	case len(nodes[engine.DrainHangs]) > 0:
		p.paragraph(span{}, red, "The drain hangs on "+nodes[engine.DrainHangs][0]+".")
	case len(failed) > 0:
		p.paragraph(span{}, red, "The drain fails on "+p.names(failed)+".")
	case o.Harmful():
		p.paragraph(span{}, red, "The drain ends, with harm.")
	case o.Incomplete:
		p.paragraph(span{}, yellow, "Cannot tell whether the drain ends: "+cannotTell)
	default:
		p.paragraph(span{}, green, "The drain ends. No harm found.")
	}
	p.paragraph(span{}, bold, strings.Join(parts, ", ")+".")
	if d.DaemonSetPods > 0 {
		p.paragraph(span{}, faint, "As with --ignore-daemonsets, "+count(d.DaemonSetPods, "DaemonSet pod")+" would stay.")
	}
}

// obstacles writes pods that stay for one reason together, each group with what would free it.
func (p *outcomePage) obstacles(title string, c colour, all []whatif.Stuck) {
	if len(all) == 0 {
		return
	}
	p.title(title, c)
	groups := groupedBy(all, func(s whatif.Stuck) string { return s.Workload.String() + s.Message })
	for _, group := range groups[:p.shown(len(groups))] {
		s := group[0]
		who := p.names(itemsOf(group, func(s whatif.Stuck) string { return s.Name }))
		if !p.full && len(group) > 1 {
			who = count(len(group), "pod")
		}
		p.paragraph(indent(2), plain, s.Workload.String())
		p.paragraph(bullet(4), plain, who+" on "+p.names(itemsOf(group, func(s whatif.Stuck) string { return s.Node }))+": "+s.Message)
		if s.Fix != "" {
			p.paragraph(span{"    Fix: ", green}, plain, s.Fix)
		}
		p.commandLine(6, s.Command)
	}
	p.rest(len(groups))
}

// commandLine is never wrapped, so that it can be pasted.
func (p *outcomePage) commandLine(margin int, command string) {
	if command != "" {
		p.text.WriteString(indent(margin).text + printable(command) + "\n")
	}
}

func missingRoom(room *whatif.MissingRoom) string {
	var amounts []string
	for _, name := range slices.Sorted(maps.Keys(room.Requests)) {
		amounts = append(amounts, new(room.Requests[name]).String()+" "+string(name))
	}
	text := count(room.Pods, "pod")
	if len(amounts) > 0 {
		text = strings.Join(amounts, ", ") + " for " + text
	}
	if room.Nodes > 0 {
		text += "; at least " + count(room.Nodes, "more node") + " the size of " + room.Like
	}
	return text
}

// drained gives a workload whose pods just move one line. It shows no times: those depend on how fast pods stop and start.
func (p *outcomePage) drained(o *whatif.Outcome) {
	var moved, others [][]whatif.Eviction
	for _, group := range groupedBy(o.Evicted, func(e whatif.Eviction) cluster.Ref { return e.Workload }) {
		if slices.ContainsFunc(group, func(e whatif.Eviction) bool { return e.Replacement != whatif.Placed }) {
			others = append(others, group)
		} else {
			moved = append(moved, group)
		}
	}
	p.section("Evicted", red, itemsOf(others, func(group []whatif.Eviction) outcomeItem {
		alike := groupedBy(group, func(e whatif.Eviction) string { return string(e.Replacement) + e.WhyNone })
		return outcomeItem{group[0].Workload, itemsOf(alike, p.replacements)}
	}))
	if len(moved) == 0 {
		return
	}
	if len(o.Moves) > 0 {
		// The headline's "moved" then counts only a Relocation's pods.
		p.title("Evicted by the drain, and replaced", bold)
	} else {
		p.title("Moved", bold)
	}
	p.table(2, itemsOf(moved[:p.shown(len(moved))], func(group []whatif.Eviction) row {
		who := count(len(group), "pod")
		if p.full {
			who = p.names(itemsOf(group, func(e whatif.Eviction) string { return e.Name }))
		}
		nodes := p.names(itemsOf(group, func(e whatif.Eviction) string { return e.ReplacementNode }))
		return row{left: group[0].Workload.String(), right: who + ", likely to " + nodes}
	}))
	p.rest(len(moved))
}

func (p *outcomePage) drainInstead(advice *whatif.DrainInstead) {
	switch {
	case advice == nil:
	case advice.Ends:
		p.paragraph(indent(2), plain, "Only a drain respects budgets, and this one would end. Run it first:")
		p.commandLine(4, advice.Command)
		p.section("This change spares these pods, but that drain would leave them with no replacement that runs", red,
			p.pods(advice.AlsoEvicts))
	default:
		p.obstacles("A drain respects budgets, but here it would not end", red, advice.Stuck)
	}
}

// overruled writes the changes that a cloud or a node's manager does not let stand.
func (p *outcomePage) overruled(all []whatif.Overruled) {
	if len(all) == 0 {
		return
	}
	p.title("Refused or undone, and so left out of this answer", red)
	for _, o := range all[:p.shown(len(all))] {
		verb := " refuses "
		if o.Restored {
			verb = " undoes "
		}
		p.paragraph(bullet(2), plain, o.By+verb+o.Change+" on "+p.names(o.Nodes))
		p.paragraph(span{"    Instead: ", green}, plain, o.Alternative)
	}
	p.rest(len(all))
}
