package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"tollgate.dev/tollgate/test/bench/synthetic"
)

const (
	podsPerNode     = synthetic.PodsPerNode
	firstDeployment = synthetic.FirstDeployment
)

// writeDump writes the objects as `kubectl get` prints them, in the format that the name's extension says, unless
// the folder has that file. It returns the file's path.
func writeDump(dir, name string, objects iter.Seq[runtime.Object]) (string, error) {
	name = filepath.Join(dir, name)
	if _, err := os.Stat(name); err == nil {
		return name, nil
	}
	fmt.Fprintln(os.Stderr, "bench: writing", name)
	file, err := os.Create(name + ".partial")
	if err != nil {
		return "", err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	head, between, tail, encode := jsonHead, ",\n", jsonTail, jsonItem
	if filepath.Ext(name) == ".yaml" {
		head, between, tail, encode = yamlHead, "", yamlTail, yamlItem
	}
	separator := head
	for object := range objects {
		var text []byte
		if text, err = json.Marshal(object); err == nil {
			text, err = encode(text)
		}
		if err != nil {
			break
		}
		fmt.Fprintf(w, "%s%s", separator, text)
		separator = between
	}
	fmt.Fprint(w, tail)
	if err := errors.Join(err, w.Flush(), file.Close()); err != nil {
		return "", err
	}
	return name, os.Rename(file.Name(), name)
}

const (
	jsonHead = "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n"
	jsonTail = "\n    ],\n    \"kind\": \"List\",\n    \"metadata\": {\n        \"resourceVersion\": \"\"\n    }\n}\n"
	yamlHead = "apiVersion: v1\nitems:\n"
	yamlTail = "kind: List\nmetadata:\n  resourceVersion: \"\"\n"
)

func jsonItem(compact []byte) ([]byte, error) {
	sorted := jsontext.Value(compact)
	if err := sorted.Canonicalize(); err != nil {
		return nil, err
	}
	indented := bytes.NewBufferString("        ")
	err := json.Indent(indented, sorted, "        ", "    ")
	return indented.Bytes(), err
}

func yamlItem(compact []byte) ([]byte, error) {
	return yaml.JSONToYAML(fmt.Appendf(nil, "[%s]", compact))
}
