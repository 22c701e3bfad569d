package schedule

import "slices"

// SpreadBlocksAll reports whether some spread leaves the pod only domains in which it tolerates no node, as when a zone has failed.
// No node is feasible then, and finding that out takes far less than asking each.
func (c *Check) SpreadBlocksAll() bool {
	if c.Daemon != nil {
		return false
	}
	return slices.ContainsFunc(c.spreads, func(s spread) bool {
		for value, nodes := range c.state.domains(s.TopologyKey) {
			if s.counts[value] <= s.most && slices.ContainsFunc(nodes, c.Tolerates) {
				return false
			}
		}
		return true
	})
}
