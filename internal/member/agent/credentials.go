package agent

import (
	"crypto/tls"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/planeguard/planeguard/internal/kube/probe"
)

// authenticator asks one operand anonymously until it refuses that, and with the agent's token from then on.
// Its requests have no body.
type authenticator struct {
	localTransports
	refused atomic.Bool
}

func (a *authenticator) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return a.anonymous.RoundTrip(request)
	}
	if !a.refused.Load() {
		response, err := a.anonymous.RoundTrip(request)
		if err != nil || !(probe.Result{StatusCode: response.StatusCode}).Refused() {
			return response, err
		}
		_ = response.Body.Close()
	}
	response, err := a.authenticated.RoundTrip(request)
	// After a failure the server may be another one, or have other settings, so it is asked anonymously again.
	a.refused.Store(err == nil && response.StatusCode < http.StatusBadRequest)
	if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
		err = probe.Error("refuses anonymous requests, and gets no token because it lacks the certificate of " +
			"this cluster's API servers")
	}
	return response, err
}
