package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

const kindPolicy = "PlacementPolicy"

// workload is a workload, and what several rules need to know of it.
type workload struct {
	*cluster.Workload
	subject subject
	// root leads to the pod's metadata and spec. It is empty, or ends with a dot.
	root    string
	preview policy.Preview
	// admitted is set when the template is a stored pod's, and so holds more than its author wrote.
	admitted bool
	// check is nil when no pod will need a node, or none would get as far.
	check *schedule.Check
}

func (p *pass) newWorkload(source *cluster.Workload) *workload {
	w := &workload{Workload: source, preview: p.policies.Preview(p.Snapshot, source)}
	w.admitted = source.Stored || source.Inferred && source.Pods[0].Stored
	w.subject, w.root = locate(source)
	p.notChecked(w.preview.NotChecked...)

	invalid := slices.ContainsFunc(w.Template.Tolerations, func(t corev1.Toleration) bool { return !p.valid(&t) })
	if !invalid && len(selectorErrors(w)) == 0 && w.preview.Refusal == "" && w.makesPods() {
		candidate := admission.CandidateOf(source, &w.preview)
		// The question is whether its pods have a place, not whether one more has.
		candidate.Replaces = w.Pods
		w.check = p.nodes.state.Check(candidate)
	}
	return w
}

// locate returns a workload as a subject, and the path to its pod's metadata and spec.
func locate(w *cluster.Workload) (s subject, root string) {
	if w.Inferred {
		return subject{ref: w.Ref, holder: w.Pods[0].Ref(), annotations: w.Template.Annotations}, ""
	}
	for _, kind := range cluster.WorkloadKinds() {
		if kind.Kind == w.Kind && kind.TemplatePath != nil {
			root = strings.Join(kind.TemplatePath, ".") + "."
		}
	}
	s = subject{ref: w.Ref, holder: w.Ref, annotations: w.Template.Annotations, platform: w.Platform}
	if w.Custom != nil {
		s.holder = w.Custom.Holder
	}
	return s, root
}

// author returns the subject for a mistake in the text, which several workloads of a custom resource may share.
func (w *workload) author() subject {
	s := w.subject
	if w.Custom != nil {
		s.ref = w.Custom.Author
	}
	return s
}

func (w *workload) makesPods() bool {
	switch {
	case w.Role() == cluster.Mirror:
		return false
	case w.Kind == cluster.KindPod, w.Kind == cluster.KindJob && len(w.Pods) > 0:
		return slices.ContainsFunc(w.Pods, func(pod *cluster.Pod) bool { return !pod.Finished() })
	default:
		return w.Replicas > 0
	}
}

// fieldOf returns the path of the entry of the workload's own tolerations that equals t, or of the list.
func (w *workload) fieldOf(t corev1.Toleration) string {
	if taint.IsPattern(t.Key) && policy.IsManaged(&w.Template) {
		t.Key = wildcard.MarkerKey(t.Key)
	}
	if i := slices.IndexFunc(w.Template.Tolerations, func(own corev1.Toleration) bool { return taint.Equal(&own, &t) }); i >= 0 {
		return fmt.Sprintf("%sspec.tolerations[%d]", w.root, i)
	}
	return w.root + "spec.tolerations"
}

// tolerationList holds the valid tolerations that someone wrote in one place, in order.
type tolerationList struct {
	subject subject
	role    cluster.Role
	entries []entry
	// pod is nil for the list of a namespace or a policy.
	pod              *cluster.Template
	letsDaemonSetsIn bool
	byField          map[string]*entry
}

// entryAt returns the first entry with that field, or nil.
func (l *tolerationList) entryAt(field string) *entry {
	if l.byField == nil {
		l.byField = map[string]*entry{}
		for i := range slices.Backward(l.entries) {
			l.byField[l.entries[i].field] = &l.entries[i]
		}
	}
	return l.byField[field]
}

type entry struct {
	corev1.Toleration
	field string
}

func (e *entry) String() string {
	if e.Key == "" {
		return flowYAML(&e.Toleration)
	}
	return taint.FormatToleration(&e.Toleration)
}

func (p *pass) valid(t *corev1.Toleration) bool {
	return len(p.Settings.ValidateToleration(t, nil)) == 0
}

func (p *pass) listsOf(w *workload) []*tolerationList {
	own := &tolerationList{subject: w.author(), role: w.Role(), pod: &w.Template}
	if w.Custom != nil && w.Custom.Definition.PerNode {
		own.role = cluster.Daemon
	}
	managed := policy.IsManaged(&w.Template)
	for i, t := range policy.Authored(w.Template).Tolerations {
		if !p.valid(&t) || wildcard.IsMarker(t) || w.admitted && p.addedByCluster(w, t) {
			continue
		}
		e := entry{t, fmt.Sprintf("%sspec.tolerations[%d]", w.root, i)}
		if managed {
			e.field = w.fieldOf(t)
		}
		own.entries = append(own.entries, e)
	}
	annotated := p.annotatedList(w.author(), w.Role(), w.root)
	annotated.pod = own.pod
	return []*tolerationList{own, annotated}
}

func (p *pass) addedByCluster(w *workload, t corev1.Toleration) bool {
	return p.Settings.IsDefault([]corev1.Toleration{t}, 0) ||
		w.Role() == cluster.Daemon && slices.Contains(cluster.DaemonTolerations(true), t)
}

func (p *pass) annotatedList(s subject, role cluster.Role, root string) *tolerationList {
	list := &tolerationList{subject: s, role: role}
	for _, t := range policy.AnnotatedTolerations(s.annotations, p.Settings.Rules) {
		list.entries = append(list.entries, entry{t, annotationField(root, v1alpha1.TolerationsAnnotation)})
	}
	return list
}

func annotationField(root, key string) string { return root + "metadata.annotations[" + key + "]" }

func (p *pass) namespaces() []subject {
	var subjects []subject
	for _, name := range slices.Sorted(maps.Keys(p.Snapshot.Namespaces)) {
		subjects = append(subjects, subjectOf("Namespace", name, p.Snapshot.Namespaces[name].Annotations))
	}
	return subjects
}

func (p *pass) clusterLists() []*tolerationList {
	var lists []*tolerationList
	for _, namespace := range p.namespaces() {
		lists = append(lists, p.annotatedList(namespace, cluster.Ordinary, ""))
	}
	for _, placement := range p.Snapshot.Policies {
		list := &tolerationList{subject: policySubject(placement), letsDaemonSetsIn: gate.LetsDaemonSetsIn(&placement.Spec)}
		if placement.Spec.DaemonSets {
			list.role = cluster.Daemon
		}
		for i, t := range placement.Spec.Tolerations {
			if p.valid(&t) {
				list.entries = append(list.entries, entry{t, fmt.Sprintf("spec.tolerations[%d]", i)})
			}
		}
		lists = append(lists, list)
	}
	for _, list := range p.looseLists() {
		list.entries = slices.DeleteFunc(list.entries, func(e entry) bool { return !p.valid(&e.Toleration) })
		lists = append(lists, list)
	}
	return lists
}

// looseLists returns the tolerations in objects that could not be judged, such as a chart's values. Some may be invalid.
func (p *pass) looseLists() []*tolerationList {
	var lists []*tolerationList
	for _, u := range p.Snapshot.Unchecked {
		for _, written := range u.Tolerations {
			// They may be for a DaemonSet, which is right to tolerate everything.
			list := &tolerationList{subject: subject{ref: u.Ref, holder: u.Ref}, role: cluster.Daemon}
			for _, i := range slices.Sorted(maps.Keys(written.Entries)) {
				list.entries = append(list.entries, entry{written.Entries[i], fmt.Sprintf("%s[%d]", written.Field, i)})
			}
			lists = append(lists, list)
		}
	}
	return lists
}

func policySubject(p *v1alpha1.PlacementPolicy) subject {
	return subjectOf(kindPolicy, p.Name, p.Annotations)
}
