package engine

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// A day asks some hundred million times whether a pod fits a node. For most pods the answer depends on
// three numbers, and on what package schedule said when the node last changed. This file is that shortcut.

// Room is millicores, bytes of memory and pods.
type Room struct{ cpu, memory, pods int64 }

// Plus adds.
func (r Room) Plus(other Room) Room {
	return Room{r.cpu + other.cpu, r.memory + other.memory, r.pods + other.pods}
}

// Minus subtracts.
func (r Room) Minus(other Room) Room {
	return Room{r.cpu - other.cpu, r.memory - other.memory, r.pods - other.pods}
}

// holds is true of a request of nothing even where the node is overbooked, as in the scheduler.
func (r Room) holds(need Room) bool {
	return (need.cpu <= r.cpu || need.cpu == 0) && (need.memory <= r.memory || need.memory == 0) && need.pods <= r.pods
}

// ShareOf adds up the shares of another's CPU and memory.
func (r Room) ShareOf(whole Room) (share float64) {
	if whole.cpu > 0 {
		share += float64(r.cpu) / float64(whole.cpu)
	}
	if whole.memory > 0 {
		share += float64(r.memory) / float64(whole.memory)
	}
	return share
}

func needOf(t *cluster.Template) Room {
	return Room{t.Requests.Cpu().MilliValue(), t.Requests.Memory().Value(), 1}
}

// RoomOf returns what an empty node offers.
func RoomOf(object *corev1.Node) Room {
	const plenty = math.MaxInt64 / 2
	allocatable := object.Status.Allocatable
	if len(allocatable) == 0 {
		return Room{plenty, plenty, plenty}
	}
	r := Room{allocatable.Cpu().MilliValue(), allocatable.Memory().Value(), plenty}
	if limit, known := allocatable[corev1.ResourcePods]; known {
		r.pods = limit.Value()
	}
	return r
}

// maxPlainClasses bounds what each node remembers.
const maxPlainClasses = 2000

// isPlain reports whether a pod asks nothing of a node's other pods but room.
func isPlain(t *cluster.Template) bool {
	for name := range t.Requests {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory {
			return false
		}
	}
	return schedule.IsSolitary(t) && len(t.HostPorts)+len(t.Features) == 0 && t.PodGroup == ""
}

type answer uint8

const (
	unasked answer = iota
	yes
	no
)

// HasShortcut reports whether such pods and all others compete only for room.
func (class *Class) HasShortcut() bool { return class.plain > 0 && !class.isCounted() }

// Fits is check.Feasible, for the class's own check.
func (class *Class) Fits(check *schedule.Check, n *Node) bool {
	if !n.Free.holds(class.Need) {
		return false
	}
	if !class.HasShortcut() {
		return check.Feasible(n.Node)
	}
	if class.plain >= len(n.eligible) {
		n.eligible = append(n.eligible, make([]answer, class.plain+1-len(n.eligible))...)
	}
	if n.eligible[class.plain] == unasked {
		if n.eligible[class.plain] = no; check.Eligible(n.Node) {
			n.eligible[class.plain] = yes
		}
	}
	return n.eligible[class.plain] == yes
}
