package simulate

import "time"

// Sample has the highest counts from its time to that of the next sample. So a spike shows, however long the run.
type Sample struct {
	// AtSeconds is the time since the start.
	AtSeconds int64 `json:"atSeconds"`
	// ColdNodes counts the nodes that are booting, or still have a taint with which they joined.
	ColdNodes int `json:"coldNodes"`
	// WarmNodes counts the other nodes.
	WarmNodes int `json:"warmNodes"`
	// PendingPods counts the pods that wait for a node.
	PendingPods int `json:"pendingPods"`
	// RunningPods counts the pods that run.
	RunningPods int `json:"runningPods"`
}

// sampleUntil notes that the cluster stays as it is from now until a time.
func (s *simulation) sampleUntil(t time.Duration) {
	const samples = 60
	if t <= s.Now {
		return
	}
	cold := s.scaler.ColdNodes()
	first, last := min(int64(s.Now)*samples/int64(s.End), samples-1), (int64(min(t, s.End))*samples-1)/int64(s.End)
	for i := first; i <= last; i++ {
		if int(i) == len(s.result.Samples) {
			s.result.Samples = append(s.result.Samples, Sample{AtSeconds: seconds(s.End) * i / samples})
		}
		m := &s.result.Samples[i]
		m.ColdNodes, m.WarmNodes = max(m.ColdNodes, cold), max(m.WarmNodes, len(s.scaler.Nodes)-cold)
		m.PendingPods, m.RunningPods = max(m.PendingPods, s.Pending), max(m.RunningPods, s.Running)
	}
}
