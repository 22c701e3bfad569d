package manifest

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/bits"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// measureJSON returns the size of a value, or for a List that of its head: all that comes before the first item.
func measureJSON(decoder *jsontext.Decoder) (size int, isList bool, err error) {
	token, err := decoder.ReadToken()
	for err == nil && token.Kind() != '[' && decoder.StackDepth() > 0 {
		if isKey := token.Kind() == '"'; isKey && (token.String() != "items" || decoder.PeekKind() != '[') {
			err = decoder.SkipValue()
		}
		if err == nil {
			token, err = decoder.ReadToken()
		}
	}
	size, isList = int(decoder.InputOffset()), decoder.StackDepth() > 0
	if err == nil && isList && decoder.PeekKind() != ']' {
		// Until an item is consumed, text that only looks like JSON can still be read as YAML.
		err = decoder.SkipValue()
	}
	return size, isList, err
}

// streamJSONList cuts the objects out of a List. What is left, with a null in their place, is read as a List of its own.
// So the decoder judges all that is unusual.
func (f *file) streamJSONList(headSize int) {
	items := f.newList(jsonItems)
	head := bytes.ReplaceAll(f.take(headSize), []byte("\n"), []byte(" "))
	if start, err := parseJSON(slices.Concat(head, []byte("]}")), f.line); err == nil {
		items.typeMeta = start.typeMeta
	}
	if f.cutObjects(items) {
		head = append(head, "null"...)
	}
	if items.flush(); !f.reading() {
		return
	}
	line := f.line
	text, err := newJSONDecoder(io.MultiReader(bytes.NewReader(head), &lookahead{window: f.window})).ReadValue()
	if err != nil {
		f.abandon(explainJSON(slices.Concat(head, f.peek(len(f.data)+startSize)), line, err))
		return
	}
	f.take(len(text) - len(head))
	if rest, err := parseJSON(text, line); err != nil {
		f.fail(err)
	} else if items.typeMeta = rest.typeMeta; items.finish() {
		f.emit(rest, typeMeta{})
	}
}

// cutObjects consumes the objects at the start of an array, and reports whether there were any. It only counts
// braces: validating here too would cost a dump a seventh more time.
func (f *file) cutObjects(items *list) (found bool) {
	var object, comma []byte
	for f.reading() {
		ahead := f.peek(readSize)
		rest, separated := bytes.CutPrefix(bytes.TrimLeft(ahead, jsonSpace), comma)
		if rest = bytes.TrimLeft(rest, jsonSpace); !separated || !hasPrefix(rest, "{") {
			break
		}
		gap := len(ahead) - len(rest)
		var size int
		if object, size = cutObject(object[:0], f.data[gap:min(len(f.data), MaxObjectSize)]); size > 0 {
			f.take(gap)
			items.add(item{text: object, line: f.line})
			f.take(size)
			found, comma = true, []byte(",")
		} else if held := len(f.data); held >= MaxObjectSize || len(f.peek(2*held+4*readSize)) == held {
			break
		}
	}
	return found
}

// cutObject appends the object that starts text to out, and returns its size in text: 0 if text ends first.
// It leaves out indentation, which is half of a dump, but keeps the lines.
func cutObject(out, text []byte) (object []byte, size int) {
	depth, copied := 0, 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i = skipLetters(text, i+1); i < len(text) && text[i] != '"'; i = skipLetters(text, i+1) {
				if text[i] == '\\' {
					i++
				}
			}
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return append(out, text[copied:i+1]...), i + 1
			}
		case '\n':
			out = append(out, text[copied:i+1]...)
			copied = skipSpaces(text, i+1)
			i = copied - 1
		}
	}
	return out, 0
}

// eachByte repeats a byte eight times, so that eight bytes can be compared at once.
const eachByte = 0x0101010101010101

// skipLetters returns the index of the next quote or backslash from i, or else one near the end of text.
func skipLetters(text []byte, i int) int {
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[i:])
		quotes, backslashes := word^'"'*eachByte, word^'\\'*eachByte
		// Only a zero byte gains its top bit by losing one.
		if found := ((quotes-eachByte)&^quotes | (backslashes-eachByte)&^backslashes) & (0x80 * eachByte); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	return i
}

// skipSpaces is the same for the next byte that is no space.
func skipSpaces(text []byte, i int) int {
	for ; i+8 <= len(text); i += 8 {
		if other := binary.LittleEndian.Uint64(text[i:]) ^ ' '*eachByte; other != 0 {
			return i + bits.TrailingZeros64(other)/8
		}
	}
	return i
}
