package gate

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
)

// Surroundings is the part of a cluster that decides whether a gate can work.
type Surroundings struct {
	Gates []*Gate
	Nodes []*corev1.Node
	// DaemonSets have the templates by which their controller picks nodes.
	DaemonSets []*cluster.Workload
	Rules      taint.Rules
}

// Review is what could keep a gate from working.
type Review struct {
	// Missing lists the awaited DaemonSets that do not exist.
	Missing []cluster.Ref
	// ShutOut lists the awaited DaemonSets that do not tolerate the gate's taint.
	ShutOut []cluster.Ref
	// Excluded lists the awaited DaemonSets that something other than a gate keeps off some of its nodes.
	Excluded []Exclusion
	// KeptOff lists the other DaemonSets that get no pod on a node until it is released.
	KeptOff []cluster.Ref
	// Rivals names the gates that claim the same taint on some of the same nodes.
	Rivals []string
	// Deadlock names a ring of gates, this one first, each waiting for a DaemonSet that the next keeps off.
	Deadlock []string
}

// Exclusion is why a DaemonSet gets no pod on a node that waits for one.
type Exclusion struct {
	// DaemonSet names the DaemonSet.
	DaemonSet cluster.Ref `json:"daemonSet"`
	// Cause is a clause about the DaemonSet, such as "does not select node a".
	Cause string `json:"cause"`
	// Stuck is set if that node is held past the timeout.
	Stuck bool `json:"-"`
}

// Review examines one of the gates.
func (s *Surroundings) Review(g *Gate) Review {
	var r Review
	awaited, nodes := g.Awaited(), s.nodesOf(g)
	for _, ref := range awaited {
		ds := s.DaemonSet(ref)
		if ds == nil {
			r.Missing = append(r.Missing, ref)
			continue
		}
		if s.keepsOff(g, ds) {
			r.ShutOut = append(r.ShutOut, ref)
		}
		if exclusion := s.exclusion(ds, g, nodes); exclusion.Cause != "" {
			r.Excluded = append(r.Excluded, exclusion)
		}
	}
	for _, ds := range s.DaemonSets {
		if !slices.Contains(awaited, ds.Ref) && s.keepsOff(g, ds) && s.wants(ds, g, nodes) {
			r.KeptOff = append(r.KeptOff, ds.Ref)
		}
	}
	for _, other := range s.Gates {
		if other.Name != g.Name && other.Active() && g.Owns(other.Taint) && s.overlap(g, other) {
			r.Rivals = append(r.Rivals, other.Name)
		}
	}
	r.Deadlock = s.ring(g, g, map[string]bool{g.Name: true})
	return r
}

// CheckServedBy returns the index of the check that depends on a DaemonSet which the gate keeps off, or -1. No manifest states
// that, so it goes by the name of the DaemonSet, and then by those of its images.
func (s *Surroundings) CheckServedBy(g *Gate, ds cluster.Ref) int {
	if i := g.checkServedBy(ds.Name); i >= 0 {
		return i
	}
	for _, image := range s.DaemonSet(ds).Template.Images {
		// One image may hold several programs: NVIDIA's device plugin shares its own with gpu-feature-discovery.
		bringsIt := func(other *cluster.Workload) bool {
			return slices.Contains(other.Template.Images, image) && !s.keepsOff(g, other) && s.wants(other, g, s.nodesOf(g))
		}
		if i := g.checkServedBy(image); i >= 0 && !slices.ContainsFunc(s.DaemonSets, bringsIt) {
			return i
		}
	}
	return -1
}

// checkServedBy knows the usual names of device plugins and of node-feature-discovery.
func (g *Gate) checkServedBy(name string) int {
	named := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
	}
	return slices.IndexFunc(g.Spec.WaitFor, func(check v1alpha1.GateCheck) bool {
		switch {
		case check.Allocatable != nil:
			domain, resource, extended := strings.Cut(string(check.Allocatable.Name), "/")
			vendor, _, _ := strings.Cut(domain, ".")
			isVendorPlugin := named("device-plugin", "deviceplugin", "gpu-plugin", "driver") && named(vendor, resource)
			return extended && (isVendorPlugin || strings.HasPrefix(name, "device-plugin"))
		case check.Label != nil:
			return strings.HasPrefix(check.Label.Key, "feature.node.kubernetes.io/") && named("node-feature-discovery", "nfd-worker")
		default:
			return false
		}
	})
}

// DaemonSet returns the one of that name, or nil.
func (s *Surroundings) DaemonSet(ref cluster.Ref) *cluster.Workload {
	if i := slices.IndexFunc(s.DaemonSets, func(ds *cluster.Workload) bool { return ds.Ref == ref }); i >= 0 {
		return s.DaemonSets[i]
	}
	return nil
}

func (s *Surroundings) nodesOf(g *Gate) []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(node *corev1.Node) bool { return !g.Matches(node) })
}

func (s *Surroundings) keepsOff(g *Gate, ds *cluster.Workload) bool {
	return g.repels(ds.Template.AsDaemon().Tolerations, s.Rules)
}

// wants reports whether a DaemonSet would run on one of the gate's nodes once that is released. With the
// pool at zero, it goes by the two selectors.
func (s *Surroundings) wants(ds *cluster.Workload, g *Gate, nodes []*corev1.Node) bool {
	if len(nodes) == 0 {
		return compatible(g.Selector, labels.SelectorFromValidatedSet(ds.Template.NodeSelector))
	}
	tolerations, selects := ds.Template.AsDaemon().Tolerations, selectorOf(&ds.Template)
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
		return selects(node) && s.Obstacle(node.Spec.Taints, tolerations) == nil
	})
}

func selectorOf(t *cluster.Template) func(*corev1.Node) bool {
	required := nodeaffinity.NewRequiredNodeAffinity(t.NodeSelector, &corev1.Affinity{NodeAffinity: t.NodeAffinity})
	return func(node *corev1.Node) bool {
		ok, _ := required.Match(node)
		return ok
	}
}

// Obstacle returns a taint that keeps a pod off and stays, or nil. A gate's does not stay, nor does one
// that a node has only for a while.
func (s *Surroundings) Obstacle(taints []corev1.Taint, tolerations []corev1.Toleration) *corev1.Taint {
	for _, t := range s.Rules.Untolerated(taints, tolerations, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute) {
		known, _ := taint.Lookup(t.Key)
		temporary := known.Passes() || taint.IsLifecycle(t.Key)
		if !temporary && !slices.ContainsFunc(s.Gates, func(g *Gate) bool { return g.Owns(t) }) {
			return &t
		}
	}
	return nil
}

// exclusion finds why a DaemonSet gets no pod on a gate's node, and names a stuck node if it can. On a node that is
// not stuck, two causes do not count: a label that it may yet get while it warms, and a taint that only some nodes have.
func (s *Surroundings) exclusion(ds *cluster.Workload, g *Gate, nodes []*corev1.Node) Exclusion {
	tolerations, selects := ds.Template.AsDaemon().Tolerations, selectorOf(&ds.Template)
	everywhere := !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return s.Obstacle(node.Spec.Taints, tolerations) == nil })
	found, first := Exclusion{DaemonSet: ds.Ref}, ""
	if !compatible(g.Selector, labels.SelectorFromValidatedSet(ds.Template.NodeSelector)) {
		found.Cause = "selects none of the gate's nodes"
	}
	for _, node := range nodes {
		stuck, cause := g.Tainted(node) && isTimedOut(g.RecordOn(node)), ""
		if !selects(node) && (stuck || !g.Tainted(node)) {
			cause = "does not select node " + node.Name
		} else if stuck || everywhere {
			if t := s.Obstacle(node.Spec.Taints, tolerations); t != nil {
				cause = fmt.Sprintf("does not tolerate %s on node %s", t.ToString(), node.Name)
			}
		}
		// A cache lists nodes in any order, and the status must not change with it.
		better := found.Cause == "" || stuck && !found.Stuck || stuck == found.Stuck && node.Name < first
		if cause != "" && better {
			found.Cause, found.Stuck, first = cause, stuck, node.Name
		}
	}
	return found
}

func isTimedOut(record *Record) bool { return record.Holding() && record.TimedOut }

// overlap reports whether two gates meet on a node, or could where one of them has no node yet.
func (s *Surroundings) overlap(a, b *Gate) bool {
	nodes := s.nodesOf(a)
	if len(nodes) > 0 && slices.ContainsFunc(s.Nodes, b.Matches) {
		return slices.ContainsFunc(nodes, b.Matches)
	}
	return compatible(a.Selector, b.Selector)
}

// ring follows who waits for whom from one gate, until it comes back to start.
func (s *Surroundings) ring(start, from *Gate, seen map[string]bool) []string {
	for _, next := range s.Gates {
		blocks := slices.ContainsFunc(from.Awaited(), func(ref cluster.Ref) bool {
			ds := s.DaemonSet(ref)
			return ds != nil && s.keepsOff(next, ds)
		})
		if next.Name == from.Name || !blocks || (!next.Active() && next.Name != start.Name) || !s.overlap(from, next) {
			continue
		}
		if next.Name == start.Name {
			return []string{from.Name}
		}
		if !seen[next.Name] {
			seen[next.Name] = true
			if rest := s.ring(start, next, seen); rest != nil {
				return append([]string{from.Name}, rest...)
			}
		}
	}
	return nil
}

// compatible reports whether some set of labels meets both selectors.
func compatible(a, b labels.Selector) bool {
	first, okA := a.Requirements()
	second, okB := b.Requirements()
	all := slices.Concat(first, second)
	for _, r := range all {
		examples := []labels.Set{{}, {r.Key(): "another value"}}
		for _, other := range all {
			for _, value := range other.ValuesUnsorted() {
				examples = append(examples, labels.Set{r.Key(): value})
			}
		}
		if !slices.ContainsFunc(examples, func(example labels.Set) bool {
			return !slices.ContainsFunc(all, func(other labels.Requirement) bool {
				return other.Key() == r.Key() && !other.Matches(example)
			})
		}) {
			return false
		}
	}
	return okA && okB
}
