package connection

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

// startServer answers with its name, and returns its address and its certificate.
func startServer(t *testing.T, name string, code int) (address string, certificate []byte) {
	certificate, key, err := cert.GenerateSelfSignedCertKey(name, []net.IP{net.IPv4(127, 0, 0, 1)}, []string{apiService})
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Server", name)
		w.WriteHeader(code)
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), certificate
}

func TestRequestsMoveOnlyToAServerThatTheAuthorityHasSigned(t *testing.T) {
	failing, failingCertificate := startServer(t, "failing", http.StatusInternalServerError)
	stranger, _ := startServer(t, "stranger", http.StatusOK)
	working, workingCertificate := startServer(t, "working", http.StatusOK)
	config := &rest.Config{Host: "https://" + failing}
	config.CAData = append(failingCertificate, workingCertificate...)
	configured, err := rest.TransportFor(config)
	require.NoError(t, err)
	transport, err := newServers(config, configured)
	require.NoError(t, err)
	transport.add(stranger)
	transport.add(working)

	var answered []string
	for range 4 {
		if response, err := (&http.Client{Transport: transport}).Get(config.Host); err == nil {
			answered = append(answered, response.Header.Get("Server"))
			require.NoError(t, response.Body.Close())
		}
	}
	require.Equal(t, []string{"failing", "working", "working"}, answered)

	config.CAData, config.Insecure = nil, true
	transport, err = newServers(config, configured)
	require.NoError(t, err)
	require.Nil(t, transport.direct)
}
