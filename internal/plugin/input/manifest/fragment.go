package manifest

import (
	"bytes"
	"cmp"
	stdjson "encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/runtime"
)

type typeMeta struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
}

func (t typeMeta) complete() bool { return t.APIVersion != "" && t.Kind != "" }

// or fills what is missing from a fallback.
func (t typeMeta) or(fallback typeMeta) typeMeta {
	return typeMeta{cmp.Or(t.APIVersion, fallback.APIVersion), cmp.Or(t.Kind, fallback.Kind)}
}

// fragment is a value from the input that may turn out to be an object, a List or neither.
type fragment struct {
	typeMeta
	json   jsontext.Value
	line   int
	locate locator

	metadata, items jsontext.Value
	// decoded is the object, if that was done ahead.
	decoded runtime.Object
}

func newFragment(value jsontext.Value, line int, locate locator) (*fragment, *Error) {
	if nestedTooDeep(value) {
		return nil, tooDeep(line)
	}
	f := &fragment{json: value, line: line, locate: locate}
	err := f.readTop()
	if errors.Is(err, jsontext.ErrDuplicateName) {
		if f.json, err = lastKeyWins(value); err == nil {
			err = f.readTop()
		}
	}
	if err != nil {
		return nil, syntaxError(line, err.Error(), "check the syntax of this object")
	}
	return f, nil
}

// readTop takes the fields that tell what the value is. They may be of any type in a foreign file.
func (f *fragment) readTop() error {
	if f.json.Kind() != '{' {
		return nil
	}
	var top struct {
		APIVersion jsontext.Value `json:"apiVersion"`
		Kind       jsontext.Value `json:"kind"`
		Metadata   jsontext.Value `json:"metadata"`
		Items      jsontext.Value `json:"items"`
	}
	err := json.Unmarshal(f.json, &top, jsontext.AllowInvalidUTF8(true))
	f.typeMeta = typeMeta{stringOf(top.APIVersion), stringOf(top.Kind)}
	f.metadata, f.items = top.Metadata, top.Items
	return err
}

// lastKeyWins settles repeated keys as kubectl does, by way of a map.
func lastKeyWins(value jsontext.Value) (jsontext.Value, error) {
	decoder := stdjson.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	var decoded any
	if err := decoder.Decode(&decoded); err != nil {
		return nil, err
	}
	return stdjson.Marshal(decoded)
}

func (f *file) emitOrFail(value *fragment, err *Error) {
	if err != nil {
		f.fail(err)
	} else {
		f.emit(value, typeMeta{})
	}
}

// emit yields the objects in a value. What it lacks of a type it inherits from its list.
func (f *file) emit(value *fragment, inherited typeMeta) {
	switch kind := value.json.Kind(); {
	case f.failed():
		f.abandon(NotReadable(f.name, f.err))
	case kind == 'n':
	case kind == '[':
		f.emitItems(value.json, value.locate, typeMeta{})
	case kind != '{':
		f.fail(notObject(value.line, "expected a map with apiVersion and kind, found "+describeValue(value.json)))
	case value.items.Kind() == '[', strings.HasSuffix(value.Kind, "List") && value.items.Kind() == 'n', value.Kind == "List":
		if f.acceptList(value.typeMeta, value.line) && len(value.items) > 0 {
			f.emitItems(value.items, value.locate.under("items"), value.ofItems())
		}
	default:
		if document, err := f.newDocument(value, inherited); err != nil {
			f.fail(err)
		} else {
			s := value.locate.source
			s.first, s.last = cmp.Or(s.first, document), document
			f.found(document)
		}
	}
}

func (f *file) emitItems(array jsontext.Value, locate locator, inherited typeMeta) {
	items := elements(array)
	if items == nil && array.Kind() != 'n' {
		cause := "expected a list, found " + describeValue(array)
		f.fail(&Error{Reason: Invalid, Line: locate.line(), Field: "items", Cause: cause, Remedy: listRemedy})
	}
	for i := 0; i < len(items) && f.reading(); i++ {
		locateItem := locate.under(strconv.Itoa(i))
		if item, err := newFragment(items[i], locateItem.line(), locateItem); err != nil {
			f.fail(err)
		} else {
			f.emit(item, inherited)
		}
	}
}

func (f *file) newDocument(value *fragment, inherited typeMeta) (*Document, *Error) {
	t := value.or(inherited)
	d := &Document{APIVersion: t.APIVersion, Kind: t.Kind, File: f.name, Line: value.line, JSON: value.json, locate: value.locate}
	d.InFolder, d.defaultNamespace, d.kinds = f.inFolder, f.Namespace, f.Kinds

	var metadata struct {
		Name         string         `json:"name"`
		GenerateName string         `json:"generateName"`
		Namespace    string         `json:"namespace"`
		UID          jsontext.Value `json:"uid"`
	}
	var malformed error
	if len(value.metadata) > 0 {
		malformed = json.Unmarshal(value.metadata, &metadata, jsontext.AllowInvalidUTF8(true))
	}
	d.Name, d.Namespace = cmp.Or(metadata.Name, metadata.GenerateName), metadata.Namespace
	d.generated, d.stored = metadata.Name == "" && d.Name != "", stringOf(metadata.UID) != ""

	if f.hasContent && t == (typeMeta{}) {
		d.restoreSavedFunction()
	}
	if err := checkType(d); err != nil {
		return nil, err
	}
	if malformed != nil {
		return nil, d.decodeError("/metadata", malformed)
	}
	for _, field := range [][2]string{{"metadata.name", d.Name}, {"metadata.namespace", d.Namespace}} {
		if helmBuiltIn.MatchString(field[1]) {
			return nil, unrendered(d.LineOf(field[0]))
		}
	}
	if t != value.typeMeta {
		d.JSON = withType(value.json, t)
	}

	if d.resolveVariables(f.variables); bytes.Equal(d.JSON, value.json) {
		d.decoded = value.decoded
	}
	d.Namespace = f.namespaceOf(d)
	return d, nil
}

// checkType tells a manifest that lacks apiVersion or kind from a file that is no manifest: a
// Chart.yaml has an apiVersion, and a values.yaml may have a kind, but neither has a metadata.name.
func checkType(d *Document) *Error {
	var missing string
	switch {
	case d.APIVersion == "" && d.Kind == "":
		return notObject(d.Line, "it has no apiVersion and no kind")
	case d.GroupVersionKind().Group == "kustomize.config.k8s.io":
		err := notObject(d.Line, "it is a kustomization")
		err.Remedy = "pass its folder with -k"
		return err
	case d.APIVersion == "":
		missing = "apiVersion"
	case d.Kind == "":
		missing = "kind"
	default:
		return nil
	}
	if d.Name == "" {
		return notObject(d.Line, "it has no "+missing)
	}
	return &Error{
		Reason: Invalid, Line: d.LineOf(missing), Field: missing,
		Cause: "missing, or not a string", Remedy: "every object needs apiVersion and kind",
	}
}

// withType writes apiVersion and kind into an object, which is valid JSON.
func withType(object jsontext.Value, t typeMeta) jsontext.Value {
	typed, _ := json.Marshal(t)
	if own := bytes.TrimSpace(object[1 : len(object)-1]); len(own) > 0 {
		typed = slices.Concat([]byte("{"), own, []byte(","), typed[1:])
	}
	if !jsontext.Value(typed).IsValid() {
		// The object had one of the two, or an empty one.
		typed, _ = lastKeyWins(typed)
	}
	return typed
}
