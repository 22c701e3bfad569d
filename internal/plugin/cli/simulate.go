package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/plugin/engine/scenario"
	"tollgate.dev/tollgate/internal/plugin/input/manifest"
	"tollgate.dev/tollgate/internal/plugin/output/report"
	"tollgate.dev/tollgate/internal/plugin/query/simulate"
)

type simulateCommand struct {
	*inputFlags
	format *format
	full   bool
	seed   uint64

	scenarios []scenarioFile
	// origins holds the documents of workloads that no API server has stored.
	origins map[cluster.Ref]*manifest.Document
}

type scenarioFile struct {
	*scenario.Scenario
	document *manifest.Document
}

func newSimulate(streams genericiooptions.IOStreams) *cobra.Command {
	c := simulateCommand{origins: map[cluster.Ref]*manifest.Document{}}
	cmd := &cobra.Command{
		Use:   "simulate -f SCENARIO",
		Short: "Show what taints and cluster-autoscaler will do over time",
		Long: `Play a Scenario: pools whose new nodes boot and warm up, jobs that arrive,
taints that come and go, and cluster-autoscaler with its own flags. Other
objects in the input are the cluster at time 0. Several scenarios are compared
side by side. When a run wastes nodes, settings that may avoid it are tried.

Exit status: 0 nothing wrong, 1 a node was wasted or a pod never ran, 2 could
not answer.`,
		Example: `  # Does the autoscaler wait for a node that is warming up?
  kubectl tollgate simulate -f scenario.yaml

  # Compare settings
  kubectl tollgate simulate -f scenarios/

  # Start from a dump, with a gate in force
  kubectl tollgate simulate -f scenario.yaml -f dump.yaml -f gate.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 || len(c.files) == 0 {
				return errors.New("simulate reads a Scenario from a file; pass it with -f")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	c.format = addFormat(cmd, formatText, formatJSON)
	cmd.Flags().BoolVar(&c.full, "full", false, "Show every event, and the timeline of each scenario that is compared.")
	cmd.Flags().Uint64Var(&c.seed, "seed", 1, "Seed the choices that the real autoscaler makes at random with this `number`.")
	c.inputFlags = addInputFlags(cmd, streams)
	return cmd
}

func (c *simulateCommand) run(ctx context.Context) error {
	snapshot, err := c.read(ctx)
	if err != nil {
		return err
	}
	results := make([]*simulate.Result, len(c.scenarios))
	for i, s := range c.scenarios {
		c.progress().Say("simulating %s", s.Name)
		results[i], err = simulate.Run(simulate.Input{Scenario: s.Scenario, Snapshot: snapshot, Settings: c.settings, Seed: c.seed})
		if err != nil {
			return c.locate(s, err)
		}
	}
	switch out := c.streams.Out; {
	case c.format.name == formatText:
		err = report.WriteSimulations(out, results, report.StyleFor(out), c.full)
	case len(results) == 1:
		err = report.JSON(out, results[0])
	default:
		err = report.JSON(out, report.Comparison{Scenarios: results})
	}
	if err == nil && slices.ContainsFunc(results, func(r *simulate.Result) bool { return r.Summary.HasFinding() }) {
		return errFinding
	}
	return err
}

// read loads the scenarios and the cluster that they start from.
func (c *simulateCommand) read(ctx context.Context) (*cluster.Snapshot, error) {
	c.adaptLoader = func(loader *manifest.Loader, in *input) {
		loader.Scenario = func(document *manifest.Document) error {
			return c.addScenario(document, in.scope.Namespace, loader.Visit)
		}
	}
	// Other namespaces' pods take room too.
	c.allNamespaces = true
	var badGate error
	in, err := c.load(ctx, func(document *manifest.Document, object runtime.Object) {
		if g, ok := object.(*v1alpha1.NodeGate); ok && badGate == nil {
			if errs := gate.Validate(g); len(errs) > 0 {
				badGate = document.ErrorAt(errs[0].Field, errs[0].ErrorBody(), "")
			}
		}
		if _, ok := document.WorkloadKind(); ok && !cluster.IsStored(object) && c.origins[document.Ref()] == nil {
			c.origins[document.Ref()] = document
		}
	})
	switch {
	case err != nil:
		return nil, err
	case badGate != nil:
		return nil, badGate
	case len(c.scenarios) == 0:
		return nil, errors.New("the input has no Scenario; add one with -f")
	default:
		return in.snapshot, nil
	}
}

// addScenario decodes a scenario. What its steps apply is checked like any other object of the input.
func (c *simulateCommand) addScenario(document *manifest.Document, namespace string, check func(*manifest.Document, runtime.Object)) error {
	s, applied, err := document.Scenario(namespace)
	if err != nil {
		return err
	}
	file := scenarioFile{s, document}
	if err := s.Validate(c.settings.Rules); err != nil {
		return c.locate(file, err)
	}
	if slices.ContainsFunc(c.scenarios, func(other scenarioFile) bool { return other.Name == s.Name }) {
		return document.ErrorAt("metadata.name", "another Scenario has this name", "rename one, so that the two can be told apart")
	}
	for i, inner := range applied {
		if inner != nil {
			check(inner, s.Spec.Steps[i].Apply.Object)
		}
	}
	c.scenarios = append(c.scenarios, file)
	return nil
}

// locate gives a fault its file and line.
func (c *simulateCommand) locate(s scenarioFile, err error) error {
	fault, ok := errors.AsType[*scenario.Error](err)
	switch {
	case !ok:
		return err
	case fault.Object == cluster.Ref{}:
		return s.document.ErrorAt(fault.Field, fault.Cause, fault.Remedy)
	case c.origins[fault.Object] != nil:
		return c.origins[fault.Object].ErrorAt(fault.Field, fault.Cause, fault.Remedy)
	default:
		return s.document.ErrorAt("", fault.Object.String()+": "+fault.Cause, fault.Remedy)
	}
}
