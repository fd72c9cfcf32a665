// Package certificates finds out when the control plane's certificates expire. It verifies none.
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
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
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
	return protocol.Certificate{Name: name, NotAfter: endOfChain(served)}, nil
}

// InFile returns the certificate of a PEM file, or the one that a kubeconfig has for its user.
func InFile(name, file string) (protocol.Certificate, error) {
	data, err := os.ReadFile(file) //nolint:gosec // Only dates are taken from it.
	if kubeconfig, notOne := clientcmd.Load(data); notOne == nil {
		for _, user := range kubeconfig.AuthInfos {
			if data = user.ClientCertificateData; user.ClientCertificate != "" {
				data, err = os.ReadFile(user.ClientCertificate)
			}
		}
	}
	if err != nil {
		return protocol.Certificate{}, err
	}
	all, err := cert.ParseCertsPEM(data)
	if err != nil {
		return protocol.Certificate{}, ErrNone
	}
	return protocol.Certificate{Name: name, NotAfter: endOfChain(all), IsAuthority: all[0].IsCA}, nil
}

// endOfChain returns when the first certificate expires, or one of its issuers among the others. After a rotation a
// bundle has an authority twice, and the newer one counts.
func endOfChain(all []*x509.Certificate) time.Time {
	newest := map[string]*x509.Certificate{}
	for _, c := range all {
		if other := newest[string(c.RawSubject)]; other == nil || c.NotAfter.After(other.NotAfter) {
			newest[string(c.RawSubject)] = c
		}
	}
	var ends []time.Time
	for c := newest[string(all[0].RawSubject)]; c != nil; c = newest[string(c.RawIssuer)] {
		ends = append(ends, c.NotAfter)
		delete(newest, string(c.RawSubject))
	}
	return slices.MinFunc(ends, time.Time.Compare)
}

// TimeLeft returns the time until notAfter as kubectl prints an age, or "expired".
func TimeLeft(notAfter time.Time) string {
	if left := time.Until(notAfter); left > 0 {
		return duration.HumanDuration(left)
	}
	return "expired"
}
