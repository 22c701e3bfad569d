package matrix

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
)

const rolePrefix = "node-role.kubernetes.io/"

// Pool is a column: some nodes, and the NodePools and node groups that add to them.
type Pool struct {
	// Name is the pool's name, which is unique in a matrix.
	Name string `json:"name"`
	// Label is the `key=value` that makes the pool, if a label does.
	Label string `json:"label,omitempty"`
	// Alike has what the nodes have in common, if no label makes the pool.
	Alike []string `json:"alike,omitempty"`
	// Nodes names the pool's nodes.
	Nodes []string `json:"nodes"`
	// NodePools names the Karpenter NodePools that add to it.
	NodePools []string `json:"nodePools"`
	// AutoscalingGroups names the node groups of eksctl or Cluster API that add to it.
	AutoscalingGroups []string `json:"autoscalingGroups,omitempty"`
	// Taints are the taints that all of its nodes have. With no nodes, they are those of all of its NodePools.
	Taints []string `json:"taints"`
}

// Pools puts each node and each NodePool into one pool, and sorts the pools by name. They go by the label
// groupBy; if that is empty, by the platforms' pool labels, and then by roles, taints and instance type.
func Pools(snapshot *cluster.Snapshot, groupBy string) []Pool {
	var pools []Pool
	index := map[string]int{}
	join := func(like Pool, taints []corev1.Taint) *Pool {
		key := like.Label + "\x00" + strings.Join(like.Alike, "\x00")
		i, exists := index[key]
		if !exists {
			like.Taints = taintStrings(taints)
			i, index[key], pools = len(pools), len(pools), append(pools, like)
		}
		return &pools[i]
	}
	for _, node := range snapshot.Nodes {
		pool := join(poolOfNode(snapshot, node, groupBy), node.Spec.Taints)
		pool.Nodes = append(pool.Nodes, node.Name)
		pool.keepTaints(node.Spec.Taints)
	}
	for _, nodePool := range snapshot.Pools() {
		pool := join(poolOfNodePool(snapshot, nodePool, groupBy), nodePool.Taints)
		if nodePool.Group != nil {
			pool.AutoscalingGroups = append(pool.AutoscalingGroups, nodePool.Name)
		} else {
			pool.NodePools = append(pool.NodePools, nodePool.Name)
		}
		if len(pool.Nodes) == 0 {
			pool.keepTaints(nodePool.Taints)
		}
	}
	makeNamesUnique(pools)
	slices.SortFunc(pools, func(a, b Pool) int { return cmp.Compare(a.Name, b.Name) })
	return pools
}

func (p *Pool) keepTaints(taints []corev1.Taint) {
	texts := taintStrings(taints)
	p.Taints = slices.DeleteFunc(p.Taints, func(t string) bool { return !slices.Contains(texts, t) })
}

func taintStrings(taints []corev1.Taint) []string {
	texts := make([]string, len(taints))
	for i := range taints {
		texts[i] = taints[i].ToString()
	}
	slices.Sort(texts)
	return texts
}

func labelled(key, value string) Pool {
	return Pool{Name: cmp.Or(value, path.Base(key)), Label: key + "=" + value}
}

func poolOfNode(snapshot *cluster.Snapshot, node *corev1.Node, groupBy string) Pool {
	if groupBy != "" {
		if value, has := node.Labels[groupBy]; has {
			return labelled(groupBy, value)
		}
		return Pool{Name: "(none)", Alike: []string{"no label " + groupBy}}
	}
	if key, value, has := strings.Cut(cluster.PoolLabel(node), "="); has {
		return labelled(key, value)
	}
	return alike(snapshot, node)
}

// poolOfNodePool gives a NodePool a column of its own unless all of its nodes get one value of the label:
// that it could add a node does not say in which zone, for example.
func poolOfNodePool(snapshot *cluster.Snapshot, pool *cluster.NodePool, groupBy string) Pool {
	if value, fixed := pool.Labels[groupBy]; fixed && groupBy != "" {
		return labelled(groupBy, value)
	}
	for _, r := range pool.Requirements {
		if groupBy != "" && r.Key == groupBy && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			return labelled(groupBy, r.Values[0])
		}
	}
	if key, value := pool.Label(); key != "" {
		return labelled(key, value)
	}
	if i := slices.IndexFunc(snapshot.Nodes, pool.Made); i >= 0 && groupBy == "" {
		return poolOfNode(snapshot, snapshot.Nodes[i], "")
	}
	return Pool{Name: pool.Name, Alike: []string{pool.Ref().String()}}
}

// alike describes a node by what it was built to be: its roles, lasting taints and kind of machine. A
// cordon or a passing taint does not make it another pool's.
func alike(snapshot *cluster.Snapshot, node *corev1.Node) Pool {
	var pool Pool
	add := func(trait, name string) { pool.Alike, pool.Name = append(pool.Alike, trait), cmp.Or(pool.Name, name) }
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		if role, is := strings.CutPrefix(key, rolePrefix); is {
			add("role "+role, role)
		}
	}
	byText := func(a, b corev1.Taint) int { return cmp.Compare(a.ToString(), b.ToString()) }
	for _, t := range slices.SortedFunc(slices.Values(node.Spec.Taints), byText) {
		if passes(snapshot, &t) {
			continue
		}
		name := t.Value
		if slices.Contains([]string{"", "true", "present"}, name) {
			name = path.Base(t.Key)
		}
		add("taint "+t.ToString(), name)
	}
	if machine := node.Labels[corev1.LabelInstanceTypeStable]; machine != "" {
		add("instance type "+machine, machine)
	}
	for _, trait := range []struct{ key, usual string }{{corev1.LabelOSStable, "linux"}, {corev1.LabelArchStable, "amd64"}} {
		if value := node.Labels[trait.key]; value != "" && value != trait.usual {
			add(path.Base(trait.key)+" "+value, value)
		}
	}
	if pool.Name == "" {
		add("no pool label, role or lasting taint", "other")
	}
	return pool
}

// makeNamesUnique numbers the later of the pools that share a name. No label's value can hold a #.
func makeNamesUnique(pools []Pool) {
	slices.SortStableFunc(pools, func(a, b Pool) int {
		return cmp.Or(cmp.Compare(len(a.Alike), len(b.Alike)), cmp.Compare(a.Label, b.Label), slices.Compare(a.Alike, b.Alike))
	})
	taken := map[string]bool{}
	for i := range pools {
		base := pools[i].Name
		for n := 2; taken[pools[i].Name]; n++ {
			pools[i].Name = fmt.Sprintf("%s#%d", base, n)
		}
		taken[pools[i].Name] = true
	}
}
