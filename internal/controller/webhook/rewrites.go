package webhook

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/lru"

	"tollgate.dev/tollgate/api/v1alpha1"
	"tollgate.dev/tollgate/internal/core/cluster"
	"tollgate.dev/tollgate/internal/core/taint"
)

// An operator that compares what it wrote with what is stored never finds a template that Tollgate has
// changed, and writes it again at once. Only an error makes it stop or slow down.
const (
	maxRewrites   = 30
	rewriteWindow = 10 * time.Second
	// rewritePause is how long the write is then refused.
	rewritePause = 10 * time.Minute
	maxRewriters = 1024
)

// checkOwner refuses a literal pattern from an operator that is known to loop on it.
func checkOwner(meta *objectMeta, template *podTemplate, path *field.Path) answer {
	i := slices.IndexFunc(template.Spec.Tolerations, func(t corev1.Toleration) bool { return taint.IsPattern(t.Key) })
	if i < 0 || meta.controllerKind() != cluster.KindDevWorkspace {
		return answer{}
	}
	// The operator gives up on Forbidden, and shows the message in the workspace's status.
	return refuse(http.StatusForbidden, metav1.StatusReasonForbidden,
		fmt.Sprintf("%s: %s", path.Child("spec", "tolerations").Index(i).Child("key"),
			cluster.WorkspaceWildcardRefusal(template.Spec.Tolerations[i].Key)))
}

// rewrites counts the writes that ask for the same and find the same spec stored. All but the first change
// nothing, so refusing them loses nothing.
type rewrites struct {
	mu     sync.Mutex
	counts *lru.Cache
}

type rewriteCount struct {
	count int
	until time.Time
}

// check notes a write that the webhook turns back into what is stored, and refuses one that loops.
func (r *rewrites) check(request *admissionv1.AdmissionRequest, now time.Time) (answer, error) {
	object, old, err := decode[struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     jsontext.Value    `json:"spec"`
	}](request)
	if err != nil || isApply(request, &object.Metadata) {
		return answer{}, err
	}
	meta := object.Metadata
	meta.ResourceVersion, meta.Generation, meta.ManagedFields = "", 0, nil
	key := sha256.Sum256(slices.Concat([]byte(request.UserInfo.Username+meta.String()), object.Spec, old.Spec))
	if r.add(key, now) <= maxRewrites {
		return answer{}, nil
	}
	return refuse(http.StatusBadRequest, metav1.StatusReasonBadRequest, fmt.Sprintf(
		"this write is repeated in a loop, since Tollgate changes the placement in its template and its writer changes it back; "+
			"move a wildcard into the namespace's annotation %s, and spell out a DaemonSet's placement in the writer's own configuration",
		v1alpha1.TolerationsAnnotation)), nil
}

// isApply reports whether a write is a server-side apply. Its writer leaves comparing to the API server, and
// may repeat itself as often as it likes.
func isApply(request *admissionv1.AdmissionRequest, meta *metav1.ObjectMeta) bool {
	var options metav1.UpdateOptions
	return unmarshal(request.Options.Raw, &options) == nil &&
		slices.ContainsFunc(meta.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Operation == metav1.ManagedFieldsOperationApply && entry.Manager == options.FieldManager
		})
}

func (r *rewrites) add(key [sha256.Size]byte, now time.Time) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts == nil {
		r.counts = lru.New(maxRewriters)
	}
	stored, _ := r.counts.Get(key)
	c, _ := stored.(rewriteCount)
	if now.After(c.until) {
		c = rewriteCount{until: now.Add(rewriteWindow)}
	}
	if c.count++; c.count == maxRewrites+1 {
		c.until = now.Add(rewritePause)
	}
	r.counts.Add(key, c)
	return c.count
}
