package manifest

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"regexp"
)

const (
	byteOrderMark = "\ufeff"
	// kubectl cluster-info dump prints container logs between these.
	logsStart = "==== START logs for container "
	logsEnd   = "==== END logs for container "
	// startSize is enough of a document to tell JSON from YAML.
	startSize = 256
)

// jsonStart matches an object with a quoted key, or an array of them. YAML's flow style does not match.
var jsonStart = regexp.MustCompile(`^(\[\s*)?(\{\s*("|\}|//|$)|$)`)

// file splits one stream into documents.
type file struct {
	*walk
	*window
	name     string
	inFolder bool

	// hasContent is set once an object, a List or an error has been met.
	hasContent bool
	// notManifest is reported only once the file turns out to hold objects too.
	notManifest *Error
	// abandoned is set when the start of the next document cannot be found.
	abandoned bool
	// comments holds the lines since the last YAML document, which is lastYAML.
	comments []byte
	lastYAML *source
	// documents holds the YAML documents that have been read and not yet yielded. Flush it before yielding anything else.
	documents *list
}

func (f *file) read(r io.Reader) {
	f.window = newWindow(r)
	f.onRead = f.progressOf(r)
	for f.reading() && len(f.peek(1)) > 0 {
		f.readNext()
	}
	if f.flushDocuments(); f.lastYAML != nil {
		f.lastYAML.below = f.comments
	}
	if f.failed() && f.reading() {
		f.abandon(NotReadable(f.name, f.err))
	}
}

// progressOf returns what tells Input.Progress how far a stream has been read.
func (f *file) progressOf(r io.Reader) func(read int64) {
	var size int64
	if opened, ok := r.(*os.File); ok {
		if info, err := opened.Stat(); err == nil && info.Mode().IsRegular() {
			size = info.Size()
		}
	}
	return func(read int64) {
		if f.Progress != nil {
			f.Progress(f.name, read, size)
		}
	}
}

func (f *file) reading() bool { return !f.stopped && !f.abandoned }

// readNext consumes a document, or a piece of what lies between documents.
func (f *file) readNext() {
	head := f.peek(startSize)
	content := bytes.TrimLeft(head, " \t\r")
	switch {
	case len(content) == 0:
		f.take(len(head))
	case hasPrefix(head, byteOrderMark):
		f.take(len(byteOrderMark))
	case isBlankOrComment(content) && len(f.comments) < MaxObjectSize:
		f.comments = append(f.comments, f.take(len(f.lineAt(0)))...)
	case isBlankOrComment(content), hasPrefix(head, "%YAML"):
		f.take(len(f.lineAt(0)))
	case isDocumentMarker(head):
		f.take(len("---"))
	case hasPrefix(head, logsStart):
		if f.flushDocuments() {
			f.skipLogs()
		}
	case jsonStart.Match(content):
		if f.take(len(head) - len(content)); f.flushDocuments() {
			f.readJSON()
		}
	default:
		f.readYAML()
		f.comments = nil
	}
}

func (f *file) skipLogs() {
	start := f.line
	for {
		line := f.take(len(f.lineAt(0)))
		if len(line) == 0 {
			f.abandon(truncated(start, "the dump is truncated: this container's log has no end"))
			return
		}
		// A log need not end with a newline.
		if bytes.Contains(line, []byte(logsEnd)) {
			return
		}
	}
}

// sawContent settles that the file is a manifest.
func (f *file) sawContent() {
	if !f.hasContent && f.notManifest != nil {
		f.send(nil, f.notManifest)
	}
	f.hasContent = true
}

func (f *file) found(document *Document) {
	f.sawContent()
	f.send(document, nil)
}

func (f *file) fail(err *Error) {
	err.File, f.abandoned = f.name, f.abandoned || err.endsFile
	if f.failed() {
		// The text only looks broken.
		err, f.abandoned = NotReadable(f.name, f.err), true
	}
	if err.InFolder = f.inFolder; err.Reason == NotObject && f.inFolder && !f.hasContent {
		f.notManifest = cmp.Or(f.notManifest, err)
		return
	}
	f.sawContent()
	f.send(nil, err)
}

func (f *file) abandon(err *Error) {
	err.endsFile = true
	f.fail(err)
}

func isBlankOrComment(line []byte) bool {
	line = bytes.TrimLeft(line, " \t\r")
	return len(line) == 0 || line[0] == '\n' || line[0] == '#'
}

// isDocumentMarker reports whether a line starts or ends a YAML document.
func isDocumentMarker(line []byte) bool {
	return startsWithWord(line, "---") || startsWithWord(line, "...") || hasPrefix(line, "---#")
}

// endsDocument reports whether a line, which is empty at the end of the stream, is past a document.
func endsDocument(line []byte) bool {
	// Files that were joined with cat keep their byte order marks.
	return len(line) == 0 || isDocumentMarker(bytes.TrimPrefix(line, []byte(byteOrderMark))) || hasPrefix(line, logsStart)
}

func startsWithWord(line []byte, word string) bool {
	return hasPrefix(line, word) && (len(line) == len(word) || line[len(word)] <= ' ')
}

func hasPrefix(text []byte, prefix string) bool { return bytes.HasPrefix(text, []byte(prefix)) }
