package tree

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tollgate.dev/tollgate/internal/plugin/input/manifest"
)

func pod(name string) string { return "apiVersion: v1\nkind: Pod\nmetadata: {name: " + name + "}\n" }

func read(t *testing.T, files map[string]string) *Tree {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, text := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	tree, err := Read(Input{Input: manifest.Input{Paths: []string{"."}}})
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func filesOf(t *testing.T, pass Pass) (files []string) {
	t.Helper()
	for d, err := range pass.Documents(func(note Note) { t.Errorf("within a pass: %s", note.Text) }) {
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, filepath.ToSlash(d.File))
	}
	return files
}

func TestEnvironmentsStayTogether(t *testing.T) {
	tree := read(t, map[string]string{
		"a/dev/pod.yaml": pod("a"), "a/prod/pod.yaml": pod("a"), "a/test/pod.yaml": pod("a"),
		"b/prod/pod.yaml": pod("b"), "b/test/pod.yaml": pod("b"),
		"shared.yaml": pod("shared"),
	})
	var got [][]string
	for _, pass := range tree.Passes() {
		got = append(got, filesOf(t, pass))
	}
	want := [][]string{
		{"a/dev/pod.yaml", "shared.yaml"},
		{"a/prod/pod.yaml", "b/prod/pod.yaml", "shared.yaml"},
		{"a/test/pod.yaml", "b/test/pod.yaml", "shared.yaml"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestManyFilesOfOneName(t *testing.T) {
	const n = 400
	files := map[string]string{"node.yaml": "apiVersion: v1\nkind: Node\nmetadata: {name: one}\n"}
	for i := range n {
		files[fmt.Sprintf("samples/%d.yaml", i)], files[fmt.Sprintf("apps/%d.yaml", i)] = pod("sample"), pod(fmt.Sprint("app-", i))
	}
	tree := read(t, files)
	times, total := map[string]int{}, 0
	for _, pass := range tree.Passes() {
		for _, file := range filesOf(t, pass) {
			times[file]++
			total++
		}
	}
	if len(times) != len(files) || times["node.yaml"] != n || total > maxRepeated+3*n {
		t.Errorf("%d of %d files were read, the node in %d of %d passes, and %d objects in all",
			len(times), len(files), times["node.yaml"], n, total)
	}
	if last := tree.Notes[len(tree.Notes)-1].Text; !strings.Contains(last, "judged without the other workloads") {
		t.Errorf("the last note is %q", last)
	}
}

func TestDumpInAFolderIsInEveryPass(t *testing.T) {
	dump := "apiVersion: v1\nkind: Node\nmetadata: {name: one}\n---\n" + strings.Repeat("# padding\n", streamAbove/10+1)
	passes := read(t, map[string]string{"a.yaml": pod("a"), "b.yaml": pod("a"), "dump.yaml": dump}).Passes()
	if len(passes) != 2 {
		t.Fatalf("%d passes, want 2", len(passes))
	}
	if diff := cmp.Diff([]string{"b.yaml", "dump.yaml"}, filesOf(t, passes[1])); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
