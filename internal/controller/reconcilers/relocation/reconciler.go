package relocation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/reconciler"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/relocation"
)

const (
	// workers is how many workloads are acted on at once.
	workers = 16
	// requestTimeout keeps a webhook that hangs for one workload from holding up the others for long.
	requestTimeout = 20 * time.Second
	// retryPeriod is the longest wait before something that failed, or that no watch reports, is tried again.
	retryPeriod = 5 * time.Second
	// syncPatience is how long a new leader leaves the status as it is while its caches fill.
	syncPatience = 10 * time.Second

	enableHint = "Set the chart value relocation.enabled to true."
)

// relocationReconciler keeps in memory only what may be lost: the moves are in the Relocations' status and on their pods.
type relocationReconciler struct {
	reconciler.Env
	api     Clients
	enabled bool
	waker   waker

	lifetime     context.Context // The sources outlive the pass that starts them.
	relocations  *follower[int64]
	sources      *sources
	sourcesSince time.Time
	// mayEvictUntil is when the right to evict is asked for again.
	mayEvictUntil time.Time
	attempts      map[types.UID]*attempt
	plannedSince  map[types.UID]time.Time
	refusals      map[cluster.Ref]refusal
	// reported holds the Relocations that have metrics, with the types of their stuck pods.
	reported map[string]sets.Set[v1alpha1.StuckType]
}

func newReconciler(env reconciler.Env, api Clients, enabled bool) *relocationReconciler {
	r := &relocationReconciler{
		Env: env, api: api, enabled: enabled, refusals: map[cluster.Ref]refusal{}, reported: map[string]sets.Set[v1alpha1.StuckType]{},
	}
	r.waker.interest.Store(&interest{})
	return r
}

// pass is one round: take the next step of each move in flight, plan, write the status, and release the planned pods.
type pass struct {
	*relocationReconciler
	standing []*standing
	nodes    map[string]*corev1.Node
	// view is nil if there is nothing to judge, or nothing can be.
	view *view

	// mu guards the view's rules, which remember their answers, and all that workers change.
	mu   sync.Mutex
	next time.Time
}

// standing is a Relocation during a pass.
type standing struct {
	*relocation.Relocation
	// halt is its Ready condition if it can move nothing.
	halt *metav1.Condition
	// early is set while the caches may lack what was written before this generation.
	early bool
	// moves are those that its status lists, and starts those that begin once the status lists them.
	moves     []*move
	starts    []*start
	completed []*move
	plan      relocation.Plan
}

func (s *standing) stop(reason, message string) {
	if s.halt == nil {
		s.halt = &metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: message}
	}
}

func (r *relocationReconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	p := &pass{relocationReconciler: r}
	if err := p.run(ctx); err != nil || p.next.IsZero() {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(p.next.Sub(r.Clock.Now()), time.Duration(r.waker.cost.Load()), time.Millisecond)}, nil
}

func (p *pass) run(ctx context.Context) error {
	// Pods are read first. A move is listed before its pod is released, so one that the status then lacks has ended.
	annotated := p.Cache.Pods().Indexed(releasedIndex)
	if err := p.readRelocations(ctx, len(annotated) > 0); err != nil {
		return err
	}
	if err := p.checkNewGenerations(ctx); err != nil {
		return err
	}
	wanted, unreadable := p.look(ctx)
	if errors.Is(unreadable, errNotSynced) && p.Clock.Since(p.sourcesSince) < syncPatience {
		p.wakeAt(p.sourcesSince.Add(syncPatience))
		return nil
	}
	for _, s := range p.standing {
		if apierrors.IsForbidden(unreadable) {
			s.stop(v1alpha1.ReasonForbidden, fmt.Sprintf("Moves nothing: %v. %s", unreadable, enableHint))
		} else if unreadable != nil {
			s.stop(v1alpha1.ReasonUnreadable, fmt.Sprintf("Moves nothing: %v.", unreadable))
		}
	}
	if unreadable != nil {
		p.wakeIn(retryPeriod)
	}

	moves := p.movesOf(annotated)
	for _, m := range moves {
		wanted.namespaces.Insert(m.Namespace)
	}
	p.publish(wanted)
	inParallel(ctx, byWorkload(moves, func(m *move) *v1alpha1.PodMove { return &m.PodMove }), p.advance)
	if p.view != nil {
		p.plan(ctx)
	} else {
		p.plannedSince = nil
	}
	settled := true
	for _, s := range p.standing {
		settled = settled && s.plan.Remaining()+len(s.moves) == 0
		for _, st := range s.starts {
			wanted.namespaces.Insert(st.Namespace)
		}
	}
	wanted.unsettled = !settled
	p.publish(wanted)

	var errs []error
	for _, s := range p.standing {
		if err := p.report(ctx, s); err == nil {
			inParallel(ctx, s.starts, func(ctx context.Context, st *start) { p.begin(ctx, s, st) })
		} else if reconciler.IgnoreStale(err) == nil {
			p.wakeIn(0)
		} else {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (p *pass) publish(i interest) {
	i.namespaces = maps.Clone(i.namespaces)
	p.waker.interest.Store(&i)
}

// readRelocations asks the API server, since a stale status would hide moves.
func (p *pass) readRelocations(ctx context.Context, podsAreReleased bool) error {
	exist := false
	if err := p.relocations.each(func(int64) { exist = true }); err != nil {
		// Without the right to watch them, the list below fails too, or finds what there is.
		exist = true
	}
	var list v1alpha1.RelocationList
	if exist || podsAreReleased {
		err := p.Live.List(ctx, &list)
		if err != nil && !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return fmt.Errorf("listing Relocations: %w", err)
		}
	}
	names := sets.New[string]()
	for i := range list.Items {
		s := &standing{Relocation: relocation.New(&list.Items[i])}
		if errs := relocation.Validate(&list.Items[i]); len(errs) > 0 {
			s.stop(v1alpha1.ReasonInvalid, "Moves nothing: "+errs[0].Error())
		}
		if !p.enabled {
			s.stop(v1alpha1.ReasonDisabled, "Moves nothing: the controller runs without --relocation. "+enableHint)
		}
		p.standing = append(p.standing, s)
		names.Insert(s.Name)
	}
	for name := range p.reported {
		if !names.Has(name) {
			p.Metrics.ForgetRelocation(name)
			delete(p.reported, name)
		}
	}
	return p.checkRight(ctx)
}

// checkNewGenerations comes before the caches are read, which are then at least as new as it found them.
func (p *pass) checkNewGenerations(ctx context.Context) error {
	for _, s := range p.standing {
		settled := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionSettled)
		if s.halt != nil || settled != nil && settled.ObservedGeneration == s.Generation && settled.Status != metav1.ConditionUnknown {
			continue
		}
		current, err := p.cachesAreCurrent(ctx, s.Relocation)
		if err != nil {
			return fmt.Errorf("checking the caches: %w", err)
		}
		if s.early = !current; s.early {
			p.wakeIn(100 * time.Millisecond)
		}
	}
	return nil
}

func (p *pass) checkRight(ctx context.Context) error {
	idle := len(p.waker.interest.Load().relocations) > 0 && !p.waker.interest.Load().unsettled
	if len(p.active()) == 0 || idle || p.Clock.Now().Before(p.mayEvictUntil) {
		return nil
	}
	review, err := p.api.Typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "create", Resource: "pods", Subresource: "eviction"},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("asking for the right to evict: %w", err)
	}
	if review.Status.Allowed {
		p.mayEvictUntil = p.Clock.Now().Add(retryPeriod)
		return nil
	}
	for _, s := range p.standing {
		s.stop(v1alpha1.ReasonForbidden, "Moves nothing: the controller may not create pods/eviction. "+enableHint)
	}
	p.wakeIn(retryPeriod)
	return nil
}

// active returns the Relocations that can move pods.
func (p *pass) active() (relocations []*relocation.Relocation) {
	for _, s := range p.standing {
		if s.halt == nil {
			relocations = append(relocations, s.Relocation)
		}
	}
	return relocations
}

func (p *pass) wakeIn(delay time.Duration) { p.wakeAt(p.Clock.Now().Add(delay)) }

func (p *pass) wakeAt(at time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next.IsZero() || at.Before(p.next) {
		p.next = at
	}
}

// failed logs an error of one workload's, which must not hold up the others.
func (p *pass) failed(ctx context.Context, err error, m *v1alpha1.PodMove) {
	if reconciler.IgnoreStale(err) == nil {
		p.wakeIn(100 * time.Millisecond)
		return
	}
	if !errors.Is(err, context.Canceled) {
		log.FromContext(ctx).Error(err, "Could not go on with a move", "namespace", m.Namespace, "pod", m.Name)
	}
	p.wakeIn(time.Second)
}

func inParallel[T any](ctx context.Context, items []T, do func(context.Context, T)) {
	var group errgroup.Group
	group.SetLimit(workers)
	for _, item := range items {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			do(ctx, item)
			return nil
		})
	}
	_ = group.Wait()
}

// byWorkload groups items, and keeps their order.
func byWorkload[T any](items []T, moveOf func(T) *v1alpha1.PodMove) (groups [][]T) {
	index := map[workloadKey]int{}
	for _, item := range items {
		key := keyOf(moveOf(item))
		if _, known := index[key]; !known {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], item)
	}
	return groups
}

// workloadKey has the namespace, because a pod can name any UID as its owner's.
type workloadKey struct {
	namespace string
	uid       types.UID
}

func keyOf(m *v1alpha1.PodMove) workloadKey { return workloadKey{m.Namespace, m.Workload.UID} }
