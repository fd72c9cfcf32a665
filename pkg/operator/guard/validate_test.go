package guard

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"
)

func TestValidateNamesTheField(t *testing.T) {
	require.Empty(t, testConfig().Validate(nil))
	require.Empty(t, Kubeadm("control-plane", "image").Validate(nil))

	probe := func(c *Config) *Probe { return &c.Operands[0].Probe }
	for _, test := range []struct {
		field string
		spoil func(*Config)
	}{
		{"name", func(c *Config) { c.Name = "Server" }},
		{"name", func(c *Config) { c.Name = strings.Repeat("a", 41) }},
		{"namespace", func(c *Config) { c.Namespace = "" }},
		{"image", func(c *Config) { c.Image = "" }},
		{"image", func(c *Config) { c.Image = "image\r" }},
		{"command[0]", func(c *Config) { c.Command = []string{" "} }},
		{"imagePullSecrets[0]", func(c *Config) { c.ImagePullSecrets = []string{""} }},
		{"labels[planeguard.dev/budget]", func(c *Config) { c.Labels = map[string]string{"planeguard.dev/budget": "x"} }},
		{"nodeSelectors[0]", func(c *Config) { c.NodeSelectors = []labels.Selector{labels.Everything()} }},
		{"nodeSelectors[0]", func(c *Config) { c.NodeSelectors = []labels.Selector{nil} }},
		{"expectedMembers", func(c *Config) { c.ExpectedMembers = -1 }},
		{"unhealthyPodEvictionPolicy", func(c *Config) { c.UnhealthyPodEvictionPolicy = "Never" }},
		{"userNamespace", func(c *Config) { c.HostNetwork, c.UserNamespace = true, true }},
		{"ownedByBudget", func(c *Config) { c.OwnedByBudget, c.OwnedByNode = true, true }},
		{"agent.image", func(c *Config) { c.Agent, probe(c).Host = &Agent{}, NodeIP }},
		{"operands[0].probe.host", func(c *Config) { c.Agent = &Agent{Image: "a"} }},
		{"unhealthyPodEvictionPolicy", func(c *Config) { *c = Kubeadm("a", "image"); c.UnhealthyPodEvictionPolicy = "AlwaysAllow" }},
		{"minReady", func(c *Config) { c.MinReady = -1 }},
		{"operands", func(c *Config) { c.Operands = nil }},
		{"operands", func(c *Config) { c.Operands = make([]Operand, 17) }},
		{"operands", func(c *Config) { c.Operands[0].Optional = true }},
		{"operands[1].name", func(c *Config) { c.Operands = append(c.Operands, c.Operands[0]) }},
		{"operands[0].selector", func(c *Config) { c.Operands[0].Selector = nil }},
		{"operands[0].probe.port", func(c *Config) { probe(c).Port = 0 }},
		{"operands[0].probe.scheme", func(c *Config) { probe(c).Scheme = "ftp" }},
		{"operands[0].probe.host", func(c *Config) { probe(c).Host = "192.0.2.1" }},
		{"operands[0].probe.path", func(c *Config) { probe(c).Path = "/a b" }},
		{"operands[0].probe.path", func(c *Config) { probe(c).Path = "https://elsewhere/readyz" }},
		{"operands[0].probe.periodSeconds", func(c *Config) { probe(c).PeriodSeconds = -1 }},
	} {
		config := testConfig()
		test.spoil(&config)
		errs := config.Validate(nil)
		require.Len(t, errs, 1, test.field)
		require.Equal(t, test.field, errs[0].Field)
	}
}

func TestNewNamesEveryFaultAtOnce(t *testing.T) {
	_, err := New(Config{}, Dependencies{})
	for _, field := range []string{"name", "namespace", "image", "operands", "dependencies.client", "dependencies.nodes", "dependencies.budgets"} {
		require.ErrorContains(t, err, field+": Required")
	}
}

func TestControllerNamesAreDistinct(t *testing.T) {
	require.Equal(t, "ControlPlaneGuard", Config{Name: "control-plane"}.settings().ControllerName())
	names := rapid.StringMatching(`[a1]([-a1]{0,3}[a1])?`)
	rapid.Check(t, func(t *rapid.T) {
		a, b := Config{Name: names.Draw(t, "a")}, Config{Name: names.Draw(t, "b")}
		require.Equal(t, a.Name == b.Name, a.settings().ControllerName() == b.settings().ControllerName())
		require.Empty(t, validation.IsQualifiedName(a.settings().ControllerName()))
	})
}

func TestLongNodeNamesGiveValidDistinctPodNames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		node := strings.Repeat("a", rapid.IntRange(200, 225).Draw(t, "length")) + rapid.StringMatching(`([.-]?a){1,13}`).Draw(t, "tail")
		one, other := testConfig().PodName(node+"1"), testConfig().PodName(node+"2")
		require.Empty(t, validation.IsDNS1123Subdomain(one))
		require.NotEqual(t, one, other)
	})
}

func TestEtcdSettingsAreChecked(t *testing.T) {
	files := HostCertificates{CA: "/pki/ca.pem", Cert: "/pki/$(NODE)/cert.pem", Key: "/pki/member-$(NODE)-key.pem"}
	with := func(change func(*HostCertificates)) Etcd {
		changed := files
		change(&changed)
		return Etcd{HostCertificates: changed}
	}
	for etcd, want := range map[Etcd]string{
		{}: "", {External: true}: "", {HostCertificates: files}: "",
		{Endpoint: "http://localhost:2381/"}:                             "",
		{Endpoint: "https://[$(NODE_IP)]:2379", HostCertificates: files}: "",
		{Endpoint: "https://$(NODE):2379"}:                               "",
		{External: true, Endpoint: "http://127.0.0.1:2381"}:              "external: Forbidden",
		{Care: Care{Defragment: true}}:                                   "hostCertificates: Required",
		{Care: Care{RecoverSpace: true}, External: true}:                 "external: Forbidden",
		{Endpoint: "127.0.0.1:2379"}:                                     "must be a URL with a port",
		{Endpoint: "http://127.0.0.1:2381/metrics"}:                      "no path",
		{Endpoint: "https://a:2379,https://b:2379"}:                      "must be one URL",
		{Endpoint: "https://127.0.0.1:2379\r"}:                           "control characters",
		{Endpoint: "http://127.0.0.1:2379", HostCertificates: files}:     "must begin with https://",
		with(func(f *HostCertificates) { f.Key = "" }):                   "hostCertificates.key: Required",
		with(func(f *HostCertificates) { f.Key = "pki/key.pem" }):        "absolute path",
		with(func(f *HostCertificates) { f.Key = "/pki/../key.pem" }):    "absolute path",
		with(func(f *HostCertificates) { f.Key = "/$(NODE)/key.pem" }):   "",
		with(func(f *HostCertificates) { f.Key = "/a/$(POD_UID)" }):      "no $ but",
		with(func(f *HostCertificates) { f.Key = "/a/${NODE}" }):         "no $ but",
	} {
		errs := etcd.Validate(nil)
		if want == "" {
			require.Empty(t, errs)
		} else {
			require.Len(t, errs, 1, etcd)
			require.ErrorContains(t, errs[0], want)
		}
	}
}
