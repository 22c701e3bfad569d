package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tollgate.dev/tollgate/internal/plugin/query/lint"
)

func TestEveryLintRuleIsTested(t *testing.T) {
	var scripts string
	names, _ := filepath.Glob("testdata/lint_*.txtar")
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		scripts += string(data)
	}
	for _, rule := range lint.Rules() {
		if !strings.Contains(scripts, `\[`+rule.Name+`\]`) {
			t.Errorf("no script looks for %s", rule.Name)
		}
	}
}
