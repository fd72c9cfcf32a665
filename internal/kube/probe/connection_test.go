package probe

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestConnectionFailsOnlyWhenTheServerIsGone(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	results := make(chan Result, 10)
	go WatchConnection(t.Context(), server.Listener.Addr().String(), func(result Result) { results <- result })
	passed := <-results
	require.True(t, passed.Passed())

	server.CloseClientConnections() // As a server does with one that is idle.
	server.Close()
	failed := <-results
	require.Equal(t, "cannot be reached: connection refused", failed.Failure)
	require.True(t, failed.Since.After(passed.Since))
}
