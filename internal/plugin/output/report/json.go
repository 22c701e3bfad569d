package report

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf16"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tollgate.dev/tollgate/internal/core/workload"
)

// plainKinds writes a custom kind without its group, as its objects and scripts name it.
var plainKinds = jsonv2.WithMarshalers(jsonv2.MarshalToFunc(func(out *jsontext.Encoder, text string) error {
	if short := workload.WithoutGroup(text); short != text && out.StackPointer().LastToken() == "kind" {
		return out.WriteToken(jsontext.String(short))
	}
	return errors.ErrUnsupported
}))

// JSON writes an answer, indented. A nil slice is written as [], never as null. It writes as it goes, since an answer
// that names every node for every workload can be larger than the memory.
func JSON[T any](out io.Writer, answer T) error {
	buffered := bufio.NewWriterSize(out, 1<<16)
	encoder := jsontext.NewEncoder(printableWriter{buffered}, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return cmp.Or(jsonv2.MarshalEncode(encoder, answer, plainKinds, jsonv2.Deterministic(true)), buffered.Flush())
}

// printableWriter applies PrintableJSON. An encoder writes whole tokens, and so never cuts a character in two.
type printableWriter struct{ out io.Writer }

func (w printableWriter) Write(data []byte) (int, error) {
	if !slices.ContainsFunc(data, func(b byte) bool { return b > '~' }) {
		// The encoder has escaped ASCII's other control characters.
		return w.out.Write(data)
	}
	_, err := io.WriteString(w.out, PrintableJSON(string(data)))
	return len(data), err
}

// PrintableJSON escapes what a terminal would obey. Outside strings, the only such character is the newline.
func PrintableJSON(text string) string {
	return escape(text, func(r rune) string {
		if r == '\n' {
			return "\n"
		}
		var escaped string
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

// JSONList writes Kubernetes objects as a v1 List.
func JSONList(out io.Writer, objects []json.RawMessage) error {
	return JSON(out, struct {
		APIVersion string            `json:"apiVersion"`
		Kind       string            `json:"kind"`
		Items      []json.RawMessage `json:"items"`
	}{"v1", "List", objects})
}
