package cache

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// slowPaging is close to the 75 s of changes that an API server keeps. After a slower list, the watch may be refused.
	slowPaging = time.Minute
	// relistWithin is longer than a reflector's longest back-off.
	relistWithin = 2 * time.Minute
)

// pagedLister serves an informer whose API server cannot stream a list. The informer would ask for all objects at once,
// and hold them whole before it transforms the first.
type pagedLister struct {
	source    toolscache.ListerWithContext
	transform toolscache.TransformFunc
	clock     clock.PassiveClock
	// slowEnded is when a slow list last ended. A reflector makes one call at a time.
	slowEnded time.Time
}

func pagedListWatch(source toolscache.ListerWatcher, transform toolscache.TransformFunc) *toolscache.ListWatch {
	lw := toolscache.ToListerWatcherWithContext(source)
	lister := &pagedLister{source: lw, transform: transform, clock: clock.RealClock{}}
	return &toolscache.ListWatch{ListWithContextFunc: lister.list, WatchFuncWithContext: lw.WatchWithContext}
}

// list returns every object, whatever limit was asked for.
func (l *pagedLister) list(ctx context.Context, asked metav1.ListOptions) (runtime.Object, error) {
	if l.clock.Since(l.slowEnded) < relistWithin {
		return l.allAtOnce(ctx, asked.ResourceVersion)
	}
	pages := pager.New(l.page)
	// The reflector starts again when a continue token has expired.
	pages.FullListIfExpired = false
	start := l.clock.Now()
	// The limit is ignored under the resource version 0. With none, the list is the newest, which serves whatever was asked.
	list, _, err := pages.List(ctx, metav1.ListOptions{})
	// Any other failure says nothing about pages, and an API server that is recovering must not be asked for everything.
	if slow := l.clock.Since(start) > slowPaging; slow && apierrors.IsResourceExpired(err) {
		return l.allAtOnce(ctx, asked.ResourceVersion)
	} else if slow && err == nil {
		l.slowEnded = l.clock.Now()
	}
	return list, err
}

// allAtOnce is for when pages might never catch up, since a stale cache is worse than a large one. Given a
// version and no limit, the API server answers from its memory.
func (l *pagedLister) allAtOnce(ctx context.Context, notOlderThan string) (runtime.Object, error) {
	log.FromContext(ctx).Info("Listing in pages was too slow to start a watch, so listing all at once, which takes more memory")
	return l.page(ctx, metav1.ListOptions{ResourceVersion: notOlderThan})
}

func (l *pagedLister) page(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	whole, err := l.source.ListWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	position, err := meta.ListAccessor(whole)
	if err != nil {
		return nil, err
	}
	page := &internalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
	return page, meta.EachListItemWithAlloc(whole, func(object runtime.Object) error {
		slim, err := l.transform(object)
		if err == nil {
			page.Items = append(page.Items, slim.(runtime.Object))
		}
		return err
	})
}
