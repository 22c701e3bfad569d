package lint

import (
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// verdict says whether one pod of a workload has a place. The zero value says that it has, or needs none.
type verdict struct {
	// message is the finding, and about what a baseline knows it by.
	message, about string
	// pending is set when the finding is about a pod that exists.
	pending bool
	gaps    gap.List
	// undecided is why there is no answer.
	undecided string
}

func nowhereToGo(p *pass, w *workload) {
	switch v := p.verdictOn(w); {
	case v.undecided != "":
		p.unchecked(w.subject, v.undecided)
	case v.message != "":
		p.notChecked(v.gaps...)
		f := p.report(w.subject, w.root+"spec", "%s", v.message)
		f.About, f.ofState = []string{v.about}, v.pending
	}
}

// verdictOn keeps the latest answer, since two rules ask.
func (p *pass) verdictOn(w *workload) verdict {
	if p.judged != w {
		p.judged, p.verdict = w, p.judgePlace(w)
	}
	return p.verdict
}

func (p *pass) judgePlace(w *workload) verdict {
	// A stored pod that has a node never needs another.
	if w.check == nil || w.Stored && w.Pods[0].Node != "" {
		return verdict{}
	}
	refusal := p.nodes.quotas.Refusal(w.Namespace, w.check.Template, w.Pods...)
	if w.WantsNoPods() {
		refusal = p.nodes.quotas.Unstated(w.Namespace, w.check.Template)
	}
	if refusal != "" && !w.Stored {
		return verdict{message: refusal, about: "quota"}
	}
	pods := "its pods"
	switch {
	case p.hasPlace(w):
		member, found := admission.StrandedMember(p.Snapshot, p.nodes.state, w.Workload, &w.preview)
		if !found {
			return p.judgePendingPod(w)
		}
		pods = "pod " + member.Name + " with its claims"
	case p.judge.IsSpareForWindows(w.Workload), p.isIdle(w), p.isOnFargate(w), p.waitsForGate(w):
		return verdict{}
	}
	switch {
	case len(p.evictingOnNamedNode(w)) > 0:
		// The rules eviction-loop and evicted-pod report this.
		return verdict{}
	case p.waitsForPartners(w, func() *diagnosis.Question { return p.judge.NextPod(w.Workload) }):
		return verdict{}
	case !p.Snapshot.KnowsNodes() && !p.namesKnownPool(w):
		return verdict{undecided: "no pool that was read would take the pods, and no nodes were read; add nodes with -f, or use --live"}
	}
	if why := p.mayGetNode(w); why != "" {
		return verdict{undecided: why}
	}
	gaps := slices.Concat(w.check.NotChecked(), w.check.Preemption())
	if w.Role() == cluster.Ordinary && p.hasUnknownGroups() {
		gaps = append(gaps, gap.Unmodelled("nodes that cluster-autoscaler could add to a node group at zero"))
	}
	message := "no node would take " + pods + p.nearestMiss(p.judge.NextPod(w.Workload)) + "; to see why: " + w.explainCommand()
	return verdict{message: message, about: "template", gaps: gaps}
}

const nearestMissIntro = "; nearest miss: "

// nearestMiss gives the objections of the nodes that come closest. It is "" if they would take the pod.
func (p *pass) nearestMiss(q *diagnosis.Question) string {
	groups := p.judge.Groups(q)
	if len(groups) == 0 || groups[0].Verdict != schedule.Blocked {
		return ""
	}
	var messages []string
	for _, reason := range groups[0].Reasons {
		messages = append(messages, reason.Message)
	}
	return nearestMissIntro + strings.Join(messages, ", and ")
}

func (w *workload) explainCommand() string {
	return disruption.ShellLine("kubectl", "tollgate", "explain", "-n", w.Namespace, strings.ToLower(w.Kind)+"/"+w.Name)
}

// judgePendingPod looks at a pod that exists, which may lack a place although the template has one: it is a
// replica too many, or older than the template.
func (p *pass) judgePendingPod(w *workload) verdict {
	i := slices.IndexFunc(w.Pods, func(pod *cluster.Pod) bool {
		return pod.Stored && pod.Node == "" && pod.Nominated == "" && !pod.Terminating && !pod.Finished()
	})
	if i < 0 || w.Role() != cluster.Ordinary || p.isOnFargate(w) {
		return verdict{}
	}
	pod := w.Pods[i]
	check := p.nodes.state.Check(schedule.Candidate{Namespace: w.Namespace, Template: pod.Template})
	own := &workload{Workload: &cluster.Workload{Ref: w.Ref}, check: check}
	if p.hasPlace(own) || p.waitsForGate(own) ||
		p.waitsForPartners(own, func() *diagnosis.Question { return p.judge.ExistingPod(w.Workload, pod) }) {
		return verdict{}
	}
	command := disruption.ShellLine("kubectl", "tollgate", "triage", "-n", w.Namespace)
	miss := p.nearestMiss(p.judge.ExistingPod(w.Workload, pod))
	message := "no node would take its Pending pod " + pod.Name + miss + "; to see why: " + command
	return verdict{message: message, about: "Pending pod", pending: true}
}

func (p *pass) hasPlace(w *workload) bool {
	// In a full cluster the likeliest room is that which its own pods take.
	for _, pod := range w.Pods {
		if node := p.nodes.state.NodeOf(pod); node != nil && w.check.Feasible(node) {
			return true
		}
	}
	runs := func(node *schedule.Node) bool {
		if !w.check.Feasible(node) {
			return false
		}
		_, refused := schedule.KubeletRefusal(node.Node, w.check.Template, p.Settings.Rules)
		return !refused
	}
	if slices.ContainsFunc(w.check.Shortlist(), runs) {
		return true
	}
	surest := w.check.SurestPool()
	if w.Role() == cluster.Ordinary {
		for _, doubt := range schedule.DoubtGaps(surest) {
			p.notChecked(doubt.About(w.Ref))
		}
	}
	return surest.Pool != nil || w.check.UsesDefaultScheduler() && p.judge.Scheduler.Preempt(w.check) != nil
}

// waitsForPartners asks only for a pod with affinity, since the question takes a preview.
func (p *pass) waitsForPartners(w *workload, ask func() *diagnosis.Question) bool {
	return w.check.Template.PodAffinity != nil && p.judge.WaitsForPartners(ask())
}

// namesKnownPool reports whether the pod selects a pool that was read, so that no other node could take it.
func (p *pass) namesKnownPool(w *workload) bool {
	return slices.ContainsFunc(p.Snapshot.Pools(), func(pool *cluster.NodePool) bool {
		key, value := pool.Label()
		return key != "" && w.check.Template.NodeSelector[key] == value
	})
}

// isOnFargate reports whether EKS gives the workload's pods a node each. Its webhook changes the pods, and not the template.
func (p *pass) isOnFargate(w *workload) bool {
	return slices.ContainsFunc(w.Pods, func(pod *cluster.Pod) bool { return pod.Template.SchedulerName == "fargate-scheduler" })
}

// mayGetNode says who might add a node for a pod that no node or pool has room for, or returns "".
func (p *pass) mayGetNode(w *workload) string {
	if w.Role() != cluster.Ordinary || w.check.Template.NodeName != "" {
		return ""
	}
	for _, source := range p.Snapshot.NodeSources {
		if source.MayServe(w.Namespace, w.check.Template) {
			return source.Name + " may give the pods a place, by rules that are not followed"
		}
	}
	// A Fargate node is as large as its pod needs.
	fargate := p.nodes.fargate
	inNamespace := func(node *schedule.Node) bool {
		return slices.ContainsFunc(node.Pods, func(pod *cluster.Pod) bool { return pod.Namespace == w.Namespace })
	}
	if slices.ContainsFunc(fargate, w.check.Selects) &&
		(len(fargate) == len(p.Snapshot.Nodes) || slices.ContainsFunc(fargate, inNamespace)) {
		return "only a Fargate profile could give the pods a place, and profiles cannot be read"
	}
	wouldDoIfEmpty := func(node *schedule.Node) bool {
		for name, amount := range w.check.Template.Requests {
			if amount.Cmp(node.Status.Allocatable[name]) > 0 {
				return false
			}
		}
		return w.check.Eligible(node) && !slices.ContainsFunc(w.check.Fit(node).Reasons, func(r schedule.Reason) bool {
			return r.Type == schedule.ReasonVolume || r.Type == schedule.ReasonPodAffinity
		})
	}
	if p.hasUnknownGroups() && slices.ContainsFunc(w.check.Shortlist(), wouldDoIfEmpty) {
		return "the nodes lack room, and it is not known how many cluster-autoscaler may add"
	}
	return ""
}

// hasUnknownGroups reports whether cluster-autoscaler may grow node groups that the snapshot does not describe.
func (p *pass) hasUnknownGroups() bool {
	s := p.Snapshot
	return len(s.UnknownGroups) > 0 || len(s.NodeGroups)+len(s.GroupStatuses) == 0 && p.hasAutoscaler()
}
