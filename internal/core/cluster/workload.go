package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/internal/core/workload"
)

// Workload is something that makes pods, or a pod that nothing controls.
type Workload struct {
	Ref
	// Owner is the workload's own controller, or the zero Ref.
	Owner    Ref
	Template Template
	// Resources is nil when the template is a stored pod's, and so has its namespace's defaults.
	Resources *Resources
	// GeneratedLabels lists the labels that its pods get with values that cannot be known beforehand.
	GeneratedLabels []string
	// Replicas is how many pods run at once. It means nothing for a DaemonSet.
	Replicas int32
	// ClaimTemplates names a StatefulSet's volume claim templates.
	ClaimTemplates []string
	// FirstOrdinal is the number of a StatefulSet's first pod.
	FirstOrdinal int
	// Revision and Update are set for the kinds that roll out a changed template.
	Revision    Revision
	Update      Update
	Replacement workload.Replacement
	// NoGracePeriod is set when a deleted pod goes at once, without a word from its kubelet.
	NoGracePeriod bool
	// Managed is set when the object's labels say that a cloud undoes changes to it.
	Managed bool
	// Suspended is set for a Job that runs its Replicas only once it is resumed.
	Suspended bool
	// Remaining is how many more of a Job's pods may succeed. It is nil when nothing bounds that.
	Remaining *int32
	// Retries is how many more of a Job's pods may fail before it does. It is nil when that depends on
	// a failure policy or on the pod's index.
	Retries *int32
	// FailsOnEviction is set for a Job that would fail, or lose an index, if one of its pods were evicted.
	FailsOnEviction bool
	// UpdateRevision is the Pod.RevisionHash that a StatefulSet's status gives its present template, or "".
	UpdateRevision string
	// ReplicaFailure is that condition, while a pod is refused. Snapshot.FailedCreate also knows events.
	ReplicaFailure *Statement
	// Platform is set for a Function, a DevWorkspace or a custom resource that was read, and Custom for the last of these.
	Platform *Platform
	Custom   *Custom
	// OnDemand is set when pods are made only now and then, as a CronJob's are, so that to have none is no fault.
	OnDemand bool

	// Inferred is set when the object was not read, and one of its pods stands in for the template.
	Inferred bool
	StandIn  *Pod
	// Stored is set when the workload is itself a stored pod.
	Stored bool
	// Admitted is set for a DaemonSet that comes from an API server. Previous is the stored DaemonSet over which this one
	// is applied, if any. A policy confines only one that is new or changed.
	Admitted bool
	Previous *Workload
	// Pods and Parts (ReplicaSets, Jobs) are filled by Snapshot.Workloads.
	Pods  []*Pod
	Parts []Ref
}

// Desired is how many pods the controller keeps now.
func (w *Workload) Desired() int {
	if w.Suspended {
		return 0
	}
	return int(max(min(w.Replicas, ptr.Deref(w.Remaining, w.Replicas)), 0))
}

// WantsNoPods reports whether the workload is scaled to zero, suspended or complete.
func (w *Workload) WantsNoPods() bool { return w.Role() == Ordinary && !w.Inferred && w.Desired() == 0 }

// Role is what sets some pods apart in admission.
type Role int

// The roles.
const (
	Ordinary Role = iota
	// Daemon pods are made by the DaemonSet controller, each for a node that it has chosen.
	Daemon
	// Mirror pods are made by a kubelet for a static pod that already runs.
	Mirror
)

// Role returns the role of the workload's pods.
func (w *Workload) Role() Role {
	if w.Kind == KindDaemonSet {
		return Daemon
	}
	if _, mirror := w.Template.Annotations[corev1.MirrorPodAnnotationKey]; mirror && w.Kind == KindPod {
		return Mirror
	}
	return Ordinary
}

// Contains reports whether ref is the workload, one of its parts or one of its pods.
func (w *Workload) Contains(ref Ref) bool {
	return w.Ref == ref || slices.Contains(w.Parts, ref) ||
		slices.ContainsFunc(w.Pods, func(p *Pod) bool { return p.Ref() == ref })
}

// Workloads returns the workloads as their owners think of them, sorted: a pod counts under its
// controller, a ReplicaSet under its Deployment, a Job under its CronJob, and what an operator made under the
// resource that it made it from. Where that was not read, its pods are grouped by their own specs.
func (s *Snapshot) Workloads() []*Workload {
	controllers := make(map[Ref]*Workload, len(s.Controllers))
	for _, c := range s.Controllers {
		controllers[c.Ref] = c
	}
	// Owners can form a ring. The longest true chain is from a ReplicaSet to a Function.
	const longest = 3
	custom := newCustomIndex(s.Controllers)
	top := func(ref Ref) Ref {
		for c, n := controllers[ref], 0; c != nil && n < longest; n++ {
			above := controllerOf(c, controllers)
			if above == nil && c.Platform == nil && c.Custom == nil {
				above = custom.find(c.Owner, &c.Template)
			}
			if above == nil {
				return c.Ref
			}
			c = above
		}
		return ref
	}

	workloads := map[Ref]*Workload{}
	for _, c := range s.Controllers {
		if top(c.Ref) == c.Ref {
			workloads[c.Ref] = new(*c)
		}
	}
	for _, c := range s.Controllers {
		if ref := top(c.Ref); ref != c.Ref {
			workloads[ref].Parts = append(workloads[ref].Parts, c.Ref)
			workloads[ref].ReplicaFailure = cmp.Or(workloads[ref].ReplicaFailure, c.ReplicaFailure)
			if workloads[ref].Platform != nil && workloads[ref].Custom == nil && c.Kind == KindDeployment {
				workloads[ref].adopt(c)
			}
		}
	}
	for _, pod := range s.Pods {
		ref := top(pod.maker())
		if controllers[ref] == nil {
			ref = presumedWorkload(pod)
			if w := custom.find(pod.Owner, pod.Template); w != nil {
				ref = w.Ref
			}
		}
		w := workloads[ref]
		if w == nil {
			w = workloadOf(ref, pod)
			workloads[ref] = w
		}
		w.addPod(pod)
	}
	for _, w := range slices.Collect(maps.Values(workloads)) {
		if w.Inferred && w.Custom == nil && w.HasCustomOwner() {
			definition := cmp.Or(s.Kinds.Named(w.Kind), &workload.Definition{})
			w.Replacement = definition.PodReplacement
			delete(workloads, w.Ref)
			for _, group := range splitBySpec(w, definition) {
				for workloads[group.Ref] != nil {
					group.Ref = group.Within("pods")
				}
				workloads[group.Ref] = group
			}
		}
	}
	maps.DeleteFunc(workloads, func(_ Ref, w *Workload) bool { return w.Inferred && w.StandIn == nil })
	for _, w := range workloads {
		if w.Inferred {
			w.inferTemplate()
		}
	}
	return slices.SortedFunc(maps.Values(workloads), func(a, b *Workload) int { return a.Compare(b.Ref) })
}

func (w *Workload) addPod(pod *Pod) {
	if pod.Owner != (Ref{}) && pod.Owner != w.Ref && !slices.Contains(w.Parts, pod.Owner) && pod.Owner != w.Object() {
		w.Parts = append(w.Parts, pod.Owner)
	}
	if w.Inferred {
		isReplica := pod.Active() && pod.ReleasedFrom == ""
		if isReplica {
			w.Replicas++
		}
		if w.StandIn == nil || isReplica && (w.Replicas == 1 || pod.Created.After(w.StandIn.Created)) {
			w.StandIn = pod
		}
	}
	w.Pods = append(w.Pods, pod)
}

// Compare orders by namespace, name and kind.
func (r Ref) Compare(other Ref) int {
	if r.Namespace != other.Namespace {
		return strings.Compare(r.Namespace, other.Namespace)
	}
	return cmp.Or(strings.Compare(r.Name, other.Name), strings.Compare(r.Kind, other.Kind))
}

// presumedWorkload names the workload of a pod whose controller was not read. A Deployment names its
// ReplicaSets after itself and the hash in their pods' labels.
func presumedWorkload(pod *Pod) Ref {
	if i := strings.LastIndex(pod.ReleasedFrom, "-"); i > 0 && pod.Owner == (Ref{}) {
		return Ref{Kind: KindDeployment, Namespace: pod.Namespace, Name: pod.ReleasedFrom[:i]}
	}
	if pod.Owner == (Ref{}) {
		return pod.Ref()
	}
	hash := pod.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if name, ok := strings.CutSuffix(pod.Owner.Name, "-"+hash); ok && hash != "" && pod.Owner.Kind == KindReplicaSet {
		return Ref{Kind: KindDeployment, Namespace: pod.Namespace, Name: name}
	}
	return pod.Owner
}

func workloadOf(ref Ref, pod *Pod) *Workload {
	if ref == pod.Ref() {
		return &Workload{Ref: ref, Template: *pod.Template, Resources: pod.Resources, Replicas: 1, Stored: pod.Stored}
	}
	return &Workload{
		Ref: ref, Inferred: true, StandIn: pod, Replacement: workload.ReplacementOf(ref.Kind), OnDemand: ref.Kind == KindCronJob,
	}
}

// inferTemplate takes the template from the stand-in, which is the newest active pod if there is one.
func (w *Workload) inferTemplate() {
	pod := w.StandIn
	w.Template, w.Resources, w.GeneratedLabels = *pod.Template, pod.Resources, perPodLabels(pod.Template.Labels)
	if w.Kind == KindDaemonSet || w.HasCustomOwner() && len(w.Pods) > 1 {
		w.Template.NodeAffinity = withoutNodePin(w.Template.NodeAffinity)
	}
	if w.Replacement.KeepsName {
		w.inferClaims()
	}
}

// maker is the pod's controller, or else the ReplicaSet that it was released from.
func (p *Pod) maker() Ref {
	if p.ReleasedFrom != "" && p.Owner == (Ref{}) {
		return Ref{Kind: KindReplicaSet, Namespace: p.Namespace, Name: p.ReleasedFrom}
	}
	return p.Owner
}

// withoutNodePin undoes ReplaceDaemonSetPodNodeNameNodeAffinity in pkg/controller/daemon/util, as far
// as it can be: the template's own required terms are lost.
func withoutNodePin(affinity *corev1.NodeAffinity) *corev1.NodeAffinity {
	if affinity == nil || affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return affinity
	}
	terms := affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	if len(terms) != 1 || len(terms[0].MatchFields) != 1 || terms[0].MatchFields[0].Key != metav1.ObjectNameField {
		return affinity
	}
	return &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: affinity.PreferredDuringSchedulingIgnoredDuringExecution}
}
