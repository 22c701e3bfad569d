package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/coretest"
)

const snapshotSecret = "s3cr3t"

func TestASnapshotAnswersAsTheClusterDoes(t *testing.T) {
	namespace := newNamespace(t)
	node, manifest := addSnapshotEstate(t, namespace)
	reader, tenant := uniqueName("reader"), uniqueName("tenant")
	role := coretest.YAML[rbacv1.ClusterRole](checkoutText(t, "deploy/reader.yaml"))
	create(t, &role)
	create(t, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: reader},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: reader}},
	})
	grantLiveTenant(t, namespace, tenant)

	// With the shipped role, each has a whole answer and this exit status.
	questions := map[string]int{
		"triage":                               1,
		"explain":                              1,
		"explain pod/db-0":                     0,
		"explain node/" + node:                 0,
		"explain placementpolicy/" + namespace: 0,
		"matrix --pool " + namespace:           1,
		"lint":                                 1,
		"what-if drain " + node:                1,
		"what-if fail " + node:                 1,
		"what-if taint " + node + " " + namespace + ".example.com/new:NoExecute": 0,
		"what-if apply " + manifest: 0,
	}
	t.Run("with the shipped role", func(t *testing.T) {
		eventually(t, "the same answers", func() error {
			saved := saveSnapshot(t, reader, namespace)
			if saved.stderr != "" {
				return errors.New(saved.stderr)
			}
			for question, code := range questions {
				if live, err := saved.compare(t, question); err != nil {
					return err
				} else if live.code != code {
					return fmt.Errorf("%s: exit status %d, want %d\n%s%s", question, live.code, code, live.stdout, live.stderr)
				}
			}
			return nil
		})
	})
	t.Run("status, with the right to probe the webhook", func(t *testing.T) {
		eventually(t, "the same answer", func() error {
			_, err := saveSnapshot(t, "", namespace).compare(t, "status")
			return err
		})
	})
	t.Run("as a tenant", func(t *testing.T) {
		eventually(t, "the same answers", func() error {
			saved := saveSnapshot(t, tenant, namespace)
			if !strings.Contains(saved.stderr, "You may not list nodes") || strings.Count(saved.stderr, "\n") != 1 {
				t.Fatalf("want one line on what is missing, got:\n%s", saved.stderr)
			}
			for question := range questions {
				live, err := saved.compare(t, question)
				if err != nil {
					return err
				}
				// lint judges the workloads that the tenant has, and says which rules it skipped.
				if live.code == 0 && question != "lint" || !strings.Contains(live.stdout+live.stderr, "may not") {
					t.Errorf("%s exits with %d, and must name the missing right:\n%s%s", question, live.code, live.stdout, live.stderr)
				}
			}
			return nil
		})
	})
}

// savedCluster is what snapshot printed for a user, who is the administrator if empty.
type savedCluster struct{ user, namespace, path, stderr string }

func saveSnapshot(t *testing.T, user, namespace string) savedCluster {
	out := tollgate(t, "", "snapshot", "--as", user, "-n", namespace)
	if strings.Contains(out.wantCode(t, 0), snapshotSecret) {
		t.Fatalf("the snapshot holds %s:\n%s", snapshotSecret, out.stdout)
	}
	saved := savedCluster{user, namespace, filepath.Join(t.TempDir(), "cluster.json"), out.stderr}
	must(t, os.WriteFile(saved.path, []byte(out.stdout), 0o600))
	return saved
}

func (s savedCluster) compare(t *testing.T, question string) (live outcome, err error) {
	args := append(strings.Fields(question), "-n", s.namespace, "-o", "json")
	live = tollgate(t, "", slices.Concat(args, []string{"--as", s.user})...)
	offline := tollgate(t, "", slices.Concat(args, []string{"-f", s.path})...)
	live.command, offline.command = "", ""
	if diff := cmp.Diff(live, offline, cmp.AllowUnexported(outcome{})); diff != "" {
		return live, fmt.Errorf("%s (-live +snapshot):\n%s", question, diff)
	}
	return live, nil
}

// addSnapshotEstate gives each answer something that a plain dump of nodes and pods would lose. It returns the node of the
// database, and a manifest that equals a running Deployment.
func addSnapshotEstate(t *testing.T, namespace string) (node, manifest string) {
	node, key := uniqueName("first"), namespace+".example.com/"
	addNodes(t,
		newNode(node, withNodeLabel("pool", namespace), withTaints(key+"pool:NoSchedule")),
		newNode(uniqueName("second"), withNodeLabel("pool", namespace), withTaints(key+"pool:NoSchedule", key+"extra:NoSchedule")))
	applyPolicy(t, namespace, v1alpha1.PlacementPolicySpec{
		NamespaceSelector: selectNamespace(namespace),
		Tolerations:       coretest.Tolerations(key + "*"),
		NodeSelector:      map[string]string{"pool": namespace},
	})
	create(t, objectOf[corev1.LimitRange](namespace, "defaults", "spec: {limits: [{type: Container, defaultRequest: {cpu: 100m}}]}"))
	create(t, objectOf[corev1.Secret](namespace, "token", "stringData: {token: "+snapshotSecret+"}"))
	create(t, objectOf[corev1.PersistentVolume]("", namespace, "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, "+
		"csi: {driver: example.com, volumeHandle: a, volumeAttributes: {password: "+snapshotSecret+"}}, nodeAffinity: {required: "+
		"{nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: ["+node+"]}]}]}}}"))
	create(t, objectOf[corev1.PersistentVolumeClaim](namespace, "data",
		"spec: {volumeName: "+namespace+", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"))
	create(t, &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "db"},
		Spec: appsv1.StatefulSetSpec{Selector: selectApp("db"), Template: newTemplate("db", func(pod *corev1.PodTemplateSpec) {
			pod.Spec.Volumes = coretest.YAML[[]corev1.Volume]("[{name: data, persistentVolumeClaim: {claimName: data}}]")
		})},
	})
	create(t, objectOf[policyv1.PodDisruptionBudget](namespace, "db", "spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}"))
	create(t, newDaemonSet(namespace, "agent", withNodeSelector(map[string]string{"pool": namespace}),
		withTolerations(coretest.Tolerations(key+"*")...)))
	create(t, newDeployment(namespace, "picky", 1, withNodeSelector(map[string]string{"disk": "absent"})))

	web := newDeployment(namespace, "web", 2, withAnnotation("example.com/token", snapshotSecret), func(pod *corev1.PodTemplateSpec) {
		main := &pod.Spec.Containers[0]
		main.Command, main.Args = []string{"serve", snapshotSecret}, []string{"--token=" + snapshotSecret}
		main.Env = []corev1.EnvVar{{Name: "TOKEN", Value: snapshotSecret}}
	})
	web.APIVersion, web.Kind = "apps/v1", "Deployment"
	manifest = filepath.Join(t.TempDir(), "web.json")
	must(t, os.WriteFile(manifest, []byte(asJSON(t, web)), 0o600))
	kubectl(t, "", "apply", "-f", manifest).wantCode(t, 0)

	waitPods(t, namespace, "db", 1, podReady)
	waitPods(t, namespace, "agent", 2, podReady)
	waitPods(t, namespace, "web", 2, podReady)
	waitPods(t, namespace, "picky", 1, podUnschedulable)
	return node, manifest
}
