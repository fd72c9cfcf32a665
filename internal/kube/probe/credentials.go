package probe

import (
	"crypto/tls"
	"errors"
	"net/http"
	"sync/atomic"
	"time"
)

// ErrUntrusted is the failure of a server that wants credentials, and may not have them.
const ErrUntrusted = Error("refuses anonymous requests, and gets no token because it lacks the certificate of " +
	"this cluster's API servers")

// distrustFor spares such a server a failed handshake, and a line in its log, at every probe.
const distrustFor = 10 * time.Second

// Authenticator asks one server anonymously until it refuses that, and with a token from then on.
// Its requests have no body.
type Authenticator struct {
	// Anonymous verifies no certificate, and sends no secret.
	Anonymous http.RoundTripper
	// Authenticated sends the token, to a server that has the certificate of this cluster's API servers.
	Authenticated http.RoundTripper

	refused     atomic.Bool
	untrustedAt atomic.Pointer[time.Time]
}

// RoundTrip is part of http.RoundTripper.
func (a *Authenticator) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return a.Anonymous.RoundTrip(request)
	}
	if !a.refused.Load() {
		response, err := a.Anonymous.RoundTrip(request)
		if err != nil || !(Result{StatusCode: response.StatusCode}).Refused() {
			return response, err
		}
		_ = response.Body.Close()
	}
	if at := a.untrustedAt.Load(); at != nil && time.Since(*at) < distrustFor {
		return nil, ErrUntrusted
	}
	response, err := a.Authenticated.RoundTrip(request)
	// After a failure the server may be another one, or have other settings, so it is asked anonymously again.
	a.refused.Store(err == nil && response.StatusCode < http.StatusBadRequest)
	if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
		a.untrustedAt.Store(new(time.Now()))
		err = ErrUntrusted
	}
	return response, err
}
