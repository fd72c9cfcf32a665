package agent

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// listenPause is far shorter than the two failed probes that would turn a guard unready.
const listenPause = 100 * time.Millisecond

// awaitPort listens as soon as the address is free. It returns nil if the context ends first.
func awaitPort(ctx context.Context, address string) net.Listener {
	for attempt := 0; ctx.Err() == nil; attempt++ {
		listener, err := net.Listen("tcp", address)
		if err == nil {
			return listener
		}
		if attempt == 0 {
			klog.InfoS("Waiting for the port. Unless an older agent has it, set memberAgentPort", "error", err)
		}
		controller.Sleep(ctx, listenPause)
	}
	return nil
}

// serve answers probes until the context ends. The member is healthy while failures returns none.
func serve(ctx context.Context, listener net.Listener, failures func() []string) error {
	// A kubelet checks no certificate. It makes a new connection for each probe, so the key is of the cheapest kind.
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "planeguard-member-agent"}, key)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+protocol.LivePath, func(http.ResponseWriter, *http.Request) { failures() })
	mux.HandleFunc("GET "+protocol.HealthPath, func(w http.ResponseWriter, _ *http.Request) {
		if found := failures(); len(found) > 0 {
			http.Error(w, strings.Join(found, "\n"), http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, ErrorLog: log.New(io.Discard, "", 0)}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err = server.Serve(tls.NewListener(listener, &tls.Config{
		Certificates:     []tls.Certificate{{Certificate: [][]byte{certificate.Raw}, PrivateKey: key}},
		CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256}, SessionTicketsDisabled: true,
	}))
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
