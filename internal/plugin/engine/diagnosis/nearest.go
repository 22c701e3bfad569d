package diagnosis

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// How far a group is from being what the pod asks for. A taint can be tolerated and room can be freed, but a node
// gets no GPU, and a selector was meant.
const (
	lacksSize      = 1
	isControlPlane = 2
	lacksLabel     = 10
	lacksDevice    = 1000
)

// distances returns a measure of what the groups lack of the pod's wishes. It is 0 for the kind of node that the pod is for.
func (j *Judge) distances(q *Question, groups []schedule.NodeGroup) func(*schedule.NodeGroup) int {
	byName := map[string]int{}
	name := func(g *schedule.NodeGroup) string {
		if g.Pool != nil {
			return g.Pool.String()
		}
		return g.Nodes.First()
	}
	for i := range groups {
		if g := &groups[i]; g.Verdict == schedule.Blocked {
			byName[name(g)] = j.distance(q.Check.Template, g)
		}
	}
	return func(g *schedule.NodeGroup) int { return byName[name(g)] }
}

func (j *Judge) distance(t *cluster.Template, g *schedule.NodeGroup) int {
	distance := 0
	for _, r := range g.Reasons {
		switch r.Type {
		case schedule.ReasonNodeName, schedule.ReasonDevice:
			distance += lacksDevice
		case schedule.ReasonNodeSelector, schedule.ReasonNodeAffinity, schedule.ReasonFeature, schedule.ReasonVolume:
			distance += lacksLabel
		case schedule.ReasonResources:
			switch {
			case g.Pool == nil:
				distance += j.lackOf(r.Resource, t, g.Nodes)
			case strings.Contains(string(r.Resource), "/"):
				distance += lacksDevice
			default:
				distance += lacksSize
			}
		case schedule.ReasonTaint:
			if r.Taint != nil && (r.Taint.Key == controlPlaneTaint || r.Taint.Key == masterTaint) {
				distance += isControlPlane
			}
		default:
		}
	}
	if g.Pool != nil && j.poolLacksDevices(t, g.Pool) {
		distance += lacksDevice
	}
	if len(t.ResourceClaims) > 0 && g.Pool == nil && !g.Nodes.Any(j.publishesDevices) {
		// Devices are judged only on nodes that pass the other checks, so there may be no reason that says so.
		distance += lacksDevice
	}
	return distance
}

// lackOf tells nodes that are full from those that would be too small if they were empty, or have none of a resource.
func (j *Judge) lackOf(resource corev1.ResourceName, t *cluster.Template, nodes schedule.NodeSet) int {
	lack := lacksDevice
	for name := range nodes.All() {
		switch has := j.State.Node(name).Status.Allocatable[resource]; {
		case has.Cmp(t.Requests[resource]) >= 0:
			return 0
		case !has.IsZero():
			lack = lacksSize
		}
	}
	return lack
}

// poolLacksDevices reports whether the pod requests an extended resource, and nothing suggests that the pool's nodes have it.
func (j *Judge) poolLacksDevices(t *cluster.Template, pool *cluster.NodePool) bool {
	for resource, amount := range t.Requests {
		if !strings.Contains(string(resource), "/") || amount.IsZero() {
			continue
		}
		hasIt := func(node *corev1.Node) bool {
			has := node.Status.Allocatable[resource]
			return pool.Made(node) && !has.IsZero()
		}
		keptForIt := func(taint corev1.Taint) bool { return taint.Key == string(resource) }
		if pool.Group != nil && !new(pool.Group.Capacity[resource]).IsZero() {
			continue
		}
		if !slices.ContainsFunc(pool.Taints, keptForIt) && !slices.ContainsFunc(j.Snapshot.Nodes, hasIt) {
			return true
		}
	}
	return false
}

// publishesDevices reports whether a ResourceSlice names the node.
func (j *Judge) publishesDevices(node string) bool {
	if j.deviceNodes == nil {
		j.deviceNodes = map[string]bool{}
		for _, slice := range j.Snapshot.Devices.Slices {
			if slice.Spec.NodeName != nil {
				j.deviceNodes[*slice.Spec.NodeName] = true
			}
		}
	}
	return j.deviceNodes[node]
}
