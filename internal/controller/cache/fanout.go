package cache

import (
	"sync"

	toolscache "k8s.io/client-go/tools/cache"
)

// fanOut is an informer whose handlers share one buffer of events. Otherwise each has its own, which grows to hold an event
// for every object as it starts, and never shrinks. A handler must be quick, must bear a repeated event, and cannot be removed.
type fanOut struct {
	toolscache.SharedIndexInformer

	mu           sync.Mutex
	handlers     []toolscache.ResourceEventHandler
	registration toolscache.ResourceEventHandlerRegistration
}

// AddEventHandlerWithOptions is what a controller's watch calls.
func (f *fanOut) AddEventHandlerWithOptions(
	handler toolscache.ResourceEventHandler, options toolscache.HandlerOptions,
) (_ toolscache.ResourceEventHandlerRegistration, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.registration == nil {
		if f.registration, err = f.SharedIndexInformer.AddEventHandlerWithOptions(f, options); err != nil {
			return nil, err
		}
	} else {
		// The store is ahead of the events, so it has whatever this handler has missed.
		for _, object := range f.GetStore().List() {
			handler.OnAdd(object, true)
		}
	}
	f.handlers = append(f.handlers, handler)
	return f.registration, nil
}

func (f *fanOut) each(tell func(toolscache.ResourceEventHandler)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, handler := range f.handlers {
		tell(handler)
	}
}

func (f *fanOut) OnAdd(object any, initial bool) {
	f.each(func(h toolscache.ResourceEventHandler) { h.OnAdd(object, initial) })
}

func (f *fanOut) OnUpdate(old, now any) {
	f.each(func(h toolscache.ResourceEventHandler) { h.OnUpdate(old, now) })
}

func (f *fanOut) OnDelete(object any) {
	f.each(func(h toolscache.ResourceEventHandler) { h.OnDelete(object) })
}
