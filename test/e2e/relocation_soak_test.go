package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/ssa"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/test/oldpool"
)

var soakSeed = flag.Uint64("soak-seed", 1, "The seed of the workloads that a Relocation moves, and of when the controller is killed.")

const soakMaxInFlight = 20

func TestRelocationEmptiesAPoolWhileTheControllerIsKilled(t *testing.T) {
	start, ctx := time.Now(), t.Context()
	workloads := append(oldpool.Movable(*soakSeed, oldpool.Pods, false), oldpool.Staying()...)
	addNodes(t, oldpool.Nodes()...)
	namespace := newNamespace(t)
	objects, err := oldpool.Objects(namespace, workloads)
	must(t, err)
	flux := ssa.NewResourceManager(env.client, nil, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})
	flux.SetConcurrency(8)
	_, err = flux.ApplyAll(ctx, objects, ssa.DefaultApplyOptions())
	must(t, err)
	pods := watchMoves(t, namespace, workloads)
	waitBudgetsCounted(t, namespace)
	must(t, oldpool.Open(ctx, env.client))
	must(t, oldpool.Taint(ctx, env.client))
	written := generations(t, namespace)

	r := oldpool.Relocation()
	r.Spec.MaxInFlight = new(int32(soakMaxInFlight))
	wantMoves, wantStuck := pods.expected()
	previewMoves, previewStuck := previewMovesOf(t, r)
	wantSame(t, "the preview's moves", wantMoves, previewMoves)
	wantSame(t, "the preview's stuck pods", wantStuck, previewStuck)

	expireCutOffEvictions(t, namespace)
	ready := time.Now()
	create(t, r)
	random, kills, midMove := rand.New(rand.NewPCG(*soakSeed, 1)), 0, 0
	for next := 1; next < oldpool.Pods; next = pods.begun() + 1 + random.IntN(60) {
		pods.waitBegun(t, next)
		// This spreads the kills over the steps of a move.
		time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
		killController(t)
		kills++
		if moving := pods.releasedWorkloads(); len(moving) > 0 {
			midMove++
			wantSame(t, "drift in mid-move", nil, drifted(t, flux, slices.DeleteFunc(slices.Clone(objects),
				func(o *unstructured.Unstructured) bool { return !slices.Contains(moving, o.GetName()) })))
		}
		must(t, env.controller.Launch())
	}
	must(t, env.controller.Await(ctx))
	pods.waitBegun(t, oldpool.Pods)
	eventually(t, "only stuck pods to remain", func() error {
		must(t, refresh(r))
		if s := r.Status; s.InFlight > 0 || s.Remaining != s.StuckCount || len(s.Stuck) != len(wantStuck) {
			return fmt.Errorf("the status is %s", asJSON(t, s))
		}
		return pods.atRest()
	})
	t.Logf("seed %d: set up in %s, moved in %s; killed %d times, %d of them with pods released; status.moved is %d",
		*soakSeed, ready.Sub(start).Round(time.Second), time.Since(ready).Round(time.Second), kills, midMove, r.Status.Moved)

	moves, peak := pods.finish(t)
	wantSame(t, "the moves", wantMoves, moves)
	stuck := map[string]v1alpha1.StuckType{}
	for _, pod := range r.Status.Stuck {
		if stuck[pod.Name] = pod.Type; pod.Message == "" || pod.Fix == "" {
			t.Errorf("no reason or no remedy: %+v", pod)
		}
	}
	wantSame(t, "the stuck pods", wantStuck, stuck)
	if c := r.Status.Conditions; !meta.IsStatusConditionTrue(c, "Stalled") || !meta.IsStatusConditionFalse(c, "Settled") {
		t.Errorf("with pods stuck, the conditions are %v", c)
	}
	if peak < 2 || peak > soakMaxInFlight || midMove < 3 {
		t.Errorf("%d moves were in flight at once, want 2 to %d; %d kills were in mid-move, want several", peak, soakMaxInFlight, midMove)
	}
	wantSame(t, "the workloads' generations", written, generations(t, namespace))

	// Flux does notice the other way of starting first.
	scaled := "Deployment/" + namespace + "/tolerant"
	kubectl(t, "", "scale", "deployment/tolerant", "--namespace", namespace, "--replicas=3").wantCode(t, 0)
	wantSame(t, "drift", []string{scaled}, drifted(t, flux, objects))
}

func wantSame[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// expireCutOffEvictions shortens a wait of Kubernetes' own. A kill can end an eviction after it has charged the budget and
// before it has deleted the pod. The budget then counts the pod as disrupted for two minutes, which this makes five seconds.
func expireCutOffEvictions(t *testing.T, namespace string) {
	go wait.UntilWithContext(t.Context(), func(ctx context.Context) {
		var budgets policyv1.PodDisruptionBudgetList
		// What fails here is tried again.
		_ = env.client.List(ctx, &budgets, client.InNamespace(namespace))
		for i := range budgets.Items {
			budget := &budgets.Items[i]
			for pod, since := range budget.Status.DisruptedPods {
				if time.Since(since.Time) > 5*time.Second {
					budget.Status.DisruptedPods[pod] = metav1.NewTime(since.Add(-2 * time.Minute))
					_ = env.client.Status().Update(ctx, budget)
					break
				}
			}
		}
	}, 2*time.Second)
}

func waitBudgetsCounted(t *testing.T, namespace string) {
	t.Helper()
	eventually(t, "the budgets to count their pods", func() error {
		var budgets policyv1.PodDisruptionBudgetList
		must(t, env.client.List(t.Context(), &budgets, client.InNamespace(namespace)))
		for _, b := range budgets.Items {
			if b.Status.ExpectedPods == 0 || b.Status.CurrentHealthy != b.Status.ExpectedPods {
				return fmt.Errorf("%s has %+v", b.Name, b.Status)
			}
		}
		return nil
	})
}

// previewMovesOf returns what what-if apply says of each pod, by its name.
func previewMovesOf(t *testing.T, r *v1alpha1.Relocation) (map[string]v1alpha1.MoveMethod, map[string]v1alpha1.StuckType) {
	t.Helper()
	var answer struct {
		Moves, Stuck []struct {
			Name   string
			Method v1alpha1.MoveMethod
			Type   v1alpha1.StuckType
		}
	}
	must(t, json.Unmarshal([]byte(tollgate(t, asJSON(t, r), "what-if", "apply", "-", "-o", "json").wantCode(t, 1)), &answer))
	moves, stuck := map[string]v1alpha1.MoveMethod{}, map[string]v1alpha1.StuckType{}
	for _, m := range answer.Moves {
		moves[m.Name] = m.Method
	}
	for _, s := range answer.Stuck {
		stuck[s.Name] = s.Type
	}
	return moves, stuck
}

// drifted names the objects that Flux would apply again.
func drifted(t *testing.T, flux *ssa.ResourceManager, objects []*unstructured.Unstructured) []string {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	subjects := make([]string, len(objects))
	for i, object := range objects {
		group.Go(func() error {
			change, _, _, err := flux.Diff(t.Context(), object, ssa.DefaultDiffOptions())
			if err == nil && change.Action != ssa.UnchangedAction {
				subjects[i] = change.Subject
			}
			return err
		})
	}
	must(t, group.Wait())
	return append([]string(nil), strings.Fields(strings.Join(subjects, " "))...)
}
