// Package whatif compares a cluster before and after a change, and says who is harmed. The methods
// of Cluster make the "after", and Compare has the engine play what would then happen.
// Its types are the JSON that the plugin prints.
package whatif

import (
	"slices"

	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/relocation"
)

// Outcome is what a change leads to.
type Outcome struct {
	// Failure is set by what-if fail.
	Failure *Failure `json:"failure,omitempty"`
	// Drain is set by what-if drain, and DrainInstead where a drain is the way to keep to a budget.
	Drain        *Drain        `json:"drain,omitempty"`
	DrainInstead *DrainInstead `json:"drainInstead,omitempty"`
	// RelocationInstead is set where one would spare some pods what a drain or the change does to them.
	RelocationInstead *RelocationInstead `json:"relocationInstead,omitempty"`
	Overruled         []Overruled        `json:"overruled"`
	// Policies are the applied ones. OnceInForce is what would follow if those that are dry runs were then put in force.
	Policies         []AppliedPolicy   `json:"policies"`
	OnceInForce      *Outcome          `json:"onceInForce,omitempty"`
	PlacementChanges []PlacementChange `json:"placementChanges"`
	// Moves are the change's doing, and Anyway is what Relocations do with or without it.
	Moves           []Move           `json:"moves"`
	Anyway          Relocated        `json:"anyway"`
	NoLongerMoved   []Pod            `json:"noLongerMoved"`
	IdleRelocations []IdleRelocation `json:"idleRelocations"`
	// PlacedFirst holds the workloads that had no pods, and were given some before the change.
	PlacedFirst     []Rollout      `json:"placedFirst"`
	Evicted         []Eviction     `json:"evicted"`
	Preempted       []Preemption   `json:"preempted"`
	Stuck           []Stuck        `json:"stuck"`
	UndoneTaints    []UndoneTaint  `json:"undoneTaints"`
	UnderWay        []Countdown    `json:"underWay"`
	Protected       []Pod          `json:"protected"`
	CannotReturn    []CannotReturn `json:"cannotReturn"`
	NodesLost       []Reach        `json:"daemonSetsLosingNodes"`
	Loops           []Loop         `json:"loops"`
	BudgetsBreached []Breach       `json:"budgetsBreached"`
	NewlyAllowed    []Reach        `json:"newlyAllowed"`
	// Refused and Warned hold the workloads that a guard newly objects to, and Withheld those that lose
	// a toleration from Tollgate to one. DaemonSets come first.
	Refused    []Objection  `json:"refused"`
	Warned     []Objection  `json:"warned"`
	Withheld   []Objection  `json:"withheld"`
	Gates      []GateEffect `json:"gates"`
	Orphans    []Orphan     `json:"orphanedTaints"`
	Drifted    []Drift      `json:"drifted"`
	NeverReady []NeverReady `json:"neverReady"`
	// Scheduled holds the Pending pods that get a node.
	Scheduled []Pod     `json:"scheduled"`
	Rollouts  []Rollout `json:"rollouts"`
	// Unconfined holds the DaemonSets that stay outside a policy with confineDaemonSets.
	Unconfined []admission.Unconfined `json:"unconfinedDaemonSets"`
	// LoseTolerations and NeedRender hold the workloads whose manifests depend on a Tollgate that is gone.
	LoseTolerations []cluster.Ref `json:"loseTolerations"`
	NeedRender      []cluster.Ref `json:"needRender"`
	NotChecked      gap.List      `json:"notChecked"`
	// OpenMoves is set by what-if uninstall, after which nobody would end them.
	OpenMoves []relocation.OpenMove `json:"openMoves"`
	// FailClosed is set by it too, since the admission policies of failClosed outlive the controller.
	FailClosed []policy.Blocking `json:"failClosed"`
	// Incomplete is set if something that could not be read may hide harm.
	Incomplete bool `json:"incomplete,omitempty"`

	// Result returns the cluster once the last eviction has happened.
	Result func() Cluster `json:"-"`
}

// Harmful reports whether the change does damage, now or at a later rollout.
func (o *Outcome) Harmful() bool {
	if o.Failure != nil {
		// Pods may also leave nodes that were down before, which is not this failure's doing.
		return len(o.Failure.Workloads)+len(o.BudgetsBreached)+len(o.CannotReturn) > 0 || o.Failure.ControlPlaneAtRisk
	}
	evictsHarmfully := len(o.Evicted) > 0
	if o.Drain != nil {
		evictsHarmfully = o.drainHarms()
	}
	return evictsHarmfully || len(o.Preempted)+len(o.Overruled) > 0 || o.StuckHarmfully() ||
		slices.ContainsFunc(o.Moves, Move.Harmful) || slices.ContainsFunc(o.IdleRelocations, IdleRelocation.Futile) ||
		len(o.CannotReturn)+len(o.NodesLost)+len(o.Loops)+len(o.LoseTolerations)+len(o.NeedRender) > 0 ||
		len(o.Refused)+len(o.Orphans)+o.Confined() > 0 || slices.ContainsFunc(o.Gates, GateEffect.Harmful) ||
		len(o.NeverReady)+len(o.OpenMoves)+len(o.FailClosed) > 0 || slices.ContainsFunc(o.Drifted, Drift.Harmful) ||
		slices.ContainsFunc(o.PlacementChanges, PlacementChange.Harmful) ||
		slices.ContainsFunc(o.Rollouts, func(r Rollout) bool { return r.Pending+r.Blocked > 0 })
}

// StuckHarmfully reports whether any of the stuck pods counts as harm.
func (o *Outcome) StuckHarmfully() bool {
	return slices.ContainsFunc(o.Stuck, func(s Stuck) bool { return s.Harm })
}

// Pod is a pod on a node.
type Pod struct {
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	Node      string      `json:"node"`
	Workload  cluster.Ref `json:"workload"`
}

// Replacement is what becomes of the pod that a controller makes for an evicted one.
type Replacement string

// What can become of a replacement.
const (
	Placed        Replacement = "Placed"
	Provisionable Replacement = "Provisionable"
	Pending       Replacement = "Pending"
	// None means that it is never created.
	None Replacement = "None"
)

// Eviction is a pod that is deleted.
type Eviction struct {
	Pod
	AfterSeconds int64 `json:"afterSeconds"`
	// Estimate is set when the clock started before the change, at a time that no object records.
	Estimate bool   `json:"estimate"`
	Cause    string `json:"cause"`
	Successor
}

// Successor is what becomes of the pod that is made for one that goes.
type Successor struct {
	Replacement Replacement `json:"replacement"`
	// ReplacementNode is a likely node, and ReplacementPool the NodePool, or ReplacementGroup the node group, that could add one.
	ReplacementNode  string `json:"replacementNode,omitempty"`
	ReplacementPool  string `json:"replacementPool,omitempty"`
	ReplacementGroup string `json:"replacementGroup,omitempty"`
	// WhyNone says why a controller makes no replacement.
	WhyNone string `json:"whyNone,omitempty"`
}

// Preemption is a pod that the scheduler evicts to make room for one of higher priority.
type Preemption struct {
	Eviction
	By cluster.Ref `json:"by"`
}

// Stuck is a pod that would never leave its node.
type Stuck struct {
	Pod
	Type    StuckType `json:"type"`
	Message string    `json:"message"`
	// Harm is set if the change evicted the pod, if a successor waits for it to go, or if it stays until somebody acts.
	Harm bool `json:"harm"`
	// Relocation is the one that cannot move the pod, if Type is its reason.
	Relocation string `json:"relocation,omitempty"`

	// Budgets are those that cover the pod, Fix is what would free it, and Command does that.
	Budgets []cluster.Ref `json:"budgets,omitempty"`
	Fix     string        `json:"fix,omitempty"`
	Command string        `json:"command,omitempty"`
	// Later is set if the drain would come to this only once the others are dealt with.
	Later bool `json:"later,omitempty"`
}

// StuckType is what keeps a pod. For a drain it is an engine.ObstacleType, and for a Relocation a v1alpha1.StuckType.
type StuckType string

// StuckTerminating is a deleted pod that its kubelet cannot end.
const StuckTerminating StuckType = "Terminating"

// UndoneTaint is a change that Kubernetes takes back, because the taint stands for a condition of the node.
type UndoneTaint struct {
	Node  string `json:"node"`
	Taint string `json:"taint"`
	// Restored is set when it is put back, and not when it is taken off.
	Restored bool `json:"restored"`
}

// Countdown is a pod on a changed node that was being evicted before the change.
type Countdown struct {
	Pod
	// WithinSeconds is the most time left, since no object records when the clock started.
	WithinSeconds int64  `json:"withinSeconds"`
	Cause         string `json:"cause"`
}

// Reach is a workload, and nodes that it gains or loses.
type Reach struct {
	cluster.Ref
	Nodes []string `json:"nodes"`
	// Pools are those whose new nodes it gains or loses, each with its kind.
	Pools []string `json:"pools,omitempty"`
	// More is set when Nodes is only the start of the list.
	More bool `json:"more,omitempty"`
}

// CannotReturn is a workload whose pods run on, on nodes that a new pod could not get back to. One without
// pods has lost the last node that would take it.
type CannotReturn struct {
	Reach
	Pods int `json:"pods"`
	// Elsewhere is what would become of new pods in their place, at worst. WithoutPlace counts those that would stay Pending.
	Elsewhere    Replacement `json:"elsewhere"`
	WithoutPlace int         `json:"withoutPlace,omitempty"`
	// Refusal is why a quota would not let that pod be created.
	Refusal string `json:"refusal,omitempty"`
}

// Loop is a workload whose new pods land where they cannot stay.
type Loop struct {
	cluster.Ref
	// Node is a node, or the NodePool of one.
	Node string `json:"node"`
	// EverySeconds is 0 for a flood: pods made and deleted as fast as the controller can.
	EverySeconds int64  `json:"everySeconds"`
	Cause        string `json:"cause"`
}

// Breach is a PodDisruptionBudget that the evictions overrun.
type Breach struct {
	cluster.Ref
	Healthy  int `json:"healthy"`
	Required int `json:"required"`
	// Left is the fewest healthy pods at any time.
	Left int `json:"left"`
}

// Rollout counts the new pods of a workload that is created, scaled up or changed.
type Rollout struct {
	Reach
	Placed        int `json:"placed"`
	Provisionable int `json:"provisionable"`
	Pending       int `json:"pending"`
	// Blocked counts the added pods that an ordered StatefulSet never makes, since it WaitsFor an earlier one.
	Blocked  int    `json:"blocked,omitempty"`
	WaitsFor string `json:"waitsFor,omitempty"`
	// Refusal is why the API server would not create those of the Pending pods that it would not.
	Refusal string `json:"refusal,omitempty"`
	// Strategy is set when a changed template rolls out, and Stopped counts the running pods that it ends.
	Strategy cluster.Strategy `json:"strategy,omitempty"`
	Stopped  int              `json:"stopped"`
	// Outage is set when pods ran before, and none does after.
	Outage bool `json:"outage"`
}
