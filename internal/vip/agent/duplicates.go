package agent

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

const (
	// reportDuplicateAfter outlasts a handover, and the address that a killed agent leaves behind.
	reportDuplicateAfter = 2 * lifetimeSeconds * time.Second
	maxDuplicates        = 10
	// ipvsInterface has a copy of every Service's addresses, with kube-proxy's IPVS mode.
	ipvsInterface = "kube-ipvs0"
)

// admitUnused notes which instances may start, and returns the addresses of the others. One may start once the pool is
// heard to serve its address, or once nothing else has that. It is then never checked again before a failover.
func (a *agent) admitUnused() (waiting []netip.Addr) {
	admitted := make(map[netip.Addr]bool, len(a.layout.instances))
	for _, i := range a.layout.instances {
		state := a.segments.state(i.segment())
		// A segment that cannot be opened is reported, and does not keep the address down.
		isUnused := state != nil && state.Unused[i.IP] || state == nil && slices.Contains(a.waiting, i.IP)
		isServed := a.admitted[i.IP] || a.conflicts.isAdvertised(i.IP)
		if isServed || a.config.SkipDuplicateCheck || isUnused && !a.isBlocked(i) {
			admitted[i.IP] = true
		} else {
			waiting = append(waiting, i.IP)
		}
	}
	a.admitted = admitted
	return waiting
}

// isBlocked reports whether a waiting instance has more to wait for than the end of its check.
func (a *agent) isBlocked(i instance) bool {
	state := a.segments.state(i.segment())
	// With a subnet, an address on another interface may be the node's own.
	isCopy := func(other kernelAddress) bool {
		return other.prefix.Addr() == i.IP && (other.link == i.Interface || !other.prefix.IsSingleIP())
	}
	return a.network.down[i.Interface] || slices.ContainsFunc(a.network.addresses, isCopy) ||
		state != nil && !state.Duplicates[i.IP].Since.IsZero()
}

// duplicates returns what else has had one of the addresses for some time.
func (a *agent) duplicates(now time.Time) (lasting []protocol.Duplicate) {
	// A waiting node hears the pool's own holder answer, up to an interval before it hears that one's advert.
	wait := reportDuplicateAfter + milliseconds(a.config.AdvertIntervalMilliseconds)
	for _, open := range a.segments.open {
		for ip, found := range open.State().Duplicates {
			if found.KeepsServiceDown || now.Sub(found.Since) >= wait {
				lasting = append(lasting, protocol.Duplicate{IP: ip, MAC: found.MAC.String()})
			}
		}
	}
	copies := map[protocol.Duplicate]time.Time{}
	for _, other := range a.network.addresses {
		ip := other.prefix.Addr()
		isOfService := func(address protocol.ServiceAddress) bool { return address.IP == ip }
		isOfInstance := a.admitted[ip] || slices.Contains(a.waiting, ip)
		if other.link == ipvsInterface || !isOfInstance && !slices.ContainsFunc(a.services.Addresses, isOfService) {
			continue
		}
		duplicate := protocol.Duplicate{IP: ip, Interface: other.link}
		copies[duplicate] = cmp.Or(a.copies[duplicate], now)
		if now.Sub(copies[duplicate]) >= reportDuplicateAfter {
			lasting = append(lasting, duplicate)
		}
	}
	a.copies = copies
	slices.SortFunc(lasting, func(x, y protocol.Duplicate) int {
		return cmp.Or(x.IP.Compare(y.IP), cmp.Compare(x.Interface, y.Interface))
	})
	return lasting[:min(len(lasting), maxDuplicates)]
}
