package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"tollgate.dev/tollgate/test/bench/synthetic"
)

// questions are what the plugin is asked about one dump.
type questions struct {
	whatIf, lint, explain *command
}

func ask(plugin, file string) questions {
	return questions{
		whatIf: &command{
			args:  []string{plugin, "what-if", "taint", "-l", "pool=pool-0", "maintenance:NoExecute", "-f", file, "-o", "json"},
			wants: `"afterSeconds"`,
		},
		lint:    &command{args: []string{plugin, "lint", "-f", file, "-o", "json"}, wants: `"rule"`},
		explain: &command{args: []string{plugin, "explain", "deploy/" + firstDeployment, "-f", file, "-o", "json"}, wants: `"Fits"`},
	}
}

func benchPlugin(ctx context.Context, o options) ([]row, error) {
	plugin, err := buildPlugin(ctx, o)
	if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath("jq"); err != nil {
		return nil, errors.New("the baseline needs jq; install it, or choose other benchmarks with -only")
	}
	nodes := o.scaled(5000)
	large, errLarge := writeDump(o.dir, fmt.Sprint("dump-", nodes, ".json"), synthetic.Cluster(nodes))
	small, errSmall := writeDump(o.dir, fmt.Sprint("dump-", nodes/10, ".json"), synthetic.Cluster(nodes/10))
	asYAML, errYAML := writeDump(o.dir, fmt.Sprint("dump-", nodes, ".yaml"), synthetic.Cluster(nodes))
	info, errStat := os.Stat(large)
	if err := errors.Join(errLarge, errSmall, errYAML, errStat); err != nil {
		return nil, err
	}

	full, tenth, yaml := ask(plugin, large), ask(plugin, small), ask(plugin, asYAML).whatIf
	jq := &command{args: []string{"jq", ".items|length", large}, wants: fmt.Sprint(nodes * (1 + podsPerNode))}
	if err := runInTurns(ctx, jq, full.whatIf, tenth.whatIf, full.lint, tenth.lint, full.explain, tenth.explain); err != nil {
		return nil, err
	}
	if err := yaml.run(ctx); err != nil {
		return nil, err
	}

	speedup, memory := ratio(jq.time(), full.whatIf.time()), float64(yaml.peak)/float64(full.whatIf.peak)
	return []row{
		{fmt.Sprintf("`what-if taint` on %d MB of JSON", info.Size()/1e6), full.whatIf.String(), jq.String() + " for jq",
			speedup, "at least 6 times as fast, at most 400 MiB", speedup >= 6 && full.whatIf.peak <= 400<<20},
		beside("`lint`", full.lint, full.whatIf, " for `what-if`", 1.5),
		beside("`explain` of one workload", full.explain, full.whatIf, " for `what-if`", 1.5),
		beside("`what-if`, ten times the size", full.whatIf, tenth.whatIf, " at a tenth", 12),
		beside("`lint`, ten times the size", full.lint, tenth.lint, " at a tenth", 12),
		beside("`explain`, ten times the size", full.explain, tenth.explain, " at a tenth", 12),
		{work: "`what-if taint` on that dump as YAML, time", measured: short(yaml.time()), baseline: short(full.whatIf.time()) + " for JSON",
			ratio: ratio(yaml.time(), full.whatIf.time())},
		{"The same, memory", mebibytes(yaml.peak), mebibytes(full.whatIf.peak) + " for JSON", memory, "at most 2", memory <= 2},
	}, nil
}
