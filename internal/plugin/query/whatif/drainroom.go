package whatif

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// Unplaced is some of a workload's replacements that have nowhere to run.
type Unplaced struct {
	// Ref names the workload.
	cluster.Ref
	// Pods counts the new pods that have no place.
	Pods int `json:"pods"`
	// Reason says what keeps the first of them off the node that comes closest.
	Reason string `json:"reason"`
	// LacksRoom is true if room is all that it lacks.
	LacksRoom bool `json:"lacksRoom"`
}

// MissingRoom adds up the replacements that lack only room.
type MissingRoom struct {
	// Pods counts the pods.
	Pods int `json:"pods"`
	// Requests is the sum of their requests.
	Requests corev1.ResourceList `json:"requests"`
	// Nodes is the least number of further nodes that would hold those requests beside their DaemonSets. It is 0 if no number would.
	Nodes int `json:"nodes"`
	// Like names the drained node whose size that assumes.
	Like string `json:"like,omitempty"`
}

// findUnplaced goes through the pods that a drain of some nodes has lost.
func (r *run) findUnplaced(drained []string) (all []Unplaced, room *MissingRoom) {
	position, missing := map[*engine.Workload]int{}, MissingRoom{Requests: corev1.ResourceList{}}
	for _, l := range r.losses {
		w, last := l.pod.Workload, lastSuccessor(l.pod)
		if last.Gone && w.WaitsFor() != nil {
			// An ordered StatefulSet makes it only after that one.
			last = w.WaitsFor()
		}
		if placeOf(last) != Pending {
			continue
		}
		i, known := position[w]
		if !known {
			why, lacksRoom := whyPending(r.model, last)
			i, position[w], all = len(all), len(all), append(all, Unplaced{Ref: w.Ref, Reason: why, LacksRoom: lacksRoom})
		}
		if all[i].Pods++; all[i].LacksRoom {
			missing.Pods++
			addTo(missing.Requests, last.Template.Requests)
		}
	}
	slices.SortFunc(all, func(a, b Unplaced) int { return cmp.Or(cmp.Compare(b.Pods, a.Pods), a.Compare(b.Ref)) })
	if missing.Pods == 0 {
		return all, nil
	}
	for _, name := range drained {
		if n := nodesToHold(&missing, r.model.State.Node(name)); n > 0 && (missing.Nodes == 0 || n < missing.Nodes) {
			missing.Nodes, missing.Like = n, name
		}
	}
	return all, &missing
}

// nodesToHold divides the missing room by what a node offers beside the DaemonSets' pods. It returns 0 if that lacks something.
func nodesToHold(missing *MissingRoom, node *schedule.Node) (nodes int) {
	kept := corev1.ResourceList{}
	for _, pod := range node.Pods {
		if pod.Owner.Kind == cluster.KindDaemonSet || pod.IsMirror() {
			addTo(kept, pod.Template.Requests)
			addTo(kept, podSlots(1))
		}
	}
	needed := missing.Requests
	if _, limited := node.Status.Allocatable[corev1.ResourcePods]; limited {
		needed = merged(needed, podSlots(missing.Pods))
	}
	for name, need := range needed {
		each := node.Status.Allocatable[name].DeepCopy()
		if each.Sub(kept[name]); each.Sign() <= 0 {
			return 0
		}
		const roundingError = 1e-9
		nodes = max(nodes, int(math.Ceil(need.AsApproximateFloat64()/each.AsApproximateFloat64()-roundingError)))
	}
	return nodes
}

func podSlots(count int) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(count), resource.DecimalSI)}
}

func addTo(total, amounts corev1.ResourceList) {
	for name, amount := range amounts {
		if sum := total[name]; !amount.IsZero() {
			sum.Add(amount)
			total[name] = sum
		}
	}
}
