package triage

import (
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// The types of cause, besides the types of reason.
const (
	// PriorityClass means that the pod's PriorityClass does not exist. Only `triage` gives this type and those below.
	PriorityClass schedule.ReasonType = "PriorityClass"
	// OtherScheduler means that the pod names a scheduler other than the default one, which has not placed it.
	OtherScheduler schedule.ReasonType = "OtherScheduler"
	// StaleTemplate means that the pod has no place, but a new pod of its workload would have one.
	StaleTemplate schedule.ReasonType = "StaleTemplate"
	// Terminating means that a pod stays Terminating, and its replacement waits for it.
	Terminating schedule.ReasonType = "Terminating"
	// Deadlock means that a taint never goes, because the workload that removes it cannot run.
	Deadlock schedule.ReasonType = "Deadlock"
)

// Result has the pods that should run and do not, by root cause.
type Result struct {
	// Causes has the root causes, worst first.
	Causes []*Cause `json:"causes"`
	// Waiting has the pods that do not run yet, and need no change to get a place.
	Waiting []*Waiting `json:"waiting"`
	// NotReady counts the pods that have a node and are not Ready. Placement is not the reason for that.
	NotReady int `json:"notReady"`
	// Complete is false if something that could not be read may hide a cause.
	Complete bool `json:"complete"`
	// NotChecked has a sentence for each thing that the answer leaves out. Those that bear on the whole answer come first.
	NotChecked gap.List `json:"notChecked"`
}

// Cause is one root cause, with all that it keeps from running.
type Cause struct {
	// Type is the kind of cause.
	Type schedule.ReasonType `json:"type"`
	// Message describes the cause.
	Message string `json:"message"`
	// Advice says what to do, and leads up to the fix.
	Advice string `json:"advice"`
	// Warning says what to make sure of before you run the fix.
	Warning string `json:"warning,omitempty"`
	// Fix has commands for a shell, one a line. The warning stands above them as a comment.
	Fix      string   `json:"fix"`
	Commands []string `json:"-"`
	// Mends is false if a person must choose the remedy. The fix then only shows more.
	Mends bool `json:"mends"`
	// Reported is what Kubernetes itself said of one of the pods.
	Reported *Report `json:"reported,omitempty"`
	// Affected are the pods and workloads that the cause keeps from running.
	Affected

	places  []string
	wording func(places []string) string
	// unmended names the workloads for which no command mends the cause.
	unmended []string
}

// Report is what Kubernetes itself said of one of the pods.
type Report struct {
	// By says which part of Kubernetes said it.
	By Reporter `json:"by"`
	// Message is its own words.
	Message string `json:"message"`
	// Disagrees is true if the message names nothing that Tollgate found.
	Disagrees bool `json:"disagrees"`
}

// Reporter is a part of Kubernetes.
type Reporter string

// The reporters.
const (
	ByScheduler  Reporter = "Scheduler"
	ByController Reporter = "Controller"
)

// Waiting is the pods that wait for one thing.
type Waiting struct {
	// For is what they wait for.
	For Wait `json:"for"`
	// Affected are the pods and workloads that wait.
	Affected
}

// Wait is something that ends without a change to placement.
type Wait string

// The waits.
const (
	// ForCreation means that the controller has yet to create the pod.
	ForCreation Wait = "Creation"
	// ForReadiness means that the StatefulSet waits for an earlier pod to become Ready.
	ForReadiness Wait = "Readiness"
	// ForScheduling means that the pod fits, and has yet to be scheduled.
	ForScheduling Wait = "Scheduling"
	// ForPartner means that the pod waits for a pod that it must be near.
	ForPartner Wait = "Partner"
	// ForPreemption means that the pod is preempting others.
	ForPreemption Wait = "Preemption"
	// ForProvisioning means that the pod waits for a new node.
	ForProvisioning Wait = "Provisioning"
	// ForNodeStartup means that the pod waits for a node that is starting.
	ForNodeStartup Wait = "NodeStartup"
	// ForVolume means that the pod waits for a new volume.
	ForVolume Wait = "Volume"
	// ForTermination means that the pod waits for another pod that is ending.
	ForTermination Wait = "Termination"
	// ForEviction means that the pod has yet to be evicted from a dead node.
	ForEviction Wait = "Eviction"
)

// Affected is some pods and their workloads.
type Affected struct {
	// Count counts the pods, with those that were never created.
	Count int `json:"count"`
	// Pods has those that exist.
	Pods []Pod `json:"pods"`
	// Workloads has their workloads, the worst off first.
	Workloads []*Workload `json:"workloads"`

	byRef map[cluster.Ref]*Workload
}

// Pod names a pod.
type Pod struct {
	// Namespace is the pod's namespace.
	Namespace string `json:"namespace"`
	// Name is the pod's name.
	Name string `json:"name"`
}

// Workload is a workload, with counts of its pods.
type Workload struct {
	// Ref names the workload.
	cluster.Ref
	// Running counts its pods on nodes that are alive.
	Running int `json:"running"`
	// Desired is how many pods it should have.
	Desired int `json:"desired"`
	// NotCreated counts the pods that were never created, for this cause.
	NotCreated int `json:"notCreated"`
}

// Down reports whether the workload should run and nothing of it does.
func (w *Workload) Down() bool { return w.Running == 0 && w.Desired > 0 }
