// Command bench measures Tollgate beside its baselines and prints the ratios. It gates nothing: a missed
// target is reported, and only a failure to measure is an error. Run it with `make bench`.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// options are what every benchmark is given.
type options struct {
	// scale shrinks the counts for a trial. The targets are for 1.
	scale float64
	// dir is a scratch folder.
	dir string
}

func (o options) scaled(count int) int { return max(1, int(float64(count)*o.scale)) }

type benchmark struct {
	name string
	run  func(context.Context, options) ([]row, error)
}

func benchmarks() []benchmark {
	return []benchmark{
		{"decision", benchDecision},
		{"wildcard", benchWildcard},
		{"plugin", benchPlugin},
		{"estate", benchEstate},
		{"oversized", benchOversized},
		{"admission", benchAdmission},
		{"native", benchNative},
		{"failclosed", benchFailClosed},
		{"gates", benchGates},
		{"relocation", benchRelocation},
		{"noexecute", benchNoExecute},
		{"memory", benchMemory},
	}
}

func main() {
	only := flag.String("only", "", "Run only these benchmarks, comma-separated.")
	scale := flag.Float64("scale", 1, "Shrink the counts by this factor, for a trial.")
	dir := flag.String("dir", "", "Keep generated files in this folder, and reuse those there.")
	flag.Parse()
	var err error
	if patch := os.Getenv(constantPatchVariable); patch != "" {
		err = serveConstantPatch([]byte(patch))
	} else {
		err = run(*only, options{scale: *scale, dir: *dir})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(only string, o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	chosen := benchmarks()
	if only != "" {
		chosen = nil
		for name := range strings.SplitSeq(only, ",") {
			i := slices.IndexFunc(benchmarks(), func(b benchmark) bool { return b.name == name })
			if i < 0 {
				return fmt.Errorf("there is no benchmark %q; see docs/performance.md", name)
			}
			chosen = append(chosen, benchmarks()[i])
		}
	}
	if o.dir == "" {
		if o.dir, err = os.MkdirTemp("", "tollgate-bench-"); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(o.dir) }()
	}

	var rows []row
	defer func() { printTable(os.Stdout, rows) }()
	for _, b := range chosen {
		fmt.Fprintln(os.Stderr, "bench:", b.name)
		more, err := b.run(ctx, o)
		if rows = append(rows, more...); err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
	}
	return nil
}
