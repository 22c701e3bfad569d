package engine

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// Change returns a cluster at the moment at which before becomes after. The two must share every object that
// is left alone, which is how it finds what the change reaches.
func Change(before *Cluster, after *cluster.Snapshot, options Options) *Cluster {
	// Deleted nodes are there at first, so that their pods can be seen to go.
	kept, both := make(map[string]bool, len(after.Nodes)), *after
	for _, node := range after.Nodes {
		kept[node.Name] = true
	}
	deleted := slices.DeleteFunc(slices.Clone(before.Snapshot.Nodes), func(node *corev1.Node) bool { return kept[node.Name] })
	both.Nodes = slices.Concat(after.Nodes, deleted)
	sources := after.Workloads
	if slices.Equal(before.Snapshot.Controllers, after.Controllers) && slices.Equal(before.Snapshot.Pods, after.Pods) {
		sources = func() []*cluster.Workload { return before.Sources }
	}
	c := index(&both, options, sources)
	rulesChanged := c.RulesDiffer(before)
	for _, d := range c.DaemonSets {
		if was := before.workloads[d.Ref]; was != nil && (d.Resources != was.Resources || rulesChanged) {
			d.Workload, d.next = storedAs(d.Workload, was.Workload, before.NextPod(was)), nil
		}
	}
	c.begin()
	if len(deleted) > 0 {
		c.Snapshot.Nodes = after.Nodes
		c.Policies = policy.SetOf(&c.Snapshot, c.Settings)
	}

	for _, n := range slices.Clone(c.nodes) {
		switch was := before.State.Node(n.Name); {
		case !kept[n.Name]:
			c.DeleteNode(n)
		case was == nil:
			n.was = nil
			c.revisit(n)
		case was.Node != n.Object():
			n.was = was.Node
			c.store(n, c.keepConditionTaints(n, was.Node, n.Object()), "")
		}
	}
	for _, source := range c.Sources {
		w, was := c.workloads[source.Ref], before.workloads[source.Ref]
		if was != nil {
			c.retryPending(w, before)
			c.forgoStrandedSuccessors(w, before)
		}
		c.follow(w, was, before, rulesChanged)
	}
	c.followTolerations(before)
	c.At(0, c.noteRunningClocks)
	return c
}

// Resync has the controllers judge every node as if it were new, and so make up for what the input lacks.
func (c *Cluster) Resync() {
	for _, n := range c.nodes {
		n.was = nil
		c.revisit(n)
	}
}

// RulesDiffer reports whether admission may treat any pod differently in another cluster.
func (c *Cluster) RulesDiffer(other *Cluster) bool {
	a, b := &c.Snapshot, &other.Snapshot
	return c.Tollgate != other.Tollgate || c.Settings != other.Settings ||
		!slices.Equal(a.Policies, b.Policies) || !slices.Equal(a.Gates, b.Gates) || !slices.Equal(a.Guards, b.Guards) ||
		!slices.Equal(a.Profiles, b.Profiles) || !maps.Equal(a.Namespaces, b.Namespaces) ||
		!maps.Equal(a.RuntimeClasses, b.RuntimeClasses) || !maps.EqualFunc(a.LimitRanges, b.LimitRanges, slices.Equal) ||
		!maps.Equal(a.PriorityClasses, b.PriorityClasses) || !maps.EqualFunc(a.Quotas, b.Quotas, slices.Equal)
}

// retryPending hands the scheduler those of the input's pods that had no node to go to. One that had a place
// waits for some other reason.
func (c *Cluster) retryPending(w *Workload, before *Cluster) {
	var last *cluster.Template
	var hadPlace bool
	for _, source := range w.Pods {
		if source.Node != "" || !source.Stored {
			continue
		}
		p := c.PodOf(source)
		if p == nil || !p.Active() || p.queued {
			continue
		}
		if p.Template != last {
			check := before.State.Check(schedule.Candidate{Namespace: p.Namespace, Template: p.Template, Replaces: []*cluster.Pod{source}})
			last, hadPlace = p.Template, slices.ContainsFunc(check.Shortlist(), check.Feasible) || before.scheduler.Preempt(check) != nil
		}
		if !hadPlace {
			c.Retry(p)
		}
	}
}

// follow has a controller answer a change to its workload, which was nil if it is new.
func (c *Cluster) follow(w, was *Workload, before *Cluster, rulesChanged bool) {
	if was == nil {
		if AwaitsPods(w.Workload) {
			c.Start(w)
		}
		return
	}
	if w.Role() == cluster.Daemon && (rulesChanged || len(c.dirtyNodes) > 0 || Edited(w.Workload, was.Workload)) {
		c.daemonSetChanged(w, before.NextPod(was))
	}
	mayRetry := rulesChanged || len(before.Snapshot.Quotas[w.Namespace]) > 0
	if mayRetry && w.missingReplicas() > 0 && before.refusal(was) != "" {
		// The input lacks these pods because they do not exist, and their controller keeps trying.
		if w.Resources == was.Resources {
			w.RefusedBefore = w.missingReplicas()
		}
		c.targetReplicas(w)
		if c.awaitQuota(w); rulesChanged {
			c.markDirty(w)
		}
	}
	// Uninstalling only drops what has lost its meaning.
	if uninstalled := before.Tollgate && !c.Tollgate; !uninstalled {
		c.workloadChanged(w, was.Workload)
	}
}

// missingReplicas returns by how many pods a workload is short of its replicas.
func (w *Workload) missingReplicas() int {
	if !w.isOrdinary() || w.Kind == cluster.KindPod || w.OnDemand || w.Desired() > MaxPods {
		return 0
	}
	return w.Desired() - len(w.CurrentPods())
}

// AwaitsPods reports whether a workload has none but manifests, and would make some.
func AwaitsPods(w *cluster.Workload) bool {
	exists := func(pod *cluster.Pod) bool { return !IsManifestOnly(pod) }
	return !slices.ContainsFunc(w.Pods, exists) && !w.OnDemand && w.Role() != cluster.Mirror
}

// UpdateWorkload applies a workload over the one of its name.
func (c *Cluster) UpdateWorkload(w *Workload, source *cluster.Workload) {
	was := w.Workload
	if w.Role() == cluster.Daemon {
		c.daemonSetChanged(w, c.NextPod(w))
		source = storedAs(source, was, c.NextPod(w))
	}
	w.Workload, w.next = source, nil
	c.workloadChanged(w, was)
}

func (c *Cluster) workloadChanged(w *Workload, was *cluster.Workload) {
	if was.Remaining != nil && w.Remaining != was.Remaining {
		// Applying a Job leaves its status as it is.
		w.Workload = new(*w.Workload)
		w.Remaining = was.Remaining
	}
	if w.ordinals != nil && (w.Desired() != was.Desired() || Edited(w.Workload, was)) {
		w.ordinals.edited = true
	}
	if w.isOrdinary() && w.Desired() != was.Desired() && !w.OnDemand {
		c.scale(w)
	}
	if w.Suspended && was.Desired() > 0 {
		c.note(nil, gap.Unmodelled("%s is suspended and its pods are deleted, which is taken to be meant", w))
	} else if w.isOrdinary() && w.Desired() < was.Desired() && (w.Custom == nil || !w.OnDemand) {
		c.note(nil, gap.Unmodelled("%s goes from %d to %d replicas, which is taken to be meant", w, was.Desired(), w.Desired()))
	}
	if !c.rollsOut(w, was) {
		return
	}
	if min(int(w.Replicas), w.Update.Partition) > int(was.Replicas) {
		c.note(w, gap.Unmodelled("its added pods below the partition, which get the old template but are placed here with the new"))
	}
	c.startRollout(w)
}

// rollsOut reports whether the workload's controller starts to replace its pods.
func (c *Cluster) rollsOut(w *Workload, was *cluster.Workload) bool {
	if w.Kind == cluster.KindJob && w.Revision.Replaces(was.Revision) {
		c.note(w, gap.Unmodelled("its changed template, which takes deleting the Job and creating it again"))
	}
	switch edited := Edited(w.Workload, was); {
	case edited && w.Update.Strategy == "" && w.Custom != nil && len(w.Pods) > 0:
		c.note(w, gap.Unmodelled("whether and how its operator replaces the pods that run now"))
	case w.Update.Strategy == "":
	case edited && w.Update.Paused:
		c.note(w, gap.Unmodelled("its rollout, which waits until it is resumed"))
	case edited && w.Update.Strategy == cluster.OnDelete:
		c.note(w, gap.Unmodelled("its rollout, which under OnDelete waits until its pods are deleted"))
	case edited:
		return true
	case was.Update.Paused && !w.Update.Paused, was.Update.Partition > w.Update.Partition,
		was.Update.Strategy == cluster.OnDelete && w.Update.Strategy != cluster.OnDelete:
		c.note(w, gap.Unmodelled("the rollout of any earlier change that its update strategy held back"))
	case was.Inferred:
		c.note(nil, gap.Missing("%s was not read, so a change that does not bear on placement, such as an image, cannot be seen", w))
	}
	return false
}

// Edited reports whether the workload's own template was changed.
func Edited(w, was *cluster.Workload) bool { return policy.Edited(w, was) }

// storedAs returns a DaemonSet that is applied over another, whose template is stored as in next.
func storedAs(w, was *cluster.Workload, next *NextPod) *cluster.Workload {
	w, previous := new(*w), new(*was)
	previous.Template, previous.Previous = policy.KeepConfinement(was.Template, &next.Workload.Template), nil
	w.Previous = previous
	return w
}

// Differs reports whether two pods may have other nodes to choose from.
func (n *NextPod) Differs(other *NextPod) bool {
	return n.Refusal != other.Refusal || len(n.Confinement)+len(other.Confinement) > 0 ||
		!SameNodes(&n.Template, &other.Template) || !SameNodes(&n.Workload.Template, &other.Workload.Template)
}

// SameNodes reports whether two templates ask for and tolerate the same nodes.
func SameNodes(a, b *cluster.Template) bool {
	return a.NodeName == b.NodeName && maps.Equal(a.NodeSelector, b.NodeSelector) &&
		equality.Semantic.DeepEqual(a.Tolerations, b.Tolerations) && equality.Semantic.DeepEqual(a.NodeAffinity, b.NodeAffinity)
}
