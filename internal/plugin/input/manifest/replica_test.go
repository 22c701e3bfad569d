package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/yaml"

	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/test/bench/synthetic"
)

// randomReplicas have every field filled, so that one which placement comes to read cannot be left out
// of the quick way unnoticed.
func randomReplicas() []runtime.Object {
	filler := randfill.NewWithSeed(1).NilChance(0.3).NumElements(1, 2).MaxDepth(12).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(100), resource.DecimalSI)
		},
	)
	var pods []runtime.Object
	for i := range 30 {
		pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}}
		filler.Fill(&pod.Spec)
		filler.Fill(&pod.Status)
		pod.Name, pod.Namespace, pod.UID = fmt.Sprint("random-", i), "random", "1"
		pod.DeletionTimestamp = &metav1.Time{Time: time.Unix(1, 0)}
		pod.DeletionGracePeriodSeconds, pod.Finalizers = new(int64(i)), []string{pod.Name}
		if i%2 == 0 {
			pod.Spec.NodeName = ""
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: pod.Name}}
		}
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: "random", Controller: new(true)}}
		pods = append(pods, pod)
	}
	return pods
}

func TestSharingReplicasGivesTheSameSnapshot(t *testing.T) {
	// The JSON fills enough batches for their memory to be used again.
	objects := append(slices.Collect(synthetic.Cluster(30)), randomReplicas()...)
	list := map[string]any{"apiVersion": "v1", "kind": "List", "items": objects}
	asJSON, errJSON := json.MarshalIndent(list, "", "    ")
	asYAML, errYAML := yaml.Marshal(list)
	if err := errors.Join(errJSON, errYAML); err != nil {
		t.Fatal(err)
	}
	items := asYAML[bytes.Index(asYAML, []byte("\n- ")):bytes.LastIndex(asYAML, []byte("kind: List"))]
	asStream := []byte(strings.NewReplacer("\n- ", "\n---\n", "\n  ", "\n").Replace(string(items)))
	for name, text := range map[string][]byte{"JSON": asJSON, "YAML": asYAML, "stream": asStream} {
		load := func(share bool) (snapshot *cluster.Snapshot, lines []int, shared int) {
			builder := cluster.NewBuilder()
			loader := Loader{Visit: func(d *Document, object runtime.Object) {
				lines = append(lines, d.Line)
				// The quick way leaves the type out.
				if pod, ok := object.(*corev1.Pod); ok && pod.Kind == "" {
					shared++
				}
			}}
			if err := loader.Load(Input{Paths: []string{"-"}, Stdin: bytes.NewReader(text), ShareReplicas: share}, builder); err != nil {
				t.Fatal(err)
			}
			return builder.Snapshot(), lines, shared
		}
		want, wantLines, _ := load(false)
		got, lines, shared := load(true)
		diff := cmp.Diff(want.Pods, got.Pods, cmpopts.EquateEmpty())
		if diff != "" || !slices.Equal(lines, wantLines) || shared != len(want.Pods) {
			t.Errorf("%s: %d of %d pods were read the quick way: %s", name, shared, len(want.Pods), diff)
		}
	}
}

func TestWhatIsOnlyNamedLikeATokenKeepsItsName(t *testing.T) {
	for _, volume := range []string{
		`{"name":"a","persistentVolumeClaim":{"claimName":"kube-api-access-cache"}}`,
		`{"name":"kube-api-access-cache","ephemeral":{}}`,
	} {
		text := `{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"Pod","spec":{"volumes":[` + volume + `]},
			"metadata":{"name":"a","namespace":"b","uid":"1","ownerReferences":[{"kind":"Job","controller":true}]}}]}`
		builder := cluster.NewBuilder()
		if err := new(Loader).Load(Input{Paths: []string{"-"}, Stdin: strings.NewReader(text), ShareReplicas: true}, builder); err != nil {
			t.Fatal(err)
		}
		if got, _ := json.Marshal(builder.Snapshot().Pods[0].Template.Volumes); !bytes.Contains(got, []byte("kube-api-access-cache")) {
			t.Errorf("%s became %s", volume, got)
		}
	}
}

func TestAFaultyReplicaIsExplainedTheOrdinaryWay(t *testing.T) {
	const owned = `"metadata":{"name":"a","namespace":"b","uid":"1","ownerReferences":[{"kind":"Job","controller":true}]}`
	for _, spec := range []string{`{"nodeName":[1,{"a":2}]}`, `{"tolerations":[{"value":true}]}`, `7`} {
		text := `{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"Pod",` + owned + `,"spec":` + spec + `},
			{"apiVersion":"v1","kind":"Node","metadata":{"name":"after"}}]}`
		var indented bytes.Buffer
		text = strings.Replace(text, "[", `[{"apiVersion":"v1","kind":"Secret","metadata":{"name":"before"}},`, 1)
		if err := json.Indent(&indented, []byte(text), "", "  "); err != nil {
			t.Fatal(err)
		}
		text = indented.String()
		load := func(share bool) (faults []string, nodes int) {
			builder := cluster.NewBuilder()
			loader := Loader{Broken: func(err *Error) { faults = append(faults, err.Error()) }}
			if err := loader.Load(Input{Paths: []string{"-"}, Stdin: strings.NewReader(text), ShareReplicas: share}, builder); err != nil {
				t.Fatal(err)
			}
			return faults, len(builder.Snapshot().Nodes)
		}
		want, _ := load(false)
		if got, nodes := load(true); len(got) != 1 || !slices.Equal(got, want) || nodes != 1 {
			t.Errorf("%s: got %q and %d nodes, want %q", spec, got, nodes, want)
		}
	}
}

// However an indented dump is damaged, batches must give the objects and the errors that one decoder does.
func TestBatchesReadADamagedDumpAsOneDecoderDoes(t *testing.T) {
	objects := slices.Collect(synthetic.Cluster(1))[:6]
	dump, err := json.MarshalIndent(map[string]any{"apiVersion": "v1", "kind": "List", "items": objects}, "", "    ")
	if err != nil {
		t.Fatal(err)
	}
	read := func(text []byte, share bool) (seen []string) {
		for d, err := range (Input{Paths: []string{"-"}, Stdin: bytes.NewReader(text), ShareReplicas: share}).Documents() {
			if err != nil {
				seen = append(seen, err.Error())
			} else {
				seen = append(seen, fmt.Sprint(d.Ref(), d.Line))
			}
		}
		return seen
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		at := random.IntN(len(dump))
		for _, damaged := range [][]byte{dump[:at], slices.Concat(dump[:at], []byte("\n        },"), dump[at:])} {
			if diff := cmp.Diff(read(damaged, false), read(damaged, true)); diff != "" {
				t.Fatalf("damaged at byte %d: %s", at, diff)
			}
		}
	}
}
