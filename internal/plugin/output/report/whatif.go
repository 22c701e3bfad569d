package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/plugin/query/whatif"
)

// maxOutcomeItems is how many workloads a section of a what-if shows.
const maxOutcomeItems = 10

type outcomePage struct {
	page
	full bool
}

// outcomeItem is a workload or a budget, and what there is to say of it.
type outcomeItem struct {
	ref   cluster.Ref
	lines []string
}

// WriteOutcome writes the answer of what-if for people. Unless full is set, long lists are cut short.
func WriteOutcome(out io.Writer, o *whatif.Outcome, style Style, full bool) error {
	p := &outcomePage{page: page{Style: style}, full: full}
	if o.Failure != nil {
		p.failure(o)
	} else {
		p.change(o)
	}
	if o.OnceInForce != nil {
		p.title("Once dryRun is turned off", bold)
		p.blank()
		p.change(o.OnceInForce)
	}
	p.notChecked(o)
	_, err := io.WriteString(out, p.text.String())
	return err
}

func (p *outcomePage) notChecked(o *whatif.Outcome) {
	gaps := onceEach(o.NotChecked.Strings(), p.full)
	if p.full {
		p.section("Assumed to run here, since the input has none of their pods", faint, itemsOf(o.PlacedFirst, p.rollout))
	} else if len(o.PlacedFirst) > 0 {
		gaps = slices.Insert(gaps, 0, guessedPods(o.PlacedFirst))
	}
	if len(gaps) == 0 {
		return
	}
	p.title("Not checked", faint)
	for _, gap := range gaps[:p.shown(len(gaps))] {
		p.paragraph(bullet(2), plain, gap)
	}
	p.rest(len(gaps))
}

func guessedPods(placed []whatif.Rollout) string {
	text := "where the pods of " + count(len(placed), "workload") + " run: the input has none, so that is a guess"
	if n := countOf(placed, func(r whatif.Rollout) bool { return r.Pending > 0 }); n > 0 {
		text += ", and " + count(n, "workload") + " did not fit even before the change"
	}
	return text + "; --full shows it"
}

func (p *outcomePage) change(o *whatif.Outcome) {
	if o.Drain != nil {
		p.drain(o)
	} else {
		p.headline(o)
	}
	p.appliedPolicies(o)
	p.overruled(o.Overruled)
	p.section("New pods would be refused", red, objections(o.Refused))
	p.section("Taints that nobody would remove", red, itemsOf(o.Orphans, p.orphan))
	p.openMoves(o.OpenMoves)
	p.failClosed(o.FailClosed)
	p.section("New nodes would never take pods", red, itemsOf(o.NeverReady, neverReadyItem))
	p.section("Drifted, so Karpenter replaces the nodes", yellow, itemsOf(o.Drifted, p.drift))
	p.section("Gates", bold, itemsOf(o.Gates, p.gateEffect))
	if o.Drain == nil {
		p.section("Evicted", red, p.evictions(o.Evicted))
	}
	p.section("Preempted", red, p.evictions(itemsOf(o.Preempted, func(v whatif.Preemption) whatif.Eviction { return v.Eviction })))
	stuck := yellow
	if o.StuckHarmfully() {
		stuck = red
	}
	if o.Drain == nil {
		p.section("Never leave their node", stuck, p.stuck(slices.DeleteFunc(slices.Clone(o.Stuck), leftByRelocation)))
	}
	p.relocated(o)
	p.section("Undone by Kubernetes", yellow, itemsOf(o.UndoneTaints, undoneItem))
	p.section("Budgets breached", red, itemsOf(o.BudgetsBreached, breachItem))
	p.drainInstead(o.DrainInstead)
	p.relocationInstead(o.RelocationInstead)
	p.section("Loops", red, itemsOf(o.Loops, loopItem))
	p.section("Lose a toleration to a guard", yellow, objections(o.Withheld))
	p.section("Admitted for now; refused if the guard's action becomes Deny", yellow, objections(o.Warned))
	p.section("Cannot return", yellow, itemsOf(o.CannotReturn, p.cannotReturn))
	p.section("DaemonSets that lose nodes", yellow, itemsOf(o.NodesLost, p.reach))
	p.unconfined(o.Unconfined)
	p.policyGaps(o.Policies)
	named := func(ref cluster.Ref) outcomeItem { return outcomeItem{ref: ref} }
	p.section("Lose Tollgate's tolerations when next applied; render them first", yellow, itemsOf(o.LoseTolerations, named))
	p.section("Have a * key that the API server would refuse; render them first", yellow, itemsOf(o.NeedRender, named))
	p.section("Protected by Tollgate, if its controller is up", green, p.pods(o.Protected))
	p.placementChanges(o.PlacementChanges)
	p.section("New pods", bold, itemsOf(o.Rollouts, p.rollout))
	p.section("Being evicted already, with or without this change", faint, itemsOf(o.UnderWay, countdownItem))
	p.anyway(o.Anyway)
	p.section("Pending pods that get a node", green, p.pods(o.Scheduled))
	p.section("Can newly land", bold, itemsOf(o.NewlyAllowed, p.reach))
}

func breachItem(b whatif.Breach) outcomeItem {
	return outcomeItem{b.Ref, []string{fmt.Sprintf("needs %d healthy, and would go from %d to %d", b.Required, b.Healthy, b.Left)}}
}

func (p *outcomePage) headline(o *whatif.Outcome) {
	var parts []string
	add := func(n int, noun, rest string) {
		if n > 0 {
			parts = append(parts, count(n, noun)+rest)
		}
	}
	add(len(o.Evicted), "pod", " evicted")
	countHarmOfMoves(o.Moves, add)
	var lost, waiting, blocked, outages int
	for _, e := range o.Evicted {
		if e.Workload.Kind == cluster.KindPod {
			lost++
		} else if e.Replacement == whatif.Pending {
			waiting++
		}
	}
	for _, r := range o.Rollouts {
		waiting, blocked = waiting+r.Pending, blocked+r.Blocked
		if r.Outage {
			outages++
		}
	}
	var retainted, jammed int
	for _, g := range o.Gates {
		retainted += len(g.Tainted)
		if len(g.Missing)+len(g.Excluded)+len(g.Deadlock) > 0 {
			jammed++
		}
	}
	add(len(o.Preempted), "pod", " preempted")
	add(countOf(o.Stuck, func(s whatif.Stuck) bool { return !s.GoesWithNode() }), "pod", " stuck")
	add(len(objections(o.Refused)), "workload", " refused")
	add(retainted, "running node", " tainted")
	add(jammed, "gate", " that cannot open")
	add(len(o.Orphans), "taint", " left behind")
	add(len(o.OpenMoves), "move", " left open")
	if len(o.FailClosed) > 0 {
		parts = append(parts, "failClosed left refusing pods")
	}
	add(len(slices.DeleteFunc(slices.Clone(o.Drifted), func(d whatif.Drift) bool { return !d.Harmful() })), "NodePool", " drifted")
	add(len(o.NeverReady), "startup taint", " that nothing removes")
	add(outages, "workload", " down")
	add(lost, "bare pod", " lost")
	add(waiting, "new pod", " with no place")
	add(blocked, "new pod", " never made")
	add(len(o.BudgetsBreached), "budget", " breached")
	add(len(o.Loops), "loop", "")
	add(len(o.CannotReturn), "workload", " cannot return")
	add(len(o.NodesLost), "DaemonSet", " on fewer nodes")
	add(o.Confined(), "DaemonSet", " kept off guarded nodes")
	add(len(o.NeedRender)+len(o.LoseTolerations), "manifest", " to render")
	futile := slices.IndexFunc(o.IdleRelocations, whatif.IdleRelocation.Futile)
	sooner, notices := soonerHeadline(o.PlacementChanges), policyNotices(o)
	switch nothingElse := len(parts)+len(o.Moves) == 0; {
	case futile >= 0 && nothingElse:
		p.paragraph(span{"Would not work: ", red}, bold, "Relocation "+o.IdleRelocations[futile].Name+" would move nothing.")
	case len(o.Overruled) > 0 && nothingElse:
		p.paragraph(span{"Would not work: ", red}, bold, o.Overruled[0].By+" does not let the change stand.")
	case sooner != "" && nothingElse:
	case o.Harmful():
		text := cmp.Or(strings.Join(parts, ", "), "see below") + "."
		if len(o.Moves) > 0 {
			text += " " + count(len(o.Moves), "pod") + " moved."
		}
		p.paragraph(span{"Harm: ", red}, bold, text)
	case len(notices) == 0, o.Incomplete:
		p.noHarm(o, harmlessHeadline(o))
	}
	if sooner != "" {
		p.paragraph(span{"Harm: ", red}, bold, sooner)
	}
	p.policyNotices(notices)
}

const cannotTell = "no harm shows in what was read, but part of the cluster was not seen."

func (p *outcomePage) noHarm(o *whatif.Outcome, text string) {
	if o.Incomplete {
		p.paragraph(span{"Cannot tell: ", yellow}, plain, cannotTell)
	} else {
		p.paragraph(span{"No harm found: ", green}, plain, text)
	}
}

func itemsOf[T, Item any](values []T, item func(T) Item) []Item {
	items := make([]Item, len(values))
	for i, value := range values {
		items[i] = item(value)
	}
	return items
}

func (p *outcomePage) title(text string, c colour) {
	p.blank()
	p.paragraph(span{}, c, text)
}

func (p *outcomePage) shown(n int) int {
	if p.full {
		return n
	}
	return min(n, maxOutcomeItems)
}

func (p *outcomePage) rest(n int) {
	if hidden := n - p.shown(n); hidden > 0 {
		p.paragraph(indent(2), faint, "and "+number(hidden)+" more; --full shows all")
	}
}

func (p *outcomePage) section(title string, c colour, items []outcomeItem) {
	if len(items) == 0 {
		return
	}
	p.title(title, c)
	for _, item := range items[:p.shown(len(items))] {
		p.paragraph(indent(2), plain, item.ref.String())
		for _, line := range item.lines {
			p.paragraph(bullet(4), plain, line)
		}
	}
	p.rest(len(items))
}

func (p *outcomePage) names(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if p.full {
		return strings.Join(names, ", ")
	}
	return some(names, p.Width/2)
}

// groupedBy keeps the order in which keys first appear.
func groupedBy[T any, K comparable](values []T, key func(T) K) [][]T {
	var groups [][]T
	position := map[K]int{}
	for _, value := range values {
		i, ok := position[key(value)]
		if !ok {
			i, position[key(value)], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], value)
	}
	return groups
}

// evictions puts first the workloads that are left short of pods, since the list may be cut.
func (p *outcomePage) evictions(evicted []whatif.Eviction) []outcomeItem {
	groups := groupedBy(evicted, func(e whatif.Eviction) cluster.Ref { return e.Workload })
	unplaced := func(group []whatif.Eviction) (n int) {
		for _, e := range group {
			if e.Replacement != whatif.Placed {
				n++
			}
		}
		return n
	}
	slices.SortStableFunc(groups, func(a, b []whatif.Eviction) int { return cmp.Compare(unplaced(b), unplaced(a)) })
	return itemsOf(groups, func(group []whatif.Eviction) outcomeItem {
		item := outcomeItem{ref: group[0].Workload}
		for _, alike := range groupedBy(group, func(e whatif.Eviction) string { return evictionTime(e) + e.Cause }) {
			var nodes, pods []string
			for _, e := range alike {
				nodes, pods = append(nodes, e.Node), append(pods, e.Name)
			}
			who := count(len(alike), "pod")
			if p.full {
				who = p.names(pods)
			}
			item.lines = append(item.lines, fmt.Sprintf("%s on %s, %s: %s", who, p.names(nodes), evictionTime(alike[0]), alike[0].Cause))
		}
		for _, alike := range groupedBy(group, func(e whatif.Eviction) string { return string(e.Replacement) + e.WhyNone }) {
			item.lines = append(item.lines, p.replacements(alike))
		}
		return item
	})
}

func evictionTime(e whatif.Eviction) string {
	switch {
	case e.AfterSeconds == 0:
		return "at once"
	case e.Estimate:
		return fmt.Sprintf("within %d s (an estimate: its clock already runs)", e.AfterSeconds)
	default:
		return fmt.Sprintf("after %d s", e.AfterSeconds)
	}
}

func (p *outcomePage) replacements(alike []whatif.Eviction) string {
	var places []string
	for _, e := range alike {
		places = append(places, e.ReplacementNode+e.ReplacementPool+e.ReplacementGroup)
	}
	switch n, e := count(len(alike), "replacement"), alike[0]; {
	case e.Replacement == whatif.Placed:
		return n + " placed, likely on " + p.names(places)
	case e.Replacement == whatif.Provisionable && e.ReplacementGroup != "":
		return n + " waiting for a new node from node group " + p.names(places)
	case e.Replacement == whatif.Provisionable:
		return n + " waiting for a new node from NodePool " + p.names(places)
	case e.Replacement == whatif.Pending:
		return n + " with nowhere to run"
	case e.WhyNone != "":
		return "not replaced: " + e.WhyNone
	default:
		return "lost for good: no controller replaces it"
	}
}

func (p *outcomePage) stuck(all []whatif.Stuck) []outcomeItem {
	return itemsOf(groupedBy(all, func(s whatif.Stuck) cluster.Ref { return s.Workload }), func(group []whatif.Stuck) outcomeItem {
		item := p.pods(itemsOf(group, func(s whatif.Stuck) whatif.Pod { return s.Pod }))[0]
		item.lines[0] += ": " + group[0].Message
		return item
	})
}

func undoneItem(u whatif.UndoneTaint) outcomeItem {
	line := u.Taint + " comes off again within 5 s, since the node's state does not call for it"
	if u.Restored {
		line = u.Taint + " comes straight back, since the node's state calls for it"
	}
	item := outcomeItem{cluster.Ref{Kind: "Node", Name: u.Node}, []string{line}}
	if !u.Restored && u.Taint == corev1.TaintNodeUnreachable+":"+string(corev1.TaintEffectNoExecute) {
		item.lines = append(item.lines, "to ask what happens if the node dies, run what-if fail")
	}
	return item
}

func countdownItem(c whatif.Countdown) outcomeItem {
	when := evictionTime(whatif.Eviction{AfterSeconds: c.WithinSeconds, Estimate: true})
	return outcomeItem{c.Workload, []string{fmt.Sprintf("%s on %s, %s: %s", c.Name, c.Node, when, c.Cause)}}
}

func loopItem(l whatif.Loop) outcomeItem {
	pace := fmt.Sprintf("is evicted after %d s, again and again", l.EverySeconds)
	if l.EverySeconds == 0 {
		pace = "is deleted at once, in a flood"
	}
	return outcomeItem{l.Ref, []string{"each new pod on " + l.Node + " " + pace, l.Cause}}
}

func (p *outcomePage) cannotReturn(e whatif.CannotReturn) outcomeItem {
	now := "has no pod now"
	if e.Kind == cluster.KindStatefulSet {
		now = "has an ordinal that does not run now"
	}
	if e.Pods > 0 {
		now = "keeps " + count(e.Pods, "pod") + " running on " + p.names(e.Nodes)
	}
	next := map[whatif.Replacement]string{
		whatif.Placed: "would go elsewhere", whatif.Provisionable: "would need a new node",
		whatif.Pending: "would have nowhere to go", whatif.None: "would not be made",
	}
	line := now + "; a new one " + next[e.Elsewhere]
	if e.WithoutPlace > 0 && e.WithoutPlace < e.Pods {
		line = fmt.Sprintf("%s; %s of %s new ones would have nowhere to go", now, number(e.WithoutPlace), number(e.Pods))
	}
	if e.Refusal != "" {
		line += ": " + e.Refusal
	}
	return outcomeItem{e.Ref, []string{line}}
}

func (p *outcomePage) reach(r whatif.Reach) outcomeItem {
	if r.More {
		return outcomeItem{r.Ref, []string{"more than " + count(len(r.Nodes), "node") + ", such as " + r.Nodes[0]}}
	}
	item := outcomeItem{ref: r.Ref}
	if len(r.Nodes) > 0 {
		item.lines = append(item.lines, p.names(r.Nodes))
	}
	if len(r.Pools) > 0 {
		item.lines = append(item.lines, "new nodes of "+p.names(r.Pools))
	}
	return item
}

func (p *outcomePage) pods(pods []whatif.Pod) []outcomeItem {
	return itemsOf(groupedBy(pods, func(pod whatif.Pod) cluster.Ref { return pod.Workload }), func(group []whatif.Pod) outcomeItem {
		var nodes []string
		for _, pod := range group {
			nodes = append(nodes, pod.Node)
		}
		return outcomeItem{group[0].Workload, []string{count(len(group), "pod") + " on " + p.names(nodes)}}
	})
}

func (p *outcomePage) rollout(r whatif.Rollout) outcomeItem {
	item := outcomeItem{ref: r.Ref}
	if r.Strategy == cluster.Recreate && r.Stopped > 0 {
		item.lines = append(item.lines, "Recreate stops its "+count(r.Stopped, "pod")+" first")
	}
	if r.Placed > 0 {
		item.lines = append(item.lines, count(r.Placed, "pod")+" on "+p.names(r.Nodes))
	}
	if r.Provisionable > 0 {
		item.lines = append(item.lines, count(r.Provisionable, "pod")+" waiting for a new node")
	}
	if r.Pending > 0 {
		item.lines = append(item.lines, count(r.Pending, "pod")+" with nowhere to run")
	}
	if r.Blocked > 0 {
		item.lines = append(item.lines, count(r.Blocked, "pod")+" never made: it makes pods in order, and waits for "+r.WaitsFor)
	}
	if r.Refusal != "" {
		item.lines = append(item.lines, "the API server refuses them: "+r.Refusal)
	}
	if r.Outage {
		item.lines = append(item.lines, "an outage: no pod is left running")
	} else if r.Strategy == cluster.RollingUpdate && r.Pending > 0 {
		item.lines = append(item.lines, "the rollout stalls, with "+count(r.Stopped, "old pod")+" stopped")
	}
	return item
}
