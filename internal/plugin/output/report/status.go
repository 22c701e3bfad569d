package report

import (
	"fmt"
	"io"
	"strings"

	"tollgate.dev/tollgate/internal/plugin/query/status"
)

// WriteStatus writes the answer of status for people. Unless full is set, lists of keys are cut short.
func WriteStatus(out io.Writer, s *status.Status, style Style, full bool) error {
	p := &explainPage{page: page{Style: style}, full: full}
	headline := webhookHeadline(&s.Webhook)
	if len(s.Problems) > 0 {
		headline = count(len(s.Problems), "problem") + ". " + headline
	}
	p.paragraph(span{}, bold, headline)
	p.list(0, "Problems", red, s.Problems)
	p.relocationOffer(s.Offer)

	p.blank()
	if s.PoliciesUnread {
		p.paragraph(span{}, bold, "Policies: the cluster's could not be listed")
	} else {
		p.paragraph(span{}, bold, "Policies: "+number(len(s.Policies)))
	}
	rows := make([]row, len(s.Policies))
	for i, policy := range s.Policies {
		rows[i] = policyRow(policy)
	}
	p.table(2, rows)
	p.gateStates(s.Gates)
	p.guardStates(s.Guards)
	p.relocationStates(s.Relocations)
	p.moveStates(s.Moves)

	p.blank()
	p.paragraph(span{}, bold, "Known keys, besides the lifecycle taints")
	p.paragraph(indent(2), plain, p.keys(s.KnownKeys, full))

	for _, w := range s.Wildcards {
		p.blank()
		p.paragraph(span{}, bold, "Wildcard "+w.Pattern)
		p.paragraph(indent(2), plain, p.matches(w.Keys, 0, full))
		for _, user := range w.Users {
			p.paragraph(bullet(2), plain, fmt.Sprintf("%s (%s)", user.Ref, user.Via))
			if len(user.Missing) > 0 {
				p.paragraph(indent(4), yellow,
					fmt.Sprintf("its stored template holds %s; it lacks %s", p.keys(user.Stored, full), p.keys(user.Missing, full)))
			}
		}
	}
	p.list(0, "Warnings", yellow, s.Warnings)
	p.list(0, "Not checked", bold, onceEach(s.NotChecked.Strings(), full))
	_, err := io.WriteString(out, p.text.String())
	return err
}

func readyRow(r status.Resource) row {
	if !r.Ready {
		return row{left: r.Name, right: "not Ready: " + r.Message, colour: yellow}
	}
	return row{left: r.Name, right: "Ready", colour: green}
}

func policyRow(policy status.Policy) row {
	r := readyRow(policy.Resource)
	if policy.DryRun {
		r.right += "; dry run"
	}
	if policy.MatchedPods != nil && policy.OutdatedPods != nil {
		r.right += fmt.Sprintf("; matches %s, %s outdated", count(int(*policy.MatchedPods), "pod"), number(int(*policy.OutdatedPods)))
	}
	return r
}

func (p *explainPage) gateStates(gates []status.Gate) {
	if len(gates) > 0 {
		p.blank()
		p.paragraph(span{}, bold, "Gates: "+number(len(gates)))
	}
	for _, g := range gates {
		p.table(2, []row{readyRow(g.Resource)})
		counts := fmt.Sprintf("%s, %s held, %s stuck", count(g.Nodes, "node"), number(g.Held), number(g.Stuck))
		if g.DryRun {
			counts = "dry run: " + counts
		}
		if len(g.StuckNodes) > 0 {
			counts += ": " + p.firstNames(g.StuckNodes)
		}
		p.paragraph(indent(4), plain, counts)
		if g.Spared > 0 {
			spared := "spares " + count(g.Spared, "running node") + " where a check fails"
			if g.RetaintAfterSeconds > 0 {
				spared += "; a failure must last for " + age(g.RetaintAfterSeconds)
			}
			p.paragraph(indent(4), yellow, spared)
		}
	}
}

func (p *explainPage) guardStates(guards []status.Guard) {
	if len(guards) > 0 {
		p.blank()
		p.paragraph(span{}, bold, "Guards: "+number(len(guards)))
	}
	for _, g := range guards {
		p.table(2, []row{readyRow(g.Resource)})
		text := "action " + string(g.Action)
		if g.ViolatingPods != nil {
			text += "; " + count(int(*g.ViolatingPods), "violating pod")
		}
		if g.StoppedDaemonSetCount > 0 {
			text += fmt.Sprintf("; Deny stops %s: %s", count(g.StoppedDaemonSetCount, "DaemonSet"), p.firstNames(g.StoppedDaemonSets))
		}
		p.paragraph(indent(4), plain, text)
	}
}

// firstNames lists a few names, or with --full all.
func (p *explainPage) firstNames(names []string) string {
	const most = 5
	if p.full || len(names) <= most {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:most], ", ") + " and more"
}

func webhookHeadline(w *status.Webhook) string {
	switch w.State {
	case status.Answering:
		if !w.ExpandsWildcards {
			return "Tollgate is installed. Its webhook answers, with wildcards turned off."
		}
		return "Tollgate is installed. Its webhook answers, and expands wildcards."
	case status.NotAnswering:
		return "Tollgate is installed, but its webhook does not answer: " + w.Detail + "."
	case status.NotInstalled:
		return "Tollgate is not installed."
	case status.Unknown:
		return "Tollgate is installed, but its webhook could not be probed."
	default:
		return "Read from files, so the webhook was not probed."
	}
}
