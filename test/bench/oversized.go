package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const oversizedHead = `apiVersion: v1
kind: Node
metadata: {name: node-0}
status: {allocatable: {cpu: "4", memory: 8Gi, pods: "110"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: oversized}
spec:
  selector:
    matchLabels: {app: oversized}
  template:
    metadata:
      labels: {app: oversized}
    spec:
      containers:
      - {name: main, image: main}
      tolerations:
`

// writeOversized writes a node, and a Deployment whose tolerations take some 70 bytes each.
func writeOversized(dir string, tolerations int) (string, error) {
	name := filepath.Join(dir, fmt.Sprint("tolerations-", tolerations, ".yaml"))
	file, err := os.Create(name)
	if err != nil {
		return "", err
	}
	w := bufio.NewWriter(file)
	fmt.Fprint(w, oversizedHead)
	for i := range tolerations {
		fmt.Fprintf(w, "      - key: k%06d\n        operator: Exists\n        effect: NoSchedule\n", i)
	}
	return name, errors.Join(w.Flush(), file.Close())
}

// benchOversized shows how the plugin's time and memory grow with one object.
func benchOversized(ctx context.Context, o options) ([]row, error) {
	plugin, err := buildPlugin(ctx, o)
	if err != nil {
		return nil, err
	}
	measure := func(q estateQuestion, tolerations int) (full, tenth *command, err error) {
		large, errLarge := writeOversized(o.dir, tolerations)
		small, errSmall := writeOversized(o.dir, tolerations/10)
		if err := errors.Join(errLarge, errSmall); err != nil {
			return nil, nil, err
		}
		full, tenth = q.about(plugin, large), q.about(plugin, small)
		return full, tenth, runInTurns(ctx, full, tenth)
	}
	explain := estateQuestion{args: []string{"explain", "deploy/oversized"}, wants: "oversized"}
	// These are sizes around a limit, which a trial does not shrink.
	const underLimit, overLimit, inLint = 55_000, 192_000, 20_000
	document, tenth, err := measure(explain, underLimit)
	if err != nil {
		return nil, err
	}
	lint, lintTenth, err := measure(estateQuestion{args: []string{"lint"}, wants: "No findings"}, inLint)
	if err != nil {
		return nil, err
	}
	tooLarge, err := writeOversized(o.dir, overLimit)
	if err != nil {
		return nil, err
	}
	refusal := estateQuestion{args: []string{"lint"}, wants: "larger than the limit"}.about(plugin, tooLarge)
	if err := runInTurns(ctx, refusal); err != nil {
		return nil, err
	}
	growth := ratio(document.time(), tenth.time())
	return []row{
		beside(fmt.Sprintf("`lint` of one Deployment with %d tolerations", inLint), lint, lintTenth, fmt.Sprint(" with ", inLint/10), 13),
		{"`explain` of one YAML object of 4 MB", document.String(), tenth.String() + " at a tenth",
			growth, "at most 13, in time and in memory", growth <= 13 && document.peak <= 13*tenth.peak},
		beside("Refusing one of 14 MB", refusal, document, " to read 4 MB", 1),
	}, nil
}
