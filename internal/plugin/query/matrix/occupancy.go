package matrix

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/taint"
)

// maxNamedPods bounds the names in a Squat.
const maxNamedPods = 3

var (
	// A pod that runs with Gt or Lt shows that the cluster accepts them.
	runningRules = taint.Rules{ComparisonOperators: true}
)

// SquatType is why pods do not belong where they run.
type SquatType string

// The types.
const (
	// Excluded means that a lasting rule keeps the workload's next pod off their node.
	Excluded SquatType = "Excluded"
	// CatchAll means that the pods get past a lasting taint only by a toleration without a key.
	CatchAll SquatType = "CatchAll"
)

// Squat is the pods of a cell that do not belong in the pool, for one reason.
type Squat struct {
	// Type is the kind of reason.
	Type SquatType `json:"type"`
	// Message says why they do not belong there.
	Message string `json:"message"`
	// Pods counts them.
	Pods int `json:"pods"`
	// FirstPods names at most three of them.
	FirstPods []string `json:"firstPods"`
}

// Squatters counts the pods of Squats.
func (c *Cell) Squatters() int {
	pods := 0
	for _, s := range c.Squats {
		pods += s.Pods
	}
	return pods
}

// Squatters counts those of the cells.
func (r *Row) Squatters() int {
	pods := 0
	for i := range r.Cells {
		pods += r.Cells[i].Squatters()
	}
	return pods
}

// occupy adds the workload's running pods to a row whose cells were just made.
func (c *columns) occupy(row *Row, groups []schedule.NodeGroup) {
	w := row.Workload
	otherCause, anyOtherCause := map[int]bool{}, false
	for _, pod := range w.Pods {
		if pod.Node == "" || pod.Finished() || pod.Terminating {
			continue
		}
		row.Pods++
		i := slices.IndexFunc(groups, func(g schedule.NodeGroup) bool { return g.Nodes.Has(pod.Node) })
		if i < 0 {
			anyOtherCause = true
			continue
		}
		node, group := c.ofNode[pod.Node], &groups[i]
		if !isCrowded(group) {
			otherCause[node.column], anyOtherCause = true, true
		}
		if node.column != hidden {
			cell := &row.Cells[node.column]
			cell.Pods++
			cell.addSquatter(pod, squatOf(w, pod, node, group))
		}
	}
	for i := range row.Cells {
		cell := &row.Cells[i]
		cell.Full = cell.Verdict == Blocked && cell.Pods > 0 && !otherCause[i]
	}
	row.Full = row.Stranded && w.Role() == cluster.Ordinary && row.Pods >= max(w.Desired(), 1) && !anyOtherCause
}

// isCrowded reports whether only what other pods hold keeps the next one off the nodes.
func isCrowded(group *schedule.NodeGroup) bool {
	ofPods := []schedule.ReasonType{
		schedule.ReasonResources, schedule.ReasonHostPort, schedule.ReasonPodAntiAffinity, schedule.ReasonTopologySpread,
		schedule.ReasonDevice, schedule.ReasonVolume,
	}
	return group.Verdict == schedule.Blocked && !slices.ContainsFunc(group.Reasons, func(r schedule.Reason) bool {
		return !slices.Contains(ofPods, r.Type) && (r.Taint == nil || r.Taint.Effect != corev1.TaintEffectPreferNoSchedule)
	})
}

// squatOf returns the zero Squat for a pod that belongs on its node.
func squatOf(w *cluster.Workload, pod *cluster.Pod, node *member, group *schedule.NodeGroup) Squat {
	// A released pod is on its way out.
	if w.Role() == cluster.Mirror || pod.ReleasedFrom != "" {
		return Squat{}
	}
	if why := closedToNext(node, group); why != "" {
		return Squat{Type: Excluded, Message: "a new pod could not go there: " + why}
	}
	// To reach every node is what a DaemonSet has a catch-all for.
	for i := 0; i < len(node.dedications) && w.Role() != cluster.Daemon; i++ {
		if t := &node.dedications[i]; onlyByCatchAll(pod.Template.Tolerations, t) {
			return Squat{Type: CatchAll, Message: "only a toleration of every taint lets it past " + t.ToString()}
		}
	}
	return Squat{}
}

// closedToNext returns the lasting rule that keeps the workload's next pod off the node, or "".
func closedToNext(node *member, group *schedule.NodeGroup) string {
	for _, r := range group.Reasons {
		switch {
		case r.Type == schedule.ReasonTaint && r.Taint != nil && slices.ContainsFunc(node.dedications, matches(r.Taint)):
			return "untolerated taint " + r.Taint.ToString()
		case r.Type == schedule.ReasonNodeSelector, r.Type == schedule.ReasonNodeAffinity,
			r.Type == schedule.ReasonGuard && len(node.dedications) > 0:
			return r.Message
		}
	}
	return ""
}

func matches(t *corev1.Taint) func(corev1.Taint) bool {
	return func(other corev1.Taint) bool { return other.MatchTaint(t) }
}

func onlyByCatchAll(tolerations []corev1.Toleration, t *corev1.Taint) bool {
	tolerated := false
	for i := range tolerations {
		if runningRules.Tolerates(&tolerations[i], t) {
			if tolerated = true; tolerations[i].Key != "" {
				return false
			}
		}
	}
	return tolerated
}

// dedications returns the taints that keep a node for some pods, and are not expected to end.
func dedications(snapshot *cluster.Snapshot, node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		return t.Effect == corev1.TaintEffectPreferNoSchedule || passes(snapshot, &t)
	})
}

func passes(snapshot *cluster.Snapshot, t *corev1.Taint) bool {
	return t.Key == corev1.TaintNodeUnschedulable || gate.AboutTaint(snapshot, t).Passes()
}

func (c *Cell) addSquatter(pod *cluster.Pod, squat Squat) {
	if squat.Type == "" {
		return
	}
	i := slices.IndexFunc(c.Squats, func(s Squat) bool { return s.Message == squat.Message })
	if i < 0 {
		i, c.Squats = len(c.Squats), append(c.Squats, squat)
	}
	if c.Squats[i].Pods++; c.Squats[i].Pods <= maxNamedPods {
		c.Squats[i].FirstPods = append(c.Squats[i].FirstPods, pod.Name)
	}
}
