// Package cache keeps the cluster's objects and the compiled policies. The webhooks and the reconcilers
// both read it, and so reach the same decisions.
package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/keys"
	"tollgate.dev/tollgate/internal/controller/metrics"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/core/policy"
)

// youngNamespace is how long after its creation a namespace is read from the API server. Tools create
// one, label it and start a pod in it within milliseconds, faster than a watch is sure to report.
const youngNamespace = 3 * time.Second

// Options are what a Cache is made from.
type Options struct {
	Cache    cache.Cache
	Live     client.Reader
	Dynamic  dynamic.Interface
	Metrics  *metrics.Metrics
	Settings cluster.Settings
	// Wildcards turns on the catalogue of keys, and KnownKeys are in it whatever the cluster shows.
	Wildcards     bool
	KnownKeys     []corev1.Taint
	Gates, Guards bool
	// Writer makes a dry run of a pod of the ServiceAccount, to learn about the cluster's admission.
	Writer         client.Writer
	ServiceAccount client.ObjectKey
}

// Cache answers from caches. It is safe for concurrent use, and what it returns must not be changed.
type Cache struct {
	cache      client.Reader
	pods       PodStore
	live       client.Reader
	metrics    *metrics.Metrics
	synced     []toolscache.InformerSynced
	background []func(context.Context)
	changes    signal
	// unread maps an optional resource to the error of its latest read.
	unread sync.Map

	resources resources
	keys      *keys.Tracker
	// lastUse is in Unix nanoseconds; see NoteUse.
	lastUse atomic.Int64
}

// New registers the informers that the cache needs, in every replica. They start with the cache.
func New(ctx context.Context, o Options) (*Cache, error) {
	c := &Cache{cache: o.Cache, live: o.Live, metrics: o.Metrics, resources: resources{
		settings: o.Settings,
		policies: map[string]*v1alpha1.PlacementPolicy{},
		gates:    map[string]*v1alpha1.NodeGate{},
		guards:   map[string]*v1alpha1.TaintGuard{},
		edited:   map[policy.Source]time.Time{},
	}}
	if !o.Settings.PodTolerationRestriction {
		c.learnRestriction(o.Writer, o.ServiceAccount)
	}
	for _, object := range []client.Object{&corev1.Namespace{}, &corev1.Node{}, &corev1.Pod{}, &appsv1.DaemonSet{}} {
		informer, err := o.Cache.GetInformer(ctx, object)
		if err != nil {
			return nil, err
		}
		c.synced = append(c.synced, informer.HasSynced)
	}
	var err error
	if c.pods, err = newPodStore(ctx, o.Cache); err != nil {
		return nil, err
	}
	if err := c.indexTolerationRequests(ctx, o.Cache); err != nil {
		return nil, err
	}
	err = watch(ctx, c, o.Cache, &v1alpha1.PlacementPolicy{}, func(p *v1alpha1.PlacementPolicy, deleted bool) {
		noteEdit(&c.resources, policy.FromPolicy, c.resources.policies, p, deleted)
		if record(&c.resources, c.resources.policies, p, deleted) {
			c.changes.notify()
		}
	})
	if err != nil {
		return nil, fmt.Errorf("watching PlacementPolicies (is the CRD installed?): %w", err)
	}
	if o.Wildcards {
		err = c.watchKeys(ctx, o.Cache, o.Dynamic, o.KnownKeys)
	}
	watchOptional(c, o.Dynamic, platform.Profiles, func(profiles []*platform.Profile) {
		if c.resources.setProfiles(profiles) {
			c.changes.notify()
		}
	})
	if o.Guards {
		err = errors.Join(err, watch(ctx, c, o.Cache, &v1alpha1.TaintGuard{}, func(g *v1alpha1.TaintGuard, deleted bool) {
			if record(&c.resources, c.resources.guards, g, deleted) {
				c.changes.notify()
			}
		}))
	}
	if o.Gates {
		err = errors.Join(err, c.watchGates(ctx, o.Cache))
	}
	return c, err
}

// NeedLeaderElection is false: every replica has a cache.
func (*Cache) NeedLeaderElection() bool { return false }

// Start follows the optional resources until the context ends.
func (c *Cache) Start(ctx context.Context) error {
	var group sync.WaitGroup
	for _, follow := range c.background {
		group.Go(func() { follow(ctx) })
	}
	group.Wait()
	return nil
}

// watch passes every change of a kind to handle. WaitForSync waits until handle has had the initial list.
func watch[T client.Object](ctx context.Context, c *Cache, informers cache.Cache, kind T, handle func(object T, deleted bool)) error {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	deliver := func(object any, deleted bool) {
		if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if typed, ok := object.(T); ok {
			handle(typed, deleted)
		}
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { deliver(object, false) },
		UpdateFunc: func(_, object any) { deliver(object, false) },
		DeleteFunc: func(object any) { deliver(object, true) },
	})
	if err != nil {
		return err
	}
	c.synced = append(c.synced, registration.HasSynced)
	return nil
}

// WaitForSync returns true once the cache is complete, or false if the context ends first.
func (c *Cache) WaitForSync(ctx context.Context) bool {
	return toolscache.WaitForCacheSync(ctx.Done(), c.synced...)
}

// Changes returns a new channel that signals after a change of Tollgate's resources, of profiles or of keys has taken effect.
func (c *Cache) Changes() <-chan struct{} { return c.changes.listen() }

// Namespace returns a namespace from the cache, or from the API server if it is too new to trust that.
func (c *Cache) Namespace(ctx context.Context, name string) (*cluster.Namespace, error) {
	var cached, fresh corev1.Namespace
	cacheErr := c.cache.Get(ctx, client.ObjectKey{Name: name}, &cached, client.UnsafeDisableDeepCopy)
	if cacheErr == nil && cached.DeletionTimestamp == nil && time.Since(cached.CreationTimestamp.Time) > youngNamespace {
		return cluster.NewNamespace(&cached.ObjectMeta), nil
	}
	switch err := c.live.Get(ctx, client.ObjectKey{Name: name}, &fresh); {
	case err == nil:
		return cluster.NewNamespace(&fresh.ObjectMeta), nil
	case cacheErr == nil:
		return cluster.NewNamespace(&cached.ObjectMeta), nil
	default:
		return nil, fmt.Errorf("reading namespace %s: %w", name, err)
	}
}

// Node returns a node from the cache, else from the API server, or nil if there is none.
func (c *Cache) Node(ctx context.Context, name string) (*corev1.Node, error) {
	var node corev1.Node
	err := c.cache.Get(ctx, client.ObjectKey{Name: name}, &node, client.UnsafeDisableDeepCopy)
	if err != nil {
		err = c.live.Get(ctx, client.ObjectKey{Name: name}, &node)
	}
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // Absence is an answer.
	}
	return &node, err
}

// Nodes returns the cached nodes.
func (c *Cache) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	var list corev1.NodeList
	err := c.cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	nodes := make([]*corev1.Node, len(list.Items))
	for i := range list.Items {
		nodes[i] = &list.Items[i]
	}
	return nodes, err
}

// DaemonSets returns the cached DaemonSets, sorted.
func (c *Cache) DaemonSets(ctx context.Context) ([]*cluster.Workload, error) {
	var list appsv1.DaemonSetList
	err := c.cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	var workloads []*cluster.Workload
	for i := range list.Items {
		if list.Items[i].DeletionTimestamp == nil {
			workloads = append(workloads, cluster.NewController(&list.Items[i]))
		}
	}
	slices.SortFunc(workloads, func(a, b *cluster.Workload) int { return a.Compare(b.Ref) })
	return workloads, err
}
