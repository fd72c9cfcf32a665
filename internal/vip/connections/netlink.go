package connections

import (
	"encoding/binary"
	"errors"
	"runtime"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// entryBytes has room for any one entry of the kernel's tables.
const entryBytes = 4096

// dump calls visit with each entry of one of the kernel's tables.
func dump(request *nl.NetlinkRequest, protocol int, visit func([]byte)) error {
	var count int
	err := request.ExecuteIter(protocol, 0, func(entry []byte) bool {
		if count++; count%burst == 0 {
			runtime.Gosched() // The agent has one thread, which heartbeats need too.
		}
		visit(entry)
		return true
	})
	if errors.Is(err, nl.ErrDumpInterrupted) { // The table has changed meanwhile, as it always may.
		return nil
	}
	return err
}

// netlinkClient makes requests about single entries of the kernel's tables. Package netlink takes a new socket for each
// request and 64 KiB for each answer, which is too slow for thousands of connections.
type netlinkClient struct {
	// sockets has one for each protocol that has been asked.
	sockets map[int]int
	answer  [entryBytes]byte
}

// do returns the entry, which is valid until the next call. It returns nil if the kernel has no such entry, or only
// acknowledges the request.
func (n *netlinkClient) do(request *nl.NetlinkRequest, protocol int) ([]byte, error) {
	if n.sockets == nil {
		n.sockets = map[int]int{}
	}
	if _, isOpen := n.sockets[protocol]; !isOpen {
		socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
		if err != nil {
			return nil, err
		}
		n.sockets[protocol] = socket
	}
	if _, err := unix.Write(n.sockets[protocol], request.Serialize()); err != nil {
		return nil, err
	}
	// The kernel has answered by the time that the write returns.
	size, err := unix.Read(n.sockets[protocol], n.answer[:])
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseNetlinkMessage(n.answer[:size])
	switch {
	case err != nil:
		return nil, err
	case len(messages) != 1 || messages[0].Header.Seq != request.Seq:
		return nil, errors.New("the kernel's answer is not for this request")
	case messages[0].Header.Type != unix.NLMSG_ERROR:
		return messages[0].Data, nil
	}
	if errno := unix.Errno(-binary.NativeEndian.Uint32(messages[0].Data)); errno != 0 && errno != unix.ENOENT {
		return nil, errno
	}
	return nil, nil
}

func (n *netlinkClient) close() {
	for _, socket := range n.sockets {
		_ = unix.Close(socket) // Nothing is buffered.
	}
}
