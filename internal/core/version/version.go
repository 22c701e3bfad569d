// Package version says which build of Tollgate is running.
package version

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
)

// release is set by make dist, with -ldflags "-X tollgate.dev/tollgate/internal/core/version.release=1.2.3".
var release string

// Info describes the build of the program.
type Info struct {
	// Version is the version, without a leading v. It is `devel` when the build recorded none.
	Version string `json:"version"`
	// Commit is the git commit. It is empty when the build was not made in a checkout.
	Commit string `json:"commit"`
	// Modified is true if the checkout had uncommitted changes.
	Modified bool `json:"modified"`
	// GoVersion is the version of Go that built the program.
	GoVersion string `json:"goVersion"`
	// Platform is the operating system and the architecture, such as `linux/amd64`.
	Platform string `json:"platform"`
}

// Get describes the running program.
func Get() Info {
	build, _ := debug.ReadBuildInfo()
	return describe(release, cmp.Or(build, &debug.BuildInfo{}))
}

func describe(release string, build *debug.BuildInfo) Info {
	info := Info{
		Version:   strings.TrimPrefix(cmp.Or(release, strings.Trim(build.Main.Version, "()"), "devel"), "v"),
		GoVersion: runtime.Version(),
		Platform:  runtime.GOOS + "/" + runtime.GOARCH,
	}
	for _, setting := range build.Settings {
		switch setting.Key {
		case "vcs.revision":
			info.Commit = setting.Value
		case "vcs.modified":
			info.Modified = setting.Value == "true"
		}
	}
	return info
}

func (i Info) String() string {
	var source string
	if i.Commit != "" {
		source = fmt.Sprintf("commit %.12s, ", i.Commit)
	}
	if i.Modified {
		source += "modified, "
	}
	return fmt.Sprintf("%s (%s%s, %s)", i.Version, source, i.GoVersion, i.Platform)
}
