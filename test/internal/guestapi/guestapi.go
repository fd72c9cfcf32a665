// Package guestapi makes one real API server look like many guests. Each has its own address and tokens,
// sees only the Nodes with its label, and has a kube-system of its own.
package guestapi

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Label on a Node names its guest.
const Label = "test-guest"

// Server is one guest's API server. It accepts any token, and counts each one's requests.
type Server struct {
	// Fault, if set, answers in the real server's place.
	Fault  atomic.Pointer[http.HandlerFunc]
	server *httptest.Server

	mu      sync.Mutex
	traffic map[string]Traffic
}

// Traffic counts requests.
type Traffic struct{ All, Writes, OpenWatches int }

// Hang accepts a request and never answers.
var Hang http.HandlerFunc = func(_ http.ResponseWriter, r *http.Request) {
	<-r.Context().Done()
	panic(http.ErrAbortHandler) // Returning would send a 200, which the client might still read.
}

// Serve forwards to the real server with the config's rights until the test ends. There, the guest's kube-system
// is the namespace of its name.
func Serve(t testing.TB, backend *rest.Config, name string) *Server {
	target, err := url.Parse(backend.Host)
	require.NoError(t, err)
	transport, err := rest.TransportFor(backend)
	require.NoError(t, err)
	quiet := log.New(io.Discard, "", 0)
	proxy := &httputil.ReverseProxy{Transport: transport, ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Del("Authorization")
		r.Out.URL.Path = strings.Replace(r.Out.URL.Path, "/namespaces/kube-system/", "/namespaces/"+name+"/", 1)
		if query := r.Out.URL.Query(); r.Out.URL.Path == "/api/v1/nodes" {
			query.Set("labelSelector", Label+"="+name)
			r.Out.URL.RawQuery = query.Encode()
		} else if strings.Contains(r.Out.URL.Path, "/configmaps") && r.Out.Body != nil {
			rehome(r.Out, name)
		}
	}}

	s := &Server{traffic: map[string]Traffic{}}
	s.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer s.count(r)()
		if fault := s.Fault.Load(); fault != nil {
			(*fault)(w, r)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	s.server.EnableHTTP2, s.server.Config.ErrorLog = true, quiet
	s.server.StartTLS()
	t.Cleanup(func() {
		_ = s.server.Listener.Close() // Close does it again.
		s.server.CloseClientConnections()
		s.server.Close()
	})
	return s
}

// count returns what to call when the request ends.
func (s *Server) count(r *http.Request) func() {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	add := func(more Traffic) {
		s.mu.Lock()
		defer s.mu.Unlock()
		sum := s.traffic[token]
		s.traffic[token] = Traffic{All: sum.All + more.All, Writes: sum.Writes + more.Writes, OpenWatches: sum.OpenWatches + more.OpenWatches}
	}
	one := Traffic{All: 1}
	if r.Method != http.MethodGet {
		one.Writes = 1
	} else if r.URL.Query().Get("watch") == "true" {
		one.OpenWatches = 1
	}
	add(one)
	return func() { add(Traffic{OpenWatches: -one.OpenWatches}) }
}

// Traffic returns the counts of one token.
func (s *Server) Traffic(token string) Traffic {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.traffic[token]
}

// Kubeconfig returns one for this server.
func (s *Server) Kubeconfig(token string) string {
	return Kubeconfig(s.server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw}), token)
}

// Kubeconfig returns one whose cluster, user and context are all named guest.
func Kubeconfig(server string, authority []byte, token string) string {
	data, _ := clientcmd.Write(clientcmdapi.Config{ // No field can fail to encode.
		Clusters:       map[string]*clientcmdapi.Cluster{"guest": {Server: server, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"guest": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"guest": {Cluster: "guest", AuthInfo: "guest"}},
		CurrentContext: "guest",
	})
	return string(data)
}
