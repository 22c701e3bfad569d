package status

import (
	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
)

// addUnconfined names a DaemonSet that a policy with confineDaemonSets has not reached.
func (s *builder) addUnconfined(w *cluster.Workload, pods []*cluster.Pod, next *policy.Preview) {
	u := admission.UnconfinedBy(next.Escapes, w, pods, func(name string) *corev1.Node { return s.nodes[name] })
	if u == nil {
		return
	}
	s.Unconfined = append(s.Unconfined, *u)
	// One that a gate waits for has no command, and is meant to be outside.
	if text := w.String() + ": " + u.Advice(); len(u.Pods) > 0 && u.Command != "" {
		s.Problems = append(s.Problems, text)
	} else {
		s.Warnings = append(s.Warnings, text)
	}
}
