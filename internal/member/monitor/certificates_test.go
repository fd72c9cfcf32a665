package monitor

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/member/protocol"
)

func TestCertificatesAreReadAgainAfterARestartAndOutlastTheirServer(t *testing.T) {
	operand := serveWith(t, httptest.NewTLSServer, func(http.ResponseWriter, *http.Request) {})
	var latest atomic.Pointer[protocol.Report]
	latest.Store(&protocol.Report{})
	m := &Monitor{local: localTransports{anonymous: operand.Client().Transport}}
	m.Changed = func(_ protocol.Config, report protocol.Report) { latest.Store(&report) }
	config := protocol.Config{Operands: []protocol.Operand{{Name: "a", URLs: []string{"http://127.0.0.1:1", operand.URL}}}}
	startRun := func(run string) (runs string) {
		config.Starts = map[string]protocol.Start{"a": {Run: run}}
		m.Configure(t.Context(), new(config))
		return config.Runs()
	}
	await := func(holds func(*protocol.Report) bool) {
		t.Helper()
		require.Eventually(t, func() bool { return holds(latest.Load()) }, time.Minute, time.Millisecond)
	}
	var runs string
	for _, run := range []string{"first", "second"} {
		runs = startRun(run)
		await(func(r *protocol.Report) bool { return len(r.Certificates) == 1 && r.Certificates[0].ReadFor == runs })
	}

	operand.Close()
	startRun("third")
	await(func(r *protocol.Report) bool { return r.Failures["a"] != "" })
	want := protocol.Certificate{Name: "a", NotAfter: operand.Certificate().NotAfter, ReadFor: runs}
	require.Equal(t, []protocol.Certificate{want}, latest.Load().Certificates)
}
