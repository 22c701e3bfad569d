package cache

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestAHandlerThatJoinsAmidChangesMissesNone(t *testing.T) {
	const pods, handlers = 400, 8
	events := apiwatch.NewFake()
	informer := &fanOut{SharedIndexInformer: toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) { return &corev1.PodList{}, nil },
		WatchFuncWithContext: func(_ context.Context, o metav1.ListOptions) (apiwatch.Interface, error) {
			if o.SendInitialEvents != nil {
				return nil, errors.New("this server streams no list")
			}
			return events, nil
		},
	}, &corev1.Pod{}, 0, nil)}
	go informer.RunWithContext(t.Context())

	pod := func(i int, version string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), ResourceVersion: version}}
	}
	var versions [handlers]sync.Map
	for i := range pods {
		if events.Add(pod(i, "1")); i%(pods/handlers) == 0 {
			seen := &versions[i/(pods/handlers)]
			note := func(object any) { seen.Store(object.(*corev1.Pod).Name, object.(*corev1.Pod).ResourceVersion) }
			_, err := informer.AddEventHandlerWithOptions(toolscache.ResourceEventHandlerFuncs{
				AddFunc: note, UpdateFunc: func(_, now any) { note(now) }, DeleteFunc: func(old any) { seen.Delete(old.(*corev1.Pod).Name) },
			}, toolscache.HandlerOptions{})
			if err != nil {
				t.Fatal(err)
			}
		}
		if i%2 == 0 {
			events.Modify(pod(i, "2"))
		} else {
			events.Delete(pod(i, "2"))
		}
	}
	var fault string
	if wait.PollUntilContextTimeout(t.Context(), time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
		for h := range versions {
			for i := range pods {
				if version, has := versions[h].Load(fmt.Sprint(i)); has != (i%2 == 0) || has && version != "2" {
					fault = fmt.Sprintf("handler %d has pod %d at the version %v", h, i, version)
					return false, nil
				}
			}
		}
		return true, nil
	}) != nil {
		t.Error(fault)
	}
}
