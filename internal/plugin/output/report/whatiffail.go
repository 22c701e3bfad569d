package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/plugin/engine"
	"tollgate.dev/tollgate/internal/plugin/query/whatif"
)

// failure writes the answer of what-if fail, but for what was not checked. The pods that are evicted and stay
// Terminating are nearly all of the nodes', so only --full lists them.
func (p *outcomePage) failure(o *whatif.Outcome) {
	f := o.Failure
	p.failureHeadline(o)
	p.leftServing(f)
	p.failureTimeline(o)
	p.section("Preempted", red, p.evictions(itemsOf(o.Preempted, func(v whatif.Preemption) whatif.Eviction { return v.Eviction })))
	p.section("Budgets breached; a budget holds back a drain, but not a failure", red, itemsOf(o.BudgetsBreached, breachItem))
	p.section("Loops", red, itemsOf(o.Loops, loopItem))
	p.section("Cannot return", yellow, itemsOf(o.CannotReturn, p.cannotReturn))
	if p.full {
		p.section("Evicted", red, p.evictions(o.Evicted))
		p.section("Never leave their node", yellow, p.stuck(o.Stuck))
	}
	p.section("New pods", bold, itemsOf(o.Rollouts, p.rollout))
	if r := f.Remedy; r != nil {
		p.title("Remedy, which brings back "+count(r.Pods, "pod")+" of "+count(r.Workloads, "workload"), bold)
		p.paragraph(indent(2), yellow, "First make sure that the machines are off. One that still runs would write to the same "+
			"volumes as its pods' successors.")
		p.commandLine(2, r.Command)
		p.paragraph(indent(2), plain, "Take the taint off again once a node is back.")
	}
	s := f.Settings
	p.title("Assumed of kube-controller-manager; this command has the same flags", faint)
	p.paragraph(indent(2), plain, fmt.Sprintf("--node-monitor-grace-period=%ds --node-eviction-rate=%v --secondary-node-eviction-rate=%v "+
		"--large-cluster-size-threshold=%d --unhealthy-zone-threshold=%v",
		s.GracePeriodSeconds, s.EvictionRate, s.SecondaryEvictionRate, s.LargeClusterSize, s.UnhealthyZoneThreshold))
}

func (p *outcomePage) failureHeadline(o *whatif.Outcome) {
	f := o.Failure
	if !o.Harmful() {
		text := "no workload loses a pod, other than DaemonSets."
		if len(f.Nodes) == 0 {
			text = "the nodes are down already, and nothing more happens to their pods."
		}
		p.noHarm(o, text)
		return
	}
	var hit [whatif.Recovers + 1]int
	var longest int64
	for i := range f.Workloads {
		s := &f.Workloads[i]
		if hit[s.Severity()]++; s.Severity() == whatif.DownMeanwhile {
			longest = max(longest, s.FirstBackSeconds)
		}
	}
	var parts []string
	if f.ControlPlaneAtRisk {
		parts = append(parts, "half or more of the control plane down")
	}
	add := func(n int, noun, rest string) {
		if n > 0 {
			parts = append(parts, count(n, noun)+rest)
		}
	}
	add(hit[whatif.StaysDown], "workload", " down for good")
	add(hit[whatif.DownMeanwhile], "workload", " down for up to "+secondsSpan(longest))
	add(hit[whatif.StaysShort], "workload", " left short of pods")
	add(hit[whatif.Recovers], "workload", " short of pods for a time")
	add(len(o.Preempted), "pod", " preempted")
	add(len(o.BudgetsBreached), "budget", " breached")
	add(len(o.Loops), "loop", "")
	add(len(o.CannotReturn), "workload", " cannot return")
	p.paragraph(span{"Harm: ", red}, bold, strings.Join(parts, ", ")+".")
}

func (p *outcomePage) leftServing(f *whatif.Failure) {
	if len(f.Workloads) == 0 {
		return
	}
	p.title("Pods that serve", bold)
	colours := [...]colour{whatif.StaysDown: red, whatif.DownMeanwhile: red, whatif.StaysShort: yellow, whatif.Recovers: plain}
	for _, s := range f.Workloads[:p.shown(len(f.Workloads))] {
		when := "from then on"
		if s.LastBackSeconds > 0 {
			when = "after " + secondsSpan(s.LastBackSeconds)
		} else if s.InTheEnd != s.AtOnce {
			when = "in the end"
		}
		p.paragraph(indent(2), colours[s.Severity()],
			fmt.Sprintf("%s: %s now, %s at the failure, %s %s", s.Ref, number(s.Before), number(s.AtOnce), number(s.InTheEnd), when))
		if s.Severity() == whatif.DownMeanwhile && s.FirstBackSeconds < s.LastBackSeconds {
			p.paragraph(bullet(4), plain, "down for "+secondsSpan(s.FirstBackSeconds)+", until the first new pod starts")
		}
		for _, short := range s.Shortfalls {
			p.paragraph(bullet(4), plain, count(short.Pods, "pod")+shortfallWords[short.Type]+short.Message)
		}
		if s.WithRemedy > s.InTheEnd {
			p.paragraph(bullet(4), plain, "with the remedy, "+number(s.WithRemedy)+" would serve")
		}
		if s.DespiteRemedy != "" {
			p.paragraph(bullet(4), plain, "out-of-service would leave a pod with nowhere to run: "+s.DespiteRemedy)
		}
		if s.RolloutBlocked {
			p.paragraph(bullet(4), plain, "its next rollout hangs: Recreate waits for the pods that stay Terminating")
		}
	}
	p.rest(len(f.Workloads))
}

var shortfallWords = map[whatif.ShortfallType]string{
	whatif.NotEvicted:        " never evicted: ",
	whatif.AwaitsTermination: " Terminating, and not replaced: ",
	whatif.AwaitsVolume:      " placed, but unable to start: ",
	whatif.Unschedulable:     " with nowhere to run: ",
	whatif.AwaitsNode:        " waiting for a new node: ",
	whatif.NotReplaced:       " not replaced: ",
}

func (p *outcomePage) failureTimeline(o *whatif.Outcome) {
	type moment struct {
		at   int64
		text string
	}
	f, grace := o.Failure, o.Failure.Settings.GracePeriodSeconds
	var moments []moment
	if len(f.AlreadyDown) > 0 {
		moments = append(moments, moment{0, "Not ready already: " + p.names(f.AlreadyDown) + "."})
	}
	if len(f.Nodes) > 0 {
		moments = append(moments,
			moment{0, "No more answer from " + p.names(f.Nodes) + ". Services still send requests there."},
			moment{grace, "Marked unreachable: their pods turn unready, and no new ones come."})
	} else {
		grace = 0
	}
	if f.AllZonesDown {
		moments = append(moments, moment{grace, "Every zone is down, so Kubernetes doubts its own connection. " +
			"It takes the NoExecute taints off, and evicts nothing."})
	}
	for _, z := range f.Zones {
		if len(z.Tainted) > 0 {
			moments = append(moments, moment{z.Tainted[0].AfterSeconds, zoneSentence(z, f.Settings)})
		} else if len(z.NeverTainted) > 0 && !f.AllZonesDown {
			moments = append(moments, moment{grace, zoneSentence(z, f.Settings)})
		}
	}
	if evicted := slices.DeleteFunc(slices.Clone(o.Evicted), func(e whatif.Eviction) bool {
		return e.Workload.Kind == cluster.KindDaemonSet
	}); len(evicted) > 0 {
		first, last := evicted[0].AfterSeconds, evicted[len(evicted)-1].AfterSeconds
		text := count(len(evicted), "pod") + " evicted"
		if last > first {
			text += ", the last at " + secondsSpan(last)
		}
		if len(o.Stuck) > 0 {
			text += "; " + number(len(o.Stuck)) + " left Terminating"
		}
		moments = append(moments, moment{first, text + "."})
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return cmp.Compare(a.at, b.at) })
	p.title("When", bold)
	p.table(2, itemsOf(moments, func(m moment) row { return row{left: secondsSpan(m.at), right: m.text} }))
}

func zoneSentence(z whatif.Zone, settings whatif.Lifecycle) string {
	name := "The nodes without a zone"
	if z.Name != "" {
		name = "Zone " + z.Name
	} else if z.Region != "" {
		name = "Region " + z.Region
	}
	text := fmt.Sprintf("%s: %s of %s down", name, number(z.NotReady), number(z.Size))
	switch {
	case z.Size == 0:
		text = name + ": no node counts, since all have the label " + engine.ExcludeDisruptionLabel
	case z.State == engine.ZonePartialDisruption && z.Size <= settings.LargeClusterSize:
		text += ", which in a small zone halts evictions"
	case z.State == engine.ZonePartialDisruption:
		text += ", which slows evictions"
	}
	if n := len(z.Tainted); n == 1 {
		text += ". NoExecute taint for " + z.Tainted[0].Name
	} else if n > 1 {
		last := z.Tainted[n-1].AfterSeconds
		text += fmt.Sprintf(". NoExecute taint for %s, in any order, until %s", count(n, "node"), secondsSpan(last))
	}
	if len(z.NeverTainted) > 0 {
		text += ". No NoExecute taint for " + count(len(z.NeverTainted), "node")
	}
	return text + "."
}
