package schedule

import (
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/instance"
)

// This file mirrors topology.go and topologygroup.go in Karpenter.

// withNeighbours leaves the nodes in domains that the pod's spread constraints and affinities to other pods allow.
func (l launch) withNeighbours(options []option, why *evidence) []option {
	apply := func(kind ReasonType, key string, rule func(option) (option, string)) {
		var left []option
		var objection string
		for _, o := range options {
			if o, objection = rule(o); objection == "" {
				left = append(left, o)
			}
		}
		if len(left) > 0 {
			options = left
		} else {
			why.reasons = append(why.reasons, Reason{Type: kind, Label: key, Message: objection})
		}
	}
	for i := range l.spreads {
		apply(ReasonTopologySpread, l.spreads[i].TopologyKey, func(o option) (option, string) { return l.spread(o, &l.spreads[i]) })
	}
	for _, term := range l.neighbours.affinity {
		apply(ReasonPodAffinity, term.TopologyKey, func(o option) (option, string) { return l.join(o, term) })
	}
	for i, term := range l.neighbours.antiAffinity {
		apply(ReasonPodAntiAffinity, term.TopologyKey, func(o option) (option, string) {
			return l.avoid(o, term.TopologyKey, slices.Sorted(maps.Keys(l.neighbours.occupied[i])))
		})
	}
	for _, key := range l.neighbours.existingKeys {
		apply(ReasonPodAntiAffinity, key, func(o option) (option, string) {
			return l.avoid(o, key, valuesIn(l.neighbours.existingAntiAffinity, key))
		})
	}
	return options
}

func valuesIn[V any](domains map[domain]V, key string) (values []string) {
	for d := range domains {
		if d.key == key {
			values = append(values, d.value)
		}
	}
	slices.Sort(values)
	return values
}

func notIn(key string, values []string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: values}
}

// domainsOf returns the values of a label that nodes have or NodePools list, and whether a catalogue may add others. With
// honourTaints, it leaves out the pools that the pod does not tolerate.
func (l launch) domainsOf(key string, honourTaints bool) (values []string, open bool) {
	for _, pool := range l.state.snapshot.NodePools {
		p := l.state.pool(pool)
		// Karpenter takes no domains from a pool's name, or from an alias.
		if p.fault != "" || p.Replicas != nil || key == NodePoolLabel || key != p.all.Canonical(key) ||
			honourTaints && !l.tolerates(pool.Taints, nil, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute) {
			continue
		}
		listed, finite := p.all.Values(key).List()
		values, open = append(values, listed...), open || !finite && p.all.WellKnown(key)
	}
	return values, open
}

// inDomain leaves the nodes that have a topology label, with a value that Karpenter knows of.
func (l launch) inDomain(o option, key string) (option, bool) {
	onKey := slices.DeleteFunc(slices.Clone(o.asked), func(r corev1.NodeSelectorRequirement) bool { return r.Key != key })
	if l.byKarpenter && len(onKey) > 0 && !l.pool.all.Declares(key) {
		// Once the pod's own NotIn names the label, Karpenter gives the node a value that it knows from elsewhere.
		o.Range, _ = o.Opening(key).Where(onKey...)
	}
	narrowed, ok := o.Where(corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpExists})
	if !ok {
		return o, false
	}
	certain := o.Values(key).Certain()
	fromCatalogue := (o.WellKnown(key) || o.MayKnow(key)) && key != NodePoolLabel && key == o.Canonical(key)
	switch o.Range = narrowed; {
	case key == corev1.LabelHostname:
	case l.byKarpenter && !fromCatalogue:
		known, _ := l.domainsOf(key, false)
		o.Range, ok = o.Where(instance.In(key, slices.AppendSeq(known, maps.Keys(l.state.domains(key)))...))
	case !certain && len(l.state.domains(key)) == 0:
		o = o.doubting("whether its nodes get the topology label %s", key)
	}
	return o, ok
}

func (l launch) spread(o option, s *spread) (option, string) {
	key := s.TopologyKey
	o, ok := l.inDomain(o, key)
	if !ok {
		return o, "topology spread: it declares no value of the topology label " + key
	}
	if key == corev1.LabelHostname {
		return o, ""
	}
	// most is the highest count at which a domain may take the pod, and surely the one if another domain is empty.
	most, surely := s.most, int(s.MaxSkew)
	own := l.Template.Labels
	if withOwnLabels(podSelector(s.LabelSelector), s.MatchLabelKeys, selection.In, own).Matches(labels.Set(own)) {
		surely--
	}
	open := false
	if l.byKarpenter {
		var listed []string
		listed, open = l.domainsOf(key, ptr.Deref(s.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor)
		most = surely + leastCount(s, listed, o.asked)
	}
	if o.Range, ok = o.Where(notIn(key, s.over(most))); !ok {
		return o, fmt.Sprintf("topology spread: one more pod in any %s that it has would exceed maxSkew %d", key, s.MaxSkew)
	}
	_, finite := o.Values(key).List()
	anyKnown := slices.ContainsFunc(slices.Collect(maps.Keys(s.counts)), o.Values(key).Has)
	if !finite && !anyKnown && len(s.over(most)) > 0 || finite && open && !o.Allows(notIn(key, s.over(surely))) {
		o = o.doubting("which values of %s the cloud offers, on which the pod's topology spread depends", key)
	}
	return o, ""
}

// leastCount mirrors domainMinCount. A domain that only a pool lists counts as empty.
func leastCount(s *spread, listed []string, asked []corev1.NodeSelectorRequirement) int {
	counts := maps.Clone(s.counts)
	for _, value := range listed {
		counts[value] += 0
	}
	least, domains := math.MaxInt32, 0
	for value, count := range counts {
		ruledOut := func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == s.TopologyKey && !meets(map[string]string{r.Key: value}, r)
		}
		if !slices.ContainsFunc(asked, ruledOut) {
			least, domains = min(least, count), domains+1
		}
	}
	if domains < int(ptr.Deref(s.MinDomains, 1)) {
		return 0
	}
	return least
}

func (l launch) join(o option, term podTerm) (option, string) {
	key := term.TopologyKey
	o, ok := l.inDomain(o, key)
	if !ok {
		return o, "pod affinity: it declares no value of the topology label " + key
	}
	if l.neighbours.first {
		return o, ""
	}
	if joined, ok := o.where(instance.In(key, valuesIn(l.neighbours.joinable, key)...)); ok {
		return joined, ""
	}
	// Karpenter plans for all Pending pods together, and cluster-autoscaler for a new node's DaemonSets too.
	for _, w := range l.state.workloads() {
		waits := len(w.Pods) < w.Desired() ||
			slices.ContainsFunc(w.Pods, func(pod *cluster.Pod) bool { return pod.Node == "" && !pod.Finished() })
		if w.Role() == cluster.Daemon {
			waits = !l.byKarpenter || len(l.state.nodes) == 0
		}
		if waits && l.state.reaches(term, l.Namespace, w.Namespace) && term.pods.Matches(labels.Set(w.Template.Labels)) {
			return o.doubting("whether a pod of %s comes to the same %s, as the pod's affinity demands", w.Ref, key), ""
		}
	}
	return o, fmt.Sprintf("pod affinity: no %s would be in the same %s as a new node", describePods(term.pods), key)
}

func (l launch) avoid(o option, key string, occupied []string) (option, string) {
	var ok bool
	if l.byKarpenter {
		// The scheduler is content with a node that lacks the label, but Karpenter wants an empty domain.
		if o, ok = l.inDomain(o, key); !ok {
			return o, "anti-affinity: it declares no value of the topology label " + key
		}
	}
	if o.Range, ok = o.Where(notIn(key, occupied)); !ok {
		return o, fmt.Sprintf("anti-affinity keeps the pod out of every %s that it has", key)
	}
	if _, finite := o.Values(key).List(); !finite && len(occupied) > 0 {
		o = o.doubting("whether the cloud offers a %s that anti-affinity leaves to the pod", key)
	}
	return o, ""
}

// keepsOwnKindOffNode reports whether no two such pods can share a node.
func (c *Check) keepsOwnKindOffNode() bool {
	return slices.ContainsFunc(c.neighbours.antiAffinity, func(term podTerm) bool {
		return term.TopologyKey == corev1.LabelHostname && c.state.reaches(term, c.Namespace, c.Namespace) &&
			term.pods.Matches(labels.Set(c.Template.Labels))
	})
}
