package cluster

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/nodedeclaredfeatures"
	"k8s.io/component-helpers/nodedeclaredfeatures/features"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/api/v1alpha1"
)

// Template is the part of a pod, or of a pod template, that bears on where it runs. Its maps and
// slices are shared: replace them, never write into them.
type Template struct {
	Labels map[string]string
	// Annotations holds only the keys that placement reads.
	Annotations map[string]string

	// NodeName pins the pod. The node that the scheduler chose is Pod.Node.
	NodeName       string
	Tolerations    []corev1.Toleration
	NodeSelector   map[string]string
	NodeAffinity   *corev1.NodeAffinity
	PodAffinity    *corev1.PodAffinity
	AntiAffinity   *corev1.PodAntiAffinity
	TopologySpread []corev1.TopologySpreadConstraint

	// Requests is the total that the scheduler counts, Overhead included.
	Requests corev1.ResourceList
	Overhead corev1.ResourceList
	Sizing   Sizing
	// Images draw a pod to the nodes that have them.
	Images []string

	// Priority is nil until admission has resolved it, and when the pod's class is unknown.
	Priority      *int32
	NeverPreempts bool
	// HasDeadline is set by activeDeadlineSeconds.
	HasDeadline bool
	// RunsToCompletion is set by a restartPolicy other than Always.
	RunsToCompletion bool
	// EmptyDir is set when the pod has such a volume, on disk or in memory, so that a drain loses data.
	EmptyDir bool
	// LocalData is set when one of them is on disk.
	LocalData bool
	// OptOut is the annotation by which the pod asks not to be evicted, or "".
	OptOut string

	HostNetwork bool
	HostPorts   []corev1.ContainerPort
	// Volumes holds only those that can tie a pod to some nodes.
	Volumes []corev1.Volume

	RuntimeClassName  string
	PriorityClassName string
	SchedulerName     string
	SchedulingGates   []corev1.PodSchedulingGate
	ResourceClaims    []corev1.PodResourceClaim
	OS                corev1.OSName
	PodGroup          string
	// Features are those that a node must declare.
	Features []string

	Autoscaler *AutoscalerHints
}

// NewTemplate reduces a pod or pod template, with the API server's defaults for requests and ports.
func NewTemplate(meta *metav1.ObjectMeta, spec *corev1.PodSpec) Template {
	t := Template{
		Labels:            meta.Labels,
		Annotations:       PlacementAnnotations(meta.Annotations),
		NodeName:          spec.NodeName,
		Tolerations:       spec.Tolerations,
		NodeSelector:      spec.NodeSelector,
		TopologySpread:    spec.TopologySpreadConstraints,
		Images:            images(spec),
		Priority:          spec.Priority,
		NeverPreempts:     ptr.Deref(spec.PreemptionPolicy, "") == corev1.PreemptNever,
		HasDeadline:       spec.ActiveDeadlineSeconds != nil,
		RunsToCompletion:  spec.RestartPolicy == corev1.RestartPolicyNever || spec.RestartPolicy == corev1.RestartPolicyOnFailure,
		Features:          neededFeatures(spec),
		Overhead:          spec.Overhead,
		HostNetwork:       spec.HostNetwork,
		HostPorts:         hostPorts(spec),
		SchedulerName:     spec.SchedulerName,
		PriorityClassName: spec.PriorityClassName,
		SchedulingGates:   spec.SchedulingGates,
		ResourceClaims:    spec.ResourceClaims,
		Autoscaler:        autoscalerHints(meta.Annotations, spec.Volumes),
		OptOut:            optOut(meta.Annotations),
	}
	t.setResources(spec)
	if spec.OS != nil {
		t.OS = spec.OS.Name
	}
	if spec.SchedulingGroup != nil {
		t.PodGroup = ptr.Deref(spec.SchedulingGroup.PodGroupName, "")
	}
	if a := spec.Affinity; a != nil {
		t.NodeAffinity, t.PodAffinity, t.AntiAffinity = a.NodeAffinity, a.PodAffinity, a.PodAntiAffinity
	}
	if spec.RuntimeClassName != nil {
		t.RuntimeClassName = *spec.RuntimeClassName
	}
	for _, volume := range spec.Volumes {
		// A volume without a source is defaulted to one.
		if volume.EmptyDir != nil || volume.VolumeSource == (corev1.VolumeSource{}) {
			t.EmptyDir = true
			t.LocalData = t.LocalData || volume.EmptyDir == nil || volume.EmptyDir.Medium == corev1.StorageMediumDefault
		}
		if bindsToNodes(&volume.VolumeSource) {
			t.Volumes = append(t.Volumes, volume)
		}
	}
	return t
}

// WithAnnotation returns the template with one annotation set.
func (t Template) WithAnnotation(key, value string) Template {
	t.Annotations = withEntry(t.Annotations, key, value)
	return t
}

// PlacementAnnotations returns the annotations that placement reads, or nil if there are none.
func PlacementAnnotations(annotations map[string]string) map[string]string {
	var kept map[string]string
	for key, value := range annotations {
		if strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") || key == corev1.MirrorPodAnnotationKey || key == ProfileAnnotation {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

// PodAffinityTerms returns the terms of the pod's affinity and anti-affinity to other pods, required or preferred.
func (t *Template) PodAffinityTerms() []corev1.PodAffinityTerm {
	var terms []corev1.PodAffinityTerm
	for _, a := range []*corev1.PodAffinity{t.PodAffinity, (*corev1.PodAffinity)(t.AntiAffinity)} {
		if a != nil {
			terms = append(terms, a.RequiredDuringSchedulingIgnoredDuringExecution...)
			for _, preferred := range a.PreferredDuringSchedulingIgnoredDuringExecution {
				terms = append(terms, preferred.PodAffinityTerm)
			}
		}
	}
	return terms
}

// LooksAcrossNamespaces reports whether any of those terms can speak of pods in another namespace.
func (t *Template) LooksAcrossNamespaces() bool {
	return slices.ContainsFunc(t.PodAffinityTerms(), func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	})
}

func images(spec *corev1.PodSpec) []string {
	var names []string
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			names = append(names, containers[i].Image)
		}
	}
	return names
}

func neededFeatures(spec *corev1.PodSpec) []string {
	if len(spec.EphemeralContainers) > 0 {
		// No pod has them when it is scheduled.
		spec = new(*spec)
		spec.EphemeralContainers = nil
	}
	var names []string
	pod := &nodedeclaredfeatures.PodInfo{Spec: spec}
	for _, feature := range features.AllFeatures {
		if feature.InferForScheduling(pod) {
			names = append(names, feature.Name())
		}
	}
	return names
}

// hostPorts mirrors GetHostPorts in pkg/scheduler/util: sidecars count, other init containers do not.
func hostPorts(spec *corev1.PodSpec) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	collect := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if spec.HostNetwork && port.HostPort == 0 {
				port.HostPort = port.ContainerPort
			}
			if port.HostPort > 0 {
				ports = append(ports, port)
			}
		}
	}
	for i := range spec.InitContainers {
		if isSidecar(&spec.InitContainers[i]) {
			collect(&spec.InitContainers[i])
		}
	}
	for i := range spec.Containers {
		collect(&spec.Containers[i])
	}
	return ports
}

// bindsToNodes is true of the volume types that the scheduler's volume plugins look at.
func bindsToNodes(v *corev1.VolumeSource) bool {
	return v.PersistentVolumeClaim != nil || v.Ephemeral != nil || v.ISCSI != nil || v.RBD != nil ||
		v.GCEPersistentDisk != nil || v.AWSElasticBlockStore != nil || v.AzureDisk != nil || v.Cinder != nil
}

// WithoutAnnotations returns the template without some annotations.
func (t Template) WithoutAnnotations(keys ...string) Template {
	if !slices.ContainsFunc(keys, func(key string) bool { _, ok := t.Annotations[key]; return ok }) {
		return t
	}
	t.Annotations = maps.Clone(t.Annotations)
	for _, key := range keys {
		delete(t.Annotations, key)
	}
	return t
}
