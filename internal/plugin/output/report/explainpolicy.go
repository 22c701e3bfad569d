package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/query/explain"
)

// maxPolicyEntries bounds each list of a policy's text.
const maxPolicyEntries = 8

// PolicyExplanation is the answer of `explain placementpolicy/NAME`.
type PolicyExplanation struct {
	// Policies has an entry for each policy that was asked about.
	Policies []explain.Policy `json:"policies"`
}

// WriteText writes the answer for people. Unless full is set, long lists are cut short.
func (e PolicyExplanation) WriteText(out io.Writer, style Style, full bool) error {
	p := &policyPage{page: page{Style: style}, full: full}
	for i := range e.Policies {
		if i > 0 {
			p.blank()
		}
		p.policy(&e.Policies[i])
	}
	_, err := io.WriteString(out, p.text.String())
	return err
}

type policyPage struct {
	page
	full bool
}

func (p *policyPage) policy(a *explain.Policy) {
	p.paragraph(span{}, bold, policyHeadline(a))
	if a.NoMatch != nil {
		p.paragraph(span{}, yellow, a.NoMatch.Message)
	}
	if a.DryRun && a.Invalid == "" {
		p.paragraph(span{}, yellow, "It is a dry run, so it changes nothing. This is what it would do with dryRun turned off.")
	}
	if a.Invalid == "" {
		p.blank()
		rank := fmt.Sprint(a.Priority)
		if a.Enforce {
			rank += ", enforced"
		}
		p.table(2, []row{
			{left: "Namespaces", right: cmp.Or(a.NamespaceSelector, "any") + ": " + cmp.Or(p.names(a.Namespaces), "none")},
			{left: "Pods", right: cmp.Or(a.PodSelector, "any")},
			{left: "Priority", right: rank},
		})
	}
	if len(a.Conflicts) > 0 {
		p.blank()
		p.paragraph(span{}, yellow, "Conflicts")
		capped(p, a.Conflicts, func(c policy.Conflict) { p.paragraph(bullet(2), plain, c.Message) })
	}
	p.effects(a.Workloads)
	p.outdated(a.Workloads)
	if gaps := onceEach(a.NotChecked.Strings(), p.full); len(gaps) > 0 {
		p.blank()
		p.paragraph(span{}, bold, "Not checked")
		capped(p, gaps, func(gap string) { p.paragraph(bullet(2), plain, gap) })
	}
}

func policyHeadline(a *explain.Policy) string {
	name := "PlacementPolicy " + a.Name
	switch {
	case a.Invalid != "":
		return name + " is invalid, and applies to no pod: " + a.Invalid
	case len(a.Workloads) == 0:
		return strings.TrimSpace(name+" matches no workload "+a.Within) + "."
	}
	pods, outdated, namespaces := 0, 0, map[string]bool{}
	for _, w := range a.Workloads {
		pods, outdated, namespaces[w.Namespace] = pods+len(w.Pods), outdated+len(w.OutdatedPods), true
	}
	text := fmt.Sprintf("%s matches %s with %s in %s.",
		name, count(len(a.Workloads), "workload"), count(pods, "pod"), count(len(namespaces), "namespace"))
	if outdated == 1 {
		text += " 1 pod lacks what it gives."
	} else if outdated > 1 {
		text += " " + number(outdated) + " pods lack what it gives."
	}
	return text
}

func (p *policyPage) names(names []string) string {
	if p.full {
		return strings.Join(names, ", ")
	}
	return some(names, p.Width)
}

// capped writes the first entries, and counts the rest.
func capped[T any](p *policyPage, entries []T, write func(T)) {
	for i, entry := range entries {
		if i == maxPolicyEntries && !p.full {
			p.paragraph(indent(2), plain, "and "+number(len(entries)-i)+" more, which --full shows")
			return
		}
		write(entry)
	}
}

// effects writes each outcome once, under its workloads. Those that miss something come first.
func (p *policyPage) effects(workloads []explain.PolicyWorkload) {
	type group struct {
		names []string
		lines []row
	}
	var groups []*group
	byLines := map[string]*group{}
	for i := range workloads {
		w := &workloads[i]
		lines := p.effectLines(&w.Effect)
		key := fmt.Sprint(lines)
		if byLines[key] == nil {
			byLines[key] = &group{lines: lines}
			groups = append(groups, byLines[key])
		}
		name := w.String()
		if len(w.Pods) > 0 {
			name += " (" + count(len(w.Pods), "pod") + ")"
		}
		byLines[key].names = append(byLines[key].names, name)
	}
	rank := func(g *group) int {
		if slices.ContainsFunc(g.lines, func(line row) bool { return line.colour == yellow || line.colour == red }) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Or(rank(a)-rank(b), len(b.names)-len(a.names)) })
	capped(p, groups, func(g *group) {
		p.blank()
		p.paragraph(span{}, bold, p.names(g.names))
		for _, line := range g.lines {
			p.paragraph(span{text: fmt.Sprintf("  %-8s ", line.left), colour: line.colour}, plain, line.right)
		}
	})
}

func (p *policyPage) effectLines(e *policy.Effect) []row {
	var lines []row
	if e.Refusal != "" {
		lines = append(lines, row{"refused", e.Refusal, red})
	}
	if e.Exempt != "" {
		lines = append(lines, row{"exempt", e.Exempt, yellow})
	}
	// Tolerations with one outcome share a line, since a pattern makes many.
	for rest := e.Items; len(rest) > 0; {
		item, objects := &rest[0], []string{itemText(&rest[0])}
		for rest = rest[1:]; len(rest) > 0 && item.Toleration != nil && rest[0].Toleration != nil && rest[0].Message == item.Message; {
			objects, rest = append(objects, toleration(rest[0].Toleration)), rest[1:]
		}
		switch text := p.names(objects); item.Outcome {
		case policy.OutcomeGiven:
			lines = append(lines, row{"gets", text, green})
		case policy.OutcomePresent:
			lines = append(lines, row{"has", text + ": " + item.Message, green})
		case policy.OutcomeSkipped:
			lines = append(lines, row{"skips", text + ": " + item.Message, faint})
		default:
			lines = append(lines, row{"loses", text + ": " + item.Message, yellow})
		}
	}
	return lines
}

func itemText(item *policy.Item) string {
	for key, value := range item.NodeSelector {
		return "selector " + key + "=" + value
	}
	switch {
	case item.Toleration != nil:
		return "toleration " + toleration(item.Toleration)
	case item.NodeAffinity == nil:
		return "import " + string(item.Import)
	}
	var parts []string
	if required := item.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		parts = append(parts, "requires "+schedule.FormatTerms(required.NodeSelectorTerms))
	}
	for _, term := range item.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		parts = append(parts, "prefers "+schedule.FormatTerms([]corev1.NodeSelectorTerm{term.Preference}))
	}
	return "affinity that " + strings.Join(parts, " and ")
}

func (p *policyPage) outdated(workloads []explain.PolicyWorkload) {
	workloads = slices.DeleteFunc(slices.Clone(workloads), func(w explain.PolicyWorkload) bool { return len(w.OutdatedPods) == 0 })
	if len(workloads) == 0 {
		return
	}
	slices.SortStableFunc(workloads, func(a, b explain.PolicyWorkload) int { return len(b.OutdatedPods) - len(a.OutdatedPods) })
	p.blank()
	p.paragraph(span{}, yellow, "Pods that lack it")
	capped(p, workloads, func(w explain.PolicyWorkload) {
		if w.Command == "" && w.Remedy == "" {
			p.paragraph(bullet(2), plain, fmt.Sprintf("%s: %s", w.Ref, p.names(w.OutdatedPods)))
			return
		}
		p.paragraph(bullet(2), plain, fmt.Sprintf("%s: %s; %s:", w.Ref, p.names(w.OutdatedPods), w.Remedy))
		// A command is not wrapped, so that it can be pasted.
		p.text.WriteString(indent(6).text + printable(w.Command) + "\n")
	})
}
