// Package admission gives Tollgate's whole verdict on a new pod, a Pending pod and a running pod under a new
// taint. The webhook, the reconcilers and every preview ask it, so none of them can forget a step.
//
// Like all of internal/core it is pure: no client, clock, file or log.
package admission

import (
	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/guard"
	"tollgate.dev/tollgate/internal/core/policy"
)

// Verdict is what the webhook does with a new pod.
type Verdict struct {
	policy.Decision
	// Refusal is why the pod may not name its node, or "".
	Refusal string
	// Objections are those of the guards that only warn or audit.
	Objections []guard.Violation
}

// NewPod judges a pod that is being created. getNode is called only when the verdict depends on the node that
// the pod names, and returns nil if there is none.
func NewPod(policies *policy.Set, subject policy.Subject, getNode func(name string) (*corev1.Node, error)) (Verdict, error) {
	v, name := Verdict{Decision: policies.Admit(subject)}, subject.Template.NodeName
	if name == "" || subject.Role == cluster.Mirror || len(v.Confinement)+len(policies.Guards()) == 0 {
		return v, nil
	}
	// Such a pod skips the scheduler, and with it every selector and NoSchedule taint.
	node, err := getNode(name)
	if err != nil {
		return v, err
	}
	if v.Refusal = v.Confinement.Refusal(name, node); v.Refusal != "" || node == nil {
		return v, nil
	}
	for _, g := range policies.Guards() {
		switch violation, objects := g.CheckNodeName(subject.GuardedPod(), node); {
		case !objects:
		case violation.Denies():
			v.Refusal = violation.Message
			return v, nil
		default:
			v.Objections = append(v.Objections, violation)
		}
	}
	return v, nil
}
