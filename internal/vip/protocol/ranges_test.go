package protocol

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRangesAsPeopleWriteThem(t *testing.T) {
	for want, texts := range map[string][]string{
		"198.51.100.200-198.51.100.203": {"198.51.100.200-198.51.100.203", " 198.51.100.200 - 198.51.100.203\r\n", "198.51.100.200/30"},
		"198.51.100.100-198.51.100.100": {"198.51.100.100", "198.51.100.100/32", "198.51.100.100-198.51.100.100", "::ffff:198.51.100.100"},
		"2001:db8::100-2001:db8::1ff":   {"2001:DB8::100/120", "2001:db8::100-2001:0db8::1FF"},
	} {
		for _, text := range texts {
			r, err := ParseRange(text)
			assert.NoError(t, err, text)
			assert.Equal(t, want, r.String())
		}
	}
	for cause, texts := range map[string][]string{
		"write 198.51.100.100 or 198.51.100.0/24":  {"198.51.100.100/24"},
		"write 198.51.100.200-198.51.100.203":      {"198.51.100.203-198.51.100.200"},
		"write both ends in full":                  {"198.51.100.200-203", "198.51.100.200-", "2001:db8::1-f"},
		"one end in each IP family":                {"198.51.100.1-2001:db8::1"},
		"includes loopback, multicast, link-local": {"0.0.0.0/0", "127.0.0.0/8", "126.0.0.1-128.0.0.1", "::/0", "fe80::/64"},
		"is not a CIDR":                            {"198.51.100.0/33", "198.51.100.0/255.255.255.0"},
		"is a host name":                           {"my-vip"},
		"is a list":                                {"198.51.100.1/32, 198.51.100.2/32"},
		"is a URL":                                 {"https://198.51.100.1"},
	} {
		for _, text := range texts {
			_, err := ParseRange(text)
			assert.ErrorContains(t, err, cause, text)
		}
	}
}

func TestAHugeSetIsVisitedOnlyUpToTheLimit(t *testing.T) {
	texts := []string{"198.51.100.1", "198.51.100.3-198.51.100.4", "2001:db8::-2001:db8::ffff:ffff:ffff:ffff"}
	set := ParseSet(append([]string{"nonsense"}, texts...))
	assert.Equal(t, texts, FormatSet(set))
	assert.Len(t, slices.Collect(AddressesIn(5, set.Ranges()...)), 5)
	report, err := DecodeReport(`{"services": ["2001:db8::/64"]}`)
	assert.NoError(t, err)
	assert.Len(t, report.Held, MaxServiceAddresses)
}

func TestDecodeServicesRefuses(t *testing.T) {
	for want, text := range map[string]string{
		"addresses[0].ip":    `{"addresses": [{"ip": "127.0.0.1"}]}`,
		"addresses[0].nodes": `{"nodes": [{"name": "a"}], "addresses": [{"ip": "192.0.2.1", "nodes": [1]}]}`,
		"services.json:":     `{`,
	} {
		_, err := DecodeServices(text)
		assert.ErrorContains(t, err, want)
	}
}
