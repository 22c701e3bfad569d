// Command kubectl-tollgate is the kubectl plugin: it shows where pods can go, and why.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"tollgate.dev/tollgate/internal/plugin/cli"
)

func main() {
	if os.Getenv("GOGC") == "" {
		tuneCollector()
	}
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	os.Exit(cli.Run(context.Background(), os.Args[1:], streams))
}

// tuneCollector puts off the next collection until the heap is 32 MiB, which a small answer never reaches.
func tuneCollector() {
	debug.SetGCPercent(800)
	afterCollection()
}

// afterCollection lets the heap grow threefold between collections, up to roomyHeap. From there it grows by half: by default
// it would reach twice what a large cluster needs.
func afterCollection() {
	const roomyHeap = 224 << 20
	// Nothing refers to this object, so the next collection runs its cleanup.
	runtime.AddCleanup(new(*byte), func(struct{}) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		debug.SetGCPercent(min(max(50, int(100*roomyHeap/(live[0].Value.Uint64()+1))-100), 200))
		afterCollection()
	}, struct{}{})
}
