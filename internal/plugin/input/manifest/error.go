package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// Reason is the class of an Error.
type Reason string

// The reasons.
const (
	Unreadable Reason = "Unreadable" // the file is missing or cannot be read
	NoObjects  Reason = "NoObjects"  // the input is empty
	Syntax     Reason = "Syntax"     // not YAML or JSON
	Template   Reason = "Template"   // a Helm template that was not rendered
	Truncated  Reason = "Truncated"  // the input stops short
	OverLimit  Reason = "OverLimit"  // past MaxObjectSize or MaxDepth
	NotObject  Reason = "NotObject"  // YAML or JSON, but no Kubernetes object
	NotBuilt   Reason = "NotBuilt"   // a kustomization that cannot be built
	Invalid    Reason = "Invalid"    // an object with a wrong or missing field
)

// Error is a fault in the input. Its fields may hold any text from the input; its message is one line
// with no control characters.
type Error struct {
	Reason Reason
	File   string
	// Line counts from 1. It is 0 for a fault of the whole file.
	Line int
	// Object and Field are set when they are known.
	Object cluster.Ref
	Field  string
	Cause  string
	Remedy string
	// Fix, if set, is the corrected text as YAML. It is not part of the message.
	Fix string

	// InFolder is set if the user named only the folder, so that the other files still deserve an answer.
	InFolder bool

	// endsFile is set when the start of the next document cannot be found.
	endsFile bool
	// optional is set when there is an answer without the object.
	optional bool
}

func (e *Error) Error() string {
	message := e.File
	if e.Line > 0 {
		message += ":" + strconv.Itoa(e.Line)
	}
	if e.Object.Name != "" {
		message += ": " + e.Object.String()
	}
	if e.Field != "" {
		message += ": " + e.Field
	}
	message += ": " + e.Cause
	if e.Remedy != "" {
		message += "; " + e.Remedy
	}
	return printable(message)
}

func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// NotReadable words the error from opening or reading a file.
func NotReadable(file string, err error) *Error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	remedy := "check the path and its permissions"
	if strings.Contains(file, "://") {
		remedy = "URLs are not fetched: download it and pass the file"
	} else if errors.Is(err, fs.ErrNotExist) {
		remedy = "check the path"
	}
	return &Error{Reason: Unreadable, File: file, Cause: err.Error(), Remedy: remedy}
}

func noObjects(file string) *Error {
	return &Error{
		Reason: NoObjects, File: file, Cause: "no Kubernetes objects found",
		Remedy: "pass manifests or the output of kubectl tollgate snapshot (in a folder: .yaml, .yml or .json files)",
	}
}

func unrendered(line int) *Error {
	return &Error{
		Reason: Template, Line: line, Cause: "this is an unrendered Helm template",
		Remedy: "pipe the output of helm template to -f -",
	}
}

func truncated(line int, cause string) *Error {
	return &Error{Reason: Truncated, Line: line, Cause: cause, Remedy: "save or copy it again in full"}
}

func tooLarge(line int, what string) *Error {
	return &Error{
		Reason: OverLimit, Line: line,
		Cause:  fmt.Sprintf("%s is larger than the limit of %d MiB", what, MaxObjectSize>>20),
		Remedy: "split it up; only a List as kubectl prints it in JSON or YAML may be larger",
	}
}

func tooLargeForYAML(line int) *Error {
	return &Error{
		Reason: OverLimit, Line: line,
		Cause:  fmt.Sprintf("this object is larger than the limit of %d MiB for YAML, and the API server takes only 3 MiB", maxYAMLSize>>20),
		Remedy: "split it up, write it as JSON, or leave it out with --exclude",
	}
}

func tooDeep(line int) *Error {
	return &Error{
		Reason: OverLimit, Line: line,
		Cause:  fmt.Sprintf("the document is nested deeper than the limit of %d levels", MaxDepth),
		Remedy: "check what generated it",
	}
}

func notObject(line int, cause string) *Error {
	return &Error{
		Reason: NotObject, Line: line, Cause: "not a Kubernetes object: " + cause,
		Remedy: "pass manifests, such as the output of kubectl tollgate snapshot, helm template or kustomize build",
	}
}

func syntaxError(line int, cause, remedy string) *Error {
	return &Error{Reason: Syntax, Line: line, Cause: cause, Remedy: remedy}
}
