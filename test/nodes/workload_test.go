//go:build nodes && linux

package nodes

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/test/nodes/cluster"
)

const standInPort = 8080

// workload is a Deployment or a DaemonSet.
type workload struct {
	kind, namespace, name string
	labels                map[string]string
	size                  int
}

// podOption changes the spec of a stand-in.
type podOption func(*corev1.PodSpec)

func on(node *cluster.Node) podOption {
	return func(spec *corev1.PodSpec) { spec.NodeSelector = map[string]string{corev1.LabelHostname: node.Name} }
}

// tolerating takes a key or a pattern. The empty key stands for every taint.
func tolerating(key string) podOption {
	return func(spec *corev1.PodSpec) {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

// standIn returns a pod that serves HTTP, and that is not Ready within a second of setReady(false).
func standIn(options ...podOption) corev1.PodSpec {
	spec := corev1.PodSpec{Containers: []corev1.Container{{
		Name: "standin", Image: cluster.StandInImage,
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt(standInPort)}},
			PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 1,
		},
	}}}
	for _, option := range options {
		option(&spec)
	}
	return spec
}

// newNamespace returns the name of a namespace that is deleted, with all in it, when the test ends.
func newNamespace(t *testing.T) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	must(t, env.client.Create(t.Context(), namespace))
	t.Cleanup(func() { must(t, env.client.Delete(context.Background(), namespace)) })
	return namespace.Name
}

func newWorkload(kind, namespace, name string, size int) workload {
	return workload{kind: kind, namespace: namespace, name: name, labels: map[string]string{"app": name}, size: size}
}

func (w workload) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: w.name}
}

func (w workload) template(options []podOption) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: w.labels}, Spec: standIn(options...)}
}

func deployment(t *testing.T, namespace, name string, replicas int32, options ...podOption) workload {
	t.Helper()
	w := newWorkload("deployment", namespace, name, int(replicas))
	must(t, env.client.Create(t.Context(), &appsv1.Deployment{ObjectMeta: w.meta(), Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: w.labels}, Template: w.template(options),
	}}))
	return w
}

// daemonSet creates one that is meant to run on every node.
func daemonSet(t *testing.T, namespace, name string, options ...podOption) workload {
	t.Helper()
	w := newWorkload("daemonset", namespace, name, len(env.Nodes))
	must(t, env.client.Create(t.Context(), &appsv1.DaemonSet{ObjectMeta: w.meta(), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: w.labels}, Template: w.template(options),
	}}))
	return w
}

// expose gives the workload a Service and returns its address.
func (w workload) expose(t *testing.T) string {
	t.Helper()
	service := &corev1.Service{
		ObjectMeta: w.meta(),
		Spec:       corev1.ServiceSpec{Selector: w.labels, Ports: []corev1.ServicePort{{Port: standInPort}}},
	}
	must(t, env.client.Create(t.Context(), service))
	return service.Spec.ClusterIP
}

// pods includes those that have ended or are being deleted.
func (w workload) pods(t *testing.T) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	must(t, env.client.List(context.Background(), &pods, client.InNamespace(w.namespace), client.MatchingLabels(w.labels)))
	return pods.Items
}

func (w workload) readyPods(t *testing.T) []corev1.Pod {
	t.Helper()
	return slices.DeleteFunc(w.pods(t), func(pod corev1.Pod) bool { return !ready(pod) })
}

func ready(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func boundTo(node *cluster.Node) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name }
}

// waitReady waits until as many pods are Ready as the workload should have, and returns them.
func (w workload) waitReady(t *testing.T) []corev1.Pod {
	t.Helper()
	return w.waitReadyCount(t, w.size)
}

func (w workload) waitReadyCount(t *testing.T, count int) (pods []corev1.Pod) {
	t.Helper()
	eventually(t, fmt.Sprintf("%d Ready pods of %s/%s", count, w.kind, w.name), func() error {
		if pods = w.readyPods(t); len(pods) != count {
			return fmt.Errorf("it has %d", len(pods))
		}
		return nil
	})
	return pods
}

// identity changes when a pod is replaced or deleted, or its container is.
type identity struct {
	UID         types.UID
	Deleted     bool
	ContainerID string
	Restarts    int32
}

func identities(t *testing.T, workloads []workload) map[string]identity {
	t.Helper()
	found := map[string]identity{}
	for _, w := range workloads {
		for _, pod := range w.pods(t) {
			id := identity{UID: pod.UID, Deleted: pod.DeletionTimestamp != nil}
			for _, container := range pod.Status.ContainerStatuses {
				id.ContainerID, id.Restarts = container.ContainerID, container.RestartCount
			}
			found[pod.Name] = id
		}
	}
	return found
}

// remember waits until the workloads are Ready. The function that it returns fails the test unless they still have
// the same pods, whose same containers still answer.
func remember(t *testing.T, workloads ...workload) (wantUnchanged func(*testing.T)) {
	t.Helper()
	var pods []corev1.Pod
	for _, w := range workloads {
		pods = append(pods, w.waitReady(t)...)
	}
	before := identities(t, workloads)
	return func(t *testing.T) {
		t.Helper()
		catchUp(t)
		if diff := cmp.Diff(before, identities(t, workloads)); diff != "" {
			t.Fatalf("pods or containers changed (-before +after):\n%s", diff)
		}
		for _, pod := range pods {
			if name, err := call(http.MethodGet, pod.Status.PodIP, "/"); name != pod.Name {
				t.Errorf("the address of %s answers %q, with the error %v", pod.Name, name, err)
			}
		}
	}
}

// catchUp runs a new pod on every node. By then the controllers and the kubelets have acted on what came before.
func catchUp(t *testing.T) {
	t.Helper()
	daemonSet(t, newNamespace(t), "catch-up", tolerating("")).waitReady(t)
}

// setReady makes the pod's readiness probe pass or fail.
func setReady(t *testing.T, pod corev1.Pod, ready bool) {
	t.Helper()
	method := http.MethodDelete
	if ready {
		method = http.MethodPut
	}
	_, err := call(method, pod.Status.PodIP, "/ready")
	must(t, err)
}

// call sends a request to a stand-in or its Service. Each has a new connection, so that kube-proxy picks a pod anew.
func call(method, ip, path string) (string, error) {
	request, err := http.NewRequest(method, "http://"+net.JoinHostPort(ip, strconv.Itoa(standInPort))+path, nil)
	if err != nil {
		return "", err
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: cluster.NewClientIP()}}
	transport := &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport, Timeout: 10 * time.Second}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
