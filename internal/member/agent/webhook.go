package agent

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/guard/admission"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/member/monitor"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// budgetRefusal is how the API server itself refuses an eviction. Some drain tools look for these words.
const budgetRefusal = "Cannot evict pod as it would violate the pod's disruption budget"

// webhook answers the API server of this node about evictions, and about the deletions of guards.
type webhook struct {
	// guard has only what names the objects.
	guard   config.Guard
	servers *apiServers
	monitor *monitor.Monitor
	pings   *pinger
	// configs and reports are the latest versions of the two ConfigMaps, or nil.
	configs, reports atomic.Pointer[corev1.ConfigMap]
	// asked has the time at which the eviction of each pod was last asked for, by NAMESPACE/NAME.
	asked *cache.Expiring

	// tested is what the last test was started for.
	tested atomic.Pointer[testSubject]
	retest wakeUp
}

func newWebhook(guard config.Guard, servers *apiServers, monitor *monitor.Monitor, pings *pinger) *webhook {
	return &webhook{
		guard: guard, servers: servers, monitor: monitor, pings: pings, asked: cache.NewExpiring(), retest: newWakeUp(),
	}
}

func (h *webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body must be an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	refusal := h.admit(r.Context(), review.Request)
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: refusal == nil, Result: refusal}
	review.Request = nil
	writeJSON(w, http.StatusOK, review)
}

// admit returns nil to let the request go on.
func (h *webhook) admit(ctx context.Context, request *admissionv1.AdmissionRequest) *metav1.Status {
	isDryRun := ptr.Deref(request.DryRun, false)
	if request.Operation == admissionv1.Delete {
		var pod metav1.PartialObjectMetadata
		if err := json.Unmarshal(request.OldObject.Raw, &pod); err != nil {
			return refusal("the member agent cannot read the pod: "+err.Error(), 0)
		}
		return h.admitDeletion(ctx, &pod, isDryRun)
	}
	var eviction policyv1.Eviction
	_ = json.Unmarshal(request.Object.Raw, &eviction) // Without its options it is judged as a real one.
	// kubectl marks a dry run only there.
	isDryRun = isDryRun || eviction.DeleteOptions != nil && len(eviction.DeleteOptions.DryRun) > 0
	scope := protocol.Scope(eviction.Annotations[protocol.ScopeAnnotation])
	isOurs := request.Namespace == h.guard.Namespace
	switch {
	case isOurs && request.Name == protocol.CheckPod && eviction.Annotations[protocol.GuardAnnotation] == h.guard.Name:
		checked := protocol.Checked{Node: h.monitor.Node}
		if scope == protocol.OwnMember {
			checked.Health = h.monitor.CheckNow(ctx)
		}
		return checked.Status()
	case isOurs && strings.HasPrefix(request.Name, h.guard.PodPrefix()):
		return h.admitEviction(ctx, request.Name, isDryRun, scope != protocol.Deletion)
	case !isDryRun:
		h.noteAsked(request.Namespace, request.Name)
	}
	return nil
}

// noteAsked remembers a request for the pod's eviction, and reports whether an earlier one is still remembered.
func (h *webhook) noteAsked(namespace, pod string) (isRepeated bool) {
	_, isRepeated = h.asked.Get(namespace + "/" + pod)
	h.asked.Set(namespace+"/"+pod, time.Now(), admission.AskedFor)
	return isRepeated
}

func (h *webhook) lastAsked(pod *corev1.Pod) time.Time {
	stored, _ := h.asked.Get(pod.Namespace + "/" + pod.Name)
	at, _ := stored.(time.Time)
	return at
}

// refusal has the code 429, since drains ask again after that, and give up after any other. With retryAfterSeconds,
// client-go does so by itself.
func refusal(why string, retryAfterSeconds int32) *metav1.Status {
	return &metav1.Status{
		Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests,
		Message: budgetRefusal + ": " + why,
		Details: &metav1.StatusDetails{
			RetryAfterSeconds: retryAfterSeconds,
			Causes:            []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: why}},
		},
	}
}
