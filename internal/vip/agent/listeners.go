package agent

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	// A server changes its address by a restart, which the health check sees. listenersPeriod is for any other way, and
	// is long because a busy node has many sockets to read.
	listenersPeriod  = 30 * time.Second
	localDialTimeout = 100 * time.Millisecond
)

// listenerCheck finds a server that passes the health check at the node's own address, and would refuse the clients of
// a virtual IP, as an API server with --bind-address does.
type listenerCheck struct {
	// failure is "" unless there is such a server.
	failure string
	// subject is what was last checked.
	subject   string
	checkedAt time.Time
}

// update takes the addresses that the node may serve, and those that it does.
func (c *listenerCheck) update(check *v1alpha1.Healthcheck, result health, instances []instance, served []netip.Addr) {
	target := protocol.TargetOf(check)
	if target.Host != v1alpha1.CheckHostNodeIP || result.isDown() || len(instances) == 0 {
		*c = listenerCheck{}
		return
	}
	addresses := kube.Map(instances, func(i instance) netip.Addr { return i.IP })
	subject := fmt.Sprint(target.Port, addresses)
	if c.failure != "" { // Only a node that has an address can try it.
		subject += fmt.Sprint(served)
	}
	if subject == c.subject && time.Since(c.checkedAt) < listenersPeriod {
		return
	}
	*c = listenerCheck{subject: subject, checkedAt: time.Now()}
	listeners := listTCPListeners()
	for _, ip := range addresses {
		address := netip.AddrPortFrom(ip, uint16(target.Port))
		if wouldRefuse(listeners, address) && (!slices.Contains(served, ip) || !accepts(address)) {
			c.failure = fmt.Sprintf("its server does not listen on %s; have it listen on every address, as an API "+
				"server does with no --bind-address, or check the port that clients use", address)
			return
		}
	}
}

// wouldRefuse is false if nothing listens on the port, since it is then forwarded, and if a proxy listens on the
// address.
func wouldRefuse(listeners []netip.AddrPort, address netip.AddrPort) bool {
	hasPort := func(l netip.AddrPort) bool { return l.Port() == address.Port() }
	serves := func(l netip.AddrPort) bool {
		hasEveryAddress := l.Addr().IsUnspecified() && (l.Addr().Is6() || address.Addr().Is4())
		return l.Addr() == address.Addr() || hasPort(l) && hasEveryAddress
	}
	return slices.ContainsFunc(listeners, hasPort) && !slices.ContainsFunc(listeners, serves)
}

// accepts notices a firewall rule that passes the port on to the server.
func accepts(address netip.AddrPort) bool {
	conn, err := net.DialTimeout("tcp", address.String(), localDialTimeout)
	return err == nil && conn.Close() == nil
}

// listTCPListeners leaves out what it cannot read, such as IPv6's on a node that has none.
func listTCPListeners() (listeners []netip.AddrPort) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	ipv4, _ := proc.NetTCP()
	ipv6, _ := proc.NetTCP6()
	for _, socket := range slices.Concat(ipv4, ipv6) {
		if socket.St == unix.BPF_TCP_LISTEN {
			ip, _ := netip.AddrFromSlice(socket.LocalAddr)
			listeners = append(listeners, netip.AddrPortFrom(ip.Unmap(), uint16(socket.LocalPort)))
		}
	}
	return listeners
}
