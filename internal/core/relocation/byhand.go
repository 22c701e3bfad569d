package relocation

import (
	"time"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
)

// OpenMove is a move whose old pod is released and not yet evicted. Only the controller or a person ends it.
type OpenMove struct {
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	Node      string      `json:"node"`
	Workload  cluster.Ref `json:"workload"`
	// Relocation, Cause, Since and Undo come from the pod's Record, and are empty if that cannot be read.
	Relocation string    `json:"relocation,omitempty"`
	Cause      string    `json:"cause,omitempty"`
	Since      time.Time `json:"since,omitzero"`
	// Replaced is set when the workload has all its replicas Ready without the pod.
	Replaced bool `json:"replaced"`
	// Undo and Finish are shell commands. Finish is empty while the workload may need the pod.
	Undo   string `json:"undo,omitempty"`
	Finish string `json:"finish,omitempty"`
}

// OpenMoves goes by the pods alone, so it is right when the Relocation is gone or the controller is down.
func OpenMoves(workloads []*cluster.Workload) (moves []OpenMove) {
	for _, w := range workloads {
		ready := 0
		for _, pod := range w.Pods {
			if pod.Ready && IsRunning(pod) && pod.ReleasedFrom == "" {
				ready++
			}
		}
		for _, pod := range w.Pods {
			if pod.ReleasedFrom == "" || pod.Terminating {
				continue
			}
			// How many replicas an unread Deployment wants is not known.
			m := OpenMove{Namespace: pod.Namespace, Name: pod.Name, Node: pod.Node, Workload: w.Ref, Replaced: !w.Inferred && ready >= w.Desired()}
			if record, found := RecordOf(pod.Template.Annotations); found && record.ReplicaSet.Name == pod.ReleasedFrom {
				m.Relocation, m.Cause, m.Since = record.Relocation, record.Cause, record.Since
				m.Undo = record.UndoCommand(pod.Namespace, pod.Name)
			}
			if m.Replaced || pod.Finished() {
				m.Finish = disruption.EvictionCommand(pod)
			}
			moves = append(moves, m)
		}
	}
	return moves
}
