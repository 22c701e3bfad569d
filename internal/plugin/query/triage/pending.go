package triage

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// examinePending records the pods that exist and have no node, and returns those that only wait for the scheduler.
func (t *triage) examinePending(s *subject, pods []*cluster.Pod) (unplaced []*cluster.Pod) {
	type class struct {
		diagnosis *diagnosis.Diagnosis
		// The rest is all that judgePending asks of a pod.
		unschedulable, fresh, young, noticed, old bool
	}
	var classes []class
	members := map[class][]*cluster.Pod{}
	for _, pod := range pods {
		c := class{
			t.PendingPod(s.Workload, pod), isUnschedulable(pod),
			t.isRecent(pod.Created, reactionTime), t.isRecent(pod.Created, provisioningTime),
			t.isPast(pod.Created, reactionTime), t.isPast(pod.Created, startupTime),
		}
		if members[c] == nil {
			classes = append(classes, c)
		}
		members[c] = append(members[c], pod)
	}
	for _, c := range classes {
		b := batch{subject: s, pods: members[c]}
		t.note(c.diagnosis.NotChecked...)
		f := t.judgePending(b, c.diagnosis)
		if f.wait == ForScheduling && !c.fresh {
			unplaced = append(unplaced, b.pods...)
			continue
		}
		if f.wait == ForProvisioning && c.diagnosis.HasPlace() && len(classes) == 1 {
			if b = t.withoutExcess(b); b.size() == 0 {
				continue
			}
		}
		if f.reported = schedulerReport(b.pods[0], f.reasons); f.reported != nil && f.contradicts {
			f.reported.Disagrees = true
		}
		t.record(b, f)
	}
	return unplaced
}

func isUnschedulable(pod *cluster.Pod) bool {
	return pod.Unscheduled != nil && pod.Unscheduled.Reason != corev1.PodReasonSchedulingGated
}

func (t *triage) judgePending(b batch, d *diagnosis.Diagnosis) finding {
	pod, q := b.pods[0], d.Question
	fresh := t.isRecent(pod.Created, reactionTime)
	switch {
	case fresh && !isUnschedulable(pod):
		return waits(ForScheduling)
	case len(q.Holds) > 0:
		return t.blameHold(b, d)
	case !q.Check.UsesDefaultScheduler() && (!isUnschedulable(pod) || !d.Stranded()):
		return t.blameOtherScheduler(b)
	case t.State.Node(pod.Nominated) != nil:
		return t.blameVictims(t.State.Node(pod.Nominated))
	case !t.KnowsNodes():
		return t.blameScheduler(b, "")
	case d.Healing != nil && fresh:
		return waits(ForScheduling)
	case d.Healing != nil:
		return blameController(b, d)
	case d.Stale:
		return blameTemplate(b)
	case d.Preemption != nil && !t.isPast(pod.Created, startupTime):
		return waits(ForPreemption)
	case d.Preemption != nil:
		return t.blameScheduler(b, d.Preemption.Node+", by preemption")
	}
	if node := openNode(d); node != "" {
		return t.blameScheduler(b, node)
	}
	return t.blameNodes(b, d)
}

// blameVictims is for a pod for which the scheduler is making room. It only waits, unless a victim does not go.
func (t *triage) blameVictims(node *schedule.Node) finding {
	i := slices.IndexFunc(node.Pods, func(victim *cluster.Pod) bool { return victim.Terminating && t.isOverdue(victim) })
	if i < 0 {
		return waits(ForPreemption)
	}
	victim := node.Pods[i]
	return blameTermination(batch{subject: &subject{Workload: &cluster.Workload{Ref: victim.Ref()}}, pods: []*cluster.Pod{victim}})
}

// openNode names a node that would take the pod now, or is "".
func openNode(d *diagnosis.Diagnosis) string {
	if len(d.NodeGroups) > 0 && d.NodeGroups[0].Verdict != schedule.Blocked && d.NodeGroups[0].Pool == nil {
		return d.NodeGroups[0].Nodes.First()
	}
	return ""
}

// blameScheduler is for a pod in whose way Tollgate finds nothing. place is where it fits, or "" if no nodes were read.
func (t *triage) blameScheduler(b batch, place string) finding {
	pod := b.pods[0]
	switch {
	case t.isRecent(pod.Created, reactionTime), !isUnschedulable(pod) && !t.isPast(pod.Created, reactionTime):
		return waits(ForScheduling)
	case !isUnschedulable(pod):
		return found(schedule.ReasonScheduler, "silent", "the scheduler has not looked at the pod", look(
			"See whether kube-scheduler runs and renews its lease", "get", "lease", "-n", "kube-system", "kube-scheduler", "-o", "yaml"))
	case place == "":
		return found(schedule.ReasonScheduler, b.String(),
			"the scheduler finds no node, and without the nodes Tollgate cannot say more",
			describe(b, "Go by the scheduler's message"))
	default:
		f := found(schedule.ReasonScheduler, b.String(), "Tollgate finds a place on "+place+", but the scheduler does not",
			describe(b, "It retries within 5 minutes. If it still disagrees, it has a rule that Tollgate does not know"))
		f.contradicts = true
		return f
	}
}

func (t *triage) blameOtherScheduler(b batch) finding {
	pod := b.pods[0]
	name := pod.Template.SchedulerName
	if isUnschedulable(pod) {
		return found(OtherScheduler, name+" refuses", "scheduler "+name+" finds no node, by rules that Tollgate does not know",
			describe(b, "Go by its message"))
	}
	if name == "fargate-scheduler" && t.isRecent(pod.Created, provisioningTime) {
		// It answers only once it has started a machine.
		return waits(ForProvisioning)
	}
	r := describe(b, "Start that scheduler, or correct schedulerName")
	if b.Template.SchedulerName == name {
		r = t.tryTemplate(b, r, "Start that scheduler, or hand the pods to the default one",
			specPatch{SchedulerName: corev1.DefaultSchedulerName},
			func(changed *cluster.Template) { changed.SchedulerName = corev1.DefaultSchedulerName })
	}
	return found(OtherScheduler, name, "scheduler "+name+" has not picked the pod up", r)
}

// blameController is for a pod that missed a toleration, which Tollgate's controller adds within moments if it runs.
func blameController(b batch, d *diagnosis.Diagnosis) finding {
	sources := make([]string, len(d.Healing.Sources))
	for i, source := range d.Healing.Sources {
		sources[i] = source.String()
	}
	from := strings.Join(sources, " and ")
	return found(schedule.ReasonTaint, from,
		fmt.Sprintf("the tolerations from %s are missing, and Tollgate's controller has not added them", from),
		remedy{
			advice:   "See with kubectl tollgate status why it has not. Meanwhile, add them",
			commands: toleratePods(b.pods, d.Healing.Patch.Tolerations), mends: true,
		})
}

func blameTemplate(b batch) finding {
	message := "the pod is older than the change that gives it a place, and nothing replaces a Pending pod"
	if b.Kind == cluster.KindStatefulSet {
		message = "the StatefulSet's template is mended, but it does not replace a Pending pod"
	}
	r := remedy{advice: "Delete the pod. It never ran, and its claims stay", commands: deletePending(b.pods), mends: true}
	if b.pods[0].Owner.Kind == cluster.KindJob {
		r.warning = "A deleted pod counts against its Job's backoffLimit."
	}
	return found(StaleTemplate, message, message, r)
}

// withoutExcess records the pods that each have a place, while there is not one for all. It returns the others.
func (t *triage) withoutExcess(b batch) batch {
	if b.size() > 1 && b.blocker == nil {
		if r := t.Replicas(b.Workload); r != nil && r.Blocked > r.OverQuota && len(r.Reasons) > 0 {
			blocked := batch{subject: b.subject, missing: min(r.Blocked-r.OverQuota, b.missing)}
			fitting := max(len(b.pods)-(r.Blocked-r.OverQuota-blocked.missing), 0)
			b.pods, blocked.pods, b.missing = b.pods[:fitting], b.pods[fitting:], b.missing-blocked.missing
			if blocked.size() > 0 {
				t.record(blocked, found(r.Reasons[0].Type, b.String(), "the replicas do not all fit: "+joinReasons(r.Reasons),
					explain(blocked, "Add nodes, or ask for fewer replicas")))
			}
		}
	}
	return b
}

// examineTogether looks at pods that each have a place.
func (t *triage) examineTogether(b batch) {
	b = t.withoutExcess(b)
	t.record(batch{subject: b.subject, pods: b.pods}, waits(ForScheduling))
	wait := ForCreation
	if b.Replacement.Ordered && slices.ContainsFunc(b.Pods, func(pod *cluster.Pod) bool { return diagnosis.IsRunning(pod) && !pod.Ready }) {
		wait = ForReadiness
	}
	t.record(batch{subject: b.subject, missing: b.missing}, waits(wait))
}
