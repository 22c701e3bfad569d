package pod

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/core/coretest"
)

func TestAPodIsNewlyBoundWhenItGetsANodeOrReplacesItsNamesake(t *testing.T) {
	const pending, bound = `{metadata: {uid: a}}`, `{metadata: {uid: a}, spec: {nodeName: one}}`
	for _, test := range []struct {
		old, now string
		want     bool
	}{
		{pending, bound, true},
		{bound, bound, false},
		{bound, `{metadata: {uid: b}, spec: {nodeName: one}}`, true},
		{bound, `{metadata: {uid: b}}`, false},
	} {
		old, now := cache.Compact(coretest.YAML[*corev1.Pod](test.old)), cache.Compact(coretest.YAML[*corev1.Pod](test.now))
		if isNewlyBound(old, now) != test.want {
			t.Errorf("from %s to %s: want %v", test.old, test.now, test.want)
		}
	}
}
