package agent

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// instance is one address as keepalived runs it on this node. Interface is the only text, and is known to be plain.
type instance struct {
	IP        netip.Addr
	Interface string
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
	own := slices.DeleteFunc(slices.Clone(n.addresses), func(a kernelAddress) bool { return a.prefix.IsSingleIP() && a.prefix.Addr() != nodeIP })
	var used []netip.Prefix
	for _, address := range config.Addresses {
		source, err := locate(address.IP, config, nodeIP, own, n.links)
		if err != nil {
			l.problems = append(l.problems, fmt.Sprintf("%s %v", address.IP, err))
			continue
		}
		used = append(used, source.prefix)
		i := instance{
			IP: address.IP, Interface: source.link, RouterID: address.RouterID,
			Priority: config.Priority(address, nodeName, cmp.Or(source.prefix.Addr(), nodeIP)),
			Interval: time.Duration(config.AdvertIntervalMilliseconds) * time.Millisecond,
		}
		if config.Transport == v1alpha1.TransportUnicast {
			i.Source, i.Peers = source.prefix.Addr(), peersOf(address.IP, source.prefix, config, nodeName)
			// With no peer keepalived would use multicast, and drop the address when the first one comes. Adverts to the
			// address itself stay on its holder.
			if len(i.Peers) == 0 {
				i.Peers = []netip.Addr{address.IP}
			}
			// A node that the others do not send to would hear nothing, and claim everything.
			if self, _ := config.Node(nodeName); !slices.Contains(self.Subnets, source.prefix) && !slices.Contains(config.Peers, i.Source) {
				if len(config.Nodes) == 0 {
					l.problems = append(l.problems, fmt.Sprintf("%s is not served, because this node's %s is not among the peers", address.IP, i.Source))
				}
				continue
			}
		}
		if i.Priority > 0 {
			l.instances = append(l.instances, i)
		}
	}
	for _, inUse := range []bool{true, false} {
		for _, a := range own {
			if slices.Contains(used, a.prefix) == inUse && len(l.subnets) < protocol.MaxSubnets {
				l.subnets = append(l.subnets, a.prefix)
			}
		}
	}
	return l
}

// locate returns the node's own address on the network of ip. With a named interface and Multicast it may
// have none, and only the link is set.
func locate(ip netip.Addr, config protocol.Config, nodeIP netip.Addr, own []kernelAddress, links []string) (kernelAddress, error) {
	// keepalived would delete it at start.
	if ip == nodeIP || slices.ContainsFunc(own, func(a kernelAddress) bool { return a.prefix.Addr() == ip }) {
		return kernelAddress{}, errors.New("is this node's own address")
	}
	if config.Interface != "" && !slices.Contains(links, config.Interface) {
		return kernelAddress{}, fmt.Errorf("needs interface %s, which is missing", config.Interface)
	}
	fit := func(a kernelAddress) int {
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
	best := kernelAddress{link: config.Interface}
	for _, a := range own {
		if fit(a) > fit(best) || fit(a) > 0 && !best.prefix.IsValid() {
			best = a
		}
	}
	switch {
	case best.link == "":
		return best, errors.New("is in the subnet of no interface; name one if it is routed here")
	case !protocol.SafeInterface(best.link):
		return best, fmt.Errorf("belongs on interface %q, whose name keepalived could misread", best.link)
	case !best.prefix.IsValid() && config.Transport == v1alpha1.TransportUnicast:
		return best, fmt.Errorf("needs an address of its family on %s, to send from", best.link)
	case isEdgeOf(best.prefix, ip):
		return best, fmt.Errorf("is the network or broadcast address of %s", best.prefix.Masked())
	}
	return best, nil
}

func isEdgeOf(subnet netip.Prefix, ip netip.Addr) bool {
	if !ip.Is4() || !subnet.Contains(ip) || subnet.Bits() > 30 {
		return false
	}
	mask := ^uint32(0) >> subnet.Bits()
	host := binary.BigEndian.Uint32(ip.AsSlice()) & mask
	return host == 0 || host == mask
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
	slices.SortFunc(peers, netip.Addr.Compare)
	return slices.DeleteFunc(slices.Compact(peers), func(peer netip.Addr) bool { return peer.Is4() != ip.Is4() || peer == source.Addr() })
}
