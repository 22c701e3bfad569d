package schedule

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// Sample is a node that answers for others.
type Sample struct {
	Node *Node
	// For holds the nodes that get the same Fit and KubeletRefusal, but for the amounts that are Free. It is empty for a
	// sample that only shows the most that some other sample's nodes have free.
	For NodeSet
}

// Samples returns a few nodes, in order of name, that answer for all. It starts from the classes of nodes that are alike
// for every pod, and splits them wherever one of this pod's filters could tell two nodes apart. A caller that knows of
// more differences gives the sets that have them.
func (c *Check) Samples(differences ...NodeSet) []Sample {
	s := c.state
	parts := partition(slices.Clone(s.index().classes))
	parts.split(differences...)
	c.splitByLabels(&parts)
	c.splitByNeighbours(&parts)
	c.splitByPorts(&parts)
	shortages := c.splitByRoom(&parts)
	for _, node := range c.exceptions() {
		parts.split(s.SetOf(node))
	}

	samples := make([]Sample, 0, len(parts))
	for _, part := range parts {
		first := s.nodes[part.first()]
		if c.NeedsExtension() && passes(c.filters[:len(c.filters)-1], first) {
			// Upstream's scheduler may tell any two nodes apart.
			for position := range part.positions() {
				samples = append(samples, Sample{s.nodes[position], s.SetOf(s.nodes[position])})
			}
			continue
		}
		samples = append(samples, Sample{first, part})
		for i, short := range shortages {
			if short.has(first.position) {
				if roomiest := s.roomiest(part, c.requests[i].name); roomiest != first {
					samples = append(samples, Sample{Node: roomiest})
				}
			}
		}
	}
	slices.SortFunc(samples, func(a, b Sample) int { return a.Node.position - b.Node.position })
	return samples
}

// partition has each node in one part, and no part that is empty.
type partition []NodeSet

// split divides each part that lies across the edge of one of the sets.
func (p *partition) split(sets ...NodeSet) {
	for _, set := range sets {
		for i, part := range *p {
			if inside := part.Intersect(set); !inside.Empty() && !part.Within(set) {
				(*p)[i] = inside
				*p = append(*p, part.without(set))
			}
		}
	}
}

// exceptions returns the nodes that are like no other: the one that the pod names, and those where pods come or go.
func (c *Check) exceptions() []*Node {
	nodes := slices.AppendSeq(slices.Clip(c.state.index().nominating), maps.Keys(c.replacedOn))
	if node := c.state.Node(c.Template.NodeName); node != nil {
		nodes = append(nodes, node)
	}
	return nodes
}

// splitByLabels follows the filters selector, nodeAffinity and volumes. A reason names each requirement that is not met.
func (c *Check) splitByLabels(parts *partition) {
	s := c.state
	for key, value := range c.Template.NodeSelector {
		parts.split(s.inDomains(key, value))
	}
	var terms []corev1.NodeSelectorTerm
	if required := requiredTerms(c.Template); required != nil {
		terms = append(terms, required.NodeSelectorTerms...)
	}
	for _, volume := range c.storage.bound {
		terms = append(terms, volume.terms...)
	}
	for _, term := range terms {
		for _, r := range term.MatchExpressions {
			switch r.Operator {
			case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
				parts.split(s.inDomains(r.Key, r.Values...))
			case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
				parts.split(s.withKey(r.Key))
			default:
				fails := func(value string) bool { return !meets(map[string]string{r.Key: value}, r) }
				parts.split(s.inDomains(r.Key, slices.DeleteFunc(slices.Collect(maps.Keys(s.domains(r.Key))), fails)...))
			}
		}
		for _, r := range term.MatchFields {
			for _, name := range r.Values {
				if node := s.Node(name); node != nil {
					parts.split(s.SetOf(node))
				}
			}
		}
	}
}

// splitByNeighbours follows podAffinity, podAntiAffinity and topologySpread.
func (c *Check) splitByNeighbours(parts *partition) {
	s, n := c.state, &c.neighbours
	for _, term := range n.affinity {
		parts.split(s.withKey(term.TopologyKey), s.inDomains(term.TopologyKey, valuesIn(n.joinable, term.TopologyKey)...))
	}
	for i, term := range n.antiAffinity {
		parts.split(s.inDomains(term.TopologyKey, slices.Collect(maps.Keys(n.occupied[i]))...))
	}
	for _, key := range n.existingKeys {
		byWorkload := map[cluster.Ref][]string{}
		for at, who := range n.existingAntiAffinity {
			if at.key == key {
				byWorkload[who] = append(byWorkload[who], at.value)
			}
		}
		for _, values := range byWorkload {
			parts.split(s.inDomains(key, values...))
		}
	}
	for i := range c.spreads {
		spread := &c.spreads[i]
		parts.split(s.withKey(spread.TopologyKey), s.inDomains(spread.TopologyKey, spread.over(spread.most)...))
	}
}

// splitByPorts follows hostPorts.
func (c *Check) splitByPorts(parts *partition) {
	for _, want := range c.Template.HostPorts {
		taken := c.state.SetOf()
		for pod, node := range c.state.byHostPort[want.HostPort] {
			if slices.ContainsFunc(pod.Template.HostPorts, func(used corev1.ContainerPort) bool { return portsConflict(want, used) }) {
				taken.add(node.position)
			}
		}
		parts.split(taken)
	}
}

// splitByRoom follows hasRoom. It returns the nodes that are short of each of the requests.
func (c *Check) splitByRoom(parts *partition) []NodeSet {
	s := c.state
	if full := s.shortOf(request{podSlots, 1}); !full.Empty() {
		for _, sameLimit := range s.index().byPodLimit {
			parts.split(full.Intersect(sameLimit))
		}
	}
	shortages := make([]NodeSet, len(c.requests))
	for i, r := range c.requests {
		shortages[i] = s.shortOf(r)
		parts.split(shortages[i], shortages[i].Intersect(s.room(r.name).none))
	}
	return shortages
}
