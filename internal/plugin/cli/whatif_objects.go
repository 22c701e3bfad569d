package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/plugin/input/live"
	"tollgate.dev/tollgate/internal/plugin/input/manifest"
	"tollgate.dev/tollgate/internal/plugin/query/whatif"
)

func newWhatIfApply(streams genericiooptions.IOStreams) *cobra.Command {
	var c whatIfCommand
	cmd := &cobra.Command{
		Use:   "apply FILE...",
		Short: "Preview new or changed workloads, nodes, pools and Tollgate resources",
		Long: `Preview new or changed workloads, nodes, pools, namespaces, quotas, LimitRanges
and Tollgate resources. The arguments are the change; -f, as everywhere, is the
cluster that it is made to.`,
		Example: `  # What would this policy change in the cluster?
  kubectl tollgate what-if apply policy.yaml

  # The same for a dump
  kubectl tollgate what-if apply policy.yaml -f dump/

  # Which pods would this Relocation move, and which would stay?
  kubectl tollgate what-if apply relocation.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the changed files as arguments; -f is for the cluster that they are applied to")
			}
			if slices.Contains(args, "-") && slices.Contains(c.files, "-") {
				return errors.New("standard input can hold the change or the cluster, but not both")
			}
			return c.run(cmd.Context(), func(now whatif.Cluster) (whatif.Cluster, error) { return c.apply(now, args) })
		},
	}
	c.addFlags(cmd, streams)
	cmd.ValidArgsFunction = completeFiles
	return cmd
}

func (c *whatIfCommand) apply(now whatif.Cluster, paths []string) (whatif.Cluster, error) {
	namespace := cmp.Or(*c.kube.Namespace, "default")
	if c.live || len(c.files) == 0 {
		var err error
		if _, namespace, err = connect(c.kube); err != nil {
			return now, err
		}
	}
	exists := map[cluster.Ref]bool{}
	for _, pod := range now.Pods {
		exists[pod.Ref()] = true
	}
	flags, builder, unscaled := *c.inputFlags, cluster.NewBuilder(), map[cluster.Ref]bool{}
	flags.files = paths
	in := &input{scope: live.Scope{Namespace: namespace}, inFiles: map[cluster.Ref]bool{}}
	err := flags.loadFiles(in, builder, func(document *manifest.Document, object runtime.Object) {
		if exists[document.Ref()] {
			var changed bool
			if now, changed = now.WithTolerations(document.Ref(), cluster.PodTemplate(object).Spec.Tolerations); changed {
				c.note(in, "not checked", document.Ref().String()+" exists, so only its tolerations are changed")
			} else {
				c.note(in, "not checked", document.Ref().String()+" exists, and is left as it is")
			}
			return
		}
		c.visit(document, object)
		var scale struct{ Spec struct{ Replicas *int32 } }
		unscaled[document.Ref()] = json.Unmarshal(document.JSON, &scale) == nil && scale.Spec.Replicas == nil &&
			document.Kind != cluster.KindJob && document.Kind != cluster.KindCronJob && document.Kind != cluster.KindDevWorkspace
	})
	if err != nil {
		return now, err
	}
	applied := builder.Snapshot()
	c.noteUnchecked(in, applied)
	for _, g := range applied.Gates {
		for _, old := range now.Gates {
			if errs := gate.ValidateUpdate(g, old); old.Name == g.Name && len(errs) > 0 {
				return now, fmt.Errorf("the API server would refuse NodeGate %s: %w", g.Name, errs[0])
			}
		}
	}
	// A manifest that leaves the count to an autoscaler does not change it.
	replicas := map[cluster.Ref]int32{}
	grouped := now.GroupedLike(new(now.Apply(applied).Snapshot))
	workloads := grouped.Workloads()
	for _, w := range slices.Concat(now.Controllers, workloads) {
		replicas[w.Ref] = w.Replicas
	}
	for _, w := range workloads {
		isApplied := applied.Controller(w.Ref) != nil
		if in.inFiles[w.Object()] && !isApplied && w.HasCustomOwner() && len(w.Pods) > 0 {
			c.note(in, "not checked", w.String()+" is not in the new manifest, and its pods are taken to stay")
		}
	}
	for _, w := range applied.Controllers {
		if err := w.ValidateUpdate(); err != nil {
			return now, fmt.Errorf("the API server would refuse %s: %w", w, err)
		}
		if w.Custom != nil {
			unscaled[w.Ref] = !w.Custom.Counted
		}
		if count, found := replicas[w.Ref]; found && unscaled[w.Ref] {
			w.Replicas = count
		}
	}
	after := now.Apply(applied)
	after.Tollgate, after.Caveats = now.Tollgate || c.usesTollgate, in.notes
	return after, nil
}

func newWhatIfDelete(streams genericiooptions.IOStreams) *cobra.Command {
	var c whatIfCommand
	var nodes nodeChoice
	cmd := &cobra.Command{
		Use:   "delete KIND/NAME...",
		Short: "Preview deleting nodes, node pools or Tollgate resources",
		Long: `Preview deleting a placementpolicy, a nodegate, a taintguard, a relocation, a
node, or a Karpenter nodepool and its nodes.`,
		Example: `  # Who depends on this policy?
  kubectl tollgate what-if delete placementpolicy/functions-on-spot

  # Is there room without these nodes?
  kubectl tollgate what-if delete nodes node1 node2

  # Or without this pool?
  kubectl tollgate what-if delete nodes -l pool=old`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if nodes.selector != "" {
				return c.deleteSelected(cmd.Context(), &nodes, args)
			}
			var shared string
			if len(args) > 1 && !strings.Contains(args[0], "/") {
				shared, args = args[0]+"/", args[1:]
			}
			if len(args) == 0 {
				return errors.New("name what to delete, as in placementpolicy/NAME, node/NAME or nodepool/NAME")
			}
			return c.run(cmd.Context(), func(now whatif.Cluster) (_ whatif.Cluster, err error) {
				for _, arg := range args {
					if now, err = without(now, shared+arg); err != nil {
						break
					}
				}
				return now, err
			})
		},
	}
	c.addFlags(cmd, streams)
	nodes.addFlags(cmd, &c, "Delete")
	cmd.ValidArgsFunction = c.completeDeletable
	return cmd
}

func (c *whatIfCommand) deleteSelected(ctx context.Context, nodes *nodeChoice, args []string) error {
	if len(args) > 1 || len(args) == 1 && !isNodeKind(args[0]) {
		return errors.New("-l chooses nodes, and takes no names; write what-if delete nodes -l SELECTOR")
	}
	return c.run(ctx, func(now whatif.Cluster) (whatif.Cluster, error) {
		names, err := nodes.among(now.Nodes)
		for _, name := range names {
			now = now.WithoutNode(name)
		}
		return now, err
	})
}

func without(now whatif.Cluster, arg string) (whatif.Cluster, error) {
	kind, name, _ := strings.Cut(arg, "/")
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	var known []string
	switch {
	case name == "":
	case isNodeKind(kind):
		return now.WithoutNode(name), requireKnown("node", []string{name}, nodeNames(now.Nodes, labels.Everything()))
	case slices.Contains([]string{"placementpolicy", "placementpolicies", "policy", "policies"}, kind):
		for _, p := range now.Policies {
			known = append(known, p.Name)
		}
		return now.WithoutPolicy(name), requireKnown("PlacementPolicy", []string{name}, known)
	case slices.Contains([]string{"nodegate", "nodegates", "gate", "gates"}, kind):
		for _, g := range now.Gates {
			known = append(known, g.Name)
		}
		return now.WithoutGate(name), requireKnown("NodeGate", []string{name}, known)
	case slices.Contains([]string{"taintguard", "taintguards", "guard", "guards"}, kind):
		for _, g := range now.Guards {
			known = append(known, g.Name)
		}
		return now.WithoutGuard(name), requireKnown("TaintGuard", []string{name}, known)
	case kind == "relocation" || kind == "relocations":
		return now.WithoutRelocation(name), requireKnown("Relocation", []string{name}, namesOf(now.Relocations))
	case kind == "nodepool" || kind == "nodepools":
		for _, pool := range now.NodePools {
			known = append(known, pool.Name)
		}
		return now.WithoutPool(name), requireKnown("NodePool", []string{name}, known)
	}
	return now, fmt.Errorf("cannot preview deleting %q; "+
		"write placementpolicy/NAME, node/NAME, nodepool/NAME, nodegate/NAME, taintguard/NAME or relocation/NAME", arg)
}

func newWhatIfUninstall(streams genericiooptions.IOStreams) *cobra.Command {
	c := whatIfCommand{uninstalls: true}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Preview removing Tollgate",
		Long: `Preview removing Tollgate. That evicts nothing. This names the workloads that
could not return, the manifests that need render first, the gates' taints
that nobody would remove, and the moves that nobody would finish.`,
		Example: `  # Who needs Tollgate?
  kubectl tollgate what-if uninstall`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return c.run(cmd.Context(), func(now whatif.Cluster) (whatif.Cluster, error) { return now.Uninstall(), nil })
		},
	}
	c.addFlags(cmd, streams)
	return cmd
}
