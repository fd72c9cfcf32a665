package protocol

import (
	"errors"
	"net/netip"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const hasZone = "must not have a zone; leave out the % and what follows it"

// mistakes are what people write in place of an address. The first that matches is the cause.
var mistakes = []struct{ pattern, message string }{
	{`^$`, "is empty; write an IPv4 or IPv6 address"},
	{`://`, "is a URL; write only its IP address"},
	{`^[[:xdigit:]]*[.:][[:xdigit:].:]+ *- *[[:xdigit:].:]+$`, "is a range; give each address separately"},
	{`[.:].*[,;\s]+.*[.:]`, "is a list; give each address separately"},
	{`/`, "is in CIDR form; write one address, without a prefix length"},
	{`%`, hasZone},
	{`^([\d.]+|\[.*\]):\d+$`, "has a port; write only the address, without a port or brackets"},
	{`^\[.*\]$`, "has brackets; write the address without them"},
	{`^(\d+\.)*0\d+(\.\d+)*$`, "has a number with a leading zero, which some programs read as octal; remove the zero"},
	{`^([\w-]+\.)*[a-zA-Z][\w-]*\.?(:\d+)?$`, "is a host name; write the IP address that it stands for"},
}

// ParseAddress reads an address in any spelling, and refuses one that no node could serve.
// The error completes a sentence that starts with the text.
func ParseAddress(text string) (netip.Addr, error) {
	text = strings.TrimSpace(text)
	ip, err := netip.ParseAddr(text)
	if err != nil {
		for _, mistake := range mistakes {
			if regexp.MustCompile(mistake.pattern).MatchString(text) {
				return ip, errors.New(mistake.message)
			}
		}
		return ip, errors.New("is not an IPv4 or IPv6 address; write one such as 198.51.100.10 or 2001:db8::10")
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
		return hasZone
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

// IsEdgeOf reports whether the address is the network or broadcast address of the subnet.
func IsEdgeOf(subnet netip.Prefix, ip netip.Addr) bool {
	hasEdges := ip.Is4() && subnet.Bits() <= 30
	return hasEdges && subnet.Contains(ip) && (!subnet.Contains(ip.Prev()) || !subnet.Contains(ip.Next()))
}

// NodeAddresses returns the name of the Node that has each address.
func NodeAddresses(nodes []*corev1.Node) map[netip.Addr]string {
	byAddress := map[netip.Addr]string{}
	for _, node := range nodes {
		for _, address := range node.Status.Addresses {
			if address.Type == corev1.NodeInternalIP || address.Type == corev1.NodeExternalIP {
				ip, _ := ParseAddress(address.Address) // What is no address is never looked up.
				byAddress[ip] = node.Name
			}
		}
	}
	return byAddress
}
