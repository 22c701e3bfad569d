package cache

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/policy"
)

// policyEvent is what a watch reports of the policy "spot".
type policyEvent struct {
	uid        types.UID
	generation int64
	deleted    bool
	dryRun     bool
}

func cacheAfter(events ...policyEvent) (c *Cache, lastChanged bool) {
	c = &Cache{resources: resources{policies: map[string]*v1alpha1.PlacementPolicy{}, edited: map[policy.Source]time.Time{}}}
	for _, e := range events {
		p := &v1alpha1.PlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: "spot", UID: e.uid, Generation: e.generation}}
		p.Spec.DryRun = e.dryRun
		noteEdit(&c.resources, policy.FromPolicy, c.resources.policies, p, e.deleted)
		lastChanged = record(&c.resources, c.resources.policies, p, e.deleted)
	}
	return c, lastChanged
}

var (
	created      = policyEvent{uid: "1", generation: 1}
	deleted      = policyEvent{uid: "1", generation: 1, deleted: true}
	dryRun       = policyEvent{uid: "1", generation: 2, dryRun: true}
	spotTemplate = &cluster.Template{Annotations: map[string]string{v1alpha1.AppliedAnnotation: "policy/spot"}}
)

func TestWhichEventsCountAsAnEdit(t *testing.T) {
	for name, tc := range map[string]struct {
		events                   []policyEvent
		changed, edited, missing bool
	}{
		"never seen":              {missing: true},
		"created":                 {events: []policyEvent{created}, changed: true},
		"status updated":          {events: []policyEvent{created, created}},
		"spec updated":            {events: []policyEvent{created, {uid: "1", generation: 2}}, changed: true, edited: true},
		"replaced between events": {events: []policyEvent{created, {uid: "2", generation: 1}}, changed: true, edited: true},
		"deleted":                 {events: []policyEvent{created, deleted}, changed: true, edited: true},
		"made a dry run":          {events: []policyEvent{created, dryRun}, changed: true, edited: true},
		"made a dry run unseen":   {events: []policyEvent{dryRun}, changed: true, missing: true},
		"a dry run, and edited":   {events: []policyEvent{dryRun, {uid: "1", generation: 3, dryRun: true}}, changed: true, missing: true},
		"a dry run, and deleted":  {events: []policyEvent{dryRun, deleted}, changed: true, missing: true},
	} {
		c, changed := cacheAfter(tc.events...)
		edited, missing := c.SawEdit(spotTemplate), len(c.MissingSources(spotTemplate)) > 0
		if changed != tc.changed || edited != tc.edited || missing != tc.missing {
			t.Errorf("%s: changed is %t, edited %t and missing %t", name, changed, edited, missing)
		}
	}
}

func TestADeletionCountsAsAnEditOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := cacheAfter(created, deleted)
		time.Sleep(editLifetime - time.Second)
		if !c.SawEdit(spotTemplate) {
			t.Error("the edit expired early")
		}
		time.Sleep(time.Second)
		want := []policy.Source{{Kind: policy.FromPolicy, Name: "spot"}}
		if got := c.MissingSources(spotTemplate); c.SawEdit(spotTemplate) || !slices.Equal(got, want) {
			t.Errorf("the edit did not expire; missing: %v", got)
		}
	})
}

func TestTheDeletionsOfAnUninstallAreNoEdits(t *testing.T) {
	c, _ := cacheAfter(created, deleted)
	if c.ForgetEdits(); c.SawEdit(spotTemplate) {
		t.Error("the deletion still counts as an edit")
	}
}
