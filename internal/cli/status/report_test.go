package status

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

func TestAStaticPodsAddressIsListedOnceEvenIfNoPoolReportsOnIt(t *testing.T) {
	pod := func(name, address string, isMirror bool) corev1.Pod {
		config := protocol.Config{Addresses: []protocol.Address{{IP: netip.MustParseAddr(address), RouterID: 1}}}
		config.AdvertIntervalMilliseconds = 100
		pod := protocol.StaticPod(name, "image", config)
		if isMirror {
			pod.Annotations[corev1.MirrorPodAnnotationKey] = "hash"
		}
		return *pod
	}
	report := Report{Addresses: []Address{{Address: "192.0.2.1", Pool: "ns/api", Holder: "m1"}}}
	report.addStaticPods([]corev1.Pod{
		pod("api", "192.0.2.1", true), pod("other", "192.0.2.2", true), pod("other", "192.0.2.2", true),
		pod("copy", "192.0.2.3", false),
	})
	require.Len(t, report.Addresses, 2)
	require.Regexp(t, `192.0.2.2 +- +unknown +- +It is not monitored.*staticPod: other\n`, report.Text(false))
}
