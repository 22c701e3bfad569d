package manifest

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"

	kubeyaml "sigs.k8s.io/yaml"
)

// The pods of a workload and the nodes of a pool differ only in names, numbers and times. A shape is an object's text without
// those values. The library converts each shape once, with a stand-in for every value, and an object's own values are then put
// where the stand-ins ended up. A value and its stand-in have no character that means anything to YAML or JSON, and are of
// one type, so the library would have treated them alike wherever they stand.
const (
	// These stand for the values in a shape. YAML forbids control characters.
	wordHole, numberHole = 1, 2
	// A stand-in is these digits and the value's index, after a letter if the value is a word.
	standInDigits, indexDigits = "7391648205", 6

	maxShapeSize  = 256 << 10
	maxShapesSize = 4 << 20
)

// shapes converts YAML to JSON, and remembers the shapes that it has met.
type shapes struct {
	known map[string]*filling
	size  int

	shape  []byte
	values [][]byte
}

// filling is the JSON of a shape: each of texts but the last is followed by the value with that index.
type filling struct {
	texts   [][]byte
	indexes []int
}

var shapesPool = sync.Pool{New: func() any { return &shapes{known: map[string]*filling{}} }}

// convert returns exactly what the library does.
func (s *shapes) convert(text []byte) ([]byte, error) {
	if len(text) > maxShapeSize || bytes.IndexByte(text, wordHole) >= 0 || bytes.IndexByte(text, numberHole) >= 0 {
		return kubeyaml.YAMLToJSON(text)
	}
	s.takeValues(text)
	f, known := s.known[string(s.shape)]
	if !known {
		if s.size += len(s.shape); s.size > maxShapesSize {
			clear(s.known)
			s.size = len(s.shape)
		}
		f = s.newFilling()
		s.known[string(s.shape)] = f
	}
	if f == nil {
		return kubeyaml.YAMLToJSON(text)
	}
	converted := make([]byte, 0, len(text))
	for i, index := range f.indexes {
		converted = append(append(converted, f.texts[i]...), s.values[index]...)
	}
	return append(converted, f.texts[len(f.indexes)]...), nil
}

// takeValues splits text into its shape and its values.
func (s *shapes) takeValues(text []byte) {
	s.shape, s.values = s.shape[:0], s.values[:0]
	copied, offset := 0, 0
	for line := range bytes.Lines(text) {
		if start, end, hole := lastValue(line); hole != 0 {
			s.shape = append(append(s.shape, text[copied:offset+start]...), hole)
			s.values, copied = append(s.values, line[start:end]), offset+end
		}
		offset += len(line)
	}
	s.shape = append(s.shape, text[copied:]...)
}

// newFilling returns nil if the shape is faulty, or if its JSON does not have each stand-in at most once.
func (s *shapes) newFilling() *filling {
	var text []byte
	var isWord []bool
	for _, c := range s.shape {
		switch c {
		case wordHole:
			text = append(text, 'w')
			fallthrough
		case numberHole:
			text, isWord = fmt.Appendf(text, "%s%0*d", standInDigits, indexDigits, len(isWord)), append(isWord, c == wordHole)
		default:
			text = append(text, c)
		}
	}
	rest, err := kubeyaml.YAMLToJSON(text)
	if err != nil || bytes.Contains(s.shape, []byte(standInDigits)) {
		return nil
	}
	f, seen := &filling{}, make([]bool, len(isWord))
	for {
		before, after, found := bytes.Cut(rest, []byte(standInDigits))
		if !found {
			f.texts = append(f.texts, before)
			return f
		}
		index, err := strconv.Atoi(string(after[:min(indexDigits, len(after))]))
		if err != nil || index < 0 || index >= len(seen) || seen[index] {
			return nil
		}
		if isWord[index] {
			before = bytes.TrimSuffix(before, []byte("w"))
		}
		f.texts, f.indexes, seen[index], rest = append(f.texts, before), append(f.indexes, index), true, after[indexDigits:]
	}
}

var inValue = func() (table [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@=+" {
		table[c] = true
	}
	return table
}()

// lastValue finds the value that ends a line, after ": " or "- " and perhaps in double quotes. hole is 0 if there is none.
func lastValue(line []byte) (start, end int, hole byte) {
	end = len(line)
	for end > 0 && (line[end-1] == '\n' || line[end-1] == '\r') {
		end--
	}
	quoted := end > 0 && line[end-1] == '"'
	if quoted {
		end--
	}
	if end == 0 || line[end-1] == ':' {
		return 0, 0, 0
	}
	for start = end; start > 0 && inValue[line[start-1]]; {
		start--
	}
	before, value := line[:start], line[start:end]
	if quoted {
		if before, quoted = bytes.CutSuffix(before, []byte(`"`)); !quoted {
			return 0, 0, 0
		}
	}
	switch n := len(before); {
	case len(value) == 0 || n < 2 || before[n-1] != ' ' || before[n-2] != ':' && before[n-2] != '-':
		return 0, 0, 0
	case quoted:
		return start, end, wordHole
	default:
		return start, end, holeFor(value)
	}
}

// holeFor returns 0 unless an unquoted value is surely a string, or a number that JSON writes the same.
func holeFor(value []byte) byte {
	isLetter := func(c byte) bool { return 'a' <= c|' ' && c|' ' <= 'z' }
	if isLetter(value[0]) || value[0] == '/' {
		// It may be one of y, n, yes, no, on, off, true, false and null.
		if len(value) <= len("false") && bytes.IndexByte([]byte("ynotf"), value[0]|' ') >= 0 {
			return 0
		}
		return wordHole
	}
	var digits, dots, letters int
	for _, c := range value {
		switch {
		case '0' <= c && c <= '9':
			digits++
		case c == '.':
			dots++
		case isLetter(c) && c|' ' != 'e':
			letters++
		}
	}
	hasBase := len(value) > 1 && value[0] == '0' && bytes.IndexByte([]byte("xXoObB_"), value[1]) >= 0
	switch {
	case value[0] < '0' || value[0] > '9' || hasBase:
		return 0
	case letters > 0 || dots > 1:
		return wordHole
	case digits == len(value) && digits <= 18 && (value[0] != '0' || digits == 1):
		return numberHole
	default:
		return 0
	}
}
