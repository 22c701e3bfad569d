package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// maxYAMLSize bounds one object, since the parser needs up to a hundred times its input in memory. The API server takes 3 MiB.
const maxYAMLSize = 4 << 20

var (
	kindKey    = regexp.MustCompile(`(?m)^(\{.*)?["']?kind["']? *:`)
	anchorName = regexp.MustCompile(`&[\w-]+`)
	aliasName  = regexp.MustCompile(`\*[\w-]+`)
)

// parseYAML reads one document that starts at a line.
func parseYAML(text []byte, line int) (*fragment, *Error) {
	if len(text) > maxYAMLSize && !kindKey.Match(text) {
		// A repository may hold a lock file or an OpenAPI description of this size.
		return nil, notObject(line, "it has no kind")
	}
	// kubectl's library silently drops what follows the top-level value, and an answer from half a document
	// would be wrong. Only a directive can end a map that starts in the first column.
	mayEndEarly := len(text) == 0 || !unicode.IsLetter(rune(text[0])) || bytes.Contains(text, []byte("\n%"))
	text = bytes.Clone(text)
	converted, fault := convertYAML(text, line, mayEndEarly)
	if fault != nil {
		return nil, fault
	}
	return newFragment(converted, line, newLocator(text, line, true))
}

// convertYAML takes values from the library that kubectl uses, so that "yes" and 0755 mean the same here.
func convertYAML(text []byte, line int, mayEndEarly bool) (jsontext.Value, *Error) {
	if len(text) > maxYAMLSize {
		return nil, tooLargeForYAML(line)
	}
	if mayEndEarly || usesAliases(text) {
		if fault := checkYAML(text, line); fault != nil {
			return nil, fault
		}
	}
	s, _ := shapesPool.Get().(*shapes)
	defer shapesPool.Put(s)
	converted, err := s.convert(text)
	if err != nil {
		return nil, cmp.Or(checkYAML(text, line), explainYAML(text, line, err))
	}
	return converted, nil
}

// checkYAML parses text with a newer library, whose errors have types and positions.
func checkYAML(text []byte, line int) *Error {
	var tree, next yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&tree)
	if err == nil {
		err = cmp.Or(decoder.Decode(&next), error(&yaml.LoadError{
			Stage: yaml.ParserStage, Message: "a second document starts without a --- on a line of its own",
		}))
	}
	if !errors.Is(err, io.EOF) {
		return explainYAML(text, line, err)
	}
	if expandedSize(&tree, map[*yaml.Node]int{}) > MaxObjectSize {
		fault := tooLarge(line, "with its aliases expanded, this document")
		fault.Remedy = "use fewer aliases, and none inside its own anchor"
		return fault
	}
	if key := findUnusableKey(&tree); key != nil {
		return explainYAML(text, line, &yaml.LoadError{
			Stage: yaml.ConstructorStage, Mark: yaml.Mark{Line: key.Line}, Message: "a key is null, a map or a list",
		})
	}
	return nil
}

// findUnusableKey returns the first key that JSON cannot have, or nil.
func findUnusableKey(node *yaml.Node) *yaml.Node {
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if isKey && slices.Contains([]string{"!!null", "!!map", "!!seq"}, child.ShortTag()) {
			return child
		}
		if key := findUnusableKey(child); key != nil {
			return key
		}
	}
	return nil
}

// usesAliases errs towards true.
func usesAliases(text []byte) bool {
	anchors := map[string]bool{}
	for _, anchor := range anchorName.FindAll(text, -1) {
		anchors[string(anchor[1:])] = true
	}
	if len(anchors) > 0 {
		for _, alias := range aliasName.FindAll(text, -1) {
			if anchors[string(alias[1:])] {
				return true
			}
		}
	}
	return false
}

// expandedSize estimates the bytes of a node with its aliases written out, up to just past the limit.
func expandedSize(node *yaml.Node, anchored map[*yaml.Node]int) int {
	const over = MaxObjectSize + 1
	if node.Alias != nil {
		return anchored[node.Alias]
	}
	if node.Anchor != "" {
		// This is what an alias inside its own anchor finds.
		anchored[node] = over
	}
	size := len(node.Value) + len(`"",`)
	for _, child := range node.Content {
		size = min(over, size+expandedSize(child, anchored))
	}
	if node.Anchor != "" {
		anchored[node] = size
	}
	return size
}
