package failover

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// server answers with its own address. All of httptest's servers share one certificate, as API servers share a name.
type server struct {
	*httptest.Server
	unready, silent, withoutEtcd, refusesAnonymous, refusesAll atomic.Bool
	watching                                                   chan struct{}
}

func newServer(t *testing.T) *server {
	s := &server{watching: make(chan struct{}, 1)}
	s.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/watch":
			s.watching <- struct{}{}
			<-r.Context().Done()
		case s.silent.Load():
			<-r.Context().Done()
			panic(http.ErrAbortHandler) // Returning would send a 200, which the client might still read.
		case s.refusesAnonymous.Load() && r.Header.Get("Authorization") == "":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/object" && s.withoutEtcd.Load():
			<-r.Context().Done()
			panic(http.ErrAbortHandler)
		case s.refusesAll.Load():
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/readyz" && s.unready.Load():
			w.WriteHeader(http.StatusInternalServerError)
		default:
			_, _ = io.WriteString(w, s.address())
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *server) address() string { return s.Listener.Addr().String() }

func TestClientLeavesAServerThatFails(t *testing.T) {
	for name, fail := range map[string]func(*server){
		"has lost its etcd, and still says that it is ready": func(s *server) { s.withoutEtcd.Store(true) },
		"answers 401 to everyone":                            func(s *server) { s.refusesAll.Store(true) },
		"goes silent":                                        func(s *server) { s.silent.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			configured, first, second := newServer(t), newServer(t), newServer(t)
			config := &rest.Config{Host: configured.URL, BearerToken: "secret"}
			config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: configured.Certificate().Raw})
			config.WrapTransport = func(transport http.RoundTripper) http.RoundTripper { // As library-go's does.
				transport.(*http.Transport).DialContext = nil
				return transport
			}
			dialer, err := newDialer(config, "/object")
			require.NoError(t, err)
			config.WrapTransport = nil
			config.Dial = dialer.DialContext
			client, err := rest.HTTPClientFor(config)
			require.NoError(t, err)
			get := func(path string) string {
				request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, configured.URL+path, nil)
				response, err := client.Do(request)
				if err != nil {
					return "failed"
				}
				defer response.Body.Close()
				body, _ := io.ReadAll(response.Body)
				return string(body)
			}
			require.Equal(t, configured.address(), get("/"))

			second.unready.Store(true)
			go dialer.run(t.Context(), func() []string { return []string{first.address(), second.address()} })
			require.Eventually(t, func() bool { return get("/") == first.address() }, time.Minute, 10*time.Millisecond)

			watchEnded := make(chan string)
			go func() { watchEnded <- get("/watch") }()
			<-first.watching
			second.unready.Store(false)
			fail(first)
			select {
			case <-watchEnded:
			case <-second.watching: // The transport has sent it again.
				go func() { <-watchEnded }()
			}
			require.Equal(t, second.address(), get("/"))
		})
	}
}

func TestEndpointWithAnotherCertificateIsNotUsed(t *testing.T) {
	stranger := newServer(t)
	dialer, err := newDialer(&rest.Config{Host: "https://127.0.0.1:1"}, "/object")
	require.NoError(t, err)
	require.False(t, dialer.move(t.Context(), nil, []string{stranger.address()}))
}

func TestServerThatRefusesAnonymousRequestsIsUsed(t *testing.T) {
	hardened := newServer(t)
	hardened.refusesAnonymous.Store(true)
	config := &rest.Config{Host: "https://127.0.0.1:1", BearerToken: "secret"}
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hardened.Certificate().Raw})
	dialer, err := newDialer(config, "/object")
	require.NoError(t, err)
	require.Eventually(t, func() bool { return dialer.move(t.Context(), nil, []string{hardened.address()}) }, time.Minute, 10*time.Millisecond)
}
