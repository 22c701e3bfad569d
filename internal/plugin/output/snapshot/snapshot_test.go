package snapshot

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/plugin/input/live"
	"tollgate.dev/tollgate/internal/plugin/input/manifest"
)

func TestEveryKindThatIsReadHasItsFields(t *testing.T) {
	allowed, err := allowedFields()
	if err != nil {
		t.Fatal(err)
	}
	var kinds []string
	for _, kind := range live.Kinds() {
		kinds = append(kinds, kind.String())
		// A manifest is told from a saved object by its uid.
		if _, ok := allowed[kind.String()].get("metadata").member("uid"); !ok {
			t.Errorf("%s loses its uid", kind.String())
		}
		if object, err := scheme.Scheme.New(kind.WithVersion(kind.Versions[0])); err == nil {
			checkNames(t, kind.Kind, allowed[kind.String()], reflect.TypeOf(object))
		}
	}
	if diff := cmp.Diff(slices.Compact(slices.Sorted(slices.Values(kinds))), slices.Sorted(maps.Keys(allowed))); diff != "" {
		t.Errorf("(-read +fields.yaml):\n%s", diff)
	}
}

// Without dryRun, a saved policy would read as one in force.
func TestPoliciesAndGuardsAreKeptWhole(t *testing.T) {
	allowed, err := allowedFields()
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range []string{"PlacementPolicy.tollgate.dev", "TaintGuard.tollgate.dev"} {
		for _, part := range []string{"spec", "status"} {
			if only, kept := allowed[kind].member(part); !kept || only != nil {
				t.Errorf("%s loses fields of its %s", kind, part)
			}
		}
	}
}

func (f *fields) get(name string) *fields {
	if f == nil || f.named[name] == nil {
		return &fields{}
	}
	return f.named[name]
}

// checkNames finds misspelt names, which would leave a field out in silence.
func checkNames(t *testing.T, path string, f *fields, of reflect.Type) {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	if f == nil || of.Kind() != reflect.Struct {
		return
	}
	for name, inner := range f.named {
		all := reflect.VisibleFields(of)
		i := slices.IndexFunc(all, func(field reflect.StructField) bool { return strings.Split(field.Tag.Get("json"), ",")[0] == name })
		if i < 0 {
			t.Errorf("%s has no field %s", path, name)
		} else {
			checkNames(t, path+"."+name, inner, all[i].Type)
		}
	}
}

func record() *live.Record {
	r := &live.Record{Time: time.Unix(1, 0), Resources: []live.Coverage{{Resource: "pods", State: live.Read}}}
	r.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(live.RecordKind))
	return r
}

func saved(t *testing.T, w *Writer) (*cluster.Snapshot, string) {
	t.Helper()
	var text bytes.Buffer
	if err := w.WriteList(&text, record()); err != nil {
		t.Fatal(err)
	}
	builder := cluster.NewBuilder()
	loader := manifest.Loader{Snapshot: func(*live.Record) live.Filter { return live.Everything("", "").Filter() }}
	if err := loader.Load(manifest.Input{Paths: []string{"-"}, Stdin: bytes.NewReader(text.Bytes())}, builder); err != nil {
		t.Fatal(err)
	}
	return builder.Snapshot(), text.String()
}

const secret = "hunter2"

// newFiller fills every field, so one that placement comes to read cannot be left out unnoticed.
func newFiller() *randfill.Filler {
	return randfill.NewWithSeed(1).NilChance(0.2).NumElements(1, 2).MaxDepth(14).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(100), resource.DecimalSI)
		},
		func(n *intstr.IntOrString, c randfill.Continue) { *n = intstr.FromInt32(c.Int31n(9)) },
		func(at *metav1.Time, c randfill.Continue) { *at = metav1.Unix(1+c.Int63n(1e9), 0) },
		func(s *string, c randfill.Continue) { *s = fmt.Sprint("text-", c.Intn(1000)) },
		func(entry *metav1.ManagedFieldsEntry, _ randfill.Continue) { entry.Manager = secret },
		func(v *corev1.EnvVar, _ randfill.Continue) { *v = corev1.EnvVar{Name: secret, Value: secret} },
		func(a *corev1.ExecAction, _ randfill.Continue) { a.Command = []string{secret} },
		func(h *corev1.HTTPHeader, _ randfill.Continue) { h.Value = secret },
		func(container *corev1.Container, c randfill.Continue) {
			c.FillNoCustom(container)
			container.Command, container.Args = []string{secret}, []string{secret}
		},
		func(meta *metav1.ObjectMeta, c randfill.Continue) {
			c.FillNoCustom(meta)
			meta.UID = "1"
			meta.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: secret, "a.b/c": secret, "tollgate.dev/applied": "kept"}
			for _, key := range []string{
				"karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict", "descheduler.alpha.kubernetes.io/prefer-no-eviction",
			} {
				if c.Intn(4) == 0 {
					meta.Annotations[key] = strconv.FormatBool(c.Bool())
				}
			}
		},
	)
}

func TestRandomWorkloadsAreReducedAsBeforeTheyWereSaved(t *testing.T) {
	filler := newFiller()
	direct, w := cluster.NewBuilder(), NewWriter()
	for _, kind := range cluster.WorkloadKinds() {
		for range 10 {
			object := kind.New()
			filler.Fill(object)
			direct.Add(object.DeepCopyObject())
			w.Add(kind.GroupVersionKind, object)
		}
	}
	want := direct.Snapshot()
	got, text := saved(t, w)
	if strings.Contains(text, secret) {
		t.Errorf("the snapshot holds %s", text[max(0, strings.Index(text, secret)-200):][:220])
	}
	options := cmp.Options{
		cmpopts.EquateEmpty(), cmp.Exporter(func(reflect.Type) bool { return true }),
		// Of a volume's source only its name is kept.
		cmp.Transformer("claim", func(v corev1.Volume) string { return v.Name + v.PersistentVolumeClaim.String() }),
	}
	if diff := cmp.Diff(want.Pods, got.Pods, options) + cmp.Diff(want.Controllers, got.Controllers, options); diff != "" {
		t.Errorf("(-live +saved):\n%.3000s", diff)
	}
}

func TestOtherRandomObjectsAreReducedAsBeforeTheyWereSaved(t *testing.T) {
	filler := newFiller().Funcs(
		// Generations must often be equal.
		func(n *int64, c randfill.Continue) { *n = c.Int63n(2) },
		func(at *metav1.MicroTime, c randfill.Continue) {
			*at = metav1.NewMicroTime(time.Unix(1+c.Int63n(1e9), 0))
		},
		func(condition *metav1.Condition, c randfill.Continue) {
			c.FillNoCustom(condition)
			condition.Type, condition.Reason = policyv1.DisruptionAllowedCondition, policyv1.SyncFailedReason
		},
	)
	direct, w := cluster.NewBuilder(), NewWriter()
	for _, empty := range []runtime.Object{
		&policyv1.PodDisruptionBudget{}, &corev1.ResourceQuota{}, &corev1.LimitRange{}, &corev1.Event{}, &corev1.Service{},
	} {
		kinds, _, _ := scheme.Scheme.ObjectKinds(empty)
		for range 10 {
			object := empty.DeepCopyObject()
			filler.Fill(object)
			direct.Add(object.DeepCopyObject())
			w.Add(kinds[0], object)
		}
	}
	got, _ := saved(t, w)
	if diff := cmp.Diff(direct.Snapshot(), got, cmpopts.EquateEmpty(), cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
		t.Errorf("(-live +saved):\n%.3000s", diff)
	}
}

// Random filling never hits on an annotation's key, so this goes by the constants that name them.
func TestEveryAnnotationThatIsReadIsKept(t *testing.T) {
	constant, found := regexp.MustCompile(`\wAnnotation += "([^"]*\.[^"]*)"`), 0
	for _, folder := range []string{"../../../core", "../.."} {
		source := os.DirFS(folder)
		err := fs.WalkDir(source, ".", func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			text, err := fs.ReadFile(source, path)
			for _, match := range constant.FindAllSubmatch(text, -1) {
				prefix, _, _ := strings.Cut(string(match[1]), "/")
				if found++; !bytes.Contains(fieldsYAML, match[1]) && !bytes.Contains(fieldsYAML, []byte(prefix+"/*")) {
					t.Errorf("%s reads the annotation %s, which fields.yaml leaves out", path, match[1])
				}
			}
			return err
		})
		if err != nil || found == 0 {
			t.Fatalf("found %d annotations: %v", found, err)
		}
	}
}

func TestOfANetworkPolicyOnlyThePodSelectorsAreSaved(t *testing.T) {
	byHash := &metav1.LabelSelector{MatchLabels: map[string]string{"pod-template-hash": "a"}}
	elsewhere := &metav1.LabelSelector{MatchLabels: map[string]string{"team": secret}}
	policy := &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1"},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: *byHash,
			Ingress: []networkingv1.NetworkPolicyIngressRule{{
				Ports: []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromString(secret))}},
				From:  []networkingv1.NetworkPolicyPeer{{IPBlock: &networkingv1.IPBlock{CIDR: secret}}, {PodSelector: byHash}},
			}},
			Egress: []networkingv1.NetworkPolicyEgressRule{{
				To: []networkingv1.NetworkPolicyPeer{{PodSelector: byHash, NamespaceSelector: elsewhere}},
			}},
		},
	}
	want, w := []*cluster.NetworkPolicy{cluster.NewNetworkPolicy(policy)}, NewWriter()
	w.Add(networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"), policy)
	got, text := saved(t, w)
	if diff := cmp.Diff(want, got.NetworkPolicies); diff != "" || strings.Contains(text, secret) {
		t.Errorf("(-live +saved):\n%s\nin %s", diff, text)
	}
}

func TestAListThatStartsAgainLeavesNothingBehind(t *testing.T) {
	kind, w := corev1.SchemeGroupVersion.WithKind(cluster.KindPod), NewWriter()
	pod := func(name string) runtime.Object {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: "1"}}
	}
	w.Add(kind, pod("deleted"))
	w.Forget(kind.GroupKind())
	w.Add(kind, pod("right\u202eleft"))
	if got, text := saved(t, w); len(got.Pods) != 1 || got.Pods[0].Name != "right\u202eleft" || strings.Contains(text, "\u202e") {
		t.Errorf("got %q", text)
	}
}

func TestAKindWithoutFieldsIsAnErrorAndPrintsNothing(t *testing.T) {
	w := NewWriter()
	w.Add(corev1.SchemeGroupVersion.WithKind("Secret"), &corev1.Secret{})
	var out bytes.Buffer
	if err := w.WriteList(&out, record()); err == nil || out.Len() > 0 {
		t.Errorf("got %v and %q", err, &out)
	}
}
