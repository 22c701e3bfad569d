package schedule

import (
	"encoding/json"
	"iter"
	"math/bits"
	"slices"
)

const wordSize = 64

// NodeSet is some of a cluster's nodes, as one bit for each. It is not changed once made, and the zero value is empty.
// Two sets can be combined if they come from the same nodes. In JSON it is the list of their names.
type NodeSet struct {
	// all names the cluster's nodes, in order. Its sets share it.
	all   []string
	words []uint64
}

// NewNodeSet returns the set of all of a cluster's nodes.
func NewNodeSet(names []string) NodeSet {
	s := NodeSet{all: slices.Compact(slices.Sorted(slices.Values(names)))}.blank()
	for i := range s.all {
		s.add(i)
	}
	return s
}

// blank returns an empty set of the same cluster, to be filled by add and addAll.
func (s NodeSet) blank() NodeSet {
	return NodeSet{s.all, make([]uint64, (len(s.all)+wordSize-1)/wordSize)}
}

func (s NodeSet) add(position int) { s.words[position/wordSize] |= 1 << (position % wordSize) }

func (s NodeSet) addAll(other NodeSet) {
	for i, word := range other.words {
		s.words[i] |= word
	}
}

func (s NodeSet) has(position int) bool {
	return len(s.words) > 0 && s.words[position/wordSize]&(1<<(position%wordSize)) != 0
}

func (s NodeSet) positions() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s.words {
			for ; word != 0; word &= word - 1 {
				if !yield(i*wordSize + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// first returns the lowest position, or -1.
func (s NodeSet) first() int {
	for position := range s.positions() {
		return position
	}
	return -1
}

// Len counts the nodes.
func (s NodeSet) Len() (n int) {
	for _, word := range s.words {
		n += bits.OnesCount64(word)
	}
	return n
}

// Empty reports whether there are none.
func (s NodeSet) Empty() bool { return s.first() < 0 }

// Has reports whether the named node is one.
func (s NodeSet) Has(name string) bool {
	position, found := slices.BinarySearch(s.all, name)
	return found && s.has(position)
}

// All yields their names in order.
func (s NodeSet) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		for position := range s.positions() {
			if !yield(s.all[position]) {
				return
			}
		}
	}
}

// Names returns them in order.
func (s NodeSet) Names() []string { return s.FirstNames(len(s.all)) }

// FirstNames is Names for at most so many.
func (s NodeSet) FirstNames(most int) []string {
	names := slices.Grow([]string(nil), min(most, s.Len()))
	for position := range s.positions() {
		if len(names) == most {
			break
		}
		names = append(names, s.all[position])
	}
	return names
}

// First names the first node of a set that has one.
func (s NodeSet) First() string { return s.all[s.first()] }

// Any reports whether a test holds for some node.
func (s NodeSet) Any(test func(name string) bool) bool {
	for name := range s.All() {
		if test(name) {
			return true
		}
	}
	return false
}

// Named returns the set of the cluster's nodes that have one of the names.
func (s NodeSet) Named(names []string) NodeSet {
	result := s.blank()
	for _, name := range names {
		if position, found := slices.BinarySearch(s.all, name); found {
			result.add(position)
		}
	}
	return result
}

// Union returns the nodes that are in either set.
func (s NodeSet) Union(other NodeSet) NodeSet {
	if len(s.words) == 0 {
		return other
	}
	union := NodeSet{s.all, slices.Clone(s.words)}
	union.addAll(other)
	return union
}

// Intersect returns the nodes that are in both sets. Most sets nest or lie apart, and then it allocates nothing.
func (s NodeSet) Intersect(other NodeSet) NodeSet {
	if len(s.words) == 0 || len(other.words) == 0 {
		return NodeSet{}
	}
	var common, onlyOwn, onlyOthers uint64
	for i, word := range s.words {
		others := other.words[i]
		common, onlyOwn, onlyOthers = common|word&others, onlyOwn|word&^others, onlyOthers|others&^word
	}
	switch {
	case common == 0:
		return NodeSet{}
	case onlyOwn == 0:
		return s
	case onlyOthers == 0:
		return other
	}
	result := s.blank()
	for i, word := range s.words {
		result.words[i] = word & other.words[i]
	}
	return result
}

// Within reports whether the other set has all of these nodes.
func (s NodeSet) Within(other NodeSet) bool {
	if len(other.words) == 0 {
		return s.Empty()
	}
	for i, word := range s.words {
		if word&^other.words[i] != 0 {
			return false
		}
	}
	return true
}

// without takes a set that is not the zero value.
func (s NodeSet) without(other NodeSet) NodeSet {
	result := s.blank()
	for i, word := range s.words {
		result.words[i] = word &^ other.words[i]
	}
	return result
}

// MarshalJSON writes the names.
func (s NodeSet) MarshalJSON() ([]byte, error) {
	if s.Empty() {
		return []byte("[]"), nil
	}
	return json.Marshal(s.Names())
}

// UnmarshalJSON takes the names for a cluster of their own.
func (s *NodeSet) UnmarshalJSON(data []byte) error {
	var names []string
	err := json.Unmarshal(data, &names)
	*s = NewNodeSet(names)
	return err
}
