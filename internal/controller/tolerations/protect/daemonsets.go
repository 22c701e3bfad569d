package protect

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/internal/controller/tolerations/daemonset"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/internal/core/workload"
)

// protectDaemonSet updates a template that should withstand the taints and does not. The DaemonSet controller
// judges by that, and would delete the pod whatever the pod itself tolerates.
func (p *Protector) protectDaemonSet(ctx context.Context, key client.ObjectKey, taints []corev1.Taint) (bool, error) {
	plan := func(ctx context.Context, ds *appsv1.DaemonSet) (*cluster.Template, error) {
		namespace, err := p.Cache.Namespace(ctx, ds.Namespace)
		if err != nil {
			return nil, err
		}
		policies := p.Cache.Policies()
		subject := policy.Subject{Namespace: namespace, Template: daemonset.Template(ds), Role: cluster.Daemon, DaemonSet: ds.Name}
		if !policies.TemplateLacks(subject, taints) {
			return nil, nil
		}
		want := policies.TemplateAgainst(subject, taints)
		if losesEvicting(subject.Template.Tolerations, want.Tolerations) {
			return nil, errors.New("its template has no room for more keys; narrow its wildcards")
		}
		return &want, nil
	}
	// Most DaemonSets have nothing to do with Tollgate, or have the key already, and must not be waited for.
	var cached appsv1.DaemonSet
	if p.Client.Get(ctx, key, &cached, client.UnsafeDisableDeepCopy) == nil {
		settled := cached.Status.ObservedGeneration >= cached.Generation
		if want, err := plan(ctx, &cached); want == nil && (settled || !policy.IsManaged(new(daemonset.Template(&cached)))) {
			return false, err
		}
	}
	updated, err := p.DaemonSets.Update(ctx, key, plan)
	if updated {
		p.noteProgress()
	}
	p.Metrics.CountDaemonSetUpdate(updated, err)
	return updated, err
}

// losesEvicting reports whether a change drops a toleration that pods may be running under.
func losesEvicting(from, to []corev1.Toleration) bool {
	return slices.ContainsFunc(from, func(old corev1.Toleration) bool {
		return wildcard.MayEvict(old.Effect) && !wildcard.IsMarker(old) && !taint.AnyCovers(to, &old)
	})
}

// LosingPods names the DaemonSets whose template lacks one of the taints, although their pod on the node tolerates it
// or a policy or annotation covers it. Their controller will delete that pod, and only daemonSets: true permits
// changing the template.
func (p *Protector) LosingPods(ctx context.Context, node string, taints []corev1.Taint) []string {
	// This serves a warning, so what cannot be read is passed over.
	policies := p.Cache.Policies()
	rules := policies.Settings().Rules
	var losing []string
	for _, pod := range p.Cache.DaemonPods(node) {
		namespace, err := p.Cache.Namespace(ctx, pod.Namespace)
		if err != nil {
			continue
		}
		subject := policy.Subject{Namespace: namespace, Template: *pod.Template, Role: cluster.Daemon, DaemonSet: pod.Owner.Name}
		intended := slices.Concat(pod.Template.Tolerations, policies.LeftOutFor(subject, taints))
		lacks := func(reader client.Reader) bool {
			var ds appsv1.DaemonSet
			err := reader.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: pod.Owner.Name}, &ds)
			return err == nil && slices.ContainsFunc(taints, func(t corev1.Taint) bool {
				return rules.First(intended, &t) >= 0 && rules.First(ds.Spec.Template.Spec.Tolerations, &t) < 0
			})
		}
		if lacks(p.Client) && lacks(p.Live) {
			losing = append(losing, pod.Owner.String())
		}
	}
	return losing
}

func daemonSetsOf(pods []corev1.Pod, node string) []client.ObjectKey {
	var keys []client.ObjectKey
	for i := range pods {
		owner := metav1.GetControllerOfNoCopy(&pods[i])
		// An owner's name can be any text, and a Get with an invalid name fails with another error than NotFound.
		if workload.ControllerKind(&pods[i]) == workload.DaemonSet && pods[i].Spec.NodeName == node &&
			len(validation.IsDNS1123Subdomain(owner.Name)) == 0 {
			if key := (client.ObjectKey{Namespace: pods[i].Namespace, Name: owner.Name}); !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
