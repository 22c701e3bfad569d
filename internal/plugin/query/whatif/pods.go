package whatif

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// lastSuccessor returns the pod that stands in another's place in the end, which may be itself or have gone.
func lastSuccessor(p *engine.Pod) *engine.Pod {
	for p.Successor != nil {
		p = p.Successor
	}
	return p
}

func placeOf(p *engine.Pod) Replacement {
	switch {
	case !p.Active():
		return None
	case p.Host != nil:
		return Placed
	case p.Pool != nil:
		return Provisionable
	default:
		return Pending
	}
}

func byWorkload(a, b Pod) int {
	return cmp.Or(a.Workload.Compare(b.Workload), cmp.Compare(a.Name, b.Name))
}

// reportPods says what became of the pods that were lost, and of those that started.
func (r *run) reportPods() {
	o := &r.outcome
	slices.SortStableFunc(r.losses, func(a, b *loss) int {
		return cmp.Or(cmp.Compare(a.AfterSeconds, b.AfterSeconds), byWorkload(a.Pod, b.Pod))
	})
	for _, l := range r.losses {
		if l.Successor = r.successorOf(l.pod); l.preemptor == nil {
			o.Evicted = append(o.Evicted, l.Eviction)
		} else {
			o.Preempted = append(o.Preempted, Preemption{l.Eviction, l.preemptor.Workload.Ref})
		}
	}
	for _, p := range r.terminated {
		if !p.Gone {
			message := "it stays Terminating until " + p.Hold().Until()
			w := p.Workload
			blocks := r.outdated[p] && w.Replacement.AfterTermination || w.RolledOut && w.Update.Strategy == cluster.Recreate
			o.Stuck = append(o.Stuck, Stuck{Pod: podOf(p), Type: StuckTerminating, Message: message, Harm: r.lost[p] || blocks})
		}
	}
	slices.SortFunc(o.Stuck, func(a, b Stuck) int { return byWorkload(a.Pod, b.Pod) })
	slices.SortFunc(o.Protected, byWorkload)
	slices.SortFunc(o.Scheduled, byWorkload)
	slices.SortFunc(o.UnderWay, func(a, b Countdown) int { return byWorkload(a.Pod, b.Pod) })
	r.findLoops()
}

func (r *run) successorOf(p *engine.Pod) (s Successor) {
	w, last := p.Workload, lastSuccessor(p)
	if s.Replacement = placeOf(last); s.Replacement == None {
		s.WhyNone = r.whyNone(last)
		return s
	}
	s.ReplacementNode = last.Node
	s.ReplacementPool, s.ReplacementGroup = last.Pool.Names()
	if p.Owner.Kind == cluster.KindJob {
		r.note(gap.Unmodelled("%s: an evicted pod may count against backoffLimit, and a failed Job makes no replacement", w))
	}
	if w.Inferred {
		r.note(gap.Missing("%s was not read, so its replacements are taken to be like its pods", w))
	}
	return s
}

func (r *run) whyNone(p *engine.Pod) string {
	switch w := p.Workload; {
	case w.Kind == cluster.KindPod:
		return ""
	case r.model.JobFailed(p):
		return "the Job passes its backoffLimit, and fails"
	case !p.Gone && w.Replacement.AfterTermination:
		return "its " + w.Kind + " waits until the old pod has gone"
	case w.Refused > 0:
		return "the API server would refuse a new pod: " + w.Refusal
	case w.WaitsFor() != nil:
		return "its StatefulSet makes pods in order, and waits for " + w.WaitsFor().Name
	case w.Role() == cluster.Daemon:
		return "a DaemonSet's pod belongs to its node"
	default:
		return "its " + w.Kind + " wants no more pods now"
	}
}

// findLoops names the workloads whose new pods land where they cannot stay.
func (r *run) findLoops() {
	looping := map[*engine.Workload]bool{}
	for _, p := range r.started {
		switch w := p.Workload; {
		case looping[w] || !p.Active():
			continue
		case p.RejectedOn != nil && w.Kind == cluster.KindPod:
			r.note(gap.Unmodelled("%s would be sent to %s, where %s", w, p.RejectedOn.Name, p.Rejection))
			continue
		case p.RejectedOn != nil:
			looping[w], r.outcome.Loops = true, append(r.outcome.Loops, Loop{Ref: w.Ref, Node: p.RejectedOn.Name, Cause: p.Rejection})
			continue
		case w.Kind == cluster.KindPod:
			continue
		}
		var where string
		var taints []corev1.Taint
		// No scheduler holds back a pod that names its node.
		if node := r.model.State.Node(cmp.Or(p.Node, p.Template.NodeName)); node != nil {
			where, taints = node.Name, node.Spec.Taints
		} else if pool := p.Pool; pool != nil {
			where, taints = pool.Name, pool.Taints
		}
		if eviction, evicted := r.Settings.Eviction(taints, p.Template.Tolerations); evicted {
			looping[p.Workload] = true
			loop := Loop{p.Workload.Ref, where, eviction.AfterSeconds, r.describeTaint(eviction, p.Template.Tolerations)}
			r.outcome.Loops = append(r.outcome.Loops, loop)
		}
	}
}

// rolloutOf counts a workload's new pods, other than replacements, and reports whether it has any.
func (r *run) rolloutOf(source *cluster.Workload) (Rollout, bool) {
	w := r.model.Workload(source.Ref)
	rollout := Rollout{Reach: Reach{Ref: w.Ref}, Stopped: r.stopped[w.Ref]}
	refused := w.Refused - w.RefusedBefore
	for _, p := range w.Unreplaced() {
		// An evicted pod's own entry says that it is not replaced.
		if r.lost[p] || p.Made {
			refused--
		}
	}
	if refused > 0 {
		rollout.Pending, rollout.Refusal = refused, w.Refusal
	}
	for _, p := range r.created[w.Ref] {
		switch last := lastSuccessor(p); placeOf(last) {
		case Placed:
			rollout.Placed, rollout.Nodes = rollout.Placed+1, append(rollout.Nodes, last.Node)
		case Provisionable:
			rollout.Provisionable++
		case Pending:
			rollout.Pending++
		}
	}
	rollout.Nodes = slices.Compact(slices.Sorted(slices.Values(rollout.Nodes)))
	if w.RolledOut {
		ran := slices.ContainsFunc(w.Pods, isRunning)
		runs := slices.ContainsFunc(w.ActivePods(), func(p *engine.Pod) bool { return p.Node != "" })
		rollout.Strategy, rollout.Outage = w.Update.Strategy, ran && !runs && rollout.Pending > 0 && rollout.Provisionable == 0
	}
	return rollout, rollout.Placed+rollout.Provisionable+rollout.Pending > 0
}

func isRunning(pod *cluster.Pod) bool { return pod.Node != "" && pod.Active() }
