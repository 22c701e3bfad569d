package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// option is a flag as the page shows it. Two commands share a flag only if all of this is the same.
type option struct{ name, syntax, byDefault, description string }

// rareFlags are hidden from --help, but some answers tell the user to add them.
var rareFlags = []string{"--kubernetes-version", "--gang-scheduling"}

func flagsPage(p *page, root *cobra.Command, controller *pflag.FlagSet) {
	commands := subcommands(root)
	shared := optionsOfAtLeast(len(commands)/2+1, commands)
	p.paragraph("# Flags")
	p.paragraph("This page has the flags of each command of `kubectl tollgate`, and those of [the controller](#tollgate-controller).\n"+
		"`--help` prints the same, with examples. It leaves out %s, which few pods depend on.", codeList(rareFlags))
	p.paragraph("## Shared flags")
	p.paragraph("Most commands take these flags. kubectl's other connection flags, such as `--as`, work wherever `--kubeconfig` does.")
	p.optionTable(shared)
	for _, cmd := range commands {
		own := optionsOf(cmd)
		p.command(cmd, without(own, shared))
		p.paragraph("%s", sharedNote(own, shared))
		for _, sub := range subcommands(cmd) {
			p.command(sub, without(optionsOf(sub), own))
			p.paragraph("It takes the flags of %s.", link("every "+code(cmd.Name()), cmd.Name()))
		}
	}
	p.paragraph("## tollgate-controller")
	p.paragraph("The chart sets the flags for which it has a [value](chart-values.md), and takes the others in `extraArgs`.")
	p.optionTable(options(controller))
}

func subcommands(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(sub *cobra.Command) bool { return !sub.IsAvailableCommand() })
}

// optionsOf returns a command's flags. Those of a command with subcommands are the ones that all of them take.
func optionsOf(cmd *cobra.Command) []option {
	if subs := subcommands(cmd); len(subs) > 0 {
		return optionsOfAtLeast(len(subs), subs)
	}
	return options(cmd.Flags())
}

func optionsOfAtLeast(count int, commands []*cobra.Command) []option {
	var all []option
	counts := map[option]int{}
	for _, cmd := range commands {
		for _, o := range optionsOf(cmd) {
			if counts[o]++; counts[o] == 1 {
				all = append(all, o)
			}
		}
	}
	return slices.DeleteFunc(all, func(o option) bool { return counts[o] < count })
}

func options(flags *pflag.FlagSet) (all []option) {
	flags.VisitAll(func(flag *pflag.Flag) {
		value, description := pflag.UnquoteUsage(flag)
		o := option{name: "--" + flag.Name, description: description}
		if o.syntax = code(strings.TrimSpace(o.name + " " + strings.ToUpper(value))); flag.Shorthand != "" {
			o.syntax = code("-"+flag.Shorthand) + ", " + o.syntax
		}
		if flag.DefValue != "false" && flag.DefValue != "[]" {
			o.byDefault = code(flag.DefValue)
		}
		if !flag.Hidden || slices.Contains(rareFlags, o.name) {
			all = append(all, o)
		}
	})
	return all
}

func without(all, others []option) []option {
	return slices.DeleteFunc(slices.Clone(all), func(o option) bool { return slices.Contains(others, o) })
}

// sharedNote says which of the shared flags a command takes, in the shorter way.
func sharedNote(own, shared []option) string {
	var taken, lacking []string
	for _, o := range shared {
		if slices.Contains(own, o) {
			taken = append(taken, o.name)
		} else if !slices.ContainsFunc(own, func(other option) bool { return other.name == o.name }) {
			lacking = append(lacking, o.name)
		}
	}
	switch {
	case len(taken) == 0:
		return ""
	case len(lacking) == 0:
		return "It takes the [shared flags](#shared-flags)."
	case len(lacking) < len(taken):
		return "It takes the [shared flags](#shared-flags), except for " + codeList(lacking) + "."
	}
	return "Of the [shared flags](#shared-flags), it takes " + codeList(taken) + "."
}

func (p *page) command(cmd *cobra.Command, own []option) {
	p.paragraph("## %s", strings.TrimPrefix(cmd.CommandPath(), cmd.Root().CommandPath()+" "))
	p.paragraph("%s.", prose(cmd.Short))
	if !cmd.HasAvailableSubCommands() {
		p.paragraph("```text\n%s\n```", cmd.UseLine())
	}
	p.optionTable(own)
}

func (p *page) optionTable(all []option) {
	var rows [][]string
	for _, o := range all {
		if o.description == "" {
			p.fail("%s has no help text", o.name)
		}
		rows = append(rows, []string{o.syntax, o.byDefault, prose(o.description)})
	}
	p.table([]string{"Flag", "Default", "Description"}, rows)
}
