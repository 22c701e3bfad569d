// Package status answers "is Tollgate working, and what depends on it?". Its types are the JSON that
// the plugin prints.
package status

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/taint"
)

// State is what is known of the webhook.
type State string

// The states.
const (
	// Answering means that the webhook answered the probe.
	Answering State = "Answering"
	// NotAnswering means that the webhook is installed, and did not answer.
	NotAnswering State = "NotAnswering"
	// NotInstalled means that the cluster has no webhook of Tollgate's.
	NotInstalled State = "NotInstalled"
	// Unknown means that the webhook is installed, and the probe showed nothing either way.
	Unknown State = "Unknown"
	// NotProbed means that only files were read.
	NotProbed State = "NotProbed"
)

// Webhook is the outcome of a probe of the webhook.
type Webhook struct {
	// State says whether the webhook answered.
	State State `json:"state"`
	// ExpandsWildcards is true if it expanded the probe's wildcard.
	ExpandsWildcards bool `json:"expandsWildcards"`
	// Namespace is the namespace in which the probe was made.
	Namespace string `json:"namespace,omitempty"`
	// Detail says more about the state.
	Detail string `json:"detail,omitempty"`
}

// Resource says which resource this is, and whether it is in force.
type Resource struct {
	// Name is the resource's name.
	Name string `json:"name"`
	// Ready is true if its Ready condition is.
	Ready bool `json:"ready"`
	// Message says why it is not Ready.
	Message string `json:"message,omitempty"`
}

// Policy is the state of a PlacementPolicy.
type Policy struct {
	Resource
	// DryRun is true if the policy is a dry run.
	DryRun bool `json:"dryRun"`
	// MatchedPods counts the pods that it applies to, in all namespaces. It is left out until the policy is Ready and the controller
	// has counted.
	MatchedPods *int32 `json:"matchedPods,omitempty"`
	// OutdatedPods counts those that run without something that it gives.
	OutdatedPods *int32 `json:"outdatedPods,omitempty"`
}

// Status describes Tollgate's state in a cluster.
type Status struct {
	// Webhook says whether the webhook answers.
	Webhook Webhook `json:"webhook"`
	// Policies has the state of each PlacementPolicy.
	Policies []Policy `json:"policies"`
	// Gates has the state of each NodeGate.
	Gates []Gate `json:"gates"`
	// Guards has the state of each TaintGuard.
	Guards []Guard `json:"guards"`
	// Relocations has the state of each Relocation.
	Relocations []Relocation `json:"relocations"`
	// Moves has the moves whose old pod is released. It comes from the pods, so it may name a Relocation that is gone.
	Moves []Move `json:"moves"`
	// PoliciesUnread is true if the cluster's policies could not be listed.
	PoliciesUnread bool `json:"policiesUnread,omitempty"`
	// KnownKeys has the taint keys that wildcards can match. It leaves out Kubernetes' lifecycle taints, which are always known.
	KnownKeys []string `json:"knownKeys"`
	// Wildcards has each wildcard that is in use.
	Wildcards []Wildcard `json:"wildcards"`
	// Dependents has the policies, namespaces and workloads that need the webhook.
	Dependents []cluster.Ref `json:"dependents"`
	// Missed has the workloads whose pods lack what they would be given now.
	Missed []admission.Missed `json:"missed"`
	// Unconfined has the DaemonSets that are outside a policy with confineDaemonSets.
	Unconfined []admission.Unconfined `json:"unconfinedDaemonSets"`
	// Outside has the workloads with pods on nodes that an enforced policy rules out.
	Outside []Outside `json:"outside"`
	// Violating has the workloads with pods that a guard does not allow.
	Violating []Violating `json:"violating"`
	// Blocked has the workloads whose next pod a guard refuses.
	Blocked []Blocked `json:"blocked"`
	// Offer is set if a Relocation could replace pods that missed their policy.
	Offer *Offer `json:"relocationOffer,omitempty"`
	// Problems has a sentence for each thing that is wrong.
	Problems []string `json:"problems"`
	// Warnings has a sentence for each thing that may need attention.
	Warnings []string `json:"warnings"`
	// NotChecked has a sentence for each thing that the answer leaves out.
	NotChecked gap.List `json:"notChecked"`
}

// New describes the snapshot's policies and namespaces, and those of its workloads that are given.
// now is zero for files, whose age is unknown.
func New(snapshot *cluster.Snapshot, workloads []*cluster.Workload, settings cluster.Settings, webhook Webhook, now time.Time) *Status {
	catalogue := snapshot.Catalogue()
	s := &builder{
		Status:    &Status{Webhook: webhook, NotChecked: slices.Concat(snapshot.Unseen, snapshot.KeysUnseen)},
		snapshot:  snapshot,
		catalogue: catalogue,
		gates:     gate.All(snapshot.Gates),
		policies:  policy.SetOf(snapshot, settings),
		nodes:     map[string]*corev1.Node{},
	}
	for _, node := range snapshot.Nodes {
		s.nodes[node.Name] = node
	}
	s.PoliciesUnread = snapshot.Lacks("", "placementpolicies")
	// A key has at most one slash.
	s.KnownKeys = slices.DeleteFunc(slices.Concat(catalogue.Match("*"), catalogue.Match("*/*")), taint.IsLifecycle)
	slices.Sort(s.KnownKeys)
	for _, p := range snapshot.Policies {
		s.addPolicy(p)
	}
	for _, g := range s.gates {
		s.addGate(g, now)
	}
	for _, g := range s.policies.Guards() {
		s.addGuard(g)
	}
	for _, name := range slices.Sorted(maps.Keys(snapshot.Namespaces)) {
		if name != settings.TollgateNamespace {
			s.addAnnotations(cluster.Ref{Kind: "Namespace", Name: name}, snapshot.Namespaces[name].Annotations)
		}
	}
	for _, w := range workloads {
		if w.Namespace != settings.TollgateNamespace {
			s.addWorkload(w)
		}
	}
	s.judgeWebhook()
	s.addRelocations(workloads, now)
	s.Missed = admission.MissedPolicies(snapshot, workloads, s.policies)
	s.reportMissed()
	s.offerRelocation(now)
	return s.Status
}

func (s *builder) judgeWebhook() {
	switch state := s.Webhook.State; {
	case state == Unknown:
		s.NotChecked = append(s.NotChecked, gap.Unreadable("whether the webhook answers: %s", s.Webhook.Detail))
	case state == Answering && !s.Webhook.ExpandsWildcards && len(s.Wildcards) > 0:
		s.Warnings = append(s.Warnings,
			"The controller runs with --wildcards=false, so patterns get none of the keys shown beyond those already stored.")
	case (state == NotAnswering || state == NotInstalled) && len(s.Dependents) > 0:
		who := s.Dependents[0].String() + " needs"
		if others := len(s.Dependents) - 1; others > 0 {
			who = fmt.Sprintf("%s and %d more need", s.Dependents[0], others)
		}
		s.Problems = append(s.Problems,
			fmt.Sprintf("%s the webhook: new pods get only what their templates hold, "+
				"and a literal * is refused. Look at the controller in namespace %s, or apply the output of render.",
				who, s.policies.Settings().TollgateNamespace))
	}
}
