package cache

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	clocktesting "k8s.io/utils/clock/testing"
)

// podServer lists pods as an API server does, which ignores the limit under the resource version 0.
type podServer struct {
	clock *clocktesting.FakeClock
	delay time.Duration
	// failure is the answer to a continue token.
	failure error
	// largest is the most pods in one answer.
	largest int
}

const servedPods = 1200

func (s *podServer) ListWithContext(_ context.Context, o metav1.ListOptions) (runtime.Object, error) {
	if s.clock.Step(s.delay); s.failure != nil && o.Continue != "" {
		return nil, s.failure
	}
	list := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}}
	from, _ := strconv.Atoi(o.Continue)
	to := servedPods
	if o.Limit > 0 && o.ResourceVersion != "0" && from+int(o.Limit) < to {
		to = from + int(o.Limit)
		list.Continue = strconv.Itoa(to)
	}
	for i := from; i < to; i++ {
		list.Items = append(list.Items, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}})
	}
	s.largest = max(s.largest, len(list.Items))
	return list, nil
}

func TestAListIsPagedUnlessThatWasJustTooSlowAndIsNeverPartial(t *testing.T) {
	server := &podServer{clock: clocktesting.NewFakeClock(time.Now())}
	store := PodStore{toolscache.NewSharedIndexInformer(&toolscache.ListWatch{}, &corev1.Pod{}, 0, nil)}
	lister := &pagedLister{source: server, transform: store.compact, clock: server.clock}
	expired, timeout := apierrors.NewResourceExpired("the continue token is too old"), apierrors.NewTimeoutError("etcd is down", 0)
	for _, step := range []struct {
		name, version string
		after, delay  time.Duration
		failure, want error
		largest       int
	}{
		{name: "the first list", version: "0", largest: 500},
		{name: "a later one", version: "5", largest: 500},
		{name: "an expired token", version: "0", failure: expired, want: expired, largest: 500},
		{name: "a server that hangs and fails", version: "5", delay: time.Minute, failure: timeout, want: timeout, largest: 500},
		{name: "its recovery", version: "0", largest: 500},
		{name: "a token that expires since pages are slow", version: "0", delay: 3 * time.Minute, failure: expired, largest: servedPods},
		{name: "a slow server", version: "0", delay: 30 * time.Second, largest: 500},
		{name: "just after that", version: "0", after: time.Minute, largest: servedPods},
		{name: "just after that, when the reflector asks for pages", version: "5", largest: servedPods},
		{name: "long after that", version: "0", after: time.Hour, largest: 500},
	} {
		server.clock.Step(step.after)
		server.delay, server.failure, server.largest = step.delay, step.failure, 0
		// A reflector calls it so.
		list, _, err := pager.New(lister.list).ListWithAlloc(t.Context(), metav1.ListOptions{ResourceVersion: step.version})
		if server.largest != step.largest || !errors.Is(err, step.want) {
			t.Errorf("%s: the largest answer had %d pods, and the error is %v", step.name, server.largest, err)
		}
		if err != nil {
			continue
		}
		pods, err := meta.ExtractListWithAlloc(list)
		if version := list.(metav1.ListInterface).GetResourceVersion(); err != nil || len(pods) != servedPods || version != "7" {
			t.Fatalf("%s: got %d pods at version %q, and %v", step.name, len(pods), version, err)
		}
		for i, pod := range pods {
			if name := pod.(*Pod).Name; name != fmt.Sprint(i) {
				t.Fatalf("%s: pod %d is %s", step.name, i, name)
			}
		}
	}
}
