package schedule

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
)

func drawResources(t *rapid.T) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, "example.com/gpu"} {
		list[name] = *resource.NewQuantity(rapid.Int64Range(0, 3).Draw(t, "amount"), resource.DecimalSI)
	}
	return list
}

// drawNode makes nodes that mostly look alike, so that a difference which Samples overlooks is the only one.
func drawNode(t *rapid.T, name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	node.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
	maps.Copy(node.Labels, drawLabels(t))
	for _, add := range rapid.SliceOfN(rapid.SampledFrom([]func(){
		func() { node.Status.Allocatable = drawResources(t) },
		func() { node.Status.Allocatable = nil },
		func() {
			pods := resource.NewQuantity(rapid.Int64Range(0, 2).Draw(t, "pods"), resource.DecimalSI)
			node.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: *pods}
		},
		func() { node.Labels["size"] = rapid.SampledFrom([]string{"1", "3", "large"}).Draw(t, "size") },
		func() { node.Labels[corev1.LabelOSStable] = "windows" },
		func() { node.Spec.Unschedulable = true },
		func() {
			node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: rapid.SampledFrom(taint.Effects()).Draw(t, "effect")}}
		},
		func() { node.Status.DeclaredFeatures = []string{"Feature"} },
		func() {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue}}
		},
	}), 0, 1).Draw(t, "traits") {
		add()
	}
	return node
}

func drawNodeSelector(t *rapid.T) *corev1.NodeSelector {
	requirements := rapid.SliceOfN(rapid.SampledFrom([]corev1.NodeSelectorRequirement{
		{Key: "zone", Operator: corev1.NodeSelectorOpIn, Values: []string{"c", "a", "b"}},
		{Key: "app", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"a"}},
		{Key: "app", Operator: corev1.NodeSelectorOpExists},
		{Key: "zone", Operator: corev1.NodeSelectorOpDoesNotExist},
		{Key: "size", Operator: corev1.NodeSelectorOpGt, Values: []string{"2"}},
	}), 0, 2)
	byName := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{"node-1"}}
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
		{MatchExpressions: requirements.Draw(t, "requirements")},
		{MatchFields: rapid.SliceOfN(rapid.Just(byName), 0, 1).Draw(t, "fields")},
	}}
}

func drawDemandingTemplate(t *rapid.T) *cluster.Template {
	pod := drawTemplate(t)
	for _, add := range rapid.SliceOfN(rapid.SampledFrom([]func(){
		func() { pod.Requests = drawResources(t) },
		func() { pod.OS = corev1.Linux },
		func() { pod.Features = []string{"Feature"} },
		func() { pod.HostPorts = []corev1.ContainerPort{{HostPort: 80, Protocol: corev1.ProtocolUDP}} },
		func() {
			pod.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: drawNodeSelector(t)}
		},
		func() {
			claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
			pod.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
		},
		func() {
			pod.AntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
				{TopologyKey: corev1.LabelHostname, LabelSelector: drawSelector(t)},
			}}
		},
		func() { pod.TopologySpread = append(pod.TopologySpread, drawHostnameSpread(t)) },
	}), 0, 2).Draw(t, "demands") {
		add()
	}
	return pod
}

func drawHostnameSpread(t *rapid.T) corev1.TopologySpreadConstraint {
	policies := rapid.SampledFrom([]corev1.NodeInclusionPolicy{corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore})
	return corev1.TopologySpreadConstraint{
		TopologyKey: corev1.LabelHostname, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector: &metav1.LabelSelector{MatchLabels: drawLabels(t)}, MinDomains: new(rapid.Int32Range(1, 4).Draw(t, "minDomains")),
		NodeAffinityPolicy: new(policies.Draw(t, "affinityPolicy")), NodeTaintsPolicy: new(policies.Draw(t, "taintsPolicy")),
	}
}

func drawState(t *rapid.T) *State {
	snapshot := &cluster.Snapshot{Storage: cluster.Storage{
		Claims:  map[cluster.Ref]*cluster.Claim{{Name: "data"}: {Volume: "disk"}},
		Volumes: map[string]*cluster.Volume{"disk": {Nodes: drawNodeSelector(t), ZoneLabelled: rapid.Bool().Draw(t, "extended")}},
	}}
	for i := range rapid.IntRange(1, 6).Draw(t, "nodes") {
		name := fmt.Sprint("node-", i)
		snapshot.Nodes = append(snapshot.Nodes, drawNode(t, name))
		for j := range rapid.IntRange(0, 2).Draw(t, "residents") {
			pod := &cluster.Pod{Name: fmt.Sprint(name, "-", j), Node: name, Stored: true, Template: drawDemandingTemplate(t)}
			if rapid.IntRange(0, 9).Draw(t, "nominated") == 9 {
				pod.Node, pod.Nominated = "", name
			}
			snapshot.Pods = append(snapshot.Pods, pod)
		}
	}
	state := NewState(snapshot, taint.Rules{})
	state.Extend(func(_ *Check, node *Node) []Reason {
		return []Reason{{Type: ReasonVolume, Message: "not on " + node.Name}}
	})
	return state
}

// answerOn words all that a sample answers for, and keeps in most the greatest amounts that are free with that answer.
func answerOn(check *Check, node *Node, most map[string]int64) string {
	fit := check.Fit(node)
	refusal, _ := KubeletRefusal(node.Node, check.Template, taint.Rules{})
	answer := groupingText(fit) + refusal.Message
	for _, reason := range fit.Reasons {
		if reason.Free != nil {
			key := answer + string(reason.Resource)
			most[key] = max(most[key], reason.Free.MilliValue())
		}
	}
	return answer
}

func groupingText(fit Fit) string {
	text := fmt.Sprint(fit.Verdict, fit.EvictAfterSeconds != nil)
	for _, reason := range fit.Reasons {
		text += "; " + reason.Message
	}
	return text
}

func TestSamplesAnswerForEveryNode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		state := drawState(t)
		// Each round changes the state under the index that the one before has built.
		for range 3 {
			candidate := Candidate{Template: drawDemandingTemplate(t)}
			node := rapid.SampledFrom(state.Nodes()).Draw(t, "node")
			if len(node.Pods) > 0 && rapid.Bool().Draw(t, "replaces") {
				candidate.Replaces = node.Pods[:1]
			}
			check := state.Check(candidate)
			want, wantFree, got, gotFree := map[string]string{}, map[string]int64{}, map[string]string{}, map[string]int64{}
			for _, node := range state.Nodes() {
				want[node.Name] = answerOn(check, node, wantFree)
			}
			for _, sample := range check.Samples() {
				answer := answerOn(check, sample.Node, gotFree)
				for name := range sample.For.All() {
					got[name] += answer
				}
			}
			if !maps.Equal(want, got) || !maps.Equal(wantFree, gotFree) {
				t.Fatalf("(-each node +samples):\n%s%s", cmp.Diff(want, got), cmp.Diff(wantFree, gotFree))
			}
			switch change := rapid.IntRange(0, 2).Draw(t, "change"); {
			case change == 0:
				state.Bind(&cluster.Pod{Template: candidate.Template}, node)
			case change == 1 && len(node.Pods) > 0:
				state.Unbind(node.Pods[0])
			default:
				state.SetNode(drawNode(t, rapid.SampledFrom([]string{"added", node.Name}).Draw(t, "name")))
			}
		}
	})
}

func TestASpreadOverHostnamesIsLikeOneOverAnyKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		state, pod := drawState(t), drawTemplate(t)
		for _, node := range state.Nodes() {
			node.Labels["machine"] = node.Name
		}
		pod.TopologySpread = []corev1.TopologySpreadConstraint{drawHostnameSpread(t)}
		byHostname := state.Check(Candidate{Template: pod})
		pod.TopologySpread[0].TopologyKey = "machine"
		byMachine := state.Check(Candidate{Template: pod})
		for _, node := range state.Nodes() {
			if got, want := byHostname.Feasible(node), byMachine.Feasible(node); got != want {
				t.Fatalf("%s is feasible: %t, want %t", node.Name, got, want)
			}
		}
	})
}

func TestNodeSetsAreLikeListsOfNames(t *testing.T) {
	var names []string
	for i := range 2*wordSize + 1 {
		names = append(names, fmt.Sprintf("node-%03d", i))
	}
	all := NewNodeSet(names)
	where := func(test func(string) bool) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !test(name) })
	}
	rapid.Check(t, func(t *rapid.T) {
		some := rapid.SliceOf(rapid.SampledFrom(names))
		a, b := some.Draw(t, "a"), some.Draw(t, "b")
		// An empty one is the zero value.
		setA, setB := all.Named(a).Intersect(all), all.Named(b).Intersect(all)
		check := func(what string, set NodeSet, want []string) {
			text, _ := json.Marshal(set)
			var decoded NodeSet
			if err := json.Unmarshal(text, &decoded); err != nil || text[0] != '[' || !slices.Equal(decoded.Names(), want) ||
				!slices.Equal(where(set.Has), want) || set.Len() != len(want) || !slices.Equal(set.FirstNames(2), want[:min(2, len(want))]) {
				t.Fatalf("the %s is %s, want %v", what, text, want)
			}
		}
		check("union", setA.Union(setB), where(func(name string) bool { return slices.Contains(a, name) || slices.Contains(b, name) }))
		both := where(func(name string) bool { return slices.Contains(a, name) && slices.Contains(b, name) })
		check("intersection", setA.Intersect(setB), both)
		if got := setA.Within(setB); got != (len(both) == setA.Len()) {
			t.Fatalf("%v is within %v: %t", a, b, got)
		}
	})
}
