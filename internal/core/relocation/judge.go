package relocation

import (
	"cmp"
	"fmt"
	"strings"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
)

// verdict is how a pod would move now, or what keeps it.
type verdict struct {
	method v1alpha1.MoveMethod
	// atOnce is how many of the workload's pods may be on the move.
	atOnce   int
	place    place
	obstacle *Obstacle
	// startFirstObstacle is set when that is what makes a Deployment's pod go first.
	startFirstObstacle *Obstacle
}

func (c *Cluster) judge(r *Relocation, s Subject) verdict {
	if o := cmp.Or(c.immovable(r, s), c.unsettled(s), c.heldBack(s)); o != nil {
		return verdict{obstacle: o}
	}
	if refusal := c.preview(s).Refusal; refusal != "" {
		return verdict{obstacle: &Obstacle{v1alpha1.StuckRefused, "its next pod would be refused: " + refusal, c.explain(s)}}
	}
	surge, whyNot := c.surge(s)
	if surge == 0 {
		return c.evictFirst(r, s, whyNot)
	}
	v := verdict{method: v1alpha1.StartFirst, atOnce: surge}
	if v.place, v.obstacle = c.findPlace(s, v.method); v.obstacle == nil {
		v.obstacle = c.budgetObstacle(s, v.method)
		return v
	}
	// The pod may be in its own replacement's way, by quota or anti-affinity. Evicting it first then works, but takes
	// a Ready pod from a Deployment that asked for a surge, so it needs Downtime.
	if _, o := c.findPlace(s, v1alpha1.EvictFirst); o == nil && NeedsAction(v.obstacle.Type) {
		if r.allows(v1alpha1.AllowDowntime) {
			fallback := c.evictFirst(r, s, v.obstacle.Message)
			fallback.startFirstObstacle = v.obstacle
			return fallback
		}
		v.obstacle.Fix += "; or " + allowing(v1alpha1.AllowDowntime) + ", which evicts it first"
	}
	return v
}

// evictFirst judges a move that cannot be undone.
func (c *Cluster) evictFirst(r *Relocation, s Subject, why string) verdict {
	v := verdict{method: v1alpha1.EvictFirst, atOnce: 1}
	if v.place, v.obstacle = c.findPlace(s, v.method); v.obstacle != nil {
		return v
	}
	if v.obstacle = c.budgetObstacle(s, v.method); v.obstacle != nil || s.Pod.Owner.Kind == cluster.KindJob {
		return v
	}
	controller, others := c.controller(s), c.otherReplicas(s)
	wanted := max(controller.Desired()-1, others.active)
	switch downtime := r.allows(v1alpha1.AllowDowntime); {
	case wanted == 0 && !downtime:
		fix := allowing(v1alpha1.AllowDowntime)
		// Only a StatefulSet gives a second replica a volume of its own.
		if controller.Kind == cluster.KindStatefulSet || c.unshareable(s.Pod) == "" {
			fix = "run a second replica, or " + fix
		}
		v.obstacle = &Obstacle{v1alpha1.StuckDowntime, "it is the only replica, and cannot be replaced first: " + why, fix}
	case others.ready < wanted && (s.Pod.Ready || c.waitsForLower(s)), others.ready == 0 && !downtime:
		// Only one replica may be down at a time, whatever took it down.
		v.obstacle = &Obstacle{v1alpha1.StuckNotReady,
			fmt.Sprintf("it has to be evicted first, and only %d of the %d other replicas are Ready", others.ready, wanted),
			"wait for them, or find out why they are not Ready"}
	case v.place.doubt != "" && !downtime:
		v.obstacle = &Obstacle{v1alpha1.StuckNotChecked, "it has to be evicted first, and " + v.place.doubt,
			"move it yourself, or " + allowing(v1alpha1.AllowDowntime)}
	}
	return v
}

// waitsForLower reports whether an ordered StatefulSet would not replace the pod, since one with a lower number is not Ready.
func (c *Cluster) waitsForLower(s Subject) bool {
	set, ready := c.controller(s), 0
	if set.Kind != cluster.KindStatefulSet || !set.Replacement.Ordered {
		return false
	}
	for m := range c.MembersOf(s.Workload) {
		if m.Ready && m.Pod.Active() && set.Ordinal(m.Pod) < set.Ordinal(s.Pod) {
			ready++
		}
	}
	return ready < set.Ordinal(s.Pod)-set.FirstOrdinal
}

// budgetObstacle asks whether the Eviction API would let the pod go when its turn comes.
func (c *Cluster) budgetObstacle(s Subject, method v1alpha1.MoveMethod) *Obstacle {
	statusThen := func(budget *cluster.Budget) disruption.Status {
		status := c.BudgetStatus(budget)
		if method == v1alpha1.StartFirst {
			status.Healthy++
		}
		return status
	}
	answer := c.Budgets.Evict(disruption.Member{Pod: s.Pod, Workload: s.Workload, Ready: s.Pod.Ready}, statusThen)
	switch status := answer.Status; {
	case answer.Refusal == "":
		return nil
	case answer.Refusal == disruption.SeveralBudgets:
		message, fix := answer.ExplainSeveralBudgets()
		return &Obstacle{v1alpha1.StuckSeveralBudgets, message, fix}
	case status.Unscalable != nil:
		return &Obstacle{v1alpha1.StuckBudget,
			fmt.Sprintf("%s allows no eviction, since it cannot count the replicas of %s", answer.Budgets[0].Ref, status.Unscalable.Ref),
			"give the budget a whole minAvailable, or narrow its selector"}
	case status.Healthy+max(status.Expected-c.BudgetStatus(answer.Budgets[0]).Healthy, 0) > status.Required && status.Expected > 0:
		// The budget would allow it if the pods that are not Ready now were.
		return &Obstacle{v1alpha1.StuckNotReady, fmt.Sprintf("%s allows no eviction until more of its pods are Ready", answer.Budgets[0].Ref),
			"wait for them, or find out why they are not Ready"}
	default:
		return &Obstacle{v1alpha1.StuckBudget,
			fmt.Sprintf("%s needs %d Ready, and so allows no eviction even when all of its pods are", answer.Budgets[0].Ref, status.Required),
			"lower the budget, or run more replicas"}
	}
}

// explain is the remedy that names the command which tells more.
func (c *Cluster) explain(s Subject) string {
	target := "pod/" + s.Pod.Name
	if w := c.controller(s); !w.Inferred && w.Custom == nil {
		target = strings.ToLower(w.Kind) + "/" + w.Name
	}
	return "see " + disruption.ShellLine("kubectl", "tollgate", "explain", "-n", s.Pod.Namespace, target)
}
