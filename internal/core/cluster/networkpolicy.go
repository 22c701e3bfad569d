package cluster

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NetworkPolicy holds those of a policy's pod selectors that look at the label pod-template-hash. Starting a
// pod's replacement first takes that label off the pod.
type NetworkPolicy struct {
	Ref
	// Local selectors pick pods of the policy's namespace, and Remote ones may pick pods of any.
	Local, Remote []*metav1.LabelSelector
}

// NewNetworkPolicy reduces a NetworkPolicy.
func NewNetworkPolicy(object *networkingv1.NetworkPolicy) *NetworkPolicy {
	p := &NetworkPolicy{Ref: Ref{Kind: "NetworkPolicy", Namespace: object.Namespace, Name: object.Name}}
	peers := []networkingv1.NetworkPolicyPeer{{PodSelector: &object.Spec.PodSelector}}
	for _, rule := range object.Spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range object.Spec.Egress {
		peers = append(peers, rule.To...)
	}
	for _, peer := range peers {
		switch {
		case peer.PodSelector == nil || !namesHash(peer.PodSelector):
		case peer.NamespaceSelector == nil:
			p.Local = append(p.Local, peer.PodSelector)
		default:
			p.Remote = append(p.Remote, peer.PodSelector)
		}
	}
	return p
}

func namesHash(selector *metav1.LabelSelector) bool {
	_, named := selector.MatchLabels[appsv1.DefaultDeploymentUniqueLabelKey]
	return named || slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
		return r.Key == appsv1.DefaultDeploymentUniqueLabelKey
	})
}
