package relocation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
)

// story plays the moves of one Deployment. A pod's name is its UID.
type story struct {
	Replicas
	deployment *appsv1.Deployment
	replicaSet *appsv1.ReplicaSet
	flights    []Flight
}

var (
	storyDeployment = v1alpha1.MoveOwner{APIVersion: "apps/v1", Kind: "Deployment", Name: "web", UID: "deployment"}
	storyReplicaSet = v1alpha1.MoveOwner{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-v1", UID: "v1"}
)

func reference(o v1alpha1.MoveOwner, controller bool) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: o.APIVersion, Kind: o.Kind, Name: o.Name, UID: o.UID, Controller: &controller}
}

// newStory has a Ready replica of each name.
func newStory(names ...string) *story {
	s := &story{
		Replicas:   Replicas{Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Namespace: &cluster.Namespace{}},
		deployment: &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{UID: storyDeployment.UID}},
		replicaSet: &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{UID: storyReplicaSet.UID}},
	}
	s.scale(int32(len(names)))
	for _, name := range names {
		s.create(name, "old").setReady(name, true)
	}
	return s
}

func (s *story) scale(replicas int32) *story {
	s.deployment.Spec.Replicas, s.replicaSet.Spec.Replicas = &replicas, &replicas
	return s
}

func (s *story) create(name, node string) *story {
	s.Pods = append(s.Pods, &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}, ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(s.Now), Annotations: map[string]string{},
		Labels: map[string]string{hashLabel: "v1"}, OwnerReferences: []metav1.OwnerReference{reference(storyReplicaSet, true)},
	}})
	return s
}

func (s *story) pod(name string) *corev1.Pod { return s.Running(types.UID(name)) }

func (s *story) setReady(name string, is bool) *story {
	status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[is]
	s.pod(name).Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.NewTime(s.Now)}}
	return s
}

func (s *story) start(name string) *story { return s.create(name, "spare").setReady(name, true) }

func (s *story) remove(name string) *story {
	s.Pods = slices.DeleteFunc(s.Pods, func(pod *corev1.Pod) bool { return pod.Name == name })
	return s
}

func (s *story) after(d time.Duration) *story {
	s.Now = s.Now.Add(d)
	return s
}

func (s *story) with(change func(*story)) *story {
	change(s)
	return s
}

func (s *story) read() {
	s.Controllers = map[types.UID]*Controller{s.deployment.UID: NewController(s.deployment), s.replicaSet.UID: NewController(s.replicaSet)}
}

func (s *story) list(name string, method v1alpha1.MoveMethod) *story {
	s.read()
	m, _ := s.Begin(s.pod(name), storyDeployment, method)
	s.flights = append(s.flights, Flight{PodMove: m, Timeout: time.Minute, Wanted: true, Landing: func(pod *corev1.Pod) Landing {
		return map[string]Landing{"old": {Cause: "tainted"}, "next": {Cause: "tainted since", Overtaken: true}}[pod.Spec.NodeName]
	}})
	return s
}

func (s *story) release(name string) *story {
	pod := s.list(name, v1alpha1.StartFirst).pod(name)
	pod.Labels, pod.OwnerReferences = nil, []metav1.OwnerReference{reference(storyReplicaSet, false), reference(storyDeployment, true)}
	pod.Annotations[v1alpha1.RelocatingAnnotation] = NewRecord("r", "tainted", &s.flights[len(s.flights)-1].PodMove).String()
	return s
}

func (s *story) evictA() *story { return s.list("a", v1alpha1.EvictFirst).remove("a") }

// rollOut changes the template, leaves the old ReplicaSet so many replicas, and starts Ready pods of the new one.
func (s *story) rollOut(kept int32, names ...string) *story {
	s.deployment.Spec.Template.Spec.Hostname, s.replicaSet.Spec.Replicas = "v2", &kept
	for _, name := range names {
		s.start(name).pod(name).OwnerReferences[0].UID = "v2"
	}
	return s
}

func TestSteps(t *testing.T) {
	one := func() *story { return newStory("a").release("a") }
	two := func() *story {
		return newStory("a", "b").release("a").release("b").create("m", "").create("n", "spare")
	}
	minReady := func(s *story) { s.deployment.Spec.MinReadySeconds = 10 }
	denied := func(s *story) { s.flights[0].Denial = "the budget" }
	refused := func(s *story) {
		s.replicaSet.Status.Conditions = []appsv1.ReplicaSetCondition{{Status: "True", Reason: cluster.FailedCreate, Message: "quota"}}
	}
	const failed, late = " for 30s: ", time.Minute
	for name, test := range map[string]struct {
		story *story
		// want has the start of each step, as Action[ after Delay][ for its back-off][: Why].
		want []string
	}{
		"no replacement yet":            {one(), []string{"Wait"}},
		"an unready replacement":        {one().create("n", "spare"), []string{"Wait"}},
		"a Ready one":                   {one().start("n"), []string{"Evict"}},
		"behind a Service":              {one().start("n").with(func(s *story) { s.flights[0].Served = true }), []string{"Evict after 1s"}},
		"before minReadySeconds":        {one().with(minReady).start("n").after(9 * time.Second), []string{"Wait"}},
		"after minReadySeconds":         {one().with(minReady).start("n").after(10 * time.Second), []string{"Evict"}},
		"late, but replaced":            {one().start("n").after(late), []string{"Evict"}},
		"late":                          {one().create("n", "").after(late), []string{"Undo" + failed + "its replacement n was not available"}},
		"a refused eviction is retried": {one().start("n").with(denied), []string{"Evict"}},
		"until the timeout":             {one().start("n").with(denied).after(late), []string{"Undo" + failed + "its eviction was refused"}},
		"a refused replacement":         {one().with(refused), []string{"Undo after 2s" + failed + "its replacement was refused: quota"}},
		"a refusal that is over":        {one().with(refused).create("n", ""), []string{"Wait"}},
		"a wrong landing":               {one().create("n", "old"), []string{"Undo" + failed + "its replacement landed"}},
		"a node that was tainted since": {one().create("n", "next"), []string{"Undo: its replacement has to leave too"}},
		"listed and never released":     {newStory("a").list("a", v1alpha1.StartFirst), []string{"Drop"}},
		"evicted by a drain":            {one().remove("a").create("n", ""), []string{"Wait"}},
		"evicted and replaced":          {one().remove("a").start("n"), []string{"Complete"}},
		"evicted and never replaced":    {one().remove("a").after(late), []string{"Drop: it was removed"}},
		"the delay grows": {one().after(late).with(func(s *story) { s.pod("a").Annotations[v1alpha1.BackOffAnnotation] = `{"failures":2}` }),
			[]string{"Undo for 8m0s: no replacement"}},
		"and is bounded": {one().after(late).with(func(s *story) { s.pod("a").Annotations[v1alpha1.BackOffAnnotation] = `{"failures":99999}` }),
			[]string{"Undo for 6h0m0s: no replacement"}},

		"one replacement frees one of two":                 {two().setReady("n", true), []string{"Evict", "Wait"}},
		"and is not counted again":                         {two().setReady("n", true).remove("a"), []string{"Complete", "Wait"}},
		"two free both":                                    {two().setReady("n", true).setReady("m", true), []string{"Evict", "Evict"}},
		"a sibling of the same second is no wrong landing": {newStory("a", "b").release("a").start("n"), []string{"Evict"}},
		"a replica that was down is not waited for":        {newStory("a", "b").setReady("b", false).release("a").start("n"), []string{"Evict"}},
		"nor does its recovery count": {newStory("a", "b").setReady("b", false).release("a").create("n", "").setReady("b", true),
			[]string{"Wait"}},
		"one that goes down is": {newStory("a", "b").release("a").start("n").setReady("b", false), []string{"Wait"}},
		"an earlier move's replacement is not excused": {
			newStory("a", "b").setReady("a", false).release("a").create("m", "").release("b").create("n", ""), []string{"Wait", "Wait"}},
		"a released pod of another ReplicaSet stands in for nothing": {
			one().create("n", "").start("x").with(func(s *story) { s.pod("x").OwnerReferences[0] = reference(storyDeployment, true) }),
			[]string{"Wait"}},

		"scaled up":                           {one().scale(2).start("m").create("n", ""), []string{"Wait"}},
		"scaled down":                         {newStory("a", "b").release("a").scale(1), []string{"Evict"}},
		"scaled to 0":                         {one().scale(0), []string{"Undo: its Deployment was scaled to 0"}},
		"a rollout":                           {one().create("n", "").rollOut(1), []string{"Undo: its Deployment is rolling out"}},
		"a paused Deployment's next template": {one().rollOut(1).with(func(s *story) { s.deployment.Spec.Paused = true }), []string{"Wait"}},
		"a rollout that has no Ready pod":     {one().rollOut(0), []string{"Keep: its Deployment is rolling out"}},
		"a rollout that has":                  {one().rollOut(0, "x"), []string{"Undo: its Deployment is rolling out"}},
		"a rollout, and the pod is not Ready": {one().rollOut(0).setReady("a", false), []string{"Undo: its Deployment is rolling out"}},
		"a rollout that has room for one of two": {two().remove("m").rollOut(1),
			[]string{"Undo: its Deployment is rolling out", "Keep: its Deployment is rolling out"}},
		"Recreate": {one().rollOut(0).with(func(s *story) { s.deployment.Spec.Strategy.Type = "Recreate" }),
			[]string{"Undo: its Deployment's strategy is now Recreate"}},

		"before evicting first": {newStory("a", "b").list("a", v1alpha1.EvictFirst), []string{"Evict"}},
		"not with another replica down": {newStory("a", "b").list("a", v1alpha1.EvictFirst).setReady("b", false),
			[]string{"Drop: another replica is no longer Ready"}},
		"nor after a pause": {newStory("a").list("a", v1alpha1.EvictFirst).with(func(s *story) { s.flights[0].Paused = true }),
			[]string{"Drop: the Relocation was paused"}},
		"evicted first":                  {newStory("a", "b").evictA().create("n", "spare"), []string{"Wait"}},
		"evicted first and replaced":     {newStory("a", "b").evictA().start("n"), []string{"Complete"}},
		"evicted first and back":         {newStory("a").evictA().create("n", "old"), []string{"Drop for good: its replacement landed"}},
		"evicted first and overtaken":    {newStory("a").evictA().create("n", "next").setReady("n", true), []string{"Complete"}},
		"evicted first and scaled down":  {newStory("a", "b").evictA().scale(1), []string{"Drop: its workload wants no replacement"}},
		"evicted first and not replaced": {newStory("a").evictA().after(late), []string{"Drop" + failed + "no replacement was created"}},
	} {
		s := test.story
		s.read()
		var got []string
		for _, step := range s.Steps(s.flights) {
			got = append(got, describeStep(step, s.Now))
		}
		matches := func(got, want string) bool {
			return got == want || strings.Contains(want, ":") && strings.HasPrefix(got, want)
		}
		if !slices.EqualFunc(got, test.want, matches) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func describeStep(step Step, now time.Time) string {
	text := string(step.Action)
	if step.Delay > 0 {
		text += fmt.Sprint(" after ", step.Delay)
	}
	if b := step.BackOff; b != nil && b.Until.IsZero() {
		text += " for good"
	} else if b != nil {
		text += fmt.Sprint(" for ", b.Until.Sub(now))
	}
	if step.Why != "" {
		text += ": " + step.Why
	}
	return text
}

func TestAnUndoMarksAReplacementThatIsNotReady(t *testing.T) {
	s := newStory("a").release("a").create("n", "spare")
	step := Step{Action: Undo, Pod: s.pod("a"), Replacement: s.pod("n")}
	if patch, needed := step.SurplusPatch(); !needed || patch.Annotations[corev1.PodDeletionCost] == nil {
		t.Errorf("the ReplicaSet might delete a crash-looping replica instead: needed is %t for %s", needed, patch)
	}
}

func TestOnlyAReleasedPodIsGivenBack(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*corev1.Pod)
		want   bool
	}{
		"as released":           {func(*corev1.Pod) {}, true},
		"its ReplicaSet gone":   {func(p *corev1.Pod) { p.OwnerReferences = p.OwnerReferences[1:] }, true},
		"its Deployment gone":   {func(p *corev1.Pod) { p.OwnerReferences = p.OwnerReferences[:1] }, true},
		"with a garbled record": {func(p *corev1.Pod) { p.Annotations[v1alpha1.RelocatingAnnotation] = "{" }, true},
		"a bare copy":           {func(p *corev1.Pod) { p.UID, p.OwnerReferences = "copy", nil }, false},
		"in its ReplicaSet":     {func(p *corev1.Pod) { p.OwnerReferences = []metav1.OwnerReference{reference(storyReplicaSet, true)} }, false},
	} {
		pod := newStory("a").release("a").pod("a")
		test.change(pod)
		m, released := Abandoned(pod)
		if released != test.want || released && (m.Owner != storyReplicaSet || m.Workload != storyDeployment) {
			t.Errorf("%s: released is %t, from %v of %v", name, released, m.Owner, m.Workload)
		}
	}
}
