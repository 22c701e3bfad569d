package wildcard

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/taint"
)

// MaxKeys is how many tolerations the patterns of one pod may expand to. So that old keys never crowd out those
// of today's nodes, a pod that has old keys may reach twice as many.
const MaxKeys = 512

// Expansion is what became of one pattern.
type Expansion struct {
	// Pattern is the wildcard as it is written.
	Pattern string `json:"pattern"`
	// Keys are the taint keys that the pod gets for it.
	Keys []string `json:"keys"`
	// Omitted counts the matching keys that were left out, because a pod gets only so many.
	// ---
	// The limit is MaxKeys.
	Omitted int `json:"omitted,omitempty"`
	// OmittedPresent counts the omitted keys that the cluster has now.
	OmittedPresent int `json:"omittedPresent,omitempty"`
	// Withheld counts the matching keys that a guard or an allow-list denies the pod.
	Withheld int `json:"withheld,omitempty"`
	// FromAllowList is true if the keys are those of the namespace's allow-list, and are stored as the pod's own.
	FromAllowList bool `json:"fromAllowList,omitempty"`
}

// Expander expands the patterns of one pod.
type Expander struct {
	Known Keys
	// Kept holds keys from an earlier expansion. They stay although Known may lack them.
	Kept List
	// DeniedBy, if set, names what denies the pod a toleration, or returns "".
	DeniedBy func(corev1.Toleration) string
	// AllowList is that of the pod's namespace.
	AllowList taint.AllowList

	// used counts the keys given so far, and present those of them that are not merely remembered.
	used, present int
}

// Expand finds the keys for one toleration's pattern.
func (e *Expander) Expand(pattern string) Expansion {
	x, kept := Expansion{Pattern: pattern}, e.Kept.Match(pattern)
	var present, remembered []string
	if e.Known != nil {
		for _, key := range e.Known.Match(pattern) {
			switch _, isKept := slices.BinarySearch(kept, key); {
			case isKept && !e.Known.OnlyRemembered(key):
				e.present++
			case isKept:
			case e.Known.OnlyRemembered(key):
				remembered = append(remembered, key)
			default:
				present = append(present, key)
			}
		}
	}
	give := func(keys []string, room int) (given int) {
		given = min(len(keys), max(room, 0))
		x.Keys, x.Omitted, e.used = append(x.Keys, keys[:given]...), x.Omitted+len(keys)-given, e.used+given
		return given
	}
	// Pods may be running under a kept key, so those come first.
	give(kept, 2*MaxKeys-e.used)
	e.present += give(present, min(MaxKeys-e.present, 2*MaxKeys-e.used))
	x.OmittedPresent = x.Omitted
	give(remembered, MaxKeys-e.used)
	slices.Sort(x.Keys)
	return x
}

// Denier is DeniedBy, which may be nil.
func (e *Expander) Denier(t corev1.Toleration) string {
	if e.DeniedBy == nil {
		return ""
	}
	return e.DeniedBy(t)
}

// ExpandAllowed is Expand for a toleration, without the keys that a guard denies.
func (e *Expander) ExpandAllowed(t corev1.Toleration) Expansion {
	x := e.Expand(t.Key)
	matched := len(x.Keys)
	x.Keys = slices.DeleteFunc(x.Keys, func(key string) bool { t.Key = key; return e.Denier(t) != "" })
	x.Withheld = matched - len(x.Keys)
	e.used, e.present = e.used-x.Withheld, max(e.present-x.Withheld, 0)
	return x
}

// expandByAllowList is for a pattern whose marker the allow-list would refuse, and its pods with it. Such
// a list names every key that the pattern could ever be given, so no marker is needed to follow new ones.
func (e *Expander) expandByAllowList(t corev1.Toleration) Expansion {
	var keys List
	for _, allowed := range e.AllowList {
		if len(taint.ValidateKey(allowed.Key, nil)) == 0 {
			keys = append(keys, allowed.Key)
		}
	}
	x := (&Expander{Known: keys, DeniedBy: e.DeniedBy}).ExpandAllowed(t)
	x.FromAllowList = true
	return x
}

// Tolerations returns one toleration for each key, like t in all else.
func (x *Expansion) Tolerations(t corev1.Toleration) []corev1.Toleration {
	tolerations := make([]corev1.Toleration, len(x.Keys))
	for i, key := range x.Keys {
		t.Key = key
		tolerations[i] = t
	}
	return tolerations
}

// Cautions returns what the author of a pattern should know about it.
func Cautions(pattern string) []string {
	var cautions []string
	if pattern == "*" {
		cautions = append(cautions,
			`wildcard "*" matches no key that has a prefix; add "*/*", or tolerate every taint with an empty key and Exists`)
	}
	if keys := List(taint.LifecycleKeys()).Match(pattern); len(keys) > 0 {
		cautions = append(cautions, fmt.Sprintf("wildcard %q covers lifecycle taints such as %s, "+
			"so pods may land on or stay on nodes that are failing or being removed", pattern, keys[0]))
	}
	return cautions
}
