package whatif

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/taint"
)

// Objection is a workload whose next pod a TaintGuard newly objects to.
type Objection struct {
	// Ref names the workload.
	cluster.Ref
	// Guard names the guard.
	Guard string `json:"guard"`
	// Toleration is the toleration at fault, in short form.
	Toleration string `json:"toleration,omitempty"`
	// NodeName is set in its place, if the pod names a guarded node.
	NodeName string `json:"nodeName,omitempty"`
	// Source is what gave a toleration that is now withheld.
	Source *policy.Source `json:"source,omitempty"`
}

// Confined counts the DaemonSets from which a guard withholds a toleration. Their templates may keep it, so
// that no node seems lost, and yet their new pods cannot run there.
func (o *Outcome) Confined() int {
	daemonSets := map[cluster.Ref]bool{}
	for _, objection := range o.Withheld {
		if objection.Kind == cluster.KindDaemonSet {
			daemonSets[objection.Ref] = true
		}
	}
	return len(daemonSets)
}

// askGuards goes through DaemonSets first, since one that is refused may strand every new node.
func (c *comparison) askGuards() {
	if len(c.Guards) == 0 {
		return
	}
	for _, daemons := range []bool{true, false} {
		for _, w := range c.model.Sources {
			was := c.before.workload(w.Ref)
			// A bare pod that exists, and a Job that has ended, make no more pods.
			done := was != nil && (w.Kind == cluster.KindPod || w.Kind == cluster.KindJob && !slices.ContainsFunc(w.Pods, (*cluster.Pod).Active))
			if (w.Role() == cluster.Daemon) != daemons || done {
				continue
			}
			var then policy.Preview
			if was != nil {
				then = c.before.nextPod(was).Preview
			}
			c.findViolations(w, &then)
			c.findWithheld(w, &then)
		}
	}
}

func (c *comparison) findViolations(w *cluster.Workload, then *policy.Preview) {
	now := c.nextPod(w)
	for _, v := range now.Violations {
		objection := objectionTo(w.Ref, &now.Template, v)
		same := func(old guard.Violation) bool {
			return old.Action == v.Action && objectionTo(w.Ref, &then.Template, old) == objection
		}
		if slices.ContainsFunc(then.Violations, same) {
			continue
		}
		c.note(now.NotChecked...)
		if v.Action == v1alpha1.GuardDeny {
			c.outcome.Refused = append(c.outcome.Refused, objection)
		} else {
			c.outcome.Warned = append(c.outcome.Warned, objection)
		}
	}
}

func objectionTo(workload cluster.Ref, pod *cluster.Template, v guard.Violation) Objection {
	if v.Toleration < 0 {
		return Objection{Ref: workload, Guard: v.Guard, NodeName: pod.NodeName}
	}
	return Objection{Ref: workload, Guard: v.Guard, Toleration: taint.FormatToleration(&pod.Tolerations[v.Toleration])}
}

// findWithheld names the tolerations that Tollgate stops giving, because a guard would refuse them.
func (c *comparison) findWithheld(w *cluster.Workload, then *policy.Preview) {
	now := c.nextPod(w)
	pod := guard.Pod{Namespace: c.Namespace(w.Namespace), Labels: now.Template.Labels, Role: w.Role()}
	for _, t := range then.Placement.Tolerations {
		withholds := func(x policy.Expansion) bool { return x.Withheld > 0 && taint.MatchKey(x.Pattern, t.Key) }
		if t.Source.Kind == policy.FromPodSpec && slices.ContainsFunc(now.Expansions, withholds) {
			t.Source.Kind = policy.FromWildcard
		}
		keeps := func(kept corev1.Toleration) bool { return kept.MatchToleration(&t.Toleration) }
		if t.Source.Kind == policy.FromPodSpec || slices.ContainsFunc(now.Template.Tolerations, keeps) {
			continue
		}
		for _, g := range c.model.Policies.Guards() {
			if g.Action == v1alpha1.GuardDeny && g.Objects(&t.Toleration, pod.Role) && !g.Allows(pod) {
				objection := Objection{Ref: w.Ref, Guard: g.Name, Toleration: taint.FormatToleration(&t.Toleration), Source: &t.Source}
				c.outcome.Withheld = append(c.outcome.Withheld, objection)
				break
			}
		}
	}
}
