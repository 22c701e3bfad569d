package lint

import (
	"path"
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
)

// BaselineCounts says what a baseline did.
type BaselineCounts struct {
	// Hidden counts the findings that are left out because the baseline has them.
	Hidden int `json:"hidden"`
	// HiddenUnchecked is the same for the entries of `unchecked`.
	HiddenUnchecked int `json:"hiddenUnchecked"`
	// Gone counts the baseline's findings that were looked for and not found.
	Gone int `json:"gone"`
}

// ApplyBaseline takes out what an earlier run reported. The findings must have their files.
func (r *Result) ApplyBaseline(earlier *Result) {
	k := newKnown(earlier.Findings)
	fresh, old := k.split(r.Findings)
	k.split(r.ofCluster)
	r.Findings, r.Baseline = fresh, &BaselineCounts{Hidden: len(old)}
	for id, left := range k {
		if !slices.Contains(r.Skipped, id.rule) && !slices.Contains(r.Disabled, id.rule) {
			r.Baseline.Gone += len(left)
		}
	}
	r.Baseline.HiddenUnchecked = r.dropUnchecked(earlier, func(*Unchecked) bool { return true })
}

// SetClusterApart is for files that were laid over a cluster. It keeps the findings in the files and those that the files
// cause, and only counts those that the cluster has by itself. The findings must have their files.
func (r *Result) SetClusterApart(alone *Result) {
	type ruleOn struct {
		rule   string
		object cluster.Ref
	}
	faulty := map[ruleOn]bool{}
	for _, f := range alone.Findings {
		faulty[ruleOn{f.Rule, f.Ref}] = true
	}
	var inFiles, others, ofCluster []Finding
	for _, f := range r.Findings {
		switch {
		case f.ofState && faulty[ruleOn{f.Rule, f.Ref}]:
			ofCluster = append(ofCluster, f)
		case f.Rule == missedPolicy:
			// No pod can have a policy that is not yet applied, so this only tells what to restart afterwards.
			f.Severity = Info
			fallthrough
		case f.File != "":
			inFiles = append(inFiles, f)
		default:
			others = append(others, f)
		}
	}
	caused, old := newKnown(alone.Findings).split(others)
	for i := range caused {
		caused[i].CausedByFiles = true
	}
	r.Findings, r.ofCluster = slices.Concat(inFiles, caused), slices.Concat(ofCluster, old)
	r.InCluster = len(r.ofCluster)
	r.UncheckedInCluster = r.dropUnchecked(alone, func(u *Unchecked) bool { return u.File == "" })
}

// dropUnchecked takes out, and counts, the entries that qualify and that another run has too.
func (r *Result) dropUnchecked(other *Result, qualifies func(*Unchecked) bool) int {
	keyOf := func(u *Unchecked) identity {
		id := identity{object: plainRef(u.Ref), message: loneNumber.ReplaceAllString(u.Reason, "")}
		if u.Name == "" {
			id.file = cleanPath(u.File)
		}
		return id
	}
	left := map[identity]int{}
	for i := range other.Unchecked {
		left[keyOf(&other.Unchecked[i])]++
	}
	before := len(r.Unchecked)
	r.Unchecked = slices.DeleteFunc(r.Unchecked, func(u Unchecked) bool {
		if !qualifies(&u) {
			return false
		}
		key := keyOf(&u)
		left[key]--
		return left[key] >= 0
	})
	return before - len(r.Unchecked)
}

// cleanPath spells a path in one way, since a baseline may have been written on Windows.
func cleanPath(file string) string { return path.Clean(strings.ReplaceAll(file, `\`, "/")) }
