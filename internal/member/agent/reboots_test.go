package agent

import (
	"io"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/guard/turn"
)

func TestOnlyOneUserReachesTheSocketForReboots(t *testing.T) {
	for uid, want := range map[int]string{os.Getuid(): "served", os.Getuid() + 1: ""} {
		address := &net.UnixAddr{Net: "unix", Name: "@planeguard-test/" + turn.NewID()}
		listener, err := net.ListenUnix("unix", address)
		require.NoError(t, err)
		go func() {
			if conn, err := (oneUsersListener{listener, uid}).Accept(); err == nil {
				_, _ = io.WriteString(conn, "served")
				_ = conn.Close()
			}
		}()
		conn, err := net.DialUnix("unix", nil, address)
		require.NoError(t, err)
		answer, err := io.ReadAll(conn)
		require.NoError(t, err)
		require.Equal(t, want, string(answer))
		require.NoError(t, conn.Close())
		require.NoError(t, listener.Close())
	}
}
