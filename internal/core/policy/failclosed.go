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
	var refusals []Refusal
	enforced := s.judging(subject)
	for i, p := range enforced {
		if !p.refusesPods() {
			continue
		}
		if message := p.objection(&subject.Template, enforced[:i]); message != "" {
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

func (p *compiled) objection(pod *cluster.Template, stronger []*compiled) string {
	for key, value := range p.nodeSelector {
		have, ok := pod.NodeSelector[key]
		overridden := ok && slices.ContainsFunc(stronger, func(q *compiled) bool { return hasLabel(q.nodeSelector, key, have) })
		if !hasLabel(pod.NodeSelector, key, value) && !overridden {
			return p.lacksSelector()
		}
	}
	wanted, terms := requiredTerms(p.nodeAffinity), requiredTerms(pod.NodeAffinity)
	switch {
	case len(wanted) == 0 || p.affinityIsSkipped(stronger):
		return ""
	case isTooLargeToJudge(terms):
		return p.tooLarge()
	case len(terms) == 0 || slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool { return !within(term, wanted) }):
		return p.lacksAffinity()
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

func (p *compiled) lacksSelector() string {
	// Events cut a long message, and the remedy must survive that.
	if selector := labels.Set(p.nodeSelector).String(); len(selector) <= 200 {
		return p.lacks("the node selector " + selector)
	}
	return p.lacks("its node selector")
}

func (p *compiled) lacksAffinity() string { return p.lacks("its node affinity") }

func (p *compiled) lacks(what string) string {
	return fmt.Sprintf("PlacementPolicy %s requires %s, which this pod lacks. Tollgate adds it, but did not answer, or a policy has "+
		"just changed. Try again, as a Deployment or Job does by itself. If this lasts, tell the cluster's administrator.",
		p.source.Name, what)
}

func (p *compiled) tooLarge() string {
	return fmt.Sprintf("PlacementPolicy %s cannot check this pod: with the policies' terms, its required node affinity has over %d "+
		"terms or %d requirements. Make it smaller.", p.source.Name, MaxJudgedTerms, MaxJudgedRequirements)
}
