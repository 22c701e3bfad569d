package disruption

import (
	"fmt"
	"iter"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/workload"
)

// Member is a pod that a budget may cover.
type Member struct {
	Pod      *cluster.Pod
	Workload *cluster.Workload
	// Ready is its Ready condition, which a node that has stopped answering overrides.
	Ready bool
}

// MembersOf yields the pods of some workloads, as they were read.
func MembersOf(workloads []*cluster.Workload) iter.Seq[Member] {
	return func(yield func(Member) bool) {
		for _, w := range workloads {
			for _, pod := range w.Pods {
				if !yield(Member{pod, w, pod.Ready}) {
					return
				}
			}
		}
	}
}

// Status is a budget's status.
type Status struct {
	Expected, Healthy, Required int
	// Unscalable is a covered workload whose replicas the budget needs and cannot read. It then allows nothing.
	Unscalable *cluster.Workload
	// Assumed is a covered workload that was not read, and is taken to have as many replicas as it has pods.
	Assumed *cluster.Workload
}

// Allowed is how many healthy pods may be evicted now.
func (s Status) Allowed() int {
	if s.Expected <= 0 || s.Unscalable != nil {
		return 0
	}
	return max(s.Healthy-s.Required, 0)
}

// Covers returns a test of whether a budget covers a pod.
func Covers(budget *cluster.Budget) (func(*cluster.Pod) bool, error) {
	selector, err := metav1.LabelSelectorAsSelector(budget.Selector)
	if err != nil {
		return nil, fmt.Errorf("%s has an invalid selector: %w", budget, err)
	}
	return func(pod *cluster.Pod) bool {
		return pod.Namespace == budget.Namespace && selector.Matches(labels.Set(pod.Template.Labels))
	}, nil
}

// StatusOf mirrors trySync in pkg/controller/disruption.
func StatusOf(budget *cluster.Budget, members iter.Seq[Member]) (Status, error) {
	covers, err := Covers(budget)
	if err != nil {
		return Status{}, err
	}
	var s Status
	var unread *cluster.Workload
	counted := map[*cluster.Workload]bool{}
	for m := range members {
		if !covers(m.Pod) {
			continue
		}
		if m.Ready && !m.Pod.Terminating {
			s.Healthy++
		}
		switch w := m.Workload; {
		case budget.CountsPods():
			s.Expected++
		case w.Kind == cluster.KindPod || budget.MaxUnavailable == nil && budget.MinAvailable == nil:
		case workload.LacksScale(w.Kind):
			// Its pods still say what the budget's author meant.
			s.Expected, s.Unscalable = s.Expected+1, w
		case !counted[w]:
			s.Expected, counted[w] = s.Expected+int(w.Replicas), true
			if w.Inferred {
				unread = w
			}
		}
	}
	switch {
	case unread == nil || s.Unscalable != nil:
	case budget.SyncFailed:
		s.Unscalable = unread
	case budget.ExpectedPods > 0:
		s.Expected = budget.ExpectedPods
	default:
		s.Assumed = unread
	}
	if s.Required, err = budget.Required(s.Expected); err != nil {
		return Status{}, fmt.Errorf("%s: %w", budget, err)
	}
	return s, nil
}

// Refusal is why the Eviction API does not evict a pod.
type Refusal string

// The refusals.
const (
	// Exhausted is the answer 429, which may pass.
	Exhausted Refusal = "BudgetExhausted"
	// SeveralBudgets is the answer 500, which lasts.
	SeveralBudgets Refusal = "SeveralBudgets"
)

// Verdict is the Eviction API's answer.
type Verdict struct {
	// Refusal is empty if the pod is evicted.
	Refusal Refusal
	// Budgets are those that were asked, and Status is that of the only one.
	Budgets []*cluster.Budget
	Status  Status
}

// BudgetNames names the budgets that were asked.
func (v Verdict) BudgetNames() (names []string) {
	for _, budget := range v.Budgets {
		names = append(names, budget.Name)
	}
	return names
}

// ExplainSeveralBudgets words that refusal, and what ends it.
func (v Verdict) ExplainSeveralBudgets() (message, fix string) {
	return "the budgets " + strings.Join(v.BudgetNames(), " and ") + " cover it, and the Eviction API refuses a pod that has more than one",
		"delete or narrow all but one of them"
}

// Evict mirrors Create in pkg/registry/core/pod/storage/eviction.go. statusOf is called only when the verdict
// depends on it.
func (x *Index) Evict(m Member, statusOf func(*cluster.Budget) Status) (v Verdict) {
	if pod := m.Pod; pod.Finished() || pod.Terminating || pod.Phase == corev1.PodPending {
		return v
	}
	v.Budgets = x.Covering(m.Pod.Namespace, m.Pod.Template.Labels)
	switch {
	case len(v.Budgets) > 1:
		v.Refusal = SeveralBudgets
	case len(v.Budgets) == 0 || !m.Ready && v.Budgets[0].AlwaysEvictsUnhealthy:
	default:
		v.Status = statusOf(v.Budgets[0])
		s := v.Status
		if costsNothing := !m.Ready && s.Unscalable == nil && s.Required > 0 && s.Healthy >= s.Required; !costsNothing && s.Allowed() == 0 {
			v.Refusal = Exhausted
		}
	}
	return v
}
