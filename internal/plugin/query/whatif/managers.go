package whatif

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// Overruled is a change to some nodes that their cloud or manager does not let stand. The rest of the answer is without it.
type Overruled struct {
	// Change describes the change, as in "removing the taint key:NoSchedule".
	Change string `json:"change"`
	// Nodes names the nodes.
	Nodes []string `json:"nodes"`
	// By says who overrules it, such as AKS, the kubelet, Cluster API or Karpenter.
	By string `json:"by"`
	// Restored is true if the change is accepted and then undone, and false if it is refused.
	Restored bool `json:"restored"`
	// Alternative says what to do instead.
	Alternative string `json:"alternative"`
}

const (
	aksPrefix    = "kubernetes.azure.com/"
	aksPoolLabel = aksPrefix + "agentpool"
	// Cluster API lists there the labels that it keeps on a node.
	machineLabelsAnnotation = "cluster.x-k8s.io/labels-from-machine"
	karpenterUnregistered   = "karpenter.sh/unregistered"
)

// poolManagers says, by the label that names a managed pool, how the configuration of its new nodes is changed.
var poolManagers = map[string]string{
	schedule.NodePoolLabel:          "its NodePool",
	"eks.amazonaws.com/nodegroup":   "aws eks update-nodegroup-config",
	"cloud.google.com/gke-nodepool": "gcloud container node-pools update",
	aksPoolLabel:                    "az aks nodepool update",
}

// nodeEdit is one taint or label in which a node differs from before. A taint that gets another value is removed and added.
type nodeEdit struct {
	// taint is the zero Taint for a label.
	taint corev1.Taint
	label string
	verb  string
}

const adding, changing, removing = "adding", "changing", "removing"

func (e nodeEdit) String() string {
	if e.label != "" {
		return e.verb + " the label " + e.label
	}
	return e.verb + " the taint " + e.taint.ToString()
}

func editsOf(was, now *corev1.Node) (edits []nodeEdit) {
	for verb, pair := range map[string][2]*corev1.Node{removing: {was, now}, adding: {now, was}} {
		for _, t := range pair[0].Spec.Taints {
			if t.TimeAdded = nil; !engine.HasTaint(pair[1], t) {
				edits = append(edits, nodeEdit{taint: t, verb: verb})
			}
		}
		for key, value := range pair[0].Labels {
			if other, has := pair[1].Labels[key]; !has {
				edits = append(edits, nodeEdit{label: key, verb: verb})
			} else if other != value && verb == adding {
				edits = append(edits, nodeEdit{label: key, verb: changing})
			}
		}
	}
	return edits
}

// undo returns the node with one taint or label as it was.
func (e nodeEdit) undo(was, now *corev1.Node) *corev1.Node {
	if e.label == "" {
		now = engine.WithoutTaint(now, e.taint)
		return engine.WithTaints(now, append(now.Spec.Taints, e.taint))
	}
	now = new(*now)
	now.Labels = merged(now.Labels, map[string]string{e.label: was.Labels[e.label]})
	return now
}

// overrules returns who would not let an edit stand, or the zero Overruled.
func overrules(was *corev1.Node, e nodeEdit, pools []*cluster.NodePool) Overruled {
	const tolerate = "give the pods that may run there a toleration, in their manifests or with a PlacementPolicy"
	_, onAKS := was.Labels[aksPoolLabel]
	switch {
	case onAKS && e.verb == removing && strings.HasPrefix(e.taint.Key, aksPrefix):
		return Overruled{By: "AKS", Alternative: tolerate}
	case onAKS && strings.HasPrefix(e.label, aksPrefix):
		return Overruled{By: "AKS", Alternative: "use a label of your own, set with az aks nodepool update --labels"}
	case e.verb == adding:
	case e.label == corev1.LabelOSStable || e.label == corev1.LabelArchStable:
		return Overruled{By: "the kubelet", Restored: true, Alternative: "use a label of your own"}
	case e.label != "" && slices.Contains(strings.Split(was.Annotations[machineLabelsAnnotation], ","), e.label):
		return Overruled{By: "Cluster API", Restored: true, Alternative: "change it on the Machine, or in its MachineDeployment's template"}
	case e.label == "" && e.taint.Key != karpenterUnregistered &&
		slices.ContainsFunc(was.Spec.Taints, func(t corev1.Taint) bool { return t.Key == karpenterUnregistered }):
		for _, pool := range pools {
			declared := slices.Concat(pool.Taints, pool.StartupTaints)
			if pool.Name == was.Labels[schedule.NodePoolLabel] && slices.ContainsFunc(declared, func(t corev1.Taint) bool {
				return t.MatchTaint(&e.taint)
			}) {
				return Overruled{By: "Karpenter", Restored: true, Alternative: "wait until " + karpenterUnregistered + " has gone"}
			}
		}
	}
	return Overruled{}
}

// askManagers returns the cluster without the edits to nodes that would not stand.
func (c *comparison) askManagers(after Cluster) (Cluster, []Overruled) {
	type poolEdit struct {
		pool string
		edit nodeEdit
	}
	overruled, edited, sizes := map[string]*Overruled{}, map[poolEdit]int{}, map[string]int{}
	after.Nodes = slices.Clone(after.Nodes)
	for i, now := range after.Nodes {
		was := c.before.model.State.Node(now.Name)
		if was == nil {
			continue
		}
		pool := cluster.PoolLabel(was.Node)
		if sizes[pool]++; was.Node == now {
			continue
		}
		var standing []nodeEdit
		refused := false
		for _, e := range editsOf(was.Node, now) {
			o := overrules(was.Node, e, after.NodePools)
			if o.By == "" {
				standing = append(standing, e)
				continue
			}
			if after.Nodes[i] = e.undo(was.Node, after.Nodes[i]); after.applied && e.label != "" && e.verb == removing {
				continue
			}
			if o.Change = e.String(); overruled[o.Change+o.By] == nil {
				overruled[o.Change+o.By] = &o
			}
			overruled[o.Change+o.By].Nodes = append(overruled[o.Change+o.By].Nodes, now.Name)
			refused = refused || !o.Restored
		}
		if refused {
			// One request holds all of a node's edits.
			after.Nodes[i], standing = was.Node, nil
		}
		for _, e := range standing {
			edited[poolEdit{pool, e}]++
			after.Caveats = append(slices.Clip(after.Caveats), readinessRuleGaps(after.ReadinessRules, e)...)
		}
	}
	for key, nodes := range edited {
		after.Caveats = append(slices.Clip(after.Caveats), c.poolGaps(key.pool, key.edit, nodes == sizes[key.pool])...)
	}
	var all []Overruled
	for _, key := range slices.Sorted(maps.Keys(overruled)) {
		all = append(all, *overruled[key])
	}
	return after, all
}

func readinessRuleGaps(rules []*cluster.ReadinessRule, e nodeEdit) (gaps gap.List) {
	for _, rule := range rules {
		if e.verb == removing && rule.Taint.MatchTaint(&e.taint) {
			gaps = append(gaps, gap.Unmodelled("NodeReadinessRule %s, which may put %s back while its conditions do not hold",
				rule.Name, e.taint.ToString()))
		}
	}
	return gaps
}

// poolGaps names what depends on a managed pool's configuration, which no object in the cluster shows.
func (c *comparison) poolGaps(pool string, e nodeEdit, whole bool) gap.List {
	key, name, _ := strings.Cut(pool, "=")
	lacks := func(node *corev1.Node) bool {
		_, labelled := node.Labels[e.label]
		return node.Labels[key] == name && !labelled && !engine.HasTaint(node, e.taint)
	}
	switch manager := poolManagers[key]; {
	case manager == "" || taint.IsLifecycle(e.taint.Key):
		return nil
	case key == aksPoolLabel && e.verb != adding && !slices.ContainsFunc(c.before.Nodes, lacks):
		return gap.List{gap.Unmodelled("AKS refuses %s if it is configured on pool %s, as it may be, since each node has it; then use %s",
			e, name, manager)}
	case whole:
		return gap.List{gap.Unmodelled("new nodes of pool %s, which %s does not reach; for those use %s", name, e, manager)}
	default:
		return nil
	}
}

// noteDescheduler names a descheduler that may evict the pods which the change leaves where they could not land again.
func (c *comparison) noteDescheduler() {
	var left []string
	for _, e := range c.outcome.CannotReturn {
		if e.Pods > 0 && e.Kind != cluster.KindDaemonSet {
			left = append(left, e.String())
		}
	}
	if len(left) == 0 {
		return
	}
	if len(left) > 1 {
		left[0] += fmt.Sprintf(" and %d more", len(left)-1)
	}
	for _, g := range c.DeschedulerGaps() {
		g.Subject = left[0]
		c.note(g)
	}
}
