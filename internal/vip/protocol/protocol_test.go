package protocol

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// Static pods keep this text for as long as their cluster lives.
const version1 = `{"version":1,"interface":"eth0","transport":"Unicast","advertIntervalMilliseconds":100,` +
	`"healthcheck":{"httpGet":{"host":"NodeIP","port":6443,"scheme":"HTTPS","path":"/readyz"},"periodMilliseconds":100,"timeoutMilliseconds":2000,"failureThreshold":2,"successThreshold":10},` +
	`"peers":["198.51.100.11","198.51.100.12"],"addresses":[{"ip":"198.51.100.100","routerID":100}]}`

func TestVersion1OpensWhole(t *testing.T) {
	for _, text := range []string{version1, "\ufeff" + version1, "\r\n" + strings.ReplaceAll(version1, `,"`, ",\r\n \"") + "\r\n\r\n"} {
		config, err := Decode(text)
		require.NoError(t, err)
		require.Equal(t, version1, config.Encode())
	}
}

func TestDecodeRefuses(t *testing.T) {
	for want, text := range map[string]string{
		"version: Unsupported value: 2":    `{version: 2}`,
		"version: Unsupported value: 0":    ``,
		"larger than":                      strings.Repeat(" ", MaxBytes+1),
		"addresses[1].routerID: Duplicate": `{version: 1, addresses: [{ip: 192.0.2.1, routerID: 1}, {ip: 192.0.2.2, routerID: 1}]}`,
		"addresses[1].ip: Duplicate":       `{version: 1, addresses: [{ip: 192.0.2.1, routerID: 1}, {ip: 192.0.2.1, routerID: 2}]}`,
		"addresses[0].routerID: Invalid":   `{version: 1, addresses: [{ip: 192.0.2.1, routerID: 256}]}`,
		"addresses[0].ip: Invalid":         `{version: 1, addresses: [{routerID: 1}]}`,
		"peers[0]: Invalid":                `{version: 1, peers: ["2001:db8::1%a b"]}`,
		"healthcheck.httpGet.path":         `{version: 1, healthcheck: {httpGet: {port: 1, path: "/a b"}}}`,
	} {
		_, err := Decode(text)
		require.ErrorContains(t, err, want)
	}
}

func TestAForgedReportIsBounded(t *testing.T) {
	held := func(count int) string { return `{"held": ["192.0.2.1"` + strings.Repeat(`,"192.0.2.1"`, count) + `]}` }
	report, err := DecodeReport(held(100))
	require.NoError(t, err)
	require.Len(t, report.Held, 1)
	_, err = DecodeReport(held(90_000))
	require.ErrorContains(t, err, "larger than")
}

func requireRanked(t *testing.T, priorities []int) {
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(priorities))), len(priorities), "two nodes would race")
	require.Less(t, slices.Max(priorities), 255, "that is the address's owner, which ignores health")
	require.Less(t, slices.Max(priorities)-HealthPenalty, slices.Min(priorities), "an unhealthy node would beat a healthy one")
	require.Positive(t, slices.Min(priorities)-HealthPenalty)
}

func TestEveryNodeHasItsOwnPriority(t *testing.T) {
	config := Config{Nodes: []Node{{Name: "joining", Role: v1alpha1.RoleJoining}, {Name: "n0", Role: v1alpha1.RoleLastResort}}}
	for i := 1; i < MaxNodes; i++ {
		config.Nodes = append(config.Nodes, Node{Name: fmt.Sprint("n", i), Role: v1alpha1.RoleActive})
	}
	address := Address{IP: netip.MustParseAddr("192.0.2.1"), Preferred: "n5", Standby: "n9"}
	var priorities []int
	for _, node := range config.Nodes[1:] {
		priorities = append(priorities, config.Priority(address, node.Name, netip.Addr{}))
	}
	requireRanked(t, priorities)
	require.Equal(t, []int{254, 250, slices.Min(priorities)}, []int{priorities[5], priorities[9], priorities[0]})
	require.Zero(t, config.Priority(address, "joining", netip.Addr{}))
	require.Zero(t, config.Priority(address, "stranger", netip.Addr{}))
}

func TestStaticPodsOnConsecutiveAddressesHaveTheirOwnPriorities(t *testing.T) {
	var priorities []int
	for host := range byte(61) {
		priorities = append(priorities, Config{}.Priority(Address{RouterID: 100}, "", netip.AddrFrom4([4]byte{192, 0, 2, 190 + host})))
	}
	requireRanked(t, priorities)
}
