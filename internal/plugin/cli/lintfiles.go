package cli

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/plugin/input/manifest"
	"tollgate.dev/tollgate/internal/plugin/query/lint"
)

// lintFiles gathers what only the files can tell: faults that decoding loses, and lines.
type lintFiles struct {
	settings cluster.Settings
	places   *manifest.Places
	// ignored holds the suppressions of each object and its pod template.
	ignored    map[cluster.Ref]map[string]string
	findings   []lint.Finding
	notChecked gap.List
	unchecked  []lint.Unchecked
	// seen counts the documents that are in the snapshot, and leftOut those that are not.
	seen, leftOut int
	// clusterWide is set when a document can bear on every namespace.
	clusterWide bool
	// anchor is the file of the first such document, or else the first file.
	anchor string
	// manifests holds the workloads that no API server has stored, and says of each whether it states its replicas.
	manifests map[cluster.Ref]bool
	// unread is the first input that could not be read at all.
	unread error
}

func newLintFiles(settings cluster.Settings) *lintFiles {
	return &lintFiles{
		settings: settings, places: manifest.NewPlaces(), ignored: map[cluster.Ref]map[string]string{}, manifests: map[cluster.Ref]bool{},
	}
}

// attach makes a loader go on after a fault.
func (l *lintFiles) attach(loader *manifest.Loader, in *input) {
	loader.Broken, loader.Mistyped = l.broken, l.mistyped
	loader.Visit = func(document *manifest.Document, object runtime.Object) {
		if document.IsWorkload() && !document.IsReplica() {
			in.inFiles[document.Ref()] = true
			if !cluster.IsStored(object) {
				l.manifests[document.Ref()] = statesReplicas(object)
			}
		}
		if custom := document.Custom(); custom != nil {
			for _, w := range custom.Workloads {
				if delete(l.manifests, w.Ref); !w.Platform.Stored {
					l.manifests[w.Ref] = w.Custom.Counted
				}
			}
		}
		l.seen++
		if !l.clusterWide {
			l.clusterWide = slices.Contains(clusterWideKinds, document.Kind)
			if l.clusterWide || l.anchor == "" {
				l.anchor = document.File
			}
		}
		l.add(document.Check(object, l.settings.Rules))
		if meta, ok := object.(metav1.Object); ok {
			l.noteIgnored(document.Ref(), object)
			// A dump is mostly controlled pods, which nobody edits.
			l.places.Add(document, !cluster.IsStored(object) || metav1.GetControllerOfNoCopy(meta) == nil)
		} else if document.Custom() != nil || document.Kind == lint.KindNodePool || document.Kind == lint.KindReadinessRule {
			l.places.Add(document, true)
			var foreign metav1.PartialObjectMetadata
			if json.Unmarshal(document.JSON, &foreign) == nil {
				l.noteIgnored(document.Ref(), &foreign)
			}
		} else if foreign, _ := document.Foreign(); foreign != nil {
			l.places.Add(document, true)
		}
	}
}

var clusterWideKinds = []string{
	"PlacementPolicy", "TaintGuard", "NodeGate", "Relocation", "Node", "Namespace", "RuntimeClass", "PriorityClass", lint.KindNodePool,
}

func statesReplicas(object runtime.Object) bool {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return o.Spec.Replicas != nil
	case *appsv1.StatefulSet:
		return o.Spec.Replicas != nil
	default:
		return true
	}
}

func (l *lintFiles) isManifest(ref cluster.Ref) bool {
	_, is := l.manifests[ref]
	return is
}

// keepReplicas gives a manifest that leaves its count to an autoscaler the count that the cluster has.
func (l *lintFiles) keepReplicas(workloads []*cluster.Workload, alone *cluster.Snapshot) {
	counts := map[cluster.Ref]int32{}
	for _, w := range alone.Workloads() {
		counts[w.Ref] = w.Replicas
	}
	for _, w := range workloads {
		stated, isManifest := l.manifests[w.Ref]
		if count, exists := counts[w.Ref]; exists && isManifest && !stated {
			w.Replicas = count
		}
	}
}

func (l *lintFiles) noteIgnored(ref cluster.Ref, object runtime.Object) {
	const key = v1alpha1.LintIgnoreAnnotation
	delete(l.ignored, ref)
	if meta, ok := object.(metav1.Object); ok {
		if names := meta.GetAnnotations()[key] + "," + cluster.PodTemplate(object).Annotations[key]; names != "," {
			l.ignored[ref] = map[string]string{key: names}
		}
	}
}

func (l *lintFiles) broken(fault *manifest.Error) {
	if fault.Reason == manifest.Unreadable && !fault.InFolder || fault.Reason == manifest.NoObjects {
		l.unread = cmp.Or(l.unread, error(fault))
		return
	}
	if l.leaveOut(fault.Object, fault.File, fault.Line); fault.Reason == manifest.NotBuilt {
		l.unchecked[len(l.unchecked)-1].Reason = "the kustomization cannot be built"
	}
	l.addFault(&lint.BrokenDocument, fault)
}

func (l *lintFiles) leaveOut(ref cluster.Ref, file string, line int) {
	l.leftOut++
	l.unchecked = append(l.unchecked, lint.Unchecked{Ref: ref, File: file, Line: line, Reason: "the document cannot be decoded"})
}

func (l *lintFiles) mistyped(document *manifest.Document, object runtime.Object, faults []manifest.Finding) {
	l.leaveOut(document.Ref(), document.File, document.Line)
	l.noteIgnored(document.Ref(), object)
	l.add(slices.Concat(faults, document.Check(object, l.settings.Rules)))
	for _, f := range lint.Validate(object, l.settings) {
		// A value that could not be decoded was dropped, so a finding about it would be false.
		if !slices.ContainsFunc(faults, func(fault manifest.Finding) bool {
			return fault.Detail.Fix == "" && strings.HasPrefix(f.Field, fault.Detail.Field)
		}) {
			f.File, f.Line = document.PlaceOf(f.Field)
			l.findings = append(l.findings, f)
		}
	}
}

func (l *lintFiles) add(findings []manifest.Finding) {
	for _, f := range findings {
		switch f.Problem {
		case manifest.Mistyped:
			l.addFault(&lint.WrongType, f.Detail)
		case manifest.UnknownField:
			l.addFault(&lint.UnknownField, f.Detail)
		case manifest.StrayField, manifest.NestedField:
			l.addFault(&lint.MisplacedField, f.Detail)
		case manifest.InvalidName:
			l.addFault(&lint.InvalidName, f.Detail)
		case manifest.MisplacedKey:
			l.addFault(&lint.MisplacedKey, f.Detail)
		case manifest.UnknownKey:
			l.addFault(&lint.UnknownKey, f.Detail)
		case manifest.UnquotedNull:
			l.addFault(&lint.UnquotedNull, f.Detail)
		case manifest.NotRead:
			l.notChecked = append(l.notChecked, gap.Unmodelled("%v", f.Detail))
		case manifest.InvalidSetting:
			l.addFault(&lint.BrokenDocument, f.Detail)
		case manifest.InvalidToleration, manifest.InvalidPattern, manifest.InvalidPlacement, manifest.SkippedPart:
			// These survive decoding, so the rules find them.
		}
	}
}

func (l *lintFiles) addFault(rule *lint.Rule, fault *manifest.Error) {
	message := fault.Cause
	if fault.Remedy != "" && fault.Fix == "" {
		message += "; " + fault.Remedy
	}
	f := rule.Finding(fault.Object, fault.Field, message, fault.Fix)
	f.File, f.Line = fault.File, fault.Line
	l.findings = append(l.findings, f)
}

// complete gives the rules' findings their lines, adds the files' own, and puts them in order.
func (l *lintFiles) complete(result *lint.Result) {
	var queries []manifest.Query
	for _, f := range result.Findings {
		queries = append(queries, manifest.Query{Object: f.Holder, Field: f.Field})
	}
	for _, u := range result.Unchecked {
		queries = append(queries, manifest.Query{Object: u.Object()})
	}
	l.places.Resolve(queries)
	for i, q := range queries[:len(result.Findings)] {
		result.Findings[i].File, result.Findings[i].Line = q.File, q.Line
	}
	for i, q := range queries[len(result.Findings):] {
		if u := &result.Unchecked[i]; u.File == "" {
			u.File, u.Line = q.File, q.Line
		}
	}

	all := slices.Concat(l.findings, result.Findings)
	all = slices.DeleteFunc(all, func(f lint.Finding) bool { return slices.Contains(result.Disabled, f.Rule) })
	slices.SortStableFunc(all, func(a, b lint.Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), a.Compare(b.Ref), cmp.Compare(a.Field, b.Field))
	})
	all = slices.CompactFunc(all, func(a, b lint.Finding) bool { return reflect.DeepEqual(a, b) })
	result.Findings = slices.DeleteFunc(all, func(f lint.Finding) bool { return lint.Ignores(l.ignored[f.Object()], f.Rule) })
	result.Suppressed += len(all) - len(result.Findings)

	result.Unchecked, result.Anchor = slices.Concat(l.unchecked, result.Unchecked), l.anchor
	result.NotChecked = append(result.NotChecked, l.notChecked...)
	if l.leftOut > 0 {
		result.NotChecked = append(result.NotChecked, gap.Unreadable("documents that could not be decoded (%d) are left out of "+
			"all but the rules for validity, so other findings may change once they are mended", l.leftOut))
	}
}
