package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"regexp"
)

// namespace is not in the chart, because Helm needs its namespace before it installs anything.
const namespace = `apiVersion: v1
kind: Namespace
metadata:
  name: tollgate-system
  labels:
    app.kubernetes.io/name: tollgate
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
`

// helmOnly matches the lines that would be untrue of objects that kubectl applies, and empty ones.
var helmOnly = regexp.MustCompile(`(?m)^(# Source: .*| +(helm\.sh/chart|app\.kubernetes\.io/(instance|managed-by)): .*|)\n`)

// renderChart returns the chart's objects with its default values, or as flags say. It works on the text, since
// decoding would lose the comments that give each RBAC rule's reason.
func renderChart(helm, chart string, flags ...string) ([]byte, error) {
	cmd := exec.Command(helm, append([]string{"template", "tollgate", chart, "--namespace=tollgate-system"}, flags...)...)
	cmd.Stderr = os.Stderr
	text, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("rendering %s: %w", chart, err)
	}
	return bytes.TrimPrefix(helmOnly.ReplaceAll(text, nil), []byte("---\n")), nil
}
