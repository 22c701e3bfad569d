package synthetic

import (
	"fmt"
	"iter"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// EstatePools is how many pools an estate has, named from pool-0. Each holds an equal share of the nodes.
const EstatePools = 10

// Estate yields a cluster in which no two workloads are alike: 2.5 Deployments a node, with their ReplicaSets
// and pods. A third keep their replicas on separate nodes, a third spread them over zones, and half are in one
// namespace. One in four has a budget, and one in fifty of a dedicated pool lacks its toleration and is Pending.
// With fewer than 100 nodes, a pool would be too small for its replicas.
func Estate(nodes int) iter.Seq[runtime.Object] {
	return func(yield func(runtime.Object) bool) {
		g := generator{rand.New(rand.NewPCG(2, 2)), nodes, EstatePools}
		for i := range nodes {
			if !yield(g.node(i)) {
				return
			}
		}
		for index := range nodes * 5 / 2 {
			for _, object := range g.application(index) {
				if !yield(object) {
					return
				}
			}
		}
	}
}

// application is one Deployment with what belongs to it.
func (g generator) application(index int) []runtime.Object {
	name, hash := fmt.Sprint("app-", index), g.digest()[:10]
	w := &workload{
		namespace: "apps",
		owner:     controllerRef(cluster.KindReplicaSet, name+"-"+hash, g.uid()),
		replicas:  []int{1, 2, 2, 3, 3, 3, 4, 5, 6, 8}[g.IntN(10)],
		pool:      -1,
		labels:    map[string]string{nameLabel: name, "app.kubernetes.io/part-of": fmt.Sprint("product-", index%7)},
		spec:      g.spec(name),
	}
	if index%2 == 1 {
		w.namespace = fmt.Sprint("team-", index/50)
	}
	w.spec.Containers[0].Resources.Requests = resources(fmt.Sprint(50+index%1950, "m"), fmt.Sprint(128+index/3, "Mi"))
	pending := false
	if pool := g.IntN(g.pools); dedicated(pool) {
		w.pool, w.spec.NodeSelector = pool, map[string]string{"pool": poolName(pool)}
		if pending = index > 0 && g.IntN(50) == 0; !pending {
			w.spec.Tolerations = []corev1.Toleration{poolToleration(pool)}
		}
	}
	own := &metav1.LabelSelector{MatchLabels: map[string]string{nameLabel: name}}
	switch index % 3 {
	case 0:
		w.spec.Affinity = onSeparateNodes(own)
	case 1:
		w.spec.TopologySpreadConstraints = overZones(own, 1)
	}

	objects := g.controllers(w, own, hash)
	if index%4 == 0 {
		budget := &policyv1.PodDisruptionBudget{
			TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"}, ObjectMeta: g.meta(name),
			Spec: policyv1.PodDisruptionBudgetSpec{Selector: own, MaxUnavailable: new(intstr.FromInt32(1))},
		}
		budget.Namespace = w.namespace
		objects = append(objects, budget)
	}
	w.labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	w.spec.Tolerations = cluster.DefaultSettings().WithDefaultTolerations(w.spec.Tolerations)
	taken := map[int]bool{}
	for replica := range w.replicas {
		// Each replica takes the next zone and a node of its own, which satisfies both rules.
		node := g.pickNode(w)
		for taken[node] || node%zones != replica%zones {
			node = g.pickNode(w)
		}
		taken[node] = true
		pod := g.pod(w, replica)
		if pod.Spec.NodeName = nodeName(node); pending {
			makePending(pod)
		}
		objects = append(objects, pod)
	}
	return objects
}

// controllers returns the workload's Deployment and ReplicaSet.
func (g generator) controllers(w *workload, own *metav1.LabelSelector, hash string) []runtime.Object {
	replicas := int32(w.replicas)
	deployment := &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: cluster.KindDeployment}, ObjectMeta: g.meta(w.labels[nameLabel]),
		Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: own, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: w.labels}, Spec: w.spec,
		}},
	}
	deployment = deployment.DeepCopy()
	spec := deployment.Spec.DeepCopy()
	spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey], spec.Selector.MatchLabels[appsv1.DefaultDeploymentUniqueLabelKey] = hash, hash
	replicaSet := &appsv1.ReplicaSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: cluster.KindReplicaSet}, ObjectMeta: g.meta(w.owner.Name),
		Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: spec.Selector, Template: spec.Template},
	}
	deployment.Namespace, replicaSet.Namespace, replicaSet.UID, replicaSet.Labels = w.namespace, w.namespace, w.owner.UID, spec.Template.Labels
	replicaSet.OwnerReferences = []metav1.OwnerReference{controllerRef(cluster.KindDeployment, deployment.Name, deployment.UID)}
	return []runtime.Object{deployment, replicaSet}
}

func makePending(pod *corev1.Pod) {
	pod.Spec.NodeName = ""
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
		LastTransitionTime: pod.CreationTimestamp,
	}}}
}
