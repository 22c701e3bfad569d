package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

// kubeletReport is how long a kubelet may take, once its node is Ready, to correct the status of the pods bound to it.
const kubeletReport = 30 * time.Second

// Result is the state of one check on one node.
type Result struct {
	// Check describes the check.
	Check string `json:"check"`
	// Failure says why the check fails. It is left out if the check passes.
	Failure string `json:"failure,omitempty"`
	// Since is when the check's state last changed, where Kubernetes keeps such a time.
	Since time.Time `json:"since,omitzero"`
	// Excuse says why this failure does not taint a running node.
	// ---
	// Without one, it does once it has lasted for MustLast. Only Observe sets the two.
	Excuse   string        `json:"excuse,omitempty"`
	MustLast time.Duration `json:"-"`

	// pod is the awaited pod that was judged.
	pod string
	// passesAt is when the check will pass by time alone, or zero.
	passesAt time.Time
}

// Results are those of all of a gate's checks, in order.
type Results []Result

// Failures describes the checks that fail.
func (r Results) Failures() []string {
	var failures []string
	for _, result := range r {
		if result.Failure != "" {
			failures = append(failures, result.Check+": "+result.Failure)
		}
	}
	return failures
}

// Pass reports whether every check passes.
func (r Results) Pass() bool {
	return !slices.ContainsFunc(r, func(result Result) bool { return result.Failure != "" })
}

// LastChange is the latest time at which a check is known to have changed.
func (r Results) LastChange() time.Time {
	var last time.Time
	for _, result := range r {
		last = latest(last, result.Since)
	}
	return last
}

// Check runs the gate's checks on a node, given the pods that are bound to it.
func (g *Gate) Check(node *corev1.Node, pods []*cluster.Pod, now time.Time) Results {
	results := make(Results, len(g.Spec.WaitFor))
	for i, check := range g.Spec.WaitFor {
		switch {
		case check.DaemonSet != nil:
			results[i] = checkDaemonSet(refOf(check.DaemonSet), node, pods, g.RecordOn(node), now)
		case check.Condition != nil:
			results[i] = checkCondition(check.Condition, node)
		case check.Allocatable != nil:
			results[i] = checkAllocatable(check.Allocatable, node)
		case check.Label != nil:
			results[i] = checkLabel(check.Label, node)
		default:
			results[i] = Result{Check: "an unknown check", Failure: "this version of Tollgate cannot run it"}
		}
	}
	return results
}

func checkDaemonSet(ds cluster.Ref, node *corev1.Node, pods []*cluster.Pod, record *Record, now time.Time) Result {
	result := Result{Check: ds.String(), Failure: "it has no pod on the node"}
	var judged *cluster.Pod
	for _, pod := range pods {
		if pod.Owner != ds || pod.Terminating {
			continue
		}
		next := checkPod(pod, node, record, now)
		if next.Check = result.Check; next.Failure == "" {
			return next
		}
		// With maxSurge there are two, and a cache lists them in any order.
		if judged == nil || cmp.Or(pod.Created.Compare(judged.Created), cmp.Compare(pod.Name, judged.Name)) > 0 {
			judged, result = pod, next
		}
	}
	return result
}

func checkPod(pod *cluster.Pod, node *corev1.Node, record *Record, now time.Time) Result {
	result := Result{Since: pod.ReadyChanged, pod: pod.Name}
	if !pod.Ready {
		result.Failure = fmt.Sprintf("pod %s is not Ready", pod.Name)
		return result
	}
	if record != nil && record.Released || !isLeftover(pod, node, record) {
		return result
	}
	// A kubelet that finds the containers still running reports nothing. So trust the pod once it has had time to object.
	ready := conditionOf(node, corev1.NodeReady)
	if ready != nil && ready.Status == corev1.ConditionTrue {
		trusted := latest(node.CreationTimestamp.Time, ready.LastTransitionTime.Time).Add(kubeletReport)
		if !now.Before(trusted) {
			return result
		}
		result.passesAt = trusted
	}
	result.Since = time.Time{}
	result.Failure = fmt.Sprintf("pod %s was Ready on an earlier node of this name, and counts once this one has been Ready for %s",
		pod.Name, kubeletReport)
	return result
}

// isLeftover reports whether a pod's readiness dates from before the node. Times are whole seconds, so
// within the node's first second only the record can tell.
func isLeftover(pod *cluster.Pod, node *corev1.Node, record *Record) bool {
	created := node.CreationTimestamp.Time
	if pod.Created.After(created) || pod.ReadyChanged.After(created) || pod.Created.IsZero() {
		return false
	}
	return pod.Created.Before(created) || (record != nil && slices.Contains(record.Leftovers, pod.Name))
}

func checkCondition(check *v1alpha1.ConditionCheck, node *corev1.Node) Result {
	want := cmp.Or(check.Status, corev1.ConditionTrue)
	result := Result{Check: fmt.Sprintf("condition %s=%s", check.Type, want), Failure: "the node does not report it"}
	if condition := conditionOf(node, check.Type); condition != nil {
		result.Failure, result.Since = "", condition.LastTransitionTime.Time
		if condition.Status != want {
			result.Failure = "it is " + string(condition.Status)
		}
	}
	return result
}

func conditionOf(node *corev1.Node, name corev1.NodeConditionType) *corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == name }); i >= 0 {
		return &node.Status.Conditions[i]
	}
	return nil
}

func atLeast(check *v1alpha1.AllocatableCheck) resource.Quantity {
	return ptr.Deref(check.AtLeast, *resource.NewQuantity(1, resource.DecimalSI)).DeepCopy()
}

func checkAllocatable(check *v1alpha1.AllocatableCheck, node *corev1.Node) Result {
	want, have := atLeast(check), node.Status.Allocatable[check.Name].DeepCopy()
	result := Result{Check: fmt.Sprintf("allocatable %s of at least %s", check.Name, &want)}
	if have.Cmp(want) < 0 {
		result.Failure = "the node has " + have.String()
	}
	return result
}

func checkLabel(check *v1alpha1.LabelCheck, node *corev1.Node) Result {
	result := Result{Check: "label " + check.Key}
	if check.Value != nil {
		result.Check += "=" + *check.Value
	}
	if value, ok := node.Labels[check.Key]; !ok {
		result.Failure = "the node lacks it"
	} else if check.Value != nil && value != *check.Value {
		result.Failure = fmt.Sprintf("it is %q", value)
	}
	return result
}
