package diagnosis

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/schedule"
)

// maxTrials bounds how many fixes are tried for one pod, since each asks every node again.
const maxTrials = 8

// Places is a set of nodes, and of pools that could add one.
type Places struct {
	// Nodes names the nodes.
	Nodes []string `json:"nodes"`
	// NodePools names Karpenter's NodePools.
	NodePools []string `json:"nodePools"`
	// AutoscalingGroups names the node groups of eksctl or Cluster API.
	AutoscalingGroups []string `json:"autoscalingGroups,omitempty"`
	// Pools are those that the two lists name.
	Pools []*cluster.NodePool `json:"-"`
}

// with adds a pool, which may be nil.
func (p Places) with(pool *cluster.NodePool) Places {
	switch {
	case pool == nil:
		return p
	case pool.Group != nil:
		p.AutoscalingGroups = append(p.AutoscalingGroups, pool.Name)
	default:
		p.NodePools = append(p.NodePools, pool.Name)
	}
	p.Pools = append(p.Pools, pool)
	return p
}

// Fix is a change to the pod's spec that Tollgate has tried out.
type Fix struct {
	// Patch is the change.
	Patch Patch `json:"patch"`
	// Opens has the places that were blocked, and where the pod could then land and stay.
	Opens Places `json:"opens"`
	// LeavesOut names the nodes for which a DaemonSet would no longer make a pod that can never run.
	LeavesOut []string `json:"leavesOut,omitempty"`
	// Policy is a policy that gives the same tolerations. It is for a managed add-on, whose manager would undo a change to its spec.
	Policy *Policy `json:"policy,omitempty"`
	// Sources says where the tolerations come from, in a `healing`.
	Sources []policy.Source `json:"sources,omitempty"`
}

// Policy is the manifest of a PlacementPolicy.
type Policy struct {
	// APIVersion is `tollgate.dev/v1alpha1`.
	APIVersion string `json:"apiVersion"`
	// Kind is `PlacementPolicy`.
	Kind string `json:"kind"`
	// Metadata has the policy's `name`.
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	// Spec is the policy's spec.
	Spec v1alpha1.PlacementPolicySpec `json:"spec"`
}

// Patch has fields of a pod's spec.
type Patch struct {
	// Tolerations are tolerations to add to the pod's.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// TopologySpreadConstraints are constraints to put in place of the pod's.
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
	// Affinity has a node affinity to put in place of the pod's.
	Affinity *corev1.Affinity `json:"affinity,omitempty"`
}

// Apply returns the workload with its template patched.
func (p Patch) Apply(w *cluster.Workload) *cluster.Workload {
	changed := *w
	// A patched pod is a new one, and goes through admission.
	changed.Stored, changed.Template = false, p.applyTo(w.Template)
	return &changed
}

func (p Patch) applyTo(t cluster.Template) cluster.Template {
	t.Tolerations = slices.Concat(t.Tolerations, p.Tolerations)
	if p.TopologySpreadConstraints != nil {
		t.TopologySpread = p.TopologySpreadConstraints
	}
	if p.Affinity != nil {
		t.NodeAffinity = p.Affinity.NodeAffinity
	}
	return t
}

// OpensControlPlane reports whether the patch tolerates the control plane's taint.
func (p Patch) OpensControlPlane() bool {
	return slices.ContainsFunc(p.Tolerations, func(t corev1.Toleration) bool { return t.Key == controlPlaneTaint || t.Key == masterTaint })
}

// cost prefers a change that lets the pod onto no reserved node, then onto nodes that are kept for pods like it, and the
// control plane last of all.
func (p Patch) cost(q *Question) int {
	const keptForOthers, controlPlane = 100, 1000
	cost := 0
	if p.TopologySpreadConstraints != nil {
		cost++
	}
	for _, t := range p.Tolerations {
		switch forIt, known := isKeptFor(t.Key, q); {
		case !known:
			cost += 3
		case forIt:
			cost += 2
		default:
			cost += keptForOthers
		}
	}
	if p.OpensControlPlane() {
		cost += controlPlane
	}
	return cost
}

// findFix returns the smallest safe change that opens a Blocked group, that group, and what there is to say
// of it or of the changes that are not safe.
func (j *Judge) findFix(d *Diagnosis) (*Fix, *schedule.NodeGroup, []string) {
	type trial struct {
		Patch
		group *schedule.NodeGroup
	}
	q, limits := d.Question, j.limitsOf(d.Question)
	distance := j.distances(q, d.NodeGroups)
	var trials []trial
	var objections []string
	for i := range d.NodeGroups {
		group := &d.NodeGroups[i]
		patch, ok := patchFor(&q.subject().Template, group.Reasons)
		if !ok || group.Verdict != schedule.Blocked {
			continue
		}
		if patch.OpensControlPlane() && !limits.addOn && !limits.daemon && hasOwnNodes(d.NodeGroups, distance) {
			continue
		}
		if objection := limits.objection(Places{Nodes: group.Nodes.Names()}.with(group.Pool)); objection != "" {
			objections = appendOnce(objections, objection)
		} else {
			trials = append(trials, trial{patch, group})
		}
	}
	slices.SortStableFunc(trials, func(a, b trial) int {
		return cmp.Or(cmp.Compare(distance(a.group), distance(b.group)), cmp.Compare(a.cost(q), b.cost(q)))
	})
	if len(trials) > 0 && distance(trials[0].group) >= lacksDevice && distance(&d.NodeGroups[0]) < lacksDevice {
		// Another pool's taint is no answer while the nodes that have the device are what is full.
		return nil, nil, objections
	}
	for _, t := range trials[:min(len(trials), maxTrials)] {
		fix := &Fix{Patch: t.Patch, Policy: policyFor(q, t.Patch)}
		patched, after := j.try(q, fix)
		if denial := patched.Denial(); denial != nil {
			objections = adviseOnPatch(objections, q.Preview.Violations, []guard.Violation{*denial})
			continue
		}
		fix.Opens = opened(d.NodeGroups, after)
		if objection := limits.objection(fix.Opens); objection != "" {
			objections = appendOnce(objections, objection)
		} else if fix.Opens.includeSome(t.group) {
			return fix, t.group, adviseOnPatch(nil, q.Preview.Violations, patched.Violations)
		}
	}
	return nil, nil, objections
}

// hasOwnNodes reports whether some nodes that the pod asks for are not reserved, and only full, small or out of use.
func hasOwnNodes(groups []schedule.NodeGroup, distance func(*schedule.NodeGroup) int) bool {
	reserves := func(r schedule.Reason) bool {
		return r.Type == schedule.ReasonTaint && (r.About == nil || !r.About.Passes())
	}
	return slices.ContainsFunc(groups, func(g schedule.NodeGroup) bool {
		return distance(&g) < lacksLabel && !slices.ContainsFunc(g.Reasons, reserves)
	})
}

// Try returns a patch as a fix, or nil if it opens nothing.
func (j *Judge) Try(d *Diagnosis, patch Patch) *Fix {
	fix := &Fix{Patch: patch, Policy: policyFor(d.Question, patch)}
	patched, after := j.try(d.Question, fix)
	if fix.Opens = opened(d.NodeGroups, after); patched.Denial() != nil || fix.Opens.none() {
		return nil
	}
	return fix
}

func (p Places) none() bool { return len(p.Nodes)+len(p.Pools) == 0 }

func appendOnce(sentences []string, sentence string) []string {
	if slices.Contains(sentences, sentence) {
		return sentences
	}
	return append(sentences, sentence)
}

func (p Places) includeSome(group *schedule.NodeGroup) bool {
	return slices.Contains(p.Pools, group.Pool) || slices.ContainsFunc(p.Nodes, group.Nodes.Has)
}

// subject is the workload whose template a fix changes. A pod that exists has its own.
func (q *Question) subject() *cluster.Workload {
	if q.Pod == nil {
		return q.Workload
	}
	own := *q.Workload
	own.Template, own.Resources, own.GeneratedLabels, own.Platform = *q.Pod.Template, nil, nil, nil
	return &own
}

// try returns what admission makes of the pod with a fix, and where it could then go.
func (j *Judge) try(q *Question, fix *Fix) (policy.Preview, []schedule.NodeGroup) {
	policies, w := j.Policies, fix.Patch.Apply(q.subject())
	if fix.Policy != nil {
		policies, w = j.withPolicy(fix.Policy), Patch{}.Apply(q.subject())
	}
	if q.Pod == nil {
		trial := j.nextPodUnder(policies, w)
		return trial.Preview, j.Groups(trial)
	}
	// The pod keeps what it has, and gains the tolerations that admission lets it have.
	preview := j.preview(policies, w)
	patched := fix.Patch.applyTo(*q.Pod.Template)
	patched.Tolerations = preview.Template.Tolerations
	return preview, j.Groups(j.existingPodAs(q.Workload, q.Pod, patched))
}

// patchFor answers every reason, if each has a safe answer. Dropping a selector or a request has none:
// somebody meant it.
func patchFor(t *cluster.Template, reasons []schedule.Reason) (patch Patch, ok bool) {
	for _, r := range reasons {
		switch {
		case r.Type == schedule.ReasonGate:
			return Patch{}, false
		case r.Taint != nil && (r.About == nil || r.About.MayTolerate()):
			toleration := corev1.Toleration{
				Key: r.Taint.Key, Operator: corev1.TolerationOpEqual, Value: r.Taint.Value, Effect: r.Taint.Effect,
			}
			if toleration.Value == "" {
				toleration.Operator = corev1.TolerationOpExists
			}
			patch.Tolerations = append(patch.Tolerations, toleration)
		case r.Type != schedule.ReasonTopologySpread:
			return Patch{}, false
		}
	}
	if len(patch.Tolerations) < len(reasons) {
		patch.TopologySpreadConstraints = HonouringTaints(t.TopologySpread)
	}
	return patch, len(reasons) > 0
}

// HonouringTaints returns spread constraints that do not count the nodes whose taints keep the pod away.
func HonouringTaints(constraints []corev1.TopologySpreadConstraint) []corev1.TopologySpreadConstraint {
	constraints = slices.Clone(constraints)
	for i := range constraints {
		if constraints[i].WhenUnsatisfiable == corev1.DoNotSchedule {
			constraints[i].NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
		}
	}
	return constraints
}

// opened returns, sorted, the places that were Blocked before and keep a pod after.
func opened(before, after []schedule.NodeGroup) Places {
	var wasBlocked, nodes schedule.NodeSet
	for _, group := range before {
		if group.Verdict == schedule.Blocked {
			wasBlocked = wasBlocked.Union(group.Nodes)
		}
	}
	var places Places
	for _, group := range after {
		if group.Verdict == schedule.Blocked || group.EvictAfterSeconds != nil {
			continue
		}
		nodes = nodes.Union(group.Nodes.Intersect(wasBlocked))
		if group.Pool != nil &&
			slices.ContainsFunc(before, func(g schedule.NodeGroup) bool { return g.Pool == group.Pool && g.Verdict == schedule.Blocked }) {
			places = places.with(group.Pool)
		}
	}
	places.Nodes = nodes.Names()
	return places
}
