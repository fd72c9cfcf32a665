package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/guestapi"
)

// Not parallel, since it counts the process's goroutines.
func TestRotationMovesTrafficLeaksNothingAndKeepsTheBudget(t *testing.T) {
	m := startManager(t)
	first, second := m.serve(), m.serve()
	m.addLive("live")
	m.addDead("dead1", "dead2")
	g := m.cluster("blue")
	g.SetKubeconfig(first.Kubeconfig("old"))
	g.Set(g.SecretRef(), "nodeCleanup: {confirmFor: 1s, minimumNodeAge: 1s, maxDeletions: 1}")
	g.AwaitCondition(v1alpha1.GuestNodeCleanupBlocked, yes, "BudgetSpent")
	cluster.Eventually(t, func() error { return cluster.Expect(len(m.nodes()) == 2, "the Nodes are %v", m.nodes()) })

	g.SetKubeconfig(second.Kubeconfig("token0"))
	awaitWatches(t, second, "token0", 1)
	awaitWatches(t, first, "old", 0)
	requests, goroutines := first.Traffic("old").All, runtime.NumGoroutine()
	for i := 1; i <= 50; i++ {
		token := fmt.Sprint("token", i)
		g.SetKubeconfig(second.Kubeconfig(token))
		awaitWatches(t, second, token, 1)
	}
	cluster.Eventually(t, func() error {
		return cluster.Expect(runtime.NumGoroutine() < goroutines+15, "%d goroutines, after %d", runtime.NumGoroutine(), goroutines)
	})
	require.Equal(t, requests, first.Traffic("old").All)
	cluster.Consistently(t, 3*time.Second, func() error { return cluster.Expect(len(m.nodes()) == 2, "the budget was reset") })
	g.AwaitCondition(v1alpha1.GuestNodeCleanupBlocked, yes, "BudgetSpent")

	// A new watch would get this answer, and the open one does not.
	second.Fault.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("watch") == "true" {
			t.Error("cleanup has restarted")
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintln(w, `{"kind": "NodeList", "apiVersion": "v1"}`)
	})))
	m.host("label secret/blue guest/blue colour=blue")
	time.Sleep(5 * pollPeriod)
	second.Fault.Store(nil)

	g.SetKubeconfig("{")
	g.AwaitCondition(v1alpha1.GuestKubeconfigValid, no, "InvalidKubeconfig", "still in use")
	awaitWatches(t, second, "token50", 1)
	m.host("delete secret blue")
	g.AwaitCondition(v1alpha1.GuestReachable, no, "NoKubeconfig")
	awaitWatches(t, second, "token50", 0)
}

func TestAKubeconfigRunsNothingAndReadsNothing(t *testing.T) {
	t.Parallel()
	m := startManager(t)
	server, dir := m.serve(), t.TempDir()
	marker, tokenFile := filepath.Join(dir, "marker"), filepath.Join(dir, "token")
	require.NoError(t, os.WriteFile(tokenFile, []byte("from-file"), 0o600))
	g := m.cluster("blue")
	g.Set(g.SecretRef())
	g.AwaitCondition(v1alpha1.GuestKubeconfigValid, no, "SecretNotFound")
	for field, value := range map[string]string{
		"exec":               "{apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: touch, args: [" + marker + "]}",
		"auth-provider":      "{name: oidc}",
		"tokenFile":          tokenFile,
		"client-certificate": tokenFile,
		"client-key":         tokenFile,
	} {
		g.SetKubeconfig(strings.Replace(server.Kubeconfig("inline"), "token: inline", "token: inline\n    "+field+": "+value, 1))
		g.AwaitCondition(v1alpha1.GuestKubeconfigValid, no, "users[guest].user."+field)
	}
	require.NoFileExists(t, marker)
	require.Zero(t, server.Traffic("inline").All+server.Traffic("from-file").All+server.Traffic("").All)
	g.SetKubeconfig(server.Kubeconfig("inline"))
	g.AwaitCondition(v1alpha1.GuestReachable, yes)
}

func TestAGuestThatHangsDelaysNoOther(t *testing.T) {
	t.Parallel()
	m := startManager(t)
	hanging := m.serve()
	hanging.Fault.Store(&guestapi.Hang)
	// More of them than the controller has workers.
	var stuck []cluster.Guest
	var manifests []string
	for i := range 20 {
		g := m.cluster(fmt.Sprint("stuck", i))
		g.SetKubeconfig(hanging.Kubeconfig("any"))
		stuck, manifests = append(stuck, g), append(manifests, g.Manifest(g.SecretRef()))
	}
	m.must(plane.Apply(t.Context(), strings.Join(manifests, "---\n")))
	m.addLive("live")
	m.addDead("dead")
	m.addNode("foreign", corev1.ConditionUnknown, func(node *corev1.Node) { node.Spec.ProviderID = "hostpod://default/none" })
	good := m.cluster("good")
	good.SetKubeconfig(m.serve().Kubeconfig("any"))
	good.Set(good.SecretRef(), quickCleanup)
	m.awaitNodes("foreign live")
	good.Await(func(status v1alpha1.GuestClusterStatus) error {
		return cluster.Expect(len(status.Nodes) == 1 && status.Nodes[0].Reason == "NotThisProviders", "%+v", status.Nodes)
	})

	stuck[0].AwaitCondition(v1alpha1.GuestReachable, no, "NoAnswer")
	m.host("delete guestclusters --all --wait=false")
	for _, g := range stuck {
		g.AwaitGone()
	}
}

func TestAGuestsWordsStayOutOfStatus(t *testing.T) {
	t.Parallel()
	m := startManager(t)
	server, elsewhere := m.serve(), m.serve()
	g := m.cluster("blue")
	g.SetKubeconfig(server.Kubeconfig("swordfish"))
	g.Set(g.SecretRef())
	_, address, _ := strings.Cut(elsewhere.Kubeconfig("any"), "server: ")
	for code, want := range map[int]string{401: "Unauthorized", 403: "Forbidden", 500: "HTTP 500", 307: "HTTP 307", 200: "not a list of Nodes"} {
		server.Fault.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Location", strings.Fields(address)[0]+r.URL.Path)
			w.WriteHeader(code)
			if code == http.StatusOK {
				fmt.Fprintln(w, `{"kind": "swordfish"`)
			} else {
				fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "message": "swordfish"}`, code)
			}
		})))
		g.AwaitCondition(v1alpha1.GuestReachable, no, want)
		require.NotContains(t, m.host("get guest blue -o yaml"), "swordfish")
	}
	require.Zero(t, elsewhere.Traffic("swordfish").All+elsewhere.Traffic("").All, "a redirect was followed")
	server.Fault.Store(nil)
	g.AwaitCondition(v1alpha1.GuestReachable, yes)
}

func TestPauseDryRunAndIdleness(t *testing.T) {
	t.Parallel()
	m := startManager(t)
	server := m.serve()
	m.addLive("live")
	g := m.cluster("blue")
	g.SetKubeconfig(server.Kubeconfig("any"))
	g.Set(g.SecretRef(), quickCleanup)
	g.AwaitCondition(v1alpha1.GuestNodeCleanupBlocked, no)
	g.AwaitPhase(v1alpha1.PhaseProvisioned, "no infrastructureRef")
	writes := m.written()
	m.start()
	awaitWatches(t, server, "any", 1)
	time.Sleep(2 * time.Second)
	require.Equal(t, writes, m.written(), "an idle guest or a new leader has caused a write")
	require.Zero(t, server.Traffic("any").Writes)

	g.Set(g.SecretRef(), quickCleanup, "paused: true")
	g.AwaitCondition(v1alpha1.GuestPaused, yes)
	awaitWatches(t, server, "any", 0)
	m.addDead("dead")
	m.requireKept("dead live")

	g.Set(g.SecretRef(), "nodeCleanup: {confirmFor: 1s, minimumNodeAge: 1s, dryRun: true}")
	status := g.AwaitCondition(v1alpha1.GuestNodeCleanupBlocked, yes, "DryRun", m.full("dead"))
	require.True(t, status.Nodes[0].HeldBack)
	m.requireKept("dead live")
	g.Set(g.SecretRef(), quickCleanup)
	m.awaitNodes("live")
	g.AwaitCondition(v1alpha1.GuestNodeCleanupBlocked, no)
}
