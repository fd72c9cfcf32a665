package etcd

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/etcd"
)

func TestAFlagComesBeforeEtcdctlsVariable(t *testing.T) {
	t.Setenv("ETCDCTL_ENDPOINTS", "https://127.0.0.2:2379\r") // As from a file that was saved on Windows.
	t.Setenv("ETCDCTL_CACERT", " /variable/ca ")
	t.Setenv("ETCDCTL_CERT", "/variable/cert")
	t.Setenv("ETCDCTL_KEY", "")
	e := endpoint{}
	require.ErrorContains(t, e.complete(), "must be given together")
	e = endpoint{Credentials: etcd.Credentials{CertFile: "/flag/cert", KeyFile: "/flag/key"}}
	require.NoError(t, e.complete())
	require.Equal(t, etcd.Credentials{CAFile: "/variable/ca", CertFile: "/flag/cert", KeyFile: "/flag/key"}, e.Credentials)
	require.Equal(t, []string{"https://127.0.0.2:2379"}, e.urls)
}

func TestEndpointsAreReadAsPeopleTypeThem(t *testing.T) {
	for given, want := range map[string][]string{
		"":                         {etcd.DefaultEndpoint},
		"a:1, HTTP://b:2/,":        {"https://a:1", "http://b:2"},
		"[2001:db8::1]:2379":       {"https://[2001:db8::1]:2379"},
		",":                        nil,
		"a":                        nil,
		"unix:///run/etcd.sock:12": nil,
	} {
		e := endpoint{Credentials: etcd.Credentials{CAFile: "ca"}, given: given}
		if err := e.parseURLs(); want == nil {
			require.ErrorContains(t, err, "--endpoints", given)
		}
		require.Equal(t, want, e.urls, given)
	}
}
