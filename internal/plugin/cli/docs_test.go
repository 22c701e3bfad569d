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
	enterExamples(t, root)
	return root, pages
}

// enterExamples moves to a new folder that holds only a copy of examples/. No cluster is configured there.
func enterExamples(t *testing.T, root string) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("POOL", "")
	t.Setenv("KUBECONFIG", filepath.Join(dir, "no-kubeconfig"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	must(t, os.CopyFS("examples", os.DirFS(filepath.Join(root, "examples"))))
}

// passage is a fenced block, or the prose between two.
type passage struct{ language, text string }

const prose = "prose"

var fence = regexp.MustCompile("(?ms)^( *)```(\\w*)\n(.*?)^ *```$")

func passages(page string) (all []passage) {
	end := 0
	for _, at := range fence.FindAllStringSubmatchIndex(page, -1) {
		indent, language, text := page[at[2]:at[3]], page[at[4]:at[5]], page[at[6]:at[7]]
		all = append(all, passage{prose, page[end:at[0]]}, passage{language, strings.ReplaceAll("\n"+text, "\n"+indent, "\n")[1:]})
		end = at[1]
	}
	return append(all, passage{prose, page[end:]})
}

func blocks(page, language string) (texts []string) {
	for _, p := range passages(page) {
		if p.language == language {
			texts = append(texts, p.text)
		}
	}
	return texts
}

func runInDocs(t *testing.T, stdin string, args []string) (status int, stdout, stderr string) {
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(stdin)
	return Run(t.Context(), args, streams), out.String(), errOut.String()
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

// A YAML block that starts with the path of an example shows that file, without its comments.
func TestTheManualsCopiesOfExamplesAreTrue(t *testing.T) {
	_, pages := manual(t)
	comment, count := regexp.MustCompile(`(?m)^#.*\n`), 0
	for name, page := range pages {
		for _, block := range blocks(page, "yaml") {
			if first, shown, _ := strings.Cut(block, "\n"); strings.HasPrefix(first, "# examples/") {
				count++
				file, err := os.ReadFile(strings.TrimPrefix(first, "# "))
				if text := comment.ReplaceAllString(string(file), ""); err != nil || text != shown {
					t.Errorf("%s shows\n%s\nbut the file has\n%s%v", name, block, text, err)
				}
			}
		}
	}
	if count == 0 {
		t.Error("the manual shows no example's file")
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
