package relocation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/relocation"
)

const (
	// refusalPeriod is how long a workload is left alone after admission has refused a dry run. No watch tells when that ends.
	refusalPeriod = 30 * time.Second
	// startPatience is how long a planned move may fail to begin before the next pod gets its turn.
	startPatience = 20 * time.Second
	// planRounds bounds how often one pass plans again after a refusal.
	planRounds = 3
)

// start is a planned move.
type start struct {
	v1alpha1.PodMove
	planned relocation.Move
	of      *standing
	// pod is from the cache until the move is prepared.
	pod      *corev1.Pod
	prepared bool
}

// refusal is an obstacle that only the API server could tell of.
type refusal struct {
	relocation.Obstacle
	until time.Time
}

// refuse has the rules pass over a workload, so that it takes no slot.
func (p *pass) refuse(s relocation.Subject, until time.Time, o relocation.Obstacle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusals[p.view.ControllerOf(s)] = refusal{o, until}
}

// plan decides which moves begin.
func (p *pass) plan(ctx context.Context) {
	maps.DeleteFunc(p.refusals, func(_ cluster.Ref, r refusal) bool { return !r.until.After(p.Clock.Now()) })
	var inFlight []relocation.Move
	// busy holds the method of each workload that has a move in flight.
	busy := map[workloadKey]v1alpha1.MoveMethod{}
	for _, s := range p.standing {
		for _, m := range s.moves {
			if next := m.step.Replacement; !m.ended {
				busy[keyOf(&m.PodMove)] = m.Method
				inFlight = append(inFlight, relocation.Move{
					Subject: m.subject, Relocation: s.Name, Method: m.Method,
					Created: next != nil, Placed: !m.known || next != nil && next.Spec.NodeName != "",
				})
			}
		}
	}
	var starts []*start
	for round := 1; ; round++ {
		began := p.Clock.Now()
		p.adopt(p.view.Plan(p.active(), inFlight))
		p.waker.cost.Add(int64(p.Clock.Since(began)))
		refusals := len(p.refusals)
		starts = p.startsOf(busy)
		inParallel(ctx, byWorkload(starts, func(st *start) *v1alpha1.PodMove { return &st.PodMove }), p.prepare)
		if len(p.refusals) == refusals {
			break
		} else if round == planRounds {
			p.wakeIn(0)
			break
		}
	}
	p.admit(starts)
	for _, r := range p.refusals {
		p.wakeAt(r.until)
	}
	p.wakeForDeadlines()
}

// admit hands the prepared moves to their Relocations. It passes over a pod that is planned again and again, as one
// that changes all the time would be.
func (p *pass) admit(starts []*start) {
	now, plannedSince := p.Clock.Now(), map[types.UID]time.Time{}
	for _, st := range starts {
		since := cmp.Or(p.plannedSince[st.UID], now)
		if now.Sub(since) > startPatience+10*time.Duration(p.waker.cost.Load()) {
			p.refuse(st.planned.Subject, now.Add(refusalPeriod), relocation.Obstacle{
				Type: v1alpha1.StuckNotChecked, Message: "pod " + st.Name + " keeps changing, or cannot be read from the API server",
				Fix: "find what writes to it, or see the controller's log",
			})
			p.wakeIn(0)
			continue
		}
		if plannedSince[st.UID] = since; st.prepared {
			st.of.starts = append(st.of.starts, st)
		}
	}
	p.plannedSince = plannedSince
}

func (p *pass) adopt(plans []relocation.Plan) {
	for _, s := range p.standing {
		if i := slices.IndexFunc(plans, func(plan relocation.Plan) bool { return plan.Relocation == s.Relocation }); i >= 0 {
			s.plan = plans[i]
		}
	}
}

// wakeForDeadlines asks for a pass when a back-off ends, or a Terminating pod becomes overdue.
func (p *pass) wakeForDeadlines() {
	seen := map[*cluster.Workload]bool{}
	for _, s := range p.standing {
		for _, leaving := range s.plan.InFlight {
			if pod := leaving.Pod; pod.Deletion != nil && relocation.OverdueAt(pod).After(p.view.Now) {
				p.wakeAt(relocation.OverdueAt(pod))
			}
		}
		for _, stuck := range s.plan.Stuck {
			if stuck.Type != v1alpha1.StuckBackOff || seen[stuck.Workload] {
				continue
			}
			seen[stuck.Workload] = true
			for _, pod := range stuck.Workload.Pods {
				if b, found := relocation.BackOffOf(pod.Template.Annotations); found && b.Until.After(p.view.Now) {
					p.wakeAt(b.Until)
				}
			}
		}
	}
}

func (p *pass) startsOf(busy map[workloadKey]v1alpha1.MoveMethod) (starts []*start) {
	busy = maps.Clone(busy)
	for _, s := range p.standing {
		for _, planned := range s.plan.Start {
			pod := p.view.pod(planned.Pod)
			st := &start{planned: planned, of: s, pod: pod, PodMove: v1alpha1.PodMove{
				Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Owner: relocation.OwnerOf(pod), Workload: relocation.OwnerOf(pod),
			}}
			if owner := p.view.controllers[st.Owner.UID]; owner != nil && owner.Namespace == pod.Namespace && owner.Deployment != nil {
				st.Workload = *owner.Deployment
			}
			// The rules split a custom kind's pods into groups, and lose sight of one whose only pod is evicted.
			key := keyOf(&st.PodMove)
			if method := busy[key]; method == "" || method == v1alpha1.StartFirst && planned.Method == method {
				busy[key], starts = planned.Method, append(starts, st)
			}
		}
	}
	return starts
}

// prepare checks one workload's planned moves against the API server, and rehearses them. It changes nothing.
func (p *pass) prepare(ctx context.Context, starts []*start) {
	planned := make([]*v1alpha1.PodMove, len(starts))
	for i, st := range starts {
		planned[i] = &st.PodMove
	}
	w, err := p.live(ctx, planned...)
	if err != nil {
		p.failed(ctx, err, planned[0])
		return
	}
	for _, st := range starts {
		stored := w.Running(st.UID)
		if stored == nil || stored.ResourceVersion != st.pod.ResourceVersion {
			p.wakeIn(100 * time.Millisecond)
			continue
		}
		asPlanned, _ := p.view.cached(&st.PodMove).Begin(st.pod, st.Workload, st.planned.Method)
		m, fit := w.Begin(stored, st.Workload, st.planned.Method)
		if !fit || m.Method == v1alpha1.EvictFirst && m.Before.Ready < asPlanned.Before.Ready {
			p.passOver(st)
			continue
		}
		st.PodMove, st.pod = m, stored
		var refused bool
		if m.Method == v1alpha1.EvictFirst {
			refused, err = p.rehearse(ctx, st.planned.Subject, &m, stored)
		} else if err = p.rehearsePatch(ctx, stored, st.release()); isRefusal(err) {
			p.refuseRelease(st, err)
			refused, err = true, nil
		}
		if err != nil {
			p.failed(ctx, err, &m)
		}
		if st.prepared = err == nil && !refused; refused {
			return
		}
	}
}

// passOver is for a workload that the rules and the API server see differently. A stale cache catches up within moments.
// If the cache agrees with the server, the workload must not keep its place at the head of the queue.
func (p *pass) passOver(st *start) {
	if _, fit := p.view.cached(&st.PodMove).Begin(st.pod, st.Workload, st.planned.Method); fit {
		p.wakeIn(100 * time.Millisecond)
		return
	}
	p.refuse(st.planned.Subject, p.Clock.Now().Add(retryPeriod), relocation.Obstacle{
		Type: v1alpha1.StuckRollout, Message: "its ReplicaSet is not the current one of a Deployment", Fix: "wait for the rollout",
	})
}

func (st *start) release() relocation.Patch {
	return relocation.NewRecord(st.of.Name, st.planned.Cause, &st.PodMove).Release()
}

func (p *pass) refuseRelease(st *start, err error) {
	p.refuse(st.planned.Subject, p.Clock.Now().Add(refusalPeriod), relocation.Obstacle{
		Type: v1alpha1.StuckRefused, Message: "it cannot be released from its ReplicaSet: " + reconciler.CutNote(err.Error()),
		Fix: "let Tollgate change the pod's labels and owners, or move it yourself",
	})
}

// begin takes the first step of a move that the status now lists. If that fails, the next pass drops the move.
func (p *pass) begin(ctx context.Context, s *standing, st *start) {
	a, how := &attempt{}, "Evicting pod %s for Relocation %s: %s"
	if st.Method == v1alpha1.EvictFirst {
		// The next pass evicts it, after the checks that every eviction gets.
		a.rehearsed = st.Since.Time
		p.wakeIn(0)
	} else {
		if err := p.patch(ctx, st.pod, st.release()); err != nil {
			if isRefusal(err) {
				p.refuseRelease(st, err)
			}
			p.failed(ctx, err, &st.PodMove)
			return
		}
		a.staleVersion, how = st.pod.ResourceVersion, "Starting a replacement for pod %s for Relocation %s: %s"
		p.wakeAt(st.Since.Add(s.ReadyTimeout))
	}
	p.event(&st.PodMove, corev1.EventTypeNormal, eventStarted, fmt.Sprintf(how, st.Name, s.Name, st.planned.Cause))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.attempts[st.UID] = a
	delete(p.plannedSince, st.UID)
}
