package manifest

import (
	"cmp"
	"errors"

	"github.com/go-json-experiment/json"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/internal/core/workload"
	"tollgate.dev/tollgate/internal/plugin/input/live"
)

// Loader feeds documents to a cluster.Builder. The zero value stops at the first error and remembers
// nothing.
type Loader struct {
	// Visit, if set, sees every valid document in order, with the result of its Object method: nil
	// for a kind that is neither built in nor Tollgate's. It must not change the object. It also sees, with
	// nil, a faulty Service, class or the like, of which Document.Check then says NotRead.
	Visit func(*Document, runtime.Object)
	// Refuse, if set, sees each document before it is added, and may give an error to leave it out.
	Refuse func(*Document, runtime.Object) error
	// Unknown, if set, receives each field that placement reads, and that is left out since a variable in it has no value.
	Unknown func(*Error)
	// Broken, if set, receives each error, and loading goes on without that document.
	Broken func(*Error)
	// BrokenInFolder is the same, for the errors of files that the user did not name.
	BrokenInFolder func(*Error)
	// Mistyped, if set, receives each document whose only faults are in the types or names of fields:
	// all of those faults, and the document and object as they would be without them. That object is a
	// guess, so it is not added.
	Mistyped func(*Document, runtime.Object, []Finding)
	// Scenario, if set, receives each Scenario. Nothing else sees one.
	Scenario func(*Document) error
	// Snapshot, if set, receives the record with which a snapshot begins, and says which of its objects to add. Those
	// stand for a cluster, so Visit does not see them. Without it, a snapshot is an error.
	Snapshot func(*live.Record) live.Filter
	// Manifest, if set, is called before each object that is not a snapshot's is added.
	Manifest func()
	// TollgateNamespace, if set, is where the ConfigMap of remembered keys is looked for.
	TollgateNamespace string
	// Kinds describes the custom kinds. Nil stands for the built-in table.
	Kinds *workload.Table

	open *openSnapshot
}

// Load adds the input's objects to the builder, over any that it has. The error is an *Error; after
// one, the builder holds only part of the input.
func (l Loader) Load(in Input, builder *cluster.Builder) error {
	return l.LoadStream(in.Documents(), builder)
}

// LoadStream is like Load.
func (l Loader) LoadStream(documents Stream, builder *cluster.Builder) error {
	for document, err := range documents {
		if err == nil {
			err = l.add(document, builder)
		}
		switch broken, ok := errors.AsType[*Error](err); {
		case ok && l.Broken != nil:
			l.Broken(broken)
		case ok && broken.InFolder && l.BrokenInFolder != nil:
			l.BrokenInFolder(broken)
		case err != nil:
			return err
		}
	}
	return nil
}

func (l *Loader) add(document *Document, builder *cluster.Builder) error {
	if document.isRecord() {
		return l.openSnapshot(document)
	}
	if document.IsScenario() {
		if l.Scenario == nil {
			return nil
		}
		return l.Scenario(document)
	}
	if document.unknowable {
		if document.leftOut = document.unknownFields()[0]; l.Visit != nil {
			l.Visit(document, nil)
		}
		return nil
	}
	object, err := document.Object()
	if fault, ok := errors.AsType[*Error](err); ok && fault.optional {
		document.leftOut, err = fault, nil
	} else if err != nil {
		if l.Mistyped != nil {
			if corrected, object, findings := document.withoutDecodeErrors(); object != nil {
				l.Mistyped(corrected, object, findings)
				return nil
			}
		}
		return err
	}
	saved := l.open.holds(document, object)
	if l.Refuse != nil && !saved {
		if err := l.Refuse(document, object); err != nil {
			return err
		}
	}
	if l.Manifest != nil && !saved {
		l.Manifest()
	}
	switch {
	case saved && !l.open.wanted(document.GroupVersionKind().GroupKind(), document.Namespace):
	case object != nil:
		builder.Add(object)
	case l.TollgateNamespace != "" && document.IsStoredKeys(l.TollgateNamespace):
		err = document.addStoredKeys(builder)
	case document.APIVersion == "v1" && document.Kind == "ConfigMap" && document.Name == platform.AutoscalerStatus:
		err = document.addAutoscalerStatus(builder)
	case document.GroupVersionKind() == networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"):
		document.addNetworkPolicy(builder)
	default:
		if err = document.addForeign(builder); err == nil {
			document.custom, err = document.addCustom(builder, l.Kinds, document.defaultNamespace)
		}
	}
	if err != nil {
		return err
	}
	if l.Unknown != nil {
		for _, field := range document.unknownFields() {
			l.Unknown(field)
		}
	}
	if l.Visit != nil && !saved {
		l.Visit(document, object)
	}
	return nil
}

// addForeign adds the document if it is of another project's kind that a Snapshot holds.
func (d *Document) addForeign(builder *cluster.Builder) error {
	if policy := platform.DeschedulerPolicy(d.Ref(), d.JSON); policy != nil {
		builder.AddDeschedulerPolicy(policy)
	}
	object, err := d.Foreign()
	if object == nil {
		return err
	}
	// Other mistakes are for Check, or for that project to judge.
	if _, checked := object.(platform.Namespaced); !checked {
		for _, err := range object.Validate() {
			if taint.IsPatternError(err) {
				return d.ErrorAt(err.Field, err.ErrorBody(), "")
			}
		}
	}
	object.AddTo(builder)
	return nil
}

// addNetworkPolicy says nothing of a malformed policy. The API server would refuse it, so it selects no pod.
func (d *Document) addNetworkPolicy(builder *cluster.Builder) {
	var policy networkingv1.NetworkPolicy
	if json.Unmarshal(d.JSON, &policy, lenient) == nil {
		policy.Namespace, policy.Name = cmp.Or(d.Namespace, d.defaultNamespace), d.Name
		builder.Add(&policy)
	}
}

// IsStoredKeys reports whether the document is the ConfigMap of a controller that runs in the namespace.
func (d *Document) IsStoredKeys(namespace string) bool {
	return d.APIVersion == "v1" && d.Ref() == cluster.Ref{Kind: "ConfigMap", Namespace: namespace, Name: wildcard.KeysConfigMap}
}

func (d *Document) addAutoscalerStatus(builder *cluster.Builder) error {
	groups, err := platform.ParseAutoscalerStatus(stringOf(d.valueAt("/data/" + platform.AutoscalerStatusEntry)))
	if err != nil {
		return d.ErrorAt(childField("data", platform.AutoscalerStatusEntry), "cannot be read: "+err.Error(), "leave the ConfigMap out")
	}
	builder.SetGroupStatuses(groups)
	return nil
}

func (d *Document) addStoredKeys(builder *cluster.Builder) error {
	var configMap struct {
		Data map[string]string `json:"data"`
	}
	if err := json.Unmarshal(d.JSON, &configMap, lenient); err != nil {
		return d.decodeError("", err)
	}
	keys, err := wildcard.ParseStoredKeys(configMap.Data[wildcard.KeysEntry])
	if err != nil {
		return d.ErrorAt(childField("data", wildcard.KeysEntry), "cannot be read: "+err.Error(),
			"leave the ConfigMap out, and name keys with --known-key")
	}
	builder.SetRemembered(keys.Taints())
	return nil
}
