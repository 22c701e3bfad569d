package admission

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/policy"
)

// Missed is a workload with pods that lack what admission would give them now.
type Missed struct {
	cluster.Ref
	Pods    []string        `json:"pods"`
	Sources []policy.Source `json:"sources"`
	// Message ends by introducing Command, a shell command that replaces the pods, or the first of them.
	Message string `json:"message"`
	Command string `json:"command"`

	Workload *cluster.Workload `json:"-"`
}

// MissedPolicies finds the stored pods that a policy or an annotation would still change.
func MissedPolicies(snapshot *cluster.Snapshot, workloads []*cluster.Workload, policies *policy.Set) []Missed {
	var all []Missed
	keyless := policies.WithKeys(nil)
	for _, w := range workloads {
		m := Missed{Ref: w.Ref, Workload: w}
		namespace := snapshot.Namespace(w.Namespace)
		var pods []*cluster.Pod
		for _, pod := range w.Pods {
			if !pod.Stored || pod.Finished() || pod.Terminating || pod.ReleasedFrom != "" {
				continue
			}
			subject := policy.Subject{Namespace: namespace, Template: *pod.Template, Role: w.Role(), DaemonSet: w.Name}
			// A pod that named its node gets no selector, but only its template still shows that.
			subject.Template.NodeName = w.Template.NodeName
			sources := Lacked(subject, policies, keyless)
			if len(sources) == 0 {
				continue
			}
			m.Pods, pods = append(m.Pods, pod.Name), append(pods, pod)
			for _, source := range sources {
				if !slices.Contains(m.Sources, source) {
					m.Sources = append(m.Sources, source)
				}
			}
		}
		if len(m.Pods) > 0 {
			m.describe(snapshot, pods)
			all = append(all, m)
		}
	}
	return all
}

// Lacked returns the sources that a pod has missed. keyless is policies without known keys. These do not count:
//   - a source that reached the pod, and whose patterns have only gained keys since;
//   - a gate, since replacing its DaemonSet's pods would fail its check on every node;
//   - what reaches a DaemonSet through its template, since the controller adds that to its running pods.
func Lacked(subject policy.Subject, policies, keyless *policy.Set) []policy.Source {
	lacked := policies.Decide(subject).Applied
	if subject.Role == cluster.Daemon && len(lacked) > 0 {
		inTemplate := policies.Template(subject, &subject.Template).Applied
		lacked = slices.DeleteFunc(lacked, func(source policy.Source) bool { return slices.Contains(inTemplate, source) })
	}
	return slices.DeleteFunc(lacked, func(source policy.Source) bool {
		if source.Kind == policy.FromWildcard || source.Kind == policy.FromGate {
			return true
		}
		reached := slices.Contains(strings.Split(subject.Template.Annotations[v1alpha1.AppliedAnnotation], ","), source.ID())
		return reached && !slices.Contains(keyless.Decide(subject).Applied, source)
	})
}

// InForceSince returns when a source came into force, as far as the policies tell. That of a manifest is zero.
func InForceSince(source policy.Source, policies []*v1alpha1.PlacementPolicy) (since time.Time, known bool) {
	for _, p := range policies {
		brings := source.Kind == policy.FromPolicy && p.Name == source.Name ||
			source.Kind == policy.FromImport && slices.Contains(p.Spec.Import, v1alpha1.Import(source.Name)) ||
			source.Kind == policy.FromProfile && slices.Contains(p.Spec.Import, v1alpha1.ImportOpenFaaSProfiles)
		if brings && (!known || p.CreationTimestamp.Time.Before(since)) {
			since, known = p.CreationTimestamp.Time, true
		}
	}
	return since, known
}

func (m *Missed) describe(snapshot *cluster.Snapshot, pods []*cluster.Pod) {
	newestPod := slices.MaxFunc(pods, func(a, b *cluster.Pod) int { return a.Created.Compare(b.Created) }).Created
	var causes []string
	for _, source := range m.Sources {
		why := "the webhook did not answer, or that has changed since"
		if since, known := InForceSince(source, snapshot.Policies); known && since.IsZero() {
			why = "read from a manifest, which may not be applied yet"
		} else if !newestPod.IsZero() && since.After(newestPod) {
			why = "the policy is newer"
		}
		causes = append(causes, fmt.Sprintf("%s (%s)", source, why))
	}
	who := "pod " + m.Pods[0] + " lacks"
	if len(m.Pods) > 1 {
		who = fmt.Sprintf("%d pods lack", len(m.Pods))
	}
	var remedy string
	remedy, m.Command = disruption.ReplacePods(snapshot, m.Workload, pods)
	m.Message = fmt.Sprintf("%s the placement of %s; %s", who, strings.Join(causes, " and "), remedy)
}
