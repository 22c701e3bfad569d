package whatif

import (
	"slices"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// maxNewlyAllowed bounds one workload's list, since every workload can gain every node.
const maxNewlyAllowed = 100

// asksDifferently reports whether the workload's next pod has other rules than before.
func (c *comparison) asksDifferently(w, was *cluster.Workload) bool {
	if !c.rulesChanged && !engine.Edited(w, was) {
		return false
	}
	now, then := c.nextPod(w), c.before.nextPod(was)
	c.note(now.NotChecked...)
	for _, malformed := range now.Malformed {
		c.note(gap.Unreadable("%s", malformed))
	}
	return now.Differs(then)
}

// gained returns up to limit nodes that the workload may use and could not before.
func (c *comparison) gained(w, was *cluster.Workload, limit int) []*schedule.Node {
	different := c.asksDifferently(w, was)
	if !different && len(c.opened) == 0 {
		return nil
	}
	var gained []*schedule.Node
	var takes func(*schedule.Node) bool
	for _, node := range c.newlyEligible(c.nextPod(w), c.before.nextPod(was), different) {
		if len(gained) == limit {
			break
		}
		if takes == nil {
			takes = c.takes(w, "")
		}
		// A DaemonSet makes a pod for a node that is too small, too.
		if w.Role() == cluster.Daemon || takes(node) {
			gained = append(gained, node)
		}
	}
	return gained
}

// reachKey is all that decides which nodes a pod may use now and could not before.
type reachKey struct {
	now, then             engine.ClassKey
	different, wasRefused bool
}

func nodeRules(t *cluster.Template) engine.ClassKey {
	return engine.KeyOf("", &cluster.Template{
		NodeName: t.NodeName, Tolerations: t.Tolerations, NodeSelector: t.NodeSelector, NodeAffinity: t.NodeAffinity,
	})
}

// newlyEligible is scanForEligible. Thousands of workloads have a few ways to choose nodes between them, so it remembers.
func (c *comparison) newlyEligible(now, then *engine.NextPod, different bool) []*schedule.Node {
	const few = 100
	if !different && len(c.opened) < few || now.Refusal != "" || now.Candidate.Daemon != nil {
		return c.scanForEligible(now, then, different)
	}
	key := reachKey{nodeRules(&now.Template), nodeRules(&then.Template), different, then.Refusal != ""}
	nodes, known := c.eligible[key]
	if !known {
		nodes = c.scanForEligible(now, then, different)
		c.eligible[key] = nodes
	}
	return nodes
}

// scanForEligible returns the nodes that a pod may use and could not before. Unless its rules are different, those have changed.
func (c *comparison) scanForEligible(now, then *engine.NextPod, different bool) (eligible []*schedule.Node) {
	nodes := c.opened
	if different {
		nodes = now.Rules.Shortlist()
	}
	for _, node := range nodes {
		if now.MayUse(node) && !then.MayUse(c.before.model.State.Node(node.Name)) {
			eligible = append(eligible, node)
		}
	}
	return eligible
}

// compareReach finds the nodes that a workload's next pod gains and loses.
func (c *comparison) compareReach(w *cluster.Workload) {
	was := c.before.workload(w.Ref)
	// Nothing makes another of a bare pod.
	if was == nil || w.Kind == cluster.KindPod {
		return
	}
	poolsGained, poolsLost := c.poolsChangedFor(w, was)
	if gained := c.gained(w, was, maxNewlyAllowed+1); len(gained)+len(poolsGained) > 0 {
		reach := Reach{Ref: w.Ref, More: len(gained) > maxNewlyAllowed, Pools: poolNames(poolsGained)}
		for _, node := range gained[:min(len(gained), maxNewlyAllowed)] {
			reach.Nodes = append(reach.Nodes, node.Name)
		}
		c.outcome.NewlyAllowed = append(c.outcome.NewlyAllowed, reach)
	}

	different := c.asksDifferently(w, was)
	lost := func(name string) bool {
		node := c.model.State.Node(name)
		if node == nil {
			return false
		}
		closed := (different || c.changed[name]) && !c.nextPod(w).MayUse(node)
		return closed && c.before.nextPod(was).MayUse(c.before.model.State.Node(name)) ||
			slices.ContainsFunc(poolsLost, func(pool *cluster.NodePool) bool { return pool.Made(node.Node) })
	}
	c.checkReturn(w, was, lost)
	if w.Role() == cluster.Daemon {
		reach := Reach{Ref: w.Ref, Pools: poolNames(poolsLost)}
		for _, node := range c.Nodes {
			if lost(node.Name) {
				reach.Nodes = append(reach.Nodes, node.Name)
			}
		}
		if len(reach.Nodes)+len(reach.Pools) > 0 {
			c.outcome.NodesLost = append(c.outcome.NodesLost, reach)
		}
	}
}

// checkReturn reports a workload whose next pod could not go where its pods are. lost tells the nodes that it may no longer use.
func (c *comparison) checkReturn(w, was *cluster.Workload, lost func(node string) bool) {
	entry := CannotReturn{Reach: Reach{Ref: w.Ref}, Elsewhere: None, Refusal: c.newQuotaRefusal(w, was)}
	pods, resized := c.model.Workload(w.Ref).CurrentPods(), c.resized(w, was)
	var unable []*cluster.Pod
	for _, pod := range pods {
		if entry.Refusal != "" && pod.Node != "" || lost(pod.Node) || c.noLongerFits(w, was, pod, resized) {
			unable, entry.Nodes = append(unable, pod), append(entry.Nodes, pod.Node)
		}
	}
	entry.Pods, entry.Nodes = len(unable), slices.Compact(slices.Sorted(slices.Values(entry.Nodes)))
	idle := !slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return pod.Node != "" })
	// Evicted and rolled pods are reported elsewhere, so do not report their workload again.
	idle = idle && (len(pods) == 0 || !engine.Edited(w, was) && !slices.ContainsFunc(was.Pods, isRunning))
	switch {
	case entry.Refusal != "":
	case idle && c.losesLastNode(w, was), (idle || !engine.Edited(w, was)) && c.strandsMember(w, was):
		entry.Elsewhere = Pending
	case entry.Pods == 0:
		return
	case w.Role() != cluster.Daemon:
		if entry.Elsewhere = c.elsewhere(w, unable); len(unable) > 1 && c.script == nil {
			if entry.WithoutPlace = c.model.WithoutPlace(c.model.Workload(w.Ref), unable); entry.WithoutPlace > 0 {
				entry.Elsewhere = Pending
			}
		}
	case !lost(unable[0].Node):
		// Its controller still makes a pod for that node.
		entry.Elsewhere = Pending
	}
	c.outcome.CannotReturn = append(c.outcome.CannotReturn, entry)
}

// awaitsRestart reports whether the workload's next pod may differ from those that it has, and no rollout has tried it.
func (c *comparison) awaitsRestart(w, was *cluster.Workload) bool {
	return (c.rulesChanged || engine.Edited(w, was)) && !c.model.Workload(w.Ref).RolledOut
}

// resized reports whether the workload's next pod has other requests, which no rollout has tried.
func (c *comparison) resized(w, was *cluster.Workload) bool {
	if !c.awaitsRestart(w, was) {
		return false
	}
	if !slices.Equal(c.LimitRanges[w.Namespace], c.before.LimitRanges[w.Namespace]) {
		c.note(engine.LimitRangeGaps(&c.Snapshot, w)...)
	}
	resized := !sameAmounts(c.nextPod(w).Template.Requests, c.before.nextPod(was).Template.Requests)
	if resized && slices.ContainsFunc(w.Pods, isRunning) {
		c.note(gap.Unmodelled("whether all its pods find room after a restart, which gives them other requests").About(w))
	}
	return resized
}

// newQuotaRefusal says why a quota would refuse the workload's next pod, unless one did before or the run has shown it.
func (c *comparison) newQuotaRefusal(w, was *cluster.Workload) string {
	played := c.model.Workload(w.Ref)
	if len(c.Quotas[w.Namespace]) == 0 || !c.awaitsRestart(w, was) || played.Refused > 0 {
		return ""
	}
	if ended := (w.Kind == cluster.KindJob || w.Inferred) && !w.Suspended && len(played.CurrentPods()) == 0; ended {
		return ""
	}
	had := slices.DeleteFunc(slices.Clone(was.Pods), func(pod *cluster.Pod) bool { return !pod.Active() })
	if c.before.model.ReplacementRefusal(c.before.model.Workload(w.Ref), had) != "" {
		return ""
	}
	return c.model.ReplacementRefusal(played, played.CurrentPods())
}

// losesLastNode is for a workload that is idle now, such as a CronJob between runs. A Job does not run again.
func (c *comparison) losesLastNode(w, was *cluster.Workload) bool {
	return w.Role() == cluster.Ordinary && w.Kind != cluster.KindJob && !w.Inferred && !c.hasEligibleNode(w, "") &&
		c.before.hasEligibleNode(was, "")
}

func (s *indexedCluster) hasEligibleNode(w *cluster.Workload, member string) bool {
	next := s.nextPod(w)
	return slices.ContainsFunc(s.model.State.Nodes(), s.takes(w, member)) || next.Refusal == "" && next.Rules.Provisionable()
}
