package report

import (
	"tollgate.dev/tollgate/internal/core/policy"
)

// failClosed is the part of what-if uninstall about the admission policies that outlive the controller.
func (p *outcomePage) failClosed(all []policy.Blocking) {
	if len(all) == 0 {
		return
	}
	p.title("Refuse pods once the controller is gone; take failClosed out of them first", red)
	for _, b := range all[:p.shown(len(all))] {
		p.paragraph(indent(2), plain, "PlacementPolicy "+b.Policy)
		if len(b.Workloads) == 0 {
			p.paragraph(bullet(4), plain, "would refuse a matching pod that lacks its placement; no workload that was read makes one")
		}
		for _, w := range b.Workloads[:p.shown(len(b.Workloads))] {
			p.paragraph(bullet(4), plain, "would refuse the next pod of "+w.String())
		}
		p.rest(len(b.Workloads))
	}
	p.rest(len(all))
}
