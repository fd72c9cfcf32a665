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
	require.True(t, mayBeVoting(t.Context(), connect()))
	server.Close()
	require.False(t, mayBeVoting(t.Context(), connect()))
}
