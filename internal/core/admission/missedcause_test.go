package admission_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/admission"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/coretest"
	"tollgate.dev/tollgate/internal/core/policy"
)

// The pod is created on day 5.
func day(n int) string { return fmt.Sprintf(`"2030-01-%02dT00:00:00Z"`, n) }

func createdOn(n int, spec string) *v1alpha1.PlacementPolicy {
	return coretest.Policy("p", "metadata: {generation: 1, creationTimestamp: "+day(n)+"}, spec: "+spec)
}

func editedOn(n int, spec string) *v1alpha1.PlacementPolicy {
	return coretest.Policy("p", "metadata: {generation: 2, creationTimestamp: "+day(1)+"}, spec: "+spec+
		", status: {inForceSince: "+day(n)+`, conditions: [{type: Ready, status: "True", observedGeneration: 2}]}`)
}

// written is a namespace's metadata with one label or annotation, which was written on day n.
func written(n int, field, key, value string) string {
	return fmt.Sprintf(`%[1]s: {%[2]q: %[3]q}, managedFields: [{time: %[4]s, fieldsV1: {"f:metadata": {"f:%[1]s": {"f:%[2]s": {}}}}}]`,
		field, key, value, day(n))
}

func TestWhyAPodLacksItsPlacement(t *testing.T) {
	const (
		spot      = "{nodeSelector: {pool: spot}}"
		ofTeam    = "{namespaceSelector: {matchLabels: {team: a}}, nodeSelector: {pool: spot}}"
		imports   = "{import: [SchedulerAnnotations]}"
		scheduler = "scheduler.alpha.kubernetes.io/node-selector"
		unless    = "{namespaceSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}, nodeSelector: {pool: spot}}"
		minute    = "{tolerations: [{key: spot, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]}"
	)
	unreported := editedOn(2, spot)
	unreported.Generation++
	older, webhook, unknown := admission.CauseOlder, admission.CauseWebhook, admission.CauseUnknown
	for name, test := range map[string]struct {
		policy                                *v1alpha1.PlacementPolicy
		namespace, applied, pool, tolerations string
		want                                  admission.Cause
	}{
		"policy created before":     {policy: createdOn(1, spot), want: webhook},
		"policy created later":      {policy: createdOn(9, spot), want: older},
		"policy of the same second": {policy: createdOn(5, spot), want: older},
		"policy edited before":      {policy: editedOn(2, spot), want: webhook},
		"policy edited later":       {policy: editedOn(9, spot), want: older},
		"edit not yet reported":     {policy: unreported, want: unknown},
		"manifest":                  {policy: coretest.Policy("p", "spec: "+spot), want: unknown},
		"dry run":                   {policy: createdOn(1, "{dryRun: true, nodeSelector: {pool: spot}}")},

		"labelled before":     {policy: createdOn(1, ofTeam), namespace: written(2, "labels", "team", "a"), want: webhook},
		"labelled later":      {policy: createdOn(1, ofTeam), namespace: written(9, "labels", "team", "a"), want: older},
		"label may have gone": {policy: createdOn(1, unless), want: webhook},
		"label without date":  {policy: createdOn(1, ofTeam), namespace: "labels: {team: a}", want: unknown},
		"another label later": {policy: createdOn(1, spot), namespace: written(9, "labels", "cost", "1"), want: webhook},
		"opted in later":      {policy: createdOn(1, spot), namespace: written(9, "labels", v1alpha1.IgnoreLabel, "false"), want: older},
		"dated by a snapshot": {
			policy: createdOn(1, ofTeam), want: older,
			namespace: "labels: {team: a}, annotations: {" + cluster.WrittenAnnotation + `: '{"labels": {"team": ` + day(9) + "}}'}",
		},
		"annotated before": {namespace: written(2, "annotations", v1alpha1.NodeSelectorAnnotation, "a=b"), want: webhook},
		"annotated later":  {namespace: written(9, "annotations", v1alpha1.NodeSelectorAnnotation, "a=b"), want: older},

		"imported before":        {policy: createdOn(1, imports), namespace: written(2, "annotations", scheduler, "a=b"), want: webhook},
		"imported later":         {policy: createdOn(9, imports), namespace: written(2, "annotations", scheduler, "a=b"), want: older},
		"import added later":     {policy: editedOn(9, imports), namespace: written(2, "annotations", scheduler, "a=b"), want: older},
		"import annotated later": {policy: createdOn(1, imports), namespace: written(9, "annotations", scheduler, "a=b"), want: older},

		"a key may be newer": {policy: createdOn(1, `{tolerations: [{key: "gpu/*", operator: Exists}]}`), want: unknown},
		"a stronger policy has gone": {
			policy: createdOn(1, "{enforce: true, nodeSelector: {pool: spot}}"), applied: "policy/gone", pool: "a", want: unknown,
		},
		"an earlier selector":      {policy: editedOn(9, spot), applied: "policy/p", pool: "old", want: older},
		"an earlier time":          {policy: editedOn(9, minute), applied: "policy/p", tolerations: "spot:NoExecute:900", want: older},
		"the present time":         {policy: editedOn(9, minute), applied: "policy/p", tolerations: "spot:NoExecute:60"},
		"its own selector":         {policy: editedOn(2, spot), applied: "policy/p", pool: "own"},
		"its own, and not changed": {policy: editedOn(9, spot), pool: "own"},
	} {
		pod := coretest.StoredPod("pod", test.tolerations, "nodeName: node")
		pod.CreationTimestamp = metav1.Date(2030, time.January, 5, 0, 0, 0, 0, time.UTC)
		pod.Annotations = map[string]string{v1alpha1.AppliedAnnotation: test.applied}
		if test.pool != "" {
			pod.Spec.NodeSelector = map[string]string{"pool": test.pool}
		}
		namespace := &corev1.Namespace{ObjectMeta: coretest.YAML[metav1.ObjectMeta]("{" + test.namespace + "}")}
		namespace.Name = coretest.Namespace
		objects := coretest.Objects{pod, namespace, coretest.Node("node", "gpu/a:NoSchedule")}
		if test.policy != nil {
			objects = append(objects, test.policy)
		}
		snapshot := objects.Snapshot()
		var got admission.Missed
		for _, got = range admission.MissedPolicies(snapshot, snapshot.Workloads(), policy.SetOf(snapshot, cluster.DefaultSettings())) {
			if strings.Contains(got.Message, "webhook") != (test.want == webhook) ||
				strings.Contains(got.Message, "lost a label") != (name == "label may have gone") {
				t.Errorf("%s: %s", name, got.Message)
			}
		}
		if got.Cause != test.want {
			t.Errorf("%s: got %q, want %q; %s", name, got.Cause, test.want, got.Message)
		}
	}
}
