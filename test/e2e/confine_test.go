package e2e

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
)

const confinedManifest = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: NAME}
spec:
  selector: {matchLabels: {app: NAME}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 100%}}
  template:
    metadata: {labels: {app: NAME, tollgate.dev/ignore: "true"}}
    spec:
      terminationGracePeriodSeconds: 0
      nodeSelector: {kubernetes.io/os: linux}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]
      containers: [{name: main, image: IMAGE}]
`

const inZoneAOrB = `nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
	{matchExpressions: [{key: zone, operator: In, values: [a]}]}, {matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}`

func TestConfineHoldsATenantsDaemonSets(t *testing.T) {
	tenant := newTenant(t)
	namespace, user := tenant.namespace, "system:serviceaccount:"+tenant.namespace+":default"
	in := func(name, pool, zone string) *corev1.Node {
		return newNode(name, withNodeLabel("pool", pool), withNodeLabel("zone", zone))
	}
	addNodes(t, in("inside", "ours", "a"), in("other-pool", "theirs", "a"), in("other-zone", "ours", "c"))
	asTenant := func(stdin string, args ...string) (warnings string) {
		t.Helper()
		o := kubectl(t, stdin, append(args, "-n", namespace, "--as", user)...)
		o.wantCode(t, 0)
		return o.stderr
	}
	manifest := func(name, image string) string {
		return strings.NewReplacer("NAME", name, "IMAGE", image).Replace(confinedManifest)
	}
	// Each DaemonSet is named after the way in which it is applied.
	helm, err := env.checkout.Obtain(t.Context(), "helm", os.Stderr)
	must(t, err)
	ways := map[string]func(manifest string) (warnings string){
		"client": func(manifest string) string { return asTenant(manifest, "apply", "-f", "-") },
		"server": func(manifest string) string { return asTenant(manifest, "apply", "--server-side", "-f", "-") },
		"helm": func(manifest string) string {
			o := helmUpgrade(t, helm, namespace, manifest, "--server-side=false", "--kube-as-user", user)
			o.wantCode(t, 0)
			return o.stderr
		},
	}
	daemonSets := map[string]*appsv1.DaemonSet{}
	for name, apply := range ways {
		apply(manifest(name, firstImage))
		daemonSets[name] = newDaemonSet(namespace, name)
	}
	wantOn := func(ds *appsv1.DaemonSet, nodes ...string) {
		t.Helper()
		waitRolledOut(t, ds, int32(len(nodes)))
		waitPods(t, namespace, ds.Name, len(nodes), runningOn(nodes...))
	}
	wantUnchanged := func(ds *appsv1.DaemonSet, write func()) {
		t.Helper()
		must(t, refresh(ds))
		before := ds.DeepCopy()
		write()
		if must(t, refresh(ds)); ds.Generation != before.Generation {
			t.Errorf("%s has changed (-before +after):\n%s", ds.Name, cmp.Diff(before.Spec, ds.Spec))
		}
	}
	unchangedBy := func(ds *appsv1.DaemonSet, stdin string, args ...string) {
		t.Helper()
		wantUnchanged(ds, func() { asTenant(stdin, args...) })
	}
	reapply := func(image string) {
		t.Helper()
		for name, apply := range ways {
			wantUnchanged(daemonSets[name], func() { apply(manifest(name, image)) })
		}
	}
	ds := daemonSets["client"]
	for _, ds := range daemonSets {
		wantOn(ds, "inside", "other-pool", "other-zone")
	}
	elders := podUIDs(t, client.InNamespace(namespace))

	// The toleration makes Tollgate update the templates in place.
	const confining = `enforce: true, confineDaemonSets: true, daemonSets: true, tolerations: [{key: spot, operator: Exists}], `
	policyFor(t, namespace, "confining", `{`+confining+`nodeSelector: {pool: ours}, `+inZoneAOrB+`}`)
	for _, ds := range daemonSets {
		waitTemplate(t, ds.DeepCopy(), "spot", true)
	}
	reapply(firstImage)
	unchangedBy(ds, "", "label", "daemonset/client", "seen=true")
	if status := tollgate(t, "", "status", "-n", namespace, "-o", "json").wantCode(t, 1); !strings.Contains(status, "2 pods run outside") {
		t.Errorf("status does not name the pods outside:\n%s", status)
	}
	preview := tollgate(t, manifest("client", secondImage), "what-if", "apply", "-", "-n", namespace).wantCode(t, 1)
	if !strings.HasPrefix(preview, "Harm: 2 pods evicted") {
		t.Errorf("what-if says:\n%s", preview)
	}
	wantSurvivors(t, namespace, elders)

	for name, apply := range ways {
		warnings := apply(manifest(name, secondImage))
		wantWarning(t, []string{warnings}, "confined to the nodes of enforced policy confining, which deletes 2 of its pods now")
	}
	for _, ds := range daemonSets {
		wantOn(ds, "inside")
	}
	reapply(secondImage)
	unchangedBy(daemonSets["server"], manifest("server", secondImage), "replace", "-f", "-")
	unchangedBy(ds, "", "patch", "daemonset/client", "--type=merge", "-p",
		`{"spec":{"template":{"metadata":{"annotations":{"tollgate.dev/confined":null}},"spec":{"nodeSelector":{"pool":null},
		"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":
		[{"matchExpressions":[{"key":"zone","operator":"Exists"}]}]}}}}}}}`)

	confined := ds.Spec.Template.Spec.DeepCopy()
	for _, args := range [][]string{
		{"rollout", "undo", "daemonset/client"},
		{"patch", "daemonset/client", "-p", `{"spec":{"template":{"spec":{"nodeSelector":{"pool":"theirs"}}}}}`},
		{"rollout", "restart", "daemonset/client"},
	} {
		asTenant("", args...)
		must(t, refresh(ds))
		now := &ds.Spec.Template.Spec
		if diff := cmp.Diff(confined.Affinity, now.Affinity); diff != "" || !maps.Equal(confined.NodeSelector, now.NodeSelector) {
			t.Errorf("after kubectl %v the selector is %v, and the affinity (-want +got):\n%s", args, now.NodeSelector, diff)
		}
	}

	forged := newDaemonSet(namespace, "forged", withNodeSelector(map[string]string{"pool": "ours"}),
		withAnnotation(v1alpha1.ConfinedAnnotation, `{"policies":["confining"],"nodeSelector":{"pool":"ours"},"ownSelector":{"pool":"theirs"}}`))
	must(t, tenant.Create(t.Context(), forged, client.DryRunAll))
	if spec := forged.Spec.Template.Spec; spec.NodeSelector["pool"] != "ours" || spec.Affinity == nil {
		t.Errorf("with a forged record, the template has %v and %v", spec.NodeSelector, spec.Affinity)
	}
	oversized := newDaemonSet(namespace, "oversized", withTolerations(slices.Repeat([]corev1.Toleration{{Key: "a"}}, 5000)...))
	if err := tenant.Create(t.Context(), oversized, client.DryRunAll); !strings.Contains(fmt.Sprint(err), "cannot be checked against") {
		t.Errorf("a DaemonSet that is too large to check: %v", err)
	}

	// Neither a changed nor a deleted policy moves a pod, and neither leaves anything behind.
	ds = daemonSets["server"]
	policyFor(t, namespace, "confining", `{`+confining+`nodeSelector: {zone: c}}`)
	unchangedBy(ds, manifest("server", secondImage), "apply", "--server-side", "--force-conflicts", "-f", "-")
	asTenant("", "rollout", "restart", "daemonset/server")
	wantOn(ds, "other-zone")
	removePolicy(t, "confining")
	wantWarning(t, []string{asTenant("", "set", "image", "daemonset/server", "main="+firstImage)}, "they are taken out")
	wantOn(ds, "inside", "other-pool", "other-zone")
	if metav1.HasAnnotation(ds.Spec.Template.ObjectMeta, v1alpha1.ConfinedAnnotation) {
		t.Errorf("the record is left: %v", ds.Spec.Template.Annotations)
	}
}
