package agent

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/planeguard/planeguard/internal/controller"
)

const (
	certificateLifetime = 360 * 24 * time.Hour
	// rotateAfter is how long a certificate waits before it is served, and then how long it is served.
	rotateAfter = certificateLifetime / 3
	// clockSlack allows for a clock that is set back.
	clockSlack = time.Hour
)

// certificates are the agent's own, and sign themselves, so their keys never leave the node. There are always two: the
// one that is served, and the next. Both are in the webhook's caBundle, so the next has been trusted for months when
// its turn comes. They are kept in files, so that a restart or a reboot needs no operator.
type certificates struct {
	dir    string
	served atomic.Pointer[tls.Certificate]
}

// rotate makes whatever is missing or due, and returns both certificates as PEM.
func (c *certificates) rotate(now time.Time) (bundle string, err error) {
	currentFile, nextFile := filepath.Join(c.dir, "current.pem"), filepath.Join(c.dir, "next.pem")
	next, err := loadOrMake(nextFile, now)
	if err == nil && now.Sub(next.Leaf.NotBefore) > rotateAfter {
		err = os.Rename(nextFile, currentFile)
		if err == nil {
			next, err = loadOrMake(nextFile, now)
		}
	}
	current, currentErr := loadOrMake(currentFile, now)
	if err := errors.Join(err, currentErr); err != nil {
		return "", fmt.Errorf("--state-dir: cannot keep the certificates there: %w", err)
	}
	c.served.Store(&current)
	text, err := cert.EncodeCertificates(current.Leaf, next.Leaf)
	return string(text), err
}

// keepRotating calls publish with the bundle every hour, until the context ends.
func (c *certificates) keepRotating(ctx context.Context, publish func(string)) error {
	for controller.Sleep(ctx, time.Hour) {
		bundle, err := c.rotate(time.Now())
		if err != nil {
			return err
		}
		publish(bundle)
	}
	return nil
}

// secure serves TLS on the listener. A kubelet makes a new connection for each probe, so that has to be cheap.
func (c *certificates) secure(listener net.Listener) net.Listener {
	return tls.NewListener(listener, &tls.Config{
		GetCertificate:   func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.served.Load(), nil },
		CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256}, SessionTicketsDisabled: true,
	})
}

// loadOrMake replaces a file that is missing, damaged or not valid now.
func loadOrMake(file string, now time.Time) (tls.Certificate, error) {
	stored, err := tls.LoadX509KeyPair(file, file)
	if err == nil && now.After(stored.Leaf.NotBefore) && now.Before(stored.Leaf.NotAfter) {
		return stored, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return stored, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "planeguard-member-agent"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   now.Add(-clockSlack), NotAfter: now.Add(certificateLifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	signed, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	certText, certErr := cert.EncodeCertificates(&x509.Certificate{Raw: signed})
	keyText, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	if err := errors.Join(signErr, certErr, keyErr); err != nil {
		return stored, err
	}
	if err := keyutil.WriteKey(file, append(certText, keyText...)); err != nil {
		return stored, err
	}
	return tls.X509KeyPair(certText, keyText)
}
