package manifest

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/internal/core/cluster"
)

const (
	batchSize = 512 << 10
	// Splitting and building take much of the time and use one core, so more batches would only wait.
	maxBatches = 4
)

// listForm is what a list is made of.
type listForm int

const (
	jsonItems listForm = iota
	yamlItems
	yamlDocuments
)

// list parses the items of a List, or a file's YAML documents, concurrently while they are being read. It yields them in order.
type list struct {
	// typeMeta is filled in as it is met, which may be after the items.
	typeMeta
	file *file
	line int
	form listForm

	filling *batch
	parsing []*batch
	// waiting holds the items from the first whose kind is still to come.
	waiting []item
}

type item struct {
	text []byte
	line int
	// above holds the comments before a document.
	above []byte

	json    []byte
	replica *corev1.Pod
	value   *fragment
	err     *Error
}

// batch is a run of items for one goroutine. Its memory is used again.
type batch struct {
	text     []byte
	items    []item
	replicas *replicaReader
	parsed   sync.WaitGroup
}

func (f *file) newList(of listForm) *list {
	return &list{file: f, line: f.line, form: of, filling: &batch{}}
}

// add copies the item's text.
func (l *list) add(it item) {
	if lines := l.file.onlyLines; lines != nil {
		if i, _ := slices.BinarySearch(lines, it.line); i == len(lines) || lines[i] > it.line+newlines(it.text) {
			l.file.hasContent = true
			return
		}
	}
	b := l.filling
	b.text = append(b.text, it.text...)
	it.text = b.text[len(b.text)-len(it.text):]
	b.items = append(b.items, it)
	if len(b.text) >= batchSize {
		if l.startBatch(); len(l.parsing) == maxBatches {
			l.filling = l.yieldBatch()
		}
	}
}

func (l *list) startBatch() {
	b, inherited := l.filling, l.ofItems()
	l.filling, l.parsing = &batch{}, append(l.parsing, b)
	if b.replicas == nil && l.file.ShareReplicas {
		b.replicas = newReplicaReader()
	}
	b.parsed.Go(func() {
		for i := range b.items {
			if l.form == yamlDocuments {
				b.items[i].parseDocument(b.replicas)
			} else {
				b.items[i].parseItem(l.form, b.replicas, inherited)
			}
		}
	})
}

// parseItem and parseDocument also decode the object, if there is a reader of replicas.
func (it *item) parseItem(of listForm, replicas *replicaReader, inherited typeMeta) {
	if it.json = it.text; of == yamlItems {
		if it.json, it.err = convertYAMLItem(it.text, it.line); it.err != nil {
			return
		}
	}
	if replicas != nil {
		if it.replica = replicas.read(it.json, inherited); it.replica != nil {
			return
		}
	}
	if it.keep(of); it.err == nil && replicas != nil {
		it.value.decodeAhead()
	}
}

func (it *item) parseDocument(replicas *replicaReader) {
	if it.value, it.err = parseYAML(it.text, it.line); it.err != nil || replicas == nil {
		return
	}
	if it.value.Kind == cluster.KindPod {
		if pod := replicas.read(it.value.json, typeMeta{}); pod != nil {
			it.value.decoded = new(*pod)
			return
		}
	}
	it.value.decodeAhead()
}

// keep gives an item a value that outlives its batch.
func (it *item) keep(of listForm) {
	if of == jsonItems {
		it.value, it.err = parseJSON(it.text, it.line)
	} else {
		it.value, it.err = newFragment(it.json, it.line, itemLocator(bytes.Clone(it.text), it.line, of))
	}
}

func itemLocator(text []byte, line int, of listForm) locator {
	if of == jsonItems {
		return newLocator(text, line, false)
	}
	return newLocator(text, line, true).under("0")
}

// yieldBatch yields the items of the oldest batch, and returns it empty.
func (l *list) yieldBatch() *batch {
	b := l.parsing[0]
	l.parsing = l.parsing[1:]
	b.parsed.Wait()
	for i := 0; i < len(b.items) && l.file.reading(); i++ {
		l.yield(b.items[i])
	}
	if b.text, b.items = b.text[:0], b.items[:0]; b.replicas != nil {
		b.replicas.release()
	}
	return b
}

func (l *list) yield(it item) {
	if pod := it.replica; pod != nil && l.waiting == nil && !l.file.failed() {
		l.file.found(&Document{
			APIVersion: "v1", Kind: cluster.KindPod, Namespace: pod.Namespace, Name: pod.Name,
			File: l.file.name, Line: it.line, JSON: it.json, locate: itemLocator(it.text, it.line, l.form), replica: pod,
		})
		return
	}
	if it.replica != nil {
		it.keep(l.form)
	}
	switch {
	case it.err != nil && (l.waiting == nil || it.err.endsFile):
		l.file.fail(it.err)
	case l.form == yamlDocuments:
		l.file.lastYAML, it.value.locate.source.above = it.value.locate.source, it.above
		l.file.emit(it.value, typeMeta{})
	case l.waiting == nil && (it.value.complete() || l.complete()):
		l.file.emit(it.value, l.ofItems())
	default:
		l.waiting = append(l.waiting, item{value: it.value, err: it.err})
	}
}

// flush yields what has been added, so that an error further on comes after it.
func (l *list) flush() {
	for l.startBatch(); len(l.parsing) > 0; {
		l.yieldBatch()
	}
}

// finish yields the items that waited for the List's kind, and reports whether the List is valid.
func (l *list) finish() bool {
	if !l.file.reading() || !l.file.acceptList(l.typeMeta, l.line) {
		return false
	}
	for i := 0; i < len(l.waiting) && l.file.reading(); i++ {
		if it := l.waiting[i]; it.err != nil {
			l.file.fail(it.err)
		} else {
			l.file.emit(it.value, l.ofItems())
		}
	}
	return l.file.reading()
}

// acceptList checks the type of a List. A bare array has none.
func (f *file) acceptList(t typeMeta, line int) bool {
	if t.APIVersion != "" && t.Kind == "" {
		// kubectl prints the kind last, and YAML that is cut short is mostly still YAML.
		f.fail(truncated(line, "this List has no kind, so it is probably truncated"))
		return false
	}
	if t.complete() {
		f.sawContent()
	}
	return true
}

// ofItems returns the type that a typed list, such as a NodeList, gives to items that have none.
func (t typeMeta) ofItems() typeMeta {
	if kind, ok := strings.CutSuffix(t.Kind, "List"); ok && kind != "" {
		return typeMeta{APIVersion: t.APIVersion, Kind: kind}
	}
	return typeMeta{}
}
