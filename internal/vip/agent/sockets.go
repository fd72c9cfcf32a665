package agent

import (
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/planeguard/planeguard/internal/unixsocket"
)

const exchangeTimeout = time.Second

var errOtherUser = errors.New("the other end belongs to another user")

// abstractSocket returns one that pods on the host's network share with no volume, and that no other machine has.
func abstractSocket(name string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: "@planeguard-vip/" + name}
}

// acceptOwnUser serves one connection at a time, until the listener is closed.
func acceptOwnUser(listener *net.UnixListener, serve func(*net.UnixConn)) {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(retryPause)
			continue
		}
		if prepare(conn) == nil {
			serve(conn)
		}
		_ = conn.Close() // The other end asks again.
	}
}

func dialOwnUser(socket *net.UnixAddr) (*net.UnixConn, error) {
	conn, err := net.DialUnix("unix", nil, socket)
	if err != nil {
		return nil, err
	} else if err := prepare(conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// prepare sets a deadline, and refuses any other user's process, since an abstract socket has no permissions.
func prepare(conn *net.UnixConn) error {
	if uid, err := unixsocket.PeerUID(conn); err != nil {
		return err
	} else if uid != unix.Geteuid() {
		return errOtherUser
	}
	return conn.SetDeadline(time.Now().Add(exchangeTimeout))
}
