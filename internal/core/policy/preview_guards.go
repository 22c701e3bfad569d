package policy

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/guard"
)

// Denial returns the violation that is the pod's Refusal, or nil if that has another cause or there is none.
func (p *Preview) Denial() *guard.Violation { return p.denial }

// validate puts the placed pod before the enforced policies and the guards, which judge it after every mutation.
func (s *Set) validate(p *Preview, snapshot *cluster.Snapshot, w *cluster.Workload, subject Subject) {
	if isPastAdmission(w) {
		return
	}
	subject.Template = p.Template
	p.Violations = s.violations(subject, p.checkNodeName(snapshot, w))
	for _, v := range p.Violations {
		if v.Denies() && p.Refusal == "" {
			p.Refusal, p.denial = v.Message, &v
		}
	}
	if refusals := s.Refusals(subject); len(refusals) > 0 && p.Refusal == "" {
		p.Refusal = refusals[0].Message
	}
	for _, g := range s.guards {
		if g.Undecided(subject.GuardedPod()) {
			p.notChecked(gap.Missing("namespace %s is not in the input, and TaintGuard %s allows pods by its labels", w.Namespace, g.Name))
		}
		// A guard shows as a violation, or as a toleration that was withheld.
		if w.Custom == nil || len(p.Violations)+len(p.Overridden) == 0 || g.Allows(subject.GuardedPod()) {
			continue
		}
		for _, allowed := range g.Spec.Allow {
			if keys := w.UnknownLabels(cluster.Selector(allowed.PodSelector)); len(keys) > 0 {
				p.notChecked(unknownLabels(w, keys, "TaintGuard "+g.Name))
			}
		}
	}
}

// isPastAdmission is true of a bare pod that exists: nothing makes another.
func isPastAdmission(w *cluster.Workload) bool { return w.Kind == cluster.KindPod && w.Stored }

// checkNodeName holds the node that the pod names to the enforced policies. It returns that node, or nil.
func (p *Preview) checkNodeName(snapshot *cluster.Snapshot, w *cluster.Workload) (node *corev1.Node) {
	name := p.Template.NodeName
	if name == "" {
		return nil
	}
	if i := slices.IndexFunc(snapshot.Nodes, func(n *corev1.Node) bool { return n.Name == name }); i >= 0 {
		node = snapshot.Nodes[i]
	}
	switch {
	case p.Refusal != "" || len(p.Confinement) == 0:
	case node == nil && (!snapshot.KnowsNodes() || snapshot.NodesUnseen):
		p.notChecked(gap.Missing("node %s was not read, and the pod is refused unless its enforced policies select that node", name).
			About(w.Ref))
	default:
		p.Refusal = p.Confinement.Refusal(name, node)
		p.RefusesNodeName = p.Refusal != ""
	}
	return node
}
