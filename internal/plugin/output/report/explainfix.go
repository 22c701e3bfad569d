package report

import (
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/plugin/engine/diagnosis"
	"tollgate.dev/tollgate/internal/plugin/query/explain"
)

// fix writes the nearest miss, and the change that mends it.
func (p *explainPage) fix(w *explain.Workload) {
	if miss := w.NearestMiss; miss != nil && len(w.NodeGroups) > 1 && !w.Full {
		place := some(miss.Nodes.Names(), p.Width/2)
		if miss.Pool != nil {
			place = miss.Pool.String()
		}
		p.blank()
		p.paragraph(indent(2), bold, "Nearest miss: "+place)
	}
	switch fix := w.Fix; {
	case w.Healing != nil:
		writePatch(p, "To open "+p.places(w.Healing.Opens)+", Tollgate's controller adds to the pod:", w.Healing.Patch)
	case fix == nil:
	case fix.Policy != nil:
		writePatch(p, "Its manager would undo a change to its spec. To open "+p.places(fix.Opens)+", apply:", fix.Policy)
	case len(fix.LeavesOut) > 0:
		writePatch(p, "To leave out "+some(fix.LeavesOut, p.Width/2)+", set in the pod's spec:", fix.Patch)
	case fix.Patch.TopologySpreadConstraints != nil:
		writePatch(p, "To open "+p.places(fix.Opens)+", set in the pod's spec:", fix.Patch)
	default:
		writePatch(p, "To open "+p.places(fix.Opens)+", add to the pod's spec:", fix.Patch)
	}
}

func (p *explainPage) places(places diagnosis.Places) string {
	names := slices.Clone(places.Nodes)
	for _, pool := range places.Pools {
		names = append(names, pool.String())
	}
	return some(names, p.Width/2)
}

func writePatch[T diagnosis.Patch | *diagnosis.Policy](p *explainPage, title string, content T) {
	p.blank()
	p.paragraph(indent(2), bold, title)
	text, _ := yaml.Marshal(content) // Both types always encode.
	for line := range strings.Lines(string(text)) {
		// Wrapping would break the YAML.
		p.text.WriteString("    " + printable(strings.TrimSuffix(line, "\n")) + "\n")
	}
}

// deadlocks says who waits for whom, and which toleration ends that.
func (p *explainPage) deadlocks(deadlocks []explain.Deadlock) {
	for _, d := range deadlocks {
		var tolerations []string
		for _, t := range d.Tolerations {
			tolerations = append(tolerations, taint.FormatToleration(&t))
		}
		p.list(2, "Deadlock", red, []string{
			d.Message + ".", "To end it, let " + d.Workload.String() + " tolerate " + strings.Join(tolerations, " and ") + ".",
		})
	}
}
