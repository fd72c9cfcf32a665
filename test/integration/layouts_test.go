package integration

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/etcd"
	"github.com/planeguard/planeguard/test/internal/standin"
)

const (
	controlPlaneRole = "node-role.kubernetes.io/control-plane"
	etcdRole         = "node-role.kubernetes.io/etcd"
)

// layout is the operator with the Kubeadm preset, on nodes that run the real member agent and a real etcd.
type layout struct {
	*installation
	nodes []*standin.Node
	names []string
	etcd  etcd.Client
	// status runs planeguard status.
	status viewer
}

// newLayout adds a node for each of the roles. Every one runs etcd, and those of the control plane the rest too.
func newLayout(t *testing.T, roles ...string) *layout {
	l := &layout{installation: newEmptyInstallation(t)}
	l.status = l.viewer()
	dir := t.TempDir()
	for i, role := range roles {
		node := addNode(t, fmt.Sprintf("%s-m%d", l.Namespace, i+1), map[string]string{role: ""})
		l.nodes, l.names = append(l.nodes, node), append(l.names, node.Name)
		if role == controlPlaneRole {
			require.NoError(t, node.RunKubeadm(t.Context()))
		}
	}
	require.NoError(t, standin.RunEtcd(t.Context(), dir, l.nodes...))
	l.etcd = etcd.Connect(t, l.nodes[0].EtcdAddress(), nil)
	l.useKubeSystem()
	machines.RunMemberAgents(t.Context(), plane.AgentStarter(planeguard))
	return l
}

func startLayout(t *testing.T, roles ...string) *layout {
	l := newLayout(t, roles...)
	l.set("")
	l.start(oldImage)
	l.AwaitPods(len(roles), isReadyByAgent)
	l.AwaitCondition("Protected", yes)
	l.AwaitCondition("Progressing", no)
	return l
}

func controlPlanes(count int) []string {
	return strings.Fields(strings.Repeat(controlPlaneRole+" ", count))
}

func isReadyByAgent(pod *corev1.Pod) bool {
	return cluster.Ready(pod) && pod.Spec.Containers[0].Name == "member"
}

func (in *installation) useKubeSystem() {
	in.Guard = plane.Guard(in.t, "kube-system", "control-plane")
	in.t.Cleanup(func() {
		cleanUp(in.t, agentsClusterObjects, "daemonsets,configmaps -n kube-system -l planeguard.dev/member-agent", "pods -n kube-system --all --force")
	})
	plane.DumpOnFailure(in.t, "kube-system")
}

// set applies the preset with more fields.
func (l *layout) set(fields string) {
	l.apply(`{name: control-plane, ` + fields + ` preset: Kubeadm, minReadySeconds: 1, degradedAfterSeconds: 8}`)
}

// requireNotDrained cordons the node, as a drain does, for longer than the operator takes to grant one.
func (l *layout) requireNotDrained(node string) {
	l.t.Helper()
	l.Cordon(node, true)
	cluster.Consistently(l.t, 4*time.Second, func() error { return l.Evictable(node, false) })
	l.Cordon(node, false)
}

func (l *layout) awaitAnswer(node string, code int, pattern string) {
	l.t.Helper()
	l.status.await(code, pattern, "--can-drain", node)
}

func TestVoterOnNoMemberRefusesDrains(t *testing.T) {
	l := startLayout(t, controlPlanes(3)...)
	l.status.await(0, `(?s)etcd: 3 voters, 2 needed, no alarm.*leader`)

	id := l.etcd.AddMember("http://127.0.0.1:1", false)
	l.AwaitBudget(3, 3)
	l.RequireEvictable(false, l.names...)
	l.awaitAnswer(l.names[0], 1, "voter "+id+" is down")
	// A member that is only partly down still votes, and every vote is needed.
	l.nodes[2].Operand("kube-scheduler").SetHealthy(false)
	l.AwaitBudget(3, 2)
	l.requireNotDrained(l.names[2])
	l.nodes[2].Operand("kube-scheduler").SetHealthy(true)
	l.AwaitCondition("Degraded", yes, "EtcdVoterMissing", "planeguard etcd remove-member "+id)

	// Neither a new leader nor the loss of every agent forgets it.
	for _, node := range l.nodes {
		node.CrashAgent(true)
	}
	l.operator.Terminate()
	l.start(oldImage)
	l.AwaitCondition("Protected", no, "EtcdVoterMissing")
	l.AwaitBudget(3, 0)
	for _, node := range l.nodes {
		node.CrashAgent(false)
	}
	l.etcd.RemoveMember("127.0.0.1:1")
	l.AwaitPods(3, isReadyByAgent)
	l.AwaitBudget(2, 3)
	l.AwaitCondition("Degraded", no)

	// A voter whose Node has lost its role is alive, and nothing would stop its drain.
	l.Run("label", "node", l.names[2], controlPlaneRole+"-")
	l.AwaitCondition("Protected", no, "EtcdVoterMissing", "nodeSelectors")
	l.AwaitBudget(2, 2)
	l.awaitAnswer(l.names[2], 2, "voters may run here")
	l.Run("label", "node", l.names[2], etcdRole+"=true")
	l.AwaitBudget(2, 3)
}

func TestTwoDeadOfFiveCanBeDrainedAndTheFloorFollowsTheVoters(t *testing.T) {
	l := startLayout(t, controlPlanes(5)...)
	m1, m2, m3, m4, m5 := l.names[0], l.names[1], l.names[2], l.names[3], l.names[4]

	// Neither the crash of its agent nor the loss of its scheduler takes a member's vote.
	l.nodes[4].Etcd.Kill()
	l.nodes[3].CrashAgent(true)
	l.nodes[2].Operand("kube-scheduler").SetHealthy(false)
	l.AwaitBudget(4, 2)
	l.requireNotDrained(m4)
	l.requireNotDrained(m3)
	l.nodes[3].CrashAgent(false)
	l.nodes[2].Operand("kube-scheduler").SetHealthy(true)
	l.AwaitBudget(4, 4)

	l.nodes[3].Stop() // A power cut.
	l.awaitAnswer(m4, 0, "")
	l.awaitAnswer(m1, 1, m4)
	for _, dead := range []string{m4, m5} {
		l.RequireDrain(dead, "--skip-wait-for-delete-timeout=1")
		l.RequireEvictable(false, m1, m2, m3)
	}

	remove := func(i int) {
		l.etcd.RemoveMember(l.nodes[i].EtcdPeerURL())
		l.nodes[i].Stop()
		l.Run("delete", "node", l.names[i])
	}
	remove(4)
	remove(3)
	l.AwaitCondition("DrainAllowed", yes)
	l.RequireDrain(m3)
	remove(2)

	// Two voters can spare neither, until one is taken out of etcd.
	l.AwaitCondition("DrainAllowed", no, "etcd needs 2 of its 2 voters")
	l.requireNotDrained(m2)
	l.AwaitCondition("Degraded", yes, "MemberRequired")
	l.set("expectedMembers: 2,")
	l.AwaitCondition("Protected", no, "QuorumNotKept")
	l.AwaitBudget(1, 2)
	l.set("")
	l.AwaitBudget(2, 2)
	l.etcd.RemoveMember(l.nodes[1].EtcdPeerURL())
	l.RequireDrain(m2)
	l.requireNotDrained(m1)
	remove(1)
	l.AwaitCondition("Protected", no, "single-node")
	l.AwaitGone()
}

func TestRoleLabelForAMomentLeavesNoFloor(t *testing.T) {
	l := startLayout(t, controlPlanes(3)...)
	for _, name := range []string{"w1", "w2"} {
		addNode(t, l.names[0]+name, map[string]string{controlPlaneRole: ""})
	}
	l.AwaitBudget(4, 3)
	l.Run("label", "nodes", l.names[0]+"w1", l.names[0]+"w2", controlPlaneRole+"-")
	l.AwaitBudget(2, 3)
	l.set("expectedMembers: 5,")
	l.AwaitBudget(4, 3)
	l.AwaitCondition("Degraded", yes, "BelowFloor", "expectedMembers")

	// An alarm is shown, and keeps no member from being drained.
	l.set("")
	l.etcd.SetNoSpace(true)
	l.AwaitCondition("Degraded", yes, "EtcdAlarm", "NOSPACE")
	l.awaitAnswer(l.names[0], 0, "")
	l.etcd.SetNoSpace(false)
	l.AwaitCondition("Degraded", no)

	// A member that has no quorum is not healthy, though its own process is well.
	l.nodes[1].Etcd.Kill()
	l.nodes[2].Etcd.Kill()
	l.AwaitBudget(2, 0)
	l.requireNotDrained(l.names[1])
	require.NoError(t, errors.Join(l.nodes[1].Etcd.Start(), l.nodes[2].Etcd.Start()))
	l.AwaitBudget(2, 3)

	// The agent goes with the preset.
	l.apply(`{name: control-plane, namespace: kube-system, minReadySeconds: 1, operands: [{name: api, probe: {host: NodeIP, port: 26443, path: /readyz}}]}`)
	l.awaitOutput("No resources found", "get", "daemonsets,configmaps,sa,roles,rolebindings,pods", "-n", "kube-system", "-l", "planeguard.dev/member-agent")
	l.AwaitBudget(2, 3)
}

func TestOnlyAPIServerStaysAndTheOtherMembersGoOneAtATime(t *testing.T) {
	l := startLayout(t, controlPlaneRole, etcdRole, etcdRole)
	api, first, second := l.names[0], l.names[1], l.names[2]
	l.awaitAnswer(api, 1, "the only kube-apiserver")
	l.awaitAnswer(first, 0, "")
	l.requireNotDrained(api)

	l.Run("cordon", first, second)
	l.RequireDrain(first)
	cluster.Consistently(t, 2*time.Second, func() error { return l.Evictable(second, false) })
	l.Cordon(first, false)
	l.RequireDrain(second)
	l.Cordon(second, false)

	// The closed budget stops no rollout.
	l.AwaitPods(3, isReadyByAgent)
	fewest := l.WatchFewestReady(t, l.Namespace, "planeguard.dev/guard")
	l.set("command: [/usr/bin/pause],")
	l.AwaitPods(3, func(pod *corev1.Pod) bool { return isReadyByAgent(pod) && pod.Spec.Containers[0].Command != nil })
	require.Equal(t, 2, fewest())
}

func TestMembersThatAreAlwaysCordoned(t *testing.T) {
	l := newLayout(t, controlPlanes(3)...)
	m1, m2, m3 := l.names[0], l.names[1], l.names[2]
	l.Run("cordon", m1, m2, m3)
	l.set("")
	l.start(oldImage)
	l.AwaitCondition("Degraded", yes, "MembersCordoned", "alwaysCordoned")

	advice, err := exec.CommandContext(t.Context(), planeguard, "check", "--kubeconfig", l.status.kubeconfig).Output()
	require.ErrorContains(t, err, "exit status 1")
	require.Contains(t, string(advice), "--tolerate node.kubernetes.io/unschedulable")
	require.Contains(t, string(advice), "alwaysCordoned: true")
	l.set("alwaysCordoned: true,")
	l.AwaitBudget(2, 3)
	l.AwaitCondition("Degraded", no)

	l.RequireDrain(m1)
	l.operator.Terminate()
	l.Delete("pdb", "-n", l.Namespace, l.BudgetName())
	l.start(newImage)
	l.AwaitBudget(2, 2)
	cluster.Consistently(t, 3*time.Second, func() error { return l.Evictable(m2, false) })
	l.Run("patch", "node", m1, "--subresource=status", "-p", `{"status": {"nodeInfo": {"bootID": "second"}}}`)
	l.RequireDrain(m2)
	l.AwaitBudget(2, 2)
	l.Run("annotate", "node", m2, "planeguard.dev/returned=1")
	l.AwaitPods(3, cluster.Runs(newImage))
	l.AwaitBudget(2, 3)
}

func TestDrainNeedsNoForceAndNoOwnerTakesTheGuardsAway(t *testing.T) {
	in := startInstallation(t)
	before := in.UIDs()
	for _, owner := range []string{"pdb/" + in.BudgetName(), "sa/server-guard", "pdb/" + in.BudgetName()} {
		in.Run("delete", "-n", in.Namespace, owner)
		cluster.Eventually(t, func() error {
			uid, err := in.Kubectl(t.Context(), "get", "-n", in.Namespace, owner, "-o", "jsonpath={.metadata.uid}")
			owned := in.NodesWhere(func(pod *corev1.Pod) bool { return strings.Contains(fmt.Sprint(pod.OwnerReferences), uid) })
			return errors.Join(err, cluster.Expect(len(owned) == 3, "only %v have the new owner", owned))
		})
	}
	in.AwaitBudget(2, 3)
	require.Equal(t, before, in.UIDs())
	require.NotContains(t, in.Run("get", "pods", "-n", in.Namespace, "-l", "planeguard.dev/guard", "-o", "jsonpath={..ownerReferences[*].kind}"), "Node")

	in.Run("drain", in.a, "--timeout=2m")
	out, err := in.Kubectl(t.Context(), "drain", in.b, "--timeout=2s")
	require.Error(t, err)
	require.Contains(t, out, "disruption budget")
}
