package diagnosis

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// StartPartners is for a pod whose required affinity asks for pods that are about to run, as when a chart is installed. If
// it has a place only beside them, they are bound until restore is called, and the question must be asked anew.
// Otherwise there are no partners, and the state stays as it was.
func (j *Judge) StartPartners(q *Question) (partners []cluster.Ref, restore func()) {
	p := &placer{Judge: j, Replicas: &Replicas{}}
	partners = p.startPartners(q, map[cluster.Ref]bool{q.Workload.Ref: true})
	if partners == nil || !slices.ContainsFunc(q.shortlist(), j.State.Check(q.Check.Candidate).Feasible) {
		p.restore()
		return nil, func() {}
	}
	return partners, p.restore
}

// WaitsForPartners reports whether the pod has a place once the workloads run that its affinity asks for.
func (j *Judge) WaitsForPartners(q *Question) bool {
	partners, restore := j.StartPartners(q)
	restore()
	return len(partners) > 0
}

// startPartners returns the workloads that it started for a pod. It passes over those that were tried, since they may form a ring.
func (p *placer) startPartners(q *Question, tried map[cluster.Ref]bool) (partners []cluster.Ref) {
	affinity := q.Check.Template.PodAffinity
	if affinity == nil || len(q.Holds) > 0 || q.anyNode(q.Check.Feasible) {
		return nil
	}
	terms := affinity.RequiredDuringSchedulingIgnoredDuringExecution
	selectors := make([]labels.Selector, len(terms))
	for i, term := range terms {
		selectors[i] = cluster.Selector(term.LabelSelector)
	}
	isNamed := func(w *cluster.Workload) bool {
		for i := range terms {
			// Which other namespaces the term reaches is left to the caller's check.
			reaches := w.Namespace == q.Check.Namespace || len(terms[i].Namespaces) > 0 || terms[i].NamespaceSelector != nil
			if reaches && terms[i].LabelSelector != nil && selectors[i].Matches(labels.Set(w.Template.Labels)) {
				return true
			}
		}
		return false
	}
	for _, w := range p.workloads() {
		if isNamed(w) && !tried[w.Ref] && p.start(w, tried) {
			partners = append(partners, w.Ref)
		}
	}
	return partners
}

// start binds the pods of a workload that has none running, after its own partners', and reports whether any had a place.
func (p *placer) start(w *cluster.Workload, tried map[cluster.Ref]bool) bool {
	if w.OnDemand || w.WantsNoPods() || slices.ContainsFunc(w.Pods, IsRunning) {
		return false
	}
	if tried[w.Ref] = true; w.Template.PodAffinity != nil {
		p.startPartners(p.NextPod(w), tried)
	}
	before := len(p.Nodes)
	switch pending := slices.IndexFunc(w.Pods, IsPending); {
	case w.Role() == cluster.Daemon:
		q := p.NextPod(w)
		refuses := func(node *schedule.Node) bool {
			return len(q.Holds) > 0 || !q.Check.Eligible(node) || !p.takes(node, q)
		}
		for _, node := range slices.DeleteFunc(slices.Clone(q.shortlist()), refuses) {
			p.bind(q, node)
			p.Fit++
		}
	case pending >= 0:
		p.place(false, func() *Question { return p.ExistingPod(w, w.Pods[pending]) })
	case !w.Stored && !w.Inferred:
		p.placeMissing(w, w.Desired())
	}
	return len(p.Nodes) > before
}
