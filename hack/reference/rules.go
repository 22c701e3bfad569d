package main

import (
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/plugin/query/lint"
)

// rulesPage is the help, with each rule's severity and summary put under its heading.
func rulesPage(p *page, rules []lint.Rule, help string) {
	left := slices.Clone(rules)
	for block := range strings.SplitSeq(help, "\n\n") {
		p.paragraph("%s", block)
		name, isRule := strings.CutPrefix(block, "### ")
		if !isRule {
			continue
		}
		i := slices.IndexFunc(left, func(r lint.Rule) bool { return r.Name == name })
		if i < 0 {
			p.fail("help.md: %q is no rule, or has two headings", name)
			continue
		}
		label := string(left[i].Severity)
		if left[i].NeedsNodes {
			label += ", needs nodes"
		}
		p.paragraph("**%s.** %s", label, prose(left[i].Summary))
		left = slices.Delete(left, i, i+1)
	}
	for _, rule := range left {
		p.fail("help.md: %s has no description; add one under \"### %[1]s\"", rule.Name)
	}
}
