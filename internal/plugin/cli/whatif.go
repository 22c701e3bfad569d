package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/relocation"
	"tollgate.dev/tollgate/internal/core/wildcard"
	"tollgate.dev/tollgate/internal/plugin/input/manifest"
	"tollgate.dev/tollgate/internal/plugin/output/report"
	"tollgate.dev/tollgate/internal/plugin/output/statefile"
	"tollgate.dev/tollgate/internal/plugin/query/status"
	"tollgate.dev/tollgate/internal/plugin/query/whatif"
)

func newWhatIf(streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "what-if",
		Short: "Show what a change would evict or lock out, before you make it",
		Long: `Show which pods a change would evict and when, whether their replacements find
room, and who keeps running but could not come back. Nothing is changed.

Exit status: 0 no harm, 1 something is harmed, 2 could not answer.`,
		Example: `  # Will this drain finish?
  kubectl tollgate what-if drain node1

  # Is it safe to taint this node?
  kubectl tollgate what-if taint nodes node1 maintenance=true:NoExecute

  # Who depends on this policy?
  kubectl tollgate what-if delete placementpolicy/functions-on-spot`,
		Args:                       unknownCommand,
		SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var names []string
			for _, sub := range cmd.Commands() {
				names = append(names, sub.Name())
			}
			last := len(names) - 1
			return fmt.Errorf("name a change: what-if %s or %s", strings.Join(names[:last], ", "), names[last])
		},
		// The flags after a mistyped subcommand are not the mistake.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
	}
	cmd.AddCommand(
		newWhatIfDrain(streams),
		newWhatIfCordon(streams),
		newWhatIfUncordon(streams),
		newWhatIfLabel(streams),
		newWhatIfTaint(streams),
		newWhatIfFail(streams),
		newWhatIfApply(streams),
		newWhatIfDelete(streams),
		newWhatIfUninstall(streams),
	)
	return cmd
}

// whatIfCommand is what the subcommands share: all but the change itself.
type whatIfCommand struct {
	*inputFlags
	format    *format
	full      bool
	statePath string
	dryRun    string
	// source is nil unless the state is to be written.
	source *statefile.Source
	// usesTollgate is set once a file has shown one of Tollgate's resources, annotations or wildcards.
	usesTollgate bool
	// openMoves holds the moves that were in flight when the cluster was read, if the command uninstalls.
	uninstalls bool
	openMoves  []relocation.OpenMove
	failClosed []policy.Blocking
}

func (c *whatIfCommand) addFlags(cmd *cobra.Command, streams genericiooptions.IOStreams) {
	c.format = addFormat(cmd, formatText, formatJSON)
	cmd.Flags().BoolVar(&c.full, "full", false, "Show every workload and pod.")
	cmd.Flags().StringVar(&c.statePath, "write-state", "", "Save the resulting cluster to this `file`, for -f.")
	cmd.Flags().StringVar(&c.dryRun, "dry-run", "", "Ignored, as what-if changes nothing in any `mode`.")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "client"
	// It is there so that a kubectl command line can be pasted.
	cmd.Flags().Lookup("dry-run").Hidden = true
	c.inputFlags = addInputFlags(cmd, streams)
	// A change to a node knows no namespaces.
	cmd.Flags().Lookup("all-namespaces").Hidden = true
}

func (c *whatIfCommand) visit(document *manifest.Document, object runtime.Object) {
	if c.source != nil {
		c.source.AddDocument(document, object)
	}
	if pod, ok := object.(*corev1.Pod); ok && document.IsReplica() {
		for key := range pod.Annotations {
			c.usesTollgate = c.usesTollgate || strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/")
		}
		return
	}
	if w := document.PlatformWorkload(); w != nil {
		own := w.Template.WithoutAnnotations(cluster.ProfileAnnotation)
		c.usesTollgate = c.usesTollgate || len(own.Annotations) > 0 || wildcard.HasPattern(own.Tolerations)
	}
	c.usesTollgate = c.usesTollgate || document.IsTollgate() || document.IsStoredKeys(c.settings.TollgateNamespace) ||
		wildcard.HasPattern(cluster.PodTemplate(object).Spec.Tolerations) ||
		object != nil && bytes.Contains(document.JSON, []byte(`"`+v1alpha1.GroupVersion.Group+"/"))
}

// read returns the cluster as it is, with pods for the manifests that have none.
func (c *whatIfCommand) read(ctx context.Context) (whatif.Cluster, error) {
	c.allNamespaces = true
	if c.statePath == "-" {
		return whatif.Cluster{}, errors.New("--write-state needs a file, since standard output has the answer")
	}
	if c.statePath != "" {
		c.source = statefile.NewSource()
		c.observe, c.wholeObjects = c.source.AddObject, true
	}
	manifests, running := map[cluster.Ref]bool{}, map[cluster.Ref]bool{}
	in, err := c.load(ctx, func(document *manifest.Document, object runtime.Object) {
		c.visit(document, object)
		if document.IsWorkload() && !document.IsReplica() {
			// A stored Job without pods has run.
			manifests[document.Ref()] = document.Kind != cluster.KindJob || !cluster.IsStored(object)
			if delete(running, document.Ref()); reportsPods(document) {
				running[document.Ref()] = true
			}
		}
	})
	switch {
	case err != nil:
		return whatif.Cluster{}, err
	case !in.snapshot.KnowsNodes() && (len(in.snapshot.Pools()) == 0 || in.snapshot.NodesUnseen):
		return whatif.Cluster{}, in.nodesUnknown()
	}

	if c.uninstalls {
		c.openMoves = relocation.OpenMoves(in.snapshot, in.snapshot.Workloads())
		c.failClosed = policy.SetOf(in.snapshot, c.settings).BlockingWithoutWebhook(in.snapshot)
	}
	c.settings.NoNodeWebhooks = c.settings.NoNodeWebhooks || in.lacksNodeWebhooks(ctx)
	now := whatif.Cluster{Snapshot: *in.snapshot, Settings: c.settings, Tollgate: c.usesTollgate}
	if now.Live && !now.Tollgate {
		webhook, err := in.webhook(ctx)
		if err != nil {
			return whatif.Cluster{}, err
		}
		if now.Tollgate = webhook.State != status.NotInstalled; !now.Tollgate {
			now = now.Uninstall()
		} else if webhook.State == status.NotAnswering {
			now.Unseen = append(now.Unseen, gap.Unmodelled("Tollgate's webhook does not answer now, and this answer takes it to be up."))
		}
	}
	if len(running) > 0 && !now.Live {
		for _, w := range now.Workloads() {
			if running[w.Ref] && len(w.Pods) == 0 {
				now.Unseen = append(slices.Clip(now.Unseen),
					gap.Missing("%s has pods that are not in the input, so where they run is a guess.", w))
			}
		}
	}
	return whatif.Populate(now, func(ref cluster.Ref) bool { return manifests[ref.Object()] })
}

// reportsPods reports whether a controller's status counts any pods.
func reportsPods(document *manifest.Document) bool {
	if document.Kind == cluster.KindPod {
		return false
	}
	var controller struct {
		Status struct{ Replicas, CurrentNumberScheduled int32 }
	}
	return json.Unmarshal(document.JSON, &controller) == nil && controller.Status.Replicas+controller.Status.CurrentNumberScheduled > 0
}

func (c *whatIfCommand) run(ctx context.Context, change func(whatif.Cluster) (whatif.Cluster, error)) error {
	if !slices.Contains([]string{"", "none", "client", "server"}, c.dryRun) {
		return fmt.Errorf("--dry-run is %q; write none, client or server, or leave it out", c.dryRun)
	}
	before, err := c.read(ctx)
	if err != nil {
		return err
	}
	after, err := change(before)
	if err != nil {
		return err
	}
	before.Snapshot = before.GroupedLike(&after.Snapshot)
	outcome, err := whatif.Compare(before, after)
	if err != nil {
		return err
	}
	outcome.OpenMoves, outcome.FailClosed = c.openMoves, c.failClosed
	outcome.Incomplete = outcome.Incomplete || before.Incomplete() || after.Incomplete()
	if c.source != nil {
		if err := c.source.Write(c.statePath, new(outcome.Result())); err != nil {
			return fmt.Errorf("--write-state: %w", err)
		}
	}
	if c.format.name == formatJSON {
		err = report.JSON(c.streams.Out, outcome)
	} else {
		err = report.WriteOutcome(c.streams.Out, outcome, report.StyleFor(c.streams.Out), c.full)
	}
	switch {
	case err != nil:
		return err
	case outcome.Harmful():
		return errFinding
	case outcome.Incomplete:
		return errors.New("no harm was found, but part of the cluster was not seen; see what was not checked")
	default:
		return nil
	}
}
