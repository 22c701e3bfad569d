package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"tollgate.dev/tollgate/internal/plugin/engine/timeline"
	"tollgate.dev/tollgate/internal/plugin/query/simulate"
)

// Comparison is the answer for several scenarios.
type Comparison struct {
	// Scenarios has the answer for each scenario.
	Scenarios []*simulate.Result `json:"scenarios"`
}

type simulationPage struct {
	page
	full bool
}

// WriteSimulations writes one scenario's run, or compares several.
func WriteSimulations(out io.Writer, results []*simulate.Result, style Style, full bool) error {
	p := &simulationPage{page: page{Style: style}, full: full}
	if len(results) == 1 {
		p.run(results[0])
	} else {
		p.compare(results)
	}
	_, err := io.WriteString(out, p.text.String())
	return err
}

func (p *simulationPage) run(r *simulate.Result) {
	p.paragraph(span{}, bold, simulationHeadline(r.Summary))
	p.paragraph(span{}, plain,
		fmt.Sprintf("Scenario %s: %s, cluster-autoscaler %s", r.Name, secondsSpan(r.DurationSeconds), r.AutoscalerVersion))
	p.blank()
	p.figures(r.Summary)
	p.remedies(r.Remedies)
	p.blank()
	p.chart(r)
	p.blank()
	p.timeline(r.Events)
	p.caveats(r)
}

func simulationHeadline(s simulate.Summary) string {
	var parts []string
	add := func(n int, noun, rest string) {
		if n > 0 {
			parts = append(parts, count(n, noun)+rest)
		}
	}
	add(s.NodesWasted, "node", " wasted")
	add(s.PodsPending, "pod", " left waiting")
	add(s.PodsRefused, "pod", " refused")
	return cmp.Or(strings.Join(parts, ", "), "No node is wasted, and no pod is left waiting") + "."
}

func (p *simulationPage) figures(s simulate.Summary) {
	wasted := "none of " + nodeMinutes(s.NodeMinutes) + " node-minutes"
	if s.NodesWasted > 0 {
		wasted = fmt.Sprintf("%s that ran no pod: %s of %s node-minutes",
			count(s.NodesWasted, "node"), nodeMinutes(s.NodeMinutesWasted), nodeMinutes(s.NodeMinutes))
	}
	pods := fmt.Sprintf("%s started, %s finished, %s evicted, %s still waiting",
		number(s.PodsScheduled), number(s.PodsFinished), number(s.PodsEvicted), number(s.PodsPending))
	if s.PodsRefused > 0 {
		pods += ", " + number(s.PodsRefused) + " refused"
	}
	p.table(0, []row{
		{left: "Nodes", right: fmt.Sprintf("%s bought, %s deleted, at most %s at once",
			number(s.NodesBought), number(s.NodesDeleted), number(s.PeakNodes))},
		{left: "Wasted", right: wasted, colour: alarm(s.NodesWasted)},
		{left: "Pods", right: pods, colour: alarm(s.PodsPending + s.PodsRefused)},
		{left: "Waits", right: fmt.Sprintf("%s at most, %s on average", secondsSpan(s.MaxWaitSeconds), secondsSpan(s.MeanWaitSeconds))},
	})
}

func alarm(n int) colour {
	if n > 0 {
		return red
	}
	return plain
}

func secondsSpan(seconds int64) string { return timeline.Span(time.Duration(seconds) * time.Second) }

func nodeMinutes(minutes float64) string { return number(int(minutes + 0.5)) }

// remedies writes the settings that were tried.
func (p *simulationPage) remedies(remedies []simulate.Remedy) {
	var avoids, fails []string
	for _, remedy := range remedies {
		s := remedy.Summary
		outcome := fmt.Sprintf("%s: %s bought, %s wasted, ", remedy.Setting, count(s.NodesBought, "node"), number(s.NodesWasted))
		if s.PodsPending > 0 {
			outcome += count(s.PodsPending, "pod") + " still waiting, "
		}
		outcome += "longest wait " + secondsSpan(s.MaxWaitSeconds)
		if remedy.Avoids {
			avoids = append(avoids, outcome)
		} else {
			fails = append(fails, outcome)
		}
	}
	p.section("Simulated too, and avoids it:", avoids)
	p.section("Simulated too, and is not enough:", fails)
}

func (p *simulationPage) caveats(r *simulate.Result) {
	p.section(randomTitle(r.Seed), onceEach(r.Random, p.full))
	p.section("Not checked:", onceEach(r.NotChecked.Strings(), p.full))
}

func randomTitle(seed uint64) string {
	return fmt.Sprintf("The real autoscaler is random here; this is --seed %d:", seed)
}

func (p *simulationPage) section(title string, items []string) {
	const most = 10
	if len(items) == 0 {
		return
	}
	if len(items) > most && !p.full {
		items = append(items[:most:most], number(len(items)-most)+" more; see --full")
	}
	p.blank()
	p.paragraph(span{}, bold, title)
	for _, item := range items {
		p.paragraph(bullet(2), plain, item)
	}
}

func (p *simulationPage) compare(results []*simulate.Result) {
	cells := [][]string{
		{"", "", "Nodes", "Nodes", "Node-min", "Longest", "Pods"},
		{"Scenario", "Version", "bought", "wasted", "wasted", "wait", "waiting"},
	}
	for _, r := range results {
		s := r.Summary
		cells = append(cells, []string{
			printable(r.Name), r.AutoscalerVersion, number(s.NodesBought), number(s.NodesWasted),
			nodeMinutes(s.NodeMinutesWasted), clock(s.MaxWaitSeconds), number(s.PodsPending),
		})
	}
	p.grid(cells)
	var random, gaps tally
	for _, r := range results {
		p.blank()
		if p.full {
			p.run(r)
			continue
		}
		p.paragraph(span{}, bold, "Scenario "+r.Name)
		p.chart(r)
		if refused := r.Summary.PodsRefused; refused > 0 {
			p.paragraph(span{}, red, "The API server refuses "+count(refused, "pod")+"; see --full")
		}
		// What does not help is left to the scenario's own page.
		p.remedies(slices.DeleteFunc(slices.Clone(r.Remedies), func(remedy simulate.Remedy) bool { return !remedy.Avoids }))
		random.add(r.Random, r.Name)
		gaps.add(r.NotChecked.Strings(), r.Name)
	}
	p.section(randomTitle(results[0].Seed), random.onceEach().naming(p.Width/2))
	p.section("Not checked:", gaps.onceEach().naming(p.Width/2))
}

// grid writes a table of names and then figures. A name too long for its column gets its own line.
func (p *simulationPage) grid(cells [][]string) {
	widths, figures := make([]int, len(cells[0])), 0
	for _, line := range cells {
		for i, cell := range line {
			widths[i] = max(widths[i], columns(cell))
		}
	}
	for _, width := range widths[1:] {
		figures += 2 + width
	}
	widths[0] = max(min(widths[0], p.Width-figures), len("Scenario"))
	for _, line := range cells {
		name := line[0]
		if columns(name) > widths[0] {
			p.paragraph(span{}, plain, name)
			name = ""
		}
		p.text.WriteString(name + indent(widths[0]-columns(name)).text)
		for i, cell := range line[1:] {
			fmt.Fprintf(&p.text, "  %*s", widths[i+1], cell)
		}
		p.blank()
	}
}

// clock writes a moment of a run as m:ss, or as h:mm:ss from the first hour.
func clock(seconds int64) string {
	if seconds < 3600 {
		return fmt.Sprintf("%d:%02d", seconds/60, seconds%60)
	}
	return fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

// chart draws nodes and pods over time. The two rows of nodes share a scale, as do those of pods.
func (p *simulationPage) chart(r *simulate.Result) {
	const labelWidth, peakWidth = 13, 7
	width := min(len(r.Samples), max(p.Width-labelWidth-peakWidth, 20))
	var warm, cold, running, pending []int
	for i := range width {
		var s simulate.Sample
		for _, one := range r.Samples[i*len(r.Samples)/width : (i+1)*len(r.Samples)/width] {
			s.WarmNodes, s.ColdNodes = max(s.WarmNodes, one.WarmNodes), max(s.ColdNodes, one.ColdNodes)
			s.RunningPods, s.PendingPods = max(s.RunningPods, one.RunningPods), max(s.PendingPods, one.PendingPods)
		}
		warm, cold = append(warm, s.WarmNodes), append(cold, s.ColdNodes)
		running, pending = append(running, s.RunningPods), append(pending, s.PendingPods)
	}
	draw := func(label string, c colour, values, sibling []int) {
		bars, top := []rune("·▁▂▃▄▅▆▇█"), max(slices.Max(values), slices.Max(sibling), 1)
		var line strings.Builder
		for _, value := range values {
			line.WriteRune(bars[(value*(len(bars)-1)+top-1)/top])
		}
		fmt.Fprintf(&p.text, "%-*s%s%*d\n", labelWidth, label, p.paint(c, line.String()), peakWidth, slices.Max(values))
	}
	draw("warm nodes", green, warm, cold)
	draw("cold nodes", yellow, cold, warm)
	draw("running pods", green, running, pending)
	draw("waiting pods", red, pending, running)
	fmt.Fprintf(&p.text, "%*s0:00%*s%*s\n", labelWidth, "", width-len("0:00"), clock(r.DurationSeconds), peakWidth, "peak")
}
