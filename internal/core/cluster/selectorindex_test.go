package cluster

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestSelectorIndexFindsWhatAScanFinds(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	demands := []string{"a=1", "a==2", "b=1", "a in (1,2)", "b in (2,3)", "a notin (1)", "b!=2", "a", "!b"}
	var index SelectorIndex[int]
	selectors := []labels.Selector{labels.Nothing()}
	index.Add(selectors[0], 0)
	for range 300 {
		var parts []string
		for range r.IntN(4) {
			parts = append(parts, demands[r.IntN(len(demands))])
		}
		selector, err := labels.Parse(strings.Join(parts, ","))
		if err != nil {
			t.Fatal(err)
		}
		index.Add(selector, len(selectors))
		selectors = append(selectors, selector)

		set := labels.Set{}
		for range r.IntN(4) {
			set[[]string{"a", "b", "c"}[r.IntN(3)]] = []string{"1", "2", "3"}[r.IntN(3)]
		}
		var want []int
		for i, s := range selectors {
			if s.Matches(set) {
				want = append(want, i)
			}
		}
		if got := index.Matching(set); !slices.Equal(got, want) {
			t.Fatalf("%v matches the selectors %v, want %v", set, got, want)
		}
	}
}
