package diagnosis

import (
	"encoding/json"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// Exists is false of a manifest, which has yet to go through admission.
func Exists(pod *cluster.Pod) bool { return pod.Stored || pod.Owner != cluster.Ref{} }

// IsPending reports whether a pod exists and waits for a node.
func IsPending(pod *cluster.Pod) bool { return isActive(pod) && pod.Node == "" }

// IsRunning reports whether a pod has a node, and has neither ended nor been deleted. It need not be Ready.
func IsRunning(pod *cluster.Pod) bool { return isActive(pod) && pod.Node != "" }

func isActive(pod *cluster.Pod) bool { return Exists(pod) && pod.Active() }

// podClass is equal for Pending pods that get the same answer.
type podClass struct {
	// owner has no name for a bare pod, since nothing replaces any of them.
	owner     cluster.Ref
	spec      string
	nominated string
	// keepsRevision is set below a StatefulSet's partition.
	keepsRevision bool
}

// PendingPod diagnoses a pod of w that IsPending. Pods that are alike share one Diagnosis, which must not be changed, and
// whose Question is about the first of them.
func (j *Judge) PendingPod(w *cluster.Workload, pod *cluster.Pod) *Diagnosis {
	t := *pod.Template
	if schedule.IsSolitary(&t) {
		t.Labels = sharedLabels(t.Labels)
	}
	spec, _ := json.Marshal(&t) // A template always encodes.
	class := podClass{owner: pod.Owner, spec: string(spec), nominated: pod.Nominated, keepsRevision: keepsRevision(w, pod)}
	class.owner.Namespace = pod.Namespace
	if j.alike[class] == nil {
		j.alike[class] = j.Diagnose(j.ExistingPod(w, pod))
	}
	return j.alike[class]
}

// sharedLabels leaves out the labels that a controller makes up for each pod.
func sharedLabels(labels map[string]string) map[string]string {
	labels = maps.Clone(labels)
	for _, key := range []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation} {
		delete(labels, key)
	}
	return labels
}

func keepsRevision(w *cluster.Workload, pod *cluster.Pod) bool {
	return w.Kind == cluster.KindStatefulSet && w.Ordinal(pod)-w.FirstOrdinal < w.Update.Partition
}

// healing tries the tolerations that the controller adds to a pod which the scheduler could not place.
func (j *Judge) healing(d *Diagnosis) *Fix {
	q := d.Question
	healing := j.heal(q.Workload, q.Pod)
	healed := healing.Patch()
	if healed == nil {
		return nil
	}
	opens := opened(d.NodeGroups, j.Groups(j.existingPodAs(q.Workload, q.Pod, *healed)))
	if opens.none() {
		return nil
	}
	fix := &Fix{Opens: opens, Sources: healing.Applied}
	for _, t := range healed.Tolerations {
		if !slices.ContainsFunc(q.Pod.Template.Tolerations, func(own corev1.Toleration) bool { return own.MatchToleration(&t) }) {
			fix.Patch.Tolerations = append(fix.Patch.Tolerations, t)
		}
	}
	return fix
}

func (j *Judge) heal(w *cluster.Workload, pod *cluster.Pod) admission.Healing {
	subject := policy.Subject{Namespace: j.Snapshot.Namespace(pod.Namespace), Template: *pod.Template, Role: w.Role()}
	if subject.Role == cluster.Daemon {
		subject.DaemonSet = w.Name
	}
	return admission.PendingPod(j.Policies, subject, func() []*corev1.Node { return j.Snapshot.Nodes })
}

// maker returns the controller whose template the pod's replacement would have, or nil if that was not read.
func (j *Judge) maker(w *cluster.Workload, pod *cluster.Pod) *cluster.Workload {
	if pod.Owner == w.Ref && !w.Inferred && !keepsRevision(w, pod) {
		return w
	}
	if pod.Owner == w.Ref {
		return nil
	}
	return j.Snapshot.Controller(pod.Owner)
}

// isStale reports whether the pod's replacement would have a place.
func (j *Judge) isStale(old *Question) bool {
	w := j.maker(old.Workload, old.Pod)
	if w == nil {
		return false
	}
	return j.hasSuccessor(w, old.Pod, !isRevised(old.Workload, old.Pod))
}

// CanReplace reports whether the next pod that a question is about would have a place once a running pod has made way.
func (j *Judge) CanReplace(q *Question) bool {
	const tried = 10
	running := slices.DeleteFunc(slices.Clone(q.Workload.Pods), func(pod *cluster.Pod) bool { return !IsRunning(pod) })
	return q.Member == nil && slices.ContainsFunc(running[:min(len(running), tried)], func(pod *cluster.Pod) bool {
		return j.hasSuccessor(q.Workload, pod, false)
	})
}

// hasSuccessor reports whether the pod that a controller would make in the place of another has a node or a pool.
func (j *Judge) hasSuccessor(w *cluster.Workload, old *cluster.Pod, sameTemplate bool) bool {
	q := &Question{Workload: w, Preview: j.preview(j.Policies, w), nodes: j.State.Nodes(), pools: j.Snapshot.Pools()}
	candidate := admission.MemberCandidate(w, &q.Preview, cluster.Member{Name: old.Name, Pod: old})
	if candidate.Daemon = admission.CandidateOf(w, &q.Preview).Daemon; candidate.Daemon != nil {
		j.narrow(q, deadlock.NodeOf(old))
	}
	if sameTemplate {
		// What the pod has beyond its template came from a webhook, such as one that adds a sidecar, and would come again.
		inheritInjected(candidate.Template, old.Template)
	}
	q.Check = j.State.Check(candidate)
	if len(j.holds(q, j.quotas.Refusal(w.Namespace, candidate.Template, old))) > 0 {
		return false
	}
	return q.anyNode(func(node *schedule.Node) bool { return j.takes(node, q) }) || provisionable(q)
}

// isRevised reports whether the pod may be of an older template than its controller's. A ReplicaSet's or a Job's stays as it is.
func isRevised(w *cluster.Workload, pod *cluster.Pod) bool {
	if w.UpdateRevision != "" && pod.RevisionHash() != "" {
		return w.UpdateRevision != pod.RevisionHash()
	}
	return (w.Kind == cluster.KindStatefulSet || w.Kind == cluster.KindDaemonSet) && len(pod.Template.Images) <= len(w.Template.Images)
}

func inheritInjected(next, pod *cluster.Template) {
	next.Requests, next.SchedulingGates = pod.Requests, pod.SchedulingGates
	if len(pod.NodeSelector) > 0 {
		selector := maps.Clone(pod.NodeSelector)
		maps.Copy(selector, next.NodeSelector)
		next.NodeSelector = selector
	}
	if next.NodeAffinity == nil {
		next.NodeAffinity = pod.NodeAffinity
	}
}

// AdviseStale says what to do about pods of one workload whose Diagnosis is Stale.
func AdviseStale(w *cluster.Workload, pods ...*cluster.Pod) string {
	why := "A new pod would have a place, but a Pending one keeps the spec that it was made with."
	if w.Kind == cluster.KindStatefulSet && w.Replacement.Ordered {
		why = "A pod of the present template would have a place, but an OrderedReady StatefulSet never replaces one that is Pending."
	}
	words := []string{"kubectl", "delete", "pod", "-n", w.Namespace}
	for _, pod := range pods {
		words = append(words, pod.Name)
	}
	return why + " Delete it: " + disruption.ShellLine(words...)
}
