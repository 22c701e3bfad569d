package policy_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/policy"
)

func confining(selector map[string]string, affinity *corev1.NodeAffinity) v1alpha1.PlacementPolicySpec {
	return v1alpha1.PlacementPolicySpec{Enforce: true, ConfineDaemonSets: true, NodeSelector: selector, NodeAffinity: affinity}
}

func daemonSetOf(namespace string, t cluster.Template) policy.Subject {
	s := subject(namespace, "{}")
	s.Template, s.Role, s.DaemonSet = t, cluster.Daemon, "agent"
	return s
}

// anyOf requires one of the alternatives, each a string of one-letter labels that must exist.
func anyOf(alternatives ...string) *corev1.NodeAffinity {
	if len(alternatives) == 0 {
		return nil
	}
	var required corev1.NodeSelector
	for _, keys := range alternatives {
		var term corev1.NodeSelectorTerm
		for _, key := range keys {
			term.MatchExpressions = append(term.MatchExpressions,
				corev1.NodeSelectorRequirement{Key: string(key), Operator: corev1.NodeSelectorOpExists})
		}
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, term)
	}
	return &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &required}
}

func TestConfineReachesOnlyWhatAsksForIt(t *testing.T) {
	pool := map[string]string{"pool": "general"}
	gate := coretest.YAML[v1alpha1.NodeGate](`{metadata: {name: cni}, spec: {waitFor: [{daemonSet: {namespace: team, name: agent}}]}}`)
	with := func(change func(*v1alpha1.PlacementPolicySpec)) *policy.Set {
		spec := confining(pool, nil)
		change(&spec)
		return newSet(spec)
	}
	plain := newSet(confining(pool, nil))
	system := with(func(p *v1alpha1.PlacementPolicySpec) { p.IncludeSystemNamespaces = true })
	ignored := cluster.Template{Labels: map[string]string{v1alpha1.IgnoreLabel: "true"}}
	for name, c := range map[string]struct {
		set               *policy.Set
		namespace         string
		template          cluster.Template
		confined, escapes bool
	}{
		"a tenant's":        {set: plain, confined: true},
		"ignored namespace": {set: plain, namespace: `{labels: {tollgate.dev/ignore: "true"}}`, confined: true},
		"ignored template":  {set: plain, template: ignored, confined: true},
		"nodeName":          {set: plain, template: cluster.Template{NodeName: "db-1"}, confined: true},
		"system":            {set: plain, namespace: `{name: kube-system}`},
		"Tollgate's own":    {set: plain, namespace: `{name: ` + settings().TollgateNamespace + `}`},
		"system, included":  {set: system, namespace: `{name: kube-system}`, confined: true},
		"dry run":           {set: with(func(p *v1alpha1.PlacementPolicySpec) { p.DryRun = true })},
		"without the field": {set: with(func(p *v1alpha1.PlacementPolicySpec) { p.ConfineDaemonSets = false }), escapes: true},
		"awaited":           {set: plain.WithGates([]*v1alpha1.NodeGate{&gate}), escapes: true},
	} {
		t.Run(name, func(t *testing.T) {
			ds := daemonSetOf(c.namespace, c.template)
			if inPlace := c.set.Template(ds, &ds.Template).Template; len(inPlace.NodeSelector) > 0 {
				t.Errorf("the controller's own update has the selector %v", inPlace.NodeSelector)
			}
			ds.Template = c.set.Confine(ds).Template
			if got := ds.Template.NodeSelector["pool"] == "general"; got != c.confined {
				t.Errorf("confined is %t, want %t", got, c.confined)
			}
			if got := c.set.DaemonSetEscapes(ds); len(got) > 0 != c.escapes {
				t.Errorf("escapes %v, want any: %t", got, c.escapes)
			}
		})
	}
}

func TestUnconfinedAfterAnEdit(t *testing.T) {
	for name, c := range map[string]struct{ own, given, edited, want []string }{
		"added to each term":        {[]string{"x"}, []string{"a", "b"}, []string{"xay", "xby"}, []string{"xy"}},
		"the manifest again":        {[]string{"x"}, []string{"a", "b"}, []string{"x"}, []string{"x"}},
		"a term beside Tollgate's":  {nil, []string{"a"}, []string{"a", "y"}, []string{"a", "y"}},
		"one of the alternatives":   {nil, []string{"a", "b"}, []string{"a"}, []string{"a"}},
		"the author's own was kept": {[]string{"x", "a"}, []string{"a", "b"}, []string{"xa", "xb", "a"}, []string{"x", "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			set := newSet(confining(nil, anyOf(c.given...)))
			stored := set.Confine(daemonSetOf("", cluster.Template{NodeAffinity: anyOf(c.own...)})).Template
			stored.NodeAffinity = anyOf(c.edited...)
			if diff := cmp.Diff(anyOf(c.want...), policy.Unconfined(stored).NodeAffinity, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAManifestWithAnEmptyAffinityIsUnchangedOnceConfined(t *testing.T) {
	manifest := cluster.Template{NodeAffinity: &corev1.NodeAffinity{}}
	stored := newSet(confining(nil, anyOf("a"))).Confine(daemonSetOf("", manifest)).Template
	if diff := cmp.Diff(policy.Comparable(manifest).NodeAffinity, policy.Comparable(stored).NodeAffinity); diff != "" {
		t.Errorf("(-manifest +stored):\n%s", diff)
	}
}

func TestConfineIsUndoneExactlyAndCannotBeForged(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 1))
	placement := func() (t cluster.Template) {
		t.NodeSelector = map[string]string{}
		for range random.IntN(3) {
			t.NodeSelector[fmt.Sprint("k", random.IntN(2))] = fmt.Sprint(random.IntN(2))
		}
		var alternatives []string
		for range random.IntN(4) {
			first := random.IntN(3)
			alternatives = append(alternatives, "abcd"[first:first+1+random.IntN(2)])
		}
		if t.NodeAffinity = anyOf(alternatives...); t.NodeAffinity != nil && random.IntN(2) == 0 {
			t.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{
				{Weight: 1, Preference: t.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0]},
			}
		}
		return t
	}
	policies := func() *policy.Set {
		a, b := placement(), placement()
		return newSet(confining(a.NodeSelector, a.NodeAffinity), confining(b.NodeSelector, b.NodeAffinity))
	}
	confine := func(s *policy.Set, t cluster.Template) cluster.Template {
		return s.Confine(daemonSetOf("", t)).Template
	}
	selects := func(t cluster.Template, node *corev1.Node) bool {
		selected, _ := nodeaffinity.NewRequiredNodeAffinity(t.NodeSelector, &corev1.Affinity{NodeAffinity: t.NodeAffinity}).Match(node)
		return selected
	}
	for i := range 500 {
		own, first, second := placement(), policies(), policies()
		stored := confine(first, own)
		reapplied := own
		reapplied.Annotations = stored.Annotations
		for what, pair := range map[string][2]cluster.Template{
			"again":                {stored, confine(first, stored)},
			"the manifest again":   {stored, confine(first, reapplied)},
			"after a deletion":     {own, confine(newSet(), stored)},
			"under other policies": {confine(second, own), confine(second, stored)},
		} {
			if diff := cmp.Diff(pair[0], pair[1], cmpopts.EquateEmpty(), cmpopts.IgnoreFields(cluster.Template{}, "Sizing")); diff != "" {
				t.Fatalf("case %d, %s (-want +got):\n%s", i, what, diff)
			}
		}

		forged := placement()
		forged.Annotations = stored.Annotations
		forged = confine(second, forged)
		ordinaryPod := second.Decide(subject("", "{}")).Template
		for bits := range 64 {
			node := &corev1.Node{}
			node.Labels = map[string]string{"k0": fmt.Sprint(bits >> 4 & 1), "k1": fmt.Sprint(bits >> 5)}
			for j, key := range "abcd" {
				if bits>>j&1 == 1 {
					node.Labels[string(key)] = ""
				}
			}
			if selects(forged, node) && !selects(ordinaryPod, node) {
				t.Fatalf("case %d: with another's record, %+v reaches %v", i, forged, node.Labels)
			}
		}
	}
}
