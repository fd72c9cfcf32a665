package agent

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func TestThresholds(t *testing.T) {
	for results, want := range map[string]string{
		"+":          "+",
		"-+":         " +",
		"--++-+++":   " -     +",
		"+-+-+--":    "+     -",
		"+--+++--++": "+ -  + -  ",
	} {
		var filter verdictFilter
		got := ""
		for _, result := range results {
			if !filter.changes(result == '+', v1alpha1.Healthcheck{FailureThreshold: 2, SuccessThreshold: 3}) {
				result = ' '
			}
			got += string(result)
		}
		require.Equal(t, want, got, results)
	}
}

func TestProbe(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.RequestURI() {
		case "/ok?verbose=1":
		case "/moved":
			http.Redirect(w, r, "/failing", http.StatusFound)
		case "/hangs":
			<-r.Context().Done()
		case "/banner":
			connection, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(connection, "SECRET banner\r\n")
			_ = connection.Close()
		default:
			http.Error(w, "SECRET", http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	target := v1alpha1.TCPSocketCheck{Host: v1alpha1.CheckHostLoopback, Port: int32(server.Listener.Addr().(*net.TCPAddr).Port)}
	for path, want := range map[string]string{"/ok?verbose=1": "", "/moved": "", "/failing": "status 500", "/hangs": "deadline", "/banner": "no answer in that protocol"} {
		check := v1alpha1.Healthcheck{TimeoutMilliseconds: 60_000, HTTPGet: &v1alpha1.HTTPGetCheck{TCPSocketCheck: target, Scheme: corev1.URISchemeHTTP, Path: path}}
		if path == "/hangs" {
			check.TimeoutMilliseconds = 50
		}
		verdict := errorText(probe(t.Context(), check, nodeIP, server.Client().Transport))
		require.Equal(t, want == "", verdict == "", verdict)
		require.Contains(t, verdict, want)
		require.NotContains(t, verdict, "SECRET")
	}
	tcp := v1alpha1.Healthcheck{TimeoutMilliseconds: 60_000, TCPSocket: &target}
	require.NoError(t, probe(t.Context(), tcp, nodeIP, nil))
	server.Close()
	require.ErrorContains(t, probe(t.Context(), tcp, nodeIP, nil), "refused")
}
