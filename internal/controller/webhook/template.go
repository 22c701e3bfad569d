package webhook

import (
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/tolerations/tolerationpatch"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/workload"
)

// objectMeta is the part of an object's metadata that admission reads.
type objectMeta struct {
	UID             types.UID               `json:"uid"`
	Generation      int64                   `json:"generation"`
	Labels          map[string]string       `json:"labels"`
	Annotations     map[string]string       `json:"annotations"`
	OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
}

// controllerKind returns the kind of the object's controller, or "".
func (m *objectMeta) controllerKind() string {
	return workload.ControllerKind(&metav1.ObjectMeta{OwnerReferences: m.OwnerReferences})
}

// podTemplate is the part of a pod or a template that admission reads. The rest is skipped, not decoded.
type podTemplate struct {
	Metadata objectMeta `json:"metadata"`
	Spec     struct {
		NodeName     string              `json:"nodeName"`
		NodeSelector map[string]string   `json:"nodeSelector"`
		Affinity     *corev1.Affinity    `json:"affinity"`
		Tolerations  []corev1.Toleration `json:"tolerations"`
	} `json:"spec"`
}

func (p *podTemplate) template() cluster.Template {
	t := cluster.Template{
		Labels:       p.Metadata.Labels,
		Annotations:  cluster.PlacementAnnotations(p.Metadata.Annotations),
		NodeName:     p.Spec.NodeName,
		NodeSelector: p.Spec.NodeSelector,
		Tolerations:  p.Spec.Tolerations,
	}
	if a := p.Spec.Affinity; a != nil {
		t.NodeAffinity, t.PodAffinity, t.AntiAffinity = a.NodeAffinity, a.PodAffinity, a.PodAntiAffinity
	}
	return t
}

// patchTo returns the patch that writes a decided template into the pod or template at root.
func (p *podTemplate) patchTo(root string, t *cluster.Template) patch {
	var ops patch
	ops.tolerations(root+"/spec/tolerations", p.Spec.Tolerations, t.Tolerations)
	ops.entries(root+"/spec/nodeSelector", p.Spec.NodeSelector, t.NodeSelector)
	for _, key := range slices.Sorted(maps.Keys(p.Spec.NodeSelector)) {
		if _, kept := t.NodeSelector[key]; !kept {
			ops.remove(entryPath(root+"/spec/nodeSelector", key))
		}
	}
	ops.affinity(root+"/spec/affinity", p.Spec.Affinity,
		corev1.Affinity{NodeAffinity: t.NodeAffinity, PodAffinity: t.PodAffinity, PodAntiAffinity: t.AntiAffinity})
	ops.entries(root+"/metadata/annotations", p.Metadata.Annotations, t.Annotations)
	for _, key := range records() {
		_, have := p.Metadata.Annotations[key]
		if _, want := t.Annotations[key]; have && !want {
			ops.remove(entryPath(root+"/metadata/annotations", key))
		}
	}
	return ops
}

// records lists the annotations in which Tollgate notes what it did to a pod or a template.
func records() []string { return append(tolerationpatch.Written(), v1alpha1.ConfinedAnnotation) }

func hasNewPatchAnnotation(meta, oldMeta *objectMeta) bool {
	text := meta.Annotations[v1alpha1.TouchAnnotation]
	return text != "" && text != oldMeta.Annotations[v1alpha1.TouchAnnotation]
}

// answerController carries out the controller's patch. Nobody else's is obeyed, since it is not checked
// against enforced policies.
func answerController(meta *objectMeta, pod *podTemplate, root string) (answer, error) {
	change, err := tolerationpatch.Parse(meta.Annotations[v1alpha1.TouchAnnotation])
	if err != nil {
		return answer{}, err
	}
	return answer{patch: pod.patchTo(root, new(change.Apply(pod.template())))}.withoutPatchAnnotation(meta), nil
}

// withoutPatchAnnotation also removes tollgate.dev/touch: the present one, or one that an outage left behind.
func (a answer) withoutPatchAnnotation(meta *objectMeta) answer {
	if _, patched := meta.Annotations[v1alpha1.TouchAnnotation]; patched {
		a.patch.remove(entryPath("/metadata/annotations", v1alpha1.TouchAnnotation))
	}
	return a
}

func (s *Server) fromController(request *admissionv1.AdmissionRequest) bool {
	return request.Operation == admissionv1.Update && request.UserInfo.Username == s.Username
}
