package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	valuesFile = "deploy/chart/values.yaml"
	// longestDefault is what still fits into a cell.
	longestDefault = 60
)

// valuesPage gives a row to each key that has a comment above it. A key without one only groups the keys under it.
// A line that starts with "## " starts a section, and the comment under it introduces that.
func valuesPage(p *page, files fs.FS) {
	var document yaml.Node
	text, err := fs.ReadFile(files, valuesFile)
	if err = cmp.Or(err, yaml.Unmarshal(text, &document)); err != nil {
		p.fail("%s: %w", valuesFile, err)
		return
	}
	lines := strings.Split(string(text), "\n")
	rowAt := map[int][]string{}
	var walk func(mapping *yaml.Node, prefix string)
	walk = func(mapping *yaml.Node, prefix string) {
		for pair := range slices.Chunk(mapping.Content, 2) {
			name, value, line := prefix+pair[0].Value, pair[1], pair[0].Line-1
			start := line
			for start > 0 && isComment(lines[start-1]) {
				start--
			}
			if start == line && value.Kind == yaml.MappingNode && value.Style&yaml.FlowStyle == 0 {
				walk(value, name+".")
				continue
			}
			place := fmt.Sprintf("%s:%d", valuesFile, line+1)
			rowAt[line] = []string{code(name), defaultOf(p, value), p.describe(place, name, commentText(lines[start:line]))}
		}
	}
	walk(document.Content[0], "")

	p.paragraph("# Chart values")
	p.paragraph("These are the values of the Helm chart that [installs the controller](../get-started/install-the-controller.md).\n" +
		"Helm refuses a value that is unknown or ill-formed.")
	var rows [][]string
	header := []string{"Value", "Default", "Description"}
	for i, line := range lines {
		if strings.HasPrefix(line, "## ") {
			p.table(header, rows)
			rows = nil
			p.paragraph("%s", line)
			p.paragraph("%s", prose(commentText(lines[i+1:])))
		} else if row, found := rowAt[i]; found {
			rows = append(rows, row)
		}
	}
	p.table(header, rows)
}

func isComment(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "# ") }

// commentText returns the comment with which the lines start.
func commentText(lines []string) (text string) {
	for ; len(lines) > 0 && isComment(lines[0]); lines = lines[1:] {
		text += strings.TrimSpace(lines[0])[1:]
	}
	return strings.TrimSpace(text)
}

func defaultOf(p *page, node *yaml.Node) string {
	var value any
	decodeErr := node.Decode(&value)
	text, err := json.Marshal(value)
	if err = cmp.Or(decodeErr, err); err != nil {
		p.fail("%s:%d: %w", valuesFile, node.Line, err)
	}
	switch {
	case len(text) > longestDefault:
		return "See [values.yaml](../../" + valuesFile + ")"
	case node.Kind == yaml.ScalarNode:
		return code(node.Value)
	case len(node.Content) == 0:
		return ""
	}
	return code(string(text))
}
