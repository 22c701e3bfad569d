package report

import (
	"fmt"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/relocation"
	"tollgate.dev/tollgate/internal/plugin/query/status"
)

// maxStatusItems is how many stuck pods, and how many moves, are shown.
const maxStatusItems = 10

func (p *explainPage) relocationStates(relocations []status.Relocation) {
	if len(relocations) > 0 {
		p.blank()
		p.paragraph(span{}, bold, "Relocations: "+number(len(relocations)))
	}
	for _, r := range relocations {
		p.table(2, []row{readyRow(r.Resource)})
		if !r.Reported {
			continue
		}
		progress := fmt.Sprintf("%s moved, %s remaining, %s in flight, %s stuck",
			number(r.Moved), number(r.Remaining), number(r.InFlight), number(r.StuckCount))
		if r.Paused {
			progress = "paused: " + progress
		} else if r.Settled {
			progress = "settled: " + number(r.Moved) + " moved"
		}
		p.paragraph(indent(4), plain, progress)
		if len(r.EvictedFirst) > 0 {
			p.paragraph(indent(4), plain, "evicted first, with nothing to end by hand: "+p.firstNames(itemsOf(r.EvictedFirst, cluster.Ref.String)))
		}
		p.stuckPods(&r)
	}
}

// stuckPods shows the pods that go with their node only with --full.
func (p *explainPage) stuckPods(r *status.Relocation) {
	shown := 0
	for _, pod := range r.Stuck {
		remains := !relocation.GoesWithNode(pod.Type)
		if !p.full && (!remains || shown == maxStatusItems) {
			continue
		}
		if remains {
			shown++
		}
		p.stuckPod(pod)
	}
	if rest := r.StuckCount - shown; rest > 0 && p.full {
		p.paragraph(indent(4), faint, "and "+number(rest)+" more, which the controller does not list")
	} else if rest > 0 {
		p.paragraph(indent(4), faint, "and "+number(rest)+" more; see --full")
	}
}

func (p *explainPage) stuckPod(pod v1alpha1.StuckPod) {
	c := plain
	if relocation.NeedsAction(pod.Type) {
		c = yellow
	}
	p.paragraph(bullet(4), c, fmt.Sprintf("%s/%s stays on %s: %s", pod.Namespace, pod.Name, pod.Node, pod.Message))
	if pod.Fix != "" {
		p.paragraph(span{text: "      fix: "}, plain, pod.Fix)
	}
}

func (p *explainPage) moveStates(moves []status.Move) {
	if len(moves) == 0 {
		return
	}
	p.blank()
	p.paragraph(span{}, bold, "Moves in flight: "+number(len(moves)))
	p.paragraph(indent(2), plain,
		"The controller ends these while it runs. Before you undo one, pause its Relocation, or the pod moves again.")
	for i, m := range moves {
		if i == maxStatusItems && !p.full {
			p.paragraph(indent(2), faint, "and "+number(len(moves)-i)+" more; --full shows all")
			break
		}
		p.openMove(m.OpenMove, m.Abandoned)
	}
}

// openMoves is the part of what-if uninstall that says the same.
func (p *outcomePage) openMoves(moves []relocation.OpenMove) {
	if len(moves) == 0 {
		return
	}
	p.title("Moves that nobody would end; delete the Relocations and wait, or end them by hand", red)
	for _, m := range moves[:p.shown(len(moves))] {
		p.openMove(m, "")
	}
	p.rest(len(moves))
}

// openMove writes a move, and the commands that end it by hand.
func (p *page) openMove(m relocation.OpenMove, abandoned string) {
	head := fmt.Sprintf("Pod %s/%s on %s, of %s %s", m.Namespace, m.Name, m.Node, m.Workload.Kind, m.Workload.Name)
	if m.Relocation != "" {
		head += ", for Relocation " + m.Relocation
	}
	p.paragraph(indent(2), plain, head)
	if abandoned != "" {
		p.paragraph(bullet(4), red, "abandoned: "+abandoned)
	}
	step := func(text, command string) {
		p.paragraph(bullet(4), plain, text)
		p.text.WriteString(indent(8).text + printable(command) + "\n")
	}
	switch {
	case m.Replaced:
		step("its replacement is Ready; to finish the move:", m.Finish)
	case m.Finish != "":
		step("it has ended; to finish the move:", m.Finish)
	case m.Undo == "":
		p.paragraph(bullet(4), plain, "it cannot be given back safely; once its Deployment has all replicas Ready, ask again for the command "+
			"that finishes the move")
	}
	if m.Undo != "" && m.Finish != "" {
		step("or, to give it back to its ReplicaSet:", m.Undo)
	} else if m.Undo != "" {
		step("it is not known to be replaced yet; to give it back to its ReplicaSet:", m.Undo)
	}
}

func (p *explainPage) relocationOffer(offer *status.Offer) {
	if offer == nil {
		return
	}
	names := itemsOf(offer.Workloads, cluster.Ref.String)
	p.list(0, "Instead of replacing pods by hand", bold, []string{
		"A Relocation moves those of " + p.firstNames(names) + " off the nodes that their placement rules out, within their budgets. " +
			"It needs the chart value relocation.enabled, and acts on those namespaces until you delete it: " + offer.Command,
	})
}
