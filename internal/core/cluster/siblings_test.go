package cluster

import (
	"reflect"
	"testing"

	"sigs.k8s.io/randfill"
)

func TestEqualTemplatesSeesEveryField(t *testing.T) {
	fill := func(seed int64) *Template {
		template := &Template{}
		randfill.NewWithSeed(seed).NilChance(0.2).NumElements(0, 2).MaxDepth(6).Fill(template)
		return template
	}
	for seed := range int64(10) {
		a := fill(seed)
		for _, other := range []*Template{fill(seed), fill(seed + 1)} {
			for i := range reflect.TypeFor[Template]().NumField() {
				b := *a
				reflect.ValueOf(&b).Elem().Field(i).Set(reflect.ValueOf(other).Elem().Field(i))
				if want := reflect.DeepEqual(a, &b); equalTemplates(a, &b) != want {
					t.Errorf("seed %d, %s: want %v", seed, reflect.TypeFor[Template]().Field(i).Name, want)
				}
			}
		}
	}
}
