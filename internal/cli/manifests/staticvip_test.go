package manifests

import (
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

func staticOptions() *staticVIP {
	return &staticVIP{Name: "vip", Image: "example.com/planeguard:1", Addresses: []string{" 2001:DB8::100", "198.51.100.100"}, Healthcheck: "HTTP://LocalHost:80/a?b=c"}
}

func TestStaticPodCarriesItsConfig(t *testing.T) {
	out, err := staticOptions().pod(&cobra.Command{})
	require.NoError(t, err)
	var pod corev1.Pod
	require.NoError(t, yaml.UnmarshalStrict(out, &pod))
	require.Empty(t, pod.Spec.ServiceAccountName, "the kubelet refuses a static pod that names an API object")
	require.NotContains(t, string(out), "status.", "a kubelet has no status of its Node before that is initialised")
	text := pod.Annotations[protocol.StaticAnnotation]
	require.Contains(t, text, `"addresses":[{"ip":"2001:db8::100","routerID":255},{"ip":"198.51.100.100","routerID":100}]`)
	require.Contains(t, text, `"httpGet":{"host":"Loopback","port":80,"scheme":"HTTP","path":"/a?b=c"}`)
}

func TestStaticPodNamesTheBadFlag(t *testing.T) {
	for want, edit := range map[string]func(*staticVIP){
		"--address is missing":                        func(o *staticVIP) { o.Addresses = nil },
		`--address "2001:db8:0::100": is given twice`: func(o *staticVIP) { o.Addresses[1] = "2001:db8:0::100" },
		`--address "127.0.0.1": must not be`:          func(o *staticVIP) { o.Addresses[1] = "127.0.0.1" },
		"would both get router ID 255":                func(o *staticVIP) { o.Addresses[1] = "2001:db8::200" },
		"--virtual-router-id needs one":               func(o *staticVIP) { o.RouterIDs = []string{"1"} },
		`--virtual-router-id "256": must be`:          func(o *staticVIP) { o.RouterIDs = []string{"1", "256"} },
		"--interface: Invalid":                        func(o *staticVIP) { o.Interface = "eth0\n}" },
		"--advert-interval 1m0s: must be":             func(o *staticVIP) { o.AdvertInterval = time.Minute },
		"each node checks itself":                     func(o *staticVIP) { o.Healthcheck = "https://example.com:443/" },
		"needs a port":                                func(o *staticVIP) { o.Healthcheck = "https:///readyz" },
		"addresses in the IP family of 2001:db8::100": func(o *staticVIP) { o.Peers = []string{"198.51.100.11"} },
		"is a node's own address":                     func(o *staticVIP) { o.Peers = o.Addresses },
		"--name":                                      func(o *staticVIP) { o.Name = "A" },
	} {
		options := staticOptions()
		edit(options)
		out, err := options.pod(&cobra.Command{})
		require.ErrorContains(t, err, want)
		require.Empty(t, out)
	}
}
