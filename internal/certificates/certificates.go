// Package certificates finds out when the control plane's certificates expire. It verifies none, and reads no key.
package certificates

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"os"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/planeguard/planeguard/internal/member/protocol"
)

// ErrNone is returned for a server that has no TLS, and for a file that has no certificate.
var ErrNone = errors.New("there is no certificate")

// Served returns the server's certificate. A handshake shows that even to a client that is then refused.
func Served(ctx context.Context, name, serverURL string, dialer *net.Dialer) (protocol.Certificate, error) {
	server, err := url.Parse(serverURL)
	if err != nil || server.Scheme != "https" {
		return protocol.Certificate{}, ErrNone
	}
	var served []*x509.Certificate
	config := &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // Nothing is sent.
		VerifyConnection:   func(state tls.ConnectionState) error { served = state.PeerCertificates; return nil },
	}
	connection, err := (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", server.Host)
	if err == nil {
		_ = connection.Close()
	} else if len(served) == 0 {
		return protocol.Certificate{}, err
	}
	return protocol.Certificate{Name: name, NotAfter: served[0].NotAfter}, nil
}

// InFile returns the certificate of a PEM file, or the one that a kubeconfig has for its user.
func InFile(name, file string) (protocol.Certificate, error) {
	data, err := os.ReadFile(file) //nolint:gosec // Only dates are taken from it.
	if err != nil {
		return protocol.Certificate{}, err
	}
	if kubeconfig, err := clientcmd.Load(data); err == nil {
		for _, user := range kubeconfig.AuthInfos {
			data = user.ClientCertificateData
		}
	}
	all, err := cert.ParseCertsPEM(data)
	if err != nil {
		return protocol.Certificate{}, ErrNone
	}
	found := all[0]
	if found.IsCA { // After a rotation a bundle still has the old authority, which nothing needs any more.
		found = slices.MaxFunc(all, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	}
	return protocol.Certificate{Name: name, NotAfter: found.NotAfter, IsAuthority: found.IsCA}, nil
}
