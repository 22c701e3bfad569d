package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tollgate.dev/tollgate/internal/plugin/query/lint"
)

func TestEveryLintRuleIsDocumentedAndTested(t *testing.T) {
	read := func(pattern string) (text string) {
		names, _ := filepath.Glob(pattern)
		for _, name := range names {
			data, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			text += string(data)
		}
		return text
	}
	documented, want := map[string]string{}, map[string]string{}
	heading := regexp.MustCompile(`### (\S+)\n\n\*\*(.+?)\.\*\*`)
	for _, entry := range heading.FindAllStringSubmatch(read("../../../docs/reference/lint-rules.md"), -1) {
		documented[entry[1]] = entry[2]
	}
	scripts := read("testdata/lint_*.txtar")
	for _, rule := range lint.Rules() {
		if want[rule.Name] = string(rule.Severity); rule.NeedsNodes {
			want[rule.Name] += ", needs nodes"
		}
		if !strings.Contains(scripts, `\[`+rule.Name+`\]`) {
			t.Errorf("no script looks for %s", rule.Name)
		}
	}
	if diff := cmp.Diff(want, documented); diff != "" {
		t.Errorf("docs/reference/lint-rules.md (-want +got):\n%s", diff)
	}
}
