package report

import (
	"cmp"
	"slices"
)

// tally records whom each sentence is about, so that it need be said only once.
type tally struct {
	sentences []string
	about     map[string][]string
}

func (t *tally) add(sentences []string, names ...string) {
	if t.about == nil {
		t.about = map[string][]string{}
	}
	for _, sentence := range sentences {
		if t.about[sentence] == nil {
			t.sentences = append(t.sentences, sentence)
		}
		t.about[sentence] = append(t.about[sentence], names...)
	}
}

// commonestFirst returns the sentences, by how many each is about.
func (t *tally) commonestFirst() []string {
	return slices.SortedStableFunc(slices.Values(t.sentences), func(a, b string) int {
		return cmp.Compare(len(t.about[b]), len(t.about[a]))
	})
}

// naming returns the sentences, each with a few of its names.
func (t *tally) naming(room int) []string {
	sentences := t.commonestFirst()
	for i, sentence := range sentences {
		sentences[i] += " (" + some(t.about[sentence], room) + ")"
	}
	return sentences
}

// onceEach returns a tally in which sentences that differ only in one name are one.
func (t *tally) onceEach() *tally {
	var merged tally
	for _, c := range caveatsOf(t.sentences) {
		var names []string
		for _, sentence := range c.sentences {
			names = append(names, t.about[sentence]...)
		}
		merged.add([]string{c.text(defaultWidth / 2)}, slices.Compact(names)...)
	}
	return &merged
}
