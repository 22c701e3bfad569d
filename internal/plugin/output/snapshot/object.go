package snapshot

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/plugin/engine/autoscaler"
)

// RefOf names a typed object, which lacks its kind if it came in a list.
func RefOf(object runtime.Object) cluster.Ref {
	ref := cluster.Ref{Kind: reflect.TypeOf(object).Elem().Name()}
	if meta, ok := object.(metav1.Object); ok {
		ref.Namespace, ref.Name = meta.GetNamespace(), meta.GetName()
	}
	return ref
}

// Manifest returns a typed object whole, with apiVersion and kind and without managed fields.
func Manifest(object runtime.Object) (json.RawMessage, error) {
	kind := object.GetObjectKind().GroupVersionKind()
	if builtIn, _, err := scheme.Scheme.ObjectKinds(object); err == nil {
		kind = builtIn[0]
	} else if kind.Empty() {
		kind = v1alpha1.GroupVersion.WithKind(RefOf(object).Kind)
	}
	return encode(kind, object.DeepCopyObject())
}

// encode changes the object.
func encode(kind schema.GroupVersionKind, object runtime.Object) (json.RawMessage, error) {
	object.GetObjectKind().SetGroupVersionKind(kind)
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	return json.Marshal(object)
}

// summarize notes in annotations the little that answers take from fields which are left out.
func summarize(kind schema.GroupVersionKind, object runtime.Object) {
	if w := workloadOf(kind, object); w != nil && w.Revision.Digest() != "" {
		annotate(object.(metav1.Object), cluster.DigestAnnotation, w.Revision.Digest())
	}
	if pool, ok := foreignObject(kind, object, isNodePool).(*platform.NodePool); ok && pool.Core().Annotations != "" {
		annotate(object.(metav1.Object), cluster.DigestAnnotation, pool.Core().Annotations)
	}
	if namespace, ok := object.(*corev1.Namespace); ok && len(namespace.ManagedFields) > 0 {
		times := cluster.NewNamespace(&namespace.ObjectMeta).WriteTimes()
		maps.DeleteFunc(times.Annotations, func(key string, _ time.Time) bool { return !slices.Contains(policy.NamespaceAnnotations(), key) })
		if delete(times.Labels, corev1.LabelMetadataName); len(times.Labels)+len(times.Annotations) > 0 {
			text, _ := json.Marshal(times) // Times from an API server always encode.
			annotate(namespace, cluster.WrittenAnnotation, string(text))
		}
	}
	template := cluster.PodTemplate(object)
	if container := autoscaler.FindContainer(nil, &template.Spec); container != nil {
		var holder metav1.Object = template
		if pod, ok := object.(*corev1.Pod); ok {
			holder = pod
		}
		annotate(holder, autoscaler.FlagsAnnotation, container.Annotation())
	}
}

// workloadOf returns nil for an object that holds no pod template.
func workloadOf(kind schema.GroupVersionKind, object runtime.Object) *cluster.Workload {
	if w, ok := foreignObject(kind, object, platform.Kind.IsWorkload).(platform.Workload); ok {
		return w.Workload()
	}
	return cluster.NewController(object)
}

func isNodePool(k platform.Kind) bool { return k.Resource == platform.NodePools }

// foreignObject decodes an object of another project, if its kind is wanted.
func foreignObject(kind schema.GroupVersionKind, object runtime.Object, wanted func(platform.Kind) bool) platform.Object {
	foreign, ok := platform.KindOf(kind.GroupKind())
	if !ok || !wanted(foreign) {
		return nil
	}
	// The reader has decoded it once, so neither step fails.
	data, _ := json.Marshal(object)
	decoded, _ := foreign.Decode(data)
	return decoded
}

func annotate(object metav1.Object, key, value string) {
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	object.SetAnnotations(annotations)
}
