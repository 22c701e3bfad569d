package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// As kubectl-tollgate, the name is a call only where a command can start.
	pluginCall = regexp.MustCompile(`(?:\bkubectl |go run \./cmd/kubectl-|(?:^|[|&;(:])\s*kubectl-)tollgate +`)
	// shellToken is an operator, or a word with its quotes.
	shellToken   = regexp.MustCompile(`\|\||&&|\d?>>?|[|;&()<]|(?:'[^']*'|"[^"]*"|[^\s|;&()<>'"])+|['"]`)
	shellQuote   = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
	checkoutPath = regexp.MustCompile(`(?:^|\s)((?:examples/|hack/|deploy/chart)[\w./-]*|deploy/\w+\.yaml)`)
	codeSpan     = regexp.MustCompile("`[^`]+`")
	groupUsage   = regexp.MustCompile(`(?m)^  kubectl tollgate (.*)COMMAND`)
	jqField      = regexp.MustCompile(`(?:^|[^\w"])\.([a-zA-Z]\w*(?:\.[a-zA-Z]\w*)*)`)
)

// shownCall is a call of the plugin in a line of the manual.
type shownCall struct {
	args []string
	// rest is the tokens from the first operator on, such as a pipe and its command.
	rest []string
}

func shownCalls(line string) (calls []shownCall, err error) {
	for _, at := range pluginCall.FindAllStringIndex(line, -1) {
		var call shownCall
		for _, token := range shellToken.FindAllString(line[at[1]:], -1) {
			if strings.HasPrefix(token, "#") {
				break
			}
			if token == `'` || token == `"` {
				return nil, errors.New("a quote is not closed")
			}
			word := shellQuote.ReplaceAllString(token, "$1$2")
			if call.rest != nil || strings.Trim(token, "|&;()<>") == "" || token == "2>" {
				call.rest = append(call.rest, word)
			} else {
				call.args = append(call.args, word)
			}
		}
		calls = append(calls, call)
	}
	return calls, nil
}

// pageChecker follows one page from the top, so that a command finds the files that earlier ones wrote.
type pageChecker struct {
	t    *testing.T
	root string
	// jsonReference names the fields that a jq filter may use.
	jsonReference string
}

func (c pageChecker) check(page string) error {
	var errs []error
	note := func(what string, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", strings.TrimSpace(what), err))
		}
	}
	for _, p := range passages(page) {
		if p.language == "console" {
			steps := strings.Split("\n"+p.text, "\n$ ")
			if steps[0] != "" {
				note(steps[0], errors.New("a console block starts with a command"))
			}
			for _, step := range steps[1:] {
				command, shown, _ := strings.Cut(strings.TrimSuffix(step, "\n")+"\n", "\n")
				note(command, c.transcript(command, shown))
			}
			continue
		}
		if p.language == prose {
			for _, span := range codeSpan.FindAllString(p.text, -1) {
				note(span, eachCall(strings.Trim(span, "`"), c.parse))
			}
			p.text = codeSpan.ReplaceAllString(p.text, "")
		}
		for line := range strings.Lines(strings.ReplaceAll(p.text, "\\\n", " ")) {
			switch {
			case strings.HasPrefix(strings.TrimSpace(line), "$ "):
				note(line, errors.New("only a console block has a prompt, since no other output is compared"))
			case p.language == "sh":
				note(line, errors.Join(c.pathsExist(line), eachCall(line, c.run)))
			case p.language != prose || strings.HasPrefix(line, "    "):
				note(line, eachCall(line, c.parse))
			}
		}
	}
	return errors.Join(errs...)
}

func eachCall(line string, check func(shownCall) error) error {
	calls, err := shownCalls(line)
	for _, call := range calls {
		err = errors.Join(err, check(call))
	}
	return err
}

// transcript compares a command's output with what is shown, in which "..." stands for any lines.
func (c pageChecker) transcript(command, shown string) error {
	calls, err := shownCalls(command)
	if err != nil || !strings.HasPrefix(command, "kubectl tollgate ") || calls[0].rest != nil {
		return errors.Join(err, errors.New("a transcript can only be of the plugin, with no pipe; show other commands in an sh block"))
	}
	status, stdout, stderr := runInDocs(c.t, "", calls[0].args)
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(shown), `\.\.\.`+"\n", "(?s:.*)") + "$"
	if status == exitNoAnswer || !regexp.MustCompile(pattern).MatchString(stdout) {
		return fmt.Errorf("shows\n%s\nbut prints\n%s%s", shown, stdout, stderr)
	}
	return nil
}

// run runs a command. It may stop only where it needs the reader's cluster or files, which is after its arguments are checked.
func (c pageChecker) run(call shownCall) error {
	if err := errors.Join(c.parse(call), c.jqFieldsExist(call.rest)); err != nil {
		return err
	}
	// Standard input and variables come from commands that are not run here, and an address must not be called.
	if line := strings.Join(call.args, " "); slices.Contains(call.args, "-") || strings.Contains(line, "$") || strings.Contains(line, "://") {
		return nil
	}
	status, stdout, stderr := runInDocs(c.t, "", call.args)
	lacksInput := strings.Contains(stderr, "no cluster is configured") || strings.Contains(stderr, "no such file or directory")
	switch {
	case status == exitNoAnswer && lacksInput:
		return nil
	case status == exitNoAnswer || stdout == "" || stderr != "":
		return fmt.Errorf("exit status %d\n%s%s", status, stdout, stderr)
	case len(call.rest) > 1 && call.rest[0] == ">":
		return os.WriteFile(filepath.Base(call.rest[1]), []byte(stdout), 0o600)
	}
	return nil
}

// parse checks a command's name and flags.
func (c pageChecker) parse(call shownCall) error {
	status, stdout, stderr := runInDocs(c.t, "", append(slices.Clone(call.args), "--help"))
	if status != exitOK {
		return errors.New(stderr)
	}
	// An unknown command gets the help of its group.
	if group := groupUsage.FindStringSubmatch(stdout); group != nil {
		if rest := call.args[len(strings.Fields(group[1])):]; len(rest) > 0 && rest[0] != "COMMAND" && rest[0] != "--help" {
			return fmt.Errorf("there is no command %q", rest[0])
		}
	}
	return nil
}

func (c pageChecker) jqFieldsExist(rest []string) error {
	if len(rest) < 2 || rest[0] != "|" || rest[1] != "jq" {
		return nil
	}
	for _, match := range jqField.FindAllStringSubmatch(strings.ReplaceAll(strings.Join(rest[2:], " "), "]", "] "), -1) {
		for field := range strings.SplitSeq(match[1], ".") {
			if !regexp.MustCompile("[`.]" + field + "[`.[]").MatchString(c.jsonReference) {
				return fmt.Errorf("the JSON reference has no field %q", field)
			}
		}
	}
	return nil
}

func (c pageChecker) pathsExist(line string) (err error) {
	for _, match := range checkoutPath.FindAllStringSubmatch(line, -1) {
		_, missing := os.Stat(filepath.Join(c.root, match[1]))
		err = errors.Join(err, missing)
	}
	return err
}

// The plain kubectl and helm commands of the main tasks are run by the end-to-end tests.
func TestTheManualsCommandsWork(t *testing.T) {
	root, pages := manual(t)
	if len(blocks(pages["README.md"], "console")) == 0 {
		t.Error("the README has no transcript")
	}
	for name, page := range pages {
		t.Run(name, func(t *testing.T) {
			enterExamples(t, root)
			if err := (pageChecker{t, root, pages["docs/reference/json.md"]}).check(page); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestTheManualsMistakesAreFound(t *testing.T) {
	root, _ := manual(t)
	block := func(language, text string) string { return "```" + language + "\n" + text + "\n```\n" }
	for page, want := range map[string]string{
		block("console", "$ kubectl tollgate triage -f examples/on-call\nAll is well."):   "but prints",
		block("console", "$ kubectl get pods\nNAME"):                                      "only be of the plugin",
		block("console", "$ kubectl tollgate triage -f examples/on-call | head\n..."):     "no pipe",
		block("console", "All is well."):                                                  "starts with a command",
		block("text", "$ kubectl get pods\nNAME"):                                         "only a console block",
		block("yaml", "- run: kubectl-tollgate lint --nope"):                              "--nope",
		block("sh", "kubectl tollgate what-if drian node-1"):                              `no command "drian"`,
		block("sh", "true && kubectl tollgate what-if taint node-1 \\\n  'a:Never'"):      "Unsupported value",
		block("sh", "kubectl tollgate explain -l 'a=b"):                                   "quote",
		block("sh", "kubectl apply -f examples/nope.yaml"):                                "nope.yaml",
		block("sh", "kubectl tollgate triage -o json | jq '.causes[].nope'"):              `no field "nope"`,
		block("sh", "kubectl tollgate explain deploy/nope -f examples/on-call"):           "exit status 2",
		"1. Step\n\n   ```sh\n   kubectl tollgate what-if taint node-1 a:Never\n   ```\n": "Unsupported value",
		"Run this:\n\n    kubectl tollgate triage --nope\n":                               "--nope",
		"Run `kubectl tollgate nope` first.":                                              "nope",
	} {
		if err := (pageChecker{t, root, "`causes[]`"}).check(page); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want an error with %q", page, err, want)
		}
	}
}
