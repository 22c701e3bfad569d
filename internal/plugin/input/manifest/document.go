package manifest

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/workload"
)

// Document is one object of the input, of any kind.
type Document struct {
	APIVersion string
	Kind       string
	// Namespace is filled from Input.Namespace for the namespaced kinds that Tollgate reads, and is
	// empty for the cluster-scoped ones. For other kinds it is as written.
	Namespace string
	// Name is the generateName of an object that has no name, with "(2)" and so on added to repeats.
	Name string

	File string
	// Line is where the object starts, counted from 1.
	Line int
	// Overlay names the kustomization that built the object, if one did. File and Line are then those of its resource.
	Overlay string
	// InFolder is set if the user named only a folder that holds it.
	InFolder bool

	// JSON is the whole object as kubectl would see it. The items of a typed list are given apiVersion and kind, and
	// Flux's variables are replaced.
	JSON []byte
	// Stack is set for a function of an OpenFaaS stack.
	Stack *Stack

	locate locator
	// origin is set for an object that a kustomization built.
	origin *origin
	// unresolved is JSON with its variables, if it has any.
	unresolved []byte
	// unknown names the fields that placement reads, and that were dropped since a variable in them has no value.
	unknown []*Error
	// unknowable is set if the object cannot be judged without such a field.
	unknowable        bool
	generated, stored bool
	// replica is the object, if it was decoded as it was read.
	replica *corev1.Pod
	// decoded is what the first call of Object gives, if that was decoded ahead.
	decoded runtime.Object
	// soundUnder is set once Check has found nothing in a workload. One in a folder is checked twice for each pass.
	soundUnder *taint.Rules
	// leftOut is why a Loader did not add an object of an optional kind.
	leftOut *Error
	// defaultNamespace and kinds are those of the Input.
	defaultNamespace string
	kinds            *workload.Table
	// custom is set by a Loader.
	custom *customObject
}

// Ref names the object as a Snapshot does.
func (d *Document) Ref() cluster.Ref {
	return cluster.Ref{Kind: workload.KindOf(d.APIVersion, d.Kind), Namespace: d.Namespace, Name: d.Name}
}

// Custom returns what a Loader found in an object of a custom kind, or nil if that has nothing to do with pods.
func (d *Document) Custom() *cluster.CustomResource {
	if d.custom == nil {
		return nil
	}
	return &d.custom.CustomResource
}

// IsReplica reports whether the document was read as Input.ShareReplicas describes.
func (d *Document) IsReplica() bool { return d.replica != nil }

// IsGenerated reports whether the object has only a generateName, so that it replaces no other.
func (d *Document) IsGenerated() bool { return d.generated }

// IsStored reports whether the object has a uid, which only an API server gives.
func (d *Document) IsStored() bool { return d.stored || d.replica != nil }

// IsTyped reports whether the object is of a kind of Kubernetes or of Tollgate that a Snapshot holds.
func (d *Document) IsTyped() bool { return d.typedKind() != nil }

// MayRunPods reports whether the object is a workload, or a custom resource that a Loader would search for pods.
func (d *Document) MayRunPods() bool {
	if isWorkload := d.IsWorkload(); isWorkload || !d.mayBeCustom() {
		return isWorkload
	}
	if definition := d.kinds.Lookup(d.GroupVersionKind().GroupKind()); definition != nil {
		return definition.Holds != workload.NoPods
	}
	return mayDescribePods(d.JSON)
}

// Identity is equal for two documents that are one object in a cluster. A custom kind is taken to be namespaced.
func (d *Document) Identity() cluster.Ref {
	ref := d.Ref()
	ref.Namespace = cmp.Or(ref.Namespace, d.defaultNamespace)
	return ref
}

// Unresolved returns JSON with its variables as they were written.
func (d *Document) Unresolved() []byte {
	if d.unresolved != nil {
		return d.unresolved
	}
	return d.JSON
}

// unknownFields gives the entries of unknown their places.
func (d *Document) unknownFields() []*Error {
	faults := make([]*Error, len(d.unknown))
	for i, u := range d.unknown {
		faults[i] = d.ErrorAt(u.Field, u.Cause, u.Remedy)
	}
	return faults
}

// GroupVersionKind returns the object's type.
func (d *Document) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(d.APIVersion, d.Kind)
}

// PlaceOf returns the file and line of a field, named as field.Path prints it: spec.tolerations[1].effect or
// metadata.labels[example.com/team]. For a field that is absent it returns those of the nearest
// parent. The first call parses the source again, so call it only for what is reported.
func (d *Document) PlaceOf(field string) (file string, line int) {
	switch {
	case d.origin != nil:
		return d.placeInSources(parsePath(field))
	case d.locate.source == nil:
		return d.File, d.Line
	default:
		return d.File, d.locate.line(parsePath(field)...)
	}
}

// LineOf is like PlaceOf, but stays in File: a field that a patch set has the line of the object.
func (d *Document) LineOf(field string) int {
	if file, line := d.PlaceOf(field); file == d.File {
		return line
	}
	return d.Line
}

// ErrorAt returns an Invalid error that points at a field of the document.
func (d *Document) ErrorAt(field, cause, remedy string) *Error {
	file, line := d.PlaceOf(field)
	return &Error{
		Reason: Invalid, File: file, Line: line, InFolder: d.InFolder,
		Object: d.Ref(), Field: field, Cause: cause, Remedy: remedy,
	}
}

// valueAt returns nil for a field that is absent.
func (d *Document) valueAt(at jsontext.Pointer) jsontext.Value {
	_, value := follow(d.JSON, at)
	return value
}
