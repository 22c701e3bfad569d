package replica

import (
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Start helps the replicas that wait for a node, until the context ends. Only the leader runs it.
func (p *Placer) Start(ctx context.Context) error {
	// If the API server cannot reach the webhook, each replacement is refused again.
	replacements := rate.NewLimiter(rate.Every(time.Minute), 3)
	p.Cache.WaitForSync(ctx)
	for tick := time.Tick(2 * time.Second); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		if err := p.helpPending(ctx, replacements); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Could not help a Pending replica to a node")
		}
	}
}

func (p *Placer) helpPending(ctx context.Context, replacements *rate.Limiter) (err error) {
	var pods []corev1.Pod
	for _, cached := range p.Cache.Pods().In(p.Namespace) {
		if pod := cached.Expand(); labels.ValidatedSetSelector(selector).Matches(labels.Set(pod.Labels)) {
			pods = append(pods, *pod)
		}
	}
	for i := 0; i < len(pods) && err == nil; i++ {
		switch pod := &pods[i]; {
		case pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil:
		case slices.Contains(pod.Spec.Tolerations, marker):
			err = p.addMissing(ctx, pod)
		case needsReplacing(pod, pods) && replacements.Allow():
			// The scheduler would pick the same node again, and a pod cannot lose a toleration.
			log.FromContext(ctx).Info("Replacing a replica that was sent to a node under pressure", "pod", pod.Name)
			err = p.Client.Delete(ctx, pod.DeepCopy(), client.Preconditions{ResourceVersion: &pod.ResourceVersion})
		}
	}
	return err
}

// needsReplacing reports whether a replica was refused its node, and another is there to narrow its successor's tolerations.
func needsReplacing(pod *corev1.Pod, replicas []corev1.Pod) bool {
	return slices.Contains(pod.Spec.Tolerations, catchAll) && bindingRefused(pod) && slices.ContainsFunc(replicas, isServing)
}

// addMissing gives a replica the taint keys that have appeared since it was created.
func (p *Placer) addMissing(ctx context.Context, pod *corev1.Pod) error {
	missing, err := p.missing(ctx, pod.Spec.Tolerations)
	if err != nil || len(missing) == 0 {
		return err
	}
	next := pod.DeepCopy()
	next.Spec.Tolerations = append(next.Spec.Tolerations, missing...)
	return p.Client.Patch(ctx, next, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{}))
}

// bindingRefused reports whether the scheduler's last try ended in an error, as it does when the chart's
// admission policy keeps the pod off a node under pressure.
func bindingRefused(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonSchedulerError
	})
}
