package whatif

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// comparison is one call of Compare.
type comparison struct {
	*run
	before indexedCluster
	// changed holds the nodes that are new or different, and opened those that may take more.
	changed map[string]bool
	opened  []*schedule.Node
	// eligible holds the answers of newlyEligible.
	eligible map[reachKey][]*schedule.Node
	// redefined holds the nodes that get other labels or resources.
	redefined    map[string]bool
	changedPools []poolChange
	// rulesChanged is set when admission may treat any pod differently.
	rulesChanged bool
	// drainAsksBudgets is set when pods are evicted through the Eviction API.
	drainAsksBudgets bool
}

// Compare makes a change, runs until nothing more happens, and compares. after must derive from before, and
// before from Populate. The error is an *engine.LimitError.
func Compare(before, after Cluster) (*Outcome, error) {
	c := &comparison{before: indexedCluster{Cluster: before, model: engine.Index(&before.Snapshot, before.options())}}
	if after.Tollgate {
		after.Remembered = remember(after.Remembered, before.Nodes)
	}
	after, overruled := c.askManagers(after)
	after, gates := c.runGates(after)
	c.run = newRun(after)
	c.outcome.Overruled = overruled
	c.change(c.before.model, after.acting())
	if c.script != nil {
		c.model.Observe = func(e engine.Event) {
			c.observe(e)
			c.script.observe(e)
		}
		c.script.start(c)
	}
	if err := c.model.RunUntilQuiet(); err != nil {
		return nil, err
	}

	c.compareNodes()
	c.comparePools()
	c.rulesChanged = c.model.RulesDiffer(c.before.model)
	relocated := c.separateMoves()
	c.outcome.Moves = relocated.Moves
	c.reportPods()
	for _, w := range c.model.Sources {
		c.reportRollout(w)
		c.compareReach(w)
		c.comparePlacement(w)
		c.findUnconfined(w)
	}
	c.reviewPolicies()
	c.checkBudgets()
	c.askGuards()
	c.reviewGates(gates)
	c.findOrphans()
	if before.Tollgate && !after.Tollgate {
		c.findDependants()
	}
	if c.script != nil {
		c.script.report(c)
	}
	c.outcome.addStuck(relocated.Stuck)
	c.reviewRelocations()
	c.tryDrainInstead()
	c.noteDescheduler()
	c.noteGaps()
	c.outcome.PlacedFirst = before.placedFirst
	c.outcome.Result = func() Cluster {
		result := c.result()
		result.Quotas, result.script, result.applied, result.appliedPolicies = c.model.QuotasNow(), nil, false, nil
		return result
	}
	if err := c.tryDryRuns(); err != nil {
		return nil, err
	}
	c.outcome.NotChecked = gap.List(slices.Collect(maps.Keys(c.gaps))).Sorted()
	return &c.outcome, nil
}

func (c *comparison) compareNodes() {
	c.changed, c.redefined, c.eligible = map[string]bool{}, map[string]bool{}, map[reachKey][]*schedule.Node{}
	for _, node := range c.model.State.Nodes() {
		was := c.before.model.State.Node(node.Name)
		if was != nil && was.Node == node.Node {
			continue
		}
		c.changed[node.Name] = true
		c.redefined[node.Name] = was != nil &&
			(!maps.Equal(was.Labels, node.Labels) || !sameAmounts(was.Status.Allocatable, node.Status.Allocatable))
		if was == nil || opens(was.Node, node.Node) {
			c.opened = append(c.opened, node)
		}
	}
	c.deletedNodes = map[string]bool{}
	for _, node := range c.before.Nodes {
		c.deletedNodes[node.Name] = c.model.State.Node(node.Name) == nil
	}
}

func (c *comparison) reportRollout(w *cluster.Workload) {
	rollout, ok := c.rolloutOf(w)
	if w.OnDemand && c.before.workload(w.Ref) == nil && !c.hasEligibleNode(w, "") {
		rollout.Pending, ok = 1, true
	}
	if played := c.model.Workload(w.Ref); played.WaitsFor() != nil {
		had := 0
		if was := c.before.workload(w.Ref); was != nil {
			had = was.Desired()
		}
		if rollout.Blocked = played.Unmade(had); rollout.Blocked > 0 {
			rollout.WaitsFor, ok = played.WaitsFor().Name, true
		}
	}
	if ok {
		c.outcome.Rollouts = append(c.outcome.Rollouts, rollout)
	}
}

// remember adds the nodes' keys to those that the controller keeps after they are gone.
func remember(known []corev1.Taint, nodes []*corev1.Node) []corev1.Taint {
	known = slices.Clone(known)
	seen := sets.New(known...)
	for _, node := range nodes {
		for _, t := range node.Spec.Taints {
			if key := (corev1.Taint{Key: t.Key, Effect: t.Effect}); !seen.Has(key) {
				seen.Insert(key)
				known = append(known, key)
			}
		}
	}
	return known
}

func sameAmounts(a, b corev1.ResourceList) bool { return maps.EqualFunc(a, b, resource.Quantity.Equal) }

func opens(was, now *corev1.Node) bool {
	return was.Spec.Unschedulable && !now.Spec.Unschedulable || !maps.Equal(was.Labels, now.Labels) ||
		slices.ContainsFunc(was.Spec.Taints, func(t corev1.Taint) bool { return !engine.HasTaint(now, t) })
}

// findDependants names the manifests that, applied again, would not give what is stored now.
func (c *comparison) findDependants() {
	for _, w := range c.before.model.Sources {
		if wildcard.HasPattern(policy.Authored(w.Template).Tolerations) {
			c.outcome.NeedRender = append(c.outcome.NeedRender, w.Ref)
		}
		if w.Role() == cluster.Daemon && len(policy.Injected(&c.before.nextPod(w).Workload.Template)) > 0 {
			c.outcome.LoseTolerations = append(c.outcome.LoseTolerations, w.Ref)
		}
	}
}

func (c *comparison) noteGaps() {
	c.note(c.Unseen...)
	c.note(c.Caveats...)
	for _, was := range c.before.model.Sources {
		if was.Role() != cluster.Daemon {
			continue
		}
		// If their source was there before the change, then the change took it away, and nothing is unknown.
		if g := policy.UnexplainedTolerations(was.Ref); c.gaps[g] && !slices.Contains(c.before.nextPod(was).NotChecked, g) {
			delete(c.gaps, g)
		}
	}
	if c.before.placedBySample {
		c.note(engine.SmallSample)
	}
	if len(c.before.Pods)+len(c.Pods)+len(c.started) == 0 && !c.Live && len(c.Nodes)+len(c.before.Nodes) > 0 {
		c.note(gap.Missing("the input has no pods, so nothing is known to run on these nodes; add them with -f"))
	}
	if !c.before.KnowsNodes() {
		c.note(gap.Missing("existing nodes and what runs on them: the input has only pools"))
	}
	if len(c.losses) > 0 && len(c.Budgets) == 0 && !c.Live {
		c.note(gap.Missing("disruption budgets: the input has none"))
	}
	if len(c.outcome.Protected) > 0 {
		c.note(gap.Unmodelled("whether Tollgate's controller will be up at the time; if not, the protected pods are evicted"))
	}
	if len(c.NodePools) < len(c.before.NodePools) {
		c.note(gap.Unmodelled("the pace at which Karpenter drains a deleted pool; all its pods are counted as going at once"))
	}
}
