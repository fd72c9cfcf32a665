package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/layer2"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// instance is one address as keepalived runs it on this node. Its only texts are names of interfaces, which are plain.
// keepalived is reloaded only when its instances change, so everything that its template uses must be a field here.
type instance struct {
	IP        netip.Addr
	Interface string
	// Device is the interface that has the address while the node serves it.
	Device string
	// linkIndex tells an interface from an earlier one of the same name, to which sockets may still be bound.
	linkIndex int
	RouterID  v1alpha1.RouterID
	Priority  int
	// Stays is whether the node keeps the address while no other is healthier, whatever their priorities.
	Stays    bool
	Interval time.Duration
	// Source and Peers are for Unicast.
	Source netip.Addr
	Peers  []netip.Addr
}

func (i instance) equal(other instance) bool { return reflect.DeepEqual(i, other) }

// isAmong reports whether one of them has the same address and router ID.
func (i instance) isAmong(others []instance) bool {
	isSame := func(other instance) bool { return other.IP == i.IP && other.RouterID == i.RouterID }
	return slices.ContainsFunc(others, isSame)
}

// layout is a config as it applies to this node.
type layout struct {
	instances []instance
	services  map[segment]*layer2.Services
	// problems are the addresses that the node cannot serve. The others are served all the same.
	problems []string
	// outOfReach are those of them that are Services'. lacksService is whether the other nodes would leave one to this
	// node, as they do until the controller has heard of it.
	outOfReach   []string
	lacksService bool
	// needsRoutes is whether some address is in the subnet of none of the node's own.
	needsRoutes bool
	// subnets are the node's own addresses, those on the pool's networks first.
	subnets []netip.Prefix
	// nodeIP is the one to check. Without --node-ip it is guessed.
	nodeIP netip.Addr
}

func (l layout) isEmpty() bool { return len(l.instances)+len(l.services) == 0 }

// planner places a config's addresses on one node's interfaces.
type planner struct {
	layout
	config   protocol.Config
	nodeName string
	network  network
	// own are the node's own addresses, and used has those that a virtual IP is beside.
	own  []kernelAddress
	used map[netip.Prefix]bool
}

// plan takes a nodeIP that may be zero.
func plan(config protocol.Config, services protocol.Services, nodeName string, nodeIP netip.Addr, n network) layout {
	p := planner{config: config, nodeName: nodeName, network: n, used: map[netip.Prefix]bool{}}
	p.nodeIP, p.own = nodeIP, ownAddresses(config, nodeIP, n)
	sources := make([]kernelAddress, len(config.Addresses))
	for i, address := range config.Addresses {
		var err error
		if sources[i], err = p.locate(address.IP); err != nil {
			sources[i] = kernelAddress{}
			p.problems = append(p.problems, fmt.Sprintf("%s %v", address.IP, err))
		}
	}
	p.planServices(services)
	for _, inUse := range []bool{true, false} {
		for _, a := range p.own {
			if p.used[a.prefix] == inUse && len(p.subnets) < protocol.MaxSubnets {
				p.subnets = append(p.subnets, a.prefix)
			}
		}
	}
	if !nodeIP.IsValid() {
		p.nodeIP = p.guessNodeIP(sources)
	}
	for i, address := range config.Addresses {
		if sources[i].link != "" {
			p.planInstance(address, sources[i])
		}
	}
	return p.layout
}

// guessNodeIP returns the node's own address beside the first virtual IP, or else one of that interface's.
func (p *planner) guessNodeIP(sources []kernelAddress) netip.Addr {
	first := kube.Find(sources, func(source kernelAddress) bool { return source.link != "" })
	onLink := kube.Find(p.network.addresses, func(a kernelAddress) bool {
		return a.link == first.link && !a.deprecated && !isVirtualIP(p.config, a)
	})
	return cmp.Or(first.prefix.Addr(), onLink.prefix.Addr(), netip.AddrFrom4([4]byte{127, 0, 0, 1}))
}

func isVirtualIP(config protocol.Config, a kernelAddress) bool {
	return slices.ContainsFunc(config.Addresses, func(v protocol.Address) bool { return v.IP == a.prefix.Addr() })
}

func (p *planner) planInstance(address protocol.Address, source kernelAddress) {
	i := instance{
		IP: address.IP, Interface: source.link, linkIndex: p.network.links[source.link], RouterID: address.RouterID,
		Priority: p.config.Priority(address, p.nodeName, cmp.Or(source.prefix.Addr(), p.nodeIP)),
		Interval: milliseconds(p.config.AdvertIntervalMilliseconds),
		// A static pod has the API's address. Moving that back would only end every connection once more.
		Stays: len(p.config.Nodes) == 0,
	}
	// On its network's interface the kernel would list an IPv6 address before the node's own, and a kubelet with no
	// --node-ip would take it for that. Elsewhere the agent has to answer NDP for it, which it can on Ethernet.
	_, isEthernet := p.network.macs[i.Interface]
	if i.Device = i.Interface; address.IP.Is6() && p.network.hasIPv6Loopback && isEthernet {
		i.Device = loopback
	}
	if p.config.Transport == v1alpha1.TransportUnicast {
		i.Source, i.Peers = source.prefix.Addr(), p.peersOf(address.IP, source.prefix)
		// With no peer keepalived would use multicast, and drop the address when the first one comes. Adverts to the
		// address itself never leave the node that serves it.
		if len(i.Peers) == 0 {
			i.Peers = []netip.Addr{address.IP}
		}
	}
	if p.hearsOthers(source) && i.Priority > 0 {
		p.instances = append(p.instances, i)
	} else if len(p.config.Nodes) == 0 { // In a pool this passes, once the controller has added the node.
		const format = "%s is not served, because this node's %s is not among the peers: add it to --unicast-peers"
		p.problems = append(p.problems, fmt.Sprintf(format, address.IP, i.Source))
	}
}

// hearsOthers is false for a node that the others do not send to, which would claim everything.
func (p *planner) hearsOthers(source kernelAddress) bool {
	return p.config.Transport != v1alpha1.TransportUnicast || slices.Contains(p.config.Peers, source.prefix.Addr()) ||
		slices.Contains(p.config.Node(p.nodeName).Subnets, source.prefix)
}

// ownAddresses returns the node's addresses less any virtual IP, each with the length of its subnet.
func ownAddresses(config protocol.Config, nodeIP netip.Addr, n network) (own []kernelAddress) {
	isVirtual := func(a kernelAddress) bool { return isVirtualIP(config, a) }
	for _, a := range n.addresses {
		ip := a.prefix.Addr()
		// DHCPv6 gives a /128. Any other single address may be a virtual IP, of another pool or of an earlier agent.
		isNamed := ip == nodeIP || slices.Contains(config.Peers, ip)
		if a.prefix.IsSingleIP() && (isNamed || ip.Is6() && !a.deprecated && !isVirtual(a)) {
			if r := routeTo(ip, n.routes, a.link); r.link != "" {
				a.prefix = netip.PrefixFrom(ip, r.subnet.Bits())
			}
		}
		// One of the pool's addresses is a mere copy, unless the node has no other on that network.
		hasOther := func(other kernelAddress) bool {
			isNeighbor := other.prefix.Contains(ip) || routeTo(ip, n.routes, other.link).link != ""
			return isNeighbor && !isVirtual(other)
		}
		if isNamed || !a.prefix.IsSingleIP() && (!isVirtual(a) || !slices.ContainsFunc(n.addresses, hasOther)) {
			own = append(own, a)
		}
	}
	return own
}

// routeTo returns the narrowest route that has the address, or none. Any interface will do if link is "".
func routeTo(ip netip.Addr, routes []route, link string) (best route) {
	for _, r := range routes {
		if r.subnet.Contains(ip) && (link == "" || r.link == link) && r.subnet.Bits() > best.subnet.Bits() {
			best = r
		}
	}
	return best
}

// locate is findNetwork for an address that is to be served.
func (p *planner) locate(ip netip.Addr) (kernelAddress, error) {
	source, err := p.findNetwork(ip)
	switch {
	// keepalived would delete the node's own address at start.
	case ip == p.nodeIP || slices.ContainsFunc(p.own, func(a kernelAddress) bool { return a.prefix.Addr() == ip }):
		return source, errors.New("is this node's own address: choose an unused one")
	case err == nil && protocol.IsEdgeOf(source.prefix, ip):
		return source, fmt.Errorf("is the network or broadcast address of %s: choose another", source.prefix.Masked())
	}
	return source, err
}

// findNetwork returns the node's own address on the network of ip. With Multicast it may have none, and only the link
// is set.
func (p *planner) findNetwork(ip netip.Addr) (kernelAddress, error) {
	named := p.config.Interface
	best, bestFit := kernelAddress{link: named}, 0
	for _, a := range p.own {
		if score := fit(a, ip, p.config); score > bestFit {
			best, bestFit = a, score
		}
	}
	if best.link == "" {
		best.link = routeTo(ip, p.network.routes, "").link
	}
	p.needsRoutes = p.needsRoutes || bestFit == 0
	switch {
	case named != "" && p.network.links[named] == 0, named == loopback:
		return best, fmt.Errorf("needs interface %s, which is missing: name one that every node has", named)
	case best.link == "":
		return best, errors.New("is in the subnet of no interface; name one if it is routed here")
	case !protocol.SafeInterface(best.link):
		return best, fmt.Errorf("belongs on interface %q, whose name keepalived could misread: rename it", best.link)
	case !best.prefix.IsValid() && p.config.Transport == v1alpha1.TransportUnicast:
		return best, fmt.Errorf("needs an address of its family on %s to send from: add one", best.link)
	}
	p.used[best.prefix] = true
	return best, nil
}

// fit scores one of the node's addresses as the source of adverts for ip. A listed peer is best, and then the
// narrowest subnet that contains ip. Zero means that it cannot be used.
func fit(a kernelAddress, ip netip.Addr, config protocol.Config) int {
	switch {
	case a.prefix.Addr().Is4() != ip.Is4(), config.Interface != "" && a.link != config.Interface:
		return 0
	case !a.prefix.Contains(ip) && config.Interface == "":
		return 0
	case slices.Contains(config.Peers, a.prefix.Addr()):
		return 1000
	case a.prefix.Contains(ip):
		return 2 + a.prefix.Bits()
	}
	return 1
}

// peersOf returns where the others listen: at their addresses on the network of ip, or else on the network of
// our source, or else at the first of that family.
func (p *planner) peersOf(ip netip.Addr, source netip.Prefix) []netip.Addr {
	config := p.config
	peers := slices.Clone(config.Peers)
	for _, node := range config.Nodes {
		if node.Name == p.nodeName {
			continue
		}
		for _, suits := range []func(netip.Prefix) bool{
			func(subnet netip.Prefix) bool { return subnet.Contains(ip) },
			source.Overlaps,
			func(subnet netip.Prefix) bool { return config.Interface != "" && subnet.Addr().Is4() == ip.Is4() },
		} {
			if i := slices.IndexFunc(node.Subnets, suits); i >= 0 {
				peers = append(peers, node.Subnets[i].Addr())
				break
			}
		}
	}
	peers = slices.DeleteFunc(peers, func(a netip.Addr) bool { return a.Is4() != ip.Is4() || a == source.Addr() })
	slices.SortFunc(peers, netip.Addr.Compare)
	return slices.Compact(peers)
}
