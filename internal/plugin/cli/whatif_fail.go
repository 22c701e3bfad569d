package cli

import (
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/plugin/engine"
	"tollgate.dev/tollgate/internal/plugin/query/whatif"
)

const gracePeriodFlag = "node-monitor-grace-period"

func newWhatIfFail(streams genericiooptions.IOStreams) *cobra.Command {
	var c whatIfCommand
	var nodes nodeChoice
	settings := engine.DefaultLifecycle(cluster.Version{})
	cmd := &cobra.Command{
		Use:   "fail NODE...",
		Short: "Preview the loss of nodes or of a zone",
		Long: `Show what happens when nodes stop answering: when their pods are evicted, which
stay Terminating, and what is left serving, at once and in the end.

No object tells how kube-controller-manager is set up. If yours does not have
the defaults, give its flags here.`,
		Example: `  # What if this node dies?
  kubectl tollgate what-if fail node1

  # Do we survive the loss of a zone?
  kubectl tollgate what-if fail -l topology.kubernetes.io/zone=eu-west-1a`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := nodes.parse(args); err != nil {
				return err
			}
			if err := validateLifecycle(settings); err != nil {
				return err
			}
			return c.run(cmd.Context(), func(now whatif.Cluster) (whatif.Cluster, error) {
				if !cmd.Flags().Changed(gracePeriodFlag) {
					settings.GracePeriod = engine.DefaultLifecycle(now.Version).GracePeriod
				}
				names, err := nodes.among(now.Nodes)
				return now.Fail(names, nodes.selector, settings), err
			})
		},
	}
	nodes.addFlags(cmd, &c, "Fail")
	flags := cmd.Flags()
	flags.DurationVar(&settings.GracePeriod, gracePeriodFlag, settings.GracePeriod,
		"The `time` for which a node may be silent. Before Kubernetes 1.32 it is 40s. In files, the kubelets' version counts.")
	flags.Float64Var(&settings.EvictionRate, "node-eviction-rate", settings.EvictionRate,
		"So many `nodes` a second get the NoExecute taint, in each zone.")
	flags.Float64Var(&settings.SecondaryEvictionRate, "secondary-node-eviction-rate", settings.SecondaryEvictionRate,
		"So many `nodes` a second get it in a large zone that is unhealthy.")
	flags.IntVar(&settings.LargeClusterSize, "large-cluster-size-threshold", settings.LargeClusterSize,
		"A zone of more `nodes` than this is large.")
	flags.Float64Var(&settings.UnhealthyZoneThreshold, "unhealthy-zone-threshold", settings.UnhealthyZoneThreshold,
		"A zone is unhealthy once this `share` of its nodes, and at least 3, is not ready.")
	c.addFlags(cmd, streams)
	return cmd
}

func validateLifecycle(l engine.Lifecycle) error {
	within := func(value, most float64) bool { return value >= 0 && value <= most }
	switch {
	case l.GracePeriod < time.Second || l.GracePeriod > 24*time.Hour:
		return fmt.Errorf("--%s is %s; write a time from 1s to 24h", gracePeriodFlag, l.GracePeriod)
	case !within(l.EvictionRate, math.MaxFloat32):
		return fmt.Errorf("--node-eviction-rate is %v; write 0 or more nodes a second, as in 0.1", l.EvictionRate)
	case !within(l.SecondaryEvictionRate, math.MaxFloat32):
		return fmt.Errorf("--secondary-node-eviction-rate is %v; write 0 or more nodes a second, as in 0.01", l.SecondaryEvictionRate)
	case l.LargeClusterSize < 0:
		return fmt.Errorf("--large-cluster-size-threshold is %d; write a number of nodes, as in 50", l.LargeClusterSize)
	case !within(l.UnhealthyZoneThreshold, 1):
		return fmt.Errorf("--unhealthy-zone-threshold is %v; write a share from 0 to 1, as in 0.55", l.UnhealthyZoneThreshold)
	default:
		return nil
	}
}
