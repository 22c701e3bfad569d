package pod

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"tollgate.dev/tollgate/internal/controller/cache"
)

func replicaOf(namespace string, owner, uid types.UID) *cache.Pod {
	return cache.Compact(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, UID: uid, OwnerReferences: []metav1.OwnerReference{{UID: owner, Controller: new(true)}},
	}})
}

func TestRefusedReplicasShareAPauseAndOthersDoNot(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Unix(0, 0))
	backoff := newPatchBackoff(clock)
	first, second, untried := replicaOf("a", "web", "1"), replicaOf("a", "web", "2"), replicaOf("a", "web", "3")
	backoff.refuse(second)
	for _, pause := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second} {
		backoff.refuse(first)
		clock.Step(pause - time.Millisecond)
		if backoff.wait(second) == 0 || backoff.wait(untried) > 0 || backoff.wait(replicaOf("a", "db", "4")) > 0 {
			t.Fatalf("within the pause of %s, only the refused replicas should wait", pause)
		}
		if clock.Step(time.Millisecond); backoff.wait(second) > 0 {
			t.Fatalf("the pause of %s has not ended", pause)
		}
	}
}

func TestAMissingAnswerPausesItsNamespace(t *testing.T) {
	backoff := newPatchBackoff(clocktesting.NewFakeClock(time.Unix(0, 0)))
	backoff.noteUnanswered(replicaOf("a", "web", "1"))
	if backoff.wait(replicaOf("a", "db", "2")) == 0 || backoff.wait(replicaOf("b", "other", "3")) > 0 {
		t.Error("only the pods of that namespace should wait")
	}
}
