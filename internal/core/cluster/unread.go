package cluster

import (
	"cmp"
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/core/gap"
)

// ReaderRole is the ClusterRole that lets the plugin read all that it asks for.
const ReaderRole = "tollgate-reader"

// Only the answers about moves name these resources when they were not read.
const (
	Relocations     = "relocations"
	NetworkPolicies = "networkpolicies"
)

// Unread is a resource of which an API server did not give all that was asked for.
type Unread struct {
	// Resource is the plural, such as "pods". Object names the one object that was asked for, if it was no list.
	Resource, Object string
	// Cause is CauseForbidden, or CauseUnreadable with the error in Detail.
	Cause  gap.Cause
	Detail string
	// Within is the namespace to which the question was confined. Except is the one that could be read all the same.
	Within, Except string
	// Loss is what an answer lacks without it.
	Loss    string
	Mention Mention
	// Advisory is set if the objects are only named in answers, and change no verdict.
	Advisory bool
}

// Mention says which answers name an Unread.
type Mention int

// The mentions.
const (
	// Always puts it into Snapshot.Unseen.
	Always Mention = iota
	// WithPatterns puts it into Snapshot.KeysUnseen.
	WithPatterns
	// WhenNeeded leaves it to the answers that need the resource.
	WhenNeeded
)

// Lacks reports whether an API server withheld any of the resources in a namespace. An empty namespace means any.
func (s *Snapshot) Lacks(namespace string, resources ...string) bool {
	return len(s.UnreadOf(namespace, resources...)) > 0
}

// UnreadOf returns what makes Lacks true.
func (s *Snapshot) UnreadOf(namespace string, resources ...string) (unread []Unread) {
	for _, u := range s.Unread {
		if slices.Contains(resources, u.Resource) && (namespace == "" || u.Except != namespace) {
			unread = append(unread, u)
		}
	}
	return unread
}

// WorkloadResources names the resources of pods and of their built-in controllers.
func WorkloadResources() (resources []string) {
	for _, kind := range WorkloadKinds() {
		resources = append(resources, kind.Resource)
	}
	return resources
}

// Incomplete reports whether anything that was not seen could change where the snapshot's pods go. A right that none
// of them needs, such as that to list volumes where no pod has a claim, does not count.
func (s *Snapshot) Incomplete() bool {
	return slices.ContainsFunc(s.Unseen, func(g gap.Gap) bool { return g.Cause != gap.CauseForbidden }) ||
		slices.ContainsFunc(s.Unread, func(u Unread) bool { return u.Mention == Always && !u.Advisory && s.needs(u) })
}

func (s *Snapshot) needs(u Unread) bool {
	uses := func(*Workload) bool { return true }
	switch u.Resource {
	case "limitranges", "resourcequotas", "poddisruptionbudgets":
	case "persistentvolumeclaims", "persistentvolumes":
		uses = func(w *Workload) bool { return len(w.Template.Volumes)+len(w.ClaimTemplates) > 0 }
	case "runtimeclasses":
		uses = func(w *Workload) bool { return w.Template.RuntimeClassName != "" }
	case "profiles", "functions":
		uses = func(w *Workload) bool {
			return w.Template.Labels[FunctionLabel] != "" || w.Template.Annotations[ProfileAnnotation] != ""
		}
	case "checlusters", "devworkspaces":
		uses = func(w *Workload) bool { return w.Kind == KindDevWorkspace || w.Owner.Kind == KindDevWorkspace }
	default:
		return true
	}
	return slices.ContainsFunc(s.Workloads(), func(w *Workload) bool {
		usedByPod := func(pod *Pod) bool { return uses(&Workload{Template: *pod.Template}) }
		return w.Namespace != u.Except && (uses(w) || slices.ContainsFunc(w.Pods, usedByPod))
	})
}

// Describe words what was not read: one sentence for all that was forbidden, and one for each failure.
func Describe(unread []Unread) (gaps gap.List) {
	var forbidden []Unread
	for _, u := range unread {
		if u.Cause == gap.CauseForbidden {
			forbidden = append(forbidden, u)
		} else {
			gaps = append(gaps, gap.Unreadable("Reading %s failed (%s), so %s.", cmp.Or(u.Object, u.Resource), u.Detail, u.Loss))
		}
	}
	switch len(forbidden) {
	case 0:
	case 1:
		gaps = append(gaps, gap.Forbidden("You may not %s, so %s.", MissingRights(forbidden), forbidden[0].Loss))
	default:
		gaps = append(gaps, gap.Forbidden("You may not %s. The ClusterRole %s grants that.", MissingRights(forbidden), ReaderRole))
	}
	return gaps.Sorted()
}

// MissingRights completes "You may not", as in "list nodes, nor pods or jobs outside namespace shop".
func MissingRights(forbidden []Unread) string {
	var places, clauses, objects []string
	resources := map[string][]string{}
	for _, u := range forbidden {
		var place string
		switch {
		case u.Object != "":
			objects = append(objects, "read "+u.Object)
			continue
		case u.Except != "" && u.Resource == "namespaces" && len(forbidden) == 1:
			place = " other than " + u.Except
		case u.Except != "":
			place = " outside namespace " + u.Except
		case u.Within != "":
			place = " in namespace " + u.Within
		}
		if resources[place] == nil {
			places = append(places, place)
		}
		resources[place] = append(resources[place], u.Resource)
	}
	slices.Sort(places)
	for i, place := range places {
		names := resources[place]
		clause := names[len(names)-1] + place
		if len(names) > 1 {
			clause = strings.Join(names[:len(names)-1], ", ") + " or " + clause
		}
		if i == 0 {
			clause = "list " + clause
		}
		clauses = append(clauses, clause)
	}
	return strings.Join(append(clauses, objects...), ", nor ")
}

// AddUnread records what an API server withheld.
func (b *Builder) AddUnread(u Unread) { b.unread = append(b.unread, u) }

// setUnread leaves out what another reading has supplied, as an administrator's snapshot does for a tenant.
func (s *Snapshot) setUnread(unread []Unread) {
	byMention := map[Mention][]Unread{}
	for _, u := range unread {
		same := func(other Unread) bool { return other.Resource == u.Resource && other.Cause == u.Cause }
		if !s.Listed[u.Resource] && !slices.ContainsFunc(s.Unread, same) {
			s.Unread, byMention[u.Mention] = append(s.Unread, u), append(byMention[u.Mention], u)
		}
	}
	s.Unseen, s.KeysUnseen, s.NodesUnseen = Describe(byMention[Always]), Describe(byMention[WithPatterns]), s.Lacks("", "nodes")
}
