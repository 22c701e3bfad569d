package relocation

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// relistPeriod is how soon a resource that is not installed, or cannot be read, is asked for again.
const relistPeriod = 3 * time.Second

// everything is no namespace's name. It stands for a new list, or an error.
const everything = "*"

var errNotSynced = errors.New("the API server has not answered yet")

// follower caches a reduced form of each object of a resource. Unlike an informer it says why it cannot, takes a
// missing CRD for an empty list, and is silent about changes to the fields that it drops.
type follower[T any] struct {
	resource string
	// reduce reports false for an object that is not worth keeping.
	reduce func(client.Object) (T, bool)
	// changed gets the namespace of an object that has changed, or everything.
	changed func(namespace string)

	mu    sync.RWMutex
	items map[types.UID]T
	err   error
}

type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follow starts a follower, which runs until the context ends.
func follow[T any, L runtime.Object](
	ctx context.Context, resource string, api listWatcher[L], reduce func(client.Object) (T, bool), changed func(string),
) *follower[T] {
	f := &follower[T]{resource: resource, reduce: reduce, changed: changed, err: errNotSynced}
	source := &toolscache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return api.List(ctx, o) },
		WatchFuncWithContext: api.Watch,
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := toolscache.NewNamedReflector(resource, source, nil, f, 0).ListAndWatchWithContext(ctx)
		if apierrors.IsNotFound(err) {
			f.set(nil, nil)
		} else if err != nil && ctx.Err() == nil && f.set(nil, err) {
			log.FromContext(ctx).Error(err, "Could not watch a resource for Relocations", "resource", resource)
		}
	}, relistPeriod)
	return f
}

// set reports whether that changed anything.
func (f *follower[T]) set(items map[types.UID]T, err error) bool {
	f.mu.Lock()
	same := len(items)+len(f.items) == 0 && fmt.Sprint(err) == fmt.Sprint(f.err)
	f.items, f.err = items, err
	f.mu.Unlock()
	if !same {
		f.changed(everything)
	}
	return !same
}

// unread says why the items are not known, or is nil.
func (f *follower[T]) unread() error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.wrapped()
}

func (f *follower[T]) wrapped() error {
	if f.err != nil {
		return fmt.Errorf("reading %s: %w", f.resource, f.err)
	}
	return nil
}

// each visits the items, or says why they are not known.
func (f *follower[T]) each(visit func(T)) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, item := range f.items {
		visit(item)
	}
	return f.wrapped()
}

func (f *follower[T]) store(object any, deleted bool) error {
	o, ok := object.(client.Object)
	if !ok {
		return fmt.Errorf("%T is no object", object)
	}
	uid, namespace := o.GetUID(), o.GetNamespace()
	item, keep := f.reduce(o)
	keep = keep && !deleted
	f.mu.Lock()
	old, had := f.items[uid]
	if keep {
		f.items[uid] = item
	} else {
		delete(f.items, uid)
	}
	f.mu.Unlock()
	if had != keep || keep && !reflect.DeepEqual(old, item) {
		f.changed(namespace)
	}
	return nil
}

// These are for the reflector.
func (f *follower[T]) Add(object any) error    { return f.store(object, false) }
func (f *follower[T]) Update(object any) error { return f.store(object, false) }
func (f *follower[T]) Delete(object any) error { return f.store(object, true) }
func (*follower[T]) Resync() error             { return nil }

func (f *follower[T]) Replace(objects []any, _ string) error {
	items := make(map[types.UID]T, len(objects))
	for _, object := range objects {
		if o, ok := object.(client.Object); ok {
			uid := o.GetUID()
			if item, keep := f.reduce(o); keep {
				items[uid] = item
			}
		}
	}
	f.set(items, nil)
	return nil
}
