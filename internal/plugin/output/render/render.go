// Package render writes placement into manifests and leaves the rest of them as it is. It edits their
// JSON, since a trip through Go's types would add some fields and lose others, and then makes the same
// change to the YAML that the JSON came from.
package render

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/platform"
	"tollgate.dev/tollgate/internal/core/policy"
	"tollgate.dev/tollgate/internal/core/wildcard"
)

// Result is the placed objects, in the order given, and what their owner should be told.
type Result struct {
	Objects    []json.RawMessage
	Warnings   []string
	NotChecked gap.List
	// Refusals says which pods an API server would not create, and why.
	Refusals []string

	// originals has the input of each of Objects.
	originals []Object
}

// Place applies the snapshot's policies and annotations to the workloads among the objects.
func Place(objects []Object, snapshot *cluster.Snapshot, settings cluster.Settings) (*Result, error) {
	policies := policy.SetOf(snapshot, settings)
	result := &Result{NotChecked: slices.Clone(snapshot.Unseen), originals: objects}
	for _, p := range snapshot.Policies {
		if errs := policies.Invalid(p.Name); errs != nil {
			result.Warnings = append(result.Warnings, fmt.Sprintf("policy %s is invalid and was left out: %v", p.Name, errs[0]))
		} else if p.Spec.DryRun {
			result.Warnings = append(result.Warnings, fmt.Sprintf("policy %s is a dry run and was left out", p.Name))
		}
	}
	for _, object := range objects {
		data := object.json
		if w := object.workload; w != nil {
			placed := policy.Concrete(w.Template)
			if !isGenerated(w) || wildcard.HasPattern(w.Template.Tolerations) {
				preview := policies.Render(snapshot, w)
				if err := object.checkExpansions(&preview, snapshot); err != nil {
					return nil, err
				}
				result.note(w.Ref, &preview)
				if w.Role() == cluster.Daemon {
					result.noteDaemon(w.Ref, preview.Applied)
				}
				placed = preview.Template
			}
			var err error
			if data, err = writeTemplate(data, object.templatePath, &w.Template, &placed); err != nil {
				return nil, fmt.Errorf("cannot write the placement of %s: %w", w.Ref, err)
			}
		}
		if object.document != nil {
			foreign, err := object.document.Foreign()
			if function, ok := foreign.(*platform.Function); ok {
				data, err = writeFunction(data, function)
			}
			if err != nil {
				return nil, fmt.Errorf("cannot write the placement of %s: %w", object.document.Ref(), err)
			}
		}
		// One order for keys, whatever the input's, so that a second pass gives the same bytes.
		sorted := jsontext.Value(slices.Clone(data))
		if err := sorted.Compact(jsontext.ReorderRawObjects(true)); err != nil {
			return nil, err
		}
		result.Objects = append(result.Objects, json.RawMessage(sorted))
	}
	return result, nil
}

// isGenerated reports whether a controller stamps the object from a template of its own. A Deployment
// disowns a ReplicaSet whose template differs from that, and makes another.
func isGenerated(w *cluster.Workload) bool {
	return w.Owner != cluster.Ref{} && slices.Contains([]string{cluster.KindPod, cluster.KindReplicaSet, cluster.KindJob}, w.Kind)
}

func (r *Result) note(ref cluster.Ref, preview *policy.Preview) {
	for _, warning := range preview.Warnings() {
		r.Warnings = append(r.Warnings, ref.String()+": "+warning)
	}
	for _, g := range preview.NotChecked {
		if !slices.Contains(r.NotChecked, g) {
			r.NotChecked = append(r.NotChecked, g)
		}
	}
	if preview.Refusal != "" {
		r.Refusals = append(r.Refusals, ref.String()+": "+preview.Refusal)
	}
}

func (r *Result) noteDaemon(ref cluster.Ref, sources []policy.Source) {
	if len(sources) == 0 {
		return
	}
	names := make([]string, len(sources))
	for i, source := range sources {
		names[i] = source.String()
	}
	r.Warnings = append(r.Warnings, fmt.Sprintf("%s: the tolerations from %s are left out: "+
		"in the template they would send it to more nodes; a policy can ask for that with daemonSets: true",
		ref, strings.Join(names, " and ")))
}
