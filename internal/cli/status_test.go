package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fakeCluster serves a worker named w1, a running operator and a PlaneGuard with no guards.
type fakeCluster struct {
	// intercept answers a request before the API server does, and returns whether it did.
	intercept func(http.ResponseWriter, *http.Request) bool
	// withoutCRDs leaves planeguard's API out.
	withoutCRDs bool
	// plugin is a shell script to use as the credential plugin.
	plugin string
}

func (f fakeCluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if f.intercept != nil && f.intercept(w, r) {
		return
	}
	const node = `{"metadata": {"name": "w1"}}`
	const ourGroup = `{"name": "planeguard.dev", "versions": [{"groupVersion": "planeguard.dev/v1alpha1"}]}`
	w.Header().Set("Content-Type", "application/json")
	name := path.Base(r.URL.Path)
	body := "{}"
	switch {
	case f.withoutCRDs && strings.Contains(r.URL.Path, "planeguard.dev"):
		http.NotFound(w, r)
		return
	case name == "apis" && f.withoutCRDs:
		body = `{"groups": [{"name": "apps", "versions": [{"groupVersion": "apps/v1"}]}]}`
	case name == "apis":
		body = `{"groups": [` + ourGroup + `]}`
	case name == "v1alpha1":
		body = `{"resources": [{"name": "planeguards"}, {"name": "virtualippools"}, {"name": "guestclusters"}]}`
	case name == "nodes":
		body = `{"items": [` + node + `]}`
	case name == "w1":
		body = node
	case strings.HasSuffix(r.URL.Path, "/planeguard-system/leases/planeguard-lock"):
		body = fmt.Sprintf(`{"spec": {"holderIdentity": "a", "acquireTime": %q, "renewTime": %q}}`,
			"2020-01-01T00:00:00.000000Z", time.Now().Format(metav1.RFC3339Micro))
	case name == "typo" || name == "planeguard-lock":
		w.WriteHeader(http.StatusNotFound)
		body = fmt.Sprintf(`{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound",
			"code": 404, "message": "nodes \"%s\" not found", "details": {"name": %[1]q}}`, name)
	}
	_, _ = io.WriteString(w, body)
}

// start returns the path of a kubeconfig.
func (f fakeCluster) start(t *testing.T) string {
	server := httptest.NewTLSServer(f)
	t.Cleanup(server.Close)
	dir := t.TempDir()
	user := "{token: secret}"
	if f.plugin != "" {
		// The script gets the folder as $0, and so can tell when the test has ended.
		user = fmt.Sprintf(`{exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never,
    command: sh, args: [-c, %q, %q]}}`, f.plugin, dir)
	}
	kubeconfig := filepath.Join(dir, "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, insecure-skip-tls-verify: true}}]
users: [{name: test, user: %s}]
`, server.URL, user), 0o600))
	return kubeconfig
}

// proxyWithout answers every path that contains the text with a 404 of its own.
func proxyWithout(text string) fakeCluster {
	return fakeCluster{intercept: func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, text) {
			return false
		}
		http.NotFound(w, r)
		return true
	}}
}

func TestStatusNamesTheRealCause(t *testing.T) {
	const askW1 = "--can-drain=w1"
	refuse := func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}
	for name, test := range map[string]struct {
		cluster fakeCluster
		args    []string
		code    int
		want    string
	}{
		"a worker can be drained":    {args: []string{askW1}, want: "^yes"},
		"a name as kubectl takes it": {args: []string{"--can-drain= Nodes/W1\r\n"}, want: "^yes"},
		"empty connection flags mean the default": {
			args: []string{askW1, "--kubeconfig=", "--context=", "--namespace=", "--output="}, want: "^yes",
		},
		"an empty node":  {args: []string{"--can-drain=", "-w"}, code: 2, want: "^unknown: --can-drain needs"},
		"a blank node":   {args: []string{"--can-drain= ", "-w"}, code: 2, want: "^unknown: --can-drain needs"},
		"only a comma":   {args: []string{"--can-drain=,", "-w"}, code: 2, want: "^unknown: --can-drain needs"},
		"two nodes":      {args: []string{"--can-drain=m1", askW1}, code: 2, want: "^unknown: --can-drain needs"},
		"a bare node":    {args: []string{"w1"}, code: 1, want: "use --can-drain NODE"},
		"a missing node": {args: []string{"--can-drain=typo", "-w"}, code: 2, want: `^unknown: nodes "typo" not found`},
		"no kubeconfig":  {args: []string{"--kubeconfig", os.DevNull}, code: 1, want: "set KUBECONFIG"},
		"the wrong namespace": {
			args: []string{askW1, "-n=other"}, code: 2, want: "^unknown: .*no Lease other/planeguard-lock.*--namespace",
		},
		"planeguard is not installed": {
			cluster: fakeCluster{withoutCRDs: true}, want: "^Out of date: there is no PlaneGuard[^\n]*\n$",
		},
		"a proxy hides everything": {proxyWithout("/"), nil, 1, "proxy"},
		"a proxy hides the Node":   {proxyWithout("/nodes"), []string{askW1}, 2, "^unknown: .*proxy"},
		"a proxy hides the Lease":  {proxyWithout("/leases"), []string{askW1}, 2, "^unknown: .*Lease.*proxy"},
		"a proxy hides our API":    {proxyWithout("planeguard.dev"), []string{askW1}, 2, "^unknown: .*PlaneGuard.*proxy"},
		"a proxy hides the pods":   {proxyWithout("/pods"), []string{askW1}, 2, "^unknown: .*pods.*proxy"},
		"a proxy hides the pools":  {proxyWithout("/virtualippools"), nil, 0, "Warning: .*virtualippools.*proxy"},
		"a proxy hides the guests": {proxyWithout("/guestclusters"), nil, 0, "Warning: .*guestclusters.*proxy"},
		"a proxy hides the events": {proxyWithout("/events"), nil, 0, "Warning: .*events.*proxy"},
		"the credentials are refused": {
			fakeCluster{intercept: refuse}, []string{askW1, "-w"}, 2, "^unknown: .*credentials, so renew them",
		},
		"the credential plugin fails": {
			fakeCluster{plugin: "echo please log in >&2; exit 1"}, []string{askW1}, 2, "(?s)^unknown: .*please log in",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := runCommand(t, test.cluster.start(t), append([]string{"status"}, test.args...)...)
			require.Regexp(t, test.want, got.stdout+got.stderr)
			require.Equal(t, test.code, got.code)
		})
	}
}

func TestAWatchOutlastsAProxysNotFound(t *testing.T) {
	var once sync.Once
	cluster := fakeCluster{intercept: func(w http.ResponseWriter, r *http.Request) (answered bool) {
		once.Do(func() {
			http.NotFound(w, r)
			answered = true
		})
		return answered
	}}
	got := runCommand(t, cluster.start(t), "status", "--can-drain=w1", "--watch")
	require.Regexp(t, "^unknown: .*\nyes: ", got.stdout)
	require.Zero(t, got.code)
}

func TestCanDrainListsOnlyThePodsOfItsNode(t *testing.T) {
	selectors := make(chan string, 10)
	cluster := fakeCluster{intercept: func(_ http.ResponseWriter, r *http.Request) bool {
		if path.Base(r.URL.Path) == "pods" {
			selectors <- r.URL.Query().Get("fieldSelector")
		}
		return false
	}}
	require.Zero(t, runCommand(t, cluster.start(t), "status", "--can-drain=w1").code)
	require.Len(t, selectors, 1)
	require.Equal(t, "spec.nodeName=w1", <-selectors)
}

// sleepUntilTestEnds is a shell command for a credential plugin.
const sleepUntilTestEnds = `while [ -d "$0" ]; do sleep 0.2; done`

func TestAStuckCredentialPluginHangsNoScript(t *testing.T) {
	for _, flags := range []string{"", "--watch", "--can-drain=w1", "--can-drain=w1 --watch"} {
		t.Run("status "+flags, func(t *testing.T) {
			t.Parallel()
			kubeconfig := fakeCluster{plugin: sleepUntilTestEnds}.start(t)
			got := runCommand(t, kubeconfig, strings.Fields("status --request-timeout=1s "+flags)...)
			require.Contains(t, got.stdout+got.stderr, `credential plugin "sh" did not finish`)
			require.Equal(t, 2, got.code)
		})
	}
	t.Run("completion", func(t *testing.T) {
		t.Parallel()
		got := runCommand(t, fakeCluster{plugin: sleepUntilTestEnds}.start(t), "__complete", "status", "--can-drain", "")
		require.Equal(t, ":4\n", got.stdout, "no names, and no files")
	})
}

func TestAWorkingCredentialPluginIsUsedAndNotBlamed(t *testing.T) {
	const plugin = `echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
		"status": {"token": "fresh"}}'`
	cluster := fakeCluster{plugin: plugin, intercept: func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") == "Bearer fresh" && path.Base(r.URL.Path) != "silent" {
			return false
		}
		<-r.Context().Done()
		panic(http.ErrAbortHandler) // Returning would send a 200, which the client might still read.
	}}
	kubeconfig := cluster.start(t)
	require.Zero(t, runCommand(t, kubeconfig, "status", "--can-drain=w1").code)
	got := runCommand(t, kubeconfig, "status", "--can-drain=silent", "--request-timeout=2s")
	require.Regexp(t, "^unknown: .*the API server did not answer", got.stdout)
}
