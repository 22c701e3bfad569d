package simulate

import (
	"slices"
	"time"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/plugin/engine"
	"tollgate.dev/tollgate/internal/plugin/engine/timeline"
)

// Result is the answer for one scenario.
type Result struct {
	// Name is the scenario's name.
	Name string `json:"name"`
	// AutoscalerVersion is the version of cluster-autoscaler that was simulated.
	AutoscalerVersion string `json:"autoscalerVersion"`
	// DurationSeconds is the length of the scenario.
	DurationSeconds int64 `json:"durationSeconds"`
	// Seed is the value of --seed.
	Seed uint64 `json:"seed"`
	// Events is the timeline. Of a DaemonSet's pods, it has only evictions and refusals.
	Events []timeline.Event `json:"events"`
	// Summary has the run's figures.
	Summary Summary `json:"summary"`
	// Samples has the data of the chart, at even intervals.
	Samples []Sample `json:"samples"`
	// Remedies has the other settings that were simulated, because this run wasted a node or left a pod waiting.
	Remedies []Remedy `json:"remedies"`
	// Random has a sentence for each choice in this run that the real autoscaler makes at random.
	Random []string `json:"random"`
	// NotChecked has a sentence for each part of the input that the model leaves out or guesses.
	NotChecked gap.List `json:"notChecked"`
}

// Summary is a run in figures. DaemonSets' pods count only as evictions.
type Summary struct {
	// NodesBought counts the nodes that the autoscaler asked for.
	NodesBought int `json:"nodesBought"`
	// NodesDeleted counts the nodes that were deleted.
	NodesDeleted int `json:"nodesDeleted"`
	// PeakNodes is the most nodes at any one time.
	PeakNodes int `json:"peakNodes"`
	// NodesWasted counts the nodes that were bought for pods and ran none. A node that a pod still waits for at the end does not
	// count.
	NodesWasted int `json:"nodesWasted"`
	// NodeMinutes adds up the time of every node, from its request to its deletion or the end.
	NodeMinutes float64 `json:"nodeMinutes"`
	// NodeMinutesWasted is the same for the wasted nodes.
	NodeMinutesWasted float64 `json:"nodeMinutesWasted"`

	// PodsScheduled counts the pods that got a node.
	PodsScheduled int `json:"podsScheduled"`
	// PodsFinished counts the pods that finished.
	PodsFinished int `json:"podsFinished"`
	// PodsEvicted counts the pods that were evicted.
	PodsEvicted int `json:"podsEvicted"`
	// PodsPending counts the pods that still wait at the end. Their waits so far count in the next two fields.
	PodsPending int `json:"podsPending"`
	// MeanWaitSeconds is how long a pod waited for a node, on average.
	MeanWaitSeconds int64 `json:"meanWaitSeconds"`
	// MaxWaitSeconds is the longest wait.
	MaxWaitSeconds int64 `json:"maxWaitSeconds"`
	// PodsRefused counts the pods that are lacking at the end, because the API server will not create them.
	PodsRefused int `json:"podsRefused"`
}

// HasFinding reports whether the run wasted a node, or left a pod that never ran.
func (s Summary) HasFinding() bool { return s.wastesOrWaits() || s.PodsRefused > 0 }

// wastesOrWaits reports whether there is a finding that the autoscaler's settings might bear on.
func (s Summary) wastesOrWaits() bool { return s.NodesWasted > 0 || s.PodsPending > 0 }

func seconds(d time.Duration) int64 { return int64(d / time.Second) }

func addOnce(sentences *[]string, sentence string) {
	if !slices.Contains(*sentences, sentence) {
		*sentences = append(*sentences, sentence)
	}
}

func tenths(x float64) float64 { return float64(int64(x*10+0.5)) / 10 }

func (s *simulation) notChecked(gaps ...gap.Gap) {
	for _, g := range gaps {
		if !s.noted[g] {
			s.noted[g], s.result.NotChecked = true, append(s.result.NotChecked, g)
		}
	}
}

func (s *simulation) countWait(p *engine.Pod) {
	wait := seconds(s.Now - p.Born)
	s.waited += wait
	s.result.Summary.MaxWaitSeconds = max(s.result.Summary.MaxWaitSeconds, wait)
}

// summarize ends the run.
func (s *simulation) summarize() {
	pending := 0
	for p := range s.Pods() {
		if p.Active() && p.Node == "" && p.Workload.Role() == cluster.Ordinary {
			pending++
			s.countWait(p)
		}
	}
	for _, d := range s.DaemonSets {
		if slices.ContainsFunc(d.CurrentPods(), func(p *cluster.Pod) bool { return p.Node == "" }) {
			s.notChecked(gap.Unmodelled("%s ends with a pod that cannot start on its node, which is not counted as waiting", d))
		}
	}
	for w := range s.Workloads() {
		if w.Role() == cluster.Ordinary {
			s.result.Summary.PodsRefused += w.Refused
		}
	}
	s.noteStalledStatefulSets()
	s.scaler.Finish()
	sum, usage := &s.result.Summary, s.scaler.Usage
	sum.NodesBought, sum.NodesDeleted, sum.PeakNodes, sum.NodesWasted = usage.Bought, usage.Deleted, usage.Peak, usage.Wasted
	sum.NodeMinutes, sum.NodeMinutesWasted = tenths(usage.Minutes), tenths(usage.MinutesWasted)
	sum.PodsPending, sum.MeanWaitSeconds = pending, s.waited/int64(max(sum.PodsScheduled+pending, 1))
	s.result.Random = s.scaler.Random
}

// noteStalledStatefulSets names those that lack pods for a reason which no count shows.
func (s *simulation) noteStalledStatefulSets() {
	var gaps gap.List
	for w := range s.Workloads() {
		if p := w.WaitsFor(); p != nil && p.Node != "" && len(w.CurrentPods()) < w.Desired() {
			gaps = append(gaps, gap.Unmodelled("%s ends with %d of %d pods, as it waits for %s, which is taken never to become ready",
				w, len(w.CurrentPods()), w.Desired(), p.Name))
		}
	}
	s.notChecked(gaps.Sorted()...)
}
