package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/schedule"
	"tollgate.dev/tollgate/internal/plugin/output/report"
	"tollgate.dev/tollgate/internal/plugin/query/matrix"
)

const (
	formatHTML = "html"
	formatCSV  = "csv"
)

type matrixCommand struct {
	*inputFlags
	format  *format
	full    bool
	groupBy string
	pools   []string
}

func newMatrix(streams genericiooptions.IOStreams) *cobra.Command {
	var c matrixCommand
	cmd := &cobra.Command{
		Use:   "matrix [KIND/NAME]...",
		Short: "Show workloads against node pools, at a glance",
		Long: `Show, for each workload and each pool of nodes, whether one more pod would fit
there, be avoided, blocked or evicted, or need a new node, and why. The answers
are those of explain. Beside them stand the pods that run in each pool, with
squatters marked: pods that run where a new one could not, or only through a
toleration of every taint. -o html writes one page that needs no network.

Exit status: 0 every workload has a place for one more pod or waits for a gate,
1 one has none, 2 could not answer.`,
		Example: `  # Who can go where?
  kubectl tollgate matrix -A

  # The same as a page, with search and each cell's explanation
  kubectl tollgate matrix -A -o html > matrix.html

  # For a spreadsheet
  kubectl tollgate matrix -A -o csv > matrix.csv

  # Zones instead of pools, from files
  kubectl tollgate matrix -f dump/ --group-by topology.kubernetes.io/zone`,
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.format = addFormat(cmd, formatText, formatJSON, formatHTML, formatCSV)
	cmd.Flags().StringVar(&c.groupBy, "group-by", "", "Make a column for each value of this node `label`, instead of each pool.")
	cmd.Flags().StringSliceVar(&c.pools, "pool", nil, "Show only the column of this `name`. Repeatable, or comma-separated.")
	cmd.Flags().BoolVar(&c.full, "full", false, "Cut nothing short in the text: no row, pool, name or list of reasons.")
	c.inputFlags = addInputFlags(cmd, streams)
	cmd.ValidArgsFunction = c.completeWorkloads
	completeFlag(cmd, "group-by", c.completeNodeLabelKeys)
	completeFlag(cmd, "pool", c.completePools)
	return cmd
}

func (c *matrixCommand) run(ctx context.Context, args []string) error {
	if c.groupBy != "" && len(validation.IsQualifiedName(c.groupBy)) > 0 {
		return fmt.Errorf("--group-by %q is not a label's key; write one such as topology.kubernetes.io/zone", c.groupBy)
	}
	if nodes, err := parseNodeTargets(args); nodes != nil || err != nil {
		return errors.New("nodes are the matrix's columns; choose them with --pool, or see one with explain node/NAME")
	}
	in, workloads, err := c.loadWorkloads(ctx, args)
	if err != nil {
		return err
	}
	explainer := c.explainer(in)
	if !explainer.KnowsNodes() {
		return in.nodesUnknown()
	}
	pools, err := c.columns(in.snapshot)
	if err != nil {
		return err
	}

	explainer.Expect(len(workloads), false) // The matrix shows no scores, so it need not say that it lacks them.
	answer := matrix.New(in.snapshot, pools, func(yield func(matrix.Row, []schedule.NodeGroup) bool) {
		for i, w := range workloads {
			c.progress().Say("explaining workload %d of %d", i+1, len(workloads))
			a := explainer.Workload(w)
			row := matrix.Row{
				Ref: a.Ref, Workload: w, Stranded: a.Stranded(), WaitsFor: a.WaitsFor,
				Warnings: a.Warnings, Advice: a.Advice, Notes: a.NotesWithPreemption(), NotChecked: a.NotChecked,
			}
			if !yield(row, a.NodeGroups) {
				return
			}
		}
	})
	switch c.format.name {
	case formatJSON:
		err = report.JSON(c.streams.Out, answer)
	case formatHTML:
		err = report.WriteMatrixPage(c.streams.Out, answer)
	case formatCSV:
		err = report.WriteMatrixCSV(c.streams.Out, answer)
		for _, sentence := range report.MatrixGaps(answer) {
			report.Note(c.streams.ErrOut, "not checked", sentence)
		}
	default:
		err = report.WriteMatrix(c.streams.Out, answer, report.StyleFor(c.streams.Out), c.full)
	}
	if err == nil && answer.Stranded() > 0 {
		return errFinding
	}
	return err
}

// columns returns the pools that --group-by and --pool ask for, in the order of --pool.
func (c *matrixCommand) columns(snapshot *cluster.Snapshot) ([]matrix.Pool, error) {
	pools := matrix.Pools(snapshot, c.groupBy)
	if c.groupBy != "" && !slices.ContainsFunc(pools, func(p matrix.Pool) bool { return strings.HasPrefix(p.Label, c.groupBy+"=") }) {
		return nil, fmt.Errorf("--group-by: %w", requireKnown("node label", []string{c.groupBy}, nodeLabelKeys(snapshot.Nodes)))
	}
	if len(c.pools) == 0 {
		return pools, nil
	}
	names := poolNames(pools)
	if err := requireKnown("pool", c.pools, names); err != nil {
		return nil, fmt.Errorf("--pool: %w", err)
	}
	var chosen []matrix.Pool
	for i, name := range c.pools {
		if !slices.Contains(c.pools[:i], name) {
			chosen = append(chosen, pools[slices.Index(names, name)])
		}
	}
	return chosen, nil
}

func poolNames(pools []matrix.Pool) []string {
	names := make([]string, len(pools))
	for i := range pools {
		names[i] = pools[i].Name
	}
	return names
}

func (c *matrixCommand) completePools(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return offer(poolNames(matrix.Pools(c.completionSource(cmd).nodesAndPools(), c.groupBy)), typed)
}
