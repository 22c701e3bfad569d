package autoscaler

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/plugin/engine"
	"tollgate.dev/tollgate/internal/plugin/engine/timeline"
)

// scaleDown follows core/scaledown: it keeps each node's clock, and deletes those whose time is up.
func (a *Autoscaler) scaleDown(settling bool) {
	unneeded, putOff := a.findUnneeded()
	if settling || a.Now < a.scaler.lastAdd+a.Config.DelayAfterAdd || a.Now < a.scaler.lastDelete+a.Config.DelayAfterDelete {
		return
	}
	if putOff {
		unneeded = a.confirm(unneeded)
	}
	deletions, drains := a.Config.ScaleDownParallelism, a.Config.DrainParallelism
	for _, n := range unneeded {
		if deletions == 0 || len(n.Workers) > 0 && drains == 0 || !a.isDue(n) {
			continue
		}
		state := "ready"
		if !n.ready {
			state = "not ready"
		}
		deletions--
		reason := fmt.Sprintf("it is %s, and has been unneeded for %s", state, timeline.Span(a.Now-n.unneededSince))
		if len(n.Workers) > 0 {
			drains--
			reason += "; its pods fit elsewhere"
		} else if n.IsCold() {
			reason += "; it never finished warming up"
		}
		if a.evictAll(n) {
			a.scaler.lastDelete = a.Now
			a.Delete(n, reason)
		}
	}
}

// isDue reports whether an unneeded node may be deleted now.
func (a *Autoscaler) isDue(n *Node) bool {
	wait := a.Config.UnneededTime
	if !n.ready {
		wait = a.Config.UnreadyTime
	}
	return a.Now-n.unneededSince >= wait && n.Pool.Size > n.Pool.Min && !slices.ContainsFunc(n.Workers, a.awaitsCompletion)
}

// tryDrains returns the nodes that could be emptied. The others are needed, and not tried again for a while.
func (a *Autoscaler) tryDrains(nodes, staying []*Node) []*Node {
	removable := a.removable(nodes, staying)
	rest := removable
	for _, n := range nodes {
		if len(rest) > 0 && rest[0] == n {
			rest = rest[1:]
		} else {
			n.Avoided, n.recheckAt = false, a.Now+a.Config.RecheckTimeout
		}
	}
	return removable
}

// evictAll reports whether the node is empty. Pods that a budget holds back are tried again in the next loop.
func (a *Autoscaler) evictAll(n *Node) bool {
	for _, p := range slices.SortedFunc(slices.Values(n.Workers), engine.ByAge) {
		a.Evict(p, timeline.Drained)
	}
	return len(n.Workers) == 0
}

// isUpcoming reports whether the autoscaler has put a template in a node's place.
func (a *Autoscaler) isUpcoming(n *Node) bool {
	return !n.ready && !n.overdue && n.Pool != nil && a.expects(n.Pool)
}

// findUnneeded follows categorizeNodes in core/scaledown/planner. Empty nodes come first.
// While trials are put off, the others keep their last verdict.
func (a *Autoscaler) findUnneeded() (unneeded []*Node, putOff bool) {
	unneeded, occupied, others := a.scaler.unneeded[:0], a.scaler.occupied[:0], a.scaler.others[:0]
	for _, n := range a.Nodes {
		switch {
		case n.Node == nil:
		case a.isUpcoming(n):
			n.Avoided = false
		case n.Pool == nil || n.Pool.Size <= n.Pool.Min || n.protected || a.Now < n.recheckAt ||
			!n.ready && !a.Config.ScaleDownUnready || a.utilization(n) > a.Config.UtilizationThreshold:
			n.Avoided = false
			others = append(others, n)
		case len(n.Workers) == 0:
			unneeded = append(unneeded, n)
		default:
			occupied = append(occupied, n)
		}
	}
	a.scaler.occupied, a.scaler.others = occupied, others
	if putOff = a.putsOffTrial(occupied); putOff {
		for _, n := range occupied {
			if n.Avoided {
				unneeded = append(unneeded, n)
			}
		}
	} else if len(occupied) > 0 {
		unneeded = append(unneeded, a.tryDrains(occupied, others)...)
		a.planNextTrial()
	}
	a.scaler.unneeded = unneeded
	for _, n := range unneeded {
		if !n.Avoided {
			n.Avoided, n.unneededSince = true, a.Now
		}
	}
	return unneeded, putOff
}

func (a *Autoscaler) utilization(n *Node) float64 {
	if !n.usedKnown {
		n.used, n.usedKnown = a.measure(n), true
	}
	return n.used
}

// measure follows simulator/utilization, which takes ignored pods off both sides of the fraction.
func (a *Autoscaler) measure(n *Node) float64 {
	if !a.Config.IgnoreDaemonSetsUtilization {
		return n.Utilization()
	}
	a.Work += int64(len(n.Pods))
	var most float64
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		amount := func(list corev1.ResourceList) float64 { return new(list[name]).AsApproximateFloat64() }
		room, used := amount(n.Status.Allocatable), 0.0
		for _, p := range n.Pods {
			if p.Owner.Kind == cluster.KindDaemonSet {
				room -= amount(p.Template.Requests)
			} else {
				used += amount(p.Template.Requests)
			}
		}
		if room > 0 {
			most = max(most, used/room)
		}
	}
	return most
}
