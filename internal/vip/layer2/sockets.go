package layer2

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// bufferBytes takes a packet for every address at once. A write to a dead peer also stays in the buffer for seconds.
const bufferBytes = 8 << 20

// ListenVRRP opens a socket for IP protocol 112 on the interface, in the multicast group and in its IP family.
// An IPv4 filter sees the IP header too.
func ListenVRRP(linkName string, group netip.Addr, filter []bpf.Instruction) (*net.IPConn, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, func(fd int) error { return unix.BindToDevice(fd, linkName) })
	}}
	family := "ip6"
	if group.Is4() {
		family = "ip4"
	}
	socket, err := config.ListenPacket(context.Background(), family+":112", "")
	if err != nil {
		return nil, err
	}
	var options interface {
		SetBPF([]bpf.RawInstruction) error
		JoinGroup(*net.Interface, net.Addr) error
		SetMulticastInterface(*net.Interface) error
		SetMulticastLoopback(bool) error
	} = ipv6.NewPacketConn(socket)
	if group.Is4() {
		options = ipv4.NewPacketConn(socket)
	}
	link, err := net.InterfaceByName(linkName)
	if err == nil {
		err = errors.Join(options.SetBPF(assemble(filter)), options.JoinGroup(link, &net.IPAddr{IP: group.AsSlice()}),
			options.SetMulticastInterface(link), options.SetMulticastLoopback(false))
	}
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket.(*net.IPConn), nil
}

func assemble(filter []bpf.Instruction) []bpf.RawInstruction {
	program, _ := bpf.Assemble(filter) // Our filters use only valid instructions.
	return program
}

func control(raw syscall.RawConn, set func(fd int) error) (err error) {
	controlErr := raw.Control(func(fd uintptr) { err = set(int(fd)) })
	return cmp.Or(controlErr, err)
}

// enlargeBuffers goes past the machine's limit, as NET_ADMIN may. If that fails, the usual size will mostly do.
func enlargeBuffers(socket syscall.Conn) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = control(raw, func(fd int) error {
			return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, bufferBytes),
				unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, bufferBytes))
		})
	}
}
