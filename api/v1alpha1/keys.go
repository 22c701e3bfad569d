package v1alpha1

// Keys that users write, mostly on a namespace or a pod template.
const (
	// TolerationsAnnotation holds a JSON or YAML list of tolerations, or a comma-separated list of
	// key[=value][:Effect[:seconds]].
	TolerationsAnnotation = "tollgate.dev/tolerations"
	// NodeSelectorAnnotation holds a JSON or YAML map of node labels, or k=v,k=v.
	NodeSelectorAnnotation = "tollgate.dev/node-selector"
	// NodeAffinityAnnotation holds a node affinity as JSON or YAML, or a selector as for kubectl -l, such
	// as "pool!=spot,zone in (a,b)".
	NodeAffinityAnnotation = "tollgate.dev/node-affinity"
	// IgnoreLabel, set to "true", opts out of everything but enforced policies.
	IgnoreLabel = "tollgate.dev/ignore"
	// LintIgnoreAnnotation, on any object or its pod template, holds comma-separated names of lint rules
	// that are not to report it.
	LintIgnoreAnnotation = "tollgate.dev/lint-ignore"
	// AllowRemovalAnnotation, on a DaemonSet, lets its template lose injected tolerations even if that costs it
	// pods. Its value is the DaemonSet's generation, for the next change alone, or "true". The webhook sets it
	// too, when it lets such a change through.
	AllowRemovalAnnotation = "tollgate.dev/allow-toleration-removal"

	// Null, as an annotation's whole value, drops what weaker policies and annotations give.
	Null = "NULL"
)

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

	// GateAnnotationPrefix, with a gate's name, holds that gate's record on a node, as JSON.
	GateAnnotationPrefix = "gate.tollgate.dev/"
	// AutoscalerHoldAnnotation repeats the value of the cluster-autoscaler annotation that Tollgate set on
	// a node or a pod, so that it removes only its own.
	AutoscalerHoldAnnotation = "tollgate.dev/autoscaler-hold"
	// GateFinalizer keeps a deleted gate until its taints are gone.
	GateFinalizer = "tollgate.dev/release-nodes"

	// RelocatingAnnotation is on a pod that a Relocation has released from its ReplicaSet. It holds what is
	// needed to finish or undo the move, as JSON.
	RelocatingAnnotation = "tollgate.dev/relocating"
	// BackOffAnnotation is on a pod whose move has failed. It says why, and until when the pod's workload is
	// left alone, as JSON. Removing it has the move tried again.
	BackOffAnnotation = "tollgate.dev/relocation-back-off"

	// WildcardMarkerPrefix starts the key of the toleration that stands for a wildcard in a stored list.
	WildcardMarkerPrefix = "wildcard.tollgate.dev/"
	// InjectedMarker is the key of the toleration that shows InjectedAnnotation to be current.
	InjectedMarker = "tollgate.dev/injected"
	// InjectedMarkerValue, with the key node.kubernetes.io/memory-pressure, takes its place in a namespace
	// whose allow-list refuses it. Every allow-list under which a DaemonSet can run has that key.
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
	ReasonInForce           = "InForce"
	ReasonInvalid           = "Invalid"
	ReasonDryRun            = "DryRun"
	ReasonDaemonSetNotFound = "DaemonSetNotFound"
	ReasonDaemonSetShutOut  = "DaemonSetShutOut"
	ReasonDaemonSetExcluded = "DaemonSetExcluded"
	ReasonTaintConflict     = "TaintConflict"
	ReasonNotCompiled       = "NotCompiled"
	ReasonDeadlock          = "Deadlock"
	ReasonDisabled          = "Disabled"
	ReasonForbidden         = "Forbidden"
	ReasonUnreadable        = "Unreadable"
	ReasonPaused            = "Paused"
)

// Reasons of the Stalled condition.
const (
	ReasonNodesStuck = "NodesStuck"
	ReasonPodsStuck  = "PodsStuck"
	ReasonNoneStuck  = "NoneStuck"
)

// Reasons of the Settled condition.
const (
	ReasonNoneRemain = "NoneRemain"
	ReasonPodsRemain = "PodsRemain"
)
