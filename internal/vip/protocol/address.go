package protocol

import (
	"errors"
	"net/netip"
	"strings"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// ParseAddress reads an address in any spelling, and refuses one that no node could answer for.
func ParseAddress(text string) (netip.Addr, error) {
	if strings.Contains(text, "/") {
		return netip.Addr{}, errors.New("must be one address, without a prefix length")
	}
	ip, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil {
		return ip, errors.New("must be an IPv4 or IPv6 address, with no leading zero in an IPv4 field")
	}
	if ip.Zone() == "" {
		ip = ip.Unmap()
	}
	if why := unusable(ip); why != "" {
		return netip.Addr{}, errors.New(why)
	}
	return ip, nil
}

func unusable(ip netip.Addr) string {
	switch {
	case !ip.IsValid():
		return "must be an address"
	case ip.Zone() != "": // A zone is free text, which must never reach keepalived.
		return "must not have a zone"
	case ip.Is4In6():
		return "must not be an IPv4-mapped address"
	case ip.IsUnspecified(), ip.Is4() && ip.As4()[0] == 0:
		return "must not be an unspecified address"
	case ip.IsLoopback():
		return "must not be a loopback address"
	case ip.IsMulticast():
		return "must not be a multicast address"
	case !ip.IsGlobalUnicast():
		return "must not be a link-local or broadcast address"
	}
	return ""
}

// NaturalRouterID is the ID that an address gets where it is free: its last byte. So clusters that share a /24
// do not clash, and an ID comes back the same if its record is lost.
func NaturalRouterID(ip netip.Addr) v1alpha1.RouterID {
	if last := ip.As16()[15]; last != 0 {
		return v1alpha1.RouterID(last)
	}
	return MaxAddresses
}
