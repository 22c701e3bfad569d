package lint

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/relocation"
	"tollgate.dev/tollgate/internal/core/taint"
)

func relocationRules() []Rule {
	return []Rule{
		{Name: "unmatched-relocation", Severity: Warning, cluster: eachRelocation(unmatchedRelocation),
			Summary: "A Relocation selects no node, or misspells a taint's key."},
		{Name: "noexecute-relocation", Severity: Warning, cluster: eachRelocation(noExecuteRelocation),
			Summary: "A Relocation waits only for NoExecute taints, which evict pods before it can move them."},
	}
}

func relocationSubject(r *v1alpha1.Relocation) subject {
	return subjectOf("Relocation", r.Name, r.Annotations)
}

func invalidRelocations(p *pass) {
	for _, r := range p.Snapshot.Relocations {
		for _, err := range relocation.Validate(r) {
			p.report(relocationSubject(r), err.Field, "%s", err.ErrorBody())
		}
	}
}

// eachRelocation applies a rule to the valid ones.
func eachRelocation(rule func(*pass, *v1alpha1.Relocation)) func(*pass) {
	return func(p *pass) {
		for _, r := range p.Snapshot.Relocations {
			if len(relocation.Validate(r)) == 0 {
				rule(p, r)
			}
		}
	}
}

// unmatchedRelocation says nothing of a key that is merely unknown: a Relocation usually comes before its taint.
func unmatchedRelocation(p *pass, r *v1alpha1.Relocation) {
	for i, t := range r.Spec.When.Taints {
		if !taint.IsPattern(t.Key) && p.nearKey(t.Key) != "" {
			p.report(relocationSubject(r), fmt.Sprintf("spec.when.taints[%d].key", i),
				"%s is no known taint, so it moves no pod; did you mean %s?", t.Key, p.nearKey(t.Key))
		}
	}
	selector := cluster.Selector(r.Spec.NodeSelector)
	switch {
	case selector.Empty():
	case slices.ContainsFunc(p.Snapshot.Nodes, func(node *corev1.Node) bool { return selector.Matches(labels.Set(node.Labels)) }):
	case slices.ContainsFunc(p.Snapshot.Pools(), func(pool *cluster.NodePool) bool { return mayAddMatch(pool, selector) }):
	case !p.Snapshot.KnowsNodes():
		p.notChecked(gap.Missing("whether Relocation %s selects any node, as no nodes were read", r.Name))
	default:
		p.report(relocationSubject(r), "spec.nodeSelector",
			"%s matches no node, so it moves no pod; correct it, or delete the Relocation if its nodes are gone", selector)
	}
}

// mayAddMatch reports whether a new node of the pool could match. A provider adds labels of its own, which have a prefix.
func mayAddMatch(pool *cluster.NodePool, selector labels.Selector) bool {
	key, value := pool.Label()
	known := labels.Merge(pool.Labels, labels.Set{key: value})
	requirements, _ := selector.Requirements()
	return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		isOpen := strings.Contains(r.Key(), "/") && r.Key() != corev1.LabelHostname ||
			slices.ContainsFunc(pool.Requirements, func(own corev1.NodeSelectorRequirement) bool { return own.Key == r.Key() })
		return !r.Matches(known) && (known.Has(r.Key()) || !isOpen)
	})
}

func noExecuteRelocation(p *pass, r *v1alpha1.Relocation) {
	spares := func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectNoExecute }
	mayMove := func(when v1alpha1.GuardedTaint) bool {
		if when.Effect != "" {
			return when.Effect != corev1.TaintEffectNoExecute
		}
		known := p.nodes.byKey[when.Key]
		return len(known) == 0 || slices.ContainsFunc(known, spares)
	}
	if when := r.Spec.When; !when.PlacementChanged && !slices.ContainsFunc(when.Taints, mayMove) {
		p.report(relocationSubject(r), "spec.when.taints",
			"names only NoExecute taints, and Kubernetes deletes the pods that do not tolerate one before they can be moved; "+
				"taint the nodes with NoSchedule, and name that")
	}
}
