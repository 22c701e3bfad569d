package placementpolicy

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/policy"
)

// counter is one count of the pods that policies reach, that missed their placement, and that guards object to.
// Replicas that are alike share a verdict, so its cost goes with the number of workloads.
type counter struct {
	subject      func(*corev1.Pod) (policy.Subject, error)
	namedItsNode func(*cache.Pod) (bool, error)
	// wasCleared is the last count's cleared.
	wasCleared sets.Set[types.UID]

	history *admission.History
	latest  map[types.UID]*verdict

	policies map[string]*tally
	guards   []*guardTally
	missed   map[admission.Cause]int
	// cleared holds the pods that the webhook is not blamed for. Whatever such a pod lacks later comes from a change, even
	// one that leaves no date, such as a label that was removed.
	cleared sets.Set[types.UID]
	// examples has a pod of each controller that the webhook missed.
	examples map[types.UID]example
}

// tally holds the counts of a policy, or of a guard.
type tally struct{ matched, outdated, violating int32 }

type guardTally struct {
	tally
	*guard.Guard
	// nodes names those with a guarded taint.
	nodes sets.Set[string]
}

type example struct {
	pod    *cache.Pod
	lacked []policy.Source
}

type verdict struct {
	pod     *cache.Pod
	lacks   []admission.Lack
	matches []match
	// violated holds the guards that object to its tolerations, and restricting the others that do not allow it their nodes.
	violated, restricting []*guardTally
}

type match struct {
	policy.Match
	*tally
	// wouldChange is set if the policy is a dry run, and the pod lacks what it gives.
	wouldChange bool
}

func newCounter(set *policy.Set, policies []*v1alpha1.PlacementPolicy, nodes []*corev1.Node, pods int) *counter {
	c := &counter{
		history: admission.NewHistory(set, policies), latest: map[types.UID]*verdict{}, policies: map[string]*tally{},
		missed: map[admission.Cause]int{}, cleared: make(sets.Set[types.UID], pods), examples: map[types.UID]example{},
	}
	for _, g := range set.Guards() {
		t := &guardTally{Guard: g, nodes: sets.New[string]()}
		for _, node := range nodes {
			if slices.ContainsFunc(node.Spec.Taints, g.Covers) {
				t.nodes.Insert(node.Name)
			}
		}
		c.guards = append(c.guards, t)
	}
	return c
}

func (c *counter) of(policyName string) *tally {
	if c.policies[policyName] == nil {
		c.policies[policyName] = &tally{}
	}
	return c.policies[policyName]
}

func (c *counter) add(pod *cache.Pod) (err error) {
	if !pod.IsActive() {
		return nil
	}
	uid := pod.ControllerUID()
	v := c.latest[uid]
	if v == nil || !pod.PlacedLike(v.pod) {
		if v, err = c.judge(pod); err != nil {
			return err
		}
		c.latest[uid] = v
	}
	var worst admission.Cause
	var lacked, blamed []policy.Source
	for i := range v.lacks {
		cause, _ := v.lacks[i].Cause(pod.GetCreationTimestamp().Time)
		if cause == admission.CauseWebhook && c.wasCleared.Has(pod.UID) {
			cause = admission.CauseOlder
		}
		if cause != "" {
			worst, lacked = worst.Worse(cause), append(lacked, v.lacks[i].Source)
		}
		if cause == admission.CauseWebhook {
			blamed = append(blamed, v.lacks[i].Source)
		}
	}
	if worst != "" {
		c.missed[worst]++
	}
	if worst == admission.CauseWebhook {
		c.examples[uid] = example{pod, blamed}
	} else {
		c.cleared.Insert(pod.UID)
	}
	for i := range v.matches {
		m := &v.matches[i]
		m.matched++
		if m.wouldChange || m.Trial == nil && slices.ContainsFunc(lacked, m.Brings) {
			m.outdated++
		}
	}
	return c.addViolations(pod, v)
}

func (c *counter) addViolations(pod *cache.Pod, v *verdict) error {
	for _, g := range v.violated {
		g.violating++
	}
	for _, g := range v.restricting {
		if !g.nodes.Has(pod.Node()) {
			continue
		}
		if named, err := c.namedItsNode(pod); err != nil {
			return err
		} else if named {
			g.violating++
		}
	}
	return nil
}

func (c *counter) judge(pod *cache.Pod) (*verdict, error) {
	bound, err := c.subject(pod.Expand())
	if err != nil {
		return nil, err
	}
	// Nearly always the scheduler chose the node. A pod that named its node gets no selector, so lacks none.
	unbound := bound
	unbound.Template.NodeName = ""
	v := c.judgePlacement(unbound)
	if lacking := v.lacking(); lacking > 0 && pod.Node() != "" {
		if ifNamed := c.judgePlacement(bound); ifNamed.lacking() != lacking {
			if named, err := c.namedItsNode(pod); err != nil {
				return nil, err
			} else if named {
				v = ifNamed
			}
		}
	}
	v.pod = pod
	for _, g := range c.guards {
		if _, objects := g.Check(bound.GuardedPod(), bound.Template.Tolerations); objects {
			v.violated = append(v.violated, g)
		} else if len(g.nodes) > 0 && !g.Allows(bound.GuardedPod()) {
			v.restricting = append(v.restricting, g)
		}
	}
	return v, nil
}

func (c *counter) judgePlacement(subject policy.Subject) *verdict {
	v := &verdict{lacks: c.history.Lacks(subject, nil)}
	for _, m := range c.history.Reach.Matches(subject) {
		wouldChange := m.Trial != nil && slices.ContainsFunc(
			append(admission.Lacked(subject, m.Trial, m.Trial.WithKeys(nil)), m.Trial.Superseded(subject, nil)...), m.Brings)
		v.matches = append(v.matches, match{m, c.of(m.Source.Name), wouldChange})
	}
	return v
}

// lacking counts the sources that the pod lacks, those of dry runs included.
func (v *verdict) lacking() int {
	n := len(v.lacks)
	for i := range v.matches {
		if v.matches[i].wouldChange {
			n++
		}
	}
	return n
}
