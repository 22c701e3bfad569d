package whatif

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/engine"
)

// Cluster is one side of a comparison. Its methods return a changed copy that shares every object
// that they leave alone, which is how Compare finds what to look at.
type Cluster struct {
	cluster.Snapshot
	Settings cluster.Settings
	// Tollgate is set when its controller is in force.
	Tollgate bool
	// Models names, for each pod that was made up, the workload or pod that it was made from.
	Models map[cluster.Ref]cluster.Ref
	// Caveats is each part of the change that was left out.
	Caveats gap.List

	placedFirst []Rollout
	// placedBySample is set if Populate has looked at few nodes for some pods.
	placedBySample bool
	// replacedRelocations are those that stood before manifests were applied. Applying one does not change its status.
	replacedRelocations []*v1alpha1.Relocation
	// appliedRelocations are those of the manifests. The question is what they do, even if they stood already.
	appliedRelocations []*v1alpha1.Relocation
	appliedPolicies    []*v1alpha1.PlacementPolicy
	// applied is set when manifests were applied. A label that one of a node omits is not asked to go.
	applied bool
	// script is nil for a change that is made in one moment.
	script script
}

// script is the part of a change that takes time, as a drain does.
type script interface {
	// start plans its steps in c.model, where the rest of the change has just been made and nothing has answered yet.
	start(c *comparison)
	// observe is told of each event after start, once the run has recorded it.
	observe(e engine.Event)
	// report adds to c.outcome, when all is quiet and the common sections are filled in.
	report(c *comparison)
}

// Apply lays objects over those of the same name. A node without a status keeps the one it had, and
// a pod that exists stays as it is.
func (c Cluster) Apply(applied *cluster.Snapshot) Cluster {
	old := index(c.Nodes, nodeRef)
	nodes := slices.Clone(applied.Nodes)
	for i, node := range nodes {
		if was := old[nodeRef(node)]; was != nil && len(node.Status.Allocatable) == 0 {
			nodes[i] = new(*node)
			nodes[i].Status = was.Status
		}
	}
	c.Nodes, c.applied = overlay(c.Nodes, nodes, nodeRef), true
	c.Pods = overlay(applied.Pods, c.Pods, (*cluster.Pod).Ref)
	c.Controllers = overlay(c.Controllers, applied.Controllers, workloadRef)
	c.Policies, c.appliedPolicies = overlay(c.Policies, applied.Policies, policyRef), applied.Policies
	c.Gates = overlay(c.Gates, applied.Gates, func(g *v1alpha1.NodeGate) cluster.Ref { return cluster.Ref{Name: g.Name} })
	c.Guards = overlay(c.Guards, applied.Guards, func(g *v1alpha1.TaintGuard) cluster.Ref { return cluster.Ref{Name: g.Name} })
	c.replacedRelocations, c.appliedRelocations = c.Relocations, applied.Relocations
	c.Relocations = overlay(c.Relocations, applied.Relocations, func(r *v1alpha1.Relocation) cluster.Ref {
		return cluster.Ref{Name: r.Name}
	})
	c.NetworkPolicies = overlay(c.NetworkPolicies, applied.NetworkPolicies, func(p *cluster.NetworkPolicy) cluster.Ref { return p.Ref })
	c.Profiles = overlay(c.Profiles, applied.Profiles, func(p *cluster.Profile) cluster.Ref {
		return cluster.Ref{Namespace: p.Namespace, Name: p.Name}
	})
	c.applyPools(applied)
	c.ReadinessRules = overlay(c.ReadinessRules, applied.ReadinessRules, func(r *cluster.ReadinessRule) cluster.Ref {
		return cluster.Ref{Name: r.Name}
	})
	c.Budgets = overlay(c.Budgets, applied.Budgets, func(b *cluster.Budget) cluster.Ref { return b.Ref })
	c.Namespaces = merged(c.Namespaces, applied.Namespaces)
	if applied.Che != nil {
		c.Che = applied.Che
	}
	c.RuntimeClasses = merged(c.RuntimeClasses, applied.RuntimeClasses)
	c.LimitRanges = overlayEach(c.LimitRanges, applied.LimitRanges, func(r *cluster.LimitRange) string { return r.Name })
	c.Storage = c.Storage.With(applied.Storage)
	c.Quotas = overlayEach(c.Quotas, applied.Quotas, func(q *cluster.Quota) string { return q.Name })
	c.PriorityClasses, c.Services = merged(c.PriorityClasses, applied.PriorityClasses), merged(c.Services, applied.Services)
	c.Devices, c.PodGroups = c.Devices.With(applied.Devices), merged(c.PodGroups, applied.PodGroups)
	return c
}

// WithoutPolicy deletes a PlacementPolicy.
func (c Cluster) WithoutPolicy(name string) Cluster {
	c.Policies = slices.DeleteFunc(slices.Clone(c.Policies), func(p *v1alpha1.PlacementPolicy) bool { return p.Name == name })
	return c
}

// WithoutGate deletes a NodeGate. Compare takes its taints off.
func (c Cluster) WithoutGate(name string) Cluster {
	c.Gates = slices.DeleteFunc(slices.Clone(c.Gates), func(g *v1alpha1.NodeGate) bool { return g.Name == name })
	return c
}

// WithoutGuard deletes a TaintGuard.
func (c Cluster) WithoutGuard(name string) Cluster {
	c.Guards = slices.DeleteFunc(slices.Clone(c.Guards), func(g *v1alpha1.TaintGuard) bool { return g.Name == name })
	return c
}

// WithoutRelocation deletes a Relocation.
func (c Cluster) WithoutRelocation(name string) Cluster {
	c.Relocations = slices.DeleteFunc(slices.Clone(c.Relocations), func(r *v1alpha1.Relocation) bool { return r.Name == name })
	return c
}

// WithoutNode deletes a node.
func (c Cluster) WithoutNode(name string) Cluster {
	c.Nodes = slices.DeleteFunc(slices.Clone(c.Nodes), func(n *corev1.Node) bool { return n.Name == name })
	return c
}

// WithoutPool deletes a NodePool and, as Karpenter does, its nodes.
func (c Cluster) WithoutPool(name string) Cluster {
	c.NodePools = slices.DeleteFunc(slices.Clone(c.NodePools), func(p *cluster.NodePool) bool { return p.Name == name })
	c.Nodes = slices.DeleteFunc(slices.Clone(c.Nodes), func(n *corev1.Node) bool { return n.Labels[schedule.NodePoolLabel] == name })
	return c
}

// Uninstall removes Tollgate. What it wrote into templates, pods and nodes stays, and its annotations,
// which then mean nothing, are dropped.
func (c Cluster) Uninstall() Cluster {
	policies := policy.SetOf(&c.Snapshot, c.Settings)
	inert := func(t cluster.Template) cluster.Template {
		return policy.Concrete(t).WithoutAnnotations(v1alpha1.TolerationsAnnotation, v1alpha1.NodeSelectorAnnotation,
			v1alpha1.AppliedAnnotation)
	}
	c.Controllers, c.Pods = slices.Clone(c.Controllers), slices.Clone(c.Pods)
	for i, w := range c.Controllers {
		c.Controllers[i] = new(*w)
		if c.Tollgate {
			c.Controllers[i].Template = policies.Preview(&c.Snapshot, w).Workload.Template
		}
		c.Controllers[i].Template = inert(c.Controllers[i].Template)
	}
	for i, pod := range c.Pods {
		if len(pod.Template.Annotations) > 0 {
			c.Pods[i] = new(*pod)
			c.Pods[i].Template = new(inert(*pod.Template))
		}
	}
	c.Namespaces = maps.Clone(c.Namespaces)
	for name, namespace := range c.Namespaces {
		c.Namespaces[name] = &cluster.Namespace{Name: name, Labels: namespace.Labels}
	}
	c.Tollgate, c.Policies, c.Gates, c.Guards, c.Relocations, c.Remembered = false, nil, nil, nil, nil, nil
	return c
}

func nodeRef(node *corev1.Node) cluster.Ref { return cluster.Ref{Name: node.Name} }

func workloadRef(w *cluster.Workload) cluster.Ref { return w.Ref }

func index[T any](objects []T, ref func(T) cluster.Ref) map[cluster.Ref]T {
	byRef := make(map[cluster.Ref]T, len(objects))
	for _, object := range objects {
		byRef[ref(object)] = object
	}
	return byRef
}

func overlay[T any](under, over []T, ref func(T) cluster.Ref) []T {
	return sorted(index(slices.Concat(under, over), ref))
}

func sorted[T any](byRef map[cluster.Ref]T) []T {
	objects := make([]T, 0, len(byRef))
	for _, ref := range slices.SortedFunc(maps.Keys(byRef), cluster.Ref.Compare) {
		objects = append(objects, byRef[ref])
	}
	return objects
}

func merged[K comparable, V any](under, over map[K]V) map[K]V {
	result := make(map[K]V, len(under)+len(over))
	maps.Copy(result, under)
	maps.Copy(result, over)
	return result
}

// overlayEach is overlay for lists that are kept by namespace.
func overlayEach[T any](under, over map[string][]T, name func(T) string) map[string][]T {
	result := merged(under, nil)
	for namespace, objects := range over {
		result[namespace] = overlay(under[namespace], objects, func(object T) cluster.Ref { return cluster.Ref{Name: name(object)} })
	}
	return result
}
