package manifest

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// Built is an object as a kustomization gives it.
type Built struct {
	JSON    []byte
	Overlay string
	// File is where it came from, and Sources holds the objects that are written there.
	File    string
	Sources []*Document
	// Patches returns those that may have changed it, in the order of applying.
	Patches func() []Patch
	// Variables holds the values that a Flux Kustomization gives.
	Variables map[string]string
	InFolder  bool
}

// Patch is the text of a strategic merge patch or a JSON patch.
type Patch struct {
	File string
	// Line is that of the text's first line in the file.
	Line int
	Text []byte
	// Targeted is set if Kind and Name, which are regular expressions, choose its objects.
	Targeted   bool
	Kind, Name string
}

// origin is what a built object was made of.
type origin struct {
	// source is nil for a generated object.
	source  *Document
	patches func() []parsedPatch
	built   outlined
}

type parsedPatch struct {
	Patch
	roots []*yaml.Node
}

func parsePatches(patches []Patch) (parsed []parsedPatch) {
	for _, patch := range patches {
		p := parsedPatch{Patch: patch}
		decoder := yaml.NewDecoder(bytes.NewReader(bytes.ReplaceAll(patch.Text, []byte("\r\n"), []byte("\n"))))
		for document := new(yaml.Node); decoder.Decode(document) == nil && len(document.Content) > 0; document = new(yaml.Node) {
			p.roots = append(p.roots, expandAliases(document.Content[0], false))
		}
		parsed = append(parsed, p)
	}
	return parsed
}

// FromBuilt returns a document whose places are in the files that the object was built from.
func (in Input) FromBuilt(built Built) (*Document, *Error) {
	f := &file{walk: in.newWalk(nil), name: built.File, inFolder: built.InFolder}
	f.variables = built.Variables
	value, fault := newFragment(built.JSON, 1, newLocator(built.JSON, 1, false))
	var d *Document
	if fault == nil {
		d, fault = f.newDocument(value, typeMeta{})
	}
	if fault != nil {
		fault.File, fault.Line, fault.InFolder = built.File, 0, built.InFolder
		return nil, fault
	}
	d.Overlay, d.locate = built.Overlay, locator{}
	d.origin = &origin{
		source: sourceOf(d, built.Sources), built: outlined{value: d.Unresolved()},
		patches: sync.OnceValue(func() []parsedPatch { return parsePatches(built.Patches()) }),
	}
	if d.origin.source != nil {
		d.Line = d.origin.source.Line
	}
	return d, nil
}

// sourceOf allows for a prefix, a suffix, another namespace, and at last for another name.
func sourceOf(built *Document, sources []*Document) (best *Document) {
	if len(sources) == 1 {
		return sources[0]
	}
	name, bestScore := built.writtenName(), -1
	for _, source := range sources {
		if source.Kind != built.Kind {
			continue
		}
		score := 0
		if own := source.writtenName(); strings.Contains(name, own) {
			score = 2 * len(own)
		}
		if source.Namespace == built.Namespace {
			score++
		}
		if score > bestScore {
			best, bestScore = source, score
		}
	}
	return best
}

func (d *Document) writtenName() string {
	if d.unresolved == nil {
		return d.Name
	}
	_, name := follow(d.unresolved, "/metadata/name")
	return stringOf(name)
}

// mention is where a resource or a patch writes a field.
type mention struct {
	file string
	line int
	node *yaml.Node
}

// placeInSources prefers the last patch that wrote the field's whole value, then the resource, then a patch that wrote a part.
// Kustomize keeps no record of which patch changed what, so this goes by the values.
func (d *Document) placeInSources(path []string) (file string, line int) {
	// values[i] is the built value at path[:i].
	part := &d.origin.built
	values := []jsontext.Value{part.value}
	for _, step := range path {
		if part, _ = part.child(step); part.value == nil {
			break
		}
		values = append(values, part.value)
	}
	path = path[:len(values)-1]
	nearest, inSource := mention{file: d.File, line: d.Line}, false
	if source := d.origin.source; source != nil {
		if _, root := source.locate.find(nil); root != nil {
			nearest, inSource = descend(mention{d.File, d.Line, root}, source.locate.source.line, path, values)
		}
	}
	if len(path) == 0 {
		return d.File, d.Line
	}
	var inPatches []mention
	for _, patch := range d.origin.patches() {
		inPatches = append(inPatches, d.mentionsIn(patch, path, values)...)
	}
	value := values[len(path)]
	for _, m := range slices.Backward(inPatches) {
		if agrees(m.node, value, true) {
			return m.file, m.line
		}
	}
	if !inSource && len(inPatches) > 0 {
		nearest = inPatches[len(inPatches)-1]
	}
	return nearest.file, nearest.line
}

// descend follows a path of the built object through a source whose text starts at a line, as far as it can.
func descend(from mention, start int, path []string, values []jsontext.Value) (nearest mention, reached bool) {
	for i, step := range path {
		label, node := child(from.node, step)
		if from.node.Kind == yaml.SequenceNode {
			node = sameEntry(from.node, node, values[i+1])
			label = node
		}
		if node == nil {
			return from, false
		}
		from.line, from.node = start+max(label.Line, 1)-1, node
	}
	return from, true
}

// sameEntry finds an entry in a list that patches may have reordered. atIndex is the one in the same position, or nil.
func sameEntry(list, atIndex *yaml.Node, built jsontext.Value) *yaml.Node {
	candidates := list.Content
	if atIndex != nil {
		if agrees(atIndex, built, true) {
			return atIndex
		}
		candidates = slices.Concat([]*yaml.Node{atIndex}, candidates)
	}
	name := stringOf(members(built)["name"])
	for _, matches := range []func(*yaml.Node) bool{
		func(entry *yaml.Node) bool { return agrees(entry, built, true) },
		func(entry *yaml.Node) bool { _, own := child(entry, "name"); return own != nil && own.Value == name },
		func(entry *yaml.Node) bool { return agrees(entry, built, false) },
	} {
		if i := slices.IndexFunc(candidates, matches); i >= 0 {
			return candidates[i]
		}
	}
	return nil
}

// agrees reports whether a built value has all that a node says and, if wholly is set, no more.
func agrees(node *yaml.Node, built jsontext.Value, wholly bool) bool {
	switch node.Kind {
	case yaml.MappingNode:
		fields, said := members(built), 0
		for pair := range slices.Chunk(node.Content, 2) {
			// Directives and deletions leave nothing behind.
			if key := pair[0].Value; !strings.HasPrefix(key, "$") && pair[1].Tag != yaml.NodeTagNull {
				if said++; fields[key] == nil || !agrees(pair[1], fields[key], wholly) {
					return false
				}
			}
		}
		return built.Kind() == '{' && (!wholly || said == len(fields))
	case yaml.SequenceNode:
		entries := elements(built)
		for _, entry := range node.Content {
			if !slices.ContainsFunc(entries, func(own jsontext.Value) bool { return agrees(entry, own, wholly) }) {
				return false
			}
		}
		return built.Kind() == '[' && (!wholly || len(entries) == len(node.Content))
	default:
		return node.Value == string(built) || built.Kind() == '"' && node.Value == stringOf(built)
	}
}

// mentionsIn returns where a patch writes a field of this object.
func (d *Document) mentionsIn(patch parsedPatch, path []string, values []jsontext.Value) (mentions []mention) {
	names := []string{d.writtenName()}
	if d.origin.source != nil {
		names = append(names, d.origin.source.writtenName())
	}
	// Between the resource and the result, an object may have had a name with only some of its prefixes.
	wasNamed := func(name string) bool {
		return slices.Contains(names, name) || strings.Contains(names[0], name) && strings.Contains(name, names[len(names)-1])
	}
	if patch.Targeted && (!selects(patch.Kind, d.Kind) || !selects(patch.Name, names...) && !wasNamed(patch.Name)) {
		return nil
	}
	add := func(from mention, skipped int) {
		if m, reached := descend(from, patch.Line, path[skipped:], values[skipped:]); reached {
			mentions = append(mentions, m)
		}
	}
	for _, root := range patch.roots {
		if root.Kind != yaml.SequenceNode {
			if patch.Targeted || scalarAt(root, "kind") == d.Kind && wasNamed(scalarAt(root, "metadata", "name")) {
				add(mention{patch.File, patch.Line, root}, 0)
			}
			continue
		}
		for _, operation := range root.Content {
			steps := slices.Collect(jsontext.Pointer(scalarAt(operation, "path")).Tokens())
			label, value := child(operation, "value")
			if value != nil && scalarAt(operation, "op") != "test" && startsWith(path, steps) && agrees(value, values[len(steps)], false) {
				add(mention{patch.File, patch.Line + label.Line - 1, value}, len(steps))
			}
		}
	}
	return mentions
}

// startsWith lets any index stand for any other, since later operations may have moved an entry.
func startsWith(path, steps []string) bool {
	isIndex := func(step string) bool { _, err := strconv.Atoi(step); return err == nil || step == "-" }
	return len(steps) <= len(path) &&
		slices.EqualFunc(path[:len(steps)], steps, func(a, b string) bool { return a == b || isIndex(a) && isIndex(b) })
}

func selects(pattern string, texts ...string) bool {
	expression, err := regexp.Compile("^(?:" + pattern + ")$")
	return pattern == "" || err == nil && slices.ContainsFunc(texts, expression.MatchString)
}

func scalarAt(node *yaml.Node, path ...string) string {
	for _, step := range path {
		if _, node = child(node, step); node == nil {
			return ""
		}
	}
	return node.Value
}
