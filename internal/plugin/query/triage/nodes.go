package triage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// blameNodes is for a pod that no node takes now.
func (t *triage) blameNodes(b batch, d *diagnosis.Diagnosis) finding {
	if len(d.NodeGroups) == 0 {
		if d.Question.Target != "" {
			// Its node is gone, and the DaemonSet controller deletes it.
			return waits(ForTermination)
		}
		return found(schedule.ReasonResources, "", "the cluster has no nodes", look("Add a node", "get", "nodes"))
	}
	if f, blamed := t.blamePools(d); blamed {
		return f
	}
	switch {
	case slices.ContainsFunc(d.NodeGroups, t.opensSoon):
		return waits(ForNodeStartup)
	case t.placesWithout(d, t.leaving) >= b.size():
		return waits(ForTermination)
	case b.blocker != nil && t.placesWithout(d, b.stuck) > 0:
		return *b.blocker
	case t.WaitsForPartners(d.Question):
		return waits(ForPartner)
	case d.HasPlace():
		return t.blameProvisioning(b, d)
	}
	at := t.rootGroup(d)
	if closed := closedPool(d); closed != nil && at.standing == occupied {
		if onItsWay := closed.Pool.Status.Used[cluster.ResourceNodes]; !onItsWay.IsZero() && len(b.pods) > 0 &&
			t.isRecent(b.pods[0].Created, provisioningTime) {
			// The pool counts a node that has not joined yet.
			return waits(ForProvisioning)
		}
		// Full nodes are no fault while their pool may grow.
		at = root{closed, closed.Reasons[0], occupied}
	}
	f := t.blameGroup(b, d, at)
	f.reasons = at.Reasons
	return f
}

// placesWithout counts the nodes that would take the pod once some others are gone.
func (t *triage) placesWithout(d *diagnosis.Diagnosis, gone []*cluster.Pod) (places int) {
	if len(gone) == 0 {
		return 0
	}
	candidate := d.Question.Check.Candidate
	candidate.Replaces = slices.Concat(candidate.Replaces, gone)
	check := t.State.Check(candidate)
	for _, node := range check.Shortlist() {
		if check.Feasible(node) {
			places++
		}
	}
	return places
}

// opensSoon reports whether one of the nodes is only still starting.
func (t *triage) opensSoon(g schedule.NodeGroup) bool {
	if slices.ContainsFunc(g.Reasons, func(r schedule.Reason) bool { return r.Stuck || r.Type != schedule.ReasonGate && !isStartup(r) }) {
		return false
	}
	return g.Nodes.Any(func(name string) bool {
		created := t.node(name).CreationTimestamp.Time
		return !slices.ContainsFunc(g.Reasons, func(r schedule.Reason) bool {
			switch {
			case t.deadlockOn(name, r.Taint) != nil:
				return true
			case r.Type == schedule.ReasonGate:
				return false
			default:
				// Unless it is known to be new, a node that is not Ready has broken.
				return t.isPast(created, startupTime) || created.IsZero() && r.About.Class != taint.Startup
			}
		})
	})
}

// isStartup reports whether a reason is a taint that a new node has.
func isStartup(r schedule.Reason) bool {
	return r.Taint != nil && r.About != nil &&
		(r.About.Class == taint.Startup || r.Taint.Key == corev1.TaintNodeNotReady || r.Taint.Key == corev1.TaintNodeNetworkUnavailable)
}

// deadlockOn returns the deadlock that keeps a taint on a node, or nil. The taint may be nil.
func (t *triage) deadlockOn(node string, held *corev1.Taint) *deadlock.Deadlock {
	for _, d := range t.deadlocks {
		if held != nil && d.Holds(node, held) {
			return d
		}
	}
	return nil
}

// standing is how a reason bears on whether a node is one for the pod.
type standing int

const (
	// outOfUse nodes are the pod's, but cordoned, failing or not prepared.
	outOfUse standing = iota
	// occupied nodes are the pod's, but other pods are in the way.
	occupied
	tooSmall
	// reserved nodes have a taint that is there to stay.
	reserved
	// unsuited nodes are those that the pod selects, but they lack its device or cannot reach its volume.
	unsuited
	// unselected nodes are not those that the pod asks for.
	unselected
)

func (t *triage) standingOf(r schedule.Reason, g *schedule.NodeGroup, pod *cluster.Template) standing {
	switch r.Type {
	case schedule.ReasonCordon, schedule.ReasonGate:
		return outOfUse
	case schedule.ReasonPool:
		return occupied
	case schedule.ReasonTaint:
		if r.About != nil && r.About.Passes() {
			return outOfUse
		}
		return reserved
	case schedule.ReasonResources:
		if g.Pool != nil && (r.Resource == corev1.ResourceCPU || r.Resource == corev1.ResourceMemory) {
			return tooSmall
		}
		if r.Resource != corev1.ResourcePods && r.Free == nil {
			return unsuited
		}
		if largest := t.largest(g, r.Resource); largest.Cmp(pod.Requests[r.Resource]) < 0 {
			return tooSmall
		}
		return occupied
	case schedule.ReasonHostPort, schedule.ReasonPodAffinity, schedule.ReasonPodAntiAffinity, schedule.ReasonTopologySpread:
		if t.lacksTopologyLabel(r, g) {
			return unsuited
		}
		return occupied
	case schedule.ReasonNodeSelector, schedule.ReasonNodeAffinity, schedule.ReasonNodeName:
		return unselected
	default:
		return unsuited
	}
}

// lacksTopologyLabel reports whether a rule about other pods refuses nodes only because they are in none of its domains.
func (t *triage) lacksTopologyLabel(r schedule.Reason, g *schedule.NodeGroup) bool {
	if g.Pool != nil || r.Type != schedule.ReasonTopologySpread && r.Type != schedule.ReasonPodAffinity {
		return false
	}
	_, labelled := t.node(g.Nodes.First()).Labels[r.Label]
	return !labelled
}

// root is the nodes that the pod would be on if all were well, and the reason that is hardest to lift there.
type root struct {
	*schedule.NodeGroup
	reason   schedule.Reason
	standing standing
}

// rootGroup differs from the nearest miss: when a pod's own pool is full, another pool's taint is not the cause.
func (t *triage) rootGroup(d *diagnosis.Diagnosis) root {
	var best *root
	for i := range d.NodeGroups {
		r := root{NodeGroup: &d.NodeGroups[i], standing: -1}
		for _, reason := range r.Reasons {
			if standing := t.standingOf(reason, r.NodeGroup, d.Question.Check.Template); standing > r.standing {
				r.reason, r.standing = reason, standing
			}
		}
		if best == nil || r.standing < best.standing || r.standing == best.standing && r.NodeGroup == d.NearestMiss {
			best = &r
		}
	}
	return *best
}

func (t *triage) blameGroup(b batch, d *diagnosis.Diagnosis, at root) finding {
	if at.standing <= reserved {
		for _, r := range at.Reasons {
			for node := range at.Nodes.All() {
				if lock := t.deadlockOn(node, r.Taint); lock != nil {
					return blameDeadlock(lock)
				}
			}
		}
	}
	r := at.reason
	if at.Pool != nil && (r.Type == schedule.ReasonPool || r.Type == schedule.ReasonResources) {
		return blameClosedPool(b, at.Pool, r)
	}
	switch r.Type {
	case schedule.ReasonTaint:
		return blameTaint(b, d, at)
	case schedule.ReasonCordon:
		return blameCordon(b, at)
	case schedule.ReasonGate:
		return t.blameGate(b, at)
	case schedule.ReasonResources:
		return t.blameRoom(b, d, at)
	case schedule.ReasonNodeSelector:
		return t.blameSelector(b, d)
	case schedule.ReasonVolume:
		return t.blameVolume(b, d, at)
	case schedule.ReasonNodeAffinity:
		return found(r.Type, r.Message, "no node matches: "+r.Message, explain(b, "Add such a node, or correct the affinity"))
	case schedule.ReasonNodeName:
		return found(r.Type, d.Question.Check.Template.NodeName, r.Message+", which does not exist",
			explain(b, "Correct or remove nodeName"))
	}
	if t.lacksTopologyLabel(r, at.NodeGroup) {
		return found(r.Type, r.Label, "no node that the pod may use has the label "+r.Label+", which it names as a topologyKey",
			look("Label the nodes, or correct the topologyKey", "get", "nodes", "--show-labels"))
	}
	remedy := explain(b, cmp.Or(map[schedule.ReasonType]string{
		schedule.ReasonHostPort:        "Add a node, or drop the hostPort",
		schedule.ReasonPodAffinity:     "Start the pod that it must be near, or make the rule a preference",
		schedule.ReasonPodAntiAffinity: "Add a node, or make the rule a preference",
		schedule.ReasonTopologySpread:  "Make room where it has the fewest pods, or use ScheduleAnyway",
	}[r.Type], "See each node's reasons"))
	if fix := d.Fix; fix != nil && r.Type == schedule.ReasonTopologySpread && len(fix.Patch.Tolerations) == 0 && isPatchable(b.Workload) {
		remedy = patchTemplate(b, "Leave tainted nodes out of the spread",
			specPatch{TopologySpreadConstraints: diagnosis.HonouringTaints(b.Template.TopologySpread)})
	}
	return found(r.Type, b.Namespace+"/"+r.Message, r.Message, t.orUnblockRollout(b, d, remedy))
}

// place names a group's nodes in a few words.
func place(g *schedule.NodeGroup) string {
	switch {
	case g.Pool != nil:
		return g.Pool.String()
	case g.Nodes.Len() > 1 && g.Label != "":
		return "nodes of " + g.Label
	case g.Nodes.Len() > 1:
		return g.Nodes.First() + " and others"
	default:
		return g.Nodes.First()
	}
}

func someOf(names []string) string {
	if len(names) > 2 {
		return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
	}
	return strings.Join(names, " and ")
}

func joinReasons(reasons []schedule.Reason) string {
	messages := make([]string, len(reasons))
	for i, r := range reasons {
		messages[i] = r.Message
	}
	return strings.Join(messages, "; ")
}
