package pod

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/metrics"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/controller/tolerations/tolerationpatch"
	"tollgate.dev/tollgate/internal/core/cluster"
)

// patcher is what the reconcilers that patch pods share.
type patcher struct {
	reconciler.Env
	backoff patchBackoff
	// limiter paces the patches to running pods, which nothing waits for.
	limiter *rate.Limiter
}

const maxRefusedPods = 1 << 16

// patchBackoff spaces out patches that keep failing. A work queue's back-off would not do: it is for one
// pod, so a thousand replicas would try a thousand times as often, and any event overrides it.
type patchBackoff struct {
	// unanswered is by namespace, since webhooks select by namespace. refused is by controller, whose pods are alike.
	unanswered, refused *flowcontrol.Backoff
	// tried holds the pods that were refused. Any other gets a try of its own, since it may differ after all.
	tried *lru.Cache
}

func newPatchBackoff(clock clock.Clock) patchBackoff {
	b := patchBackoff{
		unanswered: flowcontrol.NewBackOff(250*time.Millisecond, 30*time.Second),
		refused:    flowcontrol.NewBackOff(time.Second, 5*time.Minute),
		tried:      lru.New(maxRefusedPods),
	}
	b.unanswered.Clock, b.refused.Clock = clock, clock
	return b
}

// wait is how long to leave the pod alone.
func (b patchBackoff) wait(pod *cache.Pod) time.Duration {
	left := func(backoff *flowcontrol.Backoff, key string) time.Duration {
		if !backoff.IsInBackOffSinceUpdate(key, backoff.Clock.Now()) {
			return 0
		}
		// Asking again costs no request.
		return max(backoff.Get(key)/4, 100*time.Millisecond)
	}
	wait := left(b.unanswered, pod.Namespace)
	if _, tried := b.tried.Get(pod.UID); tried {
		wait = max(wait, left(b.refused, string(pod.ControllerUID())))
	}
	return wait
}

// refuse and noteUnanswered note a failure, and return the pause that it leads to.
func (b patchBackoff) refuse(pod *cache.Pod) time.Duration {
	b.tried.Add(pod.UID, nil)
	return lengthen(b.refused, string(pod.ControllerUID()))
}

func (b patchBackoff) noteUnanswered(pod *cache.Pod) time.Duration {
	return lengthen(b.unanswered, pod.Namespace)
}

func (b patchBackoff) reset(pod *cache.Pod) {
	b.unanswered.Reset(pod.Namespace)
	b.refused.Reset(string(pod.ControllerUID()))
}

func lengthen(backoff *flowcontrol.Backoff, key string) time.Duration {
	// Many pods can fail at once. That lengthens the back-off only once.
	if now := backoff.Clock.Now(); !backoff.IsInBackOffSinceUpdate(key, now) {
		backoff.GC()
		backoff.Next(key, now)
	}
	return backoff.Get(key)
}

// patchPod is tolerationpatch.Pod for a reconciler. It reports a patch that cannot succeed, and says when to try again.
func (e *patcher) patchPod(
	ctx context.Context, pod *cache.Pod, action string, decide tolerationpatch.Decide,
) (*corev1.Pod, reconcile.Result, error) {
	var later reconcile.Result
	patched, err := tolerationpatch.Pod(ctx, e.Client, e.Live, pod.Expand(), func(current *corev1.Pod) (*cluster.Template, error) {
		want, err := decide(current)
		if want != nil {
			if later.RequeueAfter = e.backoff.wait(pod); later.RequeueAfter > 0 {
				return nil, nil
			}
		}
		return want, err
	}, e.IgnoredAnnotations...)
	var pause time.Duration
	switch {
	case patched != nil:
		e.backoff.reset(pod)
		return patched, reconcile.Result{}, nil
	case errors.Is(err, tolerationpatch.ErrNoAnswer), apierrors.IsInternalError(err):
		// The API server gives the latter when a webhook that may not be skipped is down.
		pause = e.backoff.noteUnanswered(pod)
		e.Metrics.PodPatchFailures.WithLabelValues(metrics.Unanswered).Inc()
	case tolerationpatch.IsRefusal(err):
		pause = e.backoff.refuse(pod)
		e.Metrics.PodPatchFailures.WithLabelValues(metrics.Refused).Inc()
	case err != nil:
		return nil, reconcile.Result{}, err
	default:
		return nil, later, nil
	}
	e.Event(pod.Expand(), corev1.EventTypeWarning, v1alpha1.EventTolerationsNotAdded, action,
		"Its tolerations are left as they are: "+err.Error())
	// Requeue this pod after the back-off has ended, so that another pod gets the next try.
	return nil, reconcile.Result{RequeueAfter: pause * 3 / 2}, nil
}
