package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// row is one measurement beside its baseline.
type row struct {
	work, measured, baseline string
	// ratio is as the target states it, or 0 where there is no baseline.
	ratio  float64
	target string
	met    bool
}

// printTable writes Markdown, ready for docs/performance.md.
func printTable(w io.Writer, rows []row) {
	fmt.Fprintln(w, "| Work | Measured | Baseline | Ratio | Target | Met |\n|---|---|---|---|---|---|")
	for _, r := range rows {
		ratio, met := "", "no"
		if r.ratio > 0 {
			ratio = fmt.Sprintf("%.2f", r.ratio)
		}
		if r.met {
			met = "yes"
		} else if r.target == "" {
			met = ""
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s |\n", r.work, r.measured, r.baseline, ratio, r.target, met)
	}
}

// quantile returns the value below which the share q of the samples lie.
func quantile(samples []time.Duration, q float64) time.Duration {
	return slices.Sorted(slices.Values(samples))[min(len(samples)-1, int(q*float64(len(samples))))]
}

func median(samples []time.Duration) time.Duration { return quantile(samples, 0.5) }

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

// short rounds a time to three digits.
func short(d time.Duration) string {
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%d MiB", bytes>>20) }
