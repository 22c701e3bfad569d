// Package manifest reads Kubernetes objects from files and standard input, as kubectl's -f
// does, and knows the file and line of each.
//
// Input.Documents streams the objects; Loader feeds them to a cluster.Builder. Lists are read item by
// item, so a dump may be of any size. The package never talks to a cluster.
package manifest

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/core/workload"
)

// Limits on one object. A List is not limited, but each of its items is.
const (
	// MaxObjectSize is in bytes, before and after YAML aliases are expanded. An API server takes 3 MiB.
	MaxObjectSize = 16 << 20
	// MaxDepth is how deep maps and lists may nest.
	MaxDepth = 1000
)

// StdinName is the file name that documents and errors from standard input carry.
const StdinName = "<stdin>"

// Input is what the flags -f and -n name.
type Input struct {
	// Paths holds files and "-". Package tree reads folders.
	Paths []string
	// Stdin is read for "-".
	Stdin io.Reader
	// Namespace is for objects that name none. Empty means "default".
	Namespace string
	// FunctionNamespace and ProfileNamespace are the same for OpenFaaS. Empty means its default.
	FunctionNamespace, ProfileNamespace string
	// Kinds is as in a Loader.
	Kinds *workload.Table
	// Getenv, if set, gives the variables of a stack their values.
	Getenv func(string) string
	// Progress, if set, is told how many bytes of a file have been read. The size of a pipe is 0.
	Progress func(file string, read, size int64)
	// ShareReplicas makes a dump several times as quick to read. The object of a stored pod that has a
	// controller then shares memory with its siblings, and has only the fields that placement reads;
	// it and its document are valid only until the next.
	ShareReplicas bool

	// onlyLines, if set, is sorted, and lets a List pass over the items that have none of these lines.
	onlyLines []int
	// streamAbove, unless 0, replaces the constant of that name, so that tests need no large input.
	streamAbove int
}

// Stream yields objects in order, with Lists flattened and duplicates kept. Each pair has either a document or an *Error.
// After an error it goes on with the next document that it can find, unless the caller stops.
type Stream = iter.Seq2[*Document, error]

// Documents yields the objects of all paths.
func (in Input) Documents() Stream {
	var streams []Stream
	for _, path := range in.Paths {
		streams = append(streams, in.Named(path))
	}
	return Join(in.Paths, streams)
}

// Join makes one input of the streams that paths gave. It is an error if they are all empty.
func Join(paths []string, streams []Stream) Stream {
	return func(yield func(*Document, error) bool) {
		empty, generated := true, map[cluster.Ref]int{}
		for _, stream := range streams {
			for d, err := range stream {
				if empty = false; err == nil && d.IsGenerated() {
					// Each of these becomes an object of its own, so one must not replace another.
					generated[d.Ref()]++
					if n := generated[d.Ref()]; n > 1 {
						d = new(*d)
						d.Name = fmt.Sprintf("%s(%d)", d.Name, n)
					}
				}
				if !yield(d, err) {
					return
				}
			}
		}
		if empty {
			names := slices.Clone(paths)
			if i := slices.Index(names, "-"); i >= 0 {
				names[i] = StdinName
			}
			yield(nil, noObjects(strings.Join(names, ", ")))
		}
	}
}

// Named yields the objects of a file that the user named, or of "-". It must be a manifest.
func (in Input) Named(path string) Stream {
	return func(yield func(*Document, error) bool) {
		if w := in.newWalk(yield); path == "-" {
			w.readStdin()
		} else {
			w.readFile(path)
		}
	}
}

// Found yields the objects of a file that was found in a folder. One that is empty, or holds other data, yields nothing.
func (in Input) Found(name string, content io.Reader) Stream {
	return func(yield func(*Document, error) bool) {
		(&file{walk: in.newWalk(yield), name: name, inFolder: true}).read(content)
	}
}

// namespaceOf returns the namespace that a document has once it is applied.
func (in *Input) namespaceOf(d *Document) string {
	typed := d.typedKind()
	switch foreign, _ := platform.KindOf(d.GroupVersionKind().GroupKind()); {
	case typed != nil && !typed.namespaced:
		return ""
	case typed != nil, foreign.Resource == platform.DevWorkspaces:
		return cmp.Or(d.Namespace, in.Namespace)
	case foreign.Resource == platform.Functions:
		return cmp.Or(d.Namespace, in.FunctionNamespace, platform.FunctionNamespace)
	case foreign.Resource == platform.Profiles:
		return cmp.Or(d.Namespace, in.ProfileNamespace, cluster.DefaultSettings().OpenFaaSNamespace)
	default:
		return d.Namespace
	}
}

// walk is the reading of one stream.
type walk struct {
	Input
	yield   func(*Document, error) bool
	stopped bool
	// variables holds the values that a Flux Kustomization gives.
	variables map[string]string
}

func (in Input) newWalk(yield func(*Document, error) bool) *walk {
	in.Namespace = cmp.Or(in.Namespace, metav1.NamespaceDefault)
	return &walk{Input: in, yield: yield}
}

func (w *walk) send(document *Document, err error) {
	w.stopped = w.stopped || !w.yield(document, err)
}

func (w *walk) readStdin() {
	f := &file{walk: w, name: StdinName}
	if w.Stdin != nil {
		f.read(w.Stdin)
	}
	if !f.hasContent {
		// Most likely the command before the pipe failed. An answer from the other files would hide that.
		err := noObjects(StdinName)
		err.Remedy = "check the command that feeds it"
		w.send(nil, err)
	}
}

func (w *walk) readFile(path string) {
	opened, err := os.Open(path)
	if err != nil {
		w.send(nil, NotReadable(path, err))
		return
	}
	defer func() { _ = opened.Close() }()
	f := &file{walk: w, name: path}
	if f.read(opened); !f.hasContent {
		// Most likely the command that wrote it failed.
		err := noObjects(path)
		err.Cause, err.Remedy = "the file is empty", "check the command that wrote it, or leave it out"
		w.send(nil, err)
	}
}
