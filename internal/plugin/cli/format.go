package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const (
	formatText = "text"
	formatYAML = "yaml"
	formatJSON = "json"
)

// format is the value of -o.
type format struct {
	name    string
	choices []string
}

// addFormat adds -o. The first choice is the default.
func addFormat(cmd *cobra.Command, choices ...string) *format {
	f := &format{name: choices[0], choices: choices}
	list := strings.Replace(strings.Join(choices, " or "), " or ", ", ", max(len(choices)-2, 0))
	cmd.Flags().VarP(f, "output", "o", "Output format: "+list+".")
	return f
}

func (f *format) String() string { return f.name }

func (f *format) Type() string { return "format" }

func (f *format) Set(name string) error {
	if !slices.Contains(f.choices, name) {
		return fmt.Errorf("use %s", strings.Join(f.choices, " or "))
	}
	f.name = name
	return nil
}
