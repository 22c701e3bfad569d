package placementpolicy

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/metrics"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/policy"
)

const (
	// Between counts, the leader rests for countPause, or for countRest times as long as the last took.
	countPause        = 5 * time.Second
	countRest         = 100
	longestCountPause = 2 * time.Minute
	// A change of a policy or a guard cuts that short, to editPause or to editRest times as long as the last count took.
	editPause = 250 * time.Millisecond
	editRest  = 10
	// maxMissedEvents bounds the events of one count. The others wait for the next.
	maxMissedEvents = 20
)

// podCounts counts the pods of each policy and guard, and tells the owners of those that the webhook missed.
type podCounts struct {
	reconciler.Env
	publisher *publisher
	// By controller: whether its pods name their node, and whether one has had its event. Each count prunes both.
	pinned, told map[types.UID]bool
	cleared      sets.Set[types.UID]
}

// Start counts until the context ends. Only the leader runs it.
func (r *podCounts) Start(ctx context.Context) error {
	changes := r.Cache.Changes()
	if !r.Cache.WaitForSync(ctx) {
		return nil
	}
	for {
		start := r.Clock.Now()
		c, policies, err := r.count(ctx)
		took := r.Clock.Since(start)
		if err == nil {
			r.report(c)
			err = r.publisher.publish(ctx, c, policies)
		}
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Could not count the pods of policies and guards")
		}
		due := r.Clock.After(min(max(countPause, countRest*took), longestCountPause))
		rested := r.Clock.After(min(max(editPause, editRest*took), longestCountPause))
		select {
		case <-ctx.Done():
		case <-due:
		case <-changes:
		}
		select {
		case <-ctx.Done():
			return nil
		case <-rested:
		}
	}
}

func (r *podCounts) count(ctx context.Context) (*counter, []*v1alpha1.PlacementPolicy, error) {
	// The set comes first. With policies that are older than it, an edit would be taken for the webhook's fault.
	set := r.Cache.Policies()
	var list v1alpha1.PlacementPolicyList
	listErr := r.Client.List(ctx, &list, client.UnsafeDisableDeepCopy)
	nodes, nodesErr := r.Cache.Nodes(ctx)
	pods := r.Cache.Pods().In(corev1.NamespaceAll)
	if err := errors.Join(listErr, nodesErr); err != nil {
		return nil, nil, err
	}
	policies := make([]*v1alpha1.PlacementPolicy, len(list.Items))
	for i := range list.Items {
		policies[i] = &list.Items[i]
	}
	pinned := map[types.UID]bool{}
	c := newCounter(set, policies, nodes, len(pods))
	c.wasCleared = r.cleared
	c.subject = func(pod *corev1.Pod) (policy.Subject, error) { return r.Cache.PodSubject(ctx, pod) }
	c.namedItsNode = func(pod *cache.Pod) (named bool, err error) {
		uid := pod.ControllerUID()
		named, known := pinned[uid]
		if !known {
			named, known = r.pinned[uid]
		}
		if !known {
			if named, err = r.namedItsNode(ctx, pod); err != nil {
				return false, err
			}
		}
		pinned[uid] = named
		return named, nil
	}
	for _, pod := range pods {
		if err := c.add(pod); client.IgnoreNotFound(err) != nil {
			return nil, nil, err
		}
	}
	r.pinned, r.cleared = pinned, c.cleared
	return c, policies, nil
}

func (r *podCounts) report(c *counter) {
	r.Metrics.MissedPods.WithLabelValues(metrics.NotApplied).Set(float64(c.missed[admission.CauseWebhook]))
	r.Metrics.MissedPods.WithLabelValues(metrics.PolicyNewer).Set(float64(c.missed[admission.CauseOlder]))
	r.Metrics.MissedPods.WithLabelValues(metrics.CauseUnknown).Set(float64(c.missed[admission.CauseUnknown]))
	r.tell(c.examples)
}

// tell puts an event on one pod of each controller. A Pending pod gets its event when it is healed.
func (r *podCounts) tell(examples map[types.UID]example) {
	told, left := map[types.UID]bool{}, maxMissedEvents
	for uid, v := range examples {
		told[uid] = r.told[uid]
		if !told[uid] && left > 0 && !v.pod.IsWaiting() {
			told[uid], left = true, left-1
			r.Event(v.pod.Expand(), corev1.EventTypeWarning, "PlacementMissed", "Place",
				"This pod lacks the placement of "+reconciler.JoinSources(v.lacked)+
					": the webhook did not answer when it was created. "+
					"kubectl tollgate status says how to replace it within its disruption budget.")
		}
	}
	r.told = told
}

// namedItsNode reports whether a client wrote the pod's nodeName. The scheduler's binding leaves no
// field manager. The cache drops those, so this asks the API server.
func (r *podCounts) namedItsNode(ctx context.Context, pod *cache.Pod) (bool, error) {
	stored := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}}
	if err := r.Live.Get(ctx, client.ObjectKeyFromObject(pod), stored); err != nil {
		return false, err
	}
	return slices.ContainsFunc(stored.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		var fields struct {
			Spec struct {
				NodeName *struct{} `json:"f:nodeName"`
			} `json:"f:spec"`
		}
		text, err := json.Marshal(entry.FieldsV1)
		return err == nil && json.Unmarshal(text, &fields) == nil && fields.Spec.NodeName != nil
	}), nil
}
