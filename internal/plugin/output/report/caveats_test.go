package report

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEachCaveatIsSaidOnce(t *testing.T) {
	for name, test := range map[string]struct{ sentences, want []string }{
		"one name differs": {
			[]string{"new nodes of pool a, which stay", "budgets: the input has none", "new nodes of pool b, which stay"},
			[]string{"new nodes of pool a (also b), which stay", "budgets: the input has none"},
		},
		"objects of several kinds": {
			[]string{"Deployment shop/web: was not read.", "Job ml/train: was not read."},
			[]string{"Deployment shop/web (also Job ml/train): was not read."},
		},
		"many names": {
			[]string{"claim a waits", "claim b waits", "claim c waits", "claim d waits", "claim e waits"},
			[]string{"claim a (also b, c, d and 1 more) waits"},
		},
		"two names differ": {sentences: []string{"claim a needs volume x", "claim b needs volume y"}},
		"numbers differ":   {sentences: []string{"3 nodes are down", "1,200 nodes are down"}},
		"commands differ":  {sentences: []string{"to see why: kubectl get a", "to see why: kubectl get b"}},
	} {
		t.Run(name, func(t *testing.T) {
			want := test.want
			if want == nil {
				want = test.sentences
			}
			if diff := cmp.Diff(want, onceEach(test.sentences, false)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(test.sentences, onceEach(test.sentences, true)); diff != "" {
				t.Errorf("in full (-want +got):\n%s", diff)
			}
		})
	}
}
