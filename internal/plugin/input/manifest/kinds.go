package manifest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/width"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/plugin/engine/scenario"
)

// typedKind is a kind of Kubernetes or of Tollgate that a Snapshot holds. Package platform has those of other projects.
type typedKind struct {
	schema.GroupVersionKind
	namespaced bool
	empty      runtime.Object
	// versions is nil if the fields that placement reads are the same in every version.
	versions []string
	// optional is set for a kind that only refines an answer. A faulty object of it is named and left out.
	optional bool
}

var workloadKinds = sync.OnceValue(cluster.WorkloadKinds)

var typedKinds = sync.OnceValue(func() (kinds []typedKind) {
	for _, k := range workloadKinds() {
		kinds = append(kinds, typedKind{k.GroupVersionKind, true, k.New(), nil, false})
	}
	for _, k := range cluster.SchedulerKinds() {
		kinds = append(kinds, typedKind{k.WithVersion(k.Versions[0]), k.Namespaced, k.Empty, k.Versions, true})
	}
	kinds = append(kinds, typedKind{corev1.SchemeGroupVersion.WithKind("Event"), true, &corev1.Event{}, nil, true})
	add := func(api schema.GroupVersion, namespaced bool, objects ...runtime.Object) {
		for _, empty := range objects {
			kind := api.WithKind(reflect.TypeOf(empty).Elem().Name())
			kinds = append(kinds, typedKind{GroupVersionKind: kind, namespaced: namespaced, empty: empty})
		}
	}
	add(corev1.SchemeGroupVersion, false, &corev1.Node{}, &corev1.Namespace{}, &corev1.PersistentVolume{})
	add(corev1.SchemeGroupVersion, true, &corev1.LimitRange{}, &corev1.ResourceQuota{}, &corev1.PersistentVolumeClaim{})
	add(policyv1.SchemeGroupVersion, true, &policyv1.PodDisruptionBudget{})
	add(nodev1.SchemeGroupVersion, false, &nodev1.RuntimeClass{})
	add(v1alpha1.GroupVersion, false, &v1alpha1.NodeGate{}, &v1alpha1.PlacementPolicy{}, &v1alpha1.Relocation{}, &v1alpha1.TaintGuard{})
	return kinds
})

func (k *typedKind) reads(version string) bool {
	return k.versions == nil || slices.Contains(k.versions, version)
}

// fault marks an error as one in an object of this kind.
func (k *typedKind) fault(err *Error) error {
	err.optional = k.optional
	return err
}

// currentType is the document's type, with the old group of Deployments and the like replaced.
func (d *Document) currentType() schema.GroupVersionKind {
	gvk := d.GroupVersionKind()
	if gvk.Group == "extensions" {
		gvk.Group = "apps"
	}
	return gvk
}

// typedKind returns nil if the document is of no such kind.
func (d *Document) typedKind() *typedKind {
	gvk, kinds := d.currentType(), typedKinds()
	for i := range kinds {
		if kinds[i].GroupKind() == gvk.GroupKind() && kinds[i].reads(gvk.Version) {
			return &kinds[i]
		}
	}
	return nil
}

// WorkloadKind returns the built-in kind of workload that the object is, if it is one.
func (d *Document) WorkloadKind() (cluster.WorkloadKind, bool) {
	own := d.currentType().GroupKind()
	for _, kind := range workloadKinds() {
		if kind.GroupKind() == own {
			return kind, true
		}
	}
	return cluster.WorkloadKind{}, false
}

// IsWorkload reports whether the object is a workload, built in or a platform's, or holds any.
func (d *Document) IsWorkload() bool {
	_, builtIn := d.WorkloadKind()
	kind, _ := platform.KindOf(d.GroupVersionKind().GroupKind())
	return builtIn || kind.IsWorkload() || d.custom != nil && len(d.custom.Workloads) > 0
}

// IsTollgate reports whether the document is in Tollgate's API group.
func (d *Document) IsTollgate() bool {
	group, _, _ := strings.Cut(d.APIVersion, "/")
	return strings.EqualFold(group, v1alpha1.GroupVersion.Group)
}

// checkOwnType refuses what is in Tollgate's API group and is none of its resources.
func (d *Document) checkOwnType() error {
	version := v1alpha1.GroupVersion.String()
	if d.APIVersion != version {
		return d.ErrorAt("apiVersion", fmt.Sprintf("unknown version %q", d.APIVersion), "use "+version)
	}
	var known []string
	for _, kind := range typedKinds() {
		if kind.Group == v1alpha1.GroupVersion.Group {
			known = append(known, kind.Kind)
		}
	}
	// A tree may hold its own file for --kinds.
	if slices.Contains(known, d.Kind) || d.isKindsFile() {
		return nil
	}
	return d.unknownKind(version + " has " + strings.Join(known, ", ") + ", and " + scenario.Kind + " for simulate")
}

// checkUnreadType refuses a type that is not read, if it is a misspelling or another version of one that is.
func (d *Document) checkUnreadType() error {
	gvk := d.currentType()
	group := strings.ToLower(strings.TrimSpace(gvk.Group))
	for _, kind := range platform.Kinds() {
		if remedy := suggest(d.Kind, kind.Name); kind.Resource.Group == group && remedy != "" {
			return d.unknownKind(remedy)
		}
	}
	// No custom resource lives in Kubernetes' own groups.
	if group != "core" && !slices.ContainsFunc(typedKinds(), func(k typedKind) bool { return k.Group == group }) {
		return nil
	}
	for _, kind := range typedKinds() {
		otherVersion, useVersion := kind.Group == group && !kind.reads(gvk.Version), "use "+kind.GroupVersion().String()
		switch remedy := suggest(d.Kind, kind.Kind); {
		case d.Kind == kind.Kind && otherVersion:
			return kind.fault(d.ErrorAt("apiVersion", fmt.Sprintf("%q is not a version that Tollgate reads", d.APIVersion), useVersion))
		case d.Kind == kind.Kind:
			return kind.fault(d.ErrorAt("apiVersion", fmt.Sprintf("%q has no kind %s", d.APIVersion, d.Kind), useVersion))
		case remedy != "" && !otherVersion: // Another version may well have a kind of a similar name.
			return kind.fault(d.unknownKind(remedy))
		}
	}
	return nil
}

func (d *Document) unknownKind(remedy string) *Error {
	return d.ErrorAt("kind", fmt.Sprintf("unknown kind %q", d.Kind), remedy)
}

// suggest returns a remedy if what was written misspells one of the names, and else "". It allows for case, width,
// spaces, a plural, and fewer typos the shorter the name is.
func suggest(written string, names ...string) string {
	folded := strings.ToLower(strings.TrimSpace(width.Fold.String(written)))
	for _, name := range names {
		lower := strings.ToLower(name)
		typos, longer := min(2, len(name)/4), utf8.RuneCountInString(folded)-utf8.RuneCountInString(lower)
		if written != name && (folded == lower+"s" || max(longer, -longer) <= typos && levenshtein.ComputeDistance(folded, lower) <= typos) {
			return "did you mean " + name + "?"
		}
	}
	return ""
}
