package webhook

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"tollgate.dev/tollgate/internal/core/taint"
)

// patch is a JSON patch that names only what changes. It is built by hand, not by comparing whole
// objects, so that fields newer than this program's types pass through untouched.
type patch []jsonpatch.Operation

func (p patch) encode() ([]byte, error) { return json.Marshal(p) }

func (p *patch) add(path string, value any) {
	*p = append(*p, jsonpatch.NewOperation("add", path, value))
}

func (p *patch) remove(path string) { *p = append(*p, jsonpatch.NewOperation("remove", path, nil)) }

// tolerations turns one list into the other, leaving alone the entries that stay in order.
func (p *patch) tolerations(path string, from, to []corev1.Toleration) {
	if len(from) == 0 {
		if len(to) > 0 {
			p.add(path, to)
		}
		return
	}
	if len(to) == 0 {
		p.remove(path)
		return
	}
	at := func(i int) string { return path + "/" + strconv.Itoa(i) }
	for i, want := range to {
		for len(from) > 0 && !slices.ContainsFunc(to[i:], identicalTo(from[0])) {
			p.remove(at(i))
			from = from[1:]
		}
		if len(from) > 0 && identicalTo(from[0])(want) {
			from = from[1:]
		} else {
			p.add(at(i), want)
		}
	}
	for range from {
		p.remove(at(len(to)))
	}
}

func identicalTo(t corev1.Toleration) func(corev1.Toleration) bool {
	return func(other corev1.Toleration) bool { return t.MatchToleration(&other) && taint.SameTime(&t, &other) }
}

// entries sets keys of a string map.
func (p *patch) entries(path string, have, set map[string]string) {
	if len(have) == 0 {
		if len(set) > 0 {
			p.add(path, set)
		}
		return
	}
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if old, ok := have[key]; !ok || old != set[key] {
			p.add(entryPath(path, key), set[key])
		}
	}
}

func entryPath(path, key string) string {
	return path + "/" + strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}

func (p *patch) affinity(path string, have *corev1.Affinity, want corev1.Affinity) {
	if have == nil {
		if want != (corev1.Affinity{}) {
			p.add(path, want)
		}
		return
	}
	if have.NodeAffinity != nil && want == (corev1.Affinity{}) {
		p.remove(path)
	} else if have.NodeAffinity != nil && want.NodeAffinity == nil {
		p.remove(path + "/nodeAffinity")
	}
	setChanged(p, path+"/nodeAffinity", have.NodeAffinity, want.NodeAffinity)
	setChanged(p, path+"/podAffinity", have.PodAffinity, want.PodAffinity)
	setChanged(p, path+"/podAntiAffinity", have.PodAntiAffinity, want.PodAntiAffinity)
}

func setChanged[T any](p *patch, path string, have, want *T) {
	if want != nil && have != want && !equality.Semantic.DeepEqual(have, want) {
		p.add(path, want)
	}
}
