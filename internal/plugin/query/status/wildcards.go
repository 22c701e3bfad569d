package status

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// Wildcard is a pattern, the known keys that it matches, and who uses it.
type Wildcard struct {
	// Pattern is the wildcard as it is written.
	Pattern string `json:"pattern"`
	// Keys are the known keys that it matches.
	Keys []string `json:"keys"`
	// Users has the objects that use it.
	Users []User `json:"users"`
}

// User is an object that uses a pattern.
type User struct {
	cluster.Ref
	// Via is `tolerations`, `annotation`, or the policy that puts the wildcard into a DaemonSet.
	Via string `json:"via"`
	// Stored has the keys that a stored template holds, if that template is out of date.
	Stored []string `json:"stored,omitempty"`
	// Missing has the keys that such a template lacks.
	Missing []string `json:"missing,omitempty"`
}

const (
	viaTolerations = "tolerations"
	viaAnnotation  = "annotation"
)

// builder collects a Status.
type builder struct {
	*Status
	snapshot  *cluster.Snapshot
	catalogue *wildcard.Catalogue
	policies  *policy.Set
	gates     []*gate.Gate
	nodes     map[string]*corev1.Node
}

func (s *builder) addPolicy(p *v1alpha1.PlacementPolicy) {
	ref := cluster.Ref{Kind: "PlacementPolicy", Name: p.Name}
	state := Policy{Resource: s.stateOf(ref.Kind, &p.ObjectMeta, p.Status.Conditions, s.policies.Invalid(p.Name)), DryRun: p.Spec.DryRun}
	if state.Ready {
		// Otherwise they may be those of an earlier spec.
		state.MatchedPods, state.OutdatedPods = p.Status.MatchedPods, p.Status.OutdatedPods
	}
	s.Policies = append(s.Policies, state)
	if p.Spec.DryRun {
		return
	}
	s.depends(ref)
	if s.policies.Invalid(p.Name) == nil {
		s.addPatterns(User{Ref: ref, Via: viaTolerations}, p.Spec.Tolerations)
	}
}

func (s *builder) addAnnotations(ref cluster.Ref, annotations map[string]string) {
	if annotations[v1alpha1.TolerationsAnnotation] != "" || annotations[v1alpha1.NodeSelectorAnnotation] != "" {
		s.depends(ref)
		s.addPatterns(User{Ref: ref, Via: viaAnnotation}, policy.AnnotatedTolerations(annotations, s.policies.Settings().Rules))
	}
}

func (s *builder) addWorkload(w *cluster.Workload) {
	own := policy.Authored(w.Template).Tolerations
	if wildcard.HasPattern(own) || policy.IsManaged(&w.Template) {
		s.depends(w.Ref)
	}
	s.addPatterns(User{Ref: w.Ref, Via: viaTolerations}, own)
	s.addAnnotations(w.Ref, w.Template.Annotations)

	preview := s.policies.Preview(s.snapshot, w)
	s.addMisplaced(w, &preview)
	cautions := gate.Cautions(s.gates, w.Ref, &w.Template, &preview.Template, preview.Expansions, s.policies.Settings().Rules)
	// A DaemonSet that runs early does not defeat a gate.
	for _, caution := range cautions {
		if w.Role() == cluster.Ordinary && !slices.Contains(s.Warnings, caution) {
			s.Warnings = append(s.Warnings, caution)
		}
	}
	for _, overflow := range preview.Overflow() {
		s.Problems = append(s.Problems, w.String()+": "+overflow)
	}
	for _, x := range preview.Workload.Expansions {
		user := User{Ref: w.Ref, Via: x.Source.String()}
		switch x.Source.Kind {
		case policy.FromPodSpec:
			user.Via = viaTolerations
		case policy.FromPodAnnotation:
			user.Via = viaAnnotation
		}
		entry := s.use(x.Pattern, user)
		// A manifest that is yet to be applied is not behind.
		if policy.IsManaged(&w.Template) {
			stored, wanted := keysIn(w.Template.Tolerations, x.Keys), keysIn(preview.Workload.Template.Tolerations, x.Keys)
			if missing := slices.DeleteFunc(wanted, func(key string) bool { return slices.Contains(stored, key) }); len(missing) > 0 {
				entry.Stored, entry.Missing = stored, missing
			}
		}
	}
}

// keysIn returns those of the keys that the tolerations name.
func keysIn(tolerations []corev1.Toleration, keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return !slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool { return t.Key == key })
	})
}

func (s *builder) addPatterns(user User, tolerations []corev1.Toleration) {
	expander, omitted := wildcard.Expander{Known: s.catalogue}, 0
	for _, t := range tolerations {
		if taint.IsPattern(t.Key) {
			s.use(t.Key, user)
			omitted += expander.Expand(t.Key).Omitted
		}
	}
	// A workload's overflow depends on all of its sources, and is found by its preview.
	if omitted > 0 && user.Namespace == "" {
		s.Problems = append(s.Problems,
			fmt.Sprintf("%s: %d keys that its wildcards match are left out, since a pod may get at most %d; narrow the patterns",
				user.Ref, omitted, wildcard.MaxKeys))
	}
}

// use returns the user's entry under the pattern, adding both as needed.
func (s *builder) use(pattern string, user User) *User {
	i, found := slices.BinarySearchFunc(s.Wildcards, pattern, func(w Wildcard, pattern string) int {
		return cmp.Compare(w.Pattern, pattern)
	})
	if !found {
		s.Wildcards = slices.Insert(s.Wildcards, i, Wildcard{Pattern: pattern, Keys: s.catalogue.Match(pattern)})
		s.Warnings = append(s.Warnings, wildcard.Cautions(pattern)...)
	}
	w := &s.Wildcards[i]
	j := slices.IndexFunc(w.Users, func(u User) bool { return u.Ref == user.Ref && u.Via == user.Via })
	if j < 0 {
		j, w.Users = len(w.Users), append(w.Users, user)
	}
	return &w.Users[j]
}

func (s *builder) depends(ref cluster.Ref) {
	if n := len(s.Dependents); n == 0 || s.Dependents[n-1] != ref {
		s.Dependents = append(s.Dependents, ref)
	}
}
