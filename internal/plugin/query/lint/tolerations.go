package lint

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

func tolerationRules() []Rule {
	return []Rule{
		{Name: "shadowed-toleration", Severity: Warning, list: shadowed,
			Summary: "An earlier toleration decides the time of eviction."},
		{Name: "redundant-toleration", Severity: Info, list: redundant,
			Summary: "Another toleration already says the same."},
		{Name: "catch-all-toleration", Severity: Warning, list: catchAll,
			Summary: "Something other than a DaemonSet tolerates every taint."},
		{Name: "ignored-seconds", Severity: Warning, workload: ignoredSeconds,
			Summary: "The DaemonSet controller replaces a toleration's time."},
	}
}

// covers is taint.Covers for entries whose keys may be patterns.
func covers(wide, narrow corev1.Toleration) bool {
	if taint.IsPattern(wide.Key) && narrow.Key != "" && !taint.IsPattern(narrow.Key) && taint.MatchKey(wide.Key, narrow.Key) {
		wide.Key = narrow.Key
	}
	return taint.Covers(&wide, &narrow)
}

// overruledBy returns the earlier entry that gives all of entry i's NoExecute taints another time, or nil.
func (l *tolerationList) overruledBy(i int) *entry {
	t := l.entries[i].Toleration
	if !wildcard.MayEvict(t.Effect) {
		return nil
	}
	t.Effect = corev1.TaintEffectNoExecute
	first := slices.IndexFunc(l.entries[:i], func(e entry) bool { return covers(e.Toleration, t) })
	if first < 0 || taint.SameTime(&l.entries[first].Toleration, &t) {
		return nil
	}
	return &l.entries[first]
}

// mayCompare reports whether a list is short enough to compare each entry with every other, and says so if it is not.
func (p *pass) mayCompare(l *tolerationList) bool {
	if len(l.entries) > admission.MaxTolerations {
		p.unchecked(l.subject, fmt.Sprintf("the rule %s takes at most %d tolerations in a list; shorten it, as with a wildcard key",
			p.rule.Name, admission.MaxTolerations))
	}
	return len(l.entries) <= admission.MaxTolerations
}

func shadowed(p *pass, l *tolerationList) {
	if !p.mayCompare(l) {
		return
	}
	for i := range l.entries {
		if first := l.overruledBy(i); first != nil {
			e := &l.entries[i]
			p.report(l.subject, e.field,
				"%s is shadowed by the earlier %s: eviction obeys the first match, so pods stay %s, not %s; put it first, or remove it",
				e, first, formatStay(&first.Toleration), formatStay(&e.Toleration))
		}
	}
}

func formatStay(t *corev1.Toleration) string {
	if t.TolerationSeconds == nil {
		return "for ever"
	}
	return fmt.Sprintf("%d s", max(*t.TolerationSeconds, 0))
}

func redundant(p *pass, l *tolerationList) {
	if !p.mayCompare(l) {
		return
	}
	for i := range l.entries {
		if other := l.repeatedBy(i); other != nil && l.overruledBy(i) == nil {
			p.report(l.subject, l.entries[i].field, "%s adds nothing to %s; remove it", &l.entries[i], other)
		}
	}
}

// repeatedBy returns an entry that gives the same answers without entry i, or nil. Of two equal entries the first stays.
func (l *tolerationList) repeatedBy(i int) *entry {
	t := l.entries[i].Toleration
	for j := range l.entries {
		other := &l.entries[j]
		mayOverlap := taint.Overlap(&t, &other.Toleration) || taint.IsPattern(t.Key) || taint.IsPattern(other.Key)
		switch {
		case j < i && covers(other.Toleration, t):
			return other
		case j <= i:
		case !taint.SameTime(&t, &other.Toleration) && mayOverlap:
			return nil
		case covers(other.Toleration, t) && !covers(t, other.Toleration):
			return other
		}
	}
	return nil
}

func catchAll(p *pass, l *tolerationList) {
	for i, e := range l.entries {
		switch {
		case l.role != cluster.Ordinary || e.Key != "":
		case e.Effect == "" || e.Effect == corev1.TaintEffectNoSchedule:
			p.report(l.subject, e.field,
				"with no key this also tolerates a cordon, so it defeats drains: an evicted pod can land on the same node again; "+
					"name the keys that it needs")
		case e.Effect == corev1.TaintEffectNoExecute && e.TolerationSeconds == nil && !p.leavesDeadNodes(l.entries[:i]):
			p.report(l.subject, e.field, "with no key and no time this keeps pods on a dead node for ever; name the keys that it needs")
		}
	}
}

// leavesDeadNodes reports whether the entries give a time to both taints of a dead node. A later one cannot undo that.
func (p *pass) leavesDeadNodes(entries []entry) bool {
	timed := func(key string) bool {
		dead := &corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute}
		i := slices.IndexFunc(entries, func(e entry) bool { return p.Settings.Tolerates(&e.Toleration, dead) })
		return i >= 0 && entries[i].TolerationSeconds != nil
	}
	return timed(corev1.TaintNodeNotReady) && timed(corev1.TaintNodeUnreachable)
}

func ignoredSeconds(p *pass, w *workload) {
	if w.Role() != cluster.Daemon {
		return
	}
	for _, t := range w.Template.Tolerations {
		replaces := func(added corev1.Toleration) bool { return added.MatchToleration(&t) }
		if t.TolerationSeconds != nil && slices.ContainsFunc(cluster.DaemonTolerations(false), replaces) {
			p.report(w.subject, w.fieldOf(t)+".tolerationSeconds",
				"has no effect: a DaemonSet's pods tolerate %s for ever; remove the entry", t.Key)
		}
	}
}
