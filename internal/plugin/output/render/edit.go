package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

// An edit takes a field's JSON, nil if the field is absent, and returns its new JSON, or nil.
type edit func(json.RawMessage) (json.RawMessage, error)

// writeTemplate writes the fields in which the two templates differ, and no others.
func writeTemplate(object json.RawMessage, templatePath []string, before, after *cluster.Template) (json.RawMessage, error) {
	var failure error
	write := func(changed bool, change edit, path ...string) {
		if changed && failure == nil {
			object, failure = editAt(object, slices.Concat(templatePath, path), change)
		}
	}
	same := equality.Semantic.DeepEqual
	write(!same(before.Tolerations, after.Tolerations), setTolerations(before.Tolerations, after.Tolerations), "spec", "tolerations")
	write(!same(before.NodeSelector, after.NodeSelector), setSelector(before.NodeSelector, after.NodeSelector), "spec", "nodeSelector")
	writeAffinity := func(changed bool, change edit, name string) {
		write(changed, unlessVariable(change), "spec", "affinity", name)
	}
	writeAffinity(!same(before.PodAffinity, after.PodAffinity), setIf(after.PodAffinity != nil, after.PodAffinity), "podAffinity")
	writeAffinity(!same(before.AntiAffinity, after.AntiAffinity), setIf(after.AntiAffinity != nil, after.AntiAffinity), "podAntiAffinity")
	writeAffinity(!same(before.NodeAffinity, after.NodeAffinity), setIf(after.NodeAffinity != nil, after.NodeAffinity), "nodeAffinity")
	for _, key := range []string{
		v1alpha1.AppliedAnnotation, v1alpha1.WildcardsAnnotation, v1alpha1.InjectedAnnotation, v1alpha1.ConfinedAnnotation,
	} {
		_, had := before.Annotations[key]
		value, has := after.Annotations[key]
		write(has && value != before.Annotations[key], set(value), "metadata", "annotations", key)
		write(had && !has, remove, "metadata", "annotations", key)
	}
	write(len(before.Annotations) > 0 && len(after.Annotations) == 0, remove, "metadata", "annotations")
	return object, failure
}

// editAt makes the maps on the way to the field where they are absent or null.
func editAt(data json.RawMessage, path []string, change edit) (json.RawMessage, error) {
	if len(path) == 0 {
		return change(data)
	}
	var fields map[string]json.RawMessage
	if data != nil {
		if err := json.Unmarshal(data, &fields); err != nil {
			return nil, err
		}
	}
	if fields == nil {
		fields = map[string]json.RawMessage{}
	}
	var err error
	if fields[path[0]], err = editAt(fields[path[0]], path[1:], change); err != nil {
		return nil, err
	}
	if fields[path[0]] == nil {
		delete(fields, path[0])
	}
	return json.Marshal(fields)
}

func remove(json.RawMessage) (json.RawMessage, error) { return nil, nil }

func set[T any](value T) edit {
	return func(json.RawMessage) (json.RawMessage, error) { return json.Marshal(value) }
}

func setIf[T any](present bool, value T) edit {
	if !present {
		return remove
	}
	return set(value)
}

// unlessVariable refuses to replace a field that holds a variable, whose default would take its place.
func unlessVariable(change edit) edit {
	return func(data json.RawMessage) (json.RawMessage, error) {
		if bytes.Contains(data, []byte("${")) {
			return nil, errors.New("its affinity holds a variable; substitute that first, as with envsubst")
		}
		return change(data)
	}
}

// setSelector keeps the unchanged entries as they were written, with their variables.
func setSelector(before, after map[string]string) edit {
	return func(data json.RawMessage) (json.RawMessage, error) {
		written := map[string]string{}
		if len(before) > 0 || bytes.Contains(data, []byte("${")) {
			if err := json.Unmarshal(data, &written); err != nil {
				return nil, err
			}
		}
		for key := range before {
			if _, kept := after[key]; !kept {
				delete(written, key)
			}
		}
		for key, value := range after {
			if old, had := before[key]; !had || old != value {
				written[key] = value
			}
		}
		return setIf(len(written) > 0, written)(data)
	}
}

// setTolerations keeps the entries that were there as they were written.
func setTolerations(before, after []corev1.Toleration) edit {
	return func(data json.RawMessage) (json.RawMessage, error) {
		var written []json.RawMessage
		var err error
		if data != nil {
			err = json.Unmarshal(data, &written)
		}
		entries := make([]json.RawMessage, len(after))
		for i, toleration := range after {
			j := slices.IndexFunc(before, func(t corev1.Toleration) bool { return equality.Semantic.DeepEqual(t, toleration) })
			if j >= 0 && j < len(written) {
				entries[i] = written[j]
				continue
			}
			entry, failure := json.Marshal(toleration)
			entries[i], err = entry, errors.Join(err, failure)
		}
		if err != nil {
			return nil, err
		}
		return json.Marshal(entries)
	}
}
