package manifest

import (
	"bytes"
	"cmp"
	"regexp"
)

// streamAbove is the size from which a YAML List is cut into items by its indentation, rather than
// parsed whole: a parsed document takes some fifty times its size in memory.
const streamAbove = 256 << 10

// anchoredValue matches an anchor, but not the & of a URL or a shell command.
var anchoredValue = regexp.MustCompile(`[:-] +&[\w-]+\s`)

func (f *file) readYAML() {
	size, fits := f.measure(cmp.Or(f.streamAbove, streamAbove), endsDocument)
	if !fits {
		items, isList := findItems(f.data[:size])
		if !isList {
			size, fits = f.measure(MaxObjectSize, endsDocument)
		} else if anchoredValue.Match(f.data[:size]) {
			// An alias may refer to another item, so such a List is parsed whole if it can be.
			size, fits = f.measure(maxYAMLSize, endsDocument)
		}
		if !fits && isList {
			if f.flushDocuments() {
				f.streamYAMLList(items)
			}
			return
		}
	}
	line := f.line
	if fits && !IsStack(f.data[:size]) {
		f.addDocument(item{text: f.take(size), line: line, above: f.comments})
		return
	}
	if !f.flushDocuments() {
		return
	}
	if fits {
		f.readStack(f.take(size), line)
	} else {
		f.abandon(tooLarge(line, "this document"))
	}
}

// addDocument has a YAML document parsed while the next ones are read.
func (f *file) addDocument(document item) {
	if f.documents == nil {
		f.documents = f.newList(yamlDocuments)
	}
	if f.documents.add(document); len(document.text) > batchSize {
		// Several of this size at once would take too much memory.
		f.flushDocuments()
	}
}

// flushDocuments yields the YAML documents that are being parsed, and reports whether to read on.
func (f *file) flushDocuments() bool {
	if f.documents != nil {
		f.documents.flush()
		f.documents = nil
	}
	return f.reading()
}

// measure returns the size of the window's first line and of those after it that are not an end.
func (f *file) measure(limit int, isEnd func(line []byte) bool) (size int, fits bool) {
	for size = len(f.lineAt(0)); size <= limit; {
		line := f.lineAt(size)
		if isEnd(line) {
			return size, true
		}
		size += len(line)
	}
	return size, false
}

// findItems returns where the first item of a top-level block sequence named items starts.
func findItems(text []byte) (offset int, found bool) {
	afterKey := false
	for line := range bytes.Lines(text) {
		if !isBlankOrComment(line) {
			if afterKey {
				return offset, startsItem(line, indentOf(line))
			}
			rest, isKey := bytes.CutPrefix(line, []byte("items:"))
			afterKey = isKey && isBlankOrComment(rest)
		}
		offset += len(line)
	}
	return 0, false
}

func indentOf(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " ")) }

func startsItem(line []byte, indent int) bool {
	return indentOf(line) == indent && startsWithWord(line[indent:], "-")
}

func (f *file) streamYAMLList(firstItem int) {
	items := f.newList(yamlItems)
	f.readListFields(items, firstItem)

	indent := indentOf(f.lineAt(0))
	endsItem := func(line []byte) bool { return len(line) == 0 || indentOf(line) <= indent && !isBlankOrComment(line) }
	for f.reading() && startsItem(f.lineAt(0), indent) {
		size, fits := f.measure(MaxObjectSize, endsItem)
		if !fits {
			if items.flush(); f.reading() {
				f.abandon(tooLarge(f.line, "this item"))
			}
			return
		}
		line := f.line
		items.add(item{text: f.take(size), line: line})
	}
	items.flush()

	if f.reading() && !endsDocument(f.lineAt(0)) {
		if size, fits := f.measure(MaxObjectSize, endsDocument); fits && indentOf(f.data) == 0 {
			f.readListFields(items, size)
		} else {
			f.abandon(syntaxError(f.line, "invalid YAML: this line belongs to no item of the List", "check its indentation"))
		}
	}
	items.finish()
}

// readListFields consumes the part of a List that comes before or after its items.
func (f *file) readListFields(items *list, size int) {
	line := f.line
	fields, err := parseYAML(f.take(size), line)
	if err != nil {
		f.abandon(err)
		return
	}
	items.typeMeta = fields.or(items.typeMeta)
}

// convertYAMLItem reads an item with its dash, which is a sequence of one.
func convertYAMLItem(text []byte, line int) ([]byte, *Error) {
	sequence, err := convertYAML(text, line, false)
	if err != nil {
		return nil, err
	}
	return sequence[1 : len(sequence)-1], nil
}
