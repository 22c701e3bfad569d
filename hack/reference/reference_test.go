package main

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tollgate.dev/tollgate/internal/plugin/query/lint"
)

// files takes pairs of a name and a text, in which ' stands for a backquote.
func files(pairs ...string) fstest.MapFS {
	all := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		all[pairs[i]] = &fstest.MapFile{Data: []byte(strings.ReplaceAll(pairs[i+1], "'", "`"))}
	}
	return all
}

func wantOnce(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if count := strings.Count(text, strings.ReplaceAll(part, "'", "`")); count != 1 {
			t.Errorf("%q occurs %d times, want once, in\n%s", part, count, text)
		}
	}
}

// wantFaults takes a part of each line of the page's error.
func wantFaults(t *testing.T, p *page, parts ...string) {
	t.Helper()
	if p.err == nil || strings.Count(p.err.Error(), "\n")+1 != len(parts) {
		t.Fatalf("the error is %v, want %q", p.err, parts)
	}
	wantOnce(t, p.err.Error(), parts...)
}

func TestCommentsBecomeDescriptions(t *testing.T) {
	for comment, want := range map[string]string{
		"Pods is true if a | b.":                    "True if a | b.",
		"pods has the pods of\n\tdryRun.":           "The pods of `dryRun`.",
		"Pods has up to 50.":                        "Has up to 50.",
		"Pods means that kubectl lacks --force.":    "kubectl lacks `--force`.",
		"Podsy stays, as does cluster-autoscaler.":  "Podsy stays, as does cluster-autoscaler.",
		"Pods match * or `a*`, as in pool=<name>.":  "Match `*` or `a*`, as in pool=\\<name>.",
		"Pods use tollgate.dev/ignore. docs/a/b.md": "Use `tollgate.dev/ignore`. [b.md](../a/b.md)",
	} {
		if got := new(page).describe("", "Pods", comment); got != want {
			t.Errorf("%q gives %q, want %q", comment, got, want)
		}
	}
}

func TestJSONPage(t *testing.T) {
	code := newSource(files("query/answer.go", `package query
import "tollgate.dev/tollgate/core"
// Answer is the answer.
type Answer struct {
	// First is one | pod.
	// ---
	// Private.
	First *Pod 'json:"first,omitempty"'
	// Rest are the others.
	Rest []Pod 'json:"rest"'
	// Stuck is kept when false.
	Stuck bool 'json:"stuck,omitempty"'
	// Gaps are sentences.
	Gaps core.Gaps 'json:"gaps"'
	Forgotten int 'json:"forgotten"'
	Hidden int 'json:"-"'
	private int
}
// Pod is a pod.
type Pod struct {
	// State is its state.
	State core.State 'json:"state"'
}
const (
	// Lost means that it is gone.
	Lost core.State = "lost"
	Vague core.State = "vague"
)`, "core/core.go", `package core
type Gaps []Gap
type Gap struct{ Text string }
func (Gap) MarshalText() ([]byte, error) { return nil, nil }
// State is a state.
type State string
// Up means that it runs.
const Up State = "up"`))
	var p page
	jsonPage(&p, code, []answer{{"ask", []symbol{{module + "query", "Answer"}}}})
	wantOnce(t, p.String(), "## ask\n\nThe answer.", "### Pod\n",
		`| 'first' | [Pod](#pod), optional | One \| pod. |`,
		"| 'rest' | list of [Pod](#pod) | The others. |",
		"| 'stuck' | boolean | Kept when false. |",
		"| 'gaps' | list of string |",
		"| 'up' | It runs. |\n| 'lost' | It is gone. |")
	wantFaults(t, &p, "query/answer.go:15: Forgotten has no description", "Vague has no description")
}

func TestATypeThatWritesItselfIsNotGuessed(t *testing.T) {
	code := newSource(files("query/answer.go", `package query
type Answer struct{ Nodes Set }
type Set struct{ bits []uint64 }
func (Set) MarshalJSON() ([]byte, error) { return nil, nil }`))
	code.fields(code.lookup(symbol{module + "query", "Answer"}))
	wantFaults(t, &page{err: code.err}, "query.Set has MarshalJSON")
}

func TestResourceHasTheBoundsOfItsSchema(t *testing.T) {
	tree := files("api/v1alpha1/gate.go", `package v1alpha1
import corev1 "k8s.io/api/core/v1"
// Gate waits.
type Gate struct { Spec Spec 'json:"spec"' }
type Spec struct {
	// checks must pass.
	// +required
	Checks []Check 'json:"checks"'
	// tolerations are added.
	Tolerations []corev1.Toleration 'json:"tolerations"'
}
type Check struct {
	// tries is how often.
	Tries int32 'json:"tries"'
}`, "deploy/chart/crds/gate.yaml", `spec:
  names: {kind: Gate}
  versions:
  - schema: {openAPIV3Schema: {properties: {spec: {required: [checks], properties: {
      tolerations: {maxItems: 64, items: {properties: {key: {}}}},
      checks: {minItems: 1, maxItems: 16, items: {properties: {tries: {default: 3, minimum: 1, maximum: 9}}}}}}}}}`)
	var p page
	code := newSource(tree)
	resourceSection(&p, code, code.lookup(symbol{api, "Gate"}), readSchemas(&p, tree)["Gate"])
	wantOnce(t, p.String(), `| 'checks' | list of object, required, 1 to 16 entries |  | Must pass. |
| 'checks[].tries' | integer, 1 to 9 | '3' | How often. |
| 'tolerations' | list of Kubernetes 'Toleration', at most 64 entries |  | Added. |`)
	if p.err != nil {
		t.Error(p.err)
	}
}

func TestSharedFlagsAreListedOnce(t *testing.T) {
	root := &cobra.Command{Use: "root"}
	for name, flags := range map[string][]string{"a": {"file", "live"}, "b": {"file", "live", "own"}, "c": {"file"}} {
		cmd := &cobra.Command{Use: name, Run: func(*cobra.Command, []string) {}}
		for _, flag := range flags {
			cmd.Flags().Bool(flag, false, "Help of "+flag+".")
		}
		root.AddCommand(cmd)
	}
	controller := pflag.NewFlagSet("controller", pflag.ContinueOnError)
	controller.Int("silent", 5, "")
	var p page
	flagsPage(&p, root, controller)
	wantOnce(t, p.String(), "Help of file.", "Help of live.", "Help of own.", "it takes '--file'.", "| '--silent INT' | '5' |")
	wantFaults(t, &p, "--silent has no help text")
}

func TestValuesPage(t *testing.T) {
	var p page
	valuesPage(&p, files(valuesFile, `## Image
# About images.

image:
  # The tag,
  # on two lines.
  tag: v1
  digest: ""
# All of them.
labels:
  a: b
`))
	wantOnce(t, p.String(), "## Image\n\nAbout images.", "| 'image.tag' | 'v1' | The tag, on two lines. |", `| 'labels' | '{"a":"b"}' |`)
	wantFaults(t, &p, "values.yaml:8: image.digest has no description")
}

func TestRulesPage(t *testing.T) {
	var p page
	rulesPage(&p, []lint.Rule{{Name: "old", Severity: lint.Error, NeedsNodes: true, Summary: "It loops."}, {Name: "new"}},
		"### old\n\nMend it.\n\n### gone\n\nText.\n")
	wantOnce(t, p.String(), "### old\n\n**error, needs nodes.** It loops.\n\nMend it.")
	wantFaults(t, &p, `"gone" is no rule`, "new has no description")
}
