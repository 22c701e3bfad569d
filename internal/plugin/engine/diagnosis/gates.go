package diagnosis

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// Holds reports whether a gate keeps its taint on a node.
func Holds(g *gate.Gate, node *corev1.Node) bool {
	return g.Active() && g.Matches(node) && g.Tainted(node)
}

// IsStuck reports whether a gate holds a node past its timeout, and will not give up.
func (j *Judge) IsStuck(g *gate.Gate, node *corev1.Node) bool {
	record := g.RecordOn(node)
	switch {
	case !Holds(g, node) || g.Spec.OnTimeout == v1alpha1.TimeoutRelease:
		return false
	case record.Holding():
		return record.TimedOut || j.Now.Sub(record.Since) >= g.Timeout
	default:
		// A gate that is only a manifest starts its clock when it is applied.
		return !g.CreationTimestamp.IsZero() && j.Now.Sub(g.HeldSince(node)) >= g.Timeout
	}
}

// findHeldByGates returns, for each gate, the nodes that it holds and those of them that are stuck. blameGates tells them apart.
func (j *Judge) findHeldByGates() (sets []schedule.NodeSet) {
	for _, g := range j.Gates {
		sets = append(sets,
			schedule.GroupNodes(j.State, func(node *schedule.Node) bool { return Holds(g, node.Node) })[true],
			schedule.GroupNodes(j.State, func(node *schedule.Node) bool { return j.IsStuck(g, node.Node) })[true])
	}
	return sets
}

// blameGates rewrites the reasons that last only as long as a gate holds the node.
func (j *Judge) blameGates(reasons []schedule.Reason, node *corev1.Node) {
	for i := range reasons {
		r := &reasons[i]
		for _, g := range j.Gates {
			// Of two gates with one taint, the stuck one decides.
			if !Holds(g, node) || r.Gate != "" && !j.IsStuck(g, node) {
				continue
			}
			switch {
			case r.Taint != nil && g.Owns(*r.Taint):
				r.About, r.Message = new(gate.AboutGate(g.Name)), fmt.Sprintf("NodeGate %s holds the node until it is prepared", g.Name)
			case r.Resource != "" && r.Free == nil && awaitsResource(g, node, r.Resource):
				r.Message = fmt.Sprintf("has no %s yet, which NodeGate %s waits for; whether it will have enough is not checked",
					r.Resource, g.Name)
			default:
				continue
			}
			r.Type, r.Gate = schedule.ReasonGate, g.Name
			if r.Stuck = j.IsStuck(g, node); r.Stuck {
				r.Message += fmt.Sprintf("; it is stuck, past the timeout of %s", g.Timeout)
			}
		}
		if r.Type == schedule.ReasonTaint {
			if g := j.GateOf(*r.Taint); g != nil {
				r.About = new(gate.AboutGate(g.Name))
				r.Message += fmt.Sprintf(" (NodeGate %s has this taint, but does not select the node and will not remove it)", g.Name)
			}
		}
	}
}

func awaitsResource(g *gate.Gate, node *corev1.Node, name corev1.ResourceName) bool {
	have := node.Status.Allocatable[name]
	return have.IsZero() && slices.ContainsFunc(g.Spec.WaitFor, func(check v1alpha1.GateCheck) bool {
		return check.Allocatable != nil && check.Allocatable.Name == name
	})
}

// blameGatesOfPool names the gate behind a taint that a NodePool declares as lasting.
func (j *Judge) blameGatesOfPool(reasons []schedule.Reason) {
	for i := range reasons {
		if r := &reasons[i]; r.Taint != nil {
			if g := j.GateOf(*r.Taint); g != nil {
				r.Type, r.Gate = schedule.ReasonGate, g.Name
			}
		}
	}
}

// GateOf returns the gate that owns a taint, or nil.
func (j *Judge) GateOf(t corev1.Taint) *gate.Gate {
	if i := slices.IndexFunc(j.Gates, func(g *gate.Gate) bool { return g.Active() && g.Owns(t) }); i >= 0 {
		return j.Gates[i]
	}
	return nil
}

// waits reports whether the group's nodes will take the pod once their gates release them. A pool never
// does: Karpenter adds no node for a pod that one of its taints keeps off.
func waits(g *schedule.NodeGroup) bool {
	return g.Verdict == schedule.Blocked && g.Pool == nil &&
		!slices.ContainsFunc(g.Reasons, func(r schedule.Reason) bool { return r.Type != schedule.ReasonGate || r.Stuck })
}

// AwaitedGates names the gates whose release would give the pod a place.
func AwaitedGates(groups []schedule.NodeGroup) []string {
	var names []string
	for _, group := range groups {
		if waits(&group) {
			for _, r := range group.Reasons {
				names = append(names, r.Gate)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// adviseStuck points to a node whose gate is all that keeps the pod waiting.
func adviseStuck(groups []schedule.NodeGroup) []string {
	for _, group := range groups {
		if group.Pool == nil && !slices.ContainsFunc(group.Reasons, func(r schedule.Reason) bool { return r.Type != schedule.ReasonGate }) {
			return []string{"See which check fails on a stuck node: kubectl tollgate explain node/" + group.Nodes.First()}
		}
	}
	return nil
}
