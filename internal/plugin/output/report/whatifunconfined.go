package report

import "tollgate.dev/tollgate/internal/core/admission"

func (p *outcomePage) unconfined(daemonSets []admission.Unconfined) {
	if len(daemonSets) == 0 {
		return
	}
	p.title("DaemonSets that are not confined yet", yellow)
	for _, u := range daemonSets[:p.shown(len(daemonSets))] {
		text, command := cutCommand(u.Advice())
		p.paragraph(indent(2), plain, u.String())
		if p.paragraph(bullet(4), plain, text); command != "" {
			p.commandLine(8, command)
		}
	}
	p.rest(len(daemonSets))
}
