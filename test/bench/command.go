package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"tollgate.dev/tollgate/test/sandbox"
)

const rounds = 3

// command is a program to time, with what its runs took.
type command struct {
	args []string
	// wants is a text that its output must hold, to show that it did the work.
	wants string
	times []time.Duration
	peak  int64
}

func (c *command) run(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, c.args[0], c.args[1:]...)
	start := time.Now()
	output, err := cmd.Output()
	c.times = append(c.times, time.Since(start))
	// The plugin's status 1 is a finding.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() != 1 {
		return fmt.Errorf("%s: %w: %s", cmd, err, exit.Stderr)
	} else if !ok && err != nil {
		return err
	}
	if !strings.Contains(string(output), c.wants) {
		return fmt.Errorf("%s did not print %q", cmd, c.wants)
	}
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		unit := int64(1024)
		if runtime.GOOS == "darwin" {
			unit = 1
		}
		c.peak = max(c.peak, usage.Maxrss*unit)
	}
	return nil
}

func (c *command) time() time.Duration { return median(c.times) }

func (c *command) String() string { return short(c.time()) + ", " + mebibytes(c.peak) }

// runInTurns runs the commands round by round, so that a change in the machine's load meets them all.
func runInTurns(ctx context.Context, commands ...*command) error {
	for range rounds {
		for _, c := range commands {
			if err := c.run(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// beside compares two commands' times.
func beside(work string, c, baseline *command, of string, limit float64) row {
	r := ratio(c.time(), baseline.time())
	return row{work, c.String(), short(baseline.time()) + of, r, fmt.Sprint("at most ", limit), r <= limit}
}

func buildPlugin(ctx context.Context, o options) (string, error) {
	checkout, err := sandbox.FindCheckout()
	if err != nil {
		return "", err
	}
	return checkout.Build(ctx, "kubectl-tollgate", o.dir)
}
