package diagnosis

import (
	"fmt"
	"iter"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/taint"
)

// Outlook says in a few words what a known taint means, who sets it and whether it comes off.
func Outlook(known taint.Known) string {
	end := "it stays"
	switch known.Class {
	case taint.Startup:
		end = "it comes off once the node is prepared"
	case taint.Pressure:
		end = "it comes off when that ends"
	case taint.Termination:
		end = "it goes with the node"
	case taint.Dedicated:
	}
	return fmt.Sprintf("%s; set by %s; %s", known.Meaning, known.SetBy, end)
}

// DescribeTaints adds what is known to each reason that is a taint.
func (j *Judge) DescribeTaints(reasons []schedule.Reason) {
	for i := range reasons {
		if r := &reasons[i]; r.Taint != nil && r.About == nil {
			if known := gate.AboutTaint(j.Snapshot, r.Taint); known.Class != "" {
				r.About, r.Message = &known, r.Message+" ("+Outlook(known)+")"
			}
		}
	}
}

// TaintsOf yields each list of taints that a group's nodes have, with the first node that has it. For a pool it yields
// the taints of the nodes that it would add, and nil.
func (j *Judge) TaintsOf(group *schedule.NodeGroup) iter.Seq2[[]corev1.Taint, *schedule.Node] {
	return func(yield func([]corev1.Taint, *schedule.Node) bool) {
		if group.Pool != nil {
			yield(group.Pool.Taints, nil)
			return
		}
		for _, node := range j.State.DistinctlyTainted(group.Nodes) {
			if !yield(node.Spec.Taints, node) {
				return
			}
		}
	}
}
