package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"

	"tollgate.dev/tollgate/api/v1alpha1"
)

// Conflict is another policy that, together with the one in question, leaves a pod no node.
type Conflict struct {
	// Policy names the other policy.
	Policy string `json:"policy"`
	// Keys are the node labels on which the two contradict each other.
	Keys []string `json:"keys"`
	// Message describes the conflict.
	Message string `json:"message"`
}

// Conflicts holds a policy, which need not be in the set, against the others that are in force. It goes by what the policies
// say, so it needs no pods and no nodes. Priority settles two selectors, but never an affinity, since those are ANDed.
func (s *Set) Conflicts(placement *v1alpha1.PlacementPolicy) []Conflict {
	alone := NewSet([]*v1alpha1.PlacementPolicy{placement}, s.settings).WithInForce(placement.Name)
	if len(alone.policies) == 0 {
		return nil
	}
	p, when := alone.policies[0], ""
	if placement.Spec.DryRun {
		when = " once dryRun is turned off"
	}
	var conflicts []Conflict
	for _, other := range s.policies {
		hasAffinity := len(requiredTerms(p.nodeAffinity))+len(requiredTerms(other.nodeAffinity)) > 0
		if other.source.Name == placement.Name || !hasAffinity || !s.maySharePods(p, other) {
			continue
		}
		// A policy that no node can meet by itself is not the other's fault.
		if keys := impossibleKeys(p, other); len(keys) > 0 && len(impossibleKeys(p))+len(impossibleKeys(other)) == 0 {
			conflicts = append(conflicts, Conflict{Policy: other.source.Name, Keys: keys, Message: fmt.Sprintf(
				"no node can meet both this policy and policy %s on %s, so a pod that both match would stay Pending%s; "+
					"narrow a namespaceSelector or podSelector, or allow a value in common", other.source.Name, strings.Join(keys, " and "), when)})
		}
	}
	slices.SortFunc(conflicts, func(a, b Conflict) int { return cmp.Compare(a.Policy, b.Policy) })
	return conflicts
}

// maySharePods is false only if no labels at all would let both policies match one pod.
func (s *Set) maySharePods(a, b *compiled) bool {
	both := func(a, b labels.Selector) []labels.Requirement {
		ofA, _ := a.Requirements()
		ofB, _ := b.Requirements()
		return slices.Concat(ofA, ofB)
	}
	namespaces := both(a.namespaces, b.namespaces)
	if impossibleKey(namespaces) != "" || impossibleKey(both(a.pods, b.pods)) != "" {
		return false
	}
	skipped := []string{s.settings.TollgateNamespace}
	if !a.systemNamespaces || !b.systemNamespaces {
		skipped = append(skipped, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease)
	}
	return impossibleKey(require(namespaces, corev1.LabelMetadataName, selection.NotIn, skipped...)) == ""
}

// impossibleKeys returns nil if some node could take a pod that gets all the policies, and otherwise the keys at fault.
func impossibleKeys(policies ...*compiled) []string {
	slices.SortFunc(policies, func(a, b *compiled) int {
		switch {
		case a.source.Enforced == b.source.Enforced:
			return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(b.source.Name, a.source.Name))
		case a.source.Enforced:
			return -1
		default:
			return 1
		}
	})
	selector := map[string]string{}
	for _, p := range slices.Backward(policies) {
		maps.Copy(selector, p.nodeSelector)
	}
	selected, _ := labels.SelectorFromValidatedSet(selector).Requirements()
	alternatives := [][]labels.Requirement{selected}
	for _, p := range policies {
		var narrowed [][]labels.Requirement
		for _, term := range requiredTerms(p.nodeAffinity) {
			required := requirementsOf(term)
			for _, have := range alternatives {
				// An empty term admits no node, so it is no alternative.
				if !isEmpty(term) {
					narrowed = append(narrowed, slices.Concat(have, required))
				}
			}
		}
		if narrowed != nil {
			alternatives = narrowed
		}
	}
	keys := sets.New[string]()
	for _, required := range alternatives {
		key := impossibleKey(required)
		if key == "" {
			return nil
		}
		keys.Insert(key)
	}
	return sets.List(keys)
}

var selectionOperators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpIn: selection.In, corev1.NodeSelectorOpNotIn: selection.NotIn,
	corev1.NodeSelectorOpExists: selection.Exists, corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
	corev1.NodeSelectorOpGt: selection.GreaterThan, corev1.NodeSelectorOpLt: selection.LessThan,
}

// requirementsOf takes the node's name for one more label.
func requirementsOf(term corev1.NodeSelectorTerm) (required []labels.Requirement) {
	for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
		required = require(required, r.Key, selectionOperators[r.Operator], r.Values...)
	}
	return required
}

// require leaves out what no label can say, such as a node's long name. That can hide a conflict, but makes none up.
func require(required []labels.Requirement, key string, operator selection.Operator, values ...string) []labels.Requirement {
	r, err := labels.NewRequirement(key, operator, values)
	if err != nil {
		return required
	}
	return append(required, *r)
}

// impossibleKey returns a key for which neither a value nor its absence meets all the requirements, or "".
func impossibleKey(required []labels.Requirement) string {
	byKey := map[string][]labels.Requirement{}
	for _, r := range required {
		byKey[r.Key()] = append(byKey[r.Key()], r)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		all, label := labels.NewSelector().Add(byKey[key]...), labels.Set{}
		meets := func(value string) bool {
			label[key] = value
			return all.Matches(label)
		}
		if !all.Matches(label) && !slices.ContainsFunc(valuesToTry(byKey[key]), meets) {
			return key
		}
	}
	return ""
}

// valuesToTry returns values of which one meets all the requirements, if any value does.
func valuesToTry(required []labels.Requirement) []string {
	const unnamed = "*"
	values := []string{unnamed}
	for _, r := range required {
		switch r.Operator() {
		case selection.In, selection.Equals:
			return r.ValuesUnsorted()
		case selection.GreaterThan, selection.LessThan:
			bound, _ := strconv.ParseInt(r.ValuesUnsorted()[0], 10, 64) // NewRequirement has parsed it.
			// With leading zeros it is the same number, and a value that no NotIn names.
			values = append(values, fmt.Sprintf("%064d", bound+1), fmt.Sprintf("%064d", bound-1))
		default:
		}
	}
	return values
}
