package probe

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestThresholds(t *testing.T) {
	results := map[rune]Result{'+': {}, '-': {Failure: "-"}, 't': {Failure: "t", TimedOut: true}}
	for name, test := range map[string]struct {
		failOnTimeout bool
		// Each character is one probe. A dot means that nothing is reported after it.
		probes, reported string
	}{
		"the first pass counts at once":           {false, "++", "+."},
		"one failure is not enough":               {false, "+-+-+", "+...."},
		"recovery takes three passes in a row":    {false, "--++-+++", ".-.....+"},
		"a timeout is a failure like any other":   {false, "+t-", "+.-"},
		"unless the schedule says otherwise":      {true, "+t", "+t"},
		"a change in the kind of failure is news": {false, "--tt", ".-t."},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var reported []byte
			next := func() Result {
				if len(reported) == len(test.probes) {
					cancel()
					return Result{}
				}
				reported = append(reported, '.')
				return results[rune(test.probes[len(reported)-1])]
			}
			schedule := Schedule{Period: time.Microsecond, FailureThreshold: 2, SuccessThreshold: 3, FailOnTimeout: test.failOnTimeout}
			Repeat(ctx, schedule, next, func(result Result) { reported[len(reported)-1] = (result.Failure + "+")[0] })
			require.Equal(t, test.reported, string(reported))
		})
	}
}

func TestResultsNameTheFaultAndNeverQuoteTheServer(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/broken", http.StatusFound)
		case "/broken":
			http.Error(w, "secret", http.StatusInternalServerError)
		case "/silent":
			<-r.Context().Done()
			panic(http.ErrAbortHandler) // Returning would send a 200, which the client might still read.
		case "/garbled":
			connection, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(connection, "secret\r\n\r\n")
			_ = connection.Close()
		}
	}))
	defer server.Close()
	get := func(path string, timeout time.Duration) Result {
		return HTTPGet(t.Context(), server.Client().Transport, server.URL+path, timeout)
	}
	address := strings.TrimPrefix(server.URL, "https://")

	require.Equal(t, Result{StatusCode: http.StatusFound}, get("/moved", time.Minute))
	require.Equal(t, Result{Failure: "answers HTTP 500", StatusCode: 500}, get("/broken", time.Minute))
	require.Equal(t, Result{Failure: "does not answer", TimedOut: true}, get("/silent", 200*time.Millisecond))
	require.Equal(t, Result{Failure: "gives no answer in that protocol"}, get("/garbled", time.Minute))
	require.Equal(t, Result{}, tcpSocket(t.Context(), address, time.Minute))

	server.Close()
	require.Equal(t, Result{Failure: "cannot be reached: connection refused", NotListening: true}, get("/", time.Minute))
	require.Equal(t, Result{Failure: "cannot be reached: connection refused", NotListening: true}, tcpSocket(t.Context(), address, time.Minute))
}
