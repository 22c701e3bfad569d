package report

import (
	"fmt"
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/core/schedule"
)

const (
	// A verdict with more than maxGroups groups shows its first keptGroups, and sums up the rest.
	maxGroups  = 8
	keptGroups = 4
	// maxSummedReasons is how many reasons that sum names.
	maxSummedReasons = 3
	// groupMargin is the column after the verdict.
	groupMargin = len("  Blocked  ")
)

// nodeGroups takes groups that are sorted by verdict.
func (p *explainPage) nodeGroups(groups []schedule.NodeGroup) {
	for len(groups) > 0 {
		end := slices.IndexFunc(groups, func(g schedule.NodeGroup) bool { return g.Verdict != groups[0].Verdict })
		if end < 0 {
			end = len(groups)
		}
		shown := end
		if end > maxGroups && !p.full {
			shown = keptGroups
		}
		for i := range shown {
			p.nodeGroup(&groups[i])
		}
		if shown < end {
			p.otherGroups(groups[shown:end])
		}
		groups = groups[end:]
	}
}

func (p *explainPage) nodeGroup(group *schedule.NodeGroup) {
	nodes := group.Nodes.Names()
	head := count(len(nodes), "node")
	if group.Label != "" {
		head += " with " + group.Label
	}
	head += ": "
	room, below := p.Width-groupMargin, ""
	switch rest := room - columns(head); {
	case group.Pool != nil:
		head = group.Pool.String()
	case p.full:
		head += strings.Join(nodes, ", ")
	case columns(some(nodes, rest)) <= rest:
		head += some(nodes, rest)
	default:
		below = some(nodes, room)
	}
	p.paragraph(verdictLabel(group.Verdict), plain, head)
	if below != "" {
		p.paragraph(indent(groupMargin), plain, below)
	}
	for _, reason := range group.Reasons {
		text := reason.Message
		switch {
		case reason.Free == nil:
		case len(nodes) == 1:
			text += fmt.Sprintf(" (%s free)", reason.Free)
		default:
			text += fmt.Sprintf(" (at most %s free)", reason.Free)
		}
		p.paragraph(bullet(groupMargin), plain, text)
	}
	if group.EvictAfterSeconds != nil {
		p.paragraph(bullet(groupMargin), yellow, eviction(*group.EvictAfterSeconds))
	}
}

func (p *explainPage) otherGroups(groups []schedule.NodeGroup) {
	var reasons tally
	nodes, pools, noun := 0, 0, "NodePool"
	for _, group := range groups {
		if group.Pool != nil {
			if pools++; group.Pool.Group != nil {
				noun = "pool"
			}
			continue
		}
		names := group.Nodes.Names()
		nodes += len(names)
		for _, reason := range group.Reasons {
			reasons.add([]string{reason.Message}, names...)
		}
		if group.EvictAfterSeconds != nil {
			reasons.add([]string{eviction(*group.EvictAfterSeconds)}, names...)
		}
	}
	var parts []string
	if nodes > 0 {
		parts = append(parts, count(nodes, "more node")+" in "+count(len(groups)-pools, "group"))
	}
	if pools > 0 {
		parts = append(parts, count(pools, "more "+noun))
	}
	p.paragraph(verdictLabel(groups[0].Verdict), plain, strings.Join(parts, " and ")+"; --full lists them")
	commonest := reasons.commonestFirst()
	for _, reason := range commonest[:min(len(commonest), maxSummedReasons)] {
		p.paragraph(bullet(groupMargin), plain, reason+" ("+count(len(reasons.about[reason]), "node")+")")
	}
	if rest := len(commonest) - maxSummedReasons; rest > 0 {
		p.paragraph(bullet(groupMargin), faint, "and "+count(rest, "other reason"))
	}
}

func eviction(seconds int64) string {
	if seconds <= 0 {
		return "a NoExecute taint evicts the pod at once"
	}
	return fmt.Sprintf("a NoExecute taint evicts the pod after %d s", seconds)
}

func verdictLabel(verdict schedule.Verdict) span {
	label := span{text: fmt.Sprintf("  %-*s ", groupMargin-3, verdict), colour: yellow}
	switch verdict {
	case schedule.Fits:
		label.colour = green
	case schedule.Blocked:
		label.colour = red
	}
	return label
}
