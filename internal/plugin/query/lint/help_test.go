package lint

import (
	"strings"
	"testing"
)

func TestEachRuleHasItsOwnHelpWithoutLinks(t *testing.T) {
	for _, rule := range Rules() {
		if help := rule.Help(); help == "" || strings.Contains(help, "](") || strings.Contains(help, "##") {
			t.Errorf("the help of %s is %q", rule.Name, help)
		}
	}
}
