package relocation

import (
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
)

// Record is the value of v1alpha1.RelocatingAnnotation. It is written in the patch that releases the pod, and is enough
// to undo that. Whoever may write the pod can forge it, so nothing but that pod is ever changed on its word.
type Record struct {
	// Relocation is the name of the one that began the move, and Cause says why.
	Relocation string    `json:"relocation"`
	Cause      string    `json:"cause,omitempty"`
	Since      time.Time `json:"since"`
	// Pod tells the released pod from a copy of it.
	Pod types.UID `json:"pod"`
	// Hash is the value of the label pod-template-hash, which the pod has lost.
	Hash string `json:"hash"`
	// ReplicaSet was the pod's controller, and is a plain owner while Deployment stands in for it.
	ReplicaSet Owner `json:"replicaSet"`
	Deployment Owner `json:"deployment"`
	// Before tells the replacement from the other pods.
	Before v1alpha1.PodsBefore `json:"before,omitzero"`
}

// Owner is an object in the pod's namespace.
type Owner struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
}

// RecordOf reads a pod's annotation. One that cannot be read, or would not do to undo the move, is none.
func RecordOf(annotations map[string]string) (r Record, found bool) {
	text, found := annotations[v1alpha1.RelocatingAnnotation]
	if !found || json.Unmarshal([]byte(text), &r) != nil || r.Hash == "" || r.ReplicaSet.Name == "" || r.ReplicaSet.UID == "" {
		return Record{}, false
	}
	return r, true
}

// String returns the annotation's value.
func (r Record) String() string { return toJSON(r) }

// UndoPatch returns the strategic merge patch that gives the pod back to its ReplicaSet, which then deletes the pod
// that it has too many. If the ReplicaSet is gone, the garbage collector deletes this one.
func (r Record) UndoPatch() string { return r.undo().String() }

// UndoCommand returns the command that applies UndoPatch. A Relocation that is not paused moves the pod again.
func (r Record) UndoCommand(namespace, pod string) string {
	return disruption.ShellLine("kubectl", "patch", "pod", pod, "-n", namespace, "-p", r.UndoPatch())
}

func (r Record) undo() Patch {
	p := Patch{
		Labels:      map[string]*string{hashLabel: &r.Hash},
		Annotations: map[string]*string{v1alpha1.RelocatingAnnotation: nil},
		Owners:      []OwnerPatch{r.ReplicaSet.as(cluster.KindReplicaSet, true)},
	}
	if r.Deployment.UID != "" {
		p.Owners = append(p.Owners, OwnerPatch{UID: r.Deployment.UID, Directive: "delete"})
	}
	return p
}

// Release returns the patch that takes the pod out of its ReplicaSet. The Deployment becomes its controller: that
// does nothing with pods, but kubectl drain refuses a pod that has none, and any ReplicaSet may adopt such a pod.
func (r Record) Release() Patch {
	return Patch{
		Labels:      map[string]*string{hashLabel: nil},
		Annotations: map[string]*string{v1alpha1.RelocatingAnnotation: new(r.String())},
		Owners:      []OwnerPatch{r.ReplicaSet.as(cluster.KindReplicaSet, false), r.Deployment.as(cluster.KindDeployment, true)},
	}
}

func (o Owner) as(kind string, controller bool) OwnerPatch {
	return OwnerPatch{APIVersion: "apps/v1", Kind: kind, Name: o.Name, UID: o.UID, Controller: &controller}
}

// Patch is a strategic merge patch to a pod's metadata. A nil value removes its key.
type Patch struct {
	// ResourceVersion, if set, makes it fail on a pod that has changed.
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
	Owners          []OwnerPatch       `json:"ownerReferences,omitempty"`
}

// OwnerPatch is merged into the owner reference with the same UID.
type OwnerPatch struct {
	Directive  string    `json:"$patch,omitempty"`
	APIVersion string    `json:"apiVersion,omitempty"`
	Kind       string    `json:"kind,omitempty"`
	Name       string    `json:"name,omitempty"`
	UID        types.UID `json:"uid"`
	Controller *bool     `json:"controller,omitempty"`
}

func (p Patch) String() string { return `{"metadata":` + toJSON(p) + `}` }

func toJSON[T Record | Patch | BackOff](value T) string {
	// These types hold nothing that can fail to be encoded.
	data, _ := json.Marshal(value)
	return string(data)
}

// IsReleased reports whether a move has taken the pod out of its ReplicaSet, so that its replacement could start first.
func IsReleased(pod *cluster.Pod) bool {
	_, released := pod.Template.Annotations[v1alpha1.RelocatingAnnotation]
	return released
}

// BackOff is the value of v1alpha1.BackOffAnnotation.
type BackOff struct {
	Message string `json:"message"`
	// Failures counts the pod's moves that have failed.
	Failures int `json:"failures"`
	// Until is zero for a pod that has moved once already, and is not moved again.
	Until time.Time `json:"until,omitzero"`
}

// BackOffOf reads a pod's annotation. One that cannot be read is none.
func BackOffOf(annotations map[string]string) (b BackOff, found bool) {
	text, found := annotations[v1alpha1.BackOffAnnotation]
	return b, found && json.Unmarshal([]byte(text), &b) == nil
}

// backedOff returns an obstacle while a failed move of any of the workload's pods is recent.
func (c *Cluster) backedOff(s Subject) *Obstacle {
	for m := range c.MembersOf(s.Workload) {
		b, found := BackOffOf(m.Pod.Template.Annotations)
		if !found || !m.Pod.Active() || !b.Until.IsZero() && !b.Until.After(c.Now) {
			continue
		}
		fix := fmt.Sprintf("mend that, then remove the annotation %s from pod %s", v1alpha1.BackOffAnnotation, m.Pod.Name)
		if !b.Until.IsZero() {
			fix += ", or wait until " + b.Until.UTC().Format(time.RFC3339)
		}
		return &Obstacle{v1alpha1.StuckBackOff, b.Message, fix}
	}
	return nil
}
