package main

import (
	"cmp"
	"go/ast"
	"regexp"
	"slices"
	"strings"
)

// answer is a command, and the types that it passes to report.JSON. The first is the usual one.
type answer struct {
	command string
	types   []symbol
}

const (
	queries = module + "internal/plugin/query/"
	reports = module + "internal/plugin/output/report"
)

var answers = []answer{
	{"explain", []symbol{{reports, "Explanation"}, {reports, "NodeExplanation"}, {reports, "PolicyExplanation"}}},
	{"triage", []symbol{{queries + "triage", "Result"}}},
	{"what-if", []symbol{{queries + "whatif", "Outcome"}}},
	{"matrix", []symbol{{queries + "matrix", "Matrix"}}},
	{"lint", []symbol{{queries + "lint", "Result"}}},
	{"simulate", []symbol{{queries + "simulate", "Result"}, {reports, "Comparison"}}},
	{"status", []symbol{{queries + "status", "Status"}}},
	{"version", []symbol{{module + "internal/core/version", "Info"}}},
}

// inResources has the types that resources.md describes.
var inResources = map[symbol]string{
	{api, "PlacementPolicySpec"}: "[PlacementPolicy spec](resources.md#placementpolicy-spec)",
	{api, "Relocation"}:          "[Relocation](resources.md#relocation)",
}

// docLink is how a Go comment names another package's type.
var docLink = regexp.MustCompile(`\[(\w+)\.([A-Z]\w*)\]`)

// catalogue is the types that the answers reach.
type catalogue struct {
	*source
	page     *page
	uses     map[*declaration]int
	embedded map[*declaration]bool
	headings map[*declaration]string
}

func jsonPage(p *page, code *source, answers []answer) {
	c := catalogue{code, p, map[*declaration]int{}, map[*declaration]bool{}, map[*declaration]string{}}
	sections := make([][]*declaration, len(answers))
	var contents []string
	for i, a := range answers {
		for _, name := range a.types {
			sections[i] = append(sections[i], c.reach(code.lookup(name))...)
		}
		contents = append(contents, link(a.command, a.command))
	}
	for i := range sections {
		sections[i] = slices.DeleteFunc(sections[i], func(d *declaration) bool { return c.isFlattened(d) || c.isListed(d) })
		c.headings[sections[i][0]] = answers[i].command
	}
	all := slices.DeleteFunc(slices.Concat(sections...), func(d *declaration) bool { return c.headings[d] != "" })
	for _, d := range all {
		c.headings[d] = d.name
		if slices.ContainsFunc(all, func(other *declaration) bool { return other != d && other.name == d.name }) {
			c.headings[d] = d.String()
		}
	}

	p.paragraph("# JSON output")
	p.paragraph("With `-o json`, a command prints one object. This page has the fields for %s.", strings.Join(contents, ", "))
	p.paragraph("A field that is marked *optional* is left out when it has no value. An empty list is `[]`, and never `null`.\n" +
		"Times are in RFC 3339. A type that several commands use is described under the first of them.\n" +
		"A workload's *next pod* is the one that its controller would create now, with all that admission would add to it.")
	for _, section := range sections {
		for i, d := range section {
			p.paragraph("%s %s", "###"[:2+min(i, 1)], c.headings[d])
			c.describe(d)
		}
	}
}

// reach returns d and the types under it that have not been reached before.
func (c *catalogue) reach(d *declaration) []*declaration {
	if d == nil || inResources[d.symbol] != "" {
		return nil
	}
	if c.uses[d]++; c.uses[d] > 1 {
		return nil
	}
	found := []*declaration{d}
	for _, f := range c.fields(d) {
		c.embedded[f.typ.own] = c.embedded[f.typ.own] || f.key == ""
		found = append(found, c.reach(f.typ.own)...)
	}
	for _, text := range docLink.FindAllString(d.doc, -1) {
		found = append(found, c.reach(c.linked(d, text))...)
	}
	return found
}

// linked returns the type of a doc link. As for go doc, any file of the package may have the import.
func (c *catalogue) linked(from *declaration, text string) *declaration {
	parts := docLink.FindStringSubmatch(text)
	name := &ast.SelectorExpr{X: ast.NewIdent(parts[1]), Sel: ast.NewIdent(parts[2])}
	for _, d := range c.types {
		if d.scope.pkg == from.pkg && d.scope.resolve(name).pkg != "" {
			return c.lookup(d.scope.resolve(name))
		}
	}
	return nil
}

// isFlattened reports whether a type is embedded in one other, and so is best read as a part of that.
func (c *catalogue) isFlattened(d *declaration) bool { return c.embedded[d] && c.uses[d] == 1 }

// isListed reports whether the values of an enumeration speak for themselves, and so stand beside the field.
func (c *catalogue) isListed(d *declaration) bool {
	values := c.values(d.symbol)
	return len(values) > 0 && !isDescribed(values)
}

func (c *catalogue) name(d *declaration) string {
	switch {
	case inResources[d.symbol] != "":
		return inResources[d.symbol]
	case c.isListed(d):
		return "one of " + valueList(c.values(d.symbol))
	}
	return link(c.headings[d], c.headings[d])
}

func (c *catalogue) describe(d *declaration) {
	c.page.paragraph("%s", docLink.ReplaceAllStringFunc(c.page.describe(d.place, d.name, d.doc), func(text string) string {
		if target := c.linked(d, text); target != nil {
			return c.name(target)
		}
		c.page.fail("%s: %s is no type of a package that this one imports", d.place, text)
		return text
	}))
	c.page.valueTable("Value", c.values(d.symbol))
	c.page.table([]string{"Field", "Type", "Description"}, c.rows(d))
}

func (c *catalogue) rows(d *declaration) (rows [][]string) {
	for _, f := range c.fields(d) {
		switch {
		case f.key != "":
			rows = append(rows, []string{code(f.key), f.typ.words(c.name) + presence(f), c.page.describe(f.place, f.name, f.doc)})
		case f.typ.own == nil:
			rows = append(rows, []string{"its own fields", f.typ.words(c.name), "As in Kubernetes."})
		case c.isFlattened(f.typ.own):
			rows = append(rows, c.rows(f.typ.own)...)
		default:
			description := c.page.describe(f.place, f.name, cmp.Or(f.doc, f.typ.own.doc))
			rows = append(rows, []string{codeList(c.keys(f.typ.own)), "as in " + c.name(f.typ.own), description})
		}
	}
	return rows
}

func (c *catalogue) keys(d *declaration) (keys []string) {
	for _, f := range c.fields(d) {
		if f.key != "" {
			keys = append(keys, f.key)
		} else if f.typ.own != nil {
			keys = append(keys, c.keys(f.typ.own)...)
		}
	}
	return keys
}

// presence follows encoding/json/v2, whose omitempty keeps false and 0.
func presence(f field) string {
	isNeverEmpty := f.typ == shape{element: f.typ.element} && f.typ.element.pkg == "" && f.typ.element.name != "string"
	switch {
	case slices.Contains(f.options, "omitzero"), slices.Contains(f.options, "omitempty") && !isNeverEmpty:
		return ", optional"
	case f.typ.pointer && f.typ.own == nil:
		return " or null"
	}
	return ""
}
