package agent

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// budgetRefusal is how the API server itself refuses an eviction. Some drain tools look for these words.
	budgetRefusal = "Cannot evict pod as it would violate the pod's disruption budget"

	// A test of the webhook that fails is repeated, after a pause that grows from the first to the second.
	firstTestPause, lastTestPause = 100 * time.Millisecond, 30 * time.Second
	// testPatience is how long an API server may take to learn of a new configuration.
	testPatience = 3 * time.Second
)

// webhook answers the API server of this node about the guards' evictions. It remembers nothing of them.
type webhook struct {
	guard   string
	servers *apiServers
	monitor *monitor
	pings   *pinger

	// tested is what the last test was started for.
	tested atomic.Pointer[testSubject]
	retest wakeUp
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

// admit returns nil to leave the decision to the budget.
func (h *webhook) admit(ctx context.Context, request *admissionv1.AdmissionRequest) *metav1.Status {
	switch {
	case request.SubResource != "eviction" || request.Namespace != h.servers.namespace:
		return nil
	case request.Name == protocol.CheckPod:
		return h.answer(ctx, request.Object.Raw)
	}
	why := h.whyRefuse(ctx, request.Name)
	if why == "" {
		return nil
	}
	// Drains ask again after a 429, and give up after any other code.
	return &metav1.Status{
		Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests,
		Message: budgetRefusal + ": " + message.Clip(why),
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{
			{Type: policyv1.DisruptionBudgetCause, Message: message.Clip(why)},
		}},
	}
}

// answer serves protocol.Check. It returns nil if another guard's agent is meant.
func (h *webhook) answer(ctx context.Context, eviction []byte) *metav1.Status {
	var question metav1.PartialObjectMetadata
	if json.Unmarshal(eviction, &question) != nil || question.Annotations[protocol.GuardAnnotation] != h.guard {
		return nil
	}
	var members []protocol.Member
	switch protocol.Scope(question.Annotations[protocol.ScopeAnnotation]) {
	case protocol.OwnMember:
		members = []protocol.Member{{Node: h.monitor.node}}
	case protocol.AllMembers:
		members = h.monitor.currentConfig().Members
	default:
	}
	return protocol.Checked{Node: h.monitor.node, Faults: h.checkMembers(ctx, members)}.Status()
}

// testSubject is all that can change whether the webhook is called.
type testSubject struct {
	configuration string
	// apiServerUp changes with each restart, which may bring other flags.
	apiServerUp bool
}

// follow starts a new test whenever its outcome could differ.
func (h *webhook) follow(config protocol.Config, report protocol.Report) {
	failure, runsOne := report.Failures[protocol.APIServer]
	subject := testSubject{configuration: config.Webhook, apiServerUp: runsOne && failure == ""}
	if last := h.tested.Swap(&subject); last == nil || *last != subject {
		h.retest.send()
	}
}

// keepTesting finds out whether this node's API server really calls the webhook, until the context ends. A wrong
// certificate is otherwise silent, since a call that fails allows the eviction.
func (h *webhook) keepTesting(ctx context.Context) {
	var began time.Time
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.retest:
			began = time.Now()
		case <-retry:
		}
		retry = nil
		if subject := h.tested.Load(); subject.configuration == "" || !subject.apiServerUp {
			continue
		}
		failure := h.test(ctx)
		if failure == "" || time.Since(began) > testPatience {
			h.monitor.setWebhookResult(failure == "", failure)
		}
		if failure != "" {
			retry = time.After(min(max(firstTestPause, time.Since(began)/2), lastTestPause))
		}
	}
}

// test returns why the webhook is not called, or "".
func (h *webhook) test(ctx context.Context) (failure string) {
	for _, host := range ownAPIServers(h.monitor.currentConfig()) {
		attempt, cancel := context.WithTimeout(ctx, checkTimeout)
		checked, err := h.ask(attempt, host, protocol.NoMember)
		cancel()
		if err == nil && checked.Node == h.monitor.node {
			return ""
		} else if errors.Is(err, protocol.ErrNotCalled) {
			return "its API server cannot reach the member agent, or does not trust its certificate"
		}
	}
	return "its API server does not answer the member agent's test of the webhook"
}
