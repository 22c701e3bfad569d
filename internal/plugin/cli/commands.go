package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// Commands returns the tree of commands, from which the manual's page of flags is generated.
func Commands() *cobra.Command { return newRoot(genericiooptions.NewTestIOStreamsDiscard()) }
