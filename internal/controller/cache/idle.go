package cache

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
)

const (
	// requestsIndex holds the objects whose annotations ask Tollgate for tolerations.
	requestsIndex = "asksForTolerations"
	// cacheLag is how long an admitted object may take to reach the cache.
	cacheLag = time.Minute
)

// AsksForTolerations reports whether a pod, template or namespace with these annotations can get a
// toleration with no policy at all.
func AsksForTolerations(annotations map[string]string) bool {
	return annotations[v1alpha1.TolerationsAnnotation] != "" || annotations[v1alpha1.WildcardsAnnotation] != ""
}

func (c *Cache) indexTolerationRequests(ctx context.Context, informers cache.Cache) error {
	index := func(object client.Object) []string {
		annotations := object.GetAnnotations()
		if ds, ok := object.(*appsv1.DaemonSet); ok {
			annotations = ds.Spec.Template.Annotations
		}
		if AsksForTolerations(annotations) {
			return []string{"true"}
		}
		return nil
	}
	return errors.Join(
		informers.IndexField(ctx, &corev1.Namespace{}, requestsIndex, index),
		informers.IndexField(ctx, &appsv1.DaemonSet{}, requestsIndex, index),
		c.pods.Index(requestsIndex, func(pod *Pod) bool { return AsksForTolerations(pod.GetAnnotations()) }),
	)
}

// NoteUse records that admission has just seen an object that asks for tolerations. Idle is then false
// until the cache has had time to get that object.
func (c *Cache) NoteUse() { c.lastUse.Store(time.Now().UnixNano()) }

// Idle reports whether nothing in the cluster asks Tollgate for a toleration.
func (c *Cache) Idle(ctx context.Context) bool {
	if c.Policies().GivesTolerations() || time.Since(time.Unix(0, c.lastUse.Load())) < cacheLag {
		return false
	}
	var (
		namespaces corev1.NamespaceList
		daemonSets appsv1.DaemonSetList
	)
	for _, list := range []client.ObjectList{&namespaces, &daemonSets} {
		if c.cache.List(ctx, list, client.MatchingFields{requestsIndex: "true"}, client.Limit(1), client.UnsafeDisableDeepCopy) != nil {
			return false
		}
	}
	return len(namespaces.Items)+len(daemonSets.Items) == 0 && !c.pods.AnyIndexed(requestsIndex)
}
