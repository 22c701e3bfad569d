package cache

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const nodeIndex = "node"

// PodStore reads the cached pods. The manager's client cannot, since they are not of the type corev1.Pod.
type PodStore struct {
	informer toolscache.SharedIndexInformer
}

// Pods returns the store of pods.
func (c *Cache) Pods() PodStore { return c.pods }

func newPodStore(ctx context.Context, informers cache.Cache) (PodStore, error) {
	informer, err := informers.GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return PodStore{}, err
	}
	shared, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		return PodStore{}, errors.New("the cache of pods has no store")
	}
	s := PodStore{shared}
	return s, s.indexBy(nodeIndex, (*Pod).Node)
}

// indexBy leaves out the pods whose value is "". The manager's IndexField would file each pod twice.
func (s PodStore) indexBy(index string, value func(*Pod) string) error {
	return s.informer.AddIndexers(toolscache.Indexers{index: func(object any) ([]string, error) {
		if v := value(object.(*Pod)); v != "" {
			return []string{v}, nil
		}
		return nil, nil
	}})
}

// Index keeps track of the pods that pass a test, for Indexed.
func (s PodStore) Index(index string, test func(*Pod) bool) error {
	return s.indexBy(index, func(pod *Pod) string {
		if test(pod) {
			return "true"
		}
		return ""
	})
}

// Indexed returns the pods that pass the test of an Index.
func (s PodStore) Indexed(index string) []*Pod { return s.by(index, "true") }

// AnyIndexed reports whether any pod passes the test of an Index.
func (s PodStore) AnyIndexed(index string) bool {
	return len(s.informer.GetIndexer().ListIndexFuncValues(index)) > 0
}

// In returns the pods of a namespace, or of all.
func (s PodStore) In(namespace string) []*Pod {
	if namespace == corev1.NamespaceAll {
		return asPods(s.informer.GetIndexer().List())
	}
	return s.by(toolscache.NamespaceIndex, namespace)
}

// Namespaces names those that have pods.
func (s PodStore) Namespaces() []string {
	return s.informer.GetIndexer().ListIndexFuncValues(toolscache.NamespaceIndex)
}

// Get returns a pod, or nil.
func (s PodStore) Get(key client.ObjectKey) *Pod {
	object, _, _ := s.informer.GetIndexer().GetByKey(key.String())
	pod, _ := object.(*Pod)
	return pod
}

func (s PodStore) by(index, value string) []*Pod {
	objects, err := s.informer.GetIndexer().ByIndex(index, value)
	if err != nil {
		// The index was never added, which is a mistake in the code.
		panic(err)
	}
	return asPods(objects)
}

func asPods(objects []any) []*Pod {
	pods := make([]*Pod, len(objects))
	for i, object := range objects {
		pods[i] = object.(*Pod)
	}
	return pods
}

// compact is the informer's transform. It keeps a pod that has not changed, so that listing again does not hold each one twice.
func (s *PodStore) compact(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	if known := s.Get(client.ObjectKeyFromObject(pod)); known != nil && known.UID == pod.UID && known.version == pod.ResourceVersion {
		return known, nil
	}
	return Compact(pod), nil
}
