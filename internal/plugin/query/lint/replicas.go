package lint

import (
	"fmt"
	"slices"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
)

func tooManyReplicas(p *pass, w *workload) {
	// A Job's pods take turns, so those that wait still run.
	if w.check == nil || w.Role() != cluster.Ordinary || w.Desired() < 2 || w.Kind == cluster.KindJob || w.OnDemand ||
		!p.judge.KnowsNodes() {
		return
	}
	isManifest := p.IsManifest != nil && p.IsManifest(w.Ref)
	running := 0
	for _, pod := range w.Pods {
		if diagnosis.IsRunning(pod) && pod.ReleasedFrom == "" {
			running++
		}
	}
	if running >= w.Desired() && !isManifest {
		return
	}
	// The rule nowhere-to-go speaks of these, but a Pending pod counts as the cluster's when a manifest is laid over it.
	v := p.verdictOn(w)
	if setApart := v.pending && isManifest && p.Alone != nil; v.message != "" && !setApart || v.undecided != "" {
		return
	}

	var partners []cluster.Ref
	if w.check.Template.PodAffinity != nil {
		var restore func()
		partners, restore = p.judge.StartPartners(p.judge.NextPod(w.Workload))
		defer restore()
	}
	place := p.judge.Replicas
	if isManifest {
		place = p.judge.ReplicasAfterRollout
	}
	r := place(w.Workload)
	switch {
	case r == nil:
	case r.Blocked == 0 && r.Unchecked > 0:
		p.unchecked(w.subject, "placing all the replicas would take too long")
	case r.Blocked == 0 || p.isOnFargate(w):
	case r.OverQuota > 0:
		p.reportReplicas(w, r)
	case len(p.judge.NextPod(w.Workload).Holds) > 0:
		p.unchecked(w.subject, "something other than room holds back every replica; explain says what")
	case p.waitsForGate(w):
	case !p.Snapshot.KnowsNodes() && !p.namesKnownPool(w):
		p.unchecked(w.subject, "the pools cannot take all the replicas, and no nodes were read; add nodes with -f, or use --live")
	case len(partners) > 0:
		p.unchecked(w.subject, "whether all replicas fit depends on where the pods land that they must be near")
	case p.mayGetNode(w) != "":
		p.unchecked(w.subject, p.mayGetNode(w))
	default:
		p.notChecked(w.check.NotChecked()...)
		p.reportReplicas(w, r)
	}
}

func (p *pass) reportReplicas(w *workload, r *diagnosis.Replicas) {
	cause, about := "", "room"
	if len(r.Reasons) > 0 {
		cause = fmt.Sprintf(" (%s)", r.Reasons[0].Message)
	}
	if slices.ContainsFunc(r.Reasons, func(r schedule.Reason) bool { return r.Type == schedule.ReasonQuota }) {
		about = "quota"
	}
	field := "spec.replicas"
	if w.Inferred || w.root != "spec.template." {
		field = w.root + "spec"
	}
	p.report(w.subject, field, "%d of its %d replicas would not run%s; to see why: %s", r.Blocked, r.Desired, cause, w.explainCommand()).
		About = []string{about}
}
