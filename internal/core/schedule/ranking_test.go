package schedule

import (
	"fmt"
	"math"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
)

func TestRankingChoosesWhatAScanChooses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		state := NewState(&cluster.Snapshot{}, taint.Rules{})
		setNode := func(i int) {
			object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: drawLabels(t)}}
			object.Status.Allocatable = corev1.ResourceList{
				corev1.ResourceCPU: *resource.NewQuantity(rapid.Int64Range(1, 3).Draw(t, "cpu"), resource.DecimalSI),
			}
			for _, effect := range rapid.SliceOfN(rapid.SampledFrom(taint.Effects()), 0, 1).Draw(t, "effects") {
				object.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: effect}}
			}
			state.SetNode(object)
		}
		for i := range 6 {
			setNode(i)
		}
		for range 4 {
			for range rapid.IntRange(1, 4).Draw(t, "changes") {
				i := rapid.IntRange(0, 7).Draw(t, "node")
				switch node, change := state.Node(fmt.Sprint("node-", i)), rapid.IntRange(0, 6).Draw(t, "change"); {
				case node == nil || change == 6:
					setNode(i)
				case change == 5:
					state.RemoveNode(node)
				case change == 4 && len(node.Pods) > 0:
					state.Unbind(node.Pods[0])
				default:
					state.Bind(&cluster.Pod{Template: drawTemplate(t)}, node)
				}
			}
			pod := drawTemplate(t)
			pod.NodeAffinity = &corev1.NodeAffinity{}
			for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"zone", "app"}), 0, 2).Draw(t, "preferred") {
				terms := &pod.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
				*terms = append(*terms, corev1.PreferredSchedulingTerm{
					Weight: rapid.Int32Range(-1, 2).Draw(t, "weight"),
					Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
						{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{"a"}},
					}},
				})
			}
			check := state.Check(Candidate{Template: pod})
			want := check.ChooseAmong(state.Nodes())
			if got, sure := check.chooseByRank(math.MaxInt); got != want || !sure {
				t.Fatalf("the ranking gives %v, and a scan %v", got, want)
			}
			if want != nil && check.SpreadBlocksAll() {
				t.Fatalf("its spread is said to block every node, but %s fits", want.Name)
			}
			if got, sure := check.chooseByRank(2); sure && got != want {
				t.Fatalf("two looks give %v, and a scan %v", got, want)
			}
		}
	})
}
