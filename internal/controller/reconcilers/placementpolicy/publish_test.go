package placementpolicy

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/controller/metrics"
	"tollgate.dev/tollgate/internal/controller/reconciler"
)

// statusRecorder counts the patches of each policy's status. It stores none, like a CRD that lacks the fields.
type statusRecorder struct {
	client.SubResourceWriter
	writes map[string]int
}

type recordingClient struct {
	client.Client
	status statusRecorder
}

func (c recordingClient) Status() client.SubResourceWriter { return c.status }

func (r statusRecorder) Patch(_ context.Context, object client.Object, _ client.Patch, _ ...client.SubResourcePatchOption) error {
	r.writes[object.GetName()]++
	return nil
}

func TestWritesAreBoundedAndFair(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writes, registry := map[string]int{}, prometheus.NewRegistry()
		p := newPublisher(reconciler.Env{
			Client: recordingClient{status: statusRecorder{writes: writes}}, Metrics: metrics.New(registry), Clock: clock.RealClock{},
		})
		policies := make([]*v1alpha1.PlacementPolicy, 300)
		for i := range policies {
			policies[i] = &v1alpha1.PlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), Generation: 1, ResourceVersion: "1"}}
		}
		// countAll reports that many pods for each policy, and returns how many writes that takes.
		countAll := func(matched int32) (total int) {
			c := counterOf(false, nil)
			for _, object := range policies {
				c.of(object.Name).matched = matched
				total -= writes[object.Name]
			}
			if err := p.publish(t.Context(), c, policies); err != nil {
				t.Fatal(err)
			}
			for _, object := range policies {
				total += writes[object.Name]
			}
			time.Sleep(countPause)
			return total
		}
		if first, again := countAll(1), countAll(1); first != len(policies) || again != 0 {
			t.Errorf("%d writes for new policies, and %d for the same counts again", first, again)
		}
		const counts, perCount = 21, churnRate * int(countPause/time.Second)
		total := 0
		for i := range int32(counts) {
			total += countAll(2 + i)
		}
		if want := churnBurst + (counts-1)*perCount; total != want {
			t.Errorf("%d writes under churn, want %d", total, want)
		}
		for name, n := range writes {
			if n != 2 {
				t.Fatalf("policy %s had %d writes, while the others had one each", name, n-1)
			}
		}
		policies[0].Generation++
		if got := countAll(0); got != perCount+1 || writes["0"] != 3 {
			t.Errorf("%d writes, want %d and one for the edited policy", got, perCount)
		}

		policies = policies[:1]
		countAll(0)
		families, err := registry.Gather()
		series := 0
		for _, family := range families {
			if name := family.GetName(); name == "tollgate_policy_matched_pods" || name == "tollgate_policy_outdated_pods" {
				series += len(family.GetMetric())
			}
		}
		if err != nil || series != 2 {
			t.Errorf("one policy is left with %d series: %v", series, err)
		}
	})
}

func TestInForceSince(t *testing.T) {
	recorded, now := policyBirth.Add(time.Hour), policyBirth.Add(2*time.Hour)
	for name, test := range map[string]struct {
		generation, observed int64
		reason               string
		recorded, want       time.Time
	}{
		"new":                          {generation: 1, want: policyBirth},
		"stored by an earlier release": {generation: 1, observed: 1, want: policyBirth},
		"edited under that release":    {generation: 2, observed: 2, want: now},
		"valid at last":                {generation: 1, observed: 1, reason: v1alpha1.ReasonInvalid, want: now},
		"unchanged":                    {generation: 2, observed: 2, recorded: recorded, want: recorded},
		"edited":                       {generation: 3, observed: 2, recorded: recorded, want: now},
	} {
		p := spotPolicy("spot")
		if p.Generation = test.generation; test.observed > 0 {
			p.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: test.reason, ObservedGeneration: test.observed}}
		}
		if !test.recorded.IsZero() {
			p.Status.InForceSince = &metav1.Time{Time: test.recorded}
		}
		if got := inForceSince(p, true, now); !got.Time.Equal(test.want) || inForceSince(p, false, now) != nil {
			t.Errorf("%s: got %v, want %v, and none while it is not in force", name, got, test.want)
		}
	}
}
