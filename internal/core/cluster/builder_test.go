package cluster_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
)

func TestBuilderSortsAndKeepsTheLastOfEachObject(t *testing.T) {
	web := metav1.ObjectMeta{Namespace: "b", Name: "web"}
	builder := cluster.NewBuilder()
	builder.Add(&appsv1.StatefulSet{ObjectMeta: web})
	builder.Add(&appsv1.Deployment{ObjectMeta: web})
	builder.Add(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "web"}})
	builder.Add(&corev1.Service{ObjectMeta: web})
	before := builder.Snapshot()
	builder.Add(&appsv1.Deployment{ObjectMeta: web, Spec: appsv1.DeploymentSpec{Replicas: new(int32(3))}})

	after := builder.Snapshot()
	var got []string
	for _, controller := range after.Controllers {
		got = append(got, controller.String())
	}
	if diff := cmp.Diff([]string{"Deployment a/web", "Deployment b/web", "StatefulSet b/web"}, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
	if was, is := before.Controllers[1].Replicas, after.Controllers[1].Replicas; was != 1 || is != 3 {
		t.Errorf("replicas are %d in the earlier snapshot and %d in the later, want 1 and 3", was, is)
	}
}

func TestBuilderSortsPodsAndKeepsTheLastOfEachName(t *testing.T) {
	builder := cluster.NewBuilder()
	for i, ref := range [][2]string{{"b", "y"}, {"a", "z"}, {"b", "x"}, {"b", "y"}, {"a", "y"}, {"b", "y"}} {
		builder.Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ref[0], Name: ref[1]}, Spec: corev1.PodSpec{NodeName: fmt.Sprint(i)}})
		builder.Snapshot()
	}
	var got []string
	for _, pod := range builder.Snapshot().Pods {
		got = append(got, pod.Namespace+"/"+pod.Name+" on "+pod.Node)
	}
	if diff := cmp.Diff([]string{"a/y on 4", "a/z on 1", "b/x on 2", "b/y on 5"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestBuilderStripsNodes(t *testing.T) {
	capacity := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}
	want := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1", Labels: map[string]string{"pool": "spot"}},
		Spec:       corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: "spot"}}},
		Status:     corev1.NodeStatus{Allocatable: capacity, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady}}},
	}
	node := want.DeepCopy()
	node.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet"}}
	node.Status.Images = []corev1.ContainerImage{{SizeBytes: 1}}
	node.Status.Allocatable, node.Status.Capacity = nil, capacity

	builder := cluster.NewBuilder()
	builder.Add(node)
	if diff := cmp.Diff([]*corev1.Node{want}, builder.Snapshot().Nodes); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEitherAnnotationMarksTheDefaultStorageClass(t *testing.T) {
	for _, key := range []string{"storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"} {
		builder := cluster.NewBuilder()
		builder.Add(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "other", Annotations: map[string]string{key: "false"}}})
		builder.Add(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "zonal", Annotations: map[string]string{key: "true"}}})
		if class := builder.Snapshot().Storage.ClassOf(&corev1.PersistentVolumeClaim{}); class == nil || class.Name != "zonal" {
			t.Errorf("with %s, a claim that names no class gets %v", key, class)
		}
	}
}

func TestPodsThatShareContainersKeepTheirOwnFeatures(t *testing.T) {
	builder, containers := cluster.NewBuilder(), []corev1.Container{{Name: "main"}}
	for _, name := range []string{"a", "b"} {
		builder.Add(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: "1"},
			Spec:       corev1.PodSpec{Containers: containers, HostNetwork: true, HostUsers: new(name == "a")},
		})
	}
	pods := builder.Snapshot().Pods
	if a, b := pods[0].Template.Features, pods[1].Template.Features; len(a) != 0 || len(b) != 1 {
		t.Errorf("got %q and %q; only the second has a user namespace on the host's network", a, b)
	}
}
