package triage

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

// missing counts the pods that a workload wants and that do not exist.
func (t *triage) missing(w *cluster.Workload) int {
	switch {
	case w.Kind == cluster.KindPod && !diagnosis.Exists(w.Pods[0]):
		return 1
	case w.Kind == cluster.KindPod || w.Inferred || t.Snapshot.Lacks(w.Namespace, "pods"):
		return 0
	}
	missing := 0
	// In a rollout, a ReplicaSet can lack a pod while its Deployment has all of its replicas.
	for _, ref := range w.Parts {
		if part := t.Snapshot.Controller(ref); part != nil {
			missing += shortfall(part, w.Pods, func(pod *cluster.Pod) bool { return pod.Owner == ref })
		}
	}
	if w.OnDemand {
		return missing
	}
	return max(missing, shortfall(w, w.Pods, func(*cluster.Pod) bool { return true }))
}

func shortfall(controller *cluster.Workload, pods []*cluster.Pod, owns func(*cluster.Pod) bool) int {
	if controller.Kind == cluster.KindDeployment && controller.Owner != (cluster.Ref{}) {
		// Its pods belong to its ReplicaSets.
		owns = func(*cluster.Pod) bool { return true }
	}
	wanted := controller.Desired()
	for _, pod := range pods {
		switch {
		case wanted <= 0 || !owns(pod) || pod.ReleasedFrom != "":
		case pod.Phase == corev1.PodSucceeded && controller.Kind == cluster.KindJob && controller.Remaining == nil:
			// The Job's status has yet to count it.
			wanted--
		case !pod.Finished() && (!pod.Terminating || controller.Replacement.AfterTermination):
			wanted--
		}
	}
	return wanted
}

// examineMissing records the pods that were never created and would not run, and returns how many others there are.
func (t *triage) examineMissing(b batch) (rest int) {
	if b.missing == 0 {
		return 0
	}
	if b.Replacement.Ordered && b.blocker != nil {
		// They wait in line behind that pod.
		t.record(b, *b.blocker)
		return 0
	}
	q := t.NextPod(b.Workload)
	if b.missing = t.examineRefusals(b, q); b.missing == 0 {
		return 0
	}
	q.Holds = slices.DeleteFunc(q.Holds, func(hold schedule.Reason) bool { return hold.Type == schedule.ReasonQuota })
	d := t.Diagnose(q)
	t.note(d.NotChecked...)
	switch {
	case len(q.Holds) > 0:
		t.record(b, t.blameHold(b, d))
	case !t.KnowsNodes() || !q.Check.UsesDefaultScheduler() || d.Preemption != nil || openNode(d) != "":
		return b.missing
	default:
		f := t.blameNodes(b, d)
		if f.wait == ForProvisioning && d.HasPlace() {
			b = t.withoutExcess(b)
		}
		t.record(b, f)
	}
	return 0
}

// examineRefusals records the pods that the API server refuses, and returns how many it would admit.
func (t *triage) examineRefusals(b batch, q *diagnosis.Question) (admitted int) {
	failure := t.failedCreate(b.Workload)
	record := func(b batch, f finding) {
		f.reported = controllerReport(failure, f.kind)
		t.record(b, f)
	}
	if i := slices.IndexFunc(q.Holds, isRefusal); i >= 0 {
		record(b, t.blameRefusal(b, q, q.Holds[i]))
		return 0
	}
	if unstated := t.quotas.usage.Unstated(b.Namespace, q.Check.Template); unstated != "" {
		record(b, found(schedule.ReasonQuota, unstated, unstated, look("State it in each container, or give a default in a LimitRange",
			"describe", "resourcequota", "-n", b.Namespace)))
		return 0
	}
	if admitted, message := t.quotas.admit(b.Namespace, q.Check.Template, b.missing); admitted < b.missing {
		b.missing -= admitted
		record(b, found(schedule.ReasonQuota, b.Namespace, message,
			remedy{advice: "Free some of it, or have its owner raise it", mends: true}))
		return admitted
	}
	if failure != nil {
		f := found(schedule.ReasonRefused, b.String(), "the API server refused the pod, for a reason that Tollgate does not see",
			describe(b, "Go by the controller's message. If that is mended, its next try can take 17 minutes"))
		f.reported = &Report{By: ByController, Message: failure.Message, Disagrees: true}
		t.record(b, f)
		return 0
	}
	return b.missing
}

func isRefusal(hold schedule.Reason) bool {
	return hold.Type == schedule.ReasonRefused || hold.Type == schedule.ReasonGuard
}

// failedCreate leaves out an event after which a pod was created.
func (t *triage) failedCreate(w *cluster.Workload) *cluster.Statement {
	failure := t.Snapshot.FailedCreate(w)
	if failure != nil && failure != w.ReplicaFailure &&
		slices.ContainsFunc(w.Pods, func(pod *cluster.Pod) bool { return pod.Created.After(failure.Time) }) {
		return nil
	}
	return failure
}

func (t *triage) blameRefusal(b batch, q *diagnosis.Question, hold schedule.Reason) finding {
	switch {
	case hold.PriorityClass != "":
		r := t.tryTemplate(b, look("Create it, or correct priorityClassName", "get", "priorityclasses"),
			"Create it, or run at the default priority meanwhile", specPatch{PriorityClassName: new("")},
			func(changed *cluster.Template) { changed.PriorityClassName = "" })
		return found(PriorityClass, hold.PriorityClass, hold.Message, r)
	case hold.Type == schedule.ReasonGuard:
		r := look("Ask the guard's owner to allow the pod", "get", "taintguard/"+hold.Guard, "-o", "yaml")
		if i := q.Preview.Denial().Toleration; i >= 0 && i < len(q.Preview.Template.Tolerations) {
			denied := q.Preview.Template.Tolerations[i]
			kept := slices.DeleteFunc(slices.Clone(b.Template.Tolerations),
				func(own corev1.Toleration) bool { return own.MatchToleration(&denied) })
			r = t.tryTemplate(b, r, "Ask the guard's owner to allow the pod, or drop the toleration", specPatch{Tolerations: &kept},
				func(changed *cluster.Template) { changed.Tolerations = kept })
		}
		return found(hold.Type, hold.Guard, hold.Message, r)
	default:
		return found(hold.Type, hold.Message, "the pod is refused: "+hold.Message, explain(b, "Correct the template"))
	}
}
