package whatif

import (
	"cmp"
	"slices"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// Service counts a workload's pods that run and are ready, through a failure.
type Service struct {
	// Ref names the workload.
	cluster.Ref
	// Before counts its ready pods before the failure.
	Before int `json:"before"`
	// AtOnce counts those that are left when the nodes fail.
	AtOnce int `json:"atOnce"`
	// InTheEnd counts them once Kubernetes has replaced what it can.
	InTheEnd int `json:"inTheEnd"`
	// WithRemedy counts them once the failed nodes are out of service.
	WithRemedy int `json:"withRemedy"`
	// FirstBackSeconds is when its first new pod starts, or 0 if none does.
	FirstBackSeconds int64 `json:"firstBackSeconds,omitempty"`
	// LastBackSeconds is when its last new pod starts, or 0 if none does.
	LastBackSeconds int64 `json:"lastBackSeconds,omitempty"`
	// Shortfalls says why pods do not come back.
	Shortfalls []Shortfall `json:"shortfalls"`
	// DespiteRemedy says why a pod would find no node even with the remedy.
	DespiteRemedy string `json:"despiteRemedy,omitempty"`
	// RolloutBlocked is true under Recreate, if the pods are replaced but the next rollout waits for those that stay Terminating.
	RolloutBlocked bool `json:"rolloutBlocked,omitempty"`
}

// Shortfall is some of a workload's pods that do not come back, for one reason.
type Shortfall struct {
	// Type is the kind of reason.
	Type ShortfallType `json:"type"`
	// Pods counts the pods.
	Pods int `json:"pods"`
	// Message says why they do not come back.
	Message string `json:"message"`
}

// ShortfallType is why a pod does not come back.
type ShortfallType string

// The types of shortfall.
const (
	// NotEvicted means that the pods stay on their dead node, and their controller goes on counting them.
	NotEvicted ShortfallType = "NotEvicted"
	// AwaitsTermination means that no new pod is made for as long as the old one is Terminating.
	AwaitsTermination ShortfallType = "Terminating"
	// AwaitsVolume means that the new pods have a node, but their volume is attached to a dead one.
	AwaitsVolume ShortfallType = "VolumeAttached"
	// Unschedulable means that the new pods find no node.
	Unschedulable ShortfallType = "Unschedulable"
	// AwaitsNode means that the new pods need a node that a pool could add.
	AwaitsNode ShortfallType = "Provisionable"
	// NotReplaced means that no new pod is made.
	NotReplaced ShortfallType = "NotReplaced"
)

// waitsForNode reports whether anything that it lacks depends on the dead nodes' letting go.
func (s *Service) waitsForNode() bool {
	// A Terminating pod can keep its successor off every node, by anti-affinity or a claim for one pod.
	return s.lacks(NotEvicted) || s.lacks(AwaitsTermination) || s.lacks(AwaitsVolume) || s.lacks(Unschedulable)
}

func (s *Service) lacks(t ShortfallType) bool {
	return slices.ContainsFunc(s.Shortfalls, func(short Shortfall) bool { return short.Type == t })
}

// Severity is how badly a failure hits a workload. The worst comes first.
type Severity int

// The severities.
const (
	StaysDown Severity = iota
	DownMeanwhile
	StaysShort
	Recovers
)

// Severity sums the counts up.
func (s *Service) Severity() Severity {
	switch {
	case s.InTheEnd == 0:
		return StaysDown
	case s.AtOnce == 0:
		return DownMeanwhile
	case s.InTheEnd < s.Before || len(s.Shortfalls) > 0:
		return StaysShort
	default:
		return Recovers
	}
}

func worstFirst(a, b Service) int {
	return cmp.Or(cmp.Compare(a.Severity(), b.Severity()), cmp.Compare(b.Before-b.InTheEnd, a.Before-a.InTheEnd), a.Compare(b.Ref))
}

// follow starts to count for a workload, just before it first loses a pod.
func (f *failure) follow(w *engine.Workload) {
	if f.services[w] == nil && w.Role() == cluster.Ordinary {
		before := serving(w)
		f.services[w] = &Service{Ref: w.Ref, Before: before, AtOnce: before}
	}
}

func serving(w *engine.Workload) (n int) {
	for _, p := range w.ActivePods() {
		if p.Serving() {
			n++
		}
	}
	return n
}

// shortfalls says why a workload's pods have not come back. lost holds those that were evicted.
func (c *comparison) shortfalls(w *engine.Workload, lost []*engine.Pod) (all []Shortfall) {
	add := func(t ShortfallType, message string) {
		i := slices.IndexFunc(all, func(s Shortfall) bool { return s.Type == t && s.Message == message })
		if i < 0 {
			i, all = len(all), append(all, Shortfall{Type: t, Message: message})
		}
		all[i].Pods++
	}
	for _, p := range lost {
		switch last := lastSuccessor(p); {
		case last.Active():
		case !last.Gone && w.Replacement.AfterTermination && !c.model.JobFailed(last):
			add(AwaitsTermination, c.whyNone(last))
		default:
			add(NotReplaced, cmp.Or(c.whyNone(last), "no controller replaces a bare pod"))
		}
	}
	var unplaced string
	for _, p := range w.ActivePods() {
		switch {
		case p.AwaitsClaim != "":
			add(AwaitsVolume, "the volume of claim "+p.AwaitsClaim+" stays attached to the dead node")
		case p.Host != nil && p.Host.Dead():
			add(NotEvicted, whyNotEvicted(p))
		case p.Pool != nil:
			add(AwaitsNode, p.Pool.String()+" could add one")
		case p.Node == "" && p.Made:
			if unplaced == "" {
				unplaced = whyUnplaced(c.model, w)
			}
			add(Unschedulable, unplaced)
		}
	}
	return all
}

func whyNotEvicted(p *engine.Pod) string {
	switch {
	case p.Placed:
		return "it tolerates the taints of a dead node, and is sent there"
	case p.Host.HasHealthTaint():
		return "it tolerates node.kubernetes.io/unreachable for ever"
	default:
		return "its node gets no NoExecute taint"
	}
}

// whyUnplaced gives the nearest miss of a workload's first new pod that has no node, or "" if there is no such pod.
func whyUnplaced(model *engine.Cluster, w *engine.Workload) string {
	pods := w.ActivePods()
	i := slices.IndexFunc(pods, func(p *engine.Pod) bool { return p.Made && p.Node == "" && p.Pool == nil })
	if i < 0 {
		return ""
	}
	why, _ := whyPending(model, pods[i])
	return why
}
