package report

import (
	"regexp"
	"strings"
)

// A word, or an object such as "Deployment shop/web", without the punctuation after it.
var nameInSentence = regexp.MustCompile(`(?:[A-Z]\w+ \S+/)?\S*[^\s,;:.]`)

// caveat is sentences that differ only in one name.
type caveat struct {
	sentences, names []string
	// nameEnd is where the name ends in the first sentence.
	nameEnd int
}

// text is the first sentence, with the other names after its own.
func (c *caveat) text(room int) string {
	first := c.sentences[0]
	if len(c.names) < 2 {
		return first
	}
	return first[:c.nameEnd] + " (also " + some(c.names[1:], room) + ")" + first[c.nameEnd:]
}

// caveatsOf groups the sentences, in the order of each group's first.
func caveatsOf(sentences []string) []*caveat {
	type frame struct{ before, after string }
	places, uses := make([][][]int, len(sentences)), map[frame]int{}
	for i, sentence := range sentences {
		// A command stays as it can be pasted, and a number is no name.
		prose, _ := cutCommand(sentence)
		for _, at := range nameInSentence.FindAllStringIndex(prose, -1) {
			if strings.Trim(sentence[at[0]:at[1]], "0123456789,") != "" {
				places[i] = append(places[i], at)
				uses[frame{sentence[:at[0]], sentence[at[1]:]}]++
			}
		}
	}
	var caveats []*caveat
	byFrame := map[frame]*caveat{}
	for i, sentence := range sentences {
		commonest := frame{before: sentence}
		for _, at := range places[i] {
			if f := (frame{sentence[:at[0]], sentence[at[1]:]}); uses[f] > uses[commonest] {
				commonest = f
			}
		}
		nameEnd := len(sentence) - len(commonest.after)
		c := byFrame[commonest]
		if c == nil {
			c = &caveat{nameEnd: nameEnd}
			byFrame[commonest], caveats = c, append(caveats, c)
		}
		c.sentences, c.names = append(c.sentences, sentence), append(c.names, sentence[len(commonest.before):nameEnd])
	}
	return caveats
}

// onceEach says once what several sentences say of different things. With full, each keeps its own.
func onceEach(sentences []string, full bool) []string {
	if full {
		return sentences
	}
	return itemsOf(caveatsOf(sentences), func(c *caveat) string { return c.text(defaultWidth / 2) })
}
