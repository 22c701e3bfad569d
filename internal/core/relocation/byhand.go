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
	// Relocation, Cause and Since come from the pod's Record, and are empty if that cannot be read.
	Relocation string    `json:"relocation,omitempty"`
	Cause      string    `json:"cause,omitempty"`
	Since      time.Time `json:"since,omitzero"`
	// Replaced is set when the workload has all its replicas Ready without the pod.
	Replaced bool `json:"replaced"`
	// Undo and Finish are shell commands. Each is empty while it is impossible, or may cost a Ready replica.
	Undo   string `json:"undo,omitempty"`
	Finish string `json:"finish,omitempty"`
}

// OpenMoves goes by the pods alone, so it is right when the Relocation is gone or the controller is down.
func OpenMoves(snapshot *cluster.Snapshot, workloads []*cluster.Workload) (moves []OpenMove) {
	for _, w := range workloads {
		for _, pod := range w.Pods {
			if pod.ReleasedFrom != "" && !pod.Terminating {
				moves = append(moves, openMove(snapshot, w, pod))
			}
		}
	}
	return moves
}

func openMove(snapshot *cluster.Snapshot, w *cluster.Workload, pod *cluster.Pod) OpenMove {
	replicaSet := cluster.Ref{Kind: cluster.KindReplicaSet, Namespace: pod.Namespace, Name: pod.ReleasedFrom}
	ready, readySiblings := 0, 0
	for _, other := range w.Pods {
		if other.Ready && other.Active() && other.ReleasedFrom == "" {
			if ready++; other.Owner == replicaSet {
				readySiblings++
			}
		}
	}
	// How many replicas an unread Deployment wants is not known.
	m := OpenMove{Namespace: pod.Namespace, Name: pod.Name, Node: pod.Node, Workload: w.Ref, Replaced: !w.Inferred && ready >= w.Desired()}
	if m.Replaced || pod.Finished() {
		m.Finish = disruption.EvictionCommand(pod)
	}
	record, _ := RecordOf(pod.Template.Annotations)
	m.Relocation, m.Cause, m.Since = record.Relocation, record.Cause, record.Since
	// A ReplicaSet that a rollout has scaled down would delete a Ready pod that is still needed.
	owner := snapshot.Controller(replicaSet)
	costsReadyPod := pod.Ready && !m.Replaced && owner != nil && readySiblings >= owner.Desired()
	if record.ReplicaSet.Name == pod.ReleasedFrom && !costsReadyPod {
		m.Undo = record.UndoCommand(pod.Namespace, pod.Name)
	}
	return m
}
