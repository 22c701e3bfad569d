package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/plugin/output/report"
	"tollgate.dev/tollgate/internal/plugin/query/explain"
)

// explanations holds the workloads of all passes: those that had nodes or pools to be checked against, and those that had none.
type explanations struct {
	checked, unchecked report.Explanation
	// last is the input of the last pass, or of the last without nodes.
	last *input
}

// explainAll takes a name to be unknown only if no pass has it.
func (c *explainCommand) explainAll(ctx context.Context, args []string) (*explanations, error) {
	targets, err := parseTargets(args)
	if err != nil {
		return nil, err
	}
	var checked, unchecked verdicts[explain.Workload]
	result := &explanations{checked: report.Explanation{NodesKnown: true}}
	missing, found := make([]error, max(1, len(targets))), map[int]bool{}
	err = c.eachPass(func() error {
		in, err := c.load(ctx, nil)
		if err != nil {
			return err
		}
		var workloads []*cluster.Workload
		taken := map[cluster.Ref]bool{}
		for i := range missing {
			chosen, err := c.choose(in, targets[min(i, len(targets)):min(i+1, len(targets))])
			missing[i], found[i] = cmp.Or(missing[i], err), found[i] || err == nil
			for _, w := range chosen {
				if !taken[w.Ref] {
					workloads, taken[w.Ref] = append(workloads, w), true
				}
			}
		}
		explainer, into := c.explainer(in), &checked
		if !explainer.KnowsNodes() {
			into = &unchecked
		}
		if result.last == nil || into == &unchecked {
			result.last = in
		}
		return c.explainPass(in, explainer, subjectsOf(workloads, args), into)
	})
	for i := range missing {
		if err == nil && !found[i] {
			err = missing[i]
		}
	}
	result.checked.Workloads, result.unchecked.Workloads = byOverlay(&checked), byOverlay(&unchecked)
	return result, err
}

func (c *explainCommand) explainPass(in *input, explainer *explain.Explainer, subjects []subject, into *verdicts[explain.Workload]) error {
	into.startPass(in)
	unscored := explainer.Expect(len(subjects), c.full || c.format.name == formatJSON)
	for i, s := range subjects {
		c.progress().Say("explaining workload %d of %d", i+1, len(subjects))
		var explained explain.Workload
		if s.pod != nil {
			explained = explainer.Pod(s.workload, s.pod)
		} else {
			explained = explainer.Workload(s.workload)
		}
		explained.NotChecked = append(explained.NotChecked, unscored...)
		var key strings.Builder
		if source := in.sources[s.workload.Object()]; len(in.overlays) == 0 {
			fmt.Fprint(&key, i)
		} else {
			// Nothing else tells apart two files that use one name.
			if _, contested := slices.BinarySearch(in.overlays, source.file); contested {
				explained.Overlays = []string{source.file}
			}
			fmt.Fprint(&key, source.file, source.line)
			if err := report.JSON(&key, explained); err != nil {
				return err
			}
		}
		into.add(key.String(), s.workload.Ref, explained)
	}
	return nil
}

func byOverlay(all *verdicts[explain.Workload]) (workloads []explain.Workload) {
	for w, where := range all.merged() {
		others := slices.DeleteFunc(where.overlays, func(name string) bool { return slices.Contains(w.Overlays, name) })
		w.Overlays = append(w.Overlays, others...)
		workloads = append(workloads, w)
	}
	slices.SortStableFunc(workloads, func(a, b explain.Workload) int {
		if all.passes == 1 {
			return slices.Compare(a.Overlays, b.Overlays)
		}
		return cmp.Or(slices.Compare(a.Overlays, b.Overlays), cmp.Compare(a.Namespace, b.Namespace))
	})
	return workloads
}

func (c *explainCommand) write(e *explanations) error {
	if c.format.name == formatJSON {
		return report.JSON(c.streams.Out, report.Explanation{Workloads: slices.Concat(e.checked.Workloads, e.unchecked.Workloads)})
	}
	var err error
	for i, part := range []report.Explanation{e.checked, e.unchecked} {
		if len(part.Workloads) == 0 {
			continue
		}
		if i > 0 && len(e.checked.Workloads) > 0 {
			fmt.Fprintln(c.streams.Out)
		}
		err = cmp.Or(err, part.WriteText(c.streams.Out, report.StyleFor(c.streams.Out), c.full))
	}
	return err
}

// outcome gives the exit status.
func (e *explanations) outcome() error {
	switch {
	case len(e.unchecked.Workloads) > 0 && len(e.checked.Workloads) > 0:
		return errors.New("some overlays have no nodes; add --live, or -f with the output of kubectl tollgate snapshot")
	case len(e.unchecked.Workloads) > 0:
		return e.last.nodesUnknown()
	case e.checked.Stranded() > 0:
		return errFinding
	default:
		return nil
	}
}
