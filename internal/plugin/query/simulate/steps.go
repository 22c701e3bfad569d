package simulate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/gate"
	"tollgate.dev/tollgate/internal/core/taint"
	"tollgate.dev/tollgate/internal/plugin/engine"
	"tollgate.dev/tollgate/internal/plugin/engine/autoscaler"
	"tollgate.dev/tollgate/internal/plugin/engine/scenario"
	"tollgate.dev/tollgate/internal/plugin/engine/timeline"
)

func (s *simulation) planSteps() {
	spec := &s.in.Scenario.Spec
	gates := map[string]bool{}
	for _, g := range s.Gates {
		gates[g.Name] = true
	}
	for i, step := range spec.Steps {
		path := fmt.Sprintf("spec.steps[%d]", i)
		switch {
		case step.Run != nil:
			s.planRun(&step, path+".run")
		case step.Taint != nil:
			s.At(step.At.Duration, func() { s.taint(step.Taint, path+".taint") })
		case step.Apply != nil:
			if g, ok := step.Apply.Object.(*v1alpha1.NodeGate); ok {
				gates[g.Name] = true
			}
			s.At(step.At.Duration, func() { s.apply(step.Apply.Object, path+".apply") })
		default:
			target, _ := step.Target()
			s.At(step.At.Duration, func() { s.delete(target, path+".delete") })
		}
	}
	for i, g := range spec.Gates {
		if !gates[g.Name] {
			s.fail(fmt.Sprintf("spec.gates[%d].name", i), fmt.Sprintf("the input has no NodeGate %q", g.Name), "add it with -f")
		}
	}
}

// job is a run as a workload.
type job struct {
	*cluster.Workload
	key engine.ClassKey
}

func (s *simulation) jobOf(run *scenario.Run) job {
	j, made := s.in.runs[run]
	if !made {
		spec := &corev1.PodSpec{
			Containers:   []corev1.Container{{Name: run.Name, Resources: corev1.ResourceRequirements{Requests: run.Requests}}},
			NodeSelector: run.NodeSelector, Tolerations: run.Tolerations,
		}
		j.Workload = &cluster.Workload{
			Ref:       cluster.Ref{Kind: cluster.KindJob, Namespace: cmp.Or(run.Namespace, metav1.NamespaceDefault), Name: run.Name},
			Resources: cluster.NewResources(spec),
			Template:  cluster.NewTemplate(&metav1.ObjectMeta{Labels: run.Labels, Annotations: run.Annotations}, spec),
		}
		j.key = engine.KeyOf(j.Namespace, &j.Template)
		s.in.runs[run] = j
	}
	return j
}

func (s *simulation) planRun(step *scenario.Step, path string) {
	run := step.Run
	j := s.jobOf(run)
	if s.Workload(j.Ref) != nil {
		s.fail(path+".name", "another run or Job has this name", "rename it, or repeat one run with every")
	}
	w := s.AddWorkload(j.Workload)
	w.Alike = j.key
	if run.For != nil {
		w.RunTime = run.For.Duration
	}
	if text, ok := run.Annotations[gate.PodScaleUpDelay]; ok {
		if _, err := time.ParseDuration(text); err != nil {
			s.fail(path+".annotations["+gate.PodScaleUpDelay+"]", fmt.Sprintf("%q is not a duration", text), "write it like 45m")
		}
	}
	if cause, remedy := s.whyUnschedulable(w); cause != "" {
		s.fail(path, cause, remedy)
	}
	times, every := step.Repeats(s.End)
	for i := range times {
		s.At(step.At.Duration+time.Duration(i)*every, func() { s.AddPods(w, run.Count()) })
	}
}

func (s *simulation) taint(step *scenario.Taint, path string) {
	var nodes []*autoscaler.Node
	for i, name := range step.Nodes {
		n := s.scaler.NodeNamed(name)
		if n == nil {
			s.fail(fmt.Sprintf("%s.nodes[%d]", path, i), fmt.Sprintf("there is no node %q after %s", name, timeline.Span(s.Now)),
				"check the name and the time, or name a pool")
			return
		}
		nodes = append(nodes, n)
	}
	if step.Pool != "" {
		p := s.pool(step.Pool)
		if p == nil {
			s.fail(path+".pool",
				fmt.Sprintf("there is no pool %q", step.Pool), "use a name from nodePools, or the value of the nodes' pool label")
			return
		}
		nodes = slices.DeleteFunc(slices.Clone(s.scaler.Nodes), func(n *autoscaler.Node) bool { return n.Pool != p.Pool || n.Node == nil })
	}
	change, _ := taint.ParseChange(step.Taints) // Validate has parsed it.
	s.learnKeys(change.Add)
	reason := "a step ran taint " + strings.Join(step.Taints, " ")
	for _, n := range nodes {
		// Unlike kubectl, a step overwrites, and passes over a node that lacks a taint to remove.
		object := new(*n.Object())
		object.Spec.Taints = append(slices.DeleteFunc(slices.Clone(object.Spec.Taints), func(t corev1.Taint) bool {
			return autoscaler.HasTaint(change.Add, t) || slices.ContainsFunc(change.Remove, func(r corev1.Taint) bool {
				return r.Key == t.Key && (r.Effect == "" || r.Effect == t.Effect)
			})
		}), change.Add...)
		if !slices.Equal(object.Spec.Taints, n.Spec.Taints) {
			s.nodeEvent(timeline.NodeTainted, n.Node, reason)
			s.SetNode(object, reason)
			s.StepGates(n.Node)
		}
	}
}

func (s *simulation) noteDryRun(p *v1alpha1.PlacementPolicy) {
	if p.Spec.DryRun {
		s.notChecked(gap.Unmodelled("what policy %s would do: it is a dry run, and gives no pod anything", p.Name))
	}
}

func (s *simulation) apply(object runtime.Object, path string) {
	applied := func(ref cluster.Ref) {
		s.record(timeline.Event{Type: timeline.ObjectApplied, Reason: "a step applied " + ref.String()})
	}
	switch o := object.(type) {
	case *v1alpha1.PlacementPolicy:
		applied(cluster.Ref{Kind: scenario.KindPolicy, Name: o.Name})
		s.Snapshot.Policies = append(without(s.Snapshot.Policies, o.Name), o)
		s.noteDryRun(o)
	case *v1alpha1.NodeGate:
		applied(cluster.Ref{Kind: scenario.KindGate, Name: o.Name})
		s.PutGate(o, s.Now)
		for _, n := range s.scaler.Nodes {
			if n.Node != nil && n.IsCold() {
				s.planChecks(n, gate.New(o))
			}
		}
	case *corev1.Namespace:
		applied(cluster.Ref{Kind: "Namespace", Name: o.Name})
		namespaces := map[string]*cluster.Namespace{}
		maps.Copy(namespaces, s.Snapshot.Namespaces)
		namespaces[o.Name] = cluster.NewNamespace(&o.ObjectMeta)
		s.Snapshot.Namespaces = namespaces
	default:
		builder := cluster.NewBuilder()
		builder.Add(object)
		source := builder.Snapshot().Workloads()[0]
		applied(source.Ref)
		s.applyWorkload(source, path)
		return
	}
	s.Refresh()
}

func (s *simulation) applyWorkload(source *cluster.Workload, path string) {
	w := s.Workload(source.Ref)
	if w != nil && (w.Alike != engine.ClassKey{} || source.Update.Strategy == "" && engine.Edited(source, w.Workload)) {
		s.notChecked(gap.Unmodelled("a %s does not roll out, so one whose template changes is deleted and made again", w.Kind))
		s.DeleteWorkload(w, "a step changed its template")
		w = nil
	}
	if w == nil {
		w = s.AddWorkload(source)
		s.start(w)
	} else {
		s.UpdateWorkload(w, source)
	}
	if w.Role() == cluster.Daemon || w.Desired() == 0 {
		return
	}
	if cause, remedy := s.whyUnschedulable(w); cause != "" {
		s.fail(path, cause, remedy)
	}
}

// without returns a copy of a list that lacks the named object.
func without[T metav1.Object](objects []T, name string) []T {
	return slices.DeleteFunc(slices.Clone(objects), func(o T) bool { return o.GetName() == name })
}

func (s *simulation) delete(target cluster.Ref, path string) {
	deletions := s.deletions(target)
	switch len(deletions) {
	case 0:
		s.fail(path, fmt.Sprintf("there is no %s after %s", target, timeline.Span(s.Now)), "check the name and the time")
	case 1:
		deletions[0]()
	default:
		s.fail(path, fmt.Sprintf("several namespaces have a %s", target), "write KIND/NAMESPACE/NAME")
	}
}

// deletions returns a way to delete each object that a target may mean.
func (s *simulation) deletions(target cluster.Ref) []func() {
	var found []func()
	consider := func(ref cluster.Ref, remove func()) {
		if ref.Kind == target.Kind && ref.Name == target.Name && ref.Namespace == cmp.Or(target.Namespace, ref.Namespace) {
			found = append(found, func() {
				s.record(timeline.Event{Type: timeline.ObjectDeleted, Reason: "a step deleted " + ref.String()})
				remove()
			})
		}
	}
	for _, n := range s.scaler.Nodes {
		consider(cluster.Ref{Kind: scenario.KindNode, Name: n.Name}, func() { s.scaler.Delete(n, "a step deleted it") })
	}
	for _, p := range s.Snapshot.Policies {
		consider(cluster.Ref{Kind: scenario.KindPolicy, Name: p.Name}, func() {
			s.Snapshot.Policies = without(s.Snapshot.Policies, p.Name)
			s.Refresh()
		})
	}
	for _, g := range s.Gates {
		consider(cluster.Ref{Kind: scenario.KindGate, Name: g.Name}, func() { s.DeleteGate(g) })
	}
	for w := range s.Workloads() {
		if w.Kind != cluster.KindPod {
			consider(w.Ref, func() { s.DeleteWorkload(w, "a step deleted its workload") })
		}
	}
	if target.Kind == cluster.KindPod {
		for p := range s.Pods() {
			if p.Active() {
				consider(p.Ref(), func() { s.DeletePod(p, "a step deleted it") })
			}
		}
	}
	return found
}

// learnKeys lets wildcards match taints that a node now has.
func (s *simulation) learnKeys(taints []corev1.Taint) {
	if slices.ContainsFunc(taints, func(t corev1.Taint) bool { return !slices.Contains(s.Snapshot.Declared, t) }) {
		s.Snapshot.Declared = slices.Concat(s.Snapshot.Declared, taints)
		s.Readmit()
	}
}
