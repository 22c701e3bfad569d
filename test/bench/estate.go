package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"tollgate.dev/tollgate/test/bench/synthetic"
)

// estateScenario evicts a pool's pods, and lets jobs arrive for an hour.
const estateScenario = `apiVersion: tollgate.dev/v1alpha1
kind: Scenario
metadata: {name: maintenance}
spec:
  duration: 1h
  nodePools:
  - {name: pool-0}
  - {name: pool-1, max: 1000}
  steps:
  - {at: 0s, every: 5m, run: {name: jobs, pods: 10, requests: {cpu: "1"}, for: 10m}}
  - {at: 10m, taint: {pool: pool-0, taints: ["maintenance:NoExecute"]}}
`

// estateQuestion is asked of each size of estate. The answers are text, as a person would ask for them.
type estateQuestion struct {
	work  string
	args  []string
	wants string
}

func (q estateQuestion) about(plugin, file string) *command {
	return &command{args: slices.Concat([]string{plugin}, q.args, []string{"-f", file}), wants: q.wants}
}

func estateQuestions(scenario string) []estateQuestion {
	return []estateQuestion{
		{"`explain` of everything", []string{"explain", "-A"}, "app-1"},
		{"`matrix`", []string{"matrix", "-A"}, "pool-4"},
		{"`lint`", []string{"lint"}, "app-"},
		{"`what-if taint` on a pool", []string{"what-if", "taint", "-l", "pool=pool-0", "maintenance:NoExecute"}, "evicted"},
		{"`simulate`", []string{"simulate", "-f", scenario}, "evicted"},
		{"`triage`", []string{"triage", "-A"}, "untolerated taint"},
		{"`what-if drain` of a tenth of the nodes", []string{"what-if", "drain", "-l", "pool=pool-1"}, "drained"},
	}
}

// benchEstate shows how the plugin's time grows with a cluster whose workloads all differ.
func benchEstate(ctx context.Context, o options) ([]row, error) {
	plugin, err := buildPlugin(ctx, o)
	if err != nil {
		return nil, err
	}
	write := func(nodes int, extension string) (string, error) {
		return writeDump(o.dir, fmt.Sprint("estate-", nodes, extension), synthetic.Estate(nodes))
	}
	few := max(100, o.scaled(200))
	many, most := 10*few, 25*few
	small, errSmall := write(few, ".json")
	large, errLarge := write(many, ".json")
	largest, errLargest := write(most, ".json")
	asYAML, errYAML := write(many, ".yaml")
	scenario := filepath.Join(o.dir, "scenario.yaml")
	if err := errors.Join(errSmall, errLarge, errLargest, errYAML, os.WriteFile(scenario, []byte(estateScenario), 0o644)); err != nil {
		return nil, err
	}

	one := estateQuestion{args: []string{"explain", "-n", "apps", "deploy/" + firstDeployment}, wants: firstDeployment}
	var growth, atLimit []row
	for _, q := range estateQuestions(scenario) {
		onSmall, onLarge, onLargest, baseline := q.about(plugin, small), q.about(plugin, large), q.about(plugin, largest), one.about(plugin, largest)
		if err := runInTurns(ctx, onSmall, onLarge, onLargest, baseline); err != nil {
			return nil, err
		}
		growth = append(growth, beside(fmt.Sprintf("%s, %d nodes", q.work, many), onLarge, onSmall, fmt.Sprintf(" for %d nodes", few), 13))
		atLimit = append(atLimit, beside(fmt.Sprintf("%s, %d nodes", q.work, most), onLargest, baseline, " for `explain` of one workload", 3))
	}
	fromYAML, fromJSON := one.about(plugin, asYAML), one.about(plugin, large)
	if err := runInTurns(ctx, fromYAML, fromJSON); err != nil {
		return nil, err
	}
	format := beside(fmt.Sprintf("`explain` of one workload, %d nodes as YAML", many), fromYAML, fromJSON, " for JSON", 3)
	return slices.Concat(growth, atLimit, []row{format}), nil
}
