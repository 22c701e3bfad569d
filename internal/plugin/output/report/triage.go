package report

import (
	"fmt"
	"io"
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/plugin/query/triage"
)

// What is shown without --full, so that the answer fits a screen.
const (
	triageCauses   = 8
	triageCommands = 2
	triageGaps     = 2
	// Up to this many causes have blank lines between them.
	triageSpaced = 4
)

type triagePage struct {
	page
	full bool
}

// WriteTriage writes the answer of triage for people. where completes "Nothing is stuck".
func WriteTriage(out io.Writer, r *triage.Result, where string, style Style, full bool) error {
	p := &triagePage{page{Style: style}, full}
	p.paragraph(span{}, bold, triageHeadline(r, where))
	shown := r.Causes[:p.limit(len(r.Causes), triageCauses)]
	for i, c := range shown {
		if i == 0 || full || len(shown) <= triageSpaced {
			p.blank()
		}
		p.cause(i+1, c)
	}
	p.footer(r, r.Causes[len(shown):])
	_, err := io.WriteString(out, p.text.String())
	return err
}

func (p *triagePage) limit(n, most int) int {
	if p.full {
		return n
	}
	return min(n, most)
}

func triageHeadline(r *triage.Result, where string) string {
	switch {
	case len(r.Causes) > 0:
	case !r.Complete:
		return "No cause was found " + where + ", but not everything could be read."
	case len(r.Waiting) > 0 || r.NotReady > 0:
		return "No pod " + where + " is stuck without a node."
	default:
		return "Every pod " + where + " that should run has a node."
	}
	pods, down := 0, map[cluster.Ref]bool{}
	for _, c := range r.Causes {
		pods += c.Count
		for _, w := range c.Workloads {
			if w.Down() {
				down[w.Ref] = true
			}
		}
	}
	headline := fmt.Sprintf("%s stuck, for %s.", podsAre(pods), count(len(r.Causes), "cause"))
	switch {
	case len(down) == 1:
		headline += " 1 workload is down."
	case len(down) > 1:
		headline += " " + number(len(down)) + " workloads are down."
	}
	if !r.Complete {
		headline += " There may be more: not everything could be read."
	}
	return headline
}

func podsAre(n int) string {
	if n == 1 {
		return "1 pod is"
	}
	return number(n) + " pods are"
}

func (p *triagePage) cause(rank int, c *triage.Cause) {
	lead, tone := span{text: fmt.Sprintf("%d. ", rank), colour: bold}, yellow
	if c.Workloads[0].Down() {
		tone = red
	}
	margin := indent(len(lead.text))
	p.paragraph(lead, tone, count(c.Count, "pod")+": "+c.Message)
	p.paragraph(margin, plain, p.workloads(c.Workloads, p.Width-len(margin.text)))
	if p.full && len(c.Pods) > 0 {
		names := make([]string, len(c.Pods))
		for i, pod := range c.Pods {
			names[i] = pod.Namespace + "/" + pod.Name
		}
		p.paragraph(margin, plain, "Pods: "+strings.Join(names, ", "))
	}
	p.reported(margin, c.Reported)
	if c.Warning == "" {
		p.paragraph(margin, plain, c.Advice+":")
	} else {
		p.paragraph(margin, plain, c.Advice+".")
		p.paragraph(margin, yellow, "Warning: "+c.Warning)
	}
	shown := c.Commands[:p.limit(len(c.Commands), triageCommands)]
	for _, command := range shown {
		// Wrapping would break it.
		p.text.WriteString(margin.text + "  " + p.paint(bold, printable(command)) + "\n")
	}
	if rest := len(c.Commands) - len(shown); rest > 0 {
		p.paragraph(indent(len(margin.text)+2), faint, "and "+number(rest)+" more; see --full")
	}
}

// workloads names as many as fit one line.
func (p *triagePage) workloads(workloads []*triage.Workload, room int) string {
	names := make([]string, len(workloads))
	for i, w := range workloads {
		state := fmt.Sprintf("%s of %s run", number(w.Running), number(w.Desired))
		if w.Down() {
			state = "down"
		}
		if w.NotCreated > 0 {
			state += ", " + number(w.NotCreated) + " not created"
		}
		names[i] = fmt.Sprintf("%s/%s (%s)", w.Namespace, w.Name, state)
		if p.full || len(workloads) == 1 {
			names[i] = w.Kind + " " + names[i]
		}
	}
	for n := p.limit(len(names), 4); ; n-- {
		text := strings.Join(names[:n], ", ")
		if n < len(names) {
			text += " and " + number(len(names)-n) + " more"
		}
		if p.full || n == 1 || columns(text) <= room {
			return text
		}
	}
}

// reported cuts a message that only confirms the cause to one line.
func (p *triagePage) reported(margin span, r *triage.Report) {
	switch {
	case r == nil:
	case r.Disagrees:
		p.paragraph(margin, yellow, "The "+strings.ToLower(string(r.By))+" disagrees: "+r.Message)
	case p.full:
		p.paragraph(margin, faint, string(r.By)+": "+r.Message)
	default:
		message := r.Message
		// Both start with words that are the same for every cause.
		for _, preamble := range []string{" nodes are available: ", " is forbidden: "} {
			if _, rest, found := strings.Cut(message, preamble); found {
				message = rest
			}
		}
		const more = " ..."
		text, room := printable(string(r.By)+": "+message), p.Width-len(margin.text)
		if columns(text) > room {
			text = wrap(text, room-len(more))[0] + more
		}
		p.paragraph(margin, faint, text)
	}
}

var triageWaits = map[triage.Wait]string{
	triage.ForCreation:     "to be created",
	triage.ForReadiness:    "for an earlier ordinal to get Ready",
	triage.ForScheduling:   "to be scheduled",
	triage.ForPartner:      "for a pod that it must be near",
	triage.ForPreemption:   "preempting",
	triage.ForProvisioning: "for a new node",
	triage.ForNodeStartup:  "for a node that is starting",
	triage.ForVolume:       "for a new volume",
	triage.ForTermination:  "for a pod that is ending",
	triage.ForEviction:     "to be evicted from a dead node",
}

func (p *triagePage) footer(r *triage.Result, hidden []*triage.Cause) {
	if len(hidden)+len(r.Waiting)+r.NotReady+len(r.NotChecked) > 0 {
		p.blank()
	}
	if len(hidden) > 0 {
		pods := 0
		for _, c := range hidden {
			pods += c.Count
		}
		p.paragraph(span{}, bold, fmt.Sprintf("Not shown: %s of %s; see --full.", count(len(hidden), "lesser cause"), count(pods, "pod")))
	}
	if len(r.Waiting) > 0 {
		clauses := make([]string, len(r.Waiting))
		for i, w := range r.Waiting {
			if clauses[i] = count(w.Count, "pod") + " " + triageWaits[w.For]; p.full {
				clauses[i] += ": " + p.workloads(w.Workloads, p.Width)
			}
		}
		p.paragraph(span{text: "Only waiting: "}, plain, strings.Join(clauses, "; ")+".")
	}
	if r.NotReady > 0 {
		p.paragraph(span{}, plain, podsAre(r.NotReady)+" on a node but not Ready. That is no matter of placement.")
	}
	gaps := onceEach(r.NotChecked.Strings(), p.full)
	shown := gaps[:p.limit(len(gaps), triageGaps)]
	if rest := len(gaps) - len(shown); rest > 0 {
		shown = append(shown, number(rest)+" more; see --full")
	}
	lead := span{text: "Not checked: "}
	for _, gap := range shown {
		p.paragraph(lead, plain, gap)
		lead = indent(len(lead.text))
	}
}
