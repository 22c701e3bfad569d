package operator

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// Garbage may grow to the larger of these before it is collected.
	leastGarbageBytes   = 24 << 20
	leastGarbagePercent = 15
)

// tuneGC lowers GOGC as the heap grows. A large heap is nearly all caches, which make little garbage, so
// doubling it would waste memory. A small heap gets a high GOGC, since each collection slows admission.
func tuneGC(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for current := 100; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
		metrics.Read(live)
		if percent := garbagePercent(live[0].Value.Uint64()); percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
	}
}

func garbagePercent(liveBytes uint64) int {
	const most, step = 400, 5
	percent := min(most, 100*leastGarbageBytes/max(1, liveBytes))
	// Each change stops the world, so small ones are not made.
	return max(leastGarbagePercent, int(percent/step*step))
}
