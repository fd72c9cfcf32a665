package connections

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/planeguard/planeguard/internal/vip/layer2"
)

const (
	// A flood must not take the agent's thread. The kernel drops what is not read. The next list has such a connection,
	// and the next attempt brings such an answer again.
	packetsPerSecond, packetsBurst = 2000, 10_000
	// maxFilterRanges keeps the filter within the size that the kernel accepts.
	maxFilterRanges = 256
	// capturedBytes reaches past the longest IPv4 header to the end of the TCP header's fixed part.
	capturedBytes = 60 + tcpHeaderBytes
)

var (
	drop    = bpf.RetConstant{}
	dropAll = layer2.Assemble([]bpf.Instruction{drop})
)

// capture sees the TCP packets with one flag that arrive on an interface, whatever the node then does with them.
type capture struct {
	conn *packet.Conn
	is4  bool
	// flag is tcpSYN for the first packet of each connection, or tcpACK for those that only acknowledge.
	flag uint32
}

// openCapture returns one that sees nothing yet. It listens for every protocol, since the kernel would otherwise copy
// each packet of the one that it shares with the IP stack.
func openCapture(link *net.Interface, is4 bool, flag uint32) (*capture, error) {
	conn, err := packet.Listen(link, packet.Datagram, unix.ETH_P_ALL, &packet.Config{Filter: dropAll})
	if err != nil {
		return nil, err
	}
	layer2.EnlargeBuffers(conn)
	// Before Linux 4.20 this fails, and the filter drops those packets.
	_ = layer2.SetOption(conn, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1)
	return &capture{conn: conn, is4: is4, flag: flag}, nil
}

// watch has the kernel pass on only a packet to one of the addresses, or to one that ends in the same four bytes.
func (c *capture) watch(addresses []netip.Addr) error {
	if len(addresses) == 0 {
		return c.conn.SetBPF(dropAll)
	}
	require := func(load bpf.Instruction, value uint32) []bpf.Instruction {
		return []bpf.Instruction{load, bpf.JumpIf{Val: value, SkipTrue: 1}, drop}
	}
	etherType, protocolOffset, lastWordOffset := uint32(unix.ETH_P_IPV6), uint32(6), uint32(36)
	var findTCP bpf.Instruction = bpf.LoadConstant{Dst: bpf.RegX, Val: ipv6.HeaderLen}
	if c.is4 {
		etherType, protocolOffset, lastWordOffset, findTCP = unix.ETH_P_IP, 9, 16, bpf.LoadMemShift{}
	}
	filter := slices.Concat(
		require(bpf.LoadExtension{Num: bpf.ExtProto}, etherType),
		require(bpf.LoadExtension{Num: bpf.ExtType}, unix.PACKET_HOST),
		require(bpf.LoadAbsolute{Off: protocolOffset, Size: 1}, unix.IPPROTO_TCP),
		[]bpf.Instruction{findTCP, bpf.LoadIndirect{Off: tcpFlagsOffset, Size: 1}},
		require(bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: tcpSYN | tcpRST | tcpPSH | tcpACK}, c.flag),
		[]bpf.Instruction{bpf.LoadAbsolute{Off: lastWordOffset, Size: 4}})
	for _, r := range lastWordRanges(addresses) {
		filter = append(filter, bpf.JumpIf{Cond: bpf.JumpLessThan, Val: r[0], SkipTrue: 2},
			bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: r[1], SkipTrue: 1}, bpf.RetConstant{Val: capturedBytes})
	}
	return c.conn.SetBPF(layer2.Assemble(append(filter, drop)))
}

// lastWordRanges returns ranges, each as its first and last value, that have the last four bytes of every address.
func lastWordRanges(addresses []netip.Addr) (ranges [][2]uint32) {
	words := make([]uint32, len(addresses))
	for i, ip := range addresses {
		bytes := ip.As16()
		words[i] = binary.BigEndian.Uint32(bytes[12:])
	}
	slices.Sort(words)
	for _, word := range words {
		if last := len(ranges) - 1; last >= 0 && (word-ranges[last][1] <= 1 || len(ranges) == maxFilterRanges) {
			ranges[last][1] = word
		} else {
			ranges = append(ranges, [2]uint32{word, word})
		}
	}
	return ranges
}

// read calls got for each packet until the socket is closed.
func (c *capture) read(got func(segment)) {
	limiter := rate.NewLimiter(packetsPerSecond, packetsBurst)
	for data := make([]byte, capturedBytes); limiter.Wait(context.Background()) == nil; {
		_, _, err := c.conn.ReadFrom(data)
		if errors.Is(err, os.ErrClosed) || errors.Is(err, unix.EBADF) {
			return
		} else if err != nil { // The link has gone down.
			continue
		}
		source, destination, tcp := data[8:24], data[24:40], data[ipv6.HeaderLen:]
		if c.is4 {
			source, destination, tcp = data[12:16], data[16:20], data[4*(data[0]&0x0f):]
		}
		got(segment{
			connection:   connection{server: endOf(destination, tcp[2:]), client: endOf(source, tcp)},
			acknowledged: binary.BigEndian.Uint32(tcp[tcpAckOffset:]),
		})
	}
}
