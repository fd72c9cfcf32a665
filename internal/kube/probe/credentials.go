package probe

import (
	"net/http"
	"sync/atomic"
)

// AuthenticateIfRefused returns a transport that asks anonymously until an HTTPS server refuses that, and with
// credentials from then on. The authenticated transport must verify the server's certificate. Requests have no body.
func AuthenticateIfRefused(anonymous, authenticated http.RoundTripper) http.RoundTripper {
	return &authenticator{anonymous: anonymous, authenticated: authenticated}
}

type authenticator struct {
	anonymous, authenticated http.RoundTripper
	refused                  atomic.Bool
}

func (a *authenticator) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return a.anonymous.RoundTrip(request)
	}
	if !a.refused.Load() {
		response, err := a.anonymous.RoundTrip(request)
		if err != nil || !(Result{StatusCode: response.StatusCode}).Refused() {
			return response, err
		}
		_ = response.Body.Close()
	}
	response, err := a.authenticated.RoundTrip(request)
	// After a failure the server may be another one, or have other settings, so it is asked anonymously again.
	a.refused.Store(err == nil && response.StatusCode < http.StatusBadRequest)
	return response, err
}
