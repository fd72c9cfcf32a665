package manifests

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

func staticOptions() StaticVIPOptions {
	return StaticVIPOptions{Name: "vip", Image: "example.com/planeguard:1", Addresses: []string{" 2001:DB8::100", "198.51.100.100"}, Healthcheck: "HTTP://LocalHost:80/a?b=c"}
}

func TestStaticPodCarriesItsConfig(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, WriteStaticVIP(&out, staticOptions()))
	var pod corev1.Pod
	require.NoError(t, yaml.UnmarshalStrict(out.Bytes(), &pod))
	require.Empty(t, pod.Spec.ServiceAccountName, "the kubelet refuses a static pod that names an API object")
	text := pod.Annotations[protocol.StaticAnnotation]
	require.Contains(t, text, `"addresses":[{"ip":"2001:db8::100","routerID":255},{"ip":"198.51.100.100","routerID":100}]`)
	require.Contains(t, text, `"httpGet":{"host":"Loopback","port":80,"scheme":"HTTP","path":"/a?b=c"}`)
}

func TestStaticPodNamesTheBadFlag(t *testing.T) {
	for want, edit := range map[string]func(*StaticVIPOptions){
		"--address is missing":                        func(o *StaticVIPOptions) { o.Addresses = nil },
		`--address "2001:db8:0::100": is given twice`: func(o *StaticVIPOptions) { o.Addresses[1] = "2001:db8:0::100" },
		`--address "127.0.0.1": must not be`:          func(o *StaticVIPOptions) { o.Addresses[1] = "127.0.0.1" },
		"would both get router ID 255":                func(o *StaticVIPOptions) { o.Addresses[1] = "2001:db8::200" },
		"--virtual-router-id needs one":               func(o *StaticVIPOptions) { o.RouterIDs = []string{"1"} },
		`--virtual-router-id "256": must be`:          func(o *StaticVIPOptions) { o.RouterIDs = []string{"1", "256"} },
		"--interface: Invalid":                        func(o *StaticVIPOptions) { o.Interface = "eth0\n}" },
		"--advert-interval 1m0s: must be":             func(o *StaticVIPOptions) { o.AdvertInterval = time.Minute },
		"each node checks itself":                     func(o *StaticVIPOptions) { o.Healthcheck = "https://example.com:443/" },
		"needs a port":                                func(o *StaticVIPOptions) { o.Healthcheck = "https:///readyz" },
		"addresses in the IP family of 2001:db8::100": func(o *StaticVIPOptions) { o.Peers = []string{"198.51.100.11"} },
		"is a node's own address":                     func(o *StaticVIPOptions) { o.Peers = o.Addresses },
		"--name":                                      func(o *StaticVIPOptions) { o.Name = "A" },
	} {
		var out bytes.Buffer
		options := staticOptions()
		edit(&options)
		require.ErrorContains(t, WriteStaticVIP(&out, options), want)
		require.Empty(t, out.String())
	}
}
