package integration

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/process"
)

// kubeconfigWith returns a kubeconfig that has one of the shipped ClusterRoles, and nothing else.
func (in *installation) kubeconfigWith(role string, right ...string) string {
	in.Run("create", "serviceaccount", role, "-n", in.Namespace)
	in.Run("create", "clusterrolebinding", in.Namespace+role, "--clusterrole", role, "--serviceaccount", in.Namespace+":"+role)
	require.NoError(in.t, in.AwaitRight(in.t.Context(), in.Namespace, role, right...))
	kubeconfig, err := plane.KubeconfigFor(in.t.Context(), in.Namespace, role)
	require.NoError(in.t, err)
	return kubeconfig
}

// viewer runs planeguard status.
type viewer struct {
	t          *testing.T
	kubeconfig string
}

func (in *installation) viewer() viewer {
	return viewer{in.t, in.kubeconfigWith("planeguard-status", "list", "nodes")}
}

func (v viewer) command(args ...string) *exec.Cmd {
	return exec.CommandContext(v.t.Context(), planeguard, append([]string{"status", "--kubeconfig", v.kubeconfig}, args...)...)
}

func (v viewer) says(code int, pattern string, args ...string) error {
	command := v.command(args...)
	out, _ := command.CombinedOutput() // The exit code is checked.
	return cluster.Expect(command.ProcessState.ExitCode() == code && regexp.MustCompile(pattern).Match(out),
		"status %v: %s, want %d and %q:\n%s", args, command.ProcessState, code, pattern, out)
}

func (v viewer) await(code int, pattern string, args ...string) {
	v.t.Helper()
	cluster.Eventually(v.t, func() error { return v.says(code, pattern, args...) })
}

func TestStatusSaysWhoCanBeDrained(t *testing.T) {
	in := startInstallation(t)
	v, worker := in.viewer(), addNode(t, in.Namespace+"-worker", nil)
	v.await(0, "^yes: server: every other member is healthy\n$", "--can-drain", in.a)
	v.await(0, "^yes: it is a member of no guard", "--can-drain", worker.Name)
	v.await(2, `^unknown: nodes "typo" not found`, "--can-drain", "typo", "--watch")
	v.await(2, "^unknown: --can-drain needs", "--can-drain", "")

	in.masters[1].operand.SetHealthy(false)
	v.await(1, "^no: server: .*"+in.b, "--can-drain", in.a)
	in.RequireEvictable(false, in.a)
	v.await(0, `(?s)^The operator is running[^\x1b]*`+in.a+` +no .*`+in.b+` +yes .*2 of 3 members healthy, 2 needed\nNODE +GUARDED +SERVER +NOTE\n`+in.a+` +yes +up\n`+in.b+` +yes +down `)
	v.await(0, `"operands": \{\s+"server": "down"`, "-o", "json")
	v.await(1, `^canDrain: "no"\nnode: `+in.a, "-o", "yaml", "--can-drain", in.a)

	start := func(args ...string) *process.Process {
		p, err := process.Start(filepath.Join(t.TempDir(), "out"), v.command(args...))
		require.NoError(t, err)
		t.Cleanup(p.Kill)
		return p
	}
	waiting, watching := start("--can-drain", in.a, "--watch"), start("--watch")
	printed := func(p *process.Process, text string) {
		cluster.Eventually(t, func() error { return cluster.Expect(strings.Contains(p.Log(200), text), "it printed %s", p.Log(200)) })
	}
	printed(waiting, "no: ")
	printed(watching, "2 of 3")
	in.masters[1].operand.SetHealthy(true)
	printed(waiting, "yes: ")
	printed(watching, "3 of 3")
	<-waiting.Exited()
}

func TestStatusNeverSaysYesWithoutTheOperator(t *testing.T) {
	in := startInstallation(t)
	v := in.viewer()
	v.await(0, "^yes", "--can-drain", in.a)
	in.Run("patch", "planeguard", "cluster", "--type=merge", "-p", `{"spec": {"managementState": "Unmanaged"}}`)
	require.NoError(t, v.says(2, "^unknown: managementState is Unmanaged", "--can-drain", in.a))
	in.Run("patch", "planeguard", "cluster", "--type=merge", "-p", `{"spec": {"managementState": "Managed"}}`)
	v.await(0, "^yes", "--can-drain", in.a)

	// At once, while its Lease is still valid and its status still says yes.
	in.operator.Signal(syscall.SIGSTOP)
	time.Sleep(time.Second) // A renewal may be on its way.
	require.NoError(t, v.says(2, "^unknown: the operator is down", "--can-drain", in.a))
	require.NoError(t, v.says(0, `(?s)^Out of date: the operator is down.*`+in.a+` +unknown`))
	require.NoError(t, v.says(2, "^unknown: .*refused", "--can-drain", in.a, "--server", "https://"+unusedAddress(t)))
}

func unusedAddress(t *testing.T) string {
	addresses, err := process.FreeAddresses(1)
	require.NoError(t, err)
	return addresses[0]
}

func TestStatusIsAKubectlPlugin(t *testing.T) {
	in, dir := newInstallation(t), t.TempDir()
	require.NoError(t, errors.Join(os.Symlink(planeguard, dir+"/kubectl-planeguard"), os.Symlink(planeguard, dir+"/kubectl_complete-planeguard")))
	t.Setenv("PATH", dir)
	t.Setenv("KUBECONFIG", in.viewer().kubeconfig)
	for command, want := range map[string]string{
		"planeguard status":                          "there is no PlaneGuard",
		"planeguard status --help":                   "kubectl planeguard status [flags]",
		"__complete planeguard status --can-drain t": in.b + "\n",
	} {
		out, err := exec.CommandContext(t.Context(), in.KubectlPath(), strings.Fields(command)...).CombinedOutput()
		require.NoError(t, err, string(out))
		require.Contains(t, string(out), want)
	}
}

// metricsOfAlerts returns the operator's that the alerts use: either those that come from member agents, or the others.
func metricsOfAlerts(t *testing.T, ofAgents bool) []string {
	rules, err := exec.Command(planeguard, "manifests", "alerts").Output()
	require.NoError(t, err)
	return kube.Filter(regexp.MustCompile(`planeguard_\w+`).FindAllString(string(rules), -1), func(name string) bool {
		isOfAgents := strings.HasPrefix(name, "planeguard_etcd_") || strings.HasPrefix(name, "planeguard_certificate_")
		return isOfAgents == ofAgents && !strings.HasPrefix(name, "planeguard_node_cleanup") // The cloud controller manager's.
	})
}

func TestStatusAndMetricsCoverPoolsGuestsAndCleanup(t *testing.T) {
	in, nodes := startInstallation(t), newGuest(t)
	scraper, err := clientcmd.BuildConfigFromFlags("", in.kubeconfigWith("planeguard-metrics", "get", "/metrics"))
	require.NoError(t, err)
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusOK, "/metrics": http.StatusForbidden} {
		code, _, err := in.operator.Get(t.Context(), path, "")
		require.NoError(t, err)
		require.Equal(t, want, code, path)
	}
	code, _, err := in.operator.Get(t.Context(), "/metrics", operatorConfig.BearerToken)
	require.NoError(t, err)
	require.Equal(t, http.StatusForbidden, code, "for an account without the role")
	var scraped string
	await := func(check func() bool) {
		t.Helper()
		cluster.Eventually(t, func() error {
			_, scraped, err = in.operator.Get(t.Context(), "/metrics", scraper.BearerToken)
			return errors.Join(err, cluster.Expect(check(), "the metrics are:\n%s", strings.Join(regexp.MustCompile(`(?m)^planeguard_.*`).FindAllString(scraped, -1), "\n")))
		})
	}

	in.pool("api").Set([]string{"198.51.100.100"}, cluster.ServiceRanges("198.51.100.200/30"), noAgents)
	g := plane.Guest(t, nodes.name, "blue")
	nodes.addLive("live")
	nodes.addDead("dead1", "dead2")
	g.SetKubeconfig(nodes.serve().Kubeconfig("token"))
	g.Set(g.SecretRef(), "nodeCleanup: {confirmFor: 1s, minimumNodeAge: 1s, maxDeletions: 1}")
	in.RequireDrain(in.a)
	in.RequireMaintenance(plane.Maintenance(planeguard), 0, "begin "+in.a+" --owner alice --timeout 1m")
	guard, guest := `guard="`+in.Namespace+`/server"`, `guest="`+nodes.name+`/blue"`
	await(func() bool {
		return cluster.HasAll(scraped, "planeguard_leader 1", "planeguard_degraded 0", `workqueue_adds_total{name="ServerGuard"}`,
			"planeguard_guard_budget_open{"+guard+"} 0", "planeguard_guard_min_available{"+guard+"} 2",
			"planeguard_guard_member_guarded{"+guard+`,node="`+in.a+`"} 0`, "planeguard_guard_member_cordoned{"+guard+`,node="`+in.a+`"} 1`,
			"planeguard_guard_member_healthy{"+guard+`,node="`+in.b+`"} 1`, "planeguard_guard_lock_age_seconds{"+guard+`,node="`+in.a+`",owner="alice"} `,
			`planeguard_vip_address_held{address="198.51.100.100",pool="planeguard-system/api"} 0`, `planeguard_vip_pool_conflict{pool="planeguard-system/api"} 0`,
			`planeguard_vip_service_addresses_free{pool="planeguard-system/api"} 4`,
			"planeguard_guest_reachable{"+guest+"} 1", "planeguard_guest_cleanup_blocked{"+guest+"} 1", "planeguard_guest_phase{"+guest+`,phase="Provisioned"} 1`)
	})
	for _, name := range metricsOfAlerts(t, false) {
		require.Contains(t, scraped, "# TYPE "+name+" gauge")
	}
	in.viewer().await(0, `(?s)198.51.100.100 +planeguard-system/api +<none> .*`+nodes.name+`/blue +Provisioned +- +yes.*-dead\d +`+nodes.name+`/blue +BudgetSpent \(blocked\)`)

	g.Delete()
	await(func() bool { return !strings.Contains(scraped, guest) && strings.Contains(scraped, guard) })
	leader := in.operator
	in.start(oldImage)
	await(func() bool {
		return strings.Contains(scraped, "planeguard_leader 0") && !strings.Contains(scraped, guard)
	})
	leader.Terminate()
	await(func() bool { return cluster.HasAll(scraped, "planeguard_leader 1", guard) })
}
