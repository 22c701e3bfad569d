package e2e

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/relocation"
	"tollgate.dev/tollgate/test/sandbox"
)

func TestMovesThatTheControllerLeftAreEndedByThePrintedCommands(t *testing.T) {
	namespace := newNamespace(t)
	pool := map[string]string{"pool": namespace}
	from := newNode(uniqueName("from"), withNodeLabel("pool", namespace))
	addNodes(t, from)
	apps, old := []string{"finish", "undo"}, map[string]corev1.Pod{}
	for _, app := range apps {
		// Each new pod stays unready until the test lets it go.
		create(t, newDeployment(namespace, app, 1, withNodeSelector(pool), withAnnotation(sandbox.HoldAnnotation, "true")))
	}
	letGo := func(pod *corev1.Pod) {
		update(t, pod, func() { delete(pod.Annotations, sandbox.HoldAnnotation) })
		waitPod(t, pod, podReady)
	}
	bound := func(pod *corev1.Pod) error {
		if pod.Spec.NodeName == "" {
			return errors.New("it has no node")
		}
		return nil
	}
	for _, app := range apps {
		old[app] = waitPods(t, namespace, app, 1, bound)[0]
		letGo(new(old[app]))
	}
	addNodes(t, newNode(uniqueName("to"), withNodeLabel("pool", namespace)))
	taintNode(t, from, namespace+":NoSchedule")
	object := create(t, &v1alpha1.Relocation{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		Spec:       v1alpha1.RelocationSpec{When: v1alpha1.RelocationCauses{Taints: []v1alpha1.GuardedTaint{{Key: namespace}}}},
	})
	waitPods(t, namespace, "undo", 2, bound)
	pods := waitPods(t, namespace, "finish", 2, bound)
	replacement := &pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.UID != old["finish"].UID })]
	killController(t)
	letGo(replacement)
	remove(t, object)

	moves := statusOf(t, namespace).Moves
	if len(moves) != 2 {
		t.Fatalf("status lists %+v", moves)
	}
	var open []relocation.OpenMove
	for i, m := range moves {
		if open = append(open, m.OpenMove); m.Name != old[apps[i]].Name || m.Abandoned == "" || (m.Finish != "") != (apps[i] == "finish") {
			t.Fatalf("the move of %s is %+v", apps[i], m)
		}
	}
	var uninstall struct{ OpenMoves []relocation.OpenMove }
	must(t, json.Unmarshal([]byte(tollgate(t, "", "what-if", "uninstall", "-o", "json").wantCode(t, 1)), &uninstall))
	if diff := cmp.Diff(open, uninstall.OpenMoves); diff != "" {
		t.Errorf("(-status +what-if uninstall):\n%s", diff)
	}

	for _, command := range []string{moves[0].Finish, moves[1].Undo} {
		runCommand(t, "sh", "", []string{"-c", `PATH="$0:$PATH"; ` + command, filepath.Dir(env.sandbox.Kubectl())}).wantCode(t, 0)
	}
	// No other pod could become Ready, so the one that is left has served throughout.
	for app, want := range map[string]string{"finish": replacement.Name, "undo": old["undo"].Name} {
		pod := waitPods(t, namespace, app, 1, podReady)[0]
		owner, annotation := metav1.GetControllerOf(&pod), pod.Annotations[v1alpha1.RelocatingAnnotation]
		if pod.Name != want || len(pod.OwnerReferences) != 1 || owner == nil || owner.Kind != "ReplicaSet" || annotation != "" {
			t.Errorf("want %s back as a plain replica, got %+v", want, pod.ObjectMeta)
		}
	}
	if moves := statusOf(t, namespace).Moves; len(moves) > 0 {
		t.Errorf("status still lists %+v", moves)
	}
}
