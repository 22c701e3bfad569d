package schedule

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// Candidate is a pod that needs a node.
type Candidate struct {
	// Kind is that of its workload. It matters only to scores, and may be empty.
	Kind      string
	Namespace string
	// Template is the pod after admission.
	Template *cluster.Template
	// Daemon is set for a DaemonSet: its template, by which the controller picks nodes before any pod
	// exists and so before any webhook runs.
	Daemon *cluster.Template
	// Replaces holds the pods that would make way for this one. A Pending pod replaces itself, so that the room
	// that is kept for it on its nominated node is its own.
	Replaces []*cluster.Pod
}

// Fit is the verdict for one node, with its evidence.
type Fit struct {
	Verdict Verdict
	Reasons []Reason
	// EvictAfterSeconds is set when the pod could land there, but not stay.
	EvictAfterSeconds *int64
	// Doubts say what a Provisionable verdict rests on that only the cloud could tell. PoolGaps words them.
	Doubts []string
}

// Check is a candidate, prepared for asking about many nodes. It holds until the state changes; for a
// pod that IsSolitary, it holds as long as no pod with anti-affinity comes or goes.
type Check struct {
	Candidate
	state        *State
	selectorKeys []string
	affinity     *nodeaffinity.LazyErrorNodeSelector
	requests     []request
	replaced     map[*cluster.Pod]bool
	replacedOn   map[*Node][]*cluster.Pod

	// tolerated remembers the answer for each Node.taintSet, since a pool's nodes share their taints.
	tolerated []answer
	// byKey holds the tolerations by key, when wildcards have made them many.
	byKey map[string][]corev1.Toleration

	neighbours neighbours
	spreads    []spread
	storage    storage
	devices    devices
	// filters are in the order in which reasons are given.
	filters []func(*Node, *evidence) bool
}

// Check prepares a candidate.
func (s *State) Check(candidate Candidate) *Check {
	t := candidate.Template
	c := &Check{Candidate: candidate, state: s, selectorKeys: slices.Sorted(maps.Keys(t.NodeSelector)), requests: requestsOf(t)}
	if terms := requiredTerms(t); terms != nil {
		c.affinity = nodeaffinity.NewLazyErrorNodeSelector(terms)
	}
	for _, pod := range candidate.Replaces {
		if node := s.NodeOf(pod); node != nil {
			if c.replaced == nil {
				c.replaced, c.replacedOn = map[*cluster.Pod]bool{}, map[*Node][]*cluster.Pod{}
			}
			c.replaced[pod], c.replacedOn[node] = true, append(c.replacedOn[node], pod)
		}
	}
	// Samples must know of each filter, or one node answers for others that the filter tells apart.
	c.filters = []func(*Node, *evidence) bool{c.cordon, c.taints, c.selector, c.nodeAffinity, c.resources, c.hostPorts, c.features}
	if t.PodGroup != "" {
		c.filters = append(c.filters, c.podGroup)
	}
	c.storage, c.devices = c.findStorage(), c.findDevices()
	if t.NodeName == "" {
		// The kubelet, which alone judges a pod that names its node, has no such rules.
		c.neighbours, c.spreads = c.findNeighbours(), c.countSpreads()
		c.filters = append(c.filters, c.podAffinity, c.podAntiAffinity, c.topologySpread)
	}
	c.filters = append(c.filters, c.volumes)
	if c.NeedsExtension() {
		c.filters = append(c.filters, c.extension)
	}
	return c
}

// extended reports whether the state's extension can be asked about this pod.
func (c *Check) extended() bool { return c.state.extension != nil && !c.pinned() }

// NeedsExtension reports whether the pod has volumes or devices that the state's extension judges.
func (c *Check) NeedsExtension() bool { return c.storage.needsExtension || c.devices.needsExtension }

func (c *Check) extension(node *Node, why *evidence) bool {
	if why != nil && len(why.reasons) > 0 {
		// Upstream stops at its first objection, which would only repeat one of these.
		return false
	}
	reasons := c.state.extension(c, node)
	if why != nil {
		why.reasons = reasons
	}
	return len(reasons) == 0
}

// DependsOnOtherNodes reports whether pods on one node can keep the candidate off another.
func (c *Check) DependsOnOtherNodes() bool {
	n := &c.neighbours
	return len(n.affinity)+len(n.antiAffinity)+len(n.existingAntiAffinity)+len(c.spreads) > 0
}

// ReplacedOn returns the pods on a node that make way for the candidate.
func (c *Check) ReplacedOn(node *Node) []*cluster.Pod { return c.replacedOn[node] }

// Replaced reports whether a bound pod makes way for the candidate.
func (c *Check) Replaced(pod *cluster.Pod) bool { return c.replaced[pod] }

// IsSolitary reports whether a pod's own rules speak only of nodes, and not of the pods on other nodes.
func IsSolitary(t *cluster.Template) bool {
	return len(affinityTerms(t)) == 0 && len(antiAffinityTerms(t)) == 0 && len(t.Volumes) == 0 && len(t.ResourceClaims) == 0 &&
		!slices.ContainsFunc(t.TopologySpread, isHard)
}

// Fit judges one node.
func (c *Check) Fit(node *Node) Fit {
	if name := c.Template.NodeName; name != "" && name != node.Name {
		return Fit{Verdict: Blocked, Reasons: []Reason{{Type: ReasonNodeName, Message: "the pod names node " + name}}}
	}
	var why evidence
	for _, filter := range c.filters {
		filter(node, &why)
	}
	if len(why.reasons) > 0 {
		return Fit{Verdict: Blocked, Reasons: why.reasons}
	}
	fit := Fit{Verdict: Fits, EvictAfterSeconds: c.evictAfter(node.Spec.Taints)}
	if c.Daemon == nil && !c.pinned() && !c.tolerates(node.Spec.Taints, &why, corev1.TaintEffectPreferNoSchedule) {
		fit.Verdict, fit.Reasons = Avoided, why.reasons
	}
	return fit
}

// Feasible reports whether Fit would find the node not Blocked, without gathering the reasons.
func (c *Check) Feasible(node *Node) bool {
	// These are the cheapest tests, and the likeliest to fail.
	if name := c.Template.NodeName; (name != "" && name != node.Name) || !c.Tolerates(node) || !c.resources(node, nil) {
		return false
	}
	return passes(c.filters, node)
}

func passes(filters []func(*Node, *evidence) bool, node *Node) bool {
	for _, filter := range filters {
		if !filter(node, nil) {
			return false
		}
	}
	return true
}

// Shortlist returns some nodes, in order of name, among which are all that the pod Selects.
func (c *Check) Shortlist() []*Node {
	nodes := c.state.nodes
	for key, value := range c.Template.NodeSelector {
		if labelled := c.state.domains(key)[value]; len(labelled) < len(nodes) {
			nodes = labelled
		}
	}
	return nodes
}

// Selects reports whether the pod asks for the node: by name, selector and node affinity.
func (c *Check) Selects(node *Node) bool {
	name := c.Template.NodeName
	return (name == "" || name == node.Name) && c.selector(node, nil) && c.nodeAffinity(node, nil)
}

// Eligible reports whether the node is one for this pod, whatever runs there now. A DaemonSet makes a
// pod for each such node.
func (c *Check) Eligible(node *Node) bool {
	return c.cordon(node, nil) && c.taints(node, nil) && c.Selects(node)
}

func (c *Check) evictAfter(taints []corev1.Taint) *int64 {
	if eviction, evicted := c.state.rules.Eviction(taints, c.Template.Tolerations); evicted {
		return &eviction.AfterSeconds
	}
	return nil
}

// pinned reports whether only the kubelet judges the pod.
func (c *Check) pinned() bool { return c.Template.NodeName != "" && c.Daemon == nil }

func requiredTerms(t *cluster.Template) *corev1.NodeSelector {
	if t.NodeAffinity == nil {
		return nil
	}
	return t.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}
