package triage

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// finding is why a batch does not run. It has a wait, or else all the rest.
type finding struct {
	wait Wait

	causeKey
	message string
	// places and wording stand in for the message of a cause that spans nodes. See foundOn.
	places  []string
	wording func(places []string) string
	remedy
	reported *Report
	// reasons are those that the scheduler should give too. contradicts is set when it should give none.
	reasons     []schedule.Reason
	contradicts bool
}

// causeKey is equal for findings that have one root cause.
type causeKey struct {
	kind schedule.ReasonType
	// about tells causes of one kind apart, by the taint, the claim or the like.
	about string
}

// remedy is what to do about a finding.
type remedy struct {
	advice, warning string
	commands        []string
	mends           bool
}

type causeCommand struct {
	cause   *Cause
	command string
}

func waits(wait Wait) finding { return finding{wait: wait} }

func found(kind schedule.ReasonType, about, message string, r remedy) finding {
	return finding{causeKey: causeKey{kind, about}, message: message, remedy: r}
}

// foundOn is found for a cause whose message names the places of all its findings.
func foundOn(kind schedule.ReasonType, about, place string, wording func(places []string) string, r remedy) finding {
	return finding{causeKey: causeKey{kind, about}, places: []string{place}, wording: wording, remedy: r}
}

// record adds a batch to its cause, or to those who wait.
func (t *triage) record(b batch, f finding) {
	if b.size() == 0 {
		return
	}
	if f.wait != "" {
		i := slices.IndexFunc(t.result.Waiting, func(w *Waiting) bool { return w.For == f.wait })
		if i < 0 {
			i, t.result.Waiting = len(t.result.Waiting), append(t.result.Waiting, &Waiting{For: f.wait})
		}
		t.result.Waiting[i].add(b)
		return
	}
	if b.blocker == nil {
		b.blocker = &f
		for _, name := range t.Policies.DryRunsFor(t.Snapshot, b.Workload) {
			t.note(gap.Unmodelled("whether policy %s would help: it matches pods above, but is a dry run and gives nothing", name))
		}
	}
	c := t.causes[f.causeKey]
	if c == nil {
		c = &Cause{Type: f.kind, Message: f.message, Advice: f.advice, Mends: f.mends, wording: f.wording}
		t.causes[f.causeKey], t.result.Causes = c, append(t.result.Causes, c)
	}
	c.add(b)
	c.places = append(c.places, f.places...)
	if !f.mends {
		c.unmended = append(c.unmended, b.Namespace+"/"+b.Name)
	}
	if c.Reported == nil || f.reported != nil && f.reported.Disagrees && !c.Reported.Disagrees {
		c.Reported = f.reported
	}
	t.addRemedy(c, f.remedy, c.byRef[b.Ref].harm())
}

// addRemedy keeps every command that mends. Of those that only show more, one is enough.
func (t *triage) addRemedy(c *Cause, r remedy, lifts harm) {
	switch {
	case r.mends && !c.Mends:
		c.Advice, c.Mends, c.Commands = r.advice, true, nil
	case !r.mends && (c.Mends || len(c.Commands) > 0):
		return
	}
	if !strings.Contains(c.Warning, r.warning) {
		c.Warning = strings.TrimSpace(c.Warning + " " + r.warning)
	}
	for _, command := range r.commands {
		key := causeCommand{c, command}
		if _, has := t.commands[key]; !has {
			c.Commands = append(c.Commands, command)
		}
		t.commands[key] = max(t.commands[key], lifts)
	}
}

func (a *Affected) add(b batch) {
	w := a.byRef[b.Ref]
	if w == nil {
		if a.byRef == nil {
			a.byRef = map[cluster.Ref]*Workload{}
		}
		w = &Workload{Ref: b.Ref, Running: b.running, Desired: b.desired}
		a.byRef[b.Ref], a.Workloads = w, append(a.Workloads, w)
	}
	w.NotCreated += b.missing
	a.Count += b.size()
	for _, pod := range b.pods {
		a.Pods = append(a.Pods, Pod{pod.Namespace, pod.Name})
	}
}

// harm is how badly off a workload is.
type harm int

const (
	// whole workloads have all their replicas, but a rollout or a deletion does not end.
	whole harm = iota
	degraded
	down
)

func (w *Workload) harm() harm {
	switch {
	case w.Down():
		return down
	case w.Running < w.Desired:
		return degraded
	default:
		return whole
	}
}

func (t *triage) finish() *Result {
	r := t.result
	for key, c := range t.causes {
		if key.kind == schedule.ReasonQuota && c.Mends {
			c.Commands = t.quotas.raise(key.about)
		}
		// Only the first few are shown.
		slices.SortStableFunc(c.Commands, func(a, b string) int {
			return cmp.Compare(t.commands[causeCommand{c, b}], t.commands[causeCommand{c, a}])
		})
		if c.wording != nil {
			c.Message = c.wording(distinct(c.places))
		}
		if c.Mends && len(c.unmended) > 0 {
			c.Warning = strings.TrimSpace(c.Warning + " This does not help " + someOf(distinct(c.unmended)) + "; explain says why.")
		}
		c.writeFix()
		slices.SortStableFunc(c.Workloads, func(a, b *Workload) int { return cmp.Compare(b.harm(), a.harm()) })
	}
	slices.SortStableFunc(r.Causes, func(a, b *Cause) int { return slices.Compare(b.gravity(), a.gravity()) })
	slices.SortStableFunc(r.Waiting, func(a, b *Waiting) int { return cmp.Compare(b.Count, a.Count) })
	r.Complete = t.KnowsNodes() && !t.Snapshot.Incomplete()
	r.NotChecked = slices.Concat(t.Gaps, gap.List(slices.Collect(maps.Keys(t.gaps))).Sorted())
	return r
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (c *Cause) writeFix() {
	if c.Fix = strings.Join(c.Commands, "\n"); c.Warning != "" {
		// The warning may name a workload, and must stay a comment.
		c.Fix = "# " + strings.Join(strings.Fields(c.Warning), " ") + "\n" + c.Fix
	}
}

// gravity is the worst harm to a workload, then how many suffer that, then the count of pods.
func (c *Cause) gravity() []int {
	worst, sufferers := c.Workloads[0].harm(), 0
	for _, w := range c.Workloads {
		if w.harm() == worst {
			sufferers++
		}
	}
	return []int{int(worst), sufferers, c.Count}
}
