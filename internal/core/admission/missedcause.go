package admission

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
)

// Cause is why a stored pod lacks what admission would give it now.
type Cause string

// The causes.
const (
	// CauseOlder means that the pod is older than the policy, or than the label or annotation that makes the policy reach it.
	CauseOlder Cause = "OlderThanPolicy"
	// CauseUnknown means that nothing shows whether the pod should have got the placement when it was created.
	CauseUnknown Cause = "Unknown"
	// CauseWebhook means that the pod should have got the placement when it was created, so the webhook did not answer.
	CauseWebhook Cause = "WebhookMissed"
)

// Worse returns the cause that calls for more attention. The empty one calls for none.
func (c Cause) Worse(other Cause) Cause {
	order := []Cause{CauseOlder, CauseUnknown, CauseWebhook}
	if slices.Index(order, other) > slices.Index(order, c) {
		return other
	}
	return c
}

// Lack is a source that a pod has missed, and since when such a pod is owed it. Replicas that are alike share it.
type Lack struct {
	Source policy.Source
	// since is the last change that bears on it, and change says what that was.
	since  time.Time
	change string
	// doubt says why there may have been a later change, or is "".
	doubt string
	// superseded is set if the pod has another value, which is either an earlier one of the policy's or its author's own.
	superseded bool
	// byAbsence is set if removing a label could have brought the pod under the policy. That leaves no date.
	byAbsence bool
}

// Cause judges a pod by its creation time, and says why. It returns "" if that pod lacks nothing after all.
// Times are whole seconds, so a pod from the very second of a change counts as older.
func (l *Lack) Cause(created time.Time) (cause Cause, why string) {
	switch {
	case !created.IsZero() && !created.After(l.since):
		return CauseOlder, l.change
	case l.superseded && l.doubt == "":
		return "", ""
	case l.doubt != "":
		return CauseUnknown, l.doubt
	case created.IsZero():
		return CauseUnknown, "the pod's age is not known"
	case l.byAbsence:
		return CauseWebhook, "the webhook did not answer, unless its namespace has lost a label since"
	default:
		return CauseWebhook, "the webhook did not answer"
	}
}

func (l *Lack) changedAt(at time.Time, change string) {
	if at.After(l.since) {
		l.since, l.change = at, change
	}
}

func (l *Lack) doubts(why string) { l.doubt = cmp.Or(l.doubt, why) }

// History dates what stored pods lack.
type History struct {
	policies, keyless *policy.Set
	// Reach is that of the policies.
	Reach  policy.Reach
	stored map[string]*v1alpha1.PlacementPolicy
}

// NewHistory takes the objects that the set was compiled from, with their status.
func NewHistory(policies *policy.Set, objects []*v1alpha1.PlacementPolicy) *History {
	h := &History{
		policies: policies, keyless: policies.WithKeys(nil), Reach: policies.Reach(), stored: map[string]*v1alpha1.PlacementPolicy{},
	}
	for _, p := range objects {
		h.stored[p.Name] = p
	}
	return h
}

// Lacks returns what a stored pod has missed. authored is its workload's template, or nil if that is not known.
func (h *History) Lacks(subject policy.Subject, authored *cluster.Template) []Lack {
	var lacks []Lack
	lacked := Lacked(subject, h.policies, h.keyless)
	for _, source := range lacked {
		lacks = append(lacks, h.date(source, subject))
	}
	if subject.Role == cluster.Daemon {
		return lacks
	}
	for _, source := range h.policies.Superseded(subject, authored) {
		if !slices.Contains(lacked, source) {
			l := Lack{Source: source, superseded: true}
			h.datePolicy(&l, source.Name, "the policy")
			if authored != nil {
				l.doubts("it has a value that the policy does not give now")
			}
			lacks = append(lacks, l)
		}
	}
	return lacks
}

func (h *History) date(source policy.Source, subject policy.Subject) Lack {
	// Of the policies that import a source, the first to reach the pod counts.
	var first *Lack
	for _, match := range h.Reach.Matches(subject) {
		if match.Trial != nil || !match.Brings(source) {
			continue
		}
		l := Lack{Source: source}
		h.datePolicy(&l, match.Source.Name, "the policy")
		if p := h.stored[match.Source.Name]; p != nil {
			var keys []string
			requirements, _ := cluster.Selector(p.Spec.NamespaceSelector).Requirements()
			for _, r := range requirements {
				keys = append(keys, r.Key())
				_, has := subject.Namespace.Labels[r.Key()]
				l.byAbsence = l.byAbsence || !has
			}
			l.dateNamespace(subject.Namespace, keys, nil)
		}
		if first == nil || l.doubt == "" && (first.doubt != "" || l.since.Before(first.since)) {
			first = &l
		}
	}
	l := *cmp.Or(first, &Lack{Source: source})
	if !source.Enforced {
		l.dateNamespace(subject.Namespace, []string{v1alpha1.IgnoreLabel}, policy.NamespaceAnnotations())
	}
	// Another policy may have overruled this one when the pod was created.
	for _, other := range policy.AppliedResources(&subject.Template) {
		if other.Kind == policy.FromPolicy && (source.Kind != policy.FromPolicy || other.Name != source.Name) {
			h.datePolicy(&l, other.Name, "policy "+other.Name)
		}
	}
	if source.Kind == policy.FromProfile {
		l.doubts("the profile may be newer")
	}
	if !slices.Contains(h.keyless.Decide(subject).Applied, source) {
		l.doubts("the keys that its wildcards match may be newer")
	}
	return l
}

func (h *History) datePolicy(l *Lack, name, called string) {
	p := h.stored[name]
	if p == nil || p.Spec.DryRun {
		l.doubts(called + " is no longer in force")
		return
	}
	l.changedAt(p.CreationTimestamp.Time, called+" is newer")
	ready := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case p.CreationTimestamp.IsZero():
		l.doubts("read from a manifest, which may not be applied yet")
	case p.Status.InForceSince != nil && ready != nil && ready.ObservedGeneration == p.Generation:
		l.changedAt(p.Status.InForceSince.Time, called+" has changed since")
	case p.Generation > 1:
		l.doubts(called + " was changed at a time that no controller has recorded")
	}
}

func (l *Lack) dateNamespace(namespace *cluster.Namespace, labels, annotations []string) {
	last, known := namespace.LastWritten(labels, annotations)
	l.changedAt(last, "its namespace was labelled or annotated later")
	if !known {
		l.doubts("its namespace may have been labelled or annotated later")
	}
}
