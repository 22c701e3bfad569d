package relocation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

const (
	// endpointsDelay gives kube-proxy, which syncs once a second, time to learn of the replacement.
	endpointsDelay = time.Second
	// refusalDelay lets a ReplicaSet try again after a passing failure, such as a conflict on a quota.
	refusalDelay = 2 * time.Second
)

// Flight is a move in flight, with what the rest of the cluster has to say of it.
type Flight struct {
	v1alpha1.PodMove
	// Ended says why no Relocation carries the move on. The fields below are set only if it is "".
	Ended   string
	Timeout time.Duration
	Paused  bool
	// Wanted is set while the pod's node still gives cause for the move.
	Wanted bool
	// Landing judges the node of a new pod of the workload.
	Landing func(*corev1.Pod) Landing
	// Served is set if a Service selects the pod.
	Served bool
	// Denial is the Eviction API's latest answer, if it refused.
	Denial string
}

// Landing says what is wrong with where a new pod is bound.
type Landing struct {
	// Cause is "" if nothing is.
	Cause string
	// Overtaken is set if the node was tainted after the pod was bound, so that the next pod would not go there.
	Overtaken bool
}

// Action is what a move does next.
type Action string

// The actions. All but Wait and Evict end the move. So does the eviction of a released pod.
const (
	Wait  Action = "Wait"
	Evict Action = "Evict"
	// Undo gives a released pod back to its ReplicaSet.
	Undo Action = "Undo"
	// Keep leaves a released pod running while a rollout is short of Ready pods. It is undone later.
	Keep Action = "Keep"
	// Complete counts the pod as moved, and Drop does not.
	Complete Action = "Complete"
	Drop     Action = "Drop"
)

// Step is an action with its grounds.
type Step struct {
	Action Action
	// Why is set when the move ends without success.
	Why string
	// BackOff is set when that is a failure.
	BackOff *BackOff
	// Pod is nil once it is evicted, and Replacement until there is one.
	Pod, Replacement *corev1.Pod
	// Delay is how long this must have been the next step before it is taken.
	Delay time.Duration
	// Until is when time alone may change the step.
	Until time.Time
}

// Steps decides the next step of each of a workload's moves, which are in the order of their start.
func (w *Replicas) Steps(flights []Flight) []Step {
	d := decider{Replicas: w, claimed: map[types.UID]bool{}, leaving: map[types.UID]Action{}}
	steps := make([]Step, len(flights))
	for i := range flights {
		f, s := &flights[i], &steps[i]
		s.Pod, s.Replacement = w.Running(f.UID), d.claim(f)
		s.Until = d.nextChange(f)
		if f.Method == v1alpha1.StartFirst {
			d.startFirst(f, s)
		} else {
			d.evictFirst(f, s)
		}
		if s.Action == Evict || s.Action == Undo {
			d.leaving[f.UID] = s.Action
		}
	}
	return steps
}

// decider remembers what the earlier moves of the workload have taken.
type decider struct {
	*Replicas
	claimed map[types.UID]bool
	// leaving holds the released pods that are about to be evicted or given back.
	leaving map[types.UID]Action
}

func (f *Flight) deadline() time.Time { return f.Since.Add(f.Timeout) }

func (f *Flight) landing(pod *corev1.Pod) Landing {
	if f.Ended != "" || pod == nil || pod.Spec.NodeName == "" {
		return Landing{}
	}
	return f.Landing(pod)
}

// claim picks a new pod for the move. Replicas are alike, so it takes the one that has got least far.
func (d *decider) claim(f *Flight) *corev1.Pod {
	progress := func(pod *corev1.Pod) int {
		switch {
		case f.landing(pod).Cause != "":
			return 0
		case pod.Spec.NodeName == "":
			return 1
		case active(pod) && !d.available(pod, &f.PodMove):
			return 2
		default:
			return 3
		}
	}
	compare := func(a, b *corev1.Pod) int {
		return cmp.Or(progress(a)-progress(b), b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}
	var worst *corev1.Pod
	for _, pod := range d.Pods {
		fits := active(pod) || f.Owner.Kind == cluster.KindJob && pod.Status.Phase == corev1.PodSucceeded
		if f.Method == v1alpha1.StartFirst {
			fits = fits && OwnerOf(pod).UID == f.Owner.UID
		} else if f.Owner.Kind == cluster.KindStatefulSet {
			fits = fits && pod.Name == f.Name
		}
		if fits && !d.claimed[pod.UID] && isNew(pod, &f.PodMove) && (worst == nil || compare(pod, worst) < 0) {
			worst = pod
		}
	}
	if worst != nil {
		d.claimed[worst.UID] = true
	}
	return worst
}

func (d *decider) nextChange(f *Flight) time.Time {
	next := f.deadline()
	for _, pod := range d.Pods {
		if at, isReady := d.availableAt(pod, &f.PodMove); isReady && at.After(d.Now) && at.Before(next) {
			next = at
		}
	}
	return next
}

// objection says why a running pod may no longer be evicted, or is "".
func (d *decider) objection(f *Flight, pod *corev1.Pod) string {
	if f.Ended != "" {
		return f.Ended
	}
	if o := OptedOut(cluster.NewPod(pod).Template, d.Namespace); o != nil {
		return o.Message
	}
	if !f.Wanted {
		return "it no longer has to leave node " + f.Node
	}
	return ""
}

func (d *decider) late(f *Flight) bool { return f.Ended != "" || !d.Now.Before(f.deadline()) }

func (d *decider) startFirst(f *Flight, s *Step) {
	missing, released := d.shortfall(f)
	changed, landing := d.changed(&f.PodMove), f.landing(s.Replacement)
	switch {
	case s.Pod == nil && changed == "" && missing <= released:
		s.Action = Complete
	case s.Pod == nil && (changed != "" || d.late(f) || landing.Cause != ""):
		s.Action, s.Why = Drop, cmp.Or(changed, f.Ended, "it was removed before its replacement was available")
	case s.Pod == nil:
		s.Action = Wait
	case OwnerOf(s.Pod).UID == f.Owner.UID:
		// The release never happened, or is undone already.
		s.Action = Drop
	default:
		d.released(f, s, cmp.Or(changed, d.objection(f, s.Pod)), landing, missing < released)
	}
}

func (d *decider) released(f *Flight, s *Step, objection string, landing Landing, replaced bool) {
	record, recorded := RecordOf(s.Pod.Annotations)
	owned := func(pod *corev1.Pod) bool { return OwnerOf(pod).UID == f.Owner.UID }
	switch replicaSet := d.Controllers[f.Owner.UID]; {
	case objection != "":
		s.Why = objection
	case !recorded || record.Pod != f.UID:
		d.fail(s, "its annotation "+v1alpha1.RelocatingAnnotation+" was removed or changed")
	case landing.Overtaken:
		s.Why = "its replacement has to leave too: " + landing.Cause
	case landing.Cause != "":
		d.fail(s, "its replacement landed where it should not: "+landing.Cause)
	case replaced && d.late(f) && f.Denial != "":
		d.fail(s, fmt.Sprintf("its eviction was refused for %s: %s", f.Timeout, f.Denial))
	case replaced:
		s.Action = Evict
		if f.Served {
			s.Delay = endpointsDelay
		}
		return
	case replicaSet.ReplicaFailure != nil && d.count(owned) < replicaSet.desired():
		d.fail(s, "its replacement was refused: "+replicaSet.ReplicaFailure.Message)
		s.Delay = refusalDelay
	case d.late(f):
		d.fail(s, notAvailable(f, s.Replacement))
	default:
		s.Action = Wait
		return
	}
	s.Action = Undo
	if d.undoCostsReadyPod(f, s.Pod) {
		s.Action = Keep
	}
}

func (d *decider) fail(s *Step, why string) {
	s.Why, s.BackOff = why, d.nextBackOff("a move failed: "+why)
}

// shortfall counts the replicas that the ReplicaSet lacks, and the released pods that stand in for them.
func (d *decider) shortfall(f *Flight) (missing, released int) {
	missing = d.Controllers[f.Owner.UID].desired()
	excused := int(f.Before.Unready)
	for _, pod := range d.Pods {
		switch owner := OwnerOf(pod).UID; {
		case !active(pod) || d.leaving[pod.UID] != "":
		case isReleasedFrom(pod, f.Owner):
			released++
		case owner != f.Owner.UID:
		case d.available(pod, &f.PodMove):
			if !isNew(pod, &f.PodMove) || f.landing(pod).Cause == "" {
				missing--
			}
		case excused > 0 && !isNew(pod, &f.PodMove):
			excused--
			missing--
		}
	}
	return missing, released
}

// undoCostsReadyPod reports whether a ReplicaSet that a rollout has shrunk would delete a Ready pod that the Deployment needs.
func (d *decider) undoCostsReadyPod(f *Flight, released *corev1.Pod) bool {
	deployment := d.Controllers[f.Workload.UID]
	if !ready(released) || deployment.desired() == 0 || deployment.Update.Strategy == cluster.Recreate {
		// Under Recreate, the old version must not run beside the new one.
		return false
	}
	inReplicaSet := d.count(func(pod *corev1.Pod) bool {
		return ready(pod) && (OwnerOf(pod).UID == f.Owner.UID || d.leaving[pod.UID] == Undo)
	})
	kept := d.Controllers[f.Owner.UID].desired()
	elsewhere := d.count(func(pod *corev1.Pod) bool {
		owner := OwnerOf(pod).UID
		return owner != f.Owner.UID && owner != f.Workload.UID && pod.UID != f.UID && d.available(pod, &f.PodMove)
	})
	return inReplicaSet >= kept && kept+elsewhere < max(deployment.desired()-int(f.Before.Unready), 1)
}

func (d *decider) evictFirst(f *Flight, s *Step) {
	if s.Pod != nil {
		d.beforeEviction(f, s)
		return
	}
	s.Action = Drop
	workload := d.Controllers[f.Workload.UID]
	switch landing := f.landing(s.Replacement); {
	case landing.Cause != "" && !landing.Overtaken:
		d.fail(s, "its replacement landed where it should not: "+landing.Cause)
		s.BackOff.Until = time.Time{}
	case s.Replacement != nil && (!active(s.Replacement) || d.available(s.Replacement, &f.PodMove)):
		s.Action = Complete
	case f.Ended != "":
		s.Why = f.Ended
	case s.Replacement == nil && IsBuiltIn(f.Workload) && d.count(func(*corev1.Pod) bool { return true }) >= workload.desired():
		s.Why = "its workload wants no replacement"
	case d.late(f) && s.Replacement == nil && slices.ContainsFunc(d.Pods, func(pod *corev1.Pod) bool { return pod.UID == f.UID }):
		d.fail(s, fmt.Sprintf("it was still Terminating after %s; readyTimeout has to cover its grace period too", f.Timeout))
	case d.late(f):
		d.fail(s, notAvailable(f, s.Replacement))
	default:
		s.Action = Wait
	}
}

func (d *decider) beforeEviction(f *Flight, s *Step) {
	s.Action = Drop
	switch s.Why = d.objection(f, s.Pod); {
	case s.Why != "":
	case f.Paused:
		s.Why = "the Relocation was paused"
	case d.count(func(pod *corev1.Pod) bool { return pod.UID != f.UID && ready(pod) }) < int(f.Before.Ready):
		s.Why = "another replica is no longer Ready"
	case d.late(f) && f.Denial != "":
		d.fail(s, fmt.Sprintf("its eviction was refused for %s: %s", f.Timeout, f.Denial))
	default:
		s.Action = Evict
	}
}

// IsBuiltIn reports whether an owner is of Kubernetes' own kinds. No other is read.
func IsBuiltIn(owner v1alpha1.MoveOwner) bool {
	return slices.ContainsFunc(cluster.WorkloadKinds(), func(k cluster.WorkloadKind) bool {
		return k.Kind == owner.Kind && k.GroupVersion().String() == owner.APIVersion
	})
}

func notAvailable(f *Flight, replacement *corev1.Pod) string {
	if replacement == nil {
		return fmt.Sprintf("no replacement was created within %s", f.Timeout)
	}
	why := fmt.Sprintf("its replacement %s was not available within %s", replacement.Name, f.Timeout)
	if unscheduled := cluster.NewPod(replacement).Unscheduled; unscheduled != nil && unscheduled.Message != "" {
		why += ": " + unscheduled.Message
	}
	return why
}
