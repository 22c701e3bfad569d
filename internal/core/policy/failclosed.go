package policy

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// The API server stops an expression that costs too much, so it judges a required node affinity up to this size.
const (
	MaxJudgedTerms        = 1024
	MaxJudgedRequirements = 20000
)

// Refusal is a failClosed policy's objection to a new pod.
type Refusal struct {
	Policy  string
	Message string
}

// Admit is Decide for the webhook. A failClosed policy also gives its selector and affinity to a pod that names its
// node: the API server cannot look at nodes, and the kubelet runs no pod whose selector its node does not meet.
func (s *Set) Admit(subject Subject) Decision {
	d := s.Decide(subject)
	if subject.Template.NodeName == "" || !s.FailsClosedFor(subject) {
		return d
	}
	layers, _ := s.layers(subject)
	d.Placement.NodeSelector, d.Placement.NodeAffinity = nil, nil
	d.placeSelector(stack{enforced: layers.enforced})
	d.placeAffinity(stack{enforced: layers.enforced})
	d.finish(layers)
	return d
}

// FailsClosedFor reports whether a failClosed policy judges the subject.
func (s *Set) FailsClosedFor(subject Subject) bool {
	return slices.ContainsFunc(s.judging(subject), (*compiled).refusesPods)
}

// Refusals returns what the admission policies of failClosed say to a new pod, as it is after every mutation. They
// ask for no more than Admit gives. failclosed_cel.go has the same rule, and a test on the real API server compares the two.
func (s *Set) Refusals(subject Subject) []Refusal {
	return refusalsOf(s.judging(subject), &subject.Template, newPod)
}

// DaemonSetRefusals is Refusals for a DaemonSet's template that is new, or whose selector, node affinity, nodeName or labels change.
// Its pods are never refused, so that a DaemonSet from before the policy keeps running.
func (s *Set) DaemonSetRefusals(subject Subject) []Refusal {
	if _, awaited := s.awaited[cluster.Ref{Namespace: subject.Namespace.Name, Name: subject.DaemonSet}]; awaited {
		return nil
	}
	subject.Role = cluster.Ordinary
	confining := slices.DeleteFunc(s.judging(subject), func(p *compiled) bool { return !p.confinesDaemonSets })
	return refusalsOf(confining, &subject.Template, newTemplate)
}

func refusalsOf(enforced []*compiled, t *cluster.Template, j judged) (refusals []Refusal) {
	for i, p := range enforced {
		if !p.refusesPods() {
			continue
		}
		if message := p.objection(t, enforced[:i], j); message != "" {
			refusals = append(refusals, Refusal{p.source.Name, message})
		}
	}
	return refusals
}

// judging returns the enforced policies that match a pod, strongest first, or none if the pod must always start.
func (s *Set) judging(subject Subject) []*compiled {
	if subject.Role != cluster.Ordinary || slices.Contains(s.failOpenNamespaces(), subject.Namespace.Name) {
		return nil
	}
	return slices.DeleteFunc(s.matching(subject.Namespace, subject.Template.Labels), func(p *compiled) bool { return !p.source.Enforced })
}

func (s *Set) failOpenNamespaces() []string {
	return []string{metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease, s.settings.TollgateNamespace}
}

// refusesPods is false of a failClosed policy that has nothing to ask of a pod.
func (p *compiled) refusesPods() bool {
	return p.failClosed && len(p.nodeSelector)+len(requiredTerms(p.nodeAffinity)) > 0
}

func (p *compiled) objection(pod *cluster.Template, stronger []*compiled, j judged) string {
	for key, value := range p.nodeSelector {
		have, ok := pod.NodeSelector[key]
		overridden := ok && slices.ContainsFunc(stronger, func(q *compiled) bool { return hasLabel(q.nodeSelector, key, have) })
		if !hasLabel(pod.NodeSelector, key, value) && !overridden {
			return p.lacksSelector(j)
		}
	}
	wanted, terms := requiredTerms(p.nodeAffinity), requiredTerms(pod.NodeAffinity)
	switch {
	case len(wanted) == 0 || p.affinityIsSkipped(stronger):
		return ""
	case isTooLargeToJudge(terms):
		return p.tooLarge(j)
	case len(terms) == 0 || slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool { return !within(term, wanted) }):
		return p.lacksAffinity(j)
	default:
		return ""
	}
}

// affinityIsSkipped reports whether placeAffinity leaves the policy out, after the stronger ones.
func (p *compiled) affinityIsSkipped(stronger []*compiled) bool {
	growth := 1
	for _, q := range stronger {
		if growth*q.alternatives() <= maxAffinityGrowth {
			growth *= q.alternatives()
		}
	}
	return growth*p.alternatives() > maxAffinityGrowth
}

func (p *compiled) alternatives() int { return max(len(requiredTerms(p.nodeAffinity)), 1) }

func isTooLargeToJudge(terms []corev1.NodeSelectorTerm) bool {
	requirements := 0
	for _, term := range terms {
		requirements += len(term.MatchExpressions) + len(term.MatchFields)
	}
	return len(terms) > MaxJudgedTerms || requirements > MaxJudgedRequirements
}

// judged is how a message speaks of what it refuses.
type judged struct{ noun, retry string }

var (
	newPod      = judged{"pod", "Try again, as a Deployment or Job does by itself"}
	newTemplate = judged{"DaemonSet", "Try again"}
)

func (p *compiled) lacksSelector(j judged) string {
	// Events cut a long message, and the remedy must survive that.
	if selector := labels.Set(p.nodeSelector).String(); len(selector) <= 200 {
		return p.lacks("the node selector "+selector, j)
	}
	return p.lacks("its node selector", j)
}

func (p *compiled) lacksAffinity(j judged) string { return p.lacks("its node affinity", j) }

func (p *compiled) lacks(what string, j judged) string {
	return fmt.Sprintf("PlacementPolicy %s requires %s, which this %s lacks. Tollgate adds it, but did not answer, or a policy has "+
		"just changed. %s. If this lasts, tell the cluster's administrator.", p.source.Name, what, j.noun, j.retry)
}

func (p *compiled) tooLarge(j judged) string {
	return fmt.Sprintf("PlacementPolicy %s cannot check this %s: with the policies' terms, its required node affinity has over %d "+
		"terms or %d requirements. Make it smaller.", p.source.Name, j.noun, MaxJudgedTerms, MaxJudgedRequirements)
}
