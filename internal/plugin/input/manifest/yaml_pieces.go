package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	kubeyaml "sigs.k8s.io/yaml"
)

// maxPieceDepth bounds how often a text is gone through.
const maxPieceDepth = 32

var (
	errNotCut = errors.New("the text cannot be cut by its indentation")
	// keyOfCollection matches a key whose value is in brackets or on the lines below.
	keyOfCollection = regexp.MustCompile(`^(\s*"?[\w./-]+"?:)(?: +[\[{]| *\r?\n)`)
	// entryStart matches what can only start a key, or else a string.
	entryStart = regexp.MustCompile(`^[\w"']`)
)

// convertInPieces gives the library a large document in runs of entries of about a size, since it needs up to a hundred times
// its input in memory. A cut inside quotes or brackets leaves a piece that the library refuses, and then ok is false.
func convertInPieces(text []byte, size int) (converted []byte, ok bool) {
	// YAML ends a line at these too.
	if slices.ContainsFunc([]string{"\u0085", "\u2028", "\u2029"}, func(end string) bool { return bytes.Contains(text, []byte(end)) }) {
		return nil, false
	}
	converted, err := appendPieces(make([]byte, 0, len(text)), text, false, size, 0)
	// A key may be repeated in another piece, which is not valid.
	return converted, err == nil && jsontext.Value(converted).IsValid()
}

// appendPieces appends the JSON of a map or a list. inFlow is set if that stands in brackets.
func appendPieces(out, text []byte, inFlow bool, size, depth int) ([]byte, error) {
	runs, isList := cutFlow(text, size)
	isFlow := runs != nil
	if !isFlow && !inFlow {
		runs, isList = cutBlock(text, size)
	}
	if runs == nil || depth > maxPieceDepth {
		return nil, errNotCut
	}
	brackets := "{}"
	if isList {
		brackets = "[]"
	}
	separator := brackets[0]
	for _, run := range runs {
		out, separator = append(out, separator), ','
		if len(run) > size {
			if longer, err := appendEntry(out, run, isFlow, isList, size, depth+1); err == nil {
				out = longer
				continue
			} else if !errors.Is(err, errNotCut) {
				return nil, err
			}
		}
		piece, err := convertRun(run, isFlow, brackets)
		if err != nil {
			return nil, err
		} else if len(piece) <= len(brackets) || piece[0] != brackets[0] {
			return nil, errNotCut
		}
		out = append(out, piece[1:len(piece)-1]...)
	}
	return append(out, brackets[1]), nil
}

func convertRun(run []byte, isFlow bool, brackets string) ([]byte, error) {
	if !isFlow {
		return kubeyaml.YAMLToJSON(run)
	}
	// The library drops what follows a closing bracket. A last entry shows that it read to the end.
	converted, err := kubeyaml.YAMLToJSON(fmt.Appendf(nil, "[%c%s%c,%s]", brackets[0], run, brackets[1], standInDigits))
	if parts := elements(converted); len(parts) == 2 && string(parts[1]) == standInDigits {
		return parts[0], nil
	}
	return nil, cmp.Or(err, errNotCut)
}

// appendEntry appends one entry of a map or a list, whose value is such a collection itself.
func appendEntry(out, entry []byte, inFlow, inList bool, size, depth int) ([]byte, error) {
	if inList {
		if dash := indentOf(entry); !inFlow {
			entry[dash] = ' '
			defer func() { entry[dash] = '-' }()
		}
		return appendPieces(out, entry, inFlow, size, depth)
	}
	match := keyOfCollection.FindSubmatch(entry)
	if match == nil {
		return nil, errNotCut
	}
	empty, err := kubeyaml.YAMLToJSON(match[1])
	if err != nil || empty[0] != '{' {
		return nil, errNotCut
	}
	// What starts with a bracket on the key's line is no block.
	inFlow = inFlow || !bytes.HasSuffix(match[0], []byte("\n"))
	return appendPieces(append(out, bytes.TrimSuffix(empty[1:], []byte("null}"))...), entry[len(match[1]):], inFlow, size, depth)
}

// cutFlow is cutBlock for a collection in brackets. It only counts them, and cuts at commas.
func cutFlow(text []byte, size int) (runs [][]byte, isList bool) {
	text = bytes.Trim(text, " \r\n")
	if len(text) < 2 || !slices.Contains([]string{"[]", "{}"}, string([]byte{text[0], text[len(text)-1]})) {
		return nil, false
	}
	inner := bytes.TrimSuffix(bytes.TrimRight(text[1:len(text)-1], " \r\n"), []byte(","))
	var runStart, entryAt, depth int
	for i := 0; i <= len(inner); i++ {
		switch {
		case i == len(inner) || inner[i] == ',' && depth == 0:
			// A piece may end with a comma, so the library would not notice an empty entry, or a comment in place of one.
			if entry := bytes.TrimLeft(inner[entryAt:i], jsonSpace); len(entry) == 0 || entry[0] == '#' {
				return nil, false
			}
			if i-runStart > size && entryAt > runStart {
				runs, runStart = append(runs, inner[runStart:entryAt-1]), entryAt
			}
			entryAt = i + 1
		case inner[i] == '[' || inner[i] == '{':
			depth++
		case inner[i] == ']' || inner[i] == '}':
			depth--
		}
	}
	return append(runs, inner[runStart:]), text[0] == '['
}

// cutBlock cuts a block between its entries. A run that is over the size has only one. It returns nil for what is no plain block.
func cutBlock(text []byte, size int) (runs [][]byte, isList bool) {
	var runStart, entryAt, offset int
	endEntry := func() {
		if offset-runStart > size && entryAt > runStart {
			runs, runStart = append(runs, text[runStart:entryAt]), entryAt
		}
		entryAt = offset
	}
	indent := -1
	for line := range bytes.Lines(text) {
		if own := indentOf(line); !isBlankOrComment(line) && (indent < 0 || own <= indent) {
			isItem := startsItem(line, own)
			if indent < 0 {
				indent, isList, runStart, entryAt = own, isItem, offset, offset
			}
			if own < indent || !isItem && (isList || !entryStart.Match(line[own:])) {
				return nil, false
			}
			// A list in a map need not be indented.
			if isItem == isList {
				endEntry()
			}
		}
		offset += len(line)
	}
	if indent < 0 {
		return nil, false
	}
	endEntry()
	return append(runs, text[runStart:]), isList
}
