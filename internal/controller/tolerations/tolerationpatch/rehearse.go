package tolerationpatch

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/internal/core/taint"
)

// SideEffectError means that a patch was not made, because the cluster's other admission steps would have
// changed more. Any update of a pod runs every mutating webhook again, also those that are newer than the
// pod, and a changed image restarts its container.
type SideEffectError struct{ Changes []string }

func (e *SideEffectError) Error() string {
	return fmt.Sprintf("another admission step would also change its %s; evict the pod, or have that step skip updates",
		strings.Join(e.Changes, ", "))
}

// Rehearse tries a patch to some annotations of a pod as a dry run, and fails if anything else would
// change. The patch must carry the pod's resource version.
func Rehearse(
	ctx context.Context, c client.Writer, live client.Reader, key client.ObjectKey, patch client.Patch, annotations ...string,
) error {
	var stored corev1.Pod
	if err := live.Get(ctx, key, &stored); err != nil {
		return err
	}
	rehearsed := identity(&stored)
	if err := c.Patch(ctx, rehearsed, patch, client.DryRunAll); err != nil {
		return err
	}
	return sideEffects(&stored, rehearsed, nil, annotations)
}

// RehearseMetadata is Rehearse for a strategic merge patch to a pod's labels, annotations and owners. The pod is a stored one, whole.
func RehearseMetadata(ctx context.Context, c client.Writer, stored *corev1.Pod, patch []byte, ignored ...string) error {
	before, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	after, err := strategicpatch.StrategicMergePatch(before, patch, stored)
	if err != nil {
		return err
	}
	want, rehearsed := &corev1.Pod{}, identity(stored)
	if err := json.Unmarshal(after, want); err != nil {
		return err
	}
	if err := c.Patch(ctx, rehearsed, client.RawPatch(types.StrategicMergePatchType, patch), client.DryRunAll); err != nil {
		return err
	}
	return sideEffects(want, rehearsed, nil, ignored)
}

// sideEffects compares a pod with the result of a dry run, apart from what the patch asked for.
func sideEffects(before, after *corev1.Pod, tolerations []corev1.Toleration, annotations []string) error {
	var changes []string
	note := func(what string, changed bool) {
		if changed {
			changes = append(changes, what)
		}
	}
	differ := func(a, b any) bool { return !equality.Semantic.DeepEqual(a, b) }

	asked := slices.Concat(before.Spec.Tolerations, tolerations)
	note("tolerations", slices.ContainsFunc(after.Spec.Tolerations, func(t corev1.Toleration) bool {
		return !slices.ContainsFunc(asked, func(other corev1.Toleration) bool { return taint.Equal(&t, &other) })
	}))
	rest := after.Spec
	note("containers", differ(before.Spec.Containers, rest.Containers) || differ(before.Spec.InitContainers, rest.InitContainers))
	rest.Tolerations, rest.Containers, rest.InitContainers = before.Spec.Tolerations, before.Spec.Containers, before.Spec.InitContainers
	note("spec", differ(before.Spec, rest))
	note("labels", differ(before.Labels, after.Labels))
	for _, key := range slices.Sorted(maps.Keys(labels.Merge(before.Annotations, after.Annotations))) {
		old, had := before.Annotations[key]
		now, has := after.Annotations[key]
		note("annotation "+key+" (see --ignore-annotation)", (had != has || old != now) && !slices.Contains(annotations, key))
	}
	note("owners", differ(before.OwnerReferences, after.OwnerReferences))
	note("finalizers", differ(before.Finalizers, after.Finalizers))
	if changes == nil {
		return nil
	}
	return &SideEffectError{changes}
}
