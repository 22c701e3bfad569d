// Package synthetic makes seeded clusters that look as an API server would show them, with pools with and without taints.
package synthetic

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// PodsPerNode is the mean, which at 5,000 nodes gives Kubernetes' limit of 150,000 pods.
	PodsPerNode = 30
	// FirstDeployment names a Deployment that every cluster has.
	FirstDeployment = "app-0"

	clusterPools = 50
	zones        = 3
	daemonSets   = 3
	nameLabel    = "app.kubernetes.io/name"
)

var epoch = metav1.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type generator struct {
	*rand.Rand
	nodes, pools int
}

// Cluster yields the nodes, then the pods of DaemonSets, Deployments, StatefulSets and Jobs of a few shapes and many sizes.
func Cluster(nodes int) iter.Seq[runtime.Object] {
	return func(yield func(runtime.Object) bool) {
		g := generator{rand.New(rand.NewPCG(1, 1)), nodes, clusterPools}
		for i := range nodes {
			if !yield(g.node(i)) {
				return
			}
		}
		for index, left := -daemonSets, nodes*PodsPerNode; left > 0; index++ {
			w := g.workload(index)
			for replica := range min(w.replicas, left) {
				if left--; !yield(g.pod(w, replica)) {
					return
				}
			}
		}
	}
}

func nodeName(i int) string {
	return fmt.Sprintf("ip-10-%d-%d-10.eu-west-1.compute.internal", i/250, i%250)
}

func poolName(pool int) string { return fmt.Sprint("pool-", pool) }

// dedicated is true of one pool in five.
func dedicated(pool int) bool { return pool%5 == 4 }

func (g generator) uid() types.UID {
	return types.UID(fmt.Sprintf("%08x-%04x-4%03x-a%03x-%012x", g.Uint32(), g.IntN(1<<16), g.IntN(1<<12), g.IntN(1<<12), g.Int64N(1<<48)))
}

func (g generator) digest() string {
	return fmt.Sprintf("%016x%016x%016x%016x", g.Uint64(), g.Uint64(), g.Uint64(), g.Uint64())
}

func (g generator) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, UID: g.uid(), ResourceVersion: fmt.Sprint(g.IntN(1e9)),
		CreationTimestamp: metav1.NewTime(epoch.Add(time.Duration(g.IntN(1e6)) * time.Second)),
	}
}

func resources(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

func (g generator) node(i int) *corev1.Node {
	pool := i % g.pools
	node := &corev1.Node{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: g.meta(nodeName(i))}
	node.Labels = map[string]string{
		corev1.LabelHostname: node.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		corev1.LabelTopologyRegion: "eu-west-1", corev1.LabelTopologyZone: fmt.Sprintf("eu-west-1%c", 'a'+i%zones),
		corev1.LabelInstanceTypeStable: "m6i.8xlarge", "pool": poolName(pool),
	}
	node.Annotations = map[string]string{
		"node.alpha.kubernetes.io/ttl": "0", "volumes.kubernetes.io/controller-managed-attach-detach": "true",
	}
	if dedicated(pool) {
		node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Value: poolName(pool), Effect: corev1.TaintEffectNoSchedule}}
	}
	node.Status.Allocatable = resources("31850m", "126Gi")
	node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	node.Status.Capacity = node.Status.Allocatable
	for _, kind := range []corev1.NodeConditionType{
		corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeReady,
	} {
		condition := corev1.NodeCondition{
			Type: kind, Status: corev1.ConditionFalse, Reason: "KubeletHasNo" + string(kind), LastHeartbeatTime: epoch,
			LastTransitionTime: epoch,
		}
		if kind == corev1.NodeReady {
			condition.Status, condition.Reason = corev1.ConditionTrue, "KubeletReady"
		}
		node.Status.Conditions = append(node.Status.Conditions, condition)
	}
	for range 20 {
		image := fmt.Sprint("registry.example.com/app-", g.IntN(1000))
		node.Status.Images = append(node.Status.Images,
			corev1.ContainerImage{Names: []string{image + "@sha256:" + g.digest(), image + ":1.0"}, SizeBytes: g.Int64N(1e9)})
	}
	return node
}
