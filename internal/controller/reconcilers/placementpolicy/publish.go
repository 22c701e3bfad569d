package placementpolicy

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/reconciler"
)

// Counts that only pods have changed are written at this rate a second, over all objects together.
const (
	churnRate  = 2
	churnBurst = 100
)

// publisher puts counts into metrics, and into the status of the policies and guards where that differs.
type publisher struct {
	reconciler.Env
	churn flowcontrol.PassiveRateLimiter
	// published holds the objects of the last count.
	published map[objectKey]publication
}

type objectKey struct {
	isGuard bool
	name    string
}

// publication is what an object's status was last brought up to.
type publication struct {
	uid        types.UID
	generation int64
	// version is the resourceVersion that was written over, and at is when.
	version string
	at      time.Time
	tally
}

// report is the outcome of a count for one object.
type report struct {
	key    objectKey
	object client.Object
	tally
	// current is set if the status has these counts already.
	current bool
}

func newPublisher(env reconciler.Env) *publisher {
	return &publisher{Env: env, churn: flowcontrol.NewTokenBucketPassiveRateLimiterWithClock(churnRate, churnBurst, env.Clock)}
}

func (p *publisher) publish(ctx context.Context, c *counter, policies []*v1alpha1.PlacementPolicy) error {
	var reports []report
	for _, object := range policies {
		t, status := *c.of(object.Name), &object.Status
		p.Metrics.PolicyMatchedPods.WithLabelValues(object.Name).Set(float64(t.matched))
		p.Metrics.PolicyOutdatedPods.WithLabelValues(object.Name).Set(float64(t.outdated))
		current := ptr.Equal(status.MatchedPods, &t.matched) && ptr.Equal(status.OutdatedPods, &t.outdated)
		reports = append(reports, report{objectKey{name: object.Name}, object, t, current})
	}
	for _, g := range c.guards {
		// The compiled guard has the status of its last edit.
		object := &v1alpha1.TaintGuard{}
		if err := p.Client.Get(ctx, client.ObjectKey{Name: g.Name}, object); client.IgnoreNotFound(err) != nil {
			return err
		} else if err == nil {
			p.Metrics.GuardViolatingPods.WithLabelValues(g.Name).Set(float64(g.violating))
			reports = append(reports, report{objectKey{true, g.Name}, object, g.tally, ptr.Equal(object.Status.ViolatingPods, &g.violating)})
		}
	}
	p.keepOnly(reports)

	// The one that has waited longest goes first, so a new one does, and none starves.
	slices.SortFunc(reports, func(a, b report) int { return p.published[a.key].at.Compare(p.published[b.key].at) })
	var errs []error
	for _, r := range reports {
		last := p.published[r.key]
		next := publication{r.object.GetUID(), r.object.GetGeneration(), r.object.GetResourceVersion(), p.Clock.Now(), r.tally}
		edited := last.uid != next.uid || last.generation != next.generation
		switch {
		case r.current:
			next.version, next.at = "", last.at
		case last.version == next.version && last.tally == next.tally:
			// The cache is behind, or the CRD is an older one that drops the counts.
			continue
		case !edited && !p.churn.TryAccept():
			continue
		default:
			if err := p.write(ctx, r); err != nil {
				errs = append(errs, reconciler.IgnoreStale(err))
				continue
			}
		}
		p.published[r.key] = next
	}
	return errors.Join(errs...)
}

// keepOnly forgets the objects that are gone, with their metrics.
func (p *publisher) keepOnly(reports []report) {
	kept := make(map[objectKey]publication, len(reports))
	for _, r := range reports {
		kept[r.key] = p.published[r.key]
	}
	for key := range p.published {
		switch _, exists := kept[key]; {
		case exists:
		case key.isGuard:
			p.Metrics.GuardViolatingPods.DeleteLabelValues(key.name)
		default:
			p.Metrics.PolicyMatchedPods.DeleteLabelValues(key.name)
			p.Metrics.PolicyOutdatedPods.DeleteLabelValues(key.name)
		}
	}
	p.published = kept
}

func (p *publisher) write(ctx context.Context, r report) error {
	if object, ok := r.object.(*v1alpha1.TaintGuard); ok {
		object.Status.ViolatingPods = &r.violating
		return p.Client.Status().Update(ctx, object)
	}
	// Both counts are named, since the cached policy may not have the last write yet.
	blank := &v1alpha1.PlacementPolicy{}
	blank.Name = r.key.name
	counted := blank.DeepCopy()
	counted.Status.MatchedPods, counted.Status.OutdatedPods = &r.matched, &r.outdated
	return p.Client.Status().Patch(ctx, counted, client.MergeFrom(blank))
}
