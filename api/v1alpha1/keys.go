package v1alpha1

// Keys that you write.
const (
	// TolerationsAnnotation gives tolerations to the pods of a namespace or a pod template. It holds a JSON or YAML list of
	// tolerations, or a comma-separated list of `key[=value][:Effect[:seconds]]`.
	// For this and the next two, the value "NULL" drops what weaker policies and annotations give.
	TolerationsAnnotation = "tollgate.dev/tolerations"
	// NodeSelectorAnnotation gives them a node selector. It holds a JSON or YAML map of node labels, or `k=v,k=v`.
	NodeSelectorAnnotation = "tollgate.dev/node-selector"
	// NodeAffinityAnnotation gives them a node affinity. It holds one as JSON or YAML, or a selector as for `kubectl -l`, such as
	// `pool!=spot,zone in (a,b)`.
	NodeAffinityAnnotation = "tollgate.dev/node-affinity"
	// IgnoreLabel is a label, where the others are annotations. Set to "true", it opts out of everything but enforced policies.
	IgnoreLabel = "tollgate.dev/ignore"
	// LintIgnoreAnnotation holds the comma-separated names of lint rules that are not to report an object. It stands on the object or
	// on its pod template.
	LintIgnoreAnnotation = "tollgate.dev/lint-ignore"
	// AllowRemovalAnnotation lets a DaemonSet's template lose tolerations that Tollgate put in, even if that costs it pods. Its value
	// is the DaemonSet's generation, for the next change alone, or "true". The webhook sets it too, when it lets such a change
	// through.
	AllowRemovalAnnotation = "tollgate.dev/allow-toleration-removal"
)

// Null is the whole value of an annotation that drops what weaker policies and annotations give.
const Null = "NULL"

// Keys that Tollgate writes.
const (
	// AppliedAnnotation lists the sources that changed a pod, comma-separated and strongest first.
	AppliedAnnotation = "tollgate.dev/applied"
	// WildcardsAnnotation maps each wildcard of a pod or template to the keys that it was given, as JSON.
	WildcardsAnnotation = "tollgate.dev/wildcards"
	// InjectedAnnotation lists the tolerations that Tollgate put into a DaemonSet's template, as JSON.
	InjectedAnnotation = "tollgate.dev/injected"
	// ConfinedAnnotation records the node selector and affinity that Tollgate put into a DaemonSet's template, as JSON.
	ConfinedAnnotation = "tollgate.dev/confined"
	// PreparedAnnotation marks a ControllerRevision that Tollgate made, with the time.
	PreparedAnnotation = "tollgate.dev/prepared"
	// TouchAnnotation is how the controller hands the webhook a change to an object's tolerations. It
	// holds no state, and the webhook removes it.
	TouchAnnotation = "tollgate.dev/touch"

	// GateAnnotationPrefix starts the key under which a node has a gate's record, as JSON. The gate's name follows it.
	GateAnnotationPrefix = "gate.tollgate.dev/"
	// AutoscalerHoldAnnotation repeats the value of the cluster-autoscaler annotation that Tollgate set on
	// a node or a pod, so that it removes only its own.
	AutoscalerHoldAnnotation = "tollgate.dev/autoscaler-hold"
	// GateFinalizer is a finalizer that keeps a deleted gate until its taints are gone.
	GateFinalizer = "tollgate.dev/release-nodes"

	// RelocatingAnnotation is on a pod that a Relocation has released from its ReplicaSet. It holds what is
	// needed to finish or undo the move, as JSON.
	RelocatingAnnotation = "tollgate.dev/relocating"
	// BackOffAnnotation is on a pod whose move has failed. It says why, and until when the pod's workload is
	// left alone, as JSON. Removing it has the move tried again.
	BackOffAnnotation = "tollgate.dev/relocation-back-off"

	// WildcardMarkerPrefix starts the key of the toleration that stands for a wildcard in a stored list.
	WildcardMarkerPrefix = "wildcard.tollgate.dev/"
	// InjectedMarker is also the key of a toleration, which shows that the annotation of this name is current.
	InjectedMarker = "tollgate.dev/injected"
	// InjectedMarkerValue is the value of a toleration for node.kubernetes.io/memory-pressure. That does the same job in a namespace
	// whose allow-list refuses the key above.
	// ---
	// Every allow-list under which a DaemonSet can run has the memory-pressure key.
	InjectedMarkerValue = "injected.tollgate.dev"
)

// Reasons of the events that kubectl tollgate status reads.
const (
	// EventTolerationsNotAdded is on a pod that Tollgate could not patch.
	EventTolerationsNotAdded = "TolerationsNotAdded"
	// EventTemplateNotUpdated is on a DaemonSet that Tollgate could not patch.
	EventTemplateNotUpdated = "TemplateNotUpdated"
)

// Types of condition.
const (
	// ConditionReady is true while the controller applies a resource's current generation.
	ConditionReady = "Ready"
	// ConditionStalled is true while a gate holds a node past its timeout, or a pod is stuck until somebody acts.
	ConditionStalled = "Stalled"
	// ConditionSettled is true while a Relocation has no pod left to move.
	ConditionSettled = "Settled"
)

// Reasons of the Ready condition.
const (
	// ReasonInForce means that the resource is applied.
	ReasonInForce = "InForce"
	// ReasonInvalid means that the resource is invalid, and is not applied. The message has the cause.
	ReasonInvalid = "Invalid"
	// ReasonDryRun means that the resource is a dry run, and only reports.
	ReasonDryRun = "DryRun"
	// ReasonDaemonSetNotFound means that a gate waits for a DaemonSet that does not exist.
	ReasonDaemonSetNotFound = "DaemonSetNotFound"
	// ReasonDaemonSetShutOut means that a gate waits for a DaemonSet whose template does not have the toleration yet.
	ReasonDaemonSetShutOut = "DaemonSetShutOut"
	// ReasonDaemonSetExcluded means that a gate waits for a DaemonSet that does not select a stuck node, or does not tolerate another
	// of its taints.
	ReasonDaemonSetExcluded = "DaemonSetExcluded"
	// ReasonTaintConflict means that another gate claims the same taint on the same nodes. The taint stays until both are done.
	ReasonTaintConflict = "TaintConflict"
	// ReasonNotCompiled means that the admission policy of a guard, or of a policy with failClosed, could not be stored.
	ReasonNotCompiled = "NotCompiled"
	// ReasonDeadlock means that gates keep off each other's DaemonSets.
	ReasonDeadlock = "Deadlock"
	// ReasonDisabled means that the controller runs without the flag that the resource needs: --relocation or --fail-closed.
	ReasonDisabled = "Disabled"
	// ReasonForbidden means that the controller lacks a right that a Relocation needs.
	ReasonForbidden = "Forbidden"
	// ReasonUnreadable means that the controller cannot read something that a Relocation needs.
	ReasonUnreadable = "Unreadable"
	// ReasonPaused means that a Relocation finishes the moves in flight, and starts no other.
	ReasonPaused = "Paused"
)

// Reasons of the Stalled condition.
const (
	// ReasonNodesStuck means that a gate's taint is on a node past the timeout.
	ReasonNodesStuck = "NodesStuck"
	// ReasonPodsStuck means that a Relocation cannot move some pod until somebody acts.
	ReasonPodsStuck = "PodsStuck"
	// ReasonNoneStuck means that nothing is stuck.
	ReasonNoneStuck = "NoneStuck"
)

// Reasons of the Settled condition.
const (
	// ReasonNoneRemain means that no pod is left to move.
	ReasonNoneRemain = "NoneRemain"
	// ReasonPodsRemain means that some pods have yet to leave their node.
	ReasonPodsRemain = "PodsRemain"
)
