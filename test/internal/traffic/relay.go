package traffic

import (
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// Relay passes the TCP connections to a port of one node on to the same port of another, until the test ends.
// It lets a server that runs on one node be reached on all, as a load balancer on each node would.
func Relay(t testing.TB, from, to *kubeadm.Node, port int) {
	var listener net.Listener
	require.NoError(t, from.InNetwork(func() (err error) {
		listener, err = net.Listen("tcp", fmt.Sprint(":", port))
		return err
	}))
	t.Cleanup(func() { require.NoError(t, listener.Close()) })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, net.JoinHostPort(to.IP, fmt.Sprint(port)))
		}
	}()
}

// relay closes both connections when either ends, which is how the client learns of any error.
func relay(client net.Conn, address string) {
	defer client.Close() //nolint:errcheck // Nothing is buffered.
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
