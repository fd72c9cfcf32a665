package protocol

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABadAddressIsBlamedOnItsRealCause(t *testing.T) {
	for cause, texts := range map[string][]string{
		"is empty":        {"", " \r\n"},
		"is a range":      {"198.51.100.10-198.51.100.20", "198.51.100.10 - 20", "2001:db8::1-2001:DB8::F"},
		"is a list":       {"198.51.100.1,198.51.100.2", "198.51.100.1 198.51.100.2", "2001:db8::1\r\n2001:db8::2", "198.51.100.1/32; 198.51.100.2/32"},
		"is a host name":  {"api.example.com", "localhost", "my-vip", "1st.Example.com.", "api.example.com:6443"},
		"is a URL":        {"https://198.51.100.10:6443"},
		"has a port":      {"198.51.100.10:6443", "[2001:db8::1]:6443"},
		"has brackets":    {"[2001:db8::1]"},
		"prefix length":   {"198.51.100.10/24", "2001:db8::1/128", "198.51.100.10/255.255.255.0"},
		"have a zone":     {"2001:db8::1%eth0", "fe80::1%br-0", "198.51.100.10%eth0"},
		"leading zero":    {"198.051.100.10", "010.0.0.1", "198.51.100.00"},
		"is not an IPv4":  {"198.51.100", "198.51.100.256", "10.0.0.0.1", "2001:db8:::1", "2001:db8::g", "$VIP"},
		"be a loopback":   {"127.0.0.1", "::1"},
		"be a link-local": {"169.254.0.1", "255.255.255.255"},
	} {
		for _, text := range texts {
			_, err := ParseAddress(text)
			assert.ErrorContains(t, err, cause, "%q", text)
			if cause != "leading zero" && err != nil {
				assert.NotContains(t, err.Error(), "leading zero", "%q", text)
			}
		}
	}
}
