package diagnosis

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/policy"
)

// The fields of a policy that can be why it matches nothing.
const (
	fieldNamespaceSelector = "namespaceSelector"
	fieldPodSelector       = "podSelector"
	fieldSystemNamespaces  = "includeSystemNamespaces"
)

// NoMatch is why a policy selects no workload.
type NoMatch struct {
	// Field is the field of the policy's spec that is at fault, if that is known.
	Field string `json:"field,omitempty"`
	// Message says why nothing matches.
	Message string `json:"message"`
	// Nearest is set if something has a label like the one that the policy asks for.
	Nearest *NearestLabel `json:"nearest,omitempty"`
	// Undecided is true if the policy may match something by labels that were not read.
	Undecided bool `json:"undecided,omitzero"`
}

// NearestLabel is the label that comes closest to a requirement, on the object that comes closest to the selector.
type NearestLabel struct {
	// Requirement is the part of the selector that is not met.
	Requirement string `json:"requirement"`
	// Label is the label that comes closest to it.
	Label string `json:"label"`
	// On is the object that has this label.
	On cluster.Ref `json:"on"`
}

// PolicyMatch is whom a policy selects, or why nobody.
type PolicyMatch struct {
	// Namespaces are those that it selects, with or without workloads.
	Namespaces []string
	Workloads  []*cluster.Workload
	// Undecided names the namespaces in which it may select more, by labels that were not read.
	Undecided  []string
	NoMatch    *NoMatch
	NotChecked gap.List
}

// MatchPolicy holds a policy, in force or not, against some workloads. within says where those were looked for, if not everywhere.
func MatchPolicy(p *v1alpha1.PlacementPolicy, snapshot *cluster.Snapshot, workloads []*cluster.Workload, within string) PolicyMatch {
	selected := policy.Select(p, snapshot, workloads)
	m := PolicyMatch{Workloads: selected.Workloads, Undecided: selected.Undecided, NotChecked: selected.Guesses}
	namespaces, pods := cluster.Selector(p.Spec.NamespaceSelector), cluster.Selector(p.Spec.PodSelector)
	known := knownNamespaces(snapshot, workloads)
	for _, namespace := range known {
		if namespaces.Matches(labels.Set(namespace.Labels)) && (p.Spec.IncludeSystemNamespaces || !policy.IsSystemNamespace(namespace.Name)) {
			m.Namespaces = append(m.Namespaces, namespace.Name)
		}
	}
	if len(selected.Undecided) > 0 {
		m.NotChecked = append(m.NotChecked, gap.Missing("the policy selects by the labels of namespaces that are not in the input: %s",
			strings.Join(selected.Undecided, ", ")))
	}
	switch {
	case len(m.Workloads) > 0:
	case len(known) == 0 && !snapshot.Live:
		m.NoMatch = &NoMatch{Message: "The input has no workloads; add some with -f, or the cluster's with --live."}
	case len(m.Namespaces) == 0 && snapshot.Lacks("", "namespaces"):
		m.NoMatch = &NoMatch{Undecided: true, Message: "It may match some in the namespaces that could not be read."}
	case len(selected.Undecided) > 0:
		m.NoMatch = &NoMatch{
			Undecided: true, Field: fieldNamespaceSelector,
			Message: "It may match some once their Namespace objects are in the input; add those, or --live.",
		}
	case len(selected.Guesses) > 0:
		m.NoMatch = &NoMatch{Undecided: true, Field: fieldPodSelector, Message: "It may match some by a label that their pods get when made."}
	default:
		m.NoMatch = whyNoMatch(namespaces, pods, known, m.Namespaces, workloads, within)
	}
	return m
}

func knownNamespaces(snapshot *cluster.Snapshot, workloads []*cluster.Workload) []*cluster.Namespace {
	names := sets.KeySet(snapshot.Namespaces)
	for _, w := range workloads {
		names.Insert(w.Namespace)
	}
	var namespaces []*cluster.Namespace
	for _, name := range sets.List(names) {
		namespaces = append(namespaces, snapshot.Namespace(name))
	}
	return namespaces
}

type labelledObject struct {
	ref    cluster.Ref
	labels labels.Set
}

// whyNoMatch takes the selectors in the order in which they narrow. selected holds the names of the policy's namespaces, sorted.
func whyNoMatch(
	namespaces, pods labels.Selector, known []*cluster.Namespace, selected []string, workloads []*cluster.Workload, within string,
) *NoMatch {
	var candidates, inside []labelledObject
	bySelector := map[string]bool{}
	for _, namespace := range known {
		candidates = append(candidates, labelledObject{cluster.Ref{Kind: "Namespace", Name: namespace.Name}, namespace.Labels})
		bySelector[namespace.Name] = namespaces.Matches(labels.Set(namespace.Labels))
	}
	var elsewhere, inSystem *cluster.Workload
	for _, w := range slices.Backward(workloads) {
		switch _, isInside := slices.BinarySearch(selected, w.Namespace); {
		case isInside:
			inside = append(inside, labelledObject{w.Ref, w.Template.Labels})
		case !pods.Matches(labels.Set(w.PodLabels())):
		case bySelector[w.Namespace]:
			inSystem = w
		default:
			elsewhere = w
		}
	}
	slices.Reverse(inside)

	switch {
	case inSystem != nil:
		return &NoMatch{Field: fieldSystemNamespaces, Message: fmt.Sprintf(
			"Its selectors match %s, but a policy skips that namespace unless it has %s: true.", inSystem.Ref, fieldSystemNamespaces)}
	case !namespaces.Empty() && !slices.Contains(slices.Collect(maps.Values(bySelector)), true):
		return missOf(fieldNamespaceSelector, "no namespace", namespaces, candidates)
	case within != "" && (len(inside) == 0 || elsewhere != nil):
		return &NoMatch{Message: "It may match some of those that were not read."}
	case within != "":
		return missOf(fieldPodSelector, "no pod there", pods, inside)
	case len(inside) == 0 && (elsewhere == nil || pods.Empty()):
		return &NoMatch{Message: "The namespaces that it selects have no workloads."}
	case elsewhere != nil:
		return &NoMatch{Field: fieldNamespaceSelector, Message: fmt.Sprintf(
			"Its podSelector matches only outside the namespaces that its namespaceSelector matches, as with %s.", elsewhere.Ref)}
	default:
		return missOf(fieldPodSelector, "no pod in its namespaces", pods, inside)
	}
}

// missOf finds the object that fails the fewest requirements, and of those the one with the most similar label.
func missOf(field, nothing string, selector labels.Selector, candidates []labelledObject) *NoMatch {
	miss := &NoMatch{Field: field, Message: fmt.Sprintf("Its %s matches %s.", field, nothing)}
	requirements, _ := selector.Requirements()
	fewest, least, unmet := math.MaxInt, math.MaxInt, ""
	for _, c := range candidates {
		failed := slices.DeleteFunc(slices.Clone(requirements), func(r labels.Requirement) bool { return r.Matches(c.labels) })
		if len(failed) == 0 || len(failed) > fewest {
			continue
		}
		if len(failed) < fewest {
			fewest, least, unmet, miss.Nearest = len(failed), math.MaxInt, failed[0].String(), nil
		}
		for _, r := range failed {
			for _, key := range slices.Sorted(maps.Keys(c.labels)) {
				if distance, near := labelDistance(&r, key, c.labels[key]); near && distance < least {
					least, miss.Nearest = distance, &NearestLabel{r.String(), key + "=" + c.labels[key], c.ref}
				}
			}
		}
	}
	if n := miss.Nearest; n != nil {
		miss.Message += fmt.Sprintf(" It asks for %s, and the nearest label is %s, on %s.", n.Requirement, n.Label, n.On)
	} else if unmet != "" {
		miss.Message += fmt.Sprintf(" It asks for %s, and no label is like that.", unmet)
	}
	return miss
}

// labelDistance ranks a typo in the value or the key first, then the right value under another key, then another value.
func labelDistance(r *labels.Requirement, key, value string) (distance int, near bool) {
	const typo = 2
	between := func(a, b string) int { return levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b)) }
	if r.Operator() == selection.NotIn || r.Operator() == selection.DoesNotExist {
		return 0, key == r.Key()
	}
	ofKey, ofValue := between(r.Key(), key), 0
	for i, wanted := range r.ValuesUnsorted() {
		if d := between(wanted, value); i == 0 || d < ofValue {
			ofValue = d
		}
	}
	if ofKey <= min(typo, len(key)/2) {
		if ofValue > min(typo, len(value)/2) {
			ofValue += 3 * typo
		}
		return ofKey + ofValue, true
	}
	return 2*typo + 1, ofValue == 0 && r.Operator() != selection.Exists
}

// NoteDryRuns names the policies that match a workload and still give it nothing.
func (j *Judge) NoteDryRuns(w *cluster.Workload) []string {
	var notes []string
	for _, name := range j.Policies.DryRunsFor(j.Snapshot, w) {
		notes = append(notes, fmt.Sprintf("Policy %s matches, but is a dry run and gives nothing. "+
			"To see what it would give: kubectl tollgate explain placementpolicy/%[1]s", name))
	}
	return notes
}
