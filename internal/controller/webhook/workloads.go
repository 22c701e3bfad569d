package webhook

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/tolerations/tolerationpatch"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// workloadObject is the part of a workload that admission reads.
type workloadObject struct {
	Metadata objectMeta `json:"metadata"`
	Spec     struct {
		Template    jsontext.Value `json:"template"`
		JobTemplate struct {
			Spec struct {
				Template jsontext.Value `json:"template"`
			} `json:"spec"`
		} `json:"jobTemplate"`
	} `json:"spec"`
}

// workloadTemplate is a workload's template, both as placement reads it and whole.
type workloadTemplate struct {
	podTemplate
	whole corev1.PodTemplateSpec
}

func (w *workloadObject) template() (*workloadTemplate, error) {
	raw := w.Spec.Template
	if raw == nil {
		raw = w.Spec.JobTemplate.Spec.Template
	}
	t := &workloadTemplate{}
	if raw == nil {
		return t, nil
	}
	if err := errors.Join(unmarshal(raw, &t.podTemplate), unmarshal(raw, &t.whole)); err != nil {
		return nil, fmt.Errorf("reading the pod template: %w", err)
	}
	return t, nil
}

// authored returns the whole template as its author wrote it.
func (t *workloadTemplate) authored(placement cluster.Template, confined bool) corev1.PodTemplateSpec {
	authored, whole := policy.Authored(placement), t.whole
	if confined {
		authored = policy.Comparable(authored)
		whole.Spec.NodeSelector = authored.NodeSelector
		whole.Spec.Affinity = &corev1.Affinity{
			NodeAffinity: authored.NodeAffinity, PodAffinity: authored.PodAffinity, PodAntiAffinity: authored.AntiAffinity,
		}
	}
	whole.Spec.Tolerations, whole.Annotations = authored.Tolerations, maps.Clone(whole.Annotations)
	for _, key := range records() {
		if _, kept := authored.Annotations[key]; !kept {
			delete(whole.Annotations, key)
		}
	}
	return whole
}

// admitWorkload expands the patterns in a workload's template, and gives a DaemonSet's its tolerations and confinement.
// It changes what is stored only when the author's own template changes, so it never causes a rollout.
func (s *Server) admitWorkload(ctx context.Context, request *admissionv1.AdmissionRequest) (answer, error) {
	object, old, err := decode[workloadObject](request)
	if err != nil {
		return answer{}, err
	}
	kinds := cluster.WorkloadKinds()
	i := slices.IndexFunc(kinds, func(kind cluster.WorkloadKind) bool { return kind.Kind == request.Kind.Kind })
	// A Deployment disowns a ReplicaSet whose template differs from its own, and makes another.
	if owner := object.Metadata.controllerKind(); i < 0 || kinds[i].TemplatePath == nil || isGenerated(request.Kind.Kind, owner) {
		return answer{}, nil
	}
	path := kinds[i].TemplatePath
	root := "/" + strings.Join(path, "/")
	requested, err := object.template()
	if err != nil {
		return answer{}, err
	}
	if s.fromController(request) {
		if !hasNewPatchAnnotation(&object.Metadata, &old.Metadata) {
			return answer{}, nil
		}
		return answerController(&object.Metadata, &requested.podTemplate, root)
	}
	stored := &workloadTemplate{}
	if old != nil {
		if stored, err = old.template(); err != nil {
			return answer{}, err
		}
	}
	if err := errors.Join(requested.checkSize(), stored.checkSize()); err != nil {
		return s.uncheckedWorkload(ctx, request, fmt.Errorf("the pod template: %w", err))
	}
	at := field.NewPath(path[0], path[1:]...)
	if a := s.checkPatterns(&requested.podTemplate, &stored.podTemplate, at); a.refusal != nil {
		return a, nil
	}
	if a := checkOwner(&object.Metadata, &requested.podTemplate, at); a.refusal != nil {
		return a, nil
	}
	decide := func() (answer, error) {
		a, result, err := s.placeTemplate(ctx, request, &object.Metadata, requested, stored)
		if a.refusal != nil || err != nil {
			return a, err
		}
		a.patch = requested.patchTo(root, &result)
		removesInjected := old != nil && policy.HasInjected(new(stored.template())) && !policy.HasInjected(&result)
		if removesInjected && object.Metadata.Annotations[v1alpha1.AllowRemovalAnnotation] != "true" {
			// Without this, the chart's admission policy would take the write for one that Tollgate missed.
			a.patch.entries("/metadata/annotations", object.Metadata.Annotations,
				map[string]string{v1alpha1.AllowRemovalAnnotation: strconv.FormatInt(old.Metadata.Generation, 10)})
		}
		return a.withoutPatchAnnotation(&object.Metadata), nil
	}
	if requested.isLight() && stored.isLight() {
		return decide()
	}
	return s.decideHeavyWorkload(ctx, request, decide)
}

// placeTemplate returns the template to store, and the answer without its patch.
func (s *Server) placeTemplate(
	ctx context.Context, request *admissionv1.AdmissionRequest, meta *objectMeta, requested, stored *workloadTemplate,
) (answer, cluster.Template, error) {
	sent, before, isUpdate := requested.template(), stored.template(), request.Operation == admissionv1.Update
	namespace, err := s.Cache.Namespace(ctx, request.Namespace)
	if err != nil {
		return answer{}, sent, err
	}
	subject := policy.Subject{Namespace: namespace, Template: policy.AdoptMarkers(sent, &before)}
	if request.Kind.Kind == cluster.KindDaemonSet {
		subject.Role, subject.DaemonSet = cluster.Daemon, request.Name
	}
	decision := s.Cache.Policies().Template(subject, &before)
	confined := subject.Role == cluster.Daemon &&
		sent.Annotations[v1alpha1.ConfinedAnnotation]+before.Annotations[v1alpha1.ConfinedAnnotation] != ""
	want, have := requested.authored(subject.Template, confined), stored.authored(before, confined)
	sameAnnotation := want.Annotations[v1alpha1.TolerationsAnnotation] == have.Annotations[v1alpha1.TolerationsAnnotation]
	sameSources := sameAnnotation && maps.Equal(want.Labels, have.Labels)
	if sameSources || len(s.Cache.MissingSources(&before)) > 0 {
		// If an injected toleration has lost its source, that is not this author's doing.
		decision.Template = policy.KeepInjected(decision.Template, &before)
	}
	a := s.answerWith(request, &decision, &requested.podTemplate, "")
	a.warnings = slices.Concat(a.warnings, s.gateCautions(&subject, &decision),
		s.Cache.Policies().GuardWarnings(subject, &decision.Template))

	result, unchanged := decision.Template, isUpdate && equality.Semantic.DeepEqual(want, have)
	switch {
	case unchanged,
		// A Job's template is immutable but for a few fields.
		isUpdate && request.Kind.Kind == cluster.KindJob && equality.Semantic.DeepEqual(want.Spec.Tolerations, have.Spec.Tolerations):
		result = tolerationpatch.To(&before).Apply(sent)
	case len(a.patch) == 0 || wildcard.HasPattern(sent.Tolerations):
	case isUpdate && !s.evictsWithout(subject, &result, stored) && s.isRollback(ctx, request, meta.UID, &requested.whole):
		// With today's keys it would no longer match the pods that it is meant to keep.
		result = sent
	}
	if subject.Role == cluster.Daemon && unchanged {
		result = policy.KeepConfinement(result, &before)
	} else if subject.Role == cluster.Daemon {
		// A rollback is confined too, even to a template that is older than the policy.
		var warnings []string
		subject.Template = result
		result, warnings = s.confine(ctx, request, subject, &before)
		a.warnings = append(a.warnings, warnings...)
	}
	undone := isUpdate && equality.Semantic.DeepEqual(result.Tolerations, before.Tolerations) && len(requested.patchTo("", &result)) > 0
	if undone && !ptr.Deref(request.DryRun, false) {
		if refusal, err := s.rewrites.check(request, time.Now()); refusal.refusal != nil || err != nil {
			return refusal, sent, err
		}
	}
	return a, result, nil
}

func isGenerated(kind, ownerKind string) bool {
	return (kind == cluster.KindReplicaSet && ownerKind == cluster.KindDeployment) ||
		(kind == cluster.KindJob && ownerKind == cluster.KindCronJob)
}
