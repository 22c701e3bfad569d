package relocation

import (
	"time"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
)

// OpenMove is a move whose old pod has been released from its ReplicaSet and is not yet evicted. Only the controller or a person
// ends it.
type OpenMove struct {
	// Namespace is the old pod's namespace.
	Namespace string `json:"namespace"`
	// Name is the old pod's name.
	Name string `json:"name"`
	// Node is the node that it leaves.
	Node string `json:"node"`
	// Workload is the workload that it belongs to.
	Workload cluster.Ref `json:"workload"`
	// Relocation names the Relocation. This and the next two are left out if the pod's record of the move cannot be read.
	Relocation string `json:"relocation,omitempty"`
	// Cause says why the pod moves.
	Cause string `json:"cause,omitempty"`
	// Since is when the move began.
	Since time.Time `json:"since,omitzero"`
	// Replaced is true if the workload has all its replicas Ready without this pod.
	Replaced bool `json:"replaced"`
	// Undo is a shell command that gives the pod back to its ReplicaSet. It is left out while that is impossible, or may cost a Ready
	// replica.
	Undo string `json:"undo,omitempty"`
	// Finish is a shell command that completes the move. It is left out in the same cases.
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
