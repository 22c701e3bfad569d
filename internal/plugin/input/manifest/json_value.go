package manifest

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// members returns the fields of a JSON object, and nil for any other value.
func members(value jsontext.Value) (fields map[string]jsontext.Value) {
	if json.Unmarshal(value, &fields, lenient) != nil {
		return nil
	}
	return fields
}

// elements returns the entries of a JSON array, and nil for any other value.
func elements(value jsontext.Value) (entries []jsontext.Value) {
	if json.Unmarshal(value, &entries, lenient) != nil {
		return nil
	}
	return entries
}

// encode is the reverse of members and elements.
func encode[T map[string]jsontext.Value | []jsontext.Value](parts T) jsontext.Value {
	// The parts are valid JSON.
	value, _ := json.Marshal(parts, lenient, json.Deterministic(true))
	return value
}

// stringOf returns the content of a JSON string, and "" for any other value.
func stringOf(value jsontext.Value) string {
	if value.Kind() != '"' {
		return ""
	}
	// The only error left is invalid UTF-8, which is replaced.
	unquoted, _ := jsontext.AppendUnquote(nil, value)
	return string(unquoted)
}

// follow returns the field path of a JSON pointer, and the value there or nil.
func follow(value jsontext.Value, pointer jsontext.Pointer) (field string, found jsontext.Value) {
	field, part := (&outlined{value: value}).follow(pointer)
	return field, part.value
}

// outlined is a JSON value that is taken apart only once, however many of its parts are looked up.
type outlined struct {
	value   jsontext.Value
	members map[string]*outlined
	entries []outlined
}

func (o *outlined) follow(pointer jsontext.Pointer) (field string, found *outlined) {
	for step := range pointer.Tokens() {
		var isEntry bool
		if o, isEntry = o.child(step); isEntry {
			field += "[" + step + "]"
		} else {
			field = childField(field, step)
		}
	}
	return field, o
}

// child returns the part at a key or an index. One that is absent has no value.
func (o *outlined) child(step string) (part *outlined, isEntry bool) {
	switch kind := o.value.Kind(); {
	case kind == '{' && o.members == nil:
		o.members = map[string]*outlined{}
		for key, value := range members(o.value) {
			o.members[key] = &outlined{value: value}
		}
	case kind == '[' && o.entries == nil:
		for _, value := range elements(o.value) {
			o.entries = append(o.entries, outlined{value: value})
		}
	}
	if part := o.members[step]; part != nil {
		return part, false
	}
	if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(o.entries) {
		return &o.entries[i], true
	}
	return &outlined{}, false
}

var plainKey = regexp.MustCompile(`^[\w-]+$`)

// childField extends a field path by a key.
func childField(field, key string) string {
	if !plainKey.MatchString(key) {
		return field + "[" + key + "]"
	}
	return strings.TrimPrefix(field+"."+key, ".")
}

func pointerOf(steps []string) (at jsontext.Pointer) {
	for _, step := range steps {
		at = at.AppendToken(step)
	}
	return at
}
