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
		err = errors.Join(options.SetBPF(Assemble(filter)), options.JoinGroup(link, &net.IPAddr{IP: group.AsSlice()}),
			options.SetMulticastInterface(link), options.SetMulticastLoopback(false))
	}
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket.(*net.IPConn), nil
}

// Assemble returns the filter as the kernel takes it.
func Assemble(filter []bpf.Instruction) []bpf.RawInstruction {
	program, _ := bpf.Assemble(filter) // Our filters use only valid instructions.
	return program
}

func control(raw syscall.RawConn, set func(fd int) error) (err error) {
	controlErr := raw.Control(func(fd uintptr) { err = set(int(fd)) })
	return cmp.Or(controlErr, err)
}

// EnlargeBuffers goes past the machine's limit, as NET_ADMIN may. If that fails, the usual size will mostly do.
func EnlargeBuffers(socket syscall.Conn) {
	_ = SetOption(socket, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, bufferBytes)
	_ = SetOption(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, bufferBytes)
}

// SetOption sets a socket option whose value is a number.
func SetOption(socket syscall.Conn, level, option, value int) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	return control(raw, func(fd int) error { return unix.SetsockoptInt(fd, level, option, value) })
}
