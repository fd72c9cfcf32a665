package reboot

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/etcd"
)

func TestAnEtcdThatCannotBeAskedMayBeVoting(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	connect := func() *etcd.Client {
		return etcd.Connect(t.Context(), server.URL, etcd.Credentials{}, &net.Dialer{Timeout: etcd.AnswerTimeout})
	}
	_, err := askVote(t.Context(), connect())
	require.ErrorContains(t, err, server.URL)
	server.Close()
	isVoting, err := askVote(t.Context(), connect())
	require.NoError(t, err)
	require.False(t, isVoting)
}
