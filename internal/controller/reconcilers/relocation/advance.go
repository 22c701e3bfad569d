package relocation

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/cache"
	"tollgate.dev/tollgate/internal/controller/tolerations/tolerationpatch"
	"tollgate.dev/tollgate/internal/core/relocation"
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
func (p *pass) movesOf(annotated []*cache.Pod) (moves []*move) {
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
	forged := 0
	for _, pod := range cache.ExpandAll(annotated) {
		if attempts[pod.UID] == nil && cache.IsActive(pod) {
			abandoned, released := relocation.Abandoned(pod)
			m := &move{PodMove: abandoned}
			if !released {
				// It shares no step with its workload's moves.
				m.forged, m.Workload.UID = pod, pod.UID
				// A tenant can make any number of these. The patches to the first few bring on the next pass.
				if forged++; forged > workers {
					continue
				}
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
		flights, err = p.flights(moves, func(name string) (*corev1.Node, error) { return p.liveNode(ctx, name) })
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
	flights, _ := p.flights(moves, func(name string) (*corev1.Node, error) { return p.nodes[name], nil })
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

// settle spaces out the tries of a step that fails. A pod's owner can make any step fail, and must not keep a slot by that:
// the move is then taken off the list, and a pod that is still released is given back as soon as that works.
func (p *pass) settle(ctx context.Context, m *move, err error) {
	if err == nil {
		return
	}
	p.failed(ctx, err, &m.PodMove)
	p.retry(m)
	if m.of == nil || p.Clock.Since(m.Since.Time) < m.of.ReadyTimeout+refusalPeriod && !tolerationpatch.IsRefusal(err) {
		return
	}
	m.step.Why, m.step.BackOff = err.Error(), &relocation.BackOff{Message: "a move failed: " + err.Error()}
	p.end(m, "Ended the move of pod %s: %s")
	if p.view != nil {
		p.rememberBackOff(m, p.Clock.Now().Add(m.of.ReadyTimeout))
	}
}

func (p *pass) retry(m *move) {
	m.retryAt = p.Clock.Now().Add(min(50*time.Millisecond<<min(m.tries, 10), retryPeriod))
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
			node := p.nodes[pod.Spec.NodeName]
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
