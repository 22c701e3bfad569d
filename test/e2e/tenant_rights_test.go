package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/test/sandbox"
)

func TestTenantSecretsAreClosedToTheController(t *testing.T) {
	api, own, ctx := clientOfAccount(t, sandbox.Namespace, "tollgate-controller"), servingSecret(), t.Context()
	must(t, api.Get(ctx, client.ObjectKeyFromObject(own), &corev1.Secret{}))

	secret := func(namespace, name string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	}
	namesake, neighbour := create(t, secret(newNamespace(t), own.Name)), create(t, secret(sandbox.Namespace, uniqueName("other")))
	_, watching := api.Watch(ctx, &corev1.SecretList{}, client.InNamespace(sandbox.Namespace))
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "default"}}
	for what, err := range map[string]error{
		"reading a namesake in another namespace": api.Get(ctx, client.ObjectKeyFromObject(namesake), &corev1.Secret{}),
		"reading another in its own":              api.Get(ctx, client.ObjectKeyFromObject(neighbour), &corev1.Secret{}),
		"reading through an empty patch":          api.Patch(ctx, neighbour, client.MergeFrom(neighbour)),
		"listing its namespace":                   api.List(ctx, &corev1.SecretList{}, client.InNamespace(sandbox.Namespace)),
		"listing namesakes":                       api.List(ctx, &corev1.SecretList{}, client.MatchingFields{"metadata.name": own.Name}),
		"watching its namespace":                  watching,
		"creating another":                        api.Create(ctx, secret(sandbox.Namespace, "new"), client.DryRunAll),
		"asking for a token":                      api.SubResource("token").Create(ctx, account, &authenticationv1.TokenRequest{}),
		"creating a pod, which could mount one":   api.Create(ctx, newPod(namesake.Namespace, "reader")),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("%s: got %v, want a refusal", what, err)
		}
	}
}

func TestTenantSecurityPageNamesEveryRight(t *testing.T) {
	page, err := os.ReadFile(env.checkout.Path("docs/concepts/security.md"))
	must(t, err)
	documented := map[string]bool{}
	for line := range strings.Lines(string(page)) {
		// | `resource`, `resource` | verb, verb | reason |
		if cells := strings.Split(line, "|"); len(cells) == 5 {
			for i, resource := range strings.Split(cells[1], "`") {
				for verb := range strings.SplitSeq(cells[2], ",") {
					documented[strings.TrimSpace(verb)+" "+resource] = documented[strings.TrimSpace(verb)+" "+resource] || i%2 == 1
				}
			}
		}
	}
	everywhere := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "tollgate-controller"}}
	atHome := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "tollgate-controller"}}
	toMove := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "tollgate-relocation"}}
	must(t, refresh(everywhere))
	must(t, refresh(toMove))
	must(t, refresh(atHome))
	for _, rule := range slices.Concat(everywhere.Rules, toMove.Rules, atHome.Rules) {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				if !documented[verb+" "+resource] {
					t.Errorf("docs/concepts/security.md gives no reason for the right to %s %s", verb, resource)
				}
			}
		}
	}
}
