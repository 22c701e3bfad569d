package manifest

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
)

// Object decodes the document, with Namespace and Name filled in, if it is of a kind of Kubernetes or Tollgate that a
// Snapshot holds. For other kinds it returns nil. The error is an *Error.
func (d *Document) Object() (runtime.Object, error) {
	if d.replica != nil {
		return d.replica, nil
	}
	if d.IsTollgate() {
		if err := d.checkOwnType(); err != nil {
			return nil, err
		}
	}
	kind := d.typedKind()
	if kind == nil {
		return nil, d.checkUnreadType()
	}
	if d.Name == "" {
		return nil, kind.fault(d.missingName())
	}
	object := d.decoded
	if object != nil {
		d.decoded = nil
	} else {
		object = kind.empty.DeepCopyObject()
		if err := json.Unmarshal(d.JSON, object, d.decodeOptions()); err != nil {
			return nil, kind.fault(d.decodeError("", err))
		}
	}
	if meta, ok := object.(metav1.Object); ok {
		meta.SetNamespace(d.Namespace)
		meta.SetName(d.Name)
	}
	return object, nil
}

// decodeAhead does most of Object's work, where that can use another core. It leaves faults for Object to explain.
func (f *fragment) decodeAhead() {
	d := Document{APIVersion: f.APIVersion, Kind: f.Kind}
	if kind := d.typedKind(); kind != nil {
		if object := kind.empty.DeepCopyObject(); json.Unmarshal(f.json, object, d.decodeOptions()) == nil {
			f.decoded = object
		}
	}
}

// decodeOptions ignores unknown fields, except in Tollgate's own group, where a misspelt selector would match everything.
func (d *Document) decodeOptions() json.Options {
	return json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.RejectUnknownMembers(d.IsTollgate()), platform.QuantityGuard())
}

// Foreign is like Object, for the kinds of other projects.
func (d *Document) Foreign() (object platform.Object, err error) {
	kind, ok := platform.KindOf(d.GroupVersionKind().GroupKind())
	switch {
	case !ok:
		return nil, nil
	case d.Stack != nil:
		object, err = platform.DecodeStackFunction(d.JSON, d.Stack.unset[d.Name])
	default:
		object, err = kind.Decode(d.JSON)
	}
	if err != nil {
		return nil, d.decodeError("", err)
	}
	// A cluster has one CheCluster, so nothing looks for it by name. Nor for a mutator.
	if _, isChe := object.(*platform.CheCluster); d.Name == "" && !isChe && !kind.IsMutator() {
		return nil, d.missingName()
	}
	if namespaced, ok := object.(platform.Namespaced); ok {
		namespaced.Meta().Namespace, namespaced.Meta().Name = d.Namespace, d.Name
	}
	if workspace, ok := object.(*platform.DevWorkspace); ok {
		for _, override := range workspace.Overrides() {
			if _, err := override.Decode(); err != nil {
				return nil, d.decodeError(override.Pointer, err)
			}
		}
	}
	return object, nil
}

// PlatformWorkload returns the workload of a valid Function or DevWorkspace, and else nil.
func (d *Document) PlatformWorkload() *cluster.Workload {
	object, _ := d.Foreign()
	if w, ok := object.(platform.Workload); ok {
		return w.Workload()
	}
	return nil
}

func (d *Document) missingName() *Error {
	return d.ErrorAt("metadata.name", "missing", "give the "+d.Kind+" a name")
}
