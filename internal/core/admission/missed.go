package admission

import (
	"fmt"
	"slices"
	"strings"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/policy"
)

// Missed is a workload with pods that lack what admission would give them now.
type Missed struct {
	// Ref names the workload.
	cluster.Ref
	// Pods names the pods that lack something.
	Pods []string `json:"pods"`
	// Sources are the policies and annotations whose placement the pods lack.
	Sources []policy.Source `json:"sources"`
	// Cause is the worst cause among the pods.
	Cause Cause `json:"cause"`
	// Message says what they lack, and ends by introducing the command.
	Message string `json:"message"`
	// Command is a shell command that replaces the pods, or the first of them. It is empty if new pods would be refused.
	Command string `json:"command"`

	Workload *cluster.Workload `json:"-"`
	// finding is Message without the remedy.
	finding string
}

// Withhold takes the command away, and says what to do instead.
func (m *Missed) Withhold(instead string) { m.Message, m.Command = m.finding+"; "+instead, "" }

// Caution puts what to know first in front of the remedy.
func (m *Missed) Caution(text string) {
	m.Message = m.finding + "; " + text + strings.TrimPrefix(m.Message, m.finding)
}

// MissedPolicies finds the stored pods that a policy or an annotation would still change.
func MissedPolicies(snapshot *cluster.Snapshot, workloads []*cluster.Workload, policies *policy.Set) []Missed {
	var all []Missed
	history := NewHistory(policies, snapshot.Policies)
	for _, w := range workloads {
		m := Missed{Ref: w.Ref, Workload: w}
		namespace := snapshot.Namespace(w.Namespace)
		var pods []*cluster.Pod
		// Replicas share their template, and so what they lack.
		lacks := map[*cluster.Template][]Lack{}
		causes, reasons := map[policy.Source]Cause{}, map[policy.Source]string{}
		for _, pod := range w.Pods {
			if !pod.Stored || pod.Finished() || pod.Terminating || pod.ReleasedFrom != "" {
				continue
			}
			if _, asked := lacks[pod.Template]; !asked {
				subject := policy.Subject{Namespace: namespace, Template: *pod.Template, Role: w.Role(), DaemonSet: w.Name}
				// A pod that named its node gets no selector, but only its template still shows that.
				subject.Template.NodeName = w.Template.NodeName
				lacks[pod.Template] = history.Lacks(subject, Authored(w))
			}
			var worst Cause
			for _, l := range lacks[pod.Template] {
				cause, why := l.Cause(pod.Created)
				worst = worst.Worse(cause)
				if before := causes[l.Source]; before.Worse(cause) != before {
					causes[l.Source], reasons[l.Source] = cause, why
					if before == "" {
						m.Sources = append(m.Sources, l.Source)
					}
				}
			}
			if worst != "" {
				m.Pods, pods, m.Cause = append(m.Pods, pod.Name), append(pods, pod), m.Cause.Worse(worst)
			}
		}
		if len(m.Pods) > 0 {
			m.describe(snapshot, pods, reasons)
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

// Authored returns the template from which the workload's pods were made, or nil if only the pods were read.
func Authored(w *cluster.Workload) *cluster.Template {
	if w.Inferred || w.Stored {
		return nil
	}
	return &w.Template
}

func (m *Missed) describe(snapshot *cluster.Snapshot, pods []*cluster.Pod, reasons map[policy.Source]string) {
	var causes []string
	for _, source := range m.Sources {
		causes = append(causes, fmt.Sprintf("%s (%s)", source, reasons[source]))
	}
	who := "pod " + m.Pods[0] + " lacks"
	if len(m.Pods) > 1 {
		who = fmt.Sprintf("%d pods lack", len(m.Pods))
	}
	var remedy string
	remedy, m.Command = disruption.ReplacePods(snapshot, m.Workload, pods)
	m.finding = who + " the placement of " + strings.Join(causes, " and ")
	m.Message = m.finding + "; " + remedy
}
