package cluster

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// SelectorIndex finds, among many selectors, those that match some labels. Its zero value is empty.
type SelectorIndex[T any] struct {
	selectors []labels.Selector
	items     []T
	// byLabel files each selector's position under labels of which it demands one. unfiled has those that demand none.
	byLabel map[label][]int
	unfiled []int
}

type label struct{ key, value string }

// Len counts the selectors.
func (x *SelectorIndex[T]) Len() int { return len(x.items) }

// Add files an item under the demand of its selector that the fewest others share so far.
func (x *SelectorIndex[T]) Add(selector labels.Selector, item T) {
	position := len(x.items)
	x.selectors, x.items = append(x.selectors, selector), append(x.items, item)
	requirements, selectable := selector.Requirements()
	var rarest []label
	least := 0
	for _, r := range requirements {
		if !slices.Contains([]selection.Operator{selection.In, selection.Equals, selection.DoubleEquals}, r.Operator()) {
			continue
		}
		var demand []label
		count := 0
		for value := range r.Values() {
			demand, count = append(demand, label{r.Key(), value}), count+len(x.byLabel[label{r.Key(), value}])
		}
		if rarest == nil || count < least {
			rarest, least = demand, count
		}
	}
	if rarest == nil && selectable {
		x.unfiled = append(x.unfiled, position)
	}
	if x.byLabel == nil {
		x.byLabel = map[label][]int{}
	}
	for _, l := range rarest {
		x.byLabel[l] = append(x.byLabel[l], position)
	}
}

// Matching returns the items whose selectors match, in the order in which they were added. x may be nil.
func (x *SelectorIndex[T]) Matching(set map[string]string) (items []T) {
	if x == nil || len(x.items) == 0 {
		return nil
	}
	positions := append(make([]int, 0, 8), x.unfiled...)
	for key, value := range set {
		positions = append(positions, x.byLabel[label{key, value}]...)
	}
	slices.Sort(positions)
	for _, i := range positions {
		if x.selectors[i].Matches(labels.Set(set)) {
			items = append(items, x.items[i])
		}
	}
	return items
}
