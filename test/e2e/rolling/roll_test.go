//go:build full

package rolling

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/manual"
)

// requireOneAtATime runs the work beside a writer, and requires that every member was out, and never two at once.
func (a admin) requireOneAtATime(work func()) (order []string) {
	a.t.Helper()
	writer, stop, began := cluster.StartWriter(a.t, servers()...), watchOutages(a.t), time.Now()
	work()
	a.t.Logf("It took %s", time.Since(began).Round(time.Second))
	a.AwaitCalm(3)
	seen := stop()
	require.Equal(a.t, 1, seen.mostOut, "members went out in the order %v", seen.order)
	require.Subset(a.t, seen.order, members)
	writer.RequireNoneLost(servers()...)
	return seen.order
}

func (a admin) etcdLeader() *kubeadm.Node {
	return kube.Find(lab.Nodes, func(node *kubeadm.Node) bool { return node.Etcd(a.t).IsLeader() })
}

func TestOneRollUpgradesTheCluster(t *testing.T) {
	a := newAdmin(t)
	a.awaitStatus(`(?s)(m\d +\w+ +v1\.33\.4 +v1\.33\.4 +3\.5\..*){3}`)
	a.run(a.recipe("rolling: Run a script on each member", 0))
	upgrade, leader := a.recipe("rolling: Upgrade kubeadm by one minor version", 0), a.etcdLeader()

	order := a.requireOneAtATime(func() {
		first, kill := a.start(upgrade)
		// It is killed while kubeadm has taken the second member's etcd down.
		second := lab.Others(leader)[1]
		require.NoError(t, cluster.Poll(t.Context(), 15*time.Minute, func() error {
			select {
			case <-first.Exited():
				t.Fatalf("the roll has ended:\n%s", first.Log(100))
			default:
			}
			return cluster.Expect(!listens(second, "2379"), "it has printed:\n%s", first.Log(100))
		}))
		kill()
		t.Log(first.Log(100))
		a.awaitStatus(`(?s)Roll v1.34.3: 1 of 3 members done.*` + second.Name + ` +Running`)

		elsewhere := a
		elsewhere.dir = t.TempDir()
		elsewhere.run(a.recipe("rolling: Run a script on each member", 0))
		t.Log(elsewhere.run(upgrade, "already done", second.Name+": an earlier run was cut off", "Roll v1.34.3 is finished"))
	})
	require.Equal(t, leader.Name, order[len(order)-1])
	a.awaitStatus(`(?s)(m\d +\w+ +v1\.34\.3 +v1\.34\.3 +3\.6\..*){3}`)
	require.Equal(t, 3, strings.Count(a.run(on("m1", "planeguard etcd status")), " 3.6."))
	for _, node := range lab.Nodes { // The manual relies on this.
		a.run(on(node.Name, "grep server: /etc/kubernetes/kubelet.conf"), node.IP)
	}
}

func TestOneRollRenewsTheCertificates(t *testing.T) {
	const condition = "ControlPlaneGuardCertificatesLast"
	a := newAdmin(t)
	a.runOnEach(kubeadm.IssueTenDayCertificate)
	for _, member := range members { // An agent reads them every ten minutes, and when it starts.
		a.restartAgent(member)
		a.AwaitCondition(condition, no, "CertificateExpiring", "On "+member)
	}
	a.AwaitCalm(3)
	a.awaitStatus(`Warning: On m1.*kube-apiserver`)
	a.run(a.recipe("rolling: Run a script on each member", 0) + a.recipe("certificates: Renew them on kubeadm", 0))
	a.requireOneAtATime(func() { t.Log(a.run(a.recipe("certificates: Renew them on kubeadm", 1), "is finished")) })
	a.AwaitCondition(condition, yes)
	require.NotContains(t, a.awaitStatus(`kube-apiserver( +364d){3}`), "Warning")
}

// The members have the unit, whose wait must not be for the roll's own lock.
func TestOneRollRebootsTheMembersAndOutlastsItsAPIServer(t *testing.T) {
	a := newAdmin(t)
	a.installUnits()
	require.Equal(t, a.recipe(manual.ReadmeRoll, 0), a.recipe("rolling: Roll through the control plane", 0))
	first := lab.Others(a.etcdLeader())[0]
	a.run("kubectl config view --raw | sed s/" + kubeadm.Endpoint + "/" + first.IP + "/ >kubeconfig")
	a.requireOneAtATime(func() {
		wait := expectReboots(t, lab.Others(first)...)
		roll, _ := a.start("export KUBECONFIG=kubeconfig\n" + a.recipe("rolling: Roll through the control plane", 0))
		require.NoError(t, awaitOff(t.Context(), first))
		// While that node is off, only another API server can tell the roll of this, and take its uncordon.
		cluster.Eventually(t, a.commandRunner("planeguard maintenance end --force "+first.Name))
		cluster.Eventually(t, func() error { return matches(first.Name+": uncordoned(?s).*is not in service yet", roll.Log(100)) })
		require.NoError(t, powerOn(first))
		wait()
		require.Zero(t, roll.ExitCode(), roll.Log(100))
		t.Log(roll.Log(100))
	})
}
