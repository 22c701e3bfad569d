package relocation

import (
	"encoding/json"
	"fmt"
	"time"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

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
		if !found || !IsRunning(m.Pod) || !b.Until.IsZero() && !b.Until.After(c.Now) {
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
