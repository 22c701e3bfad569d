package relocation

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/metrics"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/controller/tolerations/tolerationpatch"
	"tollgate.dev/tollgate/internal/core/relocation"
)

// The reasons of the events on a workload.
const (
	eventStarted   = "MoveStarted"
	eventCompleted = "Moved"
	eventFailed    = "MoveFailed"
	eventCancelled = "MoveCancelled"
)

// move is a move in flight during a pass.
type move struct {
	v1alpha1.PodMove
	*attempt
	// of is nil if no Relocation lists the move.
	of *standing
	// forged is a pod that has the annotation, and is not released.
	forged  *corev1.Pod
	subject relocation.Subject
	// known is false if nothing is left of the workload.
	known bool
	step  relocation.Step
	ended bool
}

// attempt is what a leader remembers of a move between passes. Losing it costs only time.
type attempt struct {
	// action has been the next one since then.
	action relocation.Action
	since  time.Time
	// staleVersion is the pod's resource version before this leader's latest write to it.
	staleVersion string
	rehearsed    time.Time
	// denial is the Eviction API's latest refusal.
	denial  string
	tries   int
	retryAt time.Time
}

// movesOf returns the moves that the Relocations list, and then those of the released pods that none does.
func (p *pass) movesOf(annotated []corev1.Pod) (moves []*move) {
	attempts := map[types.UID]*attempt{}
	add := func(m *move) {
		if m.attempt = p.attempts[m.UID]; m.attempt == nil {
			m.attempt = &attempt{}
		}
		attempts[m.UID], moves = m.attempt, append(moves, m)
	}
	for _, s := range p.standing {
		for _, listed := range s.Status.Moves {
			m := &move{PodMove: listed, of: s}
			s.moves = append(s.moves, m)
			add(m)
		}
	}
	slices.SortStableFunc(moves, func(a, b *move) int { return a.Since.Compare(b.Since.Time) })
	for i := range annotated {
		if pod := &annotated[i]; attempts[pod.UID] == nil && cache.IsActive(pod) {
			abandoned, released := relocation.Abandoned(pod)
			m := &move{PodMove: abandoned}
			if !released {
				// It shares no step with its workload's moves.
				m.forged, m.Workload.UID = pod, pod.UID
			}
			if add(m); m.staleVersion == pod.ResourceVersion {
				moves = moves[:len(moves)-1]
			}
		}
	}
	p.attempts = attempts
	return moves
}

// advance takes the next steps of one workload's moves. The caches say when one is due, and the API server says which.
func (p *pass) advance(ctx context.Context, moves []*move) {
	if len(moves) == 1 && moves[0].forged != nil {
		if m := moves[0]; p.isDue(m.retryAt) {
			p.settle(ctx, m, p.annotate(ctx, m.forged, relocation.RemoveRecord()))
		}
		return
	}
	if !p.anyDue(moves) {
		return
	}
	listed := make([]*v1alpha1.PodMove, len(moves))
	for i, m := range moves {
		listed[i] = &m.PodMove
	}
	w, err := p.live(ctx, listed...)
	var flights []relocation.Flight
	if err == nil {
		flights, err = p.flights(moves, func(name string) (*corev1.Node, error) {
			node := &corev1.Node{}
			if err := p.Live.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
				return nil, client.IgnoreNotFound(err)
			}
			return node, nil
		})
	}
	if err != nil {
		for _, m := range moves {
			p.settle(ctx, m, err)
		}
		return
	}
	for i, step := range w.Steps(flights) {
		m := moves[i]
		if m.step = step; p.stepIsDue(m) {
			p.settle(ctx, m, p.take(ctx, m))
		}
	}
}

// anyDue goes by the caches.
func (p *pass) anyDue(moves []*move) (due bool) {
	if p.view == nil {
		for _, m := range moves {
			switch {
			case m.of != nil && m.of.halt.Reason == v1alpha1.ReasonUnreadable:
				// The move goes on when the API server answers again.
			case m.Method == v1alpha1.EvictFirst:
				m.ended = true
			default:
				due = p.isDue(m.retryAt) || due
			}
		}
		return due
	}
	w := p.view.cached(&moves[0].PodMove)
	p.mu.Lock()
	for _, m := range moves {
		m.subject, m.known = p.view.SubjectOf(&m.PodMove, w)
	}
	p.mu.Unlock()
	flights, _ := p.flights(moves, func(name string) (*corev1.Node, error) { return p.view.nodes[name], nil })
	for i, step := range w.Steps(flights) {
		m := moves[i]
		if m.step = step; step.Pod == nil || step.Pod.ResourceVersion != m.staleVersion {
			due = p.stepIsDue(m) || due
		}
	}
	return due
}

func (p *pass) stepIsDue(m *move) bool {
	if m.action != m.step.Action {
		m.action, m.since = m.step.Action, p.Clock.Now()
		if m.step.Action != relocation.Evict && m.step.Action != relocation.Keep {
			m.retryAt = time.Time{}
		}
	}
	if m.step.Until.After(p.Clock.Now()) {
		p.wakeAt(m.step.Until)
	}
	return m.step.Action != relocation.Wait && p.isDue(m.since.Add(m.step.Delay)) && p.isDue(m.retryAt)
}

// isDue also asks for a pass at that time, if it is yet to come.
func (p *pass) isDue(at time.Time) bool {
	if at.After(p.Clock.Now()) {
		p.wakeAt(at)
		return false
	}
	return true
}

// settle spaces out the tries of a step that fails.
func (p *pass) settle(ctx context.Context, m *move, err error) {
	if err != nil {
		p.failed(ctx, err, &m.PodMove)
		if !apierrors.IsConflict(err) {
			p.retry(m)
		}
	}
}

func (p *pass) retry(m *move) {
	m.retryAt = p.Clock.Now().Add(min(100*time.Millisecond<<min(m.tries, 10), retryPeriod))
	m.tries++
	p.wakeAt(m.retryAt)
}

// flights adds what the rules say to each move. nodeOf returns nil for a node that is gone.
func (p *pass) flights(moves []*move, nodeOf func(string) (*corev1.Node, error)) ([]relocation.Flight, error) {
	flights := make([]relocation.Flight, len(moves))
	for i, m := range moves {
		f := &flights[i]
		switch f.PodMove = m.PodMove; {
		case m.of == nil:
			f.Ended = "no Relocation goes on with it"
			continue
		case m.of.halt != nil:
			f.Ended = fmt.Sprintf("Relocation %s is not Ready (%s)", m.of.Name, m.of.halt.Reason)
			continue
		}
		node, err := nodeOf(m.Node)
		if err != nil {
			return nil, err
		}
		f.Timeout, f.Paused, f.Denial, f.Served = m.of.ReadyTimeout, m.of.Spec.Paused, m.denial, p.view.IsServed(m.subject.Pod)
		p.mu.Lock()
		// A pod whose node is gone only seems Ready, and must not be preferred to its replacement.
		f.Wanted = node == nil || p.view.CauseOf(m.of.Relocation, &m.PodMove, m.subject, node) != ""
		p.mu.Unlock()
		f.Landing = func(pod *corev1.Pod) relocation.Landing {
			node := p.view.nodes[pod.Spec.NodeName]
			if node == nil || !m.known {
				return relocation.Landing{}
			}
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.view.LandingOf(m.of.Relocation, &m.PodMove, m.subject, pod, node)
		}
	}
	return flights, nil
}

func (p *pass) take(ctx context.Context, m *move) error {
	switch step := &m.step; step.Action {
	case relocation.Evict:
		return p.evict(ctx, m)
	case relocation.Complete:
		p.complete(m)
	case relocation.Undo:
		if patch, needed := step.SurplusPatch(); needed {
			// Without it the ReplicaSet may delete another of its Ready pods, and still keeps as many.
			if err := p.annotate(ctx, step.Replacement, patch); apierrors.IsConflict(err) {
				return err
			}
		}
		// This is not rehearsed: no side effect is worse than a pod that nothing manages.
		if err := p.patch(ctx, step.Pod, step.UndoPatch(&m.PodMove)); err != nil {
			return err
		}
		m.staleVersion = step.Pod.ResourceVersion
		p.end(m, "Gave pod %s back to its ReplicaSet: %s")
	case relocation.Keep:
		// It takes no slot from now on.
		if m.of != nil {
			p.end(m, "Pod %s runs on until the rollout has replaced it: %s")
		}
		p.retry(m)
	case relocation.Drop:
		if step.BackOff != nil {
			if err := p.backOff(ctx, m); err != nil {
				return err
			}
		}
		p.end(m, "Ended the move of pod %s: %s")
	case relocation.Wait:
	}
	return nil
}

func (p *pass) evict(ctx context.Context, m *move) error {
	pod := m.step.Pod
	if m.Method == v1alpha1.EvictFirst && p.Clock.Since(m.rehearsed) > retryPeriod {
		if refused, err := p.rehearse(ctx, m.subject, &m.PodMove, pod); err != nil {
			return err
		} else if refused {
			m.step.Why = "its next pod would be refused"
			p.end(m, "Ended the move of pod %s: %s")
			return nil
		}
		m.rehearsed = p.Clock.Now()
	}
	eviction := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		// The version is the one whose opt-outs were checked.
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}},
	}
	// The client would wait out a budget's Retry-After, and then evict on what was read before.
	err := p.api.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
	switch {
	case err == nil:
		if m.staleVersion, m.denial = pod.ResourceVersion, ""; m.Method == v1alpha1.StartFirst {
			p.complete(m)
		}
	case reconciler.IgnoreStale(err) != nil && isAnswer(err):
		m.denial = err.Error()
		p.retry(m)
	default:
		return err
	}
	return nil
}

// backOff marks the pod that is left of a move which cannot be undone. If none can be marked, this leader remembers.
func (p *pass) backOff(ctx context.Context, m *move) error {
	pod, until := m.step.Pod, m.step.BackOff.Until
	if pod == nil {
		pod = m.step.Replacement
	}
	if pod != nil {
		if err := p.annotate(ctx, pod, m.step.BackOffPatch()); !tolerationpatch.IsRefusal(err) {
			return err
		}
	}
	if until.IsZero() {
		until = p.Clock.Now().Add(24 * time.Hour)
	}
	p.refuse(m.subject, until, relocation.Obstacle{
		Type: v1alpha1.StuckBackOff, Message: m.step.BackOff.Message, Fix: "mend that, and wait until " + until.UTC().Format(time.RFC3339),
	})
	return nil
}

// complete leaves the counting to the write that takes the move out of the status, so that it counts once.
func (p *pass) complete(m *move) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.ended = true; m.of != nil {
		m.of.completed = append(m.of.completed, m)
	}
}

// end reports a move that did not succeed. The format takes the pod's name and the reason.
func (p *pass) end(m *move, format string) {
	if m.ended = true; m.step.Why == "" || m.of == nil && m.step.Action == relocation.Drop {
		return
	}
	eventType, reason, result := corev1.EventTypeNormal, eventCancelled, metrics.MoveCancelled
	if m.step.BackOff != nil {
		eventType, reason, result = corev1.EventTypeWarning, eventFailed, metrics.MoveFailed
	}
	p.event(&m.PodMove, eventType, reason, fmt.Sprintf(format, m.Name, m.step.Why))
	if m.of != nil {
		p.Metrics.RelocationMoves.WithLabelValues(m.of.Name, string(m.Method), result).Inc()
	}
}

// event is on the workload. Naming the pod keeps the events of several moves from being folded into one.
func (p *pass) event(m *v1alpha1.PodMove, eventType, reason, note string) {
	w := m.Workload
	p.Events.Eventf(&corev1.ObjectReference{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: m.Namespace, Name: w.Name, UID: w.UID},
		&corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: m.Namespace, Name: m.Name, UID: m.UID},
		eventType, reason, "Move", "%s", reconciler.CutNote(note))
}

// patch fails if the pod has changed since it was read.
func (p *pass) patch(ctx context.Context, pod *corev1.Pod, patch relocation.Patch) error {
	patch.ResourceVersion = pod.ResourceVersion
	target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	return p.Client.Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, []byte(patch.String())))
}

func (p *pass) rehearsePatch(ctx context.Context, stored *corev1.Pod, patch relocation.Patch) error {
	patch.ResourceVersion = stored.ResourceVersion
	return tolerationpatch.RehearseMetadata(ctx, p.Client, stored, []byte(patch.String()), p.IgnoredAnnotations...)
}

// annotate rehearses and applies a patch. The pod may be from the cache.
func (p *pass) annotate(ctx context.Context, pod *corev1.Pod, patch relocation.Patch) error {
	stored := &corev1.Pod{}
	if err := p.Live.Get(ctx, client.ObjectKeyFromObject(pod), stored); err != nil {
		return err
	}
	stored.ResourceVersion = pod.ResourceVersion
	if err := p.rehearsePatch(ctx, stored, patch); err != nil {
		return err
	}
	return p.patch(ctx, pod, patch)
}
