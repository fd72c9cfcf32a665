// Package unixsocket tells who is at the other end of a Unix socket. Pods on the host's network share abstract sockets
// with no volume, and those have no permissions. It builds only for Linux.
package unixsocket

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// PeerUID returns the user of the process at the other end.
func PeerUID(conn *net.UnixConn) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	return int(peer.Uid), nil
}
