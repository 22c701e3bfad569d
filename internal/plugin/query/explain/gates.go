package explain

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// Gate is the state of one NodeGate on one node.
type Gate struct {
	// Name is the gate's name.
	Name string `json:"name"`
	// DryRun is true if the gate is a dry run.
	DryRun bool `json:"dryRun"`
	// Held is true if the gate has not released the node.
	Held bool `json:"held"`
	// Stuck is true if the node is held past the timeout, and the gate will not give up.
	Stuck bool `json:"stuck"`
	// HeldSeconds is how long the node has been held, if that is known.
	HeldSeconds *int64 `json:"heldSeconds,omitempty"`
	// TimeoutSeconds is the gate's timeout.
	TimeoutSeconds int64 `json:"timeoutSeconds"`
	// Releases is true if the gate releases the node at the timeout.
	Releases bool `json:"releasesOnTimeout"`
	// Checks has each of the gate's checks.
	Checks []GateCheck `json:"checks"`
}

// GateCheck is one of a gate's checks on a node.
type GateCheck struct {
	gate.Result
	// FailingSeconds is how long the check has been failing, where Kubernetes keeps a time for it.
	FailingSeconds *int64 `json:"failingSeconds,omitempty"`
	// TaintsAfterSeconds is how long the failure must last before the gate taints this running node. It is left out if the gate would
	// not.
	TaintsAfterSeconds *int64 `json:"taintsAfterSeconds,omitempty"`
}

// SetTime says against which moment the holds of gates are measured. It is LastSeen until then.
func (e *Explainer) SetTime(now time.Time) { e.now, e.judge.Now = now, now }

func (e *Explainer) secondsSince(t time.Time) *int64 {
	if t.IsZero() {
		return nil
	}
	return new(max(int64(e.now.Sub(t)/time.Second), 0))
}

func (e *Explainer) gatesOn(node *schedule.Node) []Gate {
	var gates []Gate
	for _, g := range e.judge.Gates {
		if !g.Matches(node.Node) {
			continue
		}
		state := Gate{
			Name: g.Name, DryRun: g.Spec.DryRun, Held: diagnosis.Holds(g, node.Node), Stuck: e.judge.IsStuck(g, node.Node),
			TimeoutSeconds: int64(g.Timeout / time.Second), Releases: g.Spec.OnTimeout == v1alpha1.TimeoutRelease,
		}
		if state.Held {
			state.HeldSeconds = e.secondsSince(g.HeldSince(node.Node))
		}
		o, results := g.Observe(node.Node, node.Pods, e.awaitedBy(g), e.policies.Settings().Rules, e.now)
		spared := g.Step(node.Node, o).Transition == gate.Spared
		for _, result := range results {
			check := GateCheck{Result: result}
			if result.Failure != "" {
				check.FailingSeconds = e.secondsSince(result.Since)
			}
			if !spared {
				check.Excuse = ""
			} else if result.Failure != "" && result.Excuse == "" && !o.DaemonSetMissing {
				check.TaintsAfterSeconds = new(int64(result.MustLast / time.Second))
			}
			state.Checks = append(state.Checks, check)
		}
		gates = append(gates, state)
	}
	return gates
}

// awaitedBy returns the DaemonSets that a gate waits for. One that the input may just lack is taken to run everywhere.
func (e *Explainer) awaitedBy(g *gate.Gate) gate.DaemonSets {
	daemonSets := gate.DaemonSets{}
	for _, ref := range g.Awaited() {
		daemonSets[ref] = &cluster.Template{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}
		if i := slices.IndexFunc(e.snapshot.Controllers, func(w *cluster.Workload) bool { return w.Ref == ref }); i >= 0 {
			daemonSets[ref] = &e.snapshot.Controllers[i].Template
		} else if g.ReportedMissing(ref) {
			delete(daemonSets, ref)
		}
	}
	return daemonSets
}

// gateWarnings names the gates that a wildcard lets the workload's pods past.
func (e *Explainer) gateWarnings(w *cluster.Workload, preview *policy.Preview) []string {
	expansions := slices.DeleteFunc(slices.Clone(preview.Expansions), func(x policy.Expansion) bool {
		return w.Role() == cluster.Daemon && slices.ContainsFunc(e.snapshot.Policies, func(p *v1alpha1.PlacementPolicy) bool {
			return x.Source.Kind == policy.FromPolicy && x.Source.Name == p.Name && gate.LetsDaemonSetsIn(&p.Spec)
		})
	})
	return gate.Cautions(e.judge.Gates, w.Ref, &w.Template, &preview.Template, expansions, e.policies.Settings().Rules)
}
