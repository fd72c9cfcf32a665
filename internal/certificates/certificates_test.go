package certificates

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"
)

func TestAServerThatRefusesTheClientStillShowsItsCertificate(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		server := httptest.NewUnstartedServer(nil)
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: version}
		server.StartTLS()
		served, err := Served(t.Context(), "etcd-server", server.URL, &net.Dialer{})
		server.Close()
		require.NoError(t, err)
		require.Equal(t, server.Certificate().NotAfter, served.NotAfter)
	}
	_, err := Served(t.Context(), "etcd-server", "http://127.0.0.1:1", &net.Dialer{})
	require.ErrorIs(t, err, ErrNone)
}

func TestAFileIsReadAsPEMOrAsAKubeconfig(t *testing.T) {
	chain, key, err := cert.GenerateSelfSignedCertKey("m1", nil, nil)
	require.NoError(t, err)
	parsed, err := cert.ParseCertsPEM(chain)
	require.NoError(t, err)
	read := func(text string) error {
		file := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		found, err := InFile("name", file)
		if err == nil {
			require.Equal(t, parsed[0].NotAfter, found.NotAfter)
			require.False(t, found.IsAuthority)
		}
		return err
	}
	require.NoError(t, read(string(chain)))
	require.NoError(t, read(strings.ReplaceAll(string(chain), "\n", "\r\n")))
	require.NoError(t, read("users: [{name: a, user: {client-certificate-data: "+base64.StdEncoding.EncodeToString(chain)+"}}]"))
	require.ErrorIs(t, read(string(key)), ErrNone)
	require.ErrorIs(t, read("users: [{name: a, user: {token: b}}]"), ErrNone)
}

func TestAChainEndsWithItsFirstLinkToExpire(t *testing.T) {
	link := func(subject, issuer string, year int) *x509.Certificate {
		return &x509.Certificate{RawSubject: []byte(subject), RawIssuer: []byte(issuer), NotAfter: time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)}
	}
	for want, bundle := range map[int][]*x509.Certificate{
		2030: {link("issuing", "root", 2030), link("root", "root", 2040)},
		2031: {link("issuing", "root", 2040), link("root", "root", 2031)},
		2032: {link("root", "root", 2020), link("root", "root", 2032), link("unrelated", "unrelated", 2021)},
	} {
		require.Equal(t, want, endOfChain(bundle).Year())
	}
}
