package kubeadm

import (
	"context"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// Each node's eth1 is on a second, dual-stack network that the cluster does not use, so cutting it disturbs only
// the virtual IPs there. The tests' own namespace is the client, at address 1; the nodes have 11 to 13.
const (
	// FrontSwitch is the client's interface.
	FrontSwitch = "front"
	// Front4 and Front6 lack only the host's number.
	Front4 = "203.0.113."
	Front6 = "2001:db8:1::"
)

func ipBatch(ctx context.Context, script string, enter ...string) error {
	_, err := shell(ctx, script, append(enter, "ip", "-batch", "-")...)
	return err
}

func makeSwitches(ctx context.Context) error {
	return ipBatch(ctx, fmt.Sprintf(`link set lo up
link add switch address 02:00:00:00:00:01 up type bridge
address add %s/24 dev switch
link add front address 02:00:00:00:00:02 up type bridge mcast_snooping 0
address add %s1/24 dev front
address add %s1/64 dev front nodad
`, SwitchIP, Front4, Front6)+podRoutes(""))
}

// podRoutes lead to the pods of every node but the named one.
func podRoutes(but string) (script string) {
	for i := 1; i <= nodeCount; i++ {
		if other := newNode(nil, fmt.Sprint("m", i)); other.Name != but {
			script += fmt.Sprintf("route add %s%d.0/24 via %s\n", podNetwork, i, other.IP)
		}
	}
	return script
}

// FrontIP is the node's IPv4 address on the second network.
func (n *Node) FrontIP() string { return Front4 + "1" + n.number }

func (n *Node) plugIn(ctx context.Context) error {
	pid := strconv.Itoa(n.init.PID())
	// The addresses are fixed, as real cards' are, so that the others' ARP caches survive a reboot.
	if err := ipBatch(ctx, fmt.Sprintf(`link add %[1]s master switch up type veth peer name eth0 address 02:00:00:00:01:0%[2]s netns %[3]s
link add %[1]s-front master front up type veth peer name eth1 address 02:00:00:00:02:0%[2]s netns %[3]s
`, n.Name, n.number, pid)); err != nil {
		return err
	}
	// kubeadm wants a default route. The switch forwards nothing.
	script := fmt.Sprintf(`link set lo up
link set eth0 up
link set eth1 up
address add %s/24 dev eth0
address add %s/24 dev eth1
address add %s1%s/64 dev eth1 nodad
route add default via %s
`, n.IP, n.FrontIP(), Front6, n.number, SwitchIP)
	if n.lab.options.DualStack {
		script += fmt.Sprintf("address add %s1%s/64 dev eth0 nodad\n", nodeNetwork6, n.number)
		for i := 1; i <= nodeCount; i++ {
			if strconv.Itoa(i) != n.number {
				script += fmt.Sprintf("route add %s%d::/64 via %s1%[2]d\n", podNetwork6, i, nodeNetwork6)
			}
		}
	}
	return ipBatch(ctx, script+podRoutes(n.Name), "nsenter", "--target", pid, "--net")
}

func (n *Node) unplug(ctx context.Context) error {
	return ipBatch(ctx, fmt.Sprintf("link set %[1]s-front nomaster\nlink set %[1]s nomaster\nlink delete %[1]s-front\nlink delete %[1]s\n", n.Name))
}

// SetLink connects or cuts the node's cable to the cluster. The node still sees a carrier.
func (n *Node) SetLink(ctx context.Context, up bool) error {
	return setCable(ctx, n.Name, "switch", up)
}

// SetFrontLink does the same on the second network.
func (n *Node) SetFrontLink(ctx context.Context, up bool) error {
	return setCable(ctx, n.Name+"-front", FrontSwitch, up)
}

// DropFrontCarrier pulls the second cable so that the node notices, until SetFrontLink.
func (n *Node) DropFrontCarrier(ctx context.Context) error {
	return ipBatch(ctx, "link set "+n.Name+"-front down\n")
}

// SetFrontForwarding says whether the node routes the IPv4 packets that it gets on the second network for an address
// that it lacks. It does from boot, as every Kubernetes node does, and that hides a client's stale ARP entry.
func (n *Node) SetFrontForwarding(on bool) error {
	value := "0"
	if on {
		value = "1"
	}
	return n.InNetwork(func() error { return writeFile("/proc/sys/net/ipv4/conf/eth1/forwarding", value) })
}

func setCable(ctx context.Context, port, bridge string, up bool) error {
	if up {
		return ipBatch(ctx, "link set "+port+" up master "+bridge+"\n")
	}
	return ipBatch(ctx, "link set "+port+" nomaster\n")
}

// InNetwork calls open inside the node's network. The sockets that it makes stay there.
func (n *Node) InNetwork(open func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // For good, so that the thread ends with this goroutine.
		namespace, err := netns.GetFromPid(n.init.PID())
		if err == nil {
			defer namespace.Close() //nolint:errcheck // It is only a handle.
			if err = netns.Set(namespace); err == nil {
				err = open()
			}
		}
		result <- err
	}()
	return <-result
}

// Addresses returns what the node's kernel has. A node that is off has none.
func (n *Node) Addresses() (addresses []netip.Addr, err error) {
	if n.init == nil {
		return nil, nil
	}
	err = n.InNetwork(func() error {
		listed, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
		for tries := 0; err != nil && tries < 100; tries++ { // A renewal spoils a listing under way.
			listed, err = netlink.AddrList(nil, netlink.FAMILY_ALL)
		}
		for _, address := range listed {
			ip, _ := netip.AddrFromSlice(address.IP)
			addresses = append(addresses, ip.Unmap())
		}
		return err
	})
	return addresses, err
}

// NodeServing returns the only node whose kernel has the address.
func (l *Lab) NodeServing(address string) (*Node, error) {
	var serving []string
	for _, n := range l.Nodes {
		addresses, err := n.Addresses()
		if err != nil {
			return nil, err
		}
		if slices.Contains(addresses, netip.MustParseAddr(address)) {
			serving = append(serving, n.Name)
		}
	}
	if len(serving) != 1 {
		return nil, fmt.Errorf("%s is served by [%s]", address, strings.Join(serving, " "))
	}
	return l.Node(serving[0]), nil
}
