package relocation

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// place is where a pod's replacement would go: a node, or a pool that would add one.
type place struct {
	template *cluster.Template
	node     *schedule.Node
	pool     *cluster.NodePool
	// doubt names a rule that was not checked, and that could keep the replacement Pending.
	doubt string
}

func (c *Cluster) findPlace(s Subject, method v1alpha1.MoveMethod) (place, *Obstacle) {
	candidate := c.candidate(s)
	t := candidate.Template
	if t.NodeName != "" {
		return place{}, &Obstacle{v1alpha1.StuckNoPlace, "its template names node " + t.NodeName, "remove nodeName from the template"}
	}
	if method == v1alpha1.EvictFirst {
		candidate.Replaces = []*cluster.Pod{s.Pod}
	} else if node := c.State.NodeOf(s.Pod); node != nil && !schedule.IsSolitary(t) {
		// Rules that compare the hash no longer see the old pod.
		old := new(*s.Pod)
		old.Template = Released(old.Template)
		c.State.Unbind(s.Pod)
		c.State.Bind(old, node)
		defer c.State.Bind(s.Pod, node)
		defer c.State.Unbind(old)
	}
	check := c.State.Check(candidate)
	p := place{template: t, node: check.Choose(), doubt: doubtAbout(check)}
	if p.node == nil && method == v1alpha1.StartFirst {
		// Waiting for a new node costs nothing while the old pod runs.
		p.pool = check.SurestPool().Pool
	}
	if o := c.quotaObstacle(candidate); o != nil {
		// A move in flight needs its place even so: its own replacement may be what has filled the quota.
		return p, o
	}
	if p.node == nil && p.pool == nil {
		why, fix := whyNoPlace(check), "add a node that takes it; "
		if c.fitsIfSpreadHonorsTaints(candidate) {
			fix = "set nodeTaintsPolicy to Honor in its topology spread, which counts the tainted nodes too; "
		}
		return p, &Obstacle{v1alpha1.StuckNoPlace, why, fix + c.explain(s)}
	}
	return p, nil
}

// fitsIfSpreadHonorsTaints finds the case in which more nodes do not help for long: an emptied node holds the spread's minimum at 0.
func (c *Cluster) fitsIfSpreadHonorsTaints(next schedule.Candidate) bool {
	if len(next.Template.TopologySpread) == 0 {
		return false
	}
	next.Template = new(*next.Template)
	next.Template.TopologySpread = slices.Clone(next.Template.TopologySpread)
	for i := range next.Template.TopologySpread {
		next.Template.TopologySpread[i].NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
	}
	return c.State.Check(next).Choose() != nil
}

func (c *Cluster) quotaObstacle(next schedule.Candidate) *Obstacle {
	refusal := c.Quotas.Refusal(next.Namespace, next.Template, next.Replaces...)
	if refusal == "" {
		return nil
	}
	gone := slices.Clone(next.Replaces)
	for _, pod := range c.Snapshot.PodsIn(next.Namespace) {
		if stopping(pod) && c.Now.Before(OverdueAt(pod)) && c.State.NodeOf(pod) != nil {
			gone = append(gone, pod)
		}
	}
	if c.Quotas.Refusal(next.Namespace, next.Template, gone...) == "" {
		return &Obstacle{v1alpha1.StuckTerminating, "its next pod needs the quota that Terminating pods still hold", "wait for them to stop"}
	}
	return &Obstacle{v1alpha1.StuckQuota, "its next pod would be refused: " + refusal, "raise the quota"}
}

func doubtAbout(check *schedule.Check) string {
	switch t := check.Template; {
	case !check.UsesDefaultScheduler():
		return "where scheduler " + t.SchedulerName + " would put its next pod is not known"
	case len(t.SchedulingGates) > 0:
		return "its next pod would wait for scheduling gates"
	case len(t.ResourceClaims) > 0:
		return "whether another node has its devices is not known"
	case t.PodGroup != "":
		return "whether PodGroup " + t.PodGroup + " could be placed again is not known"
	default:
		return ""
	}
}

// whyNoPlace gives the commonest reason among the nodes that come nearest to taking the pod.
func whyNoPlace(check *schedule.Check) string {
	nodes, fewest := map[string]int{}, 0
	for _, node := range check.Shortlist() {
		if !check.Eligible(node) {
			continue
		}
		reasons := check.Fit(node).Reasons
		if len(nodes) == 0 || len(reasons) < fewest {
			nodes, fewest = map[string]int{}, len(reasons)
		}
		if len(reasons) == fewest && fewest > 0 {
			nodes[reasons[0].Message]++
		}
	}
	if len(nodes) == 0 {
		return "no node suits its next pod's selector, affinity and tolerations"
	}
	commonest := slices.MinFunc(slices.Collect(maps.Keys(nodes)), func(a, b string) int { return cmp.Or(nodes[b]-nodes[a], cmp.Compare(a, b)) })
	return "no node takes its next pod: " + commonest
}

// reserve keeps a place, and its share of the quota, from the pods that are judged later. It returns how to undo that.
func (c *Cluster) reserve(s Subject, p place, chargeQuota bool) (undo func()) {
	pod := &cluster.Pod{Namespace: s.Pod.Namespace, Name: s.Pod.Name + "-next", Owner: s.Pod.Owner, Template: p.template}
	if chargeQuota {
		c.Quotas.Add(pod.Namespace, p.template)
	}
	if p.node != nil {
		c.State.Bind(pod, p.node)
	} else if p.pool != nil {
		c.State.Promise(p.pool, p.template, 1)
	}
	return func() {
		if chargeQuota {
			c.Quotas.Remove(pod.Namespace, p.template)
		}
		if p.node != nil {
			c.State.Unbind(pod)
		} else if p.pool != nil {
			c.State.Promise(p.pool, p.template, -1)
		}
	}
}
