package guestclient

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	certutil "k8s.io/client-go/util/cert"
)

const good = `apiVersion: v1
kind: Config
current-context: c
contexts:
- name: c
  context: {cluster: k, user: u}
clusters:
- name: k
  cluster:
    server: https://192.0.2.1:6443
users:
- name: u
  user:
    token: swordfish
`

func TestAKubeconfigAsPeopleSaveIt(t *testing.T) {
	for name, text := range map[string]string{
		"clean":           good,
		"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(good, "\n", "\r\n"),
		"empty lines":     strings.ReplaceAll(good, "\n", "  \n\n"),
		"a token's \\n":   strings.Replace(good, "swordfish", "|\n      swordfish", 1),
		"a capital HTTPS": strings.Replace(good, "https", "HTTPS", 1),
	} {
		config, err := Parse([]byte(text))
		require.NoError(t, err, name)
		require.Equal(t, []string{"https://192.0.2.1:6443", "swordfish"}, []string{config.Host, config.BearerToken}, name)
	}
}

func TestAClientCertificateIsEnough(t *testing.T) {
	certificate, key, err := certutil.GenerateSelfSignedCertKey("guest", nil, nil)
	require.NoError(t, err)
	config, err := Parse([]byte(strings.Replace(good, "token: swordfish",
		"client-certificate-data: "+base64.StdEncoding.EncodeToString(certificate)+"\n    client-key-data: "+base64.StdEncoding.EncodeToString(key), 1)))
	require.NoError(t, err)
	require.Equal(t, key, config.KeyData)
}

func TestARefusalNamesTheFieldAndQuotesNoValue(t *testing.T) {
	user := func(more string) string { return good + "    " + more + "\n" }
	server := func(line string) string { return strings.Replace(good, "server: https://192.0.2.1:6443", line, 1) }
	cluster := func(more string) string { return server("server: https://192.0.2.1\n    " + more) }
	for _, test := range []struct{ want, text string }{
		{"users[u].user.exec", user("exec: {command: swordfish}")},
		{"users[u].user.auth-provider", user("auth-provider: {name: swordfish}")},
		{"users[u].user.tokenFile", user("tokenFile: swordfish")},
		{"users[u].user.client-certificate, users[u].user.client-key", user("client-certificate: swordfish\n    client-key: swordfish")},
		{"users[unused].user.exec", good + "- {name: unused, user: {exec: {command: swordfish}}}"},
		{"clusters[k].cluster.certificate-authority", cluster("certificate-authority: swordfish")},
		{"clusters[k].cluster.proxy-url", cluster("proxy-url: socks5://swordfish")},
		{"certificate-authority-data must be", cluster("certificate-authority-data: c3dvcmRmaXNo")},
		{"must be a pair", user("client-key-data: c3dvcmRmaXNo")},
		{"cluster.server must be", server("server: http://swordfish")},
		{"cluster.server must be", server("server: https://me:swordfish@192.0.2.1")},
		{"cluster.server must be", server("Server: https://192.0.2.1")},
		{"needs a token", strings.Replace(good, "token:", "password:", 1)},
		{"token must be on one line", strings.Replace(good, "swordfish", "|\n      swordfish\n      more", 1)},
		{"current-context", strings.Replace(good, "current-context: c", "", 1)},
		{"context.user", strings.Replace(good, "user: u", "user: swordfish", 1)},
		{"context.cluster", strings.Replace(good, "cluster: k", "cluster: swordfish", 1)},
		{"not a kubeconfig", "kind: swordfish"},
		{"not a kubeconfig", base64.StdEncoding.EncodeToString([]byte(good))},
		{"the limit is", good + strings.Repeat("#", maxKubeconfig)},
	} {
		_, err := Parse([]byte(test.text))
		require.ErrorContains(t, err, test.want)
		require.NotContains(t, err.Error(), "swordfish")
	}
}
