package reconciler

import (
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/internal/controller/cache"
)

// PodOf returns the pod of an event from a watch on pods.
func PodOf(object client.Object) *cache.Pod { return object.(*cache.Pod) }

// PodsThat lets through the events of the pods that pass a test.
func PodsThat(test func(*cache.Pod) bool) predicate.Predicate {
	return predicate.NewPredicateFuncs(func(object client.Object) bool { return test(PodOf(object)) })
}

// PodRequests names pods.
func PodRequests(pods []*cache.Pod) []reconcile.Request {
	requests := make([]reconcile.Request, len(pods))
	for i, pod := range pods {
		requests[i].NamespacedName = client.ObjectKeyFromObject(pod)
	}
	return requests
}
