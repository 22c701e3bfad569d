package operator

import (
	"io"
	"strings"
	"testing"
)

func TestFlagsThatCannotWorkAreRefused(t *testing.T) {
	for flag, want := range map[string]string{
		"--node-webhooks=false":       "pass --gates=false",
		"--client-name=apiserver":     "needs --client-ca-file",
		"--client-ca-file=absent.crt": "--client-ca-file: open absent.crt",
		"--client-ca-file=options.go": "--client-ca-file: error creating pool from options.go",
	} {
		if _, err := ParseOptions([]string{flag}, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", flag, err, want)
		}
	}
}

func TestFailClosedFollowsGuardsUnlessItIsSet(t *testing.T) {
	for flags, want := range map[string]bool{
		"": true, "--guards=false": false, "--guards=false --fail-closed": true, "--fail-closed=false": false,
	} {
		if o, err := ParseOptions(strings.Fields(flags), io.Discard); err != nil || o.FailClosed != want {
			t.Errorf("%q: got %t and the error %v, want %t", flags, o.FailClosed, err, want)
		}
	}
}
