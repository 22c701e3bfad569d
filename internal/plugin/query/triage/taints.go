package triage

import (
	"fmt"
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/deadlock"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

func blameTaint(b batch, d *diagnosis.Diagnosis, at root) finding {
	culprit := at.reason.Taint
	if at.standing == outOfUse {
		r := explain(b, "Do not tolerate it. Move it to the pool's startupTaints")
		if at.AutoscalingGroup != "" {
			r = explain(b, "Do not tolerate it. Take it out of the node group")
		} else if at.Pool == nil {
			r = look("Do not tolerate it. Mend or replace the node", "describe", "node/"+at.Nodes.First())
		}
		return foundOn(schedule.ReasonTaint, culprit.Key, place(at.NodeGroup), func(places []string) string {
			if at.reason.About.Class == taint.Startup {
				return fmt.Sprintf("the startup taint %s stays on %s", culprit.Key, someOf(places))
			}
			return fmt.Sprintf("%s on %s: %s", culprit.Key, someOf(places), at.reason.About.Meaning)
		}, r)
	}
	r := explain(b, "A toleration alone would not give it a place")
	others := slices.DeleteFunc(slices.Clone(at.Reasons), func(r schedule.Reason) bool { return r.Type == schedule.ReasonTaint })
	switch {
	case d.Fix != nil && d.NearestMiss == at.NodeGroup:
		r = tolerate(b, d.Fix)
	case len(others) > 0:
		r.advice = "A toleration would still leave \"" + others[0].Message + "\""
	case len(d.Objections) > 0:
		r.advice = strings.TrimSuffix(d.Objections[0], ".")
	}
	return foundOn(schedule.ReasonTaint, culprit.ToString(), place(at.NodeGroup),
		func(places []string) string {
			return "untolerated taint " + culprit.ToString() + " on " + someOf(places)
		}, r)
}

// tolerate turns a fix that was tried into commands.
func tolerate(b batch, fix *diagnosis.Fix) remedy {
	const advice = "If it belongs there, tolerate the taint"
	var r remedy
	switch patch := fix.Patch; {
	case patch.TopologySpreadConstraints != nil:
		return explain(b, "It needs a toleration, and a spread that leaves out tainted nodes")
	case fix.Policy != nil:
		r = remedy{
			advice:   "Its cloud undoes changes to it, so let Tollgate's controller add the toleration",
			commands: []string{disruption.ShellLine("printf", "%s", encode(fix.Policy)) + " | " + kubectl("create", "-f", "-")},
			mends:    true,
		}
	case isPatchable(b.Workload):
		r = withRollout(b, advice, tolerateInTemplate(b.Workload, patch.Tolerations))
		if b.Kind == cluster.KindCronJob {
			r.commands = append(r.commands, toleratePods(b.pods, patch.Tolerations)...)
		}
	case len(b.pods) > 0:
		r = remedy{advice: advice, commands: toleratePods(b.pods, patch.Tolerations), mends: true}
		if b.Kind != cluster.KindPod {
			r.warning = "Later pods need the toleration in their template too."
		}
	default:
		return explain(b, advice)
	}
	if fix.Patch.OpensControlPlane() {
		r.warning = strings.TrimSpace("The pod then runs beside the control plane. " + r.warning)
	}
	return r
}

func blameCordon(b batch, at root) finding {
	r := explain(b, "Add a node. Uncordoning alone would not give it a place")
	if len(at.Reasons) == 1 {
		r = remedy{
			advice: "Add a node, or uncordon one", warning: "Make sure that the work on the node is over.",
			commands: []string{kubectl("uncordon", "node/"+at.Nodes.First())}, mends: true,
		}
	}
	return found(schedule.ReasonCordon, at.Label, "the only room is behind a cordon, on "+place(at.NodeGroup), r)
}

func (t *triage) blameGate(b batch, at root) finding {
	name := at.reason.Gate
	if at.Pool != nil {
		return found(schedule.ReasonGate, name+"/"+at.NodePool,
			fmt.Sprintf("NodePool %s lists the taint of NodeGate %s under taints, so it adds no node", at.NodePool, name),
			explain(b, "Move it to startupTaints"))
	}
	node := t.State.Node(at.Nodes.First())
	g := t.Gates[slices.IndexFunc(t.Gates, func(g *gate.Gate) bool { return g.Name == name })]
	message := fmt.Sprintf("NodeGate %s holds %s", name, place(at.NodeGroup))
	if at.reason.Stuck {
		message += " past its timeout"
	}
	if failures := g.Check(node.Node, node.Pods, t.Now).Failures(); len(failures) > 0 {
		message += ": " + failures[0]
	}
	return found(schedule.ReasonGate, name, message, look("Mend what the gate waits for", "tollgate", "explain", "node/"+node.Name))
}

func blameDeadlock(d *deadlock.Deadlock) finding {
	w := d.Remover()
	places := slices.Clone(d.Nodes)
	for _, pool := range d.NodePools {
		places = append(places, "NodePool "+pool)
	}
	b := batch{subject: &subject{Workload: w}}
	for _, pod := range w.Pods {
		if diagnosis.IsPending(pod) {
			b.pods = append(b.pods, pod)
		} else if diagnosis.IsRunning(pod) {
			b.running++
		}
	}
	r := tolerate(b, &diagnosis.Fix{Patch: diagnosis.Patch{Tolerations: d.Tolerations}})
	r.advice = "Let " + w.Name + " tolerate " + d.Tolerations[0].Key
	return found(Deadlock, w.String()+" "+d.Steps[0].Obstacle.ToString(), fmt.Sprintf("deadlock on %s: %s", someOf(places), d), r)
}
