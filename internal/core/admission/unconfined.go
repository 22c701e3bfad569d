package admission

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/disruption"
	"tollgate.dev/tollgate/internal/core/policy"
)

// Unconfined is a DaemonSet whose template lacks what a policy with confineDaemonSets gives.
type Unconfined struct {
	// Ref names the DaemonSet.
	cluster.Ref
	// Policies names the policies that it is not held to.
	Policies []string `json:"policies"`
	// Pods are its pods on nodes that those policies rule out.
	Pods []PodOnNode `json:"pods"`
	// Message says what is wrong, and ends by introducing the command, if there is one.
	Message string `json:"message"`
	// Command is a shell command that confines the DaemonSet.
	Command string `json:"command,omitempty"`
}

// PodOnNode names a pod and its node.
type PodOnNode struct {
	// Name is the pod's name.
	Name string `json:"name"`
	// Node is the node that it runs on.
	Node string `json:"node"`
}

// UnconfinedBy describes a DaemonSet that escapes a policy with confineDaemonSets, or returns nil. pods are its own, and
// node returns nil for one that was not read.
func UnconfinedBy(escapes []policy.Escape, w *cluster.Workload, pods []*cluster.Pod, node func(name string) *corev1.Node) *Unconfined {
	escapes = slices.DeleteFunc(slices.Clone(escapes), func(e policy.Escape) bool { return !e.Confines })
	if len(escapes) == 0 {
		return nil
	}
	u := &Unconfined{Ref: w.Ref}
	var names []string
	for _, e := range escapes {
		u.Policies, names = append(u.Policies, e.Policy.Name), append(names, e.Policy.String())
	}
	unknown := 0
	for _, pod := range pods {
		if pod.Node == "" || pod.Terminating || pod.Finished() {
			continue
		}
		if n := node(pod.Node); n == nil {
			unknown++
		} else if slices.ContainsFunc(escapes, func(e policy.Escape) bool { return e.Outside(n) }) {
			u.Pods = append(u.Pods, PodOnNode{pod.Name, pod.Node})
		}
	}
	if w.Inferred && len(u.Pods) == 0 {
		// A DaemonSet's pod does not have its template's affinity, so only its node tells.
		return nil
	}
	slices.SortFunc(u.Pods, func(a, b PodOnNode) int { return strings.Compare(a.Node, b.Node) })
	u.Message = fmt.Sprintf("its template lacks the placement of %s, and %s; ", strings.Join(names, " and "), u.describePods(unknown))
	if escapes[0].Gate != nil {
		u.Message += escapes[0].Why()
		return u
	}
	u.Message += "its next change confines it"
	if len(u.Pods) > 0 {
		u.Message += " and deletes what is outside"
	}
	u.Message += "; to do that now, and restart its other pods"
	u.Command = ConfineCommand(w.Ref)
	return u
}

// ConfineCommand changes a DaemonSet's template, which is what confines it.
func ConfineCommand(ds cluster.Ref) string {
	return disruption.ShellLine("kubectl", "rollout", "restart", "-n", ds.Namespace, "daemonset/"+ds.Name)
}

func (u *Unconfined) describePods(unknown int) string {
	const most = 3
	var pods []string
	for _, pod := range u.Pods[:min(len(u.Pods), most)] {
		pods = append(pods, pod.Name+" on "+pod.Node)
	}
	if len(u.Pods) > most {
		pods = append(pods, "...")
	}
	switch {
	case len(u.Pods) == 1:
		return "1 pod runs outside (" + pods[0] + ")"
	case len(u.Pods) > 1:
		return fmt.Sprintf("%d pods run outside (%s)", len(u.Pods), strings.Join(pods, ", "))
	case unknown > 0:
		return "its pods' nodes were not all read"
	default:
		return "no pod runs outside yet"
	}
}

// Advice is the Message with its Command.
func (u *Unconfined) Advice() string {
	if u.Command == "" {
		return u.Message
	}
	return u.Message + ": " + u.Command
}
