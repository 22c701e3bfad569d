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
	Answering    State = "Answering"
	NotAnswering State = "NotAnswering"
	NotInstalled State = "NotInstalled"
	// Unknown means installed, with a probe that showed nothing.
	Unknown State = "Unknown"
	// NotProbed means that only files were read.
	NotProbed State = "NotProbed"
)

// Webhook is the outcome of a probe.
type Webhook struct {
	State            State `json:"state"`
	ExpandsWildcards bool  `json:"expandsWildcards"`
	// Namespace is where the probe was made.
	Namespace string `json:"namespace,omitempty"`
	Detail    string `json:"detail,omitempty"`
}

// Resource is the state of one of Tollgate's resources.
type Resource struct {
	Name    string `json:"name"`
	Ready   bool   `json:"ready"`
	Message string `json:"message,omitempty"`
}

// Policy is the state of a PlacementPolicy.
type Policy struct {
	Resource
	DryRun bool `json:"dryRun"`
	// MatchedPods and OutdatedPods are the controller's counts over all namespaces, if it has made them.
	MatchedPods  *int32 `json:"matchedPods,omitempty"`
	OutdatedPods *int32 `json:"outdatedPods,omitempty"`
}

// Status is the answer.
type Status struct {
	Webhook     Webhook      `json:"webhook"`
	Policies    []Policy     `json:"policies"`
	Gates       []Gate       `json:"gates"`
	Guards      []Guard      `json:"guards"`
	Relocations []Relocation `json:"relocations"`
	// Moves comes from the pods, so it may name a Relocation that is gone.
	Moves []Move `json:"moves"`
	// PoliciesUnread is set if the cluster may have more than Policies.
	PoliciesUnread bool `json:"policiesUnread,omitempty"`
	// KnownKeys leaves out the lifecycle keys, which are always known.
	KnownKeys []string   `json:"knownKeys"`
	Wildcards []Wildcard `json:"wildcards"`
	// Dependents are the objects that need the webhook.
	Dependents []cluster.Ref `json:"dependents"`
	// Missed holds the workloads whose pods lack what they would be given now.
	Missed     []admission.Missed     `json:"missed"`
	Unconfined []admission.Unconfined `json:"unconfinedDaemonSets"`
	Outside    []Outside              `json:"outside"`
	Violating  []Violating            `json:"violating"`
	Blocked    []Blocked              `json:"blocked"`
	Offer      *Offer                 `json:"relocationOffer,omitempty"`
	Problems   []string               `json:"problems"`
	Warnings   []string               `json:"warnings"`
	NotChecked gap.List               `json:"notChecked"`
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
