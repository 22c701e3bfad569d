package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/query/explain"
)

// maxDetailed is how many workloads are explained in full. More than that get a line each.
const maxDetailed = 10

// Explanation is the answer for workloads and pods.
type Explanation struct {
	// Workloads has an entry for each workload or pod that was asked about.
	Workloads []explain.Workload `json:"workloads"`
	// NodesKnown is false when there were no nodes to ask about, so that only the placement is known.
	NodesKnown bool `json:"-"`
}

// Stranded counts the workloads that have nowhere to go.
func (e Explanation) Stranded() int {
	stranded := 0
	for i := range e.Workloads {
		if e.NodesKnown && e.Workloads[i].Stranded() {
			stranded++
		}
	}
	return stranded
}

// WriteText writes the answer for people. Unless full is set, long lists are cut short.
func (e Explanation) WriteText(out io.Writer, style Style, full bool) error {
	p := &explainPage{page: page{Style: style}, Explanation: e, full: full, commonGaps: commonGaps(e.Workloads)}
	p.write()
	_, err := io.WriteString(out, p.text.String())
	return err
}

type explainPage struct {
	page
	Explanation
	full       bool
	commonGaps []string
}

func (p *explainPage) write() {
	if len(p.Workloads) > 1 {
		p.paragraph(span{}, bold, p.headline())
		p.blank()
	}
	brief := len(p.Workloads) > maxDetailed && !p.full
	detailed := p.detailed(brief)
	var warnings, gaps tally
	for i := range p.Workloads {
		w := &p.Workloads[i]
		if brief && !slices.Contains(detailed, w) {
			warnings.add(slices.Concat(w.Warnings, w.Notes), w.Namespace+"/"+w.Name)
		}
		if !p.full {
			gaps.add(p.ownGaps(w), w.Namespace+"/"+w.Name)
		}
	}
	for i, w := range detailed {
		if i > 0 {
			p.blank()
		}
		p.workload(w)
	}
	if brief {
		if len(detailed) > 0 {
			p.blank()
		}
		p.overview()
	}
	p.list(0, "Warnings", yellow, warnings.naming(p.Width/2))
	p.list(0, "Not checked", bold, slices.Concat(onceEach(p.commonGaps, p.full), gaps.onceEach().naming(p.Width/2)))
	if brief {
		p.blank()
		p.paragraph(span{}, faint, "For the details of a workload, name it as KIND/NAME; for all, add --full.")
	}
}

// detailed returns the workloads that are explained in full, those in trouble first. If brief, it returns only the first of those.
func (p *explainPage) detailed(brief bool) []*explain.Workload {
	var troubled, others []*explain.Workload
	for i := range p.Workloads {
		if w := &p.Workloads[i]; p.NodesKnown && (lacksPlace(w) || lacksRoom(w)) {
			troubled = append(troubled, w)
		} else {
			others = append(others, w)
		}
	}
	if brief {
		return troubled[:min(len(troubled), maxDetailed)]
	}
	return append(troubled, others...)
}

// lacksPlace is true of a workload that has nowhere to go, unless it is merely full.
func lacksPlace(w *explain.Workload) bool { return w.Stranded() && !w.Full }

// lacksRoom is true of a workload whose next pod has a place, while some of its replicas have none.
func lacksRoom(w *explain.Workload) bool {
	return w.HasPlace() && w.Replicas != nil && w.Replicas.Blocked > 0
}

func (p *explainPage) headline() string {
	all := count(len(p.Workloads), "workload")
	if !slices.ContainsFunc(p.Workloads, func(w explain.Workload) bool { return w.Pod == nil }) {
		all = count(len(p.Workloads), "pod")
	}
	if !p.NodesKnown {
		return "No nodes to check " + all + " against."
	}
	var sentences []string
	say := func(applies func(*explain.Workload) bool, one, many string) {
		n := 0
		for i := range p.Workloads {
			if applies(&p.Workloads[i]) {
				n++
			}
		}
		subject := number(n)
		if len(sentences) == 0 {
			subject += " of " + all
		}
		if n == 1 {
			sentences = append(sentences, subject+" "+one)
		} else if n > 1 {
			sentences = append(sentences, subject+" "+many)
		}
	}
	say(lacksPlace, "has nowhere to go.", "have nowhere to go.")
	say(lacksRoom, "cannot place all its replicas.", "cannot place all their replicas.")
	if len(sentences) == 0 {
		if slices.ContainsFunc(p.Workloads, func(w explain.Workload) bool { return w.Spare }) {
			all += " that needs a node"
		}
		sentences = append(sentences, "Each of the "+all+" has somewhere to go.")
	}
	say(func(w *explain.Workload) bool { return w.Full }, "runs all its replicas, and is full.", "run all their replicas, and are full.")
	return strings.Join(sentences, " ")
}

// overview gives each workload a line, under its namespace.
func (p *explainPage) overview() {
	var rows []row
	for i := range p.Workloads {
		w := &p.Workloads[i]
		r := row{left: strings.ToLower(w.Kind) + "/" + w.Name}
		if w.Pod != nil {
			r.left = "pod/" + w.Pod.Name
		}
		switch reach := reachOf(w); {
		case !p.NodesKnown:
			r.right, r.colour = "not checked", faint
		case w.Pod != nil && w.Pod.State != explain.Pending:
			r.right = podState(w.Pod)
		case w.Spare:
			r.right, r.colour = "no Windows nodes", faint
		case w.Full:
			r.right = "runs all " + number(w.Replicas.Desired) + ", and is full"
		case lacksRoom(w):
			r.right, r.colour = "no place for "+number(w.Replicas.Blocked)+" of "+count(w.Replicas.Desired, "pod"), yellow
		case w.Healing != nil:
			r.right, r.colour = "waits for a toleration", yellow
		case w.Preemption != nil:
			r.right, r.colour = "by preempting "+count(len(w.Preemption.Victims), "pod"), yellow
		case reach.open == 0 && reach.pools > 0:
			r.right = reach.poolCount() + " could add a node"
		case len(w.WaitsFor) > 0:
			r.right, r.colour = waitsFor(w), yellow
		case reach.open == 0:
			r.right, r.colour = "nowhere to go", red
		case reach.evicting > 0:
			r.right, r.colour = reach.share()+"; "+number(reach.evicting)+" would evict it", yellow
		default:
			r.right = reach.share()
		}
		rows = append(rows, r)
		if i+1 == len(p.Workloads) || p.Workloads[i+1].Namespace != w.Namespace || !slices.Equal(p.Workloads[i+1].Overlays, w.Overlays) {
			heading := "Namespace " + w.Namespace
			if len(w.Overlays) > 0 {
				heading += ", in " + overlayNames(w.Overlays)
			}
			p.paragraph(span{}, bold, heading)
			p.table(2, rows)
			rows = nil
		}
	}
}

func (p *explainPage) workload(w *explain.Workload) {
	if len(w.Overlays) > 0 {
		p.paragraph(span{}, faint, "In "+overlayNames(w.Overlays)+":")
	}
	if w.Pod != nil {
		p.podHead(w)
	} else {
		p.workloadHead(w)
	}
	if len(w.NodeGroups) > 0 {
		p.blank()
		p.nodeGroups(w.NodeGroups)
	}
	p.statements(w)
	p.deadlocks(w.Deadlocks)
	p.list(2, "What the scheduler would do", bold, p.choice(w))
	p.list(2, "What you can do", bold, w.Advice)
	p.list(2, "Notes", yellow, w.Notes)
	p.fix(w)
	p.placement(&w.Placement, w.Wildcards)
	p.list(2, "Wildcards", bold, p.expansions(w.Wildcards, p.full))
	p.list(2, "Warnings", yellow, w.Warnings)
	if p.full {
		p.list(2, "Not checked", bold, p.ownGaps(w))
	}
}

func (p *explainPage) verdict(w *explain.Workload) string {
	reach := reachOf(w)
	verdict := "fits on " + reach.share()
	daemonSet := w.Kind == cluster.KindDaemonSet && w.Pod == nil
	if daemonSet {
		verdict = "covers " + reach.share()
	}
	switch {
	case !p.NodesKnown:
		return "has no nodes to be checked against"
	case w.Spare:
		return "is for Windows, and has no pods until there is such a node"
	case w.Preemption != nil:
		return "gets a place by preempting " + count(len(w.Preemption.Victims), "pod") + " on " + w.Preemption.Node
	case daemonSet && reach.open == 0 && reach.pools > 0:
		return verdict + ", and the new nodes of " + reach.poolCount()
	case reach.open == 0 && reach.pools > 0:
		return "needs a new node, which " + reach.poolCount() + " could add"
	case len(w.WaitsFor) > 0:
		return waitsFor(w)
	case w.Healing != nil:
		return "waits for Tollgate to add a toleration"
	case reach.open == 0:
		return "has nowhere to go"
	case reach.evicting == reach.open:
		return verdict + ", but cannot stay"
	case reach.evicting > 0:
		return fmt.Sprintf("%s; %s would evict it", verdict, number(reach.evicting))
	default:
		return verdict
	}
}

func (p *explainPage) list(margin int, title string, c colour, sentences []string) {
	if len(sentences) == 0 {
		return
	}
	p.blank()
	p.paragraph(indent(margin), c, title)
	for _, sentence := range sentences {
		// A command gets a line of its own, so that it can be copied.
		if text, command := cutCommand(sentence); command != "" {
			p.paragraph(bullet(margin+2), plain, text)
			p.text.WriteString(indent(margin+6).text + printable(command) + "\n")
		} else {
			p.paragraph(bullet(margin+2), plain, sentence)
		}
	}
}

func (p *explainPage) ownGaps(w *explain.Workload) []string {
	return slices.DeleteFunc(w.NotChecked.Strings(), func(gap string) bool { return slices.Contains(p.commonGaps, gap) })
}

func commonGaps(workloads []explain.Workload) []string {
	if len(workloads) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(workloads[0].NotChecked), func(g gap.Gap) bool {
		return slices.ContainsFunc(workloads, func(w explain.Workload) bool { return !slices.Contains(w.NotChecked, g) })
	}).Strings()
}

// reach counts nodes: all, those that would take a pod, and those of them that would later evict it.
type reach struct {
	all, open, evicting int
	// pools counts those that could add a node, and groups those of them that are node groups.
	pools, groups int
}

func reachOf(w *explain.Workload) reach {
	var r reach
	for _, group := range w.NodeGroups {
		r.all += group.Nodes.Len()
		if group.Verdict == schedule.Provisionable {
			if r.pools++; group.AutoscalingGroup != "" {
				r.groups++
			}
		}
		if group.Verdict != schedule.Blocked {
			r.open += group.Nodes.Len()
		}
		if group.EvictAfterSeconds != nil {
			r.evicting += group.Nodes.Len()
		}
	}
	return r
}

func (r reach) poolCount() string {
	switch r.groups {
	case 0:
		return count(r.pools, "NodePool")
	case r.pools:
		return count(r.pools, "node group")
	default:
		return count(r.pools, "pool")
	}
}

func (r reach) share() string { return number(r.open) + " of " + count(r.all, "node") }
