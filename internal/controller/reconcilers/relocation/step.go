package relocation

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/metrics"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/controller/tolerations/tolerationpatch"
	"tollgate.dev/tollgate/internal/core/relocation"
)

// The reasons of the events on a workload.
const (
	eventStarted   = "MoveStarted"
	eventCompleted = "Moved"
	eventFailed    = "MoveFailed"
	eventCancelled = "MoveCancelled"
)

// take carries out a step that was decided on what the API server said.
func (p *pass) take(ctx context.Context, m *move) error {
	switch step := &m.step; step.Action {
	case relocation.Evict:
		return p.evict(ctx, m)
	case relocation.Complete:
		p.complete(m)
	case relocation.Undo:
		if patch, needed := step.SurplusPatch(); needed {
			// Without it the ReplicaSet may delete another of its Ready pods, and still keeps as many.
			if err := p.annotate(ctx, step.Replacement, patch); apierrors.IsConflict(err) {
				return err
			}
		}
		// This is not rehearsed: no side effect is worse than a pod that nothing manages.
		if err := p.patch(ctx, step.Pod, step.UndoPatch(&m.PodMove)); err != nil {
			return err
		}
		m.staleVersion = step.Pod.ResourceVersion
		p.end(m, "Gave pod %s back to its ReplicaSet: %s")
	case relocation.Keep:
		// It takes no slot from now on.
		if m.of != nil {
			p.end(m, "Pod %s runs on until the rollout has replaced it: %s")
		}
		p.retry(m)
	case relocation.Drop:
		if step.BackOff != nil {
			if err := p.backOff(ctx, m); err != nil {
				return err
			}
		}
		p.end(m, "Ended the move of pod %s: %s")
	case relocation.Wait:
	}
	return nil
}

func (p *pass) evict(ctx context.Context, m *move) error {
	pod := m.step.Pod
	if m.Method == v1alpha1.EvictFirst && p.Clock.Since(m.rehearsed) > retryPeriod {
		if refused, err := p.rehearse(ctx, m.subject, &m.PodMove, pod); err != nil {
			return err
		} else if refused {
			m.step.Why = "its next pod would be refused"
			p.end(m, "Ended the move of pod %s: %s")
			return nil
		}
		m.rehearsed = p.Clock.Now()
	}
	eviction := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		// The version is the one whose opt-outs were checked.
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}},
	}
	// An eviction that is cut off may have used up the budget, which then refuses the pod for two minutes. So a shutdown waits.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	// The client would wait out a budget's Retry-After, and then evict on what was read before.
	err := p.api.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
	switch {
	case err == nil:
		if m.staleVersion, m.denial = pod.ResourceVersion, ""; m.Method == v1alpha1.StartFirst {
			p.complete(m)
		}
	case reconciler.IgnoreStale(err) != nil && isAnswer(err):
		m.denial = err.Error()
		p.retry(m)
	default:
		return err
	}
	return nil
}

// backOff marks the pod that is left of a move which cannot be undone. If none can be marked, this leader remembers.
func (p *pass) backOff(ctx context.Context, m *move) error {
	pod, until := m.step.Pod, m.step.BackOff.Until
	if pod == nil {
		pod = m.step.Replacement
	}
	if pod != nil {
		if err := p.annotate(ctx, pod, m.step.BackOffPatch()); !tolerationpatch.IsRefusal(err) {
			return err
		}
	}
	if until.IsZero() {
		until = p.Clock.Now().Add(24 * time.Hour)
	}
	p.rememberBackOff(m, until)
	return nil
}

func (p *pass) rememberBackOff(m *move, until time.Time) {
	p.refuse(m.subject, until, relocation.Obstacle{
		Type: v1alpha1.StuckBackOff, Message: m.step.BackOff.Message, Fix: "mend that, and wait until " + until.UTC().Format(time.RFC3339),
	})
}

// complete leaves the counting to the write that takes the move out of the status, so that it counts once.
func (p *pass) complete(m *move) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.ended = true; m.of != nil {
		m.of.completed = append(m.of.completed, m)
	}
}

// end reports a move that did not succeed. The format takes the pod's name and the reason.
func (p *pass) end(m *move, format string) {
	if m.ended = true; m.step.Why == "" || m.of == nil && m.step.Action == relocation.Drop {
		return
	}
	eventType, reason, result := corev1.EventTypeNormal, eventCancelled, metrics.MoveCancelled
	if m.step.BackOff != nil {
		eventType, reason, result = corev1.EventTypeWarning, eventFailed, metrics.MoveFailed
	}
	p.event(&m.PodMove, eventType, reason, fmt.Sprintf(format, m.Name, m.step.Why))
	if m.of != nil {
		p.Metrics.RelocationMoves.WithLabelValues(m.of.Name, string(m.Method), result).Inc()
	}
}

// event is on the workload. Naming the pod keeps the events of several moves from being folded into one.
func (p *pass) event(m *v1alpha1.PodMove, eventType, reason, note string) {
	w := m.Workload
	p.Events.Eventf(&corev1.ObjectReference{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: m.Namespace, Name: w.Name, UID: w.UID},
		&corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: m.Namespace, Name: m.Name, UID: m.UID},
		eventType, reason, "Move", "%s", reconciler.CutNote(note))
}

// patch fails if the pod has changed since it was read.
func (p *pass) patch(ctx context.Context, pod *corev1.Pod, patch relocation.Patch) error {
	patch.ResourceVersion = pod.ResourceVersion
	target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	return p.Client.Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, []byte(patch.String())))
}

func (p *pass) rehearsePatch(ctx context.Context, stored *corev1.Pod, patch relocation.Patch) error {
	patch.ResourceVersion = stored.ResourceVersion
	return tolerationpatch.RehearseMetadata(ctx, p.Client, stored, []byte(patch.String()), p.IgnoredAnnotations...)
}

// annotate rehearses and applies a patch. The pod may be from the cache.
func (p *pass) annotate(ctx context.Context, pod *corev1.Pod, patch relocation.Patch) error {
	stored := &corev1.Pod{}
	if err := p.Live.Get(ctx, client.ObjectKeyFromObject(pod), stored); err != nil {
		return err
	}
	stored.ResourceVersion = pod.ResourceVersion
	if err := p.rehearsePatch(ctx, stored, patch); err != nil {
		return err
	}
	return p.patch(ctx, pod, patch)
}
