package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/taint"
)

// Advice says what is wrong, and what to do.
type Advice struct {
	// Message says what is wrong. If there is a command, it ends by introducing that.
	Message string `json:"message"`
	// Command is a shell command that mends it.
	Command string `json:"command,omitempty"`
}

// Violating is a workload with pods that a guard would refuse if they were created now, under Deny.
type Violating struct {
	// Ref names the workload.
	cluster.Ref
	// Guard names the guard.
	Guard string `json:"guard"`
	// Action is the guard's action.
	Action v1alpha1.GuardAction `json:"action"`
	// Pods names the pods that it does not allow.
	Pods []string `json:"pods"`
	Advice
}

// Blocked is a workload whose next pod a guard refuses.
type Blocked struct {
	// Ref names the workload.
	cluster.Ref
	// Guard names the guard.
	Guard string `json:"guard"`
	// FailedCreate is the refusal as the workload's controller has reported it, if it has.
	FailedCreate string `json:"failedCreate,omitempty"`
	Advice
}

// Outside is a workload with pods on nodes that an enforced policy rules out.
type Outside struct {
	// Ref names the workload.
	cluster.Ref
	// Policy names the policy.
	Policy string `json:"policy"`
	// Pods names the pods.
	Pods []string `json:"pods"`
	// Nodes names their nodes.
	Nodes []string `json:"nodes"`
	Advice
}

func (a Advice) about(ref cluster.Ref) string {
	if a.Command == "" {
		return ref.String() + ": " + a.Message
	}
	return ref.String() + ": " + a.Message + ": " + a.Command
}

// addMisplaced compares a workload's stored pods with the guards and the enforced policies. next is its next pod.
func (s *builder) addMisplaced(w *cluster.Workload, next *policy.Preview) {
	pods := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *cluster.Pod) bool { return !pod.Stored || pod.Finished() || pod.Terminating })
	blockedBy := s.addBlocked(w, next)
	for _, g := range s.policies.Guards() {
		if v := s.violating(g, w, pods, next); v != nil {
			s.Violating = append(s.Violating, *v)
			// A guard evicts nobody, so these pods are no fault in themselves.
			if g.Name != blockedBy {
				s.Warnings = append(s.Warnings, v.about(w.Ref))
			}
		}
	}
	if w.Role() == cluster.Ordinary {
		s.addOutside(w, pods, next)
	}
	s.addUnconfined(w, pods, next)
}

func (s *builder) subjectOf(w *cluster.Workload, pod *cluster.Pod) policy.Subject {
	return policy.Subject{Namespace: s.snapshot.Namespace(w.Namespace), Template: *pod.Template, Role: w.Role(), DaemonSet: w.Name}
}

// addBlocked returns the name of the guard that refuses the workload's next pod, or "".
func (s *builder) addBlocked(w *cluster.Workload, next *policy.Preview) string {
	denial := next.Denial()
	if denial == nil || w.WantsNoPods() {
		return ""
	}
	pod := guard.Pod{Namespace: s.snapshot.Namespace(w.Namespace), Labels: next.Template.Labels}
	if slices.ContainsFunc(s.policies.Guards(), func(g *guard.Guard) bool { return g.Name == denial.Guard && s.undecided(g, pod) }) {
		return ""
	}
	b := Blocked{Ref: w.Ref, Guard: denial.Guard}
	if failed := s.snapshot.FailedCreate(w); failed != nil && strings.Contains(failed.Message, "TaintGuard "+denial.Guard+" ") {
		b.FailedCreate = failed.Message
	} else if w.Inferred {
		// Its template was not read, and the pod that stands in may have had the toleration from elsewhere.
		return ""
	}
	b.Message = "its next pod is refused"
	if b.FailedCreate != "" {
		b.Message = "its controller reports FailedCreate"
	}
	b.Message += fmt.Sprintf(", since %s; %s", denial.Message, mend(denial, next))
	if slices.ContainsFunc(w.Pods, func(pod *cluster.Pod) bool { return pod.Ready }) {
		b.Message += ". Until then, do not delete the pods that it still runs"
	}
	s.Blocked = append(s.Blocked, b)
	if b.FailedCreate != "" {
		s.Problems = append(s.Problems, b.about(w.Ref))
	} else {
		s.Warnings = append(s.Warnings, b.about(w.Ref))
	}
	return b.Guard
}

// undecided reports, and notes as not checked, that the input does not show whether a guard allows the pod.
func (s *builder) undecided(g *guard.Guard, pod guard.Pod) bool {
	if !g.Undecided(pod) {
		return false
	}
	s.addGap(gap.Missing("namespace %s is not in the input, and TaintGuard %s allows pods by its labels", pod.Namespace.Name, g.Name))
	return true
}

// mend says how the next pod can be made to pass a guard.
func mend(v *guard.Violation, next *policy.Preview) string {
	const allow = "add the pod to the guard's spec.allow"
	if v.Toleration < 0 {
		return "or " + allow
	}
	from := "its manifest"
	for _, t := range next.Placement.Tolerations {
		own := t.Source.Kind == policy.FromPodSpec || t.Source.Kind == policy.FromWildcard
		if !own && taint.Equal(&t.Toleration, &next.Template.Tolerations[v.Toleration]) {
			from = t.Source.String()
		}
	}
	return "take that out of " + from + ", or " + allow
}

func (s *builder) violating(g *guard.Guard, w *cluster.Workload, pods []*cluster.Pod, next *policy.Preview) *Violating {
	v := &Violating{Ref: w.Ref, Guard: g.Name, Action: g.Action}
	var found []*cluster.Pod
	var objection string
	for _, pod := range pods {
		guarded := s.subjectOf(w, pod).GuardedPod()
		violation, objects := g.Check(guarded, pod.Template.Tolerations)
		if node := s.nodes[pod.Node]; !objects && node != nil && pod.Node == w.Template.NodeName {
			violation, objects = g.CheckNodeName(guarded, node)
		}
		if objects && s.undecided(g, guarded) {
			return nil
		}
		if objects {
			v.Pods, found, objection = append(v.Pods, pod.Name), append(found, pod), cmp.Or(objection, violation.Message)
		}
	}
	if len(found) == 0 {
		return nil
	}
	v.Message = fmt.Sprintf("%s would be refused under Deny, since %s; ", podsInWords(v.Pods), objection)
	if i := slices.IndexFunc(next.Violations, func(other guard.Violation) bool { return other.Guard == g.Name }); i >= 0 {
		// A replacement would be no better, or would not come.
		v.Message += mend(&next.Violations[i], next)
	} else if w.Stored {
		v.Message += "take that out of its manifest and create the pod again, or add it to the guard's spec.allow"
	} else {
		v.Advice = s.replacing(v.Message, w, found, next)
	}
	return v
}

func (s *builder) addOutside(w *cluster.Workload, pods []*cluster.Pod, next *policy.Preview) {
	var sources []policy.Source
	found := map[policy.Source][]*cluster.Pod{}
	for _, pod := range pods {
		// A released pod is on its way already.
		if pod.Node == "" || pod.ReleasedFrom != "" {
			continue
		}
		subject, node := s.subjectOf(w, pod), s.nodes[pod.Node]
		if node == nil {
			// A node without labels shows whether anything is demanded of one.
			if source, demands := s.policies.Excludes(subject, &corev1.Node{}); demands {
				s.addGap(gap.Missing("whether pods are on the nodes that %s selects, where their nodes were not read", source))
			}
		} else if source, excluded := s.policies.Excludes(subject, node); excluded {
			if found[source] == nil {
				sources = append(sources, source)
			}
			found[source] = append(found[source], pod)
		}
	}
	for _, source := range sources {
		o := Outside{Ref: w.Ref, Policy: source.Name}
		for _, pod := range found[source] {
			o.Pods, o.Nodes = append(o.Pods, pod.Name), append(o.Nodes, pod.Node)
		}
		slices.Sort(o.Nodes)
		o.Nodes = slices.Compact(o.Nodes)
		o.Advice = s.replacing(o.where()+"; ", w, found[source], next)
		s.Outside = append(s.Outside, o)
	}
}

func (s *builder) addGap(g gap.Gap) {
	if !slices.Contains(s.NotChecked, g) {
		s.NotChecked = append(s.NotChecked, g)
	}
}

func (o *Outside) where() string {
	verb, nodes := "runs", "node "+o.Nodes[0]
	if len(o.Pods) > 1 {
		verb = "run"
	}
	if len(o.Nodes) > 1 {
		nodes += fmt.Sprintf(" and %d more", len(o.Nodes)-1)
	}
	return fmt.Sprintf("%s %s on %s, outside the nodes of enforced policy %s", podsInWords(o.Pods), verb, nodes, o.Policy)
}

// replacing ends a message with the way to replace some pods, unless nothing would take their place.
func (s *builder) replacing(message string, w *cluster.Workload, pods []*cluster.Pod, next *policy.Preview) Advice {
	if next.Refusal != "" {
		return Advice{Message: message + "a replacement would be refused, so mend that first: " + next.Refusal}
	}
	if s.selectsNoNode(next) {
		message += noNodeCaution + "; "
	}
	remedy, command := disruption.ReplacePods(s.snapshot, w, pods)
	return Advice{message + remedy, command}
}

const noNodeCaution = "no node has the labels that a replacement would ask for, so it would stay Pending until one joins"

// selectsNoNode is false where no nodes were read.
func (s *builder) selectsNoNode(next *policy.Preview) bool {
	required := nodeaffinity.NewRequiredNodeAffinity(next.Template.NodeSelector, &corev1.Affinity{NodeAffinity: next.Template.NodeAffinity})
	return len(s.snapshot.Nodes) > 0 && !slices.ContainsFunc(s.snapshot.Nodes, func(node *corev1.Node) bool {
		selected, _ := required.Match(node) // A term that does not parse selects no node.
		return selected
	})
}

// reportMissed makes problems of Missed and Outside. A pod that is outside has usually missed that policy, which is said once.
func (s *builder) reportMissed() {
	outside := slices.Clone(s.Outside)
	for i := range s.Missed {
		m := &s.Missed[i]
		if slices.ContainsFunc(s.Blocked, func(b Blocked) bool { return b.Ref == m.Ref }) {
			m.Withhold("a replacement would be refused, so let it past its guard first")
		} else if s.selectsNoNode(new(s.policies.Preview(s.snapshot, m.Workload))) {
			m.Caution(noNodeCaution)
		}
		advice := Advice{m.Message, m.Command}
		if j := slices.IndexFunc(outside, func(o Outside) bool { return explains(m, &o) }); j >= 0 {
			advice.Message = outside[j].where() + "; " + m.Message
			outside = slices.Delete(outside, j, j+1)
		}
		s.Problems = append(s.Problems, advice.about(m.Ref))
	}
	for _, o := range outside {
		s.Problems = append(s.Problems, o.about(o.Ref))
	}
}

func explains(m *admission.Missed, o *Outside) bool {
	return m.Ref == o.Ref && (o.Command == "") == (m.Command == "") &&
		!slices.ContainsFunc(o.Pods, func(pod string) bool { return !slices.Contains(m.Pods, pod) })
}

func podsInWords(names []string) string {
	if len(names) == 1 {
		return "pod " + names[0]
	}
	return fmt.Sprintf("%d pods", len(names))
}
