package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// instance is one address as keepalived runs it on this node. Interface is the only text, and is known to be plain.
// keepalived is reloaded only when its instances change, so everything that its template uses must be a field here.
type instance struct {
	IP        netip.Addr
	Interface string
	// linkIndex tells an interface from an earlier one of the same name, to which sockets may still be bound.
	linkIndex int
	RouterID  v1alpha1.RouterID
	Priority  int
	Interval  time.Duration
	// Source and Peers are for Unicast.
	Source netip.Addr
	Peers  []netip.Addr
}

// layout is a config as it applies to this node.
type layout struct {
	instances []instance
	// problems are the addresses that the node cannot serve. The others are served all the same.
	problems []string
	// subnets are the node's own addresses, those on the pool's networks first.
	subnets []netip.Prefix
}

func plan(config protocol.Config, nodeName string, nodeIP netip.Addr, n network) layout {
	var l layout
	// A /32 or /128 may be a virtual IP, of another pool or of an earlier agent.
	own := slices.DeleteFunc(slices.Clone(n.addresses), func(a kernelAddress) bool {
		return a.prefix.IsSingleIP() && a.prefix.Addr() != nodeIP
	})
	self := config.Node(nodeName)
	used := map[netip.Prefix]bool{}
	for _, address := range config.Addresses {
		source, err := locate(address.IP, config, nodeIP, own, n.links)
		if err != nil {
			l.problems = append(l.problems, fmt.Sprintf("%s %v", address.IP, err))
			continue
		}
		used[source.prefix] = true
		i := instance{
			IP: address.IP, Interface: source.link, linkIndex: n.links[source.link], RouterID: address.RouterID,
			Priority: config.Priority(address, nodeName, cmp.Or(source.prefix.Addr(), nodeIP)),
			Interval: milliseconds(config.AdvertIntervalMilliseconds),
		}
		// A node that the others do not send to would hear nothing, and claim everything.
		hearsOthers := true
		if config.Transport == v1alpha1.TransportUnicast {
			i.Source = source.prefix.Addr()
			i.Peers = peersOf(address.IP, source.prefix, config, nodeName)
			hearsOthers = slices.Contains(self.Subnets, source.prefix) || slices.Contains(config.Peers, i.Source)
		}
		if hearsOthers && i.Priority > 0 {
			l.instances = append(l.instances, i)
		} else if len(config.Nodes) == 0 { // In a pool this passes, once the controller has added the node.
			const format = "%s is not served, because this node's %s is not among the peers: add it to --unicast-peers"
			l.problems = append(l.problems, fmt.Sprintf(format, address.IP, i.Source))
		}
	}
	for _, inUse := range []bool{true, false} {
		for _, a := range own {
			if used[a.prefix] == inUse && len(l.subnets) < protocol.MaxSubnets {
				l.subnets = append(l.subnets, a.prefix)
			}
		}
	}
	return l
}

// locate returns the node's own address on the network of ip. With a named interface and Multicast it may
// have none, and only the link is set.
func locate(
	ip netip.Addr, config protocol.Config, nodeIP netip.Addr, own []kernelAddress, links map[string]int,
) (kernelAddress, error) {
	best, bestFit := kernelAddress{link: config.Interface}, 0
	for _, a := range own {
		if score := fit(a, ip, config); score > bestFit {
			best, bestFit = a, score
		}
	}
	switch {
	// keepalived would delete the node's own address at start.
	case ip == nodeIP || slices.ContainsFunc(own, func(a kernelAddress) bool { return a.prefix.Addr() == ip }):
		return best, errors.New("is this node's own address: choose an unused one")
	case config.Interface != "" && links[config.Interface] == 0:
		return best, fmt.Errorf("needs interface %s, which is missing: name one that every node has", config.Interface)
	case best.link == "":
		return best, errors.New("is in the subnet of no interface; name one if it is routed here")
	case !protocol.SafeInterface(best.link):
		return best, fmt.Errorf("belongs on interface %q, whose name keepalived could misread: rename it", best.link)
	case !best.prefix.IsValid() && config.Transport == v1alpha1.TransportUnicast:
		return best, fmt.Errorf("needs an address of its family on %s to send from: add one", best.link)
	case isEdgeOf(best.prefix, ip):
		return best, fmt.Errorf("is the network or broadcast address of %s: choose another", best.prefix.Masked())
	}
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

func isEdgeOf(subnet netip.Prefix, ip netip.Addr) bool {
	hasEdges := ip.Is4() && subnet.Bits() <= 30
	return hasEdges && subnet.Contains(ip) && (!subnet.Contains(ip.Prev()) || !subnet.Contains(ip.Next()))
}

// peersOf returns where the others listen: at their addresses on the network of ip, or else on the network of
// our source, or else at the first of that family.
func peersOf(ip netip.Addr, source netip.Prefix, config protocol.Config, nodeName string) []netip.Addr {
	peers := slices.Clone(config.Peers)
	for _, node := range config.Nodes {
		if node.Name == nodeName {
			continue
		}
		for _, suits := range []func(netip.Prefix) bool{
			func(p netip.Prefix) bool { return p.Contains(ip) },
			source.Overlaps,
			func(p netip.Prefix) bool { return config.Interface != "" && p.Addr().Is4() == ip.Is4() },
		} {
			if i := slices.IndexFunc(node.Subnets, suits); i >= 0 {
				peers = append(peers, node.Subnets[i].Addr())
				break
			}
		}
	}
	peers = slices.DeleteFunc(peers, func(p netip.Addr) bool { return p.Is4() != ip.Is4() || p == source.Addr() })
	// With no peer keepalived would use multicast, and drop the address when the first one comes. Adverts to the
	// address itself never leave the node that serves it.
	if len(peers) == 0 {
		return []netip.Addr{ip}
	}
	slices.SortFunc(peers, netip.Addr.Compare)
	return slices.Compact(peers)
}
