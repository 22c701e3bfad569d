package lint

import (
	_ "embed"
	"regexp"
	"strings"
)

// Help says, under a heading for each rule, why its findings matter and how to mend them. The manual's page of rules is
// generated from it, so its links start from docs/reference.
//
//go:embed help.md
var Help string

var markdownLink = regexp.MustCompile(`\[([^\]]*)\]\([^)]*\)`)

// Help returns the rule's part of the help as Markdown, without the links, which lead nowhere outside the manual.
func (r *Rule) Help() string {
	_, text, _ := strings.Cut(Help, "\n### "+r.Name+"\n")
	text, _, _ = strings.Cut(text, "\n#")
	return markdownLink.ReplaceAllString(strings.TrimSpace(text), "$1")
}
