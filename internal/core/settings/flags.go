// Package settings gives the plugin and the controller the same flags for the same facts about a cluster.
package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// AddFlags binds flags to the settings, whose current values are the defaults.
func AddFlags(flags *pflag.FlagSet, s *cluster.Settings) {
	flags.BoolVar(&s.ComparisonOperators, "comparison-operators", s.ComparisonOperators,
		"The cluster accepts Gt and Lt in tolerations (feature gate TaintTolerationComparisonOperators).")
	flags.BoolVar(&s.PodTolerationRestriction, "pod-toleration-restriction", s.PodTolerationRestriction,
		"The API server runs the admission plugin PodTolerationRestriction, as on AKS.")
	flags.StringVar(&s.OpenFaaSNamespace, "openfaas-namespace", s.OpenFaaSNamespace, "Where OpenFaaS keeps its Profiles.")
	flags.Int64Var(&s.NotReadySeconds, "default-not-ready-toleration-seconds", s.NotReadySeconds,
		"The `seconds` for which pods tolerate the not-ready taint by default. Set it as on your API server.")
	flags.Int64Var(&s.UnreachableSeconds, "default-unreachable-toleration-seconds", s.UnreachableSeconds,
		"The `seconds` for which pods tolerate the unreachable taint by default. Set it as on your API server.")
}

// AddPreviewFlags binds what only the plugin must be told. The controller sees the result in each pod.
func AddPreviewFlags(flags *pflag.FlagSet, s *cluster.Settings) {
	flags.BoolVar(&s.ExtendedResourceToleration, "extended-resource-toleration", s.ExtendedResourceToleration,
		"Pods tolerate the taints named after the extended resources that they request, as on most managed clusters.")
	flags.BoolVar(&s.NoNodeWebhooks, "no-node-webhooks", s.NoNodeWebhooks,
		"Tollgate is installed with nodeWebhooks.enabled=false. what-if finds that out from a live cluster.")
	flags.Func("admission-plugins", "Optional admission plugins that the API server runs, as comma-separated `names`: "+
		strings.Join(slices.Sorted(maps.Keys(plugins(s))), ", ")+".",
		func(text string) error { return enable(s, strings.Split(text, ",")) })
}

// Providers lists the managed clouds that are known.
func Providers() []string { return slices.Sorted(maps.Keys(providers)) }

// AssumeProvider turns on the admission plugins of one of Providers.
func AssumeProvider(s *cluster.Settings, name string) error {
	s.Provider = name
	return enable(s, providers[name])
}

// providers holds the optional admission plugins that bear on placement and that each cloud always runs.
var providers = map[string][]string{
	"aks": {"ExtendedResourceToleration", "PodNodeSelector", "PodTolerationRestriction"},
	"eks": {"ExtendedResourceToleration"},
	"gke": {"ExtendedResourceToleration"},
}

func plugins(s *cluster.Settings) map[string]*bool {
	return map[string]*bool{
		"ExtendedResourceToleration": &s.ExtendedResourceToleration,
		"PodNodeSelector":            &s.PodNodeSelector,
		"PodTolerationRestriction":   &s.PodTolerationRestriction,
	}
}

func enable(s *cluster.Settings, names []string) error {
	switches := plugins(s)
	for _, name := range names {
		on, found := switches[strings.TrimSpace(name)]
		if !found {
			return fmt.Errorf("%q is not among the plugins that change a pod's placement: %s",
				name, strings.Join(slices.Sorted(maps.Keys(switches)), ", "))
		}
		*on = true
	}
	return nil
}

// AddKnownKeyFlag binds --known-key, which declares taint keys that no node has yet.
func AddKnownKeyFlag(flags *pflag.FlagSet, known *[]corev1.Taint) {
	flags.Func("known-key", "A taint `key`[:Effect] that wildcards match although no node has it. Repeatable, or comma-separated.",
		func(text string) error {
			for entry := range strings.SplitSeq(text, ",") {
				t, err := wildcard.ParseKnownKey(entry)
				if err != nil {
					return err
				}
				*known = append(*known, t)
			}
			return nil
		})
}
