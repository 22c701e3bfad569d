package cluster

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/internal/core/workload"
)

// The kinds of workload, as a Ref names them.
const (
	KindPod                   = workload.Pod
	KindDeployment            = workload.Deployment
	KindReplicaSet            = workload.ReplicaSet
	KindReplicationController = workload.ReplicationController
	KindStatefulSet           = workload.StatefulSet
	KindDaemonSet             = workload.DaemonSet
	KindJob                   = workload.Job
	KindCronJob               = workload.CronJob
	KindFunction              = workload.Function
	KindDevWorkspace          = workload.DevWorkspace
)

// WorkloadKind describes a built-in kind that is a pod or holds a pod template.
type WorkloadKind struct {
	schema.GroupVersionKind
	Resource  string
	ShortName string
	// TemplatePath leads from the object to what has the pod's metadata and spec.
	TemplatePath []string
	// New returns an empty object of the kind.
	New func() runtime.Object
}

// WorkloadKinds lists the built-in kinds of workload.
func WorkloadKinds() []WorkloadKind {
	core, apps, batch := corev1.SchemeGroupVersion, appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	template, jobTemplate := []string{"spec", "template"}, []string{"spec", "jobTemplate", "spec", "template"}
	return []WorkloadKind{
		{core.WithKind(KindPod), "pods", "po", nil, new(corev1.Pod).DeepCopyObject},
		{core.WithKind(KindReplicationController), "replicationcontrollers", "rc", template,
			new(corev1.ReplicationController).DeepCopyObject},
		{apps.WithKind(KindDeployment), "deployments", "deploy", template, new(appsv1.Deployment).DeepCopyObject},
		{apps.WithKind(KindReplicaSet), "replicasets", "rs", template, new(appsv1.ReplicaSet).DeepCopyObject},
		{apps.WithKind(KindStatefulSet), "statefulsets", "sts", template, new(appsv1.StatefulSet).DeepCopyObject},
		{apps.WithKind(KindDaemonSet), "daemonsets", "ds", template, new(appsv1.DaemonSet).DeepCopyObject},
		{batch.WithKind(KindJob), "jobs", "", template, new(batchv1.Job).DeepCopyObject},
		{batch.WithKind(KindCronJob), "cronjobs", "cj", jobTemplate, new(batchv1.CronJob).DeepCopyObject},
	}
}

// NewController reduces an object that holds a pod template. It returns nil for any other.
func NewController(object runtime.Object) *Workload {
	switch o := object.(type) {
	case *appsv1.Deployment:
		w := newController(KindDeployment, &o.ObjectMeta, &o.Spec.Template, o.Spec.Replicas)
		w.Revision, w.Update = revisionOf(o, &o.Spec.Template), deploymentUpdate(&o.Spec)
		for _, c := range o.Status.Conditions {
			w.noteCondition(c.Status, Statement{c.Reason, c.Message, c.LastTransitionTime.Time})
		}
		return w
	case *appsv1.ReplicaSet:
		w := newController(KindReplicaSet, &o.ObjectMeta, &o.Spec.Template, o.Spec.Replicas)
		for _, c := range o.Status.Conditions {
			w.noteCondition(c.Status, Statement{c.Reason, c.Message, c.LastTransitionTime.Time})
		}
		return w
	case *corev1.ReplicationController:
		template := ptr.Deref(o.Spec.Template, corev1.PodTemplateSpec{})
		w := newController(KindReplicationController, &o.ObjectMeta, &template, o.Spec.Replicas)
		for _, c := range o.Status.Conditions {
			w.noteCondition(c.Status, Statement{c.Reason, c.Message, c.LastTransitionTime.Time})
		}
		return w
	case *appsv1.StatefulSet:
		w := newController(KindStatefulSet, &o.ObjectMeta, &o.Spec.Template, o.Spec.Replicas)
		w.Revision, w.Update = revisionOf(o, &o.Spec.Template), statefulSetUpdate(&o.Spec.UpdateStrategy)
		w.UpdateRevision = o.Status.UpdateRevision
		w.Replacement.Ordered = o.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
		if o.Spec.Ordinals != nil {
			w.FirstOrdinal = int(o.Spec.Ordinals.Start)
		}
		for i := range o.Spec.VolumeClaimTemplates {
			w.ClaimTemplates = append(w.ClaimTemplates, o.Spec.VolumeClaimTemplates[i].Name)
		}
		return w
	case *appsv1.DaemonSet:
		w := newController(KindDaemonSet, &o.ObjectMeta, &o.Spec.Template, nil)
		w.Revision, w.Update = revisionOf(o, &o.Spec.Template), daemonSetUpdate(&o.Spec.UpdateStrategy)
		w.Admitted = IsStored(o)
		return w
	case *batchv1.Job:
		w := newJob(KindJob, &o.ObjectMeta, &o.Spec)
		w.labelJob(finalName(&o.ObjectMeta), &o.Spec)
		w.Revision, w.Retries = revisionOf(o, &o.Spec.Template), retries(&o.Spec, o.Status.Failed)
		w.FailsOnEviction = failsOnEviction(o)
		w.Remaining = remaining(o)
		return w
	case *batchv1.CronJob:
		job := &o.Spec.JobTemplate.Spec
		w := newJob(KindCronJob, &o.ObjectMeta, job)
		w.labelJob("", job)
		w.Retries, w.OnDemand = retries(job, 0), true
		return w
	default:
		return nil
	}
}

func newJob(kind string, meta *metav1.ObjectMeta, job *batchv1.JobSpec) *Workload {
	w := newController(kind, meta, &job.Template, job.Parallelism)
	w.Replicas, w.Suspended = min(w.Replicas, ptr.Deref(job.Completions, w.Replicas)), ptr.Deref(job.Suspend, false)
	w.Replacement.AfterTermination = job.PodFailurePolicy != nil || ptr.Deref(job.PodReplacementPolicy, "") == batchv1.Failed
	return w
}

// remaining mirrors manageJob in pkg/controller/job. It is nil until the Job has got anywhere.
func remaining(job *batchv1.Job) *int32 {
	ended := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
	})
	switch {
	case ended:
		return new(int32(0))
	case job.Status.Succeeded == 0:
		return nil
	case job.Spec.Completions == nil:
		// After one success, it only waits for the others.
		return new(job.Status.Active)
	default:
		return new(*job.Spec.Completions - job.Status.Succeeded)
	}
}

func retries(job *batchv1.JobSpec, failed int32) *int32 {
	if job.PodFailurePolicy != nil || job.BackoffLimitPerIndex != nil {
		return nil
	}
	return new(ptr.Deref(job.BackoffLimit, defaultBackoffLimit) - failed)
}

func newController(kind string, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, replicas *int32) *Workload {
	return &Workload{
		Ref:             Ref{Kind: kind, Namespace: meta.Namespace, Name: meta.Name},
		Owner:           ownerOf(meta),
		Template:        NewTemplate(&template.ObjectMeta, &template.Spec),
		Replicas:        ptr.Deref(replicas, 1),
		Resources:       NewResources(&template.Spec),
		GeneratedLabels: controllerLabels(kind),
		Replacement:     workload.ReplacementOf(kind),
		Managed:         isManaged(meta.Labels),
		NoGracePeriod:   ptr.Deref(template.Spec.TerminationGracePeriodSeconds, 1) == 0,
	}
}

// isManaged goes by the labels of AKS's add-ons, and of the add-on manager that GKE and others run.
func isManaged(labels map[string]string) bool {
	return labels["kubernetes.azure.com/managedby"] == "aks" || labels["addonmanager.kubernetes.io/mode"] == "Reconcile"
}

// PodTemplate returns a pod, or a controller's template, whole. It is empty for any other object.
func PodTemplate(object runtime.Object) *corev1.PodTemplateSpec {
	switch o := object.(type) {
	case *corev1.Pod:
		return &corev1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec}
	case *corev1.ReplicationController:
		return cmp.Or(o.Spec.Template, &corev1.PodTemplateSpec{})
	case *appsv1.Deployment:
		return &o.Spec.Template
	case *appsv1.ReplicaSet:
		return &o.Spec.Template
	case *appsv1.StatefulSet:
		return &o.Spec.Template
	case *appsv1.DaemonSet:
		return &o.Spec.Template
	case *batchv1.Job:
		return &o.Spec.Template
	case *batchv1.CronJob:
		return &o.Spec.JobTemplate.Spec.Template
	default:
		return &corev1.PodTemplateSpec{}
	}
}

// IsStored reports whether the object comes from an API server, and so has been through admission.
func IsStored(object runtime.Object) bool {
	if pod, ok := object.(*corev1.Pod); ok && pod.Status.Phase != "" {
		return true
	}
	meta, ok := object.(metav1.Object)
	return ok && meta.GetUID() != ""
}
