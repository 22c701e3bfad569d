package cluster

import (
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// WrittenAnnotation stands in a snapshot for a namespace's managedFields. It holds WriteTimes as JSON.
const WrittenAnnotation = "snapshot.tollgate.dev/written"

// WriteTimes holds, by key, the latest write of a field manager that owns a label or an annotation. That write may have been
// to another field, so the key was set then or earlier.
type WriteTimes struct {
	Labels      map[string]time.Time `json:"labels,omitempty"`
	Annotations map[string]time.Time `json:"annotations,omitempty"`
}

// WriteTimes dates the namespace's labels and annotations.
func (n *Namespace) WriteTimes() WriteTimes {
	times := WriteTimes{Labels: map[string]time.Time{}, Annotations: map[string]time.Time{}}
	if text, ok := n.Annotations[WrittenAnnotation]; ok && len(n.ManagedFields) == 0 {
		if json.Unmarshal([]byte(text), &times) != nil {
			return WriteTimes{}
		}
	}
	for _, entry := range n.ManagedFields {
		var fields struct {
			Metadata struct {
				Labels      map[string]struct{} `json:"f:labels"`
				Annotations map[string]struct{} `json:"f:annotations"`
			} `json:"f:metadata"`
		}
		if text, err := json.Marshal(entry.FieldsV1); err != nil || entry.Time == nil || json.Unmarshal(text, &fields) != nil {
			continue
		}
		note := func(byKey map[string]time.Time, owned map[string]struct{}) {
			for field := range owned {
				if key, ok := strings.CutPrefix(field, "f:"); ok && entry.Time.After(byKey[key]) {
					byKey[key] = entry.Time.UTC()
				}
			}
		}
		note(times.Labels, fields.Metadata.Labels)
		note(times.Annotations, fields.Metadata.Annotations)
	}
	return times
}

// LastWritten returns a time after which none of these labels and annotations was set. known is false if the namespace has
// one of them with no date.
func (n *Namespace) LastWritten(labels, annotations []string) (last time.Time, known bool) {
	times, known := n.WriteTimes(), true
	look := func(keys []string, present map[string]string, byKey map[string]time.Time) {
		for _, key := range keys {
			if _, has := present[key]; !has || key == corev1.LabelMetadataName {
				continue
			}
			if at, dated := byKey[key]; !dated {
				known = false
			} else if at.After(last) {
				last = at
			}
		}
	}
	look(labels, n.Labels, times.Labels)
	look(annotations, n.Annotations, times.Annotations)
	return last, known
}
