package engine

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/gap"
	"tollgate.dev/tollgate/internal/core/relocation"
)

// Move is one pod's way off its node.
type Move struct {
	Pod *Pod
	// Relocation is the name of the one that began it, and Cause says why.
	Relocation, Cause string
	Method            v1alpha1.MoveMethod
	// Evicted is set once the Relocation has evicted the pod, and Down if that left its workload with none that is ready.
	Evicted, Down bool

	rules *relocation.Relocation
	// template is the pod's own, from before it was released.
	template *cluster.Template
	// waits is set for a move of the input, until the controller gets to it.
	waits, ended bool
}

// Replacement returns the pod that stands in for the moved one in the end, or nil.
func (m *Move) Replacement() *Pod {
	next := m.Pod.Successor
	for next != nil && next.Successor != nil {
		next = next.Successor
	}
	return next
}

// Released reports whether the pod has left its ReplicaSet, which has made another in its place.
func (p *Pod) Released() bool { return p.released }

func (r *Relocator) begin(m *Move) {
	c, p := r.cluster, m.Pod
	r.track(m)
	if p.evictAt != never {
		c.note(p.Workload, gap.Unmodelled("whether its move ends before a NoExecute taint evicts the pod"))
	}
	if m.Method == v1alpha1.EvictFirst {
		return
	}
	p.leaveWorkload()
	p.released = true
	p.joinWorkload()
	// The replacement takes its labels from the pod, so it is made before that loses one.
	if c.create(p.Workload, "", p, nil) == nil {
		r.fail(m, "the API server would refuse its replacement: "+p.Workload.Refusal)
		return
	}
	c.setTemplate(p, relocation.Released(p.Template))
}

func (r *Relocator) track(m *Move) {
	c := r.cluster
	m.template = m.Pod.Template
	r.Moves, r.inFlight = append(r.Moves, m), append(r.inFlight, m)
	c.At(c.after(m.rules.ReadyTimeout), func() {
		switch next := m.Replacement(); {
		case m.ended:
		case next == nil && m.Method == v1alpha1.StartFirst, next == nil && m.Evicted:
			r.fail(m, "its replacement would not be made")
		case next != nil && !next.available():
			r.fail(m, "its replacement would not become available")
		default:
			r.fail(m, "the Eviction API would refuse to evict it")
		}
	})
}

// step evicts the pod when its turn has come, and ends the move when it is replaced. It reports whether it did either.
func (r *Relocator) step(m *Move) bool {
	c, p, next := r.cluster, m.Pod, m.Replacement()
	replaced := next != nil && next.available()
	switch {
	case m.ended || m.waits:
		return false
	case replaced && next.Made && r.HasCause(m.rules, next):
		r.fail(m, "its replacement would land on "+next.Node+", and have to move again")
	case !p.Active() && (replaced || !m.Evicted || c.JobFailed(p)):
		r.end(m)
	case !p.Active(), m.Method == v1alpha1.StartFirst && !replaced, c.MayEvict(p).Refusal != "":
		return false
	default:
		if m.Evicted = true; m.Method == v1alpha1.EvictFirst && p.Serving() && p.Owner.Kind != cluster.KindJob {
			others, _ := p.OthersServing()
			m.Down = !others
		}
		c.evict(p, Cause{Type: ByRelocation, Reason: "moved by Relocation " + m.Relocation})
	}
	return true
}

func (r *Relocator) end(m *Move) {
	m.ended = true
	r.wake()
}

// undo ends a move, and gives a released pod that still runs back to its ReplicaSet.
func (r *Relocator) undo(m *Move) {
	c, p, w, next := r.cluster, m.Pod, m.Pod.Workload, m.Replacement()
	if r.end(m); !p.Active() || !p.released {
		return
	}
	if next != nil && next.Active() {
		c.deletePod(next, Cause{Type: ByRelocation, Reason: "its move is undone"})
	}
	c.setTemplate(p, new(m.template.WithoutAnnotations(v1alpha1.RelocatingAnnotation)))
	p.leaveWorkload()
	p.released, p.ReleasedFrom, p.Successor = false, "", nil
	p.joinWorkload()
	w.unreplaced = without(without(w.unreplaced, p), next)
	c.markDirty(w)
}

// fail undoes a move, and has the workload left alone from then on.
func (r *Relocator) fail(m *Move, why string) {
	c, w := r.cluster, m.Pod.Workload
	c.emit(Event{Type: MoveFailed, Pod: m.Replacement(), Workload: w, Note: why})
	r.undo(m)
	if len(w.active) == 0 {
		return
	}
	marked := slices.MinFunc(w.active, ByAge)
	template := new(*marked.Template)
	backOff, _ := json.Marshal(relocation.BackOff{Message: why, Failures: 1}) // Its fields always encode.
	template.Annotations = map[string]string{}
	maps.Copy(template.Annotations, marked.Template.Annotations)
	template.Annotations[v1alpha1.BackOffAnnotation] = string(backOff)
	c.setTemplate(marked, template)
}

// setTemplate gives a pod other labels or annotations. It becomes a new object, since the scheduler remembers those that it has seen.
func (c *Cluster) setTemplate(p *Pod, template *cluster.Template) {
	p.owned = false
	c.own(p)
	if p.Host != nil {
		// The state finds its pods by their labels.
		c.State.Unbind(p.Pod)
		defer c.State.Bind(p.Pod, p.Host.Node)
	}
	p.Template = template
	c.budgets.file(p.Workload, template.Labels)
	c.queue.neighboursLeft = true
}

func (r *Relocator) releasedPods() (pods []*Pod) {
	for _, pod := range r.cluster.Snapshot.Pods {
		if pod.ReleasedFrom != "" {
			if p := r.cluster.PodOf(pod); p != nil && p.released && p.Active() {
				pods = append(pods, p)
			}
		}
	}
	return pods
}

// resume takes over a move that the input has in flight. It is undone if its Relocation or its cause has gone.
func (r *Relocator) resume(p *Pod, isDeleted func(name string) bool) {
	c, w := r.cluster, p.Workload
	m := &Move{Pod: p, Method: v1alpha1.StartFirst, rules: relocation.New(&v1alpha1.Relocation{}), waits: true}
	if record, found := relocation.RecordOf(p.Template.Annotations); found {
		m.Relocation, m.Cause = record.Relocation, record.Cause
	}
	i := slices.IndexFunc(c.Snapshot.Relocations, func(object *v1alpha1.Relocation) bool { return object.Name == m.Relocation })
	if i >= 0 {
		m.rules = relocation.New(c.Snapshot.Relocations[i])
	}
	r.track(m)
	unclaimed := slices.DeleteFunc(w.ActivePods(), func(other *Pod) bool { return other.replaces })
	if len(unclaimed) == 0 || !w.Inferred && len(w.active)+len(w.unreplaced) < w.Desired() {
		w.unreplaced = append(w.unreplaced, p)
		w.target = max(w.target, len(w.active)+len(w.unreplaced))
		c.markDirty(w)
	} else {
		p.Successor = slices.MaxFunc(unclaimed, func(a, b *Pod) int {
			if a.available() != b.available() {
				return trueFirst(a.available(), b.available())
			}
			return a.Created.Compare(b.Created)
		})
		p.Successor.replaces = true
	}
	c.At(c.after(relocatorDelay), func() {
		m.waits = false
		switch next := m.Replacement(); {
		case i < 0 && isDeleted(m.Relocation), i >= 0 && p.Host != nil && !r.HasCause(m.rules, p):
			r.undo(m)
		case next == nil || next.Made || !next.Active() || next.queued:
		case next.Node == "":
			c.Retry(next)
		case next.Host != nil && !next.Host.Dead():
			c.own(next)
			next.Phase, next.Ready = corev1.PodRunning, true
		}
	})
}
