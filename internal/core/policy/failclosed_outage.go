package policy

import (
	"slices"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// Blocking is a policy with failClosed that refuses pods while no webhook gives them their placement.
type Blocking struct {
	// Policy names the policy.
	Policy string `json:"policy"`
	// Workloads are those whose next pod it would refuse.
	Workloads []cluster.Ref `json:"workloads"`
}

// BlockingWithoutWebhook lists every policy that has an admission policy, strongest first.
func (s *Set) BlockingWithoutWebhook(snapshot *cluster.Snapshot) (all []Blocking) {
	for _, p := range s.policies {
		if p.refusesPods() {
			all = append(all, Blocking{Policy: p.source.Name, Workloads: []cluster.Ref{}})
		}
	}
	if len(all) == 0 {
		return nil
	}
	for _, w := range snapshot.Workloads() {
		if isPastAdmission(w) {
			continue
		}
		subject := Subject{Namespace: snapshot.Namespace(w.Namespace), Role: w.Role()}
		subject.Template = new(Preview).builtIn(w.Template, subject.Namespace, snapshot.RuntimeClasses[w.Template.RuntimeClassName], s.settings)
		subject.Template.Labels = w.PodLabels()
		refusals := s.Refusals(subject)
		for i, b := range all {
			// A workload that is known only by its pods shows what the webhook gave them as its own.
			given := w.Inferred && s.FailsClosedFor(subject) &&
				slices.Contains(appliedIDs(&w.Template), Source{Kind: FromPolicy, Name: b.Policy}.ID())
			if given || slices.ContainsFunc(refusals, func(r Refusal) bool { return r.Policy == b.Policy }) {
				all[i].Workloads = append(all[i].Workloads, w.Ref)
			}
		}
	}
	return all
}
