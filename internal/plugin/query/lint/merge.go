package lint

import (
	"fmt"
	"slices"
	"strings"
)

// Gist is what must be equal for two runs to have found the same fault in a field. A DaemonSet that lacks the same
// tolerations needs the same edit, however many nodes and pools each run counts.
func (f *Finding) Gist() string {
	if f.Rule == daemonSetCoverage {
		return fmt.Sprint(slices.Sorted(slices.Values(f.About)))
	}
	// The nearest miss depends on what else an overlay puts on the nodes.
	gist, _, _ := strings.Cut(f.Message, nearestMissIntro)
	return gist
}

// Merge joins the results of runs over overlays that share some objects. The findings are not merged: only the files can
// tell which of them are one.
func Merge(results []*Result) *Result {
	merged := new(*results[0])
	for _, r := range results[1:] {
		merged.Findings = append(merged.Findings, r.Findings...)
		merged.Skipped = append(merged.Skipped, r.Skipped...)
		merged.NotChecked = append(merged.NotChecked, r.NotChecked...)
		merged.Unchecked = append(merged.Unchecked, r.Unchecked...)
		// Each run counts what they share.
		merged.Suppressed = max(merged.Suppressed, r.Suppressed)
		merged.InCluster = max(merged.InCluster, r.InCluster)
		merged.UncheckedInCluster = max(merged.UncheckedInCluster, r.UncheckedInCluster)
		merged.partlyRead = merged.partlyRead || r.partlyRead
	}
	merged.Skipped, merged.NotChecked, merged.Unchecked = distinct(merged.Skipped), distinct(merged.NotChecked), distinct(merged.Unchecked)
	return merged
}

// distinct keeps the order.
func distinct[T comparable](all []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(all, func(value T) bool {
		repeated := seen[value]
		seen[value] = true
		return repeated
	})
}
