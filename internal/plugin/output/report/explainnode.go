package report

import (
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/query/explain"
)

// NodeExplanation is the answer of `explain node/NAME`.
type NodeExplanation struct {
	// Nodes has an entry for each node that was asked about.
	Nodes []explain.Node `json:"nodes"`
}

// WriteText writes the answer for people. Unless full is set, long lists are cut short.
func (e NodeExplanation) WriteText(out io.Writer, style Style, full bool) error {
	p := &explainPage{page: page{Style: style}, full: full}
	for i := range e.Nodes {
		if i > 0 {
			p.blank()
		}
		p.node(&e.Nodes[i])
	}
	_, err := io.WriteString(out, p.text.String())
	return err
}

func (p *explainPage) node(n *explain.Node) {
	state := " has "
	if n.Cordoned {
		state = " is cordoned, and has "
	}
	pods := count(len(n.Pods)+len(n.Terminating), "pod")
	p.paragraph(span{}, bold, "Node "+n.Name+state+count(len(n.Taints), "taint")+" and "+pods+".")

	var taints []string
	for _, t := range n.Taints {
		text := (&corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}).ToString()
		if t.About != nil {
			text += " (" + explain.Outlook(*t.About) + ")"
		}
		if !t.TimeAdded.IsZero() {
			text += ", added " + t.TimeAdded.Format(time.RFC3339)
		}
		taints = append(taints, text)
	}
	p.list(2, "Taints", bold, taints)
	for _, g := range n.Gates {
		p.gate(g)
	}

	var terminating, evicted, stuck, settled tally
	for _, name := range n.Terminating {
		terminating.add([]string{"they go once the kubelet reports that they have stopped"}, name)
	}
	for _, pod := range n.Pods {
		name := pod.Namespace + "/" + pod.Name
		if pod.EvictAfterSeconds != nil {
			evicted.add([]string{eviction(*pod.EvictAfterSeconds) + dueClause(pod.EvictionDueInSeconds)}, name)
		}
		stuck.add(blockers(pod.CannotReturn), name)
		if pod.EvictAfterSeconds == nil && len(pod.CannotReturn) == 0 {
			settled.add([]string{"no taint evicts them or keeps them out"}, name)
		}
	}
	p.tallied("Pods that are Terminating", yellow, &terminating)
	p.tallied("Pods that will be evicted", red, &evicted)
	p.tallied("Pods that could not return", yellow, &stuck)
	p.tallied("Pods that can stay", bold, &settled)

	var admitted, refused tally
	for _, w := range n.Workloads {
		switch name := w.String(); {
		case w.Verdict == schedule.Blocked:
			refused.add(blockers(w.Reasons), name)
		case w.EvictAfterSeconds != nil:
			admitted.add([]string{eviction(*w.EvictAfterSeconds)}, name)
		case w.Verdict == schedule.Avoided:
			admitted.add([]string{"only when nothing else fits"}, name)
		default:
			admitted.add([]string{"fits"}, name)
		}
	}
	p.tallied("May land here", green, &admitted)
	p.tallied("May not land here", bold, &refused)
	gaps := onceEach(n.NotChecked.Strings(), p.full)
	if len(gaps) > maxDetailed && !p.full {
		gaps = append(slices.Clone(gaps[:maxDetailed]), "and "+number(len(gaps)-maxDetailed)+" more; --full lists them")
	}
	p.list(0, "Not checked", bold, gaps)
}

func dueClause(seconds *int64) string {
	switch {
	case seconds == nil:
		return ""
	case *seconds >= 0:
		return "; that is due in " + secondsSpan(*seconds)
	default:
		return "; that is overdue by " + secondsSpan(-*seconds) + ", so kube-controller-manager is down, or has restarted and counts afresh"
	}
}

// tallied writes each sentence once, over the names of those that it is about.
func (p *explainPage) tallied(title string, c colour, t *tally) {
	for i, sentence := range t.commonestFirst() {
		if i == 0 {
			p.blank()
			p.paragraph(indent(2), c, title)
		}
		p.paragraph(bullet(4), plain, sentence)
		names := t.about[sentence]
		if len(names) > maxDetailed && !p.full {
			names = append(slices.Clone(names[:maxDetailed]), "and "+number(len(names)-maxDetailed)+" more")
		}
		for _, name := range names {
			p.paragraph(indent(8), plain, name)
		}
	}
}

// blockers words reasons briefly, since the node's taints have been explained above them.
func blockers(reasons []schedule.Reason) []string {
	sentences := make([]string, len(reasons))
	for i, reason := range reasons {
		sentences[i] = reason.Message
		if reason.About != nil {
			sentences[i] = strings.TrimSuffix(reason.Message, " ("+explain.Outlook(*reason.About)+")")
		}
	}
	return sentences
}
