package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// This file mirrors pkg/quota/v1/evaluator/core/pods.go.

// podCount limits pod objects. Unlike "pods", it goes on counting those that have finished.
const podCount corev1.ResourceName = "count/pods"

// Quota is a ResourceQuota.
type Quota struct {
	Name string
	// Used is from its status, and is empty in a manifest.
	Hard, Used corev1.ResourceList
	Scopes     []corev1.ScopedResourceSelectorRequirement
}

// NewQuota reduces a ResourceQuota.
func NewQuota(object *corev1.ResourceQuota) *Quota {
	q := &Quota{Name: object.Name, Hard: object.Spec.Hard, Used: object.Status.Used}
	for _, scope := range object.Spec.Scopes {
		q.Scopes = append(q.Scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	if selector := object.Spec.ScopeSelector; selector != nil {
		q.Scopes = append(q.Scopes, selector.MatchExpressions...)
	}
	return q
}

// Covers reports whether a pod counts against the quota.
func (q *Quota) Covers(t *Template) bool {
	return !slices.ContainsFunc(q.Scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !inScope(t, scope) })
}

func inScope(t *Template, scope corev1.ScopedResourceSelectorRequirement) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
		return t.HasDeadline == (scope.ScopeName == corev1.ResourceQuotaScopeTerminating)
	case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
		return t.BestEffort() == (scope.ScopeName == corev1.ResourceQuotaScopeBestEffort)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return t.LooksAcrossNamespaces()
	case corev1.ResourceQuotaScopePriorityClass:
		if scope.Operator == corev1.ScopeSelectorOpExists || scope.Operator == corev1.ScopeSelectorOpDoesNotExist {
			return (t.PriorityClassName != "") == (scope.Operator == corev1.ScopeSelectorOpExists)
		}
		return slices.Contains(scope.Values, t.PriorityClassName) == (scope.Operator == corev1.ScopeSelectorOpIn)
	default:
		return false
	}
}

// charge returns how much of one of a quota's amounts a pod uses, and whether its containers fail to state that.
func charge(t *Template, name corev1.ResourceName) (amount resource.Quantity, unstated bool) {
	limit := func(of corev1.ResourceName) resource.Quantity {
		amount, limited := t.Sizing.Limits()[of]
		if limited {
			amount.Add(t.Overhead[of])
		}
		return amount
	}
	switch s := &t.Sizing; name {
	case corev1.ResourcePods, podCount:
		return *resource.NewQuantity(1, resource.DecimalSI), false
	case corev1.ResourceCPU, corev1.ResourceRequestsCPU:
		return t.Requests[corev1.ResourceCPU], s.LacksCPURequest
	case corev1.ResourceMemory, corev1.ResourceRequestsMemory:
		return t.Requests[corev1.ResourceMemory], s.LacksMemoryRequest
	case corev1.ResourceLimitsCPU:
		return limit(corev1.ResourceCPU), s.LacksCPULimit
	case corev1.ResourceLimitsMemory:
		return limit(corev1.ResourceMemory), s.LacksMemoryLimit
	case corev1.ResourceLimitsEphemeralStorage:
		return limit(corev1.ResourceEphemeralStorage), false
	}
	// An extended resource is limited only under the prefix.
	if plain, prefixed := strings.CutPrefix(string(name), corev1.DefaultResourceRequestsPrefix); prefixed || !strings.Contains(plain, "/") {
		return t.Requests[corev1.ResourceName(plain)], false
	}
	return resource.Quantity{}, false
}

// QuotaUsage counts pods against a snapshot's quotas. It starts from each quota's status or, without one,
// from the snapshot's pods. Changing it leaves the snapshot as it was.
type QuotaUsage struct {
	snapshot *Snapshot
	used     map[*Quota]corev1.ResourceList
}

// NewQuotaUsage costs nothing until a namespace with a quota is asked about.
func NewQuotaUsage(snapshot *Snapshot) *QuotaUsage {
	return &QuotaUsage{snapshot: snapshot, used: map[*Quota]corev1.ResourceList{}}
}

// Unstated returns why a quota would refuse a pod however little of it is used, or "".
func (u *QuotaUsage) Unstated(namespace string, t *Template) string {
	for _, q := range u.snapshot.Quotas[namespace] {
		for _, name := range slices.Sorted(maps.Keys(q.Hard)) {
			if _, unstated := charge(t, name); unstated && q.Covers(t) {
				return fmt.Sprintf("ResourceQuota %s/%s limits %s, so every container must state it", namespace, q.Name, name)
			}
		}
	}
	return ""
}

// Refusal returns why a quota would refuse a pod once some others are gone, or "". The pod is as admitted.
func (u *QuotaUsage) Refusal(namespace string, t *Template, gone ...*Pod) string {
	if refusal := u.Unstated(namespace, t); refusal != "" {
		return refusal
	}
	for _, q := range u.snapshot.Quotas[namespace] {
		if !q.Covers(t) {
			continue
		}
		used := maps.Clone(u.of(namespace, q))
		for _, pod := range gone {
			if pod.countsForQuota() {
				q.count(used, pod.Template, (*resource.Quantity).Sub)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(q.Hard)) {
			amount, _ := charge(t, name)
			hard, before, after := q.Hard[name], used[name], used[name].DeepCopy()
			if after.Add(amount); !amount.IsZero() && after.Cmp(hard) > 0 {
				return fmt.Sprintf("exceeded quota: ResourceQuota %s/%s allows %s=%s, %s is used, and the pod needs %s",
					namespace, q.Name, name, &hard, &before, &amount)
			}
		}
	}
	return ""
}

// Add counts a pod that was created, whether or not it has a node.
func (u *QuotaUsage) Add(namespace string, t *Template) {
	for _, q := range u.snapshot.Quotas[namespace] {
		q.count(u.of(namespace, q), t, (*resource.Quantity).Add)
	}
}

// Remove stops counting a pod that has finished or is gone.
func (u *QuotaUsage) Remove(namespace string, t *Template) {
	for _, q := range u.snapshot.Quotas[namespace] {
		q.count(u.of(namespace, q), t, (*resource.Quantity).Sub)
	}
}

func (q *Quota) count(used corev1.ResourceList, t *Template, apply func(*resource.Quantity, resource.Quantity)) {
	if !q.Covers(t) {
		return
	}
	for name := range q.Hard {
		amount, _ := charge(t, name)
		total := used[name].DeepCopy()
		apply(&total, amount)
		used[name] = total
	}
}

func (u *QuotaUsage) of(namespace string, q *Quota) corev1.ResourceList {
	if u.used[q] == nil {
		used := corev1.ResourceList{}
		for _, pod := range u.snapshot.PodsIn(namespace) {
			if pod.countsForQuota() {
				q.count(used, pod.Template, (*resource.Quantity).Add)
			} else if has(q.Hard, podCount) && pod.Finished() && q.Covers(pod.Template) {
				AddResources(used, corev1.ResourceList{podCount: *resource.NewQuantity(1, resource.DecimalSI)})
			}
		}
		maps.Copy(used, q.Used)
		u.used[q] = used
	}
	return u.used[q]
}

// countsForQuota is false for a manifest, which is still to be created.
func (p *Pod) countsForQuota() bool { return !p.Finished() && (p.Stored || p.Owner != Ref{}) }

// Now returns one of the snapshot's quotas with the usage that has been counted so far.
func (u *QuotaUsage) Now(namespace string, q *Quota) *Quota {
	now := *q
	now.Used = maps.Clone(u.of(namespace, q))
	return &now
}
