package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/plugin/query/lint"
)

// WriteLint writes findings for people. Each starts with file:line, as editors expect, and neither that
// line nor a text to copy is wrapped.
func WriteLint(out io.Writer, result *lint.Result, style Style) error {
	p := &page{Style: style, wholePaths: true}
	colours := map[lint.Severity]colour{lint.Error: red, lint.Warning: yellow, lint.Info: faint}
	counts := map[lint.Severity]int{}
	for _, f := range result.Findings {
		counts[f.Severity]++
		place, object := fileAndLine(f.File, f.Line), ""
		if place != "" {
			place += ": "
		}
		if f.Name != "" {
			object = " " + f.String()
		}
		fmt.Fprintf(&p.text, "%s%s:%s [%s]\n",
			printable(place), p.paint(colours[f.Severity], string(f.Severity)), printable(object), f.Rule)

		var message, copyable string
		if f.Fix != "" {
			message, copyable = strings.TrimSuffix(f.Message, " "+f.Fix)+":", f.Fix
		} else {
			message, copyable = cutCommand(f.Message)
		}
		if strings.HasPrefix(copyable, "kubectl tollgate ") && result.InputFlags != "" {
			copyable += " " + result.InputFlags
		}
		if f.Field != "" {
			message = f.Field + ": " + message
		}
		if f.CausedByFiles {
			message = causedByFiles + message
		}
		p.paragraph(indent(2), plain, message)
		if copyable != "" {
			fmt.Fprintf(&p.text, "    %s\n", printable(copyable))
		}
		if len(f.Overlays) > 0 {
			p.paragraph(indent(2), faint, "In "+overlayNames(f.Overlays)+".")
		}
		p.blank()
	}

	summary := "No findings"
	switch {
	case len(result.Findings) == 0 && result.LacksRights():
		summary = "Nothing is wrong in what you may read"
	case len(result.Findings) == 0 && (result.InCluster > 0 || result.Baseline != nil && result.Baseline.Hidden > 0):
		summary = "No new findings"
	case len(result.Findings) > 0:
		summary = fmt.Sprintf("%s, %s, %s info",
			count(counts[lint.Error], "error"), count(counts[lint.Warning], "warning"), number(counts[lint.Info]))
	}
	if result.Suppressed > 0 {
		summary += "; " + number(result.Suppressed) + " suppressed"
	}
	if len(result.Unchecked) > 0 {
		summary += "; " + number(len(result.Unchecked)) + " not judged"
	}
	p.paragraph(span{}, bold, summary+".")
	for _, note := range lintNotes(result) {
		p.paragraph(span{}, plain, note)
	}
	_, err := io.WriteString(out, p.text.String())
	return err
}

// cutCommand splits off the command that a sentence ends with, which must not be wrapped.
func cutCommand(sentence string) (text, command string) {
	for _, start := range []string{"echo '", "kubectl "} {
		if before, rest, ok := strings.Cut(sentence, ": "+start); ok {
			return before + ":", start + rest
		}
	}
	return sentence, ""
}

const causedByFiles = "Once the files are applied: "

func fileAndLine(file string, line int) string {
	if line > 0 {
		return file + ":" + strconv.Itoa(line)
	}
	return file
}

// hiddenNotes say what was found, or not looked for, and is not shown.
func hiddenNotes(result *lint.Result) []string {
	andUnchecked := func(findings, unchecked int) string {
		if unchecked == 0 {
			return count(findings, "finding")
		}
		return count(findings, "finding") + " and " + number(unchecked) + " not judged"
	}
	var notes []string
	if result.InCluster+result.UncheckedInCluster > 0 {
		notes = append(notes, "The cluster has "+andUnchecked(result.InCluster, result.UncheckedInCluster)+
			" without these files; lint it alone to see more.")
	}
	if b := result.Baseline; b != nil {
		notes = append(notes, fmt.Sprintf("Baseline: %s hidden, %s gone.", andUnchecked(b.Hidden, b.HiddenUnchecked), number(b.Gone)))
	}
	if len(result.Disabled) > 0 {
		notes = append(notes, "Disabled: "+strings.Join(result.Disabled, ", ")+".")
	}
	return notes
}

// uncheckedNotes gives each reason once, with the first few that it holds for. JSON has them all.
func uncheckedNotes(unchecked []lint.Unchecked) []string {
	const most = 3
	var notes []string
	names := map[string][]string{}
	for _, u := range unchecked {
		name := fileAndLine(u.File, u.Line)
		if u.Name != "" {
			name = u.String()
		}
		names[u.Reason] = append(names[u.Reason], name)
	}
	for _, reason := range slices.Sorted(maps.Keys(names)) {
		all := names[reason]
		list := strings.Join(all[:min(len(all), most)], ", ")
		if len(all) > most {
			list += " and " + number(len(all)-most) + " more"
		}
		notes = append(notes, "Not judged: "+list+": "+reason+".")
	}
	return notes
}

func lintNotes(result *lint.Result) []string {
	notes := slices.Concat(hiddenNotes(result), uncheckedNotes(result.Unchecked))
	if len(result.Skipped) > 0 {
		remedy := "Add nodes with -f, or use --live."
		if result.LacksRights() {
			remedy = "Add nodes, or an administrator's snapshot, with -f."
		}
		notes = append(notes, "Skipped, as no nodes were read: "+strings.Join(result.Skipped, ", ")+". "+remedy)
	}
	return append(notes, gapNotes(result.NotChecked)...)
}

// gapNotes gives every gap in the input as a whole, and the first few of those about single objects, which grow with the input.
func gapNotes(gaps gap.List) []string {
	const most = 3
	var ofInput, ofObjects []string
	for _, g := range gaps {
		if g.Subject == "" {
			ofInput = append(ofInput, g.String())
		} else {
			ofObjects = append(ofObjects, g.String())
		}
	}
	if ofObjects = onceEach(ofObjects, false); len(ofObjects) > most+1 {
		ofObjects = append(ofObjects[:most], number(len(ofObjects)-most)+" more points about single objects; -o json lists them.")
	}
	return itemsOf(slices.Concat(onceEach(ofInput, false), ofObjects), func(note string) string { return "Not checked: " + note })
}
