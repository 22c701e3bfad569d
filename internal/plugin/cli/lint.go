package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/plugin/engine/autoscaler"
	"tollgate.dev/tollgate/internal/plugin/output/report"
	"tollgate.dev/tollgate/internal/plugin/output/snapshot"
	"tollgate.dev/tollgate/internal/plugin/query/lint"
)

const formatSARIF = "sarif"

type lintCommand struct {
	*inputFlags
	format     *format
	failOn     failOnFlag
	disabled   rulesFlag
	baseline   string
	autoscaler lint.Autoscaler
	// ofCluster is the result for the cluster without the files.
	ofCluster *lint.Result
}

func newLint(streams genericiooptions.IOStreams) *cobra.Command {
	c := lintCommand{failOn: failOnFlag{severity: lint.Warning}}
	cmd := &cobra.Command{
		Use:   "lint",
		Short: "Find mistakes in tolerations, taints and policies",
		Long: `Find what would be rejected, loop, have no effect or do harm later, with its
file and line. Rules that need nodes are skipped when none are given. To
suppress rules, name them in the annotation tollgate.dev/lint-ignore.

Files that are laid over a cluster, with --live or after a snapshot, answer for
their own findings and for what they break. The cluster's are only counted.

Exit status: 0 nothing wrong, 1 a finding as grave as --fail-on, 2 could not
answer.`,
		Example: `  # Check a chart against the cluster's nodes
  helm template ./chart | kubectl tollgate lint --live -f -

  # Accept today's findings, and fail on new ones
  kubectl tollgate lint -f manifests/ -o json --fail-on never > baseline.json
  kubectl tollgate lint -f manifests/ --baseline baseline.json

  # For code scanning
  kubectl tollgate lint -f manifests/ -o sarif > tollgate.sarif`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	c.format = addFormat(cmd, formatText, formatJSON, formatSARIF)
	cmd.Flags().Var(&c.failOn, "fail-on", "Exit with 1 from this severity up: error, warning, info or never. "+
		"With unchecked, alone or as in error,unchecked, also when something could not be judged.")
	cmd.Flags().StringVar(&c.baseline, "baseline", "", "Hide the findings in this `file`, which is the JSON output of an earlier run.")
	cmd.Flags().Var(&c.disabled, "disable", "Do not apply these rules, comma-separated. Repeatable.")
	cmd.Flags().StringArrayVar(&c.autoscaler.Flags, "autoscaler-flags", nil,
		"Check gates against these `flags` of cluster-autoscaler, added to those that were found. Repeatable.")
	cmd.Flags().StringVar(&c.autoscaler.Version, "autoscaler-version", "",
		"The `version` of cluster-autoscaler, such as 1.34. The default is its image's tag, or else 1.36.")
	c.inputFlags = addInputFlags(cmd, streams)
	return cmd
}

func (c *lintCommand) run(ctx context.Context) error {
	if _, err := autoscaler.ParseVersion(c.autoscaler.Version); err != nil {
		return fmt.Errorf("--autoscaler-version: %w", err)
	}
	if _, _, err := autoscaler.ParseFlags(c.autoscaler.Version, c.autoscaler.Flags); err != nil {
		return fmt.Errorf("--autoscaler-flags: %w", err)
	}
	c.autoscaler.Provider = lint.Provider(c.provider.name)
	var baseline *lint.Result
	if c.flags.Changed("baseline") {
		var err error
		if baseline, err = readBaseline(c.baseline); err != nil {
			return err
		}
	}
	result, err := c.lintAll(ctx)
	if err != nil {
		return err
	}
	if baseline != nil {
		result.ApplyBaseline(baseline)
	}
	result.InputFlags = c.fileFlagsAgain()

	switch c.format.name {
	case formatJSON:
		err = report.JSON(c.streams.Out, result)
	case formatSARIF:
		err = report.WriteSARIF(c.streams.Out, result)
	default:
		err = report.WriteLint(c.streams.Out, result, report.StyleFor(c.streams.Out))
	}
	if err == nil && c.failOn.fails(result) {
		return errFinding
	}
	return err
}

// lint reads one pass of the input and applies the rules.
func (c *lintCommand) lint(ctx context.Context) (*input, *lint.Result, error) {
	var containers, containersAlone lint.Containers
	var alone *cluster.Snapshot
	files := newLintFiles(c.settings)
	c.observe = func(object runtime.Object) {
		containers.Observe(object)
		files.noteIgnored(snapshot.RefOf(object), object)
	}
	c.beforeFiles = func(s *cluster.Snapshot) { alone, containersAlone = s, containers.Clone() }
	c.adaptLoader = files.attach
	in, err := c.load(ctx, nil)
	if err = cmp.Or(err, files.unread); err != nil {
		return nil, nil, err
	}
	question := c.question(in, containers)
	question.Partial = question.Partial || files.leftOut > 0
	question.IsManifest, question.Alone = files.isManifest, alone
	if alone != nil {
		files.keepReplicas(question.Workloads, alone)
	}
	result := lint.Run(question)
	files.complete(result)
	if len(result.Findings)+len(question.Workloads) == 0 && len(in.withheld()) > 0 {
		return nil, nil, in.noWorkloads()
	}

	// Even files that hold nothing to lay over the cluster do not answer for it.
	if files.seen == 0 && (in.reader != nil && len(c.files) > 0 || in.record != nil && len(c.files) > 1) {
		alone, containersAlone = in.snapshot, containers
	}
	switch {
	case alone != nil:
		// Overlays share the cluster's result, unless each adds its own workloads to those of one namespace.
		if c.ofCluster == nil || in.oneNamespace() {
			before := *in
			before.snapshot, alone.Version = alone, in.snapshot.Version
			c.ofCluster = lint.Run(c.question(&before, containersAlone))
		}
		result.SetClusterApart(c.ofCluster)
		if in.oneNamespace() && files.clusterWide {
			result.NotChecked = append(result.NotChecked,
				gap.Missing("what the files break outside namespace %s; add -A", in.scope.Namespace))
		}
	case in.record != nil && files.seen > 0:
		result.Unchecked = append(result.Unchecked, lint.Unchecked{File: files.anchor, Reason: "it was read before the snapshot, " +
			"whose objects replace those of the same name, and whose findings then count too; name the snapshot first"})
	}
	return in, result, nil
}

func (c *lintCommand) question(in *input, containers lint.Containers) lint.Input {
	question := lint.Input{
		Snapshot: in.snapshot, Workloads: in.workloads(), Settings: c.settings, Containers: containers, Autoscaler: c.autoscaler,
		Now: in.snapshot.ReadAt, Disabled: c.disabled,
		Partial: in.oneNamespace() || in.snapshot.Lacks("", append(cluster.WorkloadResources(), "namespaces")...),
	}
	if in.oneNamespace() {
		question.OnlyNamespace = in.scope.Namespace
	}
	return question
}
