package protocol

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
)

// ParseRange reads an address, a CIDR, or the first and last address with a dash between them.
// The error completes a sentence that starts with the text.
func ParseRange(text string) (netipx.IPRange, error) {
	text = strings.TrimSpace(text)
	if cidr, err := netip.ParsePrefix(text); err == nil {
		if cidr != cidr.Masked() {
			return netipx.IPRange{}, fmt.Errorf("could mean one address or its whole subnet; write %s or %s",
				cidr.Addr(), cidr.Masked())
		}
		return usableRange(netipx.RangeOfPrefix(cidr))
	}
	firstText, lastText, hasDash := strings.Cut(text, "-")
	first, err := ParseAddress(firstText)
	if hasDash && err == nil {
		last, err := ParseAddress(lastText)
		if err != nil {
			return netipx.IPRange{}, errors.New("is not a whole range; write both ends in full, as in " +
				"198.51.100.200-198.51.100.203")
		}
		return usableRange(netipx.IPRangeFrom(first, last))
	}
	if strings.Count(text, "/") == 1 {
		return netipx.IPRange{}, errors.New("is not a CIDR, such as 198.51.100.200/30")
	}
	ip, err := ParseAddress(text)
	return netipx.IPRangeFrom(ip, ip), err
}

// specialBlocks are those that a range can span while both of its ends are usable.
var specialBlocks = []string{"127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "::ffff:0:0/96", "fe80::/10"}

func usableRange(r netipx.IPRange) (netipx.IPRange, error) {
	switch {
	case r.From().Is4() != r.To().Is4():
		return netipx.IPRange{}, errors.New("has one end in each IP family; give each family a range of its own")
	case !r.IsValid():
		return netipx.IPRange{}, fmt.Errorf("ends before it begins; write %s-%s", r.To(), r.From())
	case unusable(r.From()) != "" || unusable(r.To()) != "", slices.ContainsFunc(specialBlocks, func(b string) bool {
		return r.Overlaps(netipx.RangeOfPrefix(netip.MustParsePrefix(b)))
	}):
		return netipx.IPRange{}, errors.New("includes loopback, multicast, link-local or unspecified addresses")
	}
	return r, nil
}

// ParseSet reads what FormatSet wrote, and skips anything else.
func ParseSet(texts []string) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, text := range texts {
		if ip, err := netip.ParseAddr(text); err == nil {
			builder.Add(ip)
		} else if r, err := ParseRange(text); err == nil {
			builder.AddRange(r)
		}
	}
	return Build(&builder)
}

// FormatSet returns the set's ranges in order. A range of one is written as that address.
func FormatSet(set *netipx.IPSet) (texts []string) {
	for _, r := range set.Ranges() {
		if r.From() == r.To() {
			texts = append(texts, r.From().String())
		} else {
			texts = append(texts, r.String())
		}
	}
	return texts
}

// SetOf returns the set of these addresses.
func SetOf(addresses ...netip.Addr) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, ip := range addresses {
		builder.Add(ip)
	}
	return Build(&builder)
}

// SetOfPrefixes returns the set of all the addresses in the CIDRs.
func SetOfPrefixes(cidrs []netip.Prefix) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, cidr := range cidrs {
		builder.AddPrefix(cidr)
	}
	return Build(&builder)
}

// Build returns the builder's set, which lacks any input that was not valid.
func Build(builder *netipx.IPSetBuilder) *netipx.IPSet {
	set, _ := builder.IPSet()
	return set
}

// AddressesIn yields the first addresses of the ranges, up to the limit. An IPv6 range may have too many to visit.
func AddressesIn(limit int, ranges ...netipx.IPRange) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		left := limit
		for _, r := range ranges {
			for ip := r.From(); r.Contains(ip); ip, left = ip.Next(), left-1 {
				if left == 0 || !yield(ip) {
					return
				}
			}
		}
	}
}
