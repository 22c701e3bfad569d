package cluster

import (
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// siblings reduces pods so that each shares what it can with the one before. Pods are read in order of
// name, which brings those of one controller together.
type siblings struct {
	// spec is a copy, since a reader may use the object's memory again.
	spec     corev1.PodSpec
	pod      *Pod
	resizing bool
	// bare is scratch space, since a pod is large.
	bare corev1.Pod
}

func (s *siblings) reduce(object *corev1.Pod) *Pod {
	var pod *Pod
	inResize := resizing(object)
	if s.pod != nil && IsStored(object) && sameContainers(&object.Spec, &s.spec) && !s.resizing && !inResize {
		// Adding up requests is most of the work.
		s.bare = *object
		s.bare.Spec.Containers, s.bare.Spec.InitContainers = nil, nil
		pod = NewPod(&s.bare)
		t, last := pod.Template, s.pod.Template
		t.Requests, t.Sizing, t.HostPorts, t.Images, t.Features = last.Requests, last.Sizing, last.HostPorts, last.Images, last.Features
	} else {
		pod = NewPod(object)
	}
	if last := s.pod; last != nil && last.Owner == pod.Owner && pod.Owner != (Ref{}) {
		pod.Namespace, pod.Owner = last.Namespace, last.Owner
		if maps.EqualFunc(pod.Template.Requests, last.Template.Requests, resource.Quantity.Equal) {
			pod.Template.Requests = last.Template.Requests
		}
		if equalTemplates(pod.Template, last.Template) {
			pod.Template = last.Template
		}
	}
	s.spec, s.pod, s.resizing = object.Spec, pod, inResize
	return pod
}

// equalTemplates is reflect.DeepEqual, but several times as quick for fields that share their memory.
func equalTemplates(a, b *Template) bool {
	these, those := reflect.ValueOf(a).Elem(), reflect.ValueOf(b).Elem()
	for i := range these.NumField() {
		var same bool
		x, y := these.Field(i), those.Field(i)
		switch x.Kind() {
		case reflect.Slice:
			same = x.UnsafePointer() == y.UnsafePointer() && x.Len() == y.Len()
		case reflect.Map, reflect.Pointer:
			same = x.UnsafePointer() == y.UnsafePointer()
		case reflect.String, reflect.Bool:
			same = x.Equal(y)
		}
		if !same && !reflect.DeepEqual(x.Addr().Interface(), y.Addr().Interface()) {
			return false
		}
	}
	return true
}

// sameContainers is true of two specs whose containers a reader has let share memory, and that agree in all else
// from which requests, ports and features are derived.
func sameContainers(a, b *corev1.PodSpec) bool {
	same := func(a, b []corev1.Container) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }
	return same(a.Containers, b.Containers) && same(a.InitContainers, b.InitContainers) && a.HostNetwork == b.HostNetwork &&
		ptr.Equal(a.HostUsers, b.HostUsers) && a.Resources == b.Resources && len(a.Overhead)+len(b.Overhead) == 0
}
