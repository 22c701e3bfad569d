package e2e

import (
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/test/sandbox"
)

func generatedForPolicy(name string) (*admissionv1.ValidatingAdmissionPolicy, *admissionv1.ValidatingAdmissionPolicyBinding) {
	forPods, _ := policy.AdmissionPolicyNames(name)
	meta := metav1.ObjectMeta{Name: forPods}
	return &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta}, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta}
}

func requiredAffinity(terms ...corev1.NodeSelectorTerm) *corev1.NodeAffinity {
	return &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms}}
}

func withRequiredTerms(terms ...corev1.NodeSelectorTerm) podOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: requiredAffinity(terms...)}
	}
}

func labelExists(key string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpExists}}}
}

func wantForbidden(t testing.TB, what string, err error, message string) {
	t.Helper()
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), message) {
		t.Errorf("%s: got %.600v, want a refusal that says %q", what, err, message)
	}
}

func TestFailClosedHoldsATenantWhileTollgateIsDown(t *testing.T) {
	tenant, other := newTenant(t), newNamespace(t)
	pool := map[string]string{"pool": tenant.namespace}
	node := newNode(uniqueName("inside"), withNodeLabel("pool", tenant.namespace))
	addNodes(t, node)
	gated := func(pod *corev1.PodTemplateSpec) {
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/wait"}}
	}
	held := withLabel("held", tenant.namespace)
	elder := create(t, newPod(tenant.namespace, "elder", held, gated))
	oldAgent := create(t, newDaemonSet(tenant.namespace, "old-agent", held, withNodeSelector(map[string]string{"pool": "none"})))
	pinned := create(t, newDaemonSet(tenant.namespace, "pinned", held, onNode(node.Name)))
	unmatched := create(t, newDaemonSet(tenant.namespace, "unmatched"))
	// The longest name that a policy can have.
	name := tenant.namespace + strings.Repeat("x", 253-len(tenant.namespace))
	hasOS := labelExists(corev1.LabelOSStable)
	spec := v1alpha1.PlacementPolicySpec{
		NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{other}},
		}},
		PodSelector:  &metav1.LabelSelector{MatchLabels: map[string]string{"held": tenant.namespace}},
		NodeSelector: pool, NodeAffinity: requiredAffinity(hasOS),
		Enforce: true, FailClosed: true, IncludeSystemNamespaces: true, ConfineDaemonSets: true,
	}
	stored := applyPolicy(t, name, spec)
	rule, binding := generatedForPolicy(name)
	must(t, refresh(binding))
	waitFact(t, rule, "type checking", &admissionv1.TypeChecking{}, func() *admissionv1.TypeChecking { return rule.Status.TypeChecking })
	if !metav1.IsControlledBy(rule, stored) || !metav1.IsControlledBy(binding, stored) {
		t.Errorf("the owners are %v and %v", rule.OwnerReferences, binding.OwnerReferences)
	}
	waitAdmissionPolicies(t)

	try := func(api client.Client, namespace string, options ...podOption) error {
		return api.Create(t.Context(), newPod(namespace, "tried", options...), client.DryRunAll)
	}
	named := newPod(tenant.namespace, "named", held, onNode(node.Name))
	must(t, tenant.Create(t.Context(), named))
	if named.Spec.NodeSelector["pool"] != tenant.namespace {
		t.Errorf("a pod that names its node has the selector %v", named.Spec.NodeSelector)
	}
	agent := newDaemonSet(tenant.namespace, "agent", held)
	must(t, tenant.Create(t.Context(), agent))
	hollow := newPod(tenant.namespace, "hollow", held, gated, withRequiredTerms(corev1.NodeSelectorTerm{}))
	must(t, tenant.Create(t.Context(), hollow))
	fill := func(pod *corev1.Pod, term corev1.NodeSelectorTerm) error {
		filled := pod.DeepCopy()
		filled.Spec.Affinity = &corev1.Affinity{NodeAffinity: requiredAffinity(term)}
		return tenant.Patch(t.Context(), filled, client.MergeFrom(pod), client.DryRunAll)
	}

	killController(t)
	web := newDeployment(tenant.namespace, "web", 1, held)
	must(t, tenant.Create(t.Context(), web))
	lacksSelector := "PlacementPolicy " + name + " requires the node selector pool=" + tenant.namespace + ", which this pod lacks. " +
		"Tollgate adds it, but did not answer, or a policy has just changed. Try again"
	for what, option := range map[string]podOption{
		"a plain pod":          held,
		"another value":        withNodeSelector(map[string]string{"pool": "other"}),
		"the ignore label":     withLabel(v1alpha1.IgnoreLabel, "true"),
		"a forged owner":       claimingOwner(elder),
		"a named node":         onNode(node.Name),
		"a forged annotation":  withAnnotation(v1alpha1.AppliedAnnotation, "policy/"+name),
		"a forged mirror pod":  func(pod *corev1.PodTemplateSpec) { asMirrorOn(node.Name, pod) },
		"only the right terms": withRequiredTerms(hasOS),
	} {
		wantForbidden(t, what, try(tenant, tenant.namespace, held, option), lacksSelector)
	}
	wantForbidden(t, "a second term", try(tenant, tenant.namespace, held, withNodeSelector(pool), withRequiredTerms(hasOS, labelExists("x"))),
		"requires its node affinity, which this pod lacks")
	edit := func(ds *appsv1.DaemonSet, option podOption) error {
		edited := ds.DeepCopy()
		option(&edited.Spec.Template)
		return tenant.Patch(t.Context(), edited, client.MergeFrom(ds), client.DryRunAll)
	}
	const unconfined = "which this DaemonSet lacks"
	wantForbidden(t, "a new DaemonSet", tenant.Create(t.Context(), newDaemonSet(tenant.namespace, "new-agent", held)), unconfined)
	wantForbidden(t, "a DaemonSet that drops the selector", edit(agent, withNodeSelector(nil)), unconfined)
	wantForbidden(t, "a DaemonSet that drops its nodeName", edit(pinned, onNode("")), unconfined)
	wantForbidden(t, "a DaemonSet that comes to match", edit(unmatched, held), unconfined)
	// Updates of pods are not judged, since Kubernetes refuses the one that could widen a pod's choice of nodes.
	if err := fill(hollow, labelExists("x")); !apierrors.IsInvalid(err) {
		t.Errorf("filling an empty term: got %v, want it to be invalid", err)
	}

	daemonSets, _ := clientAs(t, cluster.DaemonSetControllers()[0])
	kubelet, _ := clientAs(t, cluster.KubeletPrefix+node.Name, cluster.KubeletGroup)
	mirror := newPod(tenant.namespace, "mirror", held, func(pod *corev1.PodTemplateSpec) {
		asMirrorOn(node.Name, pod)
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
	})
	for what, err := range map[string]error{
		"a pod that states it all":  try(tenant, tenant.namespace, held, withNodeSelector(pool), withRequiredTerms(hasOS)),
		"a pod with other labels":   try(tenant, tenant.namespace),
		"another namespace":         try(env.client, other, held),
		"a system pod":              try(env.client, metav1.NamespaceSystem, held),
		"Tollgate's own pod":        try(env.client, sandbox.Namespace, held, restricted),
		"a DaemonSet's pod":         daemonSets.Create(t.Context(), ownedByDaemonSet(newPod(tenant.namespace, "agent", held)), client.DryRunAll),
		"an older DaemonSet's edit": edit(oldAgent, withAnnotation("edited", "yes")),
		"a confined one's label":    edit(agent, withLabel("version", "2")),
		"a mirror pod":              kubelet.Create(t.Context(), mirror, client.DryRunAll),
		"an update of an older pod": fill(elder, labelExists("x")),
	} {
		if err != nil {
			t.Errorf("%s is refused: %v", what, err)
		}
	}
	waitFact(t, web, "the refusal in the conditions", true, func() bool { return strings.Contains(replicaFailure(web), lacksSelector) })

	restartController(t, "--guards=false", "--fail-closed")
	waitPods(t, tenant.namespace, "web", 1, func(pod *corev1.Pod) error {
		if pod.Spec.NodeName != node.Name {
			return fmt.Errorf("it is on %q", pod.Spec.NodeName)
		}
		return nil
	})
	remove(t, rule)
	eventually(t, "the admission policy to be made again", func() error { return refresh(rule) })

	spec.FailClosed = false
	applyPolicy(t, name, spec)
	if errs := []error{refresh(rule), refresh(binding)}; !apierrors.IsNotFound(errs[0]) || !apierrors.IsNotFound(errs[1]) {
		t.Errorf("the policy is Ready without failClosed, and reading its objects gives %v", errs)
	}
}

func asMirrorOn(node string, pod *corev1.PodTemplateSpec) {
	withAnnotation(corev1.MirrorPodAnnotationKey, "hash")(pod)
	pod.Spec.NodeName = node
}

// restricted meets the pod security standard of that name.
func restricted(pod *corev1.PodTemplateSpec) {
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

func replicaFailure(d *appsv1.Deployment) string {
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure {
			return c.Message
		}
	}
	return ""
}
