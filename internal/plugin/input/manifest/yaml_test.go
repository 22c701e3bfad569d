package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kubeyaml "sigs.k8s.io/yaml"

	"tollgate.dev/tollgate/test/bench/synthetic"
)

// randomValue is often one that YAML 1.1 does not take for a string, or one character away from that.
func randomValue(random *rand.Rand) string {
	parts := strings.Fields(`y N yes No on OFF true False null ~ 0 1 7 9 12 0755 0x 0b 0o 1F e E 1e3 _ - + . : / @ = a Gi web .inf .nan
		2026-01-01 T00:00:00Z 10.0.0.1 999999999 ` + standInDigits)
	var value string
	for range 1 + random.IntN(3) {
		value += parts[random.IntN(len(parts))]
	}
	return value
}

// randomYAML writes a block with $ for its values. Some of it is not valid, and some only looks like structure.
func randomYAML(random *rand.Rand, indent string, depth int) string {
	var out strings.Builder
	isList := depth > 0 && random.IntN(3) == 0
	for i := range 1 + random.IntN(4) {
		start := fmt.Sprintf("%sk%d:", indent, i)
		if isList {
			start = indent + "-"
		} else if random.IntN(12) == 0 {
			start = indent + []string{"k0:", "yes:", "1:", `"q":`, "<<:", "? x\n" + indent + ":"}[random.IntN(6)]
		}
		unusual := []string{
			" |\n>  a: $\n>  # b: $\n\n", " >-\n>  - $\n>  - \"$\"\n", " |+\n>  $\n\n", " |1\n>  a: $\n", " $\n>  - $\n", " \"x\n>a: $\n>b: c\"\n",
			" 'x\n>- $\n>  '\n", " {a: $\n>  , b: \"$\"\n>  }\n", " [\n>a: $\n>]\n", " $ # c: $\n", " !!str $\n", " !!float\n>  $\n", "\n",
			" &a $\n", " *a\n", " &a\n>  a: $\n", " $\r\n", " \"$\"\n>  $\n", "\n>- $\n>- a: $\n>  b: $\n", " a: $\n", " $\n# c\n", " $\n b: $\n",
			"\n>  {a: $}\n>  b: $\n", "\n>  $\n", " $\u2028b: $\n", " \x01\n", "\n>\ta: $\n",
			" [$, [$,$], {a: $, b: [$, $]},]\n", " {\"a\": {b: [$, $], c: $}, d: \"x, [$\", e: '], y'}\n", " [$, # c, d\n>$,\n>$]\n", " [$,,$]\n",
			" [$], [$]\n", " [a: [$, $], $]\n", " {a:\n>  b: $, c: $}\n", " [$, $]: [$]\n", " {a: $, a: $, b}\n", " [ ]\n", " [$, # c\n>,$]\n",
		}
		switch n := random.IntN(10); {
		case n < 3 && depth < 3:
			out.WriteString(start + "\n" + randomYAML(random, indent+"  ", depth+1))
		case n < 5:
			out.WriteString(start + strings.ReplaceAll(unusual[random.IntN(len(unusual))], "\n>", "\n"+indent))
		case n < 6:
			out.WriteString(start + " \"$\"\n")
		default:
			out.WriteString(start + " $\n")
		}
	}
	return out.String()
}

func TestShapesGiveWhatTheLibraryDoes(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 1)), &shapes{known: map[string]*filling{}}
	filled := 0
	for range 4000 {
		text := randomYAML(random, "", 0)
		for strings.Contains(text, "$") {
			text = strings.Replace(text, "$", randomValue(random), 1)
		}
		want, wantErr := kubeyaml.YAMLToJSON([]byte(text))
		if got, err := s.convert([]byte(text)); !bytes.Equal(got, want) || (err == nil) != (wantErr == nil) {
			t.Fatalf("by its shape, %q gave %s, %v; want %s, %v", text, got, err, want, wantErr)
		}
		if f := s.known[string(s.shape)]; f != nil && len(f.indexes) > 0 {
			filled++
		}
	}
	if filled < 1000 {
		t.Errorf("only %d texts were converted by their shape", filled)
	}
}

func TestAnOversizedYAMLObjectIsRefusedAndTheRestIsRead(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n"
	bulk := "data: [" + strings.Repeat("1,", maxYAMLSize/2) + "]\n"
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"an object":         {"kind: ConfigMap\n" + bulk + "---\n" + pod, []string{"1 OverLimit", "4 v1 Pod default/a"}},
		"an item of a List": {"kind: List\napiVersion: v1\nitems:\n- a: b\n  " + bulk + "---\n" + pod, []string{"4 OverLimit", "7 v1 Pod default/a"}},
		"other YAML":        {"openapi: 3.0.0\n" + bulk + "---\n" + pod, []string{"1 NotObject", "4 v1 Pod default/a"}},
	} {
		if diff := cmp.Diff(test.want, outline(stdin(test.text))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestADumpHasFewShapes(t *testing.T) {
	s, objects := &shapes{known: map[string]*filling{}}, slices.Collect(synthetic.Cluster(10))
	for _, object := range objects {
		want, _ := json.Marshal(object)
		text, _ := kubeyaml.JSONToYAML(want)
		want, _ = lastKeyWins(want)
		if got, err := s.convert(text); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %s, %v; want %s", got, err, want)
		}
	}
	if len(s.known) > len(objects)/5 {
		t.Errorf("%d objects have %d shapes", len(objects), len(s.known))
	}
}

// The documents fill more batches than are parsed at once, and other forms and faults stand between them.
func TestALongStreamKeepsItsOrderAndLines(t *testing.T) {
	var text strings.Builder
	var want []string
	line := 1
	add := func(document, outline string) {
		want = append(want, fmt.Sprintf(outline, line))
		text.WriteString(document + "---\n")
		line += newlines([]byte(document)) + 1
	}
	for i := range 8 * maxBatches {
		add(fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata:\n  name: p%d\nnote: %s\n", i, strings.Repeat("x", batchSize/4)),
			fmt.Sprintf("%%d v1 Pod default/p%d", i))
		switch i {
		case 2:
			add(jsonPod+"\n", "%d v1 Pod default/a")
		case 3, 9:
			add("a: b: c\n", "%d Syntax")
		}
	}
	if diff := cmp.Diff(want, outline(stdin(text.String()))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
