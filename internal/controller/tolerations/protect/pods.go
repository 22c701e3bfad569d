package protect

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/metrics"
	"tollgate.dev/tollgate/internal/controller/tolerations/tolerationpatch"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
)

const (
	// The limit is by namespace, so that patches that stall in one do not delay those in another.
	maxPatchesPerNamespace = 16
	// patchTimeout ends a patch that stalls.
	patchTimeout = 30 * time.Second
	maxLists     = 4
	// listQueue is the key under which lists wait in Protector.turns. No namespace can have this name.
	listQueue = "/lists"
	pageSize  = 500
)

// podsAtRisk lists the node's pods, and those that the scheduler may bind before it sees the taint. It
// asks the API server, since a pod that the cache lacks would be lost.
func (p *Protector) podsAtRisk(ctx context.Context, node string) ([]corev1.Pod, error) {
	// List the unbound pods first. A pod that is bound between the two lists is then in both, not in neither.
	unbound, err := p.unbound.Add(ctx, struct{}{}, func(ctx context.Context, _ []struct{}) ([]corev1.Pod, error) {
		return p.list(ctx, "")
	}).Wait(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing Pending pods: %w", err)
	}
	done, err := p.turns.Share(ctx, listQueue, maxLists)
	if err != nil {
		return nil, fmt.Errorf("waiting to list the node's pods: %w", err)
	}
	defer done()
	bound, err := p.list(ctx, node)
	if err != nil {
		return nil, fmt.Errorf("listing the node's pods: %w", err)
	}
	return append(bound, unbound...), nil
}

// list returns the active pods of a node, or of none. It leaves out those that fit nowhere, of which there
// can be thousands. They are healed in the background.
func (p *Protector) list(ctx context.Context, node string) ([]corev1.Pod, error) {
	var pods []corev1.Pod
	for next := ""; ; {
		var page corev1.PodList
		err := p.Live.List(ctx, &page, client.MatchingFields{"spec.nodeName": node}, client.Limit(pageSize), client.Continue(next))
		if err != nil {
			return nil, err
		}
		pods = append(pods, slices.DeleteFunc(page.Items, func(pod corev1.Pod) bool {
			return !cache.IsActive(&pod) || cache.IsWaiting(&pod) && pod.Status.NominatedNodeName == ""
		})...)
		if next = page.Continue; next == "" {
			p.noteProgress()
			return pods, nil
		}
	}
}

// protectAll patches the pods and their DaemonSets, and reports whether any needed it. One failure does not stop
// the others from being protected.
func (p *Protector) protectAll(ctx context.Context, node string, pods []corev1.Pod, taints []corev1.Taint) (bool, error) {
	var (
		group   errgroup.Group
		mu      sync.Mutex
		awaited []*corev1.Pod
		changed bool
	)
	for _, key := range daemonSetsOf(pods, node) {
		group.Go(func() error {
			updated, err := p.protectDaemonSet(ctx, key, taints)
			mu.Lock()
			defer mu.Unlock()
			changed = changed || updated
			if err != nil {
				return fmt.Errorf("DaemonSet %s: %w", key, err)
			}
			return nil
		})
	}
	for i := range pods {
		group.Go(func() error {
			pod, lacked, err := p.protectPod(ctx, &pods[i], taints)
			if err != nil {
				return fmt.Errorf("pod %s: %w", client.ObjectKeyFromObject(&pods[i]), err)
			}
			mu.Lock()
			defer mu.Unlock()
			// Wait for unchanged pods too: a reconciler may have patched one a moment ago.
			awaited, changed = append(awaited, pod), changed || lacked
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		if changed {
			// The taint may pass in spite of the error, and the other pods still need their head start.
			time.Sleep(margin)
		}
		return changed, err
	}
	return changed, p.awaitCached(ctx, awaited)
}

// protectPod returns the pod with its tolerations, and whether it lacked any when it was listed.
func (p *Protector) protectPod(ctx context.Context, pod *corev1.Pod, taints []corev1.Taint) (*corev1.Pod, bool, error) {
	decide := func(pod *corev1.Pod) (*cluster.Template, error) {
		subject, err := p.Cache.PodSubject(ctx, pod)
		if err != nil {
			return nil, err
		}
		return admission.RunningPod(p.Cache.Policies(), subject, taints)
	}
	if want, err := decide(pod); want == nil {
		return pod, false, err
	}
	// In a burst, every node's job meets the same unbound pods. One patches, and the others find that done.
	unlock, err := p.pods.Lock(ctx, string(pod.UID))
	if err != nil {
		return nil, true, err
	}
	defer unlock()
	done, err := p.turns.Share(ctx, pod.Namespace, maxPatchesPerNamespace)
	if err != nil {
		return nil, true, err
	}
	defer done()
	if cached := p.cached(pod); cached != nil {
		if want, err := decide(cached); want == nil && err == nil {
			return cached, true, nil
		}
	}

	turn, cancel := context.WithTimeout(ctx, patchTimeout)
	defer cancel()
	patched, err := tolerationpatch.StoredPod(turn, p.Client, p.Live, pod, decide, p.IgnoredAnnotations...)
	if tolerationpatch.IsRefusal(err) {
		p.Metrics.PodPatchFailures.WithLabelValues(metrics.Refused).Inc()
		p.Events.Eventf(pod, nil, corev1.EventTypeWarning, v1alpha1.EventTolerationsNotAdded, "Protect",
			"A NoExecute taint that it should tolerate is about to evict it: %.800s", err.Error())
	}
	if patched == nil {
		return pod, true, err
	}
	p.noteProgress()
	p.Metrics.ProtectedPods.WithLabelValues(metrics.InAdmission).Inc()
	return patched, true, nil
}

// cached returns the cache's version of a pod, or nil.
func (p *Protector) cached(pod *corev1.Pod) *corev1.Pod {
	cached := p.Cache.Pods().Get(client.ObjectKeyFromObject(pod))
	if cached == nil || cached.UID != pod.UID {
		return nil
	}
	return cached.Expand()
}

// awaitCached waits until this process's own watch has brought the changed pods, so that the margin is
// not spent on an API server that is slow to send them.
func (p *Protector) awaitCached(ctx context.Context, pods []*corev1.Pod) error {
	return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
			cached := p.cached(pod)
			return cached == nil || len(cached.Spec.Tolerations) >= len(pod.Spec.Tolerations)
		})
		return len(pods) == 0, nil
	})
}
