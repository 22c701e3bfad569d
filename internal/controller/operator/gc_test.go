package operator

import "testing"

func TestGarbageShrinksInProportionAsTheHeapGrows(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 12 << 20: 200, 24 << 20: 100, 50 << 20: 45, 1 << 30: 15} {
		if got := garbagePercent(live); got != want {
			t.Errorf("with %d MiB live: %d%%, want %d%%", live>>20, got, want)
		}
	}
}
