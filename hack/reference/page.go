package main

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// page is a Markdown page, and all that is wrong with its sources.
type page struct {
	blocks []string
	err    error
}

func (p *page) String() string { return strings.Join(p.blocks, "\n\n") + "\n" }

func (p *page) fail(format string, args ...any) {
	p.err = errors.Join(p.err, fmt.Errorf(format, args...))
}

func (p *page) paragraph(format string, args ...any) {
	if text := strings.TrimSpace(fmt.Sprintf(format, args...)); text != "" {
		p.blocks = append(p.blocks, text)
	}
}

// table leaves out a column that is empty in every row.
func (p *page) table(header []string, rows [][]string) {
	lines := make([]string, len(rows)+2)
	for column, title := range header {
		cells, used := []string{" " + title + " ", "---"}, false
		for _, row := range rows {
			cells = append(cells, " "+strings.ReplaceAll(row[column], "|", `\|`)+" ")
			used = used || row[column] != ""
		}
		for i, cell := range cells {
			if used {
				lines[i] += cell + "|"
			}
		}
	}
	if len(rows) > 0 {
		p.paragraph("|%s", strings.Join(lines, "\n|"))
	}
}

// describe turns the comment on a name into its description, and fails the page if there is none.
func (p *page) describe(place, name, comment string) string {
	if comment == "" {
		p.fail("%s: %s has no description; write a comment above it", place, name)
	}
	return prose(withoutSubject(name, comment))
}

// withoutSubject drops the name that starts a Go comment, since the page has it in the cell before, and a verb that then adds nothing.
func withoutSubject(name, comment string) string {
	subject, rest, _ := strings.Cut(comment, " ")
	if !strings.EqualFold(subject, name) || rest == "" {
		return comment
	}
	rest = emptyVerb.ReplaceAllString(rest, "$1")
	if first, _, _ := strings.Cut(rest, " "); first == "kubectl" || codeWord.MatchString(first) {
		return rest
	}
	return strings.ToUpper(rest[:1]) + rest[1:]
}

var emptyVerb = regexp.MustCompile(`^(?:is|are|means that) |^(?:has|names|lists|says) ((?:the|an?|each|those|its|why|what|whether|how) )`)

// codeWord matches a code span, a page of the manual, a prefixed key, a flag, a word in camel case, and what Markdown would obey.
var codeWord = regexp.MustCompile("`[^`]*`" + `|docs/[\w/-]+\.md|[a-z][\w.-]*\.(?:io|dev|sh)/[\w./-]*\w|\B--?[a-zA-Z](?:[\w=-]*\w)?` +
	`|\b(?:[a-z]+\.)*[a-z]+[A-Z]\w*(?:[.=]\w+)*|[*<]`)

// prose turns plain text into one line of Markdown.
func prose(text string) string {
	return codeWord.ReplaceAllStringFunc(strings.Join(strings.Fields(text), " "), func(word string) string {
		switch {
		case word[0] == '`':
			return word
		case word == "<":
			return `\<`
		case strings.HasPrefix(word, "docs/"):
			return fmt.Sprintf("[%s](../%s)", path.Base(word), strings.TrimPrefix(word, "docs/"))
		}
		return code(word)
	})
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

func codeList(words []string) string { return code(strings.Join(words, "`, `")) }

// link leads to a heading of the same page.
func link(text, heading string) string {
	return fmt.Sprintf("[%s](#%s)", text, strings.NewReplacer(" ", "-", ".", "").Replace(strings.ToLower(heading)))
}
