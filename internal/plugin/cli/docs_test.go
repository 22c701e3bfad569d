package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// manual returns the text of the README and of each page under docs/, and moves to a folder in which
// their commands find examples/ and may write files.
func manual(t *testing.T) (root string, pages map[string]string) {
	root, err := filepath.Abs("../../..")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(root)
	pages = map[string]string{}
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/*/*.md", "docs/*/*/*.md"} {
		names, _ := filepath.Glob(pattern)
		if len(names) == 0 {
			t.Fatalf("no page matches %s", pattern)
		}
		for _, name := range names {
			text, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			pages[name] = string(text)
		}
	}
	t.Chdir(t.TempDir())
	t.Setenv("POOL", "")
	if err := os.CopyFS("examples", os.DirFS(filepath.Join(root, "examples"))); err != nil {
		t.Fatal(err)
	}
	return root, pages
}

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func blocks(page, language string) (texts []string) {
	for _, match := range fence.FindAllStringSubmatch(page, -1) {
		if match[1] == language {
			texts = append(texts, match[2])
		}
	}
	return texts
}

func runInDocs(t *testing.T, stdin string, args []string) (status int, stdout, stderr string) {
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(stdin)
	return Run(t.Context(), args, streams), out.String(), errOut.String()
}

// A transcript may leave out lines where it has "...".
func TestTheManualsTranscriptsAreTrue(t *testing.T) {
	_, pages := manual(t)
	count := 0
	for name, page := range pages {
		for _, step := range strings.Split(strings.Join(blocks(page, "console"), ""), "$ kubectl tollgate ")[1:] {
			count++
			command, shown, _ := strings.Cut(step, "\n")
			status, stdout, stderr := runInDocs(t, "", strings.Fields(command))
			pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(shown), `\.\.\.`+"\n", "(?s:.*)") + "$"
			if status == exitNoAnswer || !regexp.MustCompile(pattern).MatchString(stdout) {
				t.Errorf("%s: %s shows\n%s\nbut prints\n%s%s", name, command, shown, stdout, stderr)
			}
		}
	}
	if count == 0 {
		t.Error("the manual has no transcript")
	}
}

// Commands on the shipped examples are run. Those that need the reader's files or cluster are parsed.
func TestTheManualsCommandsWork(t *testing.T) {
	_, pages := manual(t)
	command := regexp.MustCompile(`(?:kubectl |go run \./cmd/kubectl-)tollgate ([^|>#&)\n]*)`)
	ran := 0
	for name, page := range pages {
		for _, match := range command.FindAllStringSubmatch(strings.Join(blocks(page, "sh"), ""), -1) {
			args := strings.Fields(match[1])
			if !strings.Contains(match[1], " examples/") {
				args = append(args, "--help")
			} else {
				ran++
			}
			status, stdout, stderr := runInDocs(t, "", args)
			// An unknown command gets the root's help.
			if status == exitNoAnswer || stdout == "" || stderr != "" || strings.Contains(stdout, "kubectl tollgate COMMAND") {
				t.Errorf("%s: %s: exit status %d\n%s%s", name, match[0], status, stdout, stderr)
			}
		}
	}
	if ran == 0 {
		t.Error("the manual has no command on an example")
	}
}

func TestTheManualsResourcesAreValid(t *testing.T) {
	_, pages := manual(t)
	resource := regexp.MustCompile(`(?m)^kind: (PlacementPolicy|NodeGate|TaintGuard|Relocation)$`)
	count := 0
	for name, page := range pages {
		for _, block := range slices.DeleteFunc(blocks(page, "yaml"), func(b string) bool { return !resource.MatchString(b) }) {
			count++
			if status, stdout, stderr := runInDocs(t, block, []string{"lint", "--fail-on=error", "-f", "-"}); status != exitOK {
				t.Errorf("%s:\n%s\n%s%s", name, block, stdout, stderr)
			}
		}
	}
	if count == 0 {
		t.Error("the manual shows no resource")
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	root, pages := manual(t)
	link, heading := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)$`)
	const index = "docs/README.md"
	dropped := regexp.MustCompile(`[^\w\- ]`)
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			target := name
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(name), match[1])
			}
			anchored := match[2] == "" || slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool {
				return strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == match[2]
			})
			if _, err := os.Stat(filepath.Join(root, target)); err != nil || !anchored {
				t.Errorf("%s: the link %s leads nowhere", name, match[0][1:])
			}
		}
		if path, ok := strings.CutPrefix(name, "docs/"); ok && name != index && !strings.Contains(pages[index], "("+path) {
			t.Errorf("%s does not lead to %s", index, name)
		}
	}
}
