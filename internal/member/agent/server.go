package agent

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// listenPause is how long no agent answers when a new one takes over from the old one.
	listenPause = 10 * time.Millisecond
	// shutdownTimeout lets the calls under way finish. A broken one would end the drain that made it.
	shutdownTimeout = 2500 * time.Millisecond
	// maxRequestBytes is more than the API server lets a pod have.
	maxRequestBytes = 4 << 20
)

// awaitPort listens as soon as the address is free. It returns nil if the context ends first.
func awaitPort(ctx context.Context, address string) net.Listener {
	for attempt := 0; ctx.Err() == nil; attempt++ {
		listener, err := net.Listen("tcp", address)
		if err == nil {
			return listener
		}
		if attempt == 0 {
			klog.InfoS("Waiting for the port. Unless an older agent has it, choose another", "error", err)
		}
		controller.Sleep(ctx, listenPause)
	}
	return nil
}

// healthHandler answers the kubelet's probes. The member is healthy while failures returns none.
func healthHandler(failures func() []string) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+protocol.LivePath, func(http.ResponseWriter, *http.Request) { failures() })
	mux.HandleFunc("GET "+protocol.HealthPath, func(w http.ResponseWriter, _ *http.Request) {
		if found := failures(); len(found) > 0 {
			http.Error(w, strings.Join(found, "\n"), http.StatusServiceUnavailable)
		}
	})
	return mux
}

// serve answers requests until the context ends.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           http.MaxBytesHandler(handler, maxRequestBytes),
		ReadHeaderTimeout: 5 * time.Second, ErrorLog: log.New(io.Discard, "", 0),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	_ = server.Shutdown(ctx) // It fails only if the time is up.
	return nil
}

func writeJSON[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // The caller has gone.
}
