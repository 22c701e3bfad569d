package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/plugin/output/report"
	"tollgate.dev/tollgate/internal/plugin/query/status"
)

type statusCommand struct {
	*inputFlags
	format *format
	full   bool
}

func newStatus(streams genericiooptions.IOStreams) *cobra.Command {
	var c statusCommand
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the health of Tollgate, its policies, gates and moves",
		Long: `Show whether Tollgate is installed and its webhook answers, the state of each
policy, gate, guard and Relocation, the moves in flight, the known taint keys,
who uses which wildcard, and which pods are misplaced. The webhook is probed
with a dry-run pod, so nothing is stored. Without -n, all namespaces count.

Exit status: 0 nothing wrong, 1 the webhook is needed and does not answer, a
resource is not Ready, a node is stuck, a Relocation is stalled, a move is
abandoned, pods missed their policy or run outside an enforced one, a guard has
refused a controller its pod, a patch keeps failing, or a wildcard matches too
many keys, 2 could not answer.`,
		Example: `  # Is Tollgate working?
  kubectl tollgate status

  # What would these wildcards match?
  kubectl tollgate status -f nodes.yaml -f manifests/`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	c.format = addFormat(cmd, formatText, formatJSON)
	cmd.Flags().BoolVar(&c.full, "full", false, "Show every key, node and pod.")
	c.inputFlags = addInputFlags(cmd, streams)
	return cmd
}

func (c *statusCommand) run(ctx context.Context) error {
	c.allNamespaces = c.allNamespaces || *c.kube.Namespace == ""
	c.events = append(status.EventReasons(), cluster.FailedCreate)
	in, err := c.load(ctx, nil)
	if err != nil {
		return err
	}
	webhook, err := in.webhook(ctx)
	if err != nil {
		return err
	}
	answer := status.New(in.snapshot, in.workloads(), c.settings, webhook, in.snapshot.ReadAt)
	answer.AddFailures(in.snapshot, in.workloads(), c.settings)
	if c.format.name == formatJSON {
		err = report.JSON(c.streams.Out, answer)
	} else {
		err = report.WriteStatus(c.streams.Out, answer, report.StyleFor(c.streams.Out), c.full)
	}
	switch {
	case err != nil:
		return err
	case len(answer.Problems) > 0:
		return errFinding
	case webhook.State == status.Unknown:
		return errors.New("cannot tell whether the webhook answers: " + webhook.Detail)
	default:
		return nil
	}
}
