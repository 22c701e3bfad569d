package manifest

import (
	"bytes"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// Written is an object as its author wrote it in YAML.
type Written struct {
	// Text is nil for an item of a List.
	Text []byte
	// Above and Below are the comments that stand outside the object, such as before a ---.
	Above, Below []byte

	document *Document
}

// Written returns the document's YAML, or nil if it was read from JSON.
func (d *Document) Written() *Written {
	s := d.locate.source
	if s == nil || !s.isYAML {
		return nil
	}
	w := &Written{document: d}
	if len(d.locate.path) == 0 {
		w.Text = s.text
	}
	if s.first == d {
		w.Above = s.above
	}
	if s.last == d {
		w.Below = s.below
	}
	return w
}

// Node returns a copy of the object's tree, with aliases written out, or nil if kyaml cannot parse it.
func (w *Written) Node() *yaml.Node {
	d, s := w.document, w.document.locate.source
	_, node := d.locate.find(nil)
	if node = yaml.CopyYNode(node); node == nil || w.Text != nil {
		return node
	}
	// The List is not printed, so its first and last items take its comments.
	before, after := listComments(s.tree)
	if s.first == d {
		node.HeadComment = joinComments(before, node.HeadComment)
	}
	if s.last == d {
		node.FootComment = joinComments(node.FootComment, after)
	}
	return node
}

// listComments returns the comments on a List's own fields, before its items and after them.
func listComments(list *yaml.Node) (before, after string) {
	if list.Kind != yaml.MappingNode {
		return "", list.FootComment
	}
	into := &before
	for pair := range slices.Chunk(list.Content, 2) {
		key, value := pair[0], pair[1]
		*into = joinComments(*into, key.HeadComment, key.LineComment, value.HeadComment, value.LineComment)
		if key.Value == "items" {
			into = &after
		}
		*into = joinComments(*into, value.FootComment, key.FootComment)
	}
	return before, joinComments(after, list.FootComment)
}

// StackTree parses a stack that starts at a line. No two functions share a node.
func StackTree(text []byte, line int) (*yaml.Node, *Error) {
	if _, fault := parseYAML(text, line); fault != nil {
		return nil, fault
	}
	tree, err := yamlTree(text)
	if err != nil {
		return nil, explainYAML(text, line, err)
	}
	return tree, nil
}

// yamlTree takes text that parseYAML has held to the limits on size and depth.
func yamlTree(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	// The parser takes CRLF after a comment for two line breaks.
	err := yaml.Unmarshal(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), &document)
	if err != nil || len(document.Content) == 0 {
		return &document, err
	}
	tree := expandAliases(document.Content[0], false)
	tree.HeadComment = joinComments(document.HeadComment, tree.HeadComment)
	tree.FootComment = joinComments(tree.FootComment, document.FootComment)
	return tree, nil
}

// expandAliases writes out aliases and merge keys, and keeps the last of a repeated key. Unlike kyaml's
// DeAnchor it keeps their order and comments. It changes the tree itself, unless it is asked for a copy.
func expandAliases(node *yaml.Node, asCopy bool) *yaml.Node {
	if node.Alias != nil {
		out := expandAliases(node.Alias, true)
		out.HeadComment, out.FootComment = node.HeadComment, joinComments(node.FootComment, node.LineComment)
		if out.Kind != yaml.ScalarNode {
			out.Line = node.Line
		}
		return out
	}
	// An alias must find its anchor as it was written.
	out, content := node, node.Content
	if asCopy = asCopy || node.Anchor != ""; asCopy {
		out = new(*node)
	}
	out.Anchor, out.Content = "", nil
	if node.Kind != yaml.MappingNode {
		for _, item := range content {
			out.Content = append(out.Content, expandAliases(item, asCopy))
		}
		return out
	}
	at := map[string]int{}
	put := func(key, value *yaml.Node, wins bool) {
		if i, taken := at[key.Value]; !taken {
			at[key.Value], out.Content = len(out.Content), append(out.Content, key, value)
		} else if wins {
			out.Content[i], out.Content[i+1] = key, value
		}
	}
	for pair := range slices.Chunk(content, 2) {
		key, value := expandAliases(pair[0], asCopy), expandAliases(pair[1], asCopy)
		if key.Tag != yaml.MergeTag {
			put(key, value, true)
			continue
		}
		out.FootComment = joinComments(out.FootComment, key.HeadComment, value.FootComment, key.FootComment)
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for _, source := range sources {
			for i := 0; i+1 < len(source.Content); i += 2 {
				put(source.Content[i], source.Content[i+1], false)
			}
		}
	}
	return out
}

func joinComments(comments ...string) string {
	return strings.Join(slices.DeleteFunc(comments, func(comment string) bool { return comment == "" }), "\n")
}
