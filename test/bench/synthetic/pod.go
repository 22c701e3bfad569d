package synthetic

import (
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/internal/core/cluster"
)

type workload struct {
	namespace string
	owner     metav1.OwnerReference
	replicas  int
	// pool is the one that it selects, or -1.
	pool   int
	labels map[string]string
	spec   corev1.PodSpec
}

// workload makes a DaemonSet for a negative index.
func (g generator) workload(index int) *workload {
	name, hash := fmt.Sprint("app-", index), g.digest()[:10]
	w := &workload{
		namespace: fmt.Sprint("team-", index/25),
		owner:     controllerRef(cluster.KindReplicaSet, name+"-"+hash, g.uid()),
		replicas:  []int{1, 2, 2, 3, 3, 3, 5, 8, 12, 60}[g.IntN(10)],
		pool:      -1,
		labels:    map[string]string{nameLabel: name, "app.kubernetes.io/version": "1.4.2"},
		spec:      g.spec(name),
	}
	own := &metav1.LabelSelector{MatchLabels: map[string]string{nameLabel: name}}
	switch {
	case index < 0:
		w.namespace, w.replicas = metav1.NamespaceSystem, g.nodes
		w.owner.Kind, w.owner.Name = cluster.KindDaemonSet, fmt.Sprint("agent", index)
		w.spec.Tolerations = append([]corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}},
			cluster.DaemonTolerations(false)...)
		return w
	case index%10 == 8:
		w.owner.Kind, w.owner.Name = cluster.KindStatefulSet, name
	case index%10 == 9:
		w.owner.APIVersion, w.owner.Kind, w.owner.Name = "batch/v1", cluster.KindJob, name
	default:
		w.labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	}
	if pool := g.IntN(min(g.pools, g.nodes)); dedicated(pool) {
		w.pool, w.spec.Tolerations = pool, []corev1.Toleration{poolToleration(pool)}
		// Some forget the selector, which gives lint something to find.
		if g.IntN(10) > 0 {
			w.spec.NodeSelector = map[string]string{"pool": poolName(pool)}
		}
	}
	switch g.IntN(10) {
	case 0:
		w.spec.TopologySpreadConstraints = overZones(own, 2)
	case 1:
		w.replicas = min(w.replicas, 3)
		w.spec.Affinity = onSeparateNodes(own)
	}
	w.spec.Tolerations = cluster.DefaultSettings().WithDefaultTolerations(w.spec.Tolerations)
	return w
}

func controllerRef(kind, name string, uid types.UID) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "apps/v1", Kind: kind, Name: name, UID: uid, Controller: new(true)}
}

func poolToleration(pool int) corev1.Toleration {
	return corev1.Toleration{Key: "dedicated", Operator: corev1.TolerationOpEqual, Value: poolName(pool), Effect: corev1.TaintEffectNoSchedule}
}

func overZones(own *metav1.LabelSelector, maxSkew int32) []corev1.TopologySpreadConstraint {
	return []corev1.TopologySpreadConstraint{
		{MaxSkew: maxSkew, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: own},
	}
}

func onSeparateNodes(own *metav1.LabelSelector) *corev1.Affinity {
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: own, TopologyKey: corev1.LabelHostname}},
	}}
}

func (g generator) spec(name string) corev1.PodSpec {
	size := g.IntN(4)
	return corev1.PodSpec{
		Containers: []corev1.Container{{
			Name: "main", Image: "registry.example.com/" + name + ":1.4.2", ImagePullPolicy: corev1.PullIfNotPresent,
			Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080, Protocol: corev1.ProtocolTCP}},
			Env:   []corev1.EnvVar{{Name: "SERVICE_NAME", Value: name}},
			Resources: corev1.ResourceRequirements{
				Requests: resources([]string{"50m", "100m", "500m", "1"}[size], []string{"128Mi", "256Mi", "1Gi", "4Gi"}[size]),
			},
			TerminationMessagePath: corev1.TerminationMessagePathDefault,
		}},
		DNSPolicy: corev1.DNSClusterFirst, RestartPolicy: corev1.RestartPolicyAlways, SchedulerName: corev1.DefaultSchedulerName,
		ServiceAccountName: name, TerminationGracePeriodSeconds: new(int64(30)), Priority: new(int32(0)),
	}
}

func (g generator) pod(w *workload, replica int) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: g.meta(fmt.Sprintf("%s-%s%x", w.owner.Name, g.digest()[:3], replica)), Spec: *w.spec.DeepCopy(),
	}
	pod.Namespace, pod.Labels, pod.OwnerReferences = w.namespace, maps.Clone(w.labels), []metav1.OwnerReference{w.owner}
	pod.Annotations = map[string]string{"prometheus.io/scrape": "true"}
	pod.Spec.NodeName = nodeName(g.pickNode(w))
	switch w.owner.Kind {
	case cluster.KindDaemonSet:
		pod.Spec.NodeName = nodeName(replica)
		ownNode := &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
				{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{pod.Spec.NodeName}},
			}}},
		}
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: ownNode}}
	case cluster.KindStatefulSet:
		pod.Name = fmt.Sprint(w.owner.Name, "-", replica)
		pod.Labels[appsv1.StatefulSetPodNameLabel] = pod.Name
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-" + pod.Name},
		}}}
	}

	token := "kube-api-access-" + g.digest()[:5]
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{
		{Name: token, ReadOnly: true, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"},
	}
	pod.Spec.Volumes = append(pod.Spec.Volumes,
		corev1.Volume{Name: token, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			DefaultMode: new(int32(0o644)),
			Sources: []corev1.VolumeProjection{
				{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(3607))}},
			},
		}}})
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, QOSClass: corev1.PodQOSBurstable, StartTime: &pod.CreationTimestamp,
		PodIP: fmt.Sprintf("10.%d.%d.%d", g.IntN(256), g.IntN(256), g.IntN(256)),
		ContainerStatuses: []corev1.ContainerStatus{{
			Name: "main", Ready: true, Image: pod.Spec.Containers[0].Image, ContainerID: "containerd://" + g.digest(),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp}},
		}},
	}
	for _, kind := range []corev1.PodConditionType{corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions,
			corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp})
	}
	return pod
}

func (g generator) pickNode(w *workload) int {
	for {
		if i := g.IntN(g.nodes); i%g.pools == w.pool || (w.pool < 0 && !dedicated(i%g.pools)) {
			return i
		}
	}
}
