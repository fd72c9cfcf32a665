package cli

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/cli/manifests"
)

// vipManifest runs the command with arguments that are separated by "|", so that they can contain spaces.
func vipManifest(args string) (string, error) {
	var out bytes.Buffer
	command := manifests.NewStaticVIPCommand()
	command.SilenceUsage = true
	command.SetOut(&out)
	command.SetErr(io.Discard)
	command.SetArgs(strings.Split("--image=example.com/planeguard:v1|"+args, "|"))
	err := command.Execute()
	return out.String(), err
}

const oneVIP, oneIPv6VIP = "--address=198.51.100.10|", "--address=2001:db8::10|"

func TestVIPManifestAccepts(t *testing.T) {
	for args, want := range map[string]string{
		oneVIP + "--virtual-router-id=051":                                  `"routerID":51}`,
		"--address=198.51.100.10-198.51.100.12,198.51.100.100/32":           `"routerID":12},{"ip":"198.51.100.100"`,
		oneVIP + "--virtual-router-id=089":                                  `"routerID":89}`,
		oneVIP + oneIPv6VIP + "--virtual-router-id=7, 8\r":                  `"routerID":8}`,
		oneVIP + oneIPv6VIP + "--virtual-router-id=7|--virtual-router-id=8": `"routerID":8}`,
		oneVIP + "--healthcheck=https://127.0.0.1:6443/readyz":              `"host":"Loopback"`,
		oneIPv6VIP + "--healthcheck=tcp://[::1]:6443":                       `"host":"Loopback"`,
		oneVIP + "--unicast-peers=|--interface=":                            `{"version":1,"transport":"Multicast"`,
		`--address="198.51.100.10", 198.51.100.11` + "\r\n":                 `"routerID":11}`,
	} {
		t.Run(args, func(t *testing.T) {
			out, err := vipManifest(args)
			require.NoError(t, err)
			require.Contains(t, out, want)
		})
	}
}

func TestVIPManifestNamesTheRealCause(t *testing.T) {
	for args, want := range map[string]string{
		"--address=198.51.100.10,203.0.113.10":                  "--address: 198.51.100.10 and 203.0.113.10 would both get router ID 10",
		"--address=":                                            "--address is missing or empty",
		`--address=198.51.100.1"0`:                              "is not an IPv4 or IPv6 address",
		oneVIP + `--virtual-router-id=5"1`:                      "must be a decimal number",
		"--address=198.51.100.10,":                              `--address "": is empty`,
		"--address=198.51.100.10-20":                            "is not a whole range",
		"--address=198.51.100.10/24":                            "write 198.51.100.10 or 198.51.100.0/24",
		"--address=2001:db8::/64":                               "more than the limit of 255",
		"--address|198.51.100.10|198.51.100.11":                 `"198.51.100.11" belongs to no flag`,
		oneVIP + "--unicast-peers=198.51.100.1\n198.51.100.2":   "is a list",
		oneVIP + "--virtual-router-id=":                         `--virtual-router-id "": must be a decimal number from 1 to 255`,
		oneVIP + "--virtual-router-id=0x33":                     "must be a decimal number",
		oneVIP + "--virtual-router-id=0b11":                     "must be a decimal number",
		oneVIP + "--virtual-router-id=5_1":                      "must be a decimal number",
		oneVIP + "--virtual-router-id=0":                        "from 1 to 255",
		oneVIP + oneIPv6VIP + "--virtual-router-id=7,07":        `--virtual-router-id "07": is given twice`,
		oneVIP + "--advert-interval=55ms":                       "--advert-interval 55ms: must be from 20ms to 10s, in steps of 10ms",
		oneVIP + "--interface=_eth0":                            "starting with a letter or digit",
		oneVIP + "--healthcheck=https://:0/readyz":              "needs a port",
		oneVIP + "--healthcheck=https://example.com/readyz":     "each node checks itself",
		oneVIP + "--healthcheck=https://127.0.0.2:6443/readyz":  "each node checks itself",
		oneVIP + "--healthcheck=https://:6443/100%":             "invalid URL escape",
		oneVIP + "--healthcheck=https://[::1]:6443/readyz":      "no --address is of the IP family of ::1",
		oneIPv6VIP + "--healthcheck=https://127.0.0.1:6443/":    "no --address is of the IP family of 127.0.0.1",
		"--address=vip|--healthcheck=https://127.0.0.1:6443/ok": "is a host name",
	} {
		t.Run(args, func(t *testing.T) {
			out, err := vipManifest(args)
			require.ErrorContains(t, err, want)
			require.NotContains(t, err.Error(), "\n", "one mistake gives one message")
			require.Empty(t, out)
		})
	}
}
