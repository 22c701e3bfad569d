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

// Outcome is what the change leads to. Every subcommand prints this object. An entry in a field that is marked as harm makes the
// exit status 1. `drain` and `fail` expect evictions, and judge them by what becomes of the workloads.
type Outcome struct {
	// Failure is set by `what-if fail`.
	Failure *Failure `json:"failure,omitempty"`
	// Drain is set by `what-if drain`.
	Drain *Drain `json:"drain,omitempty"`
	// DrainInstead says what a drain would do, if a taint or a deletion breaches a budget.
	DrainInstead *DrainInstead `json:"drainInstead,omitempty"`
	// RelocationInstead is set if a Relocation would spare some pods what the drain or the change does to them.
	RelocationInstead *RelocationInstead `json:"relocationInstead,omitempty"`
	// Overruled has the changes to nodes that their cloud or manager refuses or undoes. Harm.
	Overruled []Overruled `json:"overruled"`
	// Policies says how far each applied policy reaches.
	Policies []AppliedPolicy `json:"policies"`
	// OnceInForce is set if an applied policy is a dry run. It is the whole answer for turning dryRun off afterwards.
	OnceInForce *Outcome `json:"onceInForce,omitempty"`
	// PlacementChanges has the workloads whose next pod gets another placement. Harm if an entry of evictedSooner has `harm`.
	PlacementChanges []PlacementChange `json:"placementChanges"`
	// Moves has the pods that a Relocation moves because of the change. Harm if a move has downtime, loses data or has no replacement.
	Moves []Move `json:"moves"`
	// Anyway is what Relocations do with or without the change. That includes the moves in flight.
	Anyway Relocated `json:"anyway"`
	// NoLongerMoved has the pods that would have been moved, and that stay after the change.
	NoLongerMoved []Pod `json:"noLongerMoved"`
	// IdleRelocations has the Relocations that the change bears on, and that move nothing. Harm if an applied one is not Ready.
	IdleRelocations []IdleRelocation `json:"idleRelocations"`
	// PlacedFirst has the workloads from files that had no pods, and were given some before the change.
	PlacedFirst []Rollout `json:"placedFirst"`
	// Evicted has the pods that are evicted. Harm.
	Evicted []Eviction `json:"evicted"`
	// Preempted has the pods that the scheduler evicts to make room for a new one. Harm.
	Preempted []Preemption `json:"preempted"`
	// Stuck has the pods that would never leave their node. Harm if the entry has `harm`.
	Stuck []Stuck `json:"stuck"`
	// UndoneTaints has the taints that Kubernetes takes off a node again, or puts back.
	UndoneTaints []UndoneTaint `json:"undoneTaints"`
	// UnderWay has the pods on a changed node that were being evicted anyway.
	UnderWay []Countdown `json:"underWay"`
	// Protected has the pods that Tollgate gives a toleration before the taint lands, if its controller is up.
	Protected []Pod `json:"protected"`
	// CannotReturn has the workloads whose pods keep running, on nodes that a new pod could not use. Harm.
	CannotReturn []CannotReturn `json:"cannotReturn"`
	// NodesLost has the DaemonSets that would make no more pods for some nodes, or for the new nodes of some pools. Harm.
	NodesLost []Reach `json:"daemonSetsLosingNodes"`
	// Loops has the workloads whose new pods land where they are evicted, or where the kubelet rejects them. Harm.
	Loops []Loop `json:"loops"`
	// BudgetsBreached has the PodDisruptionBudgets that the evictions overrun. Harm.
	BudgetsBreached []Breach `json:"budgetsBreached"`
	// NewlyAllowed has the workloads that gain nodes or pools.
	NewlyAllowed []Reach `json:"newlyAllowed"`
	// Refused has the workloads whose next pod a guard would newly deny, DaemonSets first. Harm.
	Refused []Objection `json:"refused"`
	// Warned is the same for guards with Warn or Audit, which is no harm.
	Warned []Objection `json:"warned"`
	// Withheld has the workloads to which Tollgate would stop giving a toleration, because of a guard. Harm for a DaemonSet.
	Withheld []Objection `json:"withheld"`
	// Gates says what each applied gate does. Harm if it has any of `tainted`, `missing`, `excluded` or `deadlock`.
	Gates []GateEffect `json:"gates"`
	// Orphans has the taints of gates that nobody would remove any more. Harm.
	Orphans []Orphan `json:"orphanedTaints"`
	// Drifted has the changed NodePools whose nodes Karpenter replaces. Harm, unless the pool is paused or its nodes have no pods to
	// move.
	Drifted []Drift `json:"drifted"`
	// NeverReady has the startup taints that a NodePool gains, and that nothing removes. Harm.
	NeverReady []NeverReady `json:"neverReady"`
	// Scheduled has the Pending pods that get a node.
	Scheduled []Pod `json:"scheduled"`
	// Rollouts has the new pods of workloads that are created, scaled or changed. Harm if any is pending or blocked.
	Rollouts []Rollout `json:"rollouts"`
	// Unconfined has the DaemonSets that stay outside a policy with confineDaemonSets.
	Unconfined []admission.Unconfined `json:"unconfinedDaemonSets"`
	// LoseTolerations has, after an uninstall, the DaemonSets whose tolerations Tollgate put in. Render them first. Harm.
	LoseTolerations []cluster.Ref `json:"loseTolerations"`
	// NeedRender has, after an uninstall, the workloads whose manifests have a wildcard key. Render them first. Harm.
	NeedRender []cluster.Ref `json:"needRender"`
	// NotChecked has a sentence for each thing that the answer depends on and could not see.
	NotChecked gap.List `json:"notChecked"`
	// OpenMoves has, after an uninstall, the pods that a Relocation has released and that nobody would evict. Harm.
	OpenMoves []relocation.OpenMove `json:"openMoves"`
	// FailClosed has the policies with failClosed that would refuse pods once the controller is gone, since their admission policies
	// outlive it. Harm.
	FailClosed []policy.Blocking `json:"failClosed"`
	// Incomplete is true if something that could not be read may hide harm.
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

// Pod names the pod, its node and its workload.
type Pod struct {
	// Namespace is the pod's namespace.
	Namespace string `json:"namespace"`
	// Name is the pod's name.
	Name string `json:"name"`
	// Node is the node that it is on.
	Node string `json:"node"`
	// Workload is the workload that it belongs to.
	Workload cluster.Ref `json:"workload"`
}

// Replacement is what becomes of the pod that a controller makes for an evicted one.
type Replacement string

// What can become of a replacement.
const (
	// Placed means that it gets a node.
	Placed Replacement = "Placed"
	// Provisionable means that it needs a node that a pool could add.
	Provisionable Replacement = "Provisionable"
	// Pending means that it has nowhere to go.
	Pending Replacement = "Pending"
	// None means that it is never created.
	None Replacement = "None"
)

// Eviction is a pod that is deleted, and what becomes of its replacement.
type Eviction struct {
	Pod
	// AfterSeconds is the time from the change to the eviction.
	AfterSeconds int64 `json:"afterSeconds"`
	// Estimate is true if the countdown began before the change, at a time that no object records.
	Estimate bool `json:"estimate"`
	// Cause says why the pod is evicted.
	Cause string `json:"cause"`
	Successor
}

// Successor says what becomes of the pod that is made in its place.
type Successor struct {
	// Replacement says whether the new pod gets a node.
	Replacement Replacement `json:"replacement"`
	// ReplacementNode is the node that it is likely to get.
	ReplacementNode string `json:"replacementNode,omitempty"`
	// ReplacementPool is the NodePool that could add a node for it.
	ReplacementPool string `json:"replacementPool,omitempty"`
	// ReplacementGroup is the node group that could add a node for it.
	ReplacementGroup string `json:"replacementGroup,omitempty"`
	// WhyNone says why no new pod is made.
	WhyNone string `json:"whyNone,omitempty"`
}

// Preemption is a pod that the scheduler evicts to make room for one of higher priority.
type Preemption struct {
	Eviction
	// By is the workload whose pod takes its place.
	By cluster.Ref `json:"by"`
}

// Stuck is a pod that would never leave its node.
type Stuck struct {
	Pod
	// Type is the kind of reason.
	Type StuckType `json:"type"`
	// Message says why the pod stays.
	Message string `json:"message"`
	// Harm is true if the change evicted the pod, if a new pod waits for it to go, or if it stays until somebody acts.
	Harm bool `json:"harm"`
	// Relocation names the Relocation that cannot move the pod, if `type` is that Relocation's reason.
	Relocation string `json:"relocation,omitempty"`

	// Budgets has the PodDisruptionBudgets that cover the pod.
	Budgets []cluster.Ref `json:"budgets,omitempty"`
	// Fix says what would let the pod go.
	Fix string `json:"fix,omitempty"`
	// Command is a shell command that does that.
	Command string `json:"command,omitempty"`
	// Later is true if the drain would come to this pod only once the others are dealt with.
	Later bool `json:"later,omitempty"`
}

// StuckType is what keeps a pod on its node. For a drain it is an [engine.ObstacleType], and for a Relocation a
// [v1alpha1.StuckType]. Other changes have only the value below.
type StuckType string

// StuckTerminating means that the pod is deleted, but stays Terminating.
const StuckTerminating StuckType = "Terminating"

// UndoneTaint is a change that Kubernetes takes back, because the taint stands for a condition of the node.
type UndoneTaint struct {
	// Node names the node.
	Node string `json:"node"`
	// Taint is the taint.
	Taint string `json:"taint"`
	// Restored is true if Kubernetes puts the taint back, and false if it takes it off.
	Restored bool `json:"restored"`
}

// Countdown is a pod on a changed node that was being evicted before the change.
type Countdown struct {
	Pod
	// WithinSeconds is the most time that is left. No object records when the countdown began.
	WithinSeconds int64 `json:"withinSeconds"`
	// Cause says why the pod is evicted.
	Cause string `json:"cause"`
}

// Reach is a workload, with the nodes and pools that the entry is about.
type Reach struct {
	// Ref names the workload.
	cluster.Ref
	// Nodes names the nodes. In newlyAllowed, these are the first 100.
	Nodes []string `json:"nodes"`
	// Pools names the pools, each with its kind, whose new nodes the workload gains or loses.
	Pools []string `json:"pools,omitempty"`
	// More is true if `nodes` is only the start of the list.
	More bool `json:"more,omitempty"`
}

// CannotReturn is a workload whose pods keep running, on nodes that a new pod could not use. It may also be a workload without
// pods that loses its last node, or one whose next pod a quota would newly refuse.
type CannotReturn struct {
	Reach
	// Pods counts the pods on those nodes.
	Pods int `json:"pods"`
	// Elsewhere is the worst that would become of the new pods, if all of these were replaced together.
	Elsewhere Replacement `json:"elsewhere"`
	// WithoutPlace counts the new pods that would stay Pending.
	WithoutPlace int `json:"withoutPlace,omitempty"`
	// Refusal says why a quota would refuse the next pod.
	Refusal string `json:"refusal,omitempty"`
}

// Loop is a workload whose new pods land where they cannot stay.
type Loop struct {
	// Ref names the workload.
	cluster.Ref
	// Node names the node, or the NodePool that would add it.
	Node string `json:"node"`
	// EverySeconds is how long each pod lasts. At 0, pods are made and deleted as fast as the controller can.
	EverySeconds int64 `json:"everySeconds"`
	// Cause says why they cannot stay.
	Cause string `json:"cause"`
}

// Breach is a PodDisruptionBudget that the evictions overrun.
type Breach struct {
	// Ref names the budget.
	cluster.Ref
	// Healthy counts its healthy pods before the change.
	Healthy int `json:"healthy"`
	// Required is how many healthy pods it asks for.
	Required int `json:"required"`
	// Left is the fewest healthy pods at any time.
	Left int `json:"left"`
}

// Rollout counts the new pods of a workload that is created, scaled up or changed.
type Rollout struct {
	Reach
	// Placed counts the new pods that get a node.
	Placed int `json:"placed"`
	// Provisionable counts those that need a node that a pool could add.
	Provisionable int `json:"provisionable"`
	// Pending counts those that have nowhere to go, or that the API server would not create.
	Pending int `json:"pending"`
	// Blocked counts the added or updated pods that an ordered StatefulSet never makes, because it waits for an earlier pod.
	Blocked int `json:"blocked,omitempty"`
	// WaitsFor names that earlier pod.
	WaitsFor string `json:"waitsFor,omitempty"`
	// Refusal says why the API server would not create some of the pods.
	Refusal string `json:"refusal,omitempty"`
	// Strategy is the workload's update strategy, if a changed template rolls out.
	Strategy cluster.Strategy `json:"strategy,omitempty"`
	// Stopped counts the running pods that the rollout ends.
	Stopped int `json:"stopped"`
	// Outage is true if pods ran before, and none runs afterwards.
	Outage bool `json:"outage"`
}
