package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	binariesScript  = "hack/binaries.sh"
	installManifest = "deploy/install.yaml"
	// relocationManifest holds the rights that the chart's relocation.enabled adds.
	relocationManifest = "deploy/relocation.yaml"
)

// Checkout is the root directory of Tollgate's source tree.
type Checkout string

// FindCheckout returns the checkout that holds the working directory.
func FindCheckout() (Checkout, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(Checkout(dir).Path(binariesScript)); err == nil {
			return Checkout(dir), nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the sandbox builds Tollgate from source; run it inside a checkout")
		}
		dir = parent
	}
}

// Path turns a slash-separated path within the checkout into an absolute one.
func (c Checkout) Path(name string) string { return filepath.Join(string(c), filepath.FromSlash(name)) }

// Build compiles cmd/PROGRAM into dir and returns the binary's path.
func (c Checkout) Build(ctx context.Context, program, dir string) (string, error) {
	binary := filepath.Join(dir, program)
	args := slices.Concat([]string{"build"}, buildFlags(program), []string{"-o", binary, "./cmd/" + program})
	if output, err := c.command(ctx, "go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", program, err, output)
	}
	return binary, nil
}

// Obtain returns the path of a tool such as helm, or the directory of control-plane's programs,
// building or downloading them first if they are not cached.
func (c Checkout) Obtain(ctx context.Context, name string, progress io.Writer) (string, error) {
	cmd := c.command(ctx, c.Path(binariesScript), name)
	cmd.Stderr = progress
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", binariesScript, name, err)
	}
	return strings.TrimSpace(string(path)), nil
}

// command prepares a build step whose compilers end with it when ctx does.
func (c Checkout) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = string(c)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	return cmd
}
