package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/plugin/query/whatif"
)

// previewedKinds is a node with a pod of each kind that a Relocation tells apart, and a spare node.
type previewedKinds struct {
	t         *testing.T
	namespace string
	old       *corev1.Node
	// want holds the method, or the reason to stay, of each app's pods.
	want     map[string]string
	replicas map[string]int
}

func newPreviewedKinds(t *testing.T) *previewedKinds {
	ns := newNamespace(t)
	k := &previewedKinds{t: t, namespace: ns, want: map[string]string{}, replicas: map[string]int{}}
	k.old = newNode(ns+"-old", withNodeLabel(worldLabel, ns))
	// A claim that comes before the controller has seen its volume waits 15 s.
	k.addVolume("shared", corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "nfs.invalid", Path: "/"}})
	k.addVolume("local", corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}})
	addNodes(t, k.old)
	ours := withNodeSelector(map[string]string{worldLabel: ns})
	onlyOld := withNodeSelector(map[string]string{corev1.LabelHostname: k.old.Name})
	app := func(name, want string, replicas int) string {
		k.want[name], k.replicas[name] = want, replicas
		return name
	}
	volume := func(source corev1.VolumeSource) podOption {
		return func(pod *corev1.PodTemplateSpec) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
		}
	}

	create(t, newDeployment(ns, app("web", "StartFirst", 1), 1, ours))
	k.addBudget("web", "web")
	create(t, &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: app("db", "EvictFirst", 2)},
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(2)), Selector: selectApp("db"), Template: newTemplate("db", ours)},
	})
	recreated := newDeployment(ns, app("recreated", "Downtime", 1), 1, ours)
	recreated.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	create(t, recreated)
	create(t, newDeployment(ns, app("one-writer", "Downtime", 1), 1, ours, volume(k.addClaim("shared"))))
	create(t, newDeployment(ns, app("on-disk", "LocalVolume", 1), 1, ours, volume(k.addClaim("local"))))
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: app("batch", "Job", 1)}}
	job.Spec.Template = newTemplate("batch", ours)
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	create(t, job)
	create(t, newDeployment(ns, app("cache", "LocalData", 1), 1, ours,
		volume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})))
	create(t, newPod(ns, app("bare", "NoController", 1), ours))
	static := newPod(ns, app("static", "Mirror", 1), withAnnotation(corev1.MirrorPodAnnotationKey, "hash"))
	static.Spec.NodeName = k.old.Name
	create(t, static)
	create(t, newDaemonSet(ns, app("agent", "DaemonSet", 1), onlyOld))
	create(t, newDeployment(ns, app("opted-out", "OptedOut", 1), 1, ours, withAnnotation("karpenter.sh/do-not-disrupt", "true")))
	create(t, newDeployment(ns, app("tied", "NoPlace", 1), 1, onlyOld))
	create(t, newDeployment(ns, app("covered", "SeveralBudgets", 1), 1, ours))
	k.addBudget("covered-1", "covered")
	k.addBudget("covered-2", "covered")
	for name, replicas := range k.replicas {
		waitPods(t, ns, name, replicas, podReady)
	}
	addNodes(t, newNode(ns+"-spare", withNodeLabel(worldLabel, ns)))
	return k
}

func (k *previewedKinds) addBudget(name, app string) {
	create(k.t, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: k.namespace, Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selectApp(app), MinAvailable: new(intstr.FromInt32(1))},
	})
}

func (k *previewedKinds) addVolume(name string, source corev1.PersistentVolumeSource) {
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	volume := create(k.t, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: k.namespace + "-" + name},
		Spec:       corev1.PersistentVolumeSpec{Capacity: size, AccessModes: modes, PersistentVolumeSource: source},
	})
	eventually(k.t, describe(volume)+" to be available", func() error {
		if err := refresh(volume); err != nil || volume.Status.Phase == corev1.VolumeAvailable {
			return err
		}
		return fmt.Errorf("it is %s", volume.Status.Phase)
	})
}

func (k *previewedKinds) addClaim(name string) corev1.VolumeSource {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: k.namespace + "-" + name}}
	must(k.t, refresh(volume))
	claim := create(k.t, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: k.namespace, Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: volume.Spec.AccessModes, VolumeName: volume.Name,
			Resources: corev1.VolumeResourceRequirements{Requests: volume.Spec.Capacity},
		},
	})
	eventually(k.t, describe(claim)+" to be bound", func() error {
		if err := refresh(claim); err != nil || claim.Status.Phase == corev1.ClaimBound {
			return err
		}
		// After a conflict, the binder would look again only in 15 s, unless the claim changes.
		update(k.t, claim, func() { metav1.SetMetaDataAnnotation(&claim.ObjectMeta, "example.com/retry", claim.ResourceVersion) })
		return fmt.Errorf("it is %s", claim.Status.Phase)
	})
	return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
}

// The Relocation is the one that what-if drain offers, and it is created by the command that comes with it.
func TestThePreviewOfARelocationIsWhatTheControllerDoes(t *testing.T) {
	k := newPreviewedKinds(t)
	preview := func(stdin string, args ...string) (o whatif.Outcome) {
		must(t, json.Unmarshal([]byte(tollgate(t, stdin, append(args, "-o", "json")...).wantCode(t, 1)), &o))
		return o
	}
	offer := preview("", "what-if", "drain", k.old.Name).RelocationInstead
	if offer == nil {
		t.Fatal("no Relocation is offered for the single replica under a budget")
	}
	kubectl(t, "", "cordon", k.old.Name).wantCode(t, 0)
	// A DaemonSet's pod tolerates the cordon, so only a taint gives it a cause to leave.
	taintNode(t, k.old, "retired:NoSchedule")
	both := offer.Manifest.DeepCopy()
	both.Spec.When.Taints = append(both.Spec.When.Taints, v1alpha1.GuardedTaint{Key: "retired"})
	outcome, previewed := preview(asJSON(t, both), "what-if", "apply", "-"), map[string]string{}
	for _, m := range outcome.Moves {
		previewed[m.Name] = string(m.Method)
	}
	for _, s := range outcome.Stuck {
		previewed[s.Name] = string(s.Type)
	}
	var pods corev1.PodList
	must(t, env.client.List(t.Context(), &pods, client.InNamespace(k.namespace)))
	want := map[string]string{}
	for _, pod := range pods.Items {
		want[pod.Name] = k.want[pod.Labels[appLabel]]
	}
	if diff := cmp.Diff(want, previewed); diff != "" {
		t.Fatalf("(-want +previewed):\n%s", diff)
	}

	changes, err := env.clientset.CoreV1().Pods(k.namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: pods.ResourceVersion})
	must(t, err)
	defer changes.Stop()
	relocation := offer.Manifest
	t.Cleanup(func() { remove(t, relocation) })
	runCommand(t, "sh", "", []string{"-c", `PATH="$0:$PATH"; ` + offer.Commands[0], filepath.Dir(env.sandbox.Kubectl())}).wantCode(t, 0)
	update(t, relocation, func() { relocation.Spec.When = both.Spec.When })

	left := map[string]v1alpha1.MoveMethod{}
	eventually(t, "the controller to do as previewed", func() error {
		for more := true; more; {
			select {
			case change := <-changes.ResultChan():
				pod, ok := change.Object.(*corev1.Pod)
				if !ok {
					t.Fatalf("the watch on pods ended with %v", change.Object)
				}
				if change.Type != watch.Deleted {
					continue
				}
				if left[pod.Name] = v1alpha1.EvictFirst; pod.Annotations[v1alpha1.RelocatingAnnotation] != "" {
					left[pod.Name] = v1alpha1.StartFirst
				}
			default:
				more = false
			}
		}
		must(t, refresh(relocation))
		actual := map[string]string{}
		for name, method := range left {
			actual[name] = string(method)
		}
		for _, s := range relocation.Status.Stuck {
			actual[s.Name] = string(s.Type)
		}
		if diff := cmp.Diff(previewed, actual); diff != "" || relocation.Status.InFlight > 0 {
			return fmt.Errorf("%d are in flight; (-previewed +actual):\n%s", relocation.Status.InFlight, diff)
		}
		return nil
	})
}
