package status

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/guard"
)

// Gate is the state of a NodeGate.
type Gate struct {
	Resource
	// DryRun is true if the gate is a dry run.
	DryRun bool `json:"dryRun"`
	// Nodes counts the nodes that it selects.
	Nodes int `json:"nodes"`
	// Held counts those that have its taint or, in a dry run, would have it.
	Held int `json:"held"`
	// Stuck counts the held nodes that are past the timeout.
	Stuck int `json:"stuck"`
	// StuckNodes names them.
	StuckNodes []string `json:"stuckNodes"`
	// Spared is the controller's count of the running nodes that fail a check and are not tainted.
	Spared int `json:"spared"`
	// RetaintAfterSeconds is how long a failure must last before a running node is tainted.
	RetaintAfterSeconds int64 `json:"retaintAfterSeconds"`
}

// Guard is the state of a TaintGuard.
type Guard struct {
	Resource
	// Action is the guard's action.
	Action v1alpha1.GuardAction `json:"action"`
	// StoppedDaemonSets names up to 20 of the DaemonSets that Deny refuses, or would.
	StoppedDaemonSets []string `json:"stoppedDaemonSets"`
	// StoppedDaemonSetCount counts all of them.
	StoppedDaemonSetCount int `json:"stoppedDaemonSetCount"`
	// ViolatingPods counts the pods that Deny would refuse, in all namespaces. It is left out until the guard is Ready and the
	// controller has counted.
	ViolatingPods *int32 `json:"violatingPods,omitempty"`
}

// stateOf reads a Ready condition. A manifest that is yet to be applied is no problem for lacking one.
func (s *builder) stateOf(kind string, object *metav1.ObjectMeta, conditions []metav1.Condition, errs field.ErrorList) Resource {
	state := Resource{Name: object.Name}
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	switch {
	case len(errs) > 0:
		state.Message = errs[0].Error()
	case ready == nil:
		state.Message = "no controller has reported on it"
	case ready.ObservedGeneration != object.Generation:
		state.Message = "no controller has reported on its last change"
	default:
		state.Ready, state.Message = ready.Status == metav1.ConditionTrue, ready.Message
	}
	if !state.Ready && (len(errs) > 0 || ready != nil || object.UID != "") {
		s.Problems = append(s.Problems, fmt.Sprintf("%s %s is not Ready: %s", kind, object.Name, state.Message))
	}
	return state
}

func (s *builder) addGate(g *gate.Gate, now time.Time) {
	state := Gate{Resource: s.stateOf("NodeGate", &g.ObjectMeta, g.Status.Conditions, gate.Validate(g.NodeGate)), DryRun: g.Spec.DryRun}
	state.Spared, state.RetaintAfterSeconds = int(g.Status.Spared), int64(g.RetaintAfter/time.Second)
	if g.Spec.DryRun || !s.snapshot.KnowsNodes() {
		state.Nodes, state.Held, state.Stuck = int(g.Status.Nodes), int(g.Status.Held), int(g.Status.Stuck)
		// The sample has the longest held first.
		for _, node := range g.Status.Sample[:max(0, min(state.Stuck, len(g.Status.Sample)))] {
			state.StuckNodes = append(state.StuckNodes, node.Name)
		}
	} else {
		// The nodes are right even while the controller is down.
		for _, node := range s.snapshot.Nodes {
			if g.Matches(node) {
				state.Nodes++
				if g.Tainted(node) {
					state.Held++
				}
			}
		}
		state.StuckNodes = gate.StuckNodes(g, s.snapshot.Nodes, now)
		state.Stuck = len(state.StuckNodes)
	}
	if state.Stuck > 0 && !state.DryRun {
		problem := fmt.Sprintf("NodeGate %s holds %d of its nodes past the timeout of %s", g.Name, state.Stuck, g.Timeout)
		if len(state.StuckNodes) > 0 {
			problem += "; to see why: kubectl tollgate explain node/" + state.StuckNodes[0]
		}
		s.Problems = append(s.Problems, problem)
	}
	s.Gates = append(s.Gates, state)
}

func (s *builder) addGuard(g *guard.Guard) {
	state := Guard{
		Resource: s.stateOf("TaintGuard", &g.ObjectMeta, g.Status.Conditions, guard.Validate(g.TaintGuard)), Action: g.Action,
		StoppedDaemonSets: g.Status.StoppedDaemonSets, StoppedDaemonSetCount: int(g.Status.StoppedDaemonSetCount),
	}
	if state.Ready {
		state.ViolatingPods = g.Status.ViolatingPods
	}
	if g.Action == v1alpha1.GuardDeny && len(state.StoppedDaemonSets) > 0 {
		s.Warnings = append(s.Warnings, fmt.Sprintf(
			"TaintGuard %s refuses or confines the new pods of %s, which strands new nodes that need them. Add them to its spec.allow.",
			g.Name, strings.Join(state.StoppedDaemonSets, ", ")))
	}
	s.Guards = append(s.Guards, state)
}
