package view_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

type cluster = guardtest.Cluster

func stateOf(s *view.State, node string) rule.State { return s.StateOf(s.Member(node), s.Record) }

// verdictOf returns the answer for m1 and its causes, with their subjects in brackets.
func verdictOf(v rule.View) string {
	verdict := rule.MayGo(v, "m1")
	reasons := kube.Map(verdict.Reasons, func(r rule.Reason) string {
		return strings.TrimSuffix(fmt.Sprintf("%s(%s)", r.Cause, r.Subject), "()")
	})
	return string(verdict.Answer) + ": " + strings.Join(reasons, " ")
}

func TestStateOfAMember(t *testing.T) {
	withTurn := func(kind turn.Kind, phase turn.Phase) func(*cluster) {
		return func(c *cluster) { c.Record(c.Turn(kind, "m1", phase)) }
	}
	awaitingReboot := func(c *cluster) {
		lock := c.Turn(turn.Lock, "m1", turn.Ended)
		lock.Reboot = true
		c.Record(lock)
	}
	for name, test := range map[string]struct {
		change func(*cluster)
		want   rule.State
	}{
		"a cordon alone changes nothing":        {func(c *cluster) { c.Cordon("m1") }, rule.InService},
		"nor does a request that waits":         {withTurn(turn.Lock, turn.Waiting), rule.InService},
		"nor a drain that is over":              {withTurn(turn.Drain, turn.Ended), rule.InService},
		"an unready guard means down":           {func(c *cluster) { c.Unready("m1") }, rule.Down},
		"so does a Node that is not Ready":      {func(c *cluster) { c.LoseNode("m1") }, rule.Down},
		"and a failure that the agent reports":  {func(c *cluster) { c.Fail("m1", "kube-scheduler") }, rule.Down},
		"and an operand that is yet unchecked":  {func(c *cluster) { delete(c.Reports["m1"].Failures, "kube-scheduler") }, rule.Down},
		"and a report from another agent's pod": {func(c *cluster) { c.Reports["m1"].Pod = "earlier" }, rule.Down},
		"a turn being prepared means leaving":   {withTurn(turn.Lock, turn.Preparing), rule.Leaving},
		"a lock means out":                      {withTurn(turn.Lock, turn.Granted), rule.Out},
		"so does a missing guard":               {func(c *cluster) { c.Delete(c.GuardOn("m1").Name) }, rule.Out},
		"and one that the budget cannot see":    {func(c *cluster) { c.GuardOn("m1").Labels = c.Guard.OwnLabels() }, rule.Out},
		"and a release":                         {func(c *cluster) { c.Release("m1") }, rule.Out},
		"and a reboot that has yet to come":     {awaitingReboot, rule.Out},
		"and an eviction that only the budget shows": {func(c *cluster) {
			c.Budget.Status.DisruptedPods = map[string]metav1.Time{c.GuardOn("m1").Name: metav1.NewTime(c.Now)}
		}, rule.Out},
		"and a guard that a drain may have missed": {func(c *cluster) {
			c.Cordon("m1")
			delete(c.GuardOn("m1").Annotations, config.AdmittedAnnotation)
		}, rule.Out},
		"a lock that has ended means returning": {withTurn(turn.Lock, turn.Ended), rule.Returning},
		"as does one whose reboot has come":     {func(c *cluster) { awaitingReboot(c); c.Node("m1").Status.NodeInfo.BootID = "second" }, rule.Returning},
	} {
		t.Run(name, func(t *testing.T) {
			c := guardtest.New(guardtest.ControlPlane(), 3)
			test.change(c)
			require.Equal(t, test.want, stateOf(c.State(), "m1"))
		})
	}
}

func TestAHoldIsBelievedByAllButAControllerThatKnowsBetter(t *testing.T) {
	c := guardtest.New(guardtest.ControlPlane(), 3)
	c.Hold("m1")
	require.Equal(t, rule.Down, stateOf(c.Live("m2"), "m1"))
	require.Equal(t, rule.Down, stateOf(view.Stored(c.Guard, c.Seen()), "m1"))
	require.Equal(t, rule.InService, stateOf(c.State(), "m1"))
	c.Probes = nil
	require.Equal(t, rule.Down, stateOf(c.State(), "m1"), "a new leader has yet to probe")
}

func TestWhatTheRuleMakesOfTheAgentsReports(t *testing.T) {
	hearing := func(c *cluster, voter int, connection protocol.Connection) {
		c.ChangeEtcd(func(e *protocol.EtcdCluster) { e.Members[voter].Connection = connection })
	}
	seemsGone := func(c *cluster) { // With certificates, etcd does not say whom it hears from.
		hearing(c, 0, "")
		c.CrashAgent("m1")
		c.LoseNode("m1")
	}
	for name, test := range map[string]struct {
		change func(*cluster)
		want   string
	}{
		"three healthy voters can spare one": {func(*cluster) {}, "yes: OthersInService"},
		"no agent can read etcd": {func(c *cluster) {
			for node, report := range c.Reports {
				report.Etcd = nil
				c.Fail(node, protocol.Etcd)
			}
			c.AgentConfigs = nil
		}, "unknown: EtcdNotFound"},
		"etcd lists only some of its voters": {func(c *cluster) {
			c.ChangeEtcd(func(e *protocol.EtcdCluster) { e.Complete = false })
		}, "unknown: EtcdMembersUnknown"},
		"a fourth voter never started": {func(c *cluster) { c.AddVoter("new", protocol.Disconnected) }, "no: EtcdVoterMissing(new)"},
		"it still counts after every agent has crashed": {func(c *cluster) {
			c.AddVoter("new", protocol.Disconnected)
			for node := range c.Reports {
				c.CrashAgent(node)
			}
		}, "no: MemberNotInService(m2) MemberNotInService(m3) EtcdVoterMissing(new)"},
		"a learner does not count": {func(c *cluster) {
			c.AddVoter("new", "")
			c.ChangeEtcd(func(e *protocol.EtcdCluster) { e.Members[3].Learner = true })
		}, "yes: OthersInService"},
		"in etcd's metrics only the learner says what it is": {func(c *cluster) {
			c.Fail("m3", protocol.Etcd)
			c.Reports["m3"].Etcd.Members[2].Learner = true
		}, "no: MemberNotInService(m3) VoteNeeded(m1)"},
		"a dead member does not account for a live voter": {func(c *cluster) {
			c.Reports["m3"].Etcd, c.AgentConfigs = nil, nil
			c.Fail("m3", protocol.Etcd)
			hearing(c, 2, protocol.Disconnected)
			c.AddVoter("elsewhere", protocol.Connected)
		}, "no: MemberNotInService(m3) EtcdVoterMissing(elsewhere)"},
		"a member that has lost its label still votes": {func(c *cluster) { c.Nodes = c.Nodes[:2] }, "no: EtcdVoterMissing(m3)"},
		"a sick member that still votes stays beside another": {func(c *cluster) {
			c.Fail("m1", "kube-scheduler")
			c.Fail("m2", "kube-scheduler")
		}, "no: MemberNotInService(m2)"},
		"a crashed agent is no sign that its member is down": {func(c *cluster) { c.CrashAgent("m1"); c.Drain("m2") }, "no: MemberNotInService(m2)"},
		"a member that seems gone may go beside a sick one":  {func(c *cluster) { seemsGone(c); c.Fail("m2", "kube-scheduler") }, "yes: AlreadyDown"},
		"but not beside a drained one, since it may vote":    {func(c *cluster) { seemsGone(c); c.Drain("m2") }, "no: MemberNotInService(m2)"},
		"unless the other voters do not hear from it": {func(c *cluster) {
			seemsGone(c)
			hearing(c, 0, protocol.Disconnected)
			c.Drain("m2")
		}, "yes: AlreadyDown"},
		"nor if it may have the last API server": {func(c *cluster) {
			c.Guard.Agent.ExternalEtcd, c.AgentConfigs = true, nil
			seemsGone(c)
			c.Drain("m2")
			c.Fail("m3", protocol.APIServer)
		}, "no: MemberNotInService(m2) MemberNotInService(m3)"},
		"the other two run only etcd": {func(c *cluster) {
			delete(c.Node("m2").Labels, kube.ControlPlaneLabel)
			delete(c.Node("m3").Labels, kube.ControlPlaneLabel)
		}, "no: OnlyCopy(kube-apiserver) OnlyCopy(kube-scheduler)"},
		"the budget has been edited to allow two": {func(c *cluster) { c.Budget.Spec.MinAvailable.IntVal = 1 }, "unknown: BudgetMissing"},
		"neither record can be read": {func(c *cluster) {
			c.Budget.Annotations[turn.Annotation], c.Account.Annotations[turn.Annotation] = "[{", "[{"
		}, "unknown: LocksUnreadable"},
	} {
		t.Run(name, func(t *testing.T) {
			c := guardtest.New(guardtest.ControlPlane(), 3)
			test.change(c)
			state := c.State()
			require.Equal(t, test.want, verdictOf(state.View(state.Record)))
		})
	}
}

func TestUnreachableMemberIsDownUntilItsAgentAnswers(t *testing.T) {
	c := guardtest.New(guardtest.ControlPlane(), 3)
	for outage := range 2 {
		c.Probes["192.0.2.3:10250"] = probe.Result{Failure: "does not answer", Since: time.Unix(int64(outage), 0)}
		state := c.State()
		require.Equal(t, rule.Down, stateOf(state, "m3"), "an older answer was believed")
		c.OrderAgents(state, "")
		c.Reports["m3"].Ping = state.Member("m3").Agent.Config.Ping
		require.Equal(t, rule.InService, stateOf(c.State(), "m3"), "a firewall is no fault")
	}
}

func TestOnlyAnAnswerToThisVeryCheckCounts(t *testing.T) {
	c := guardtest.New(guardtest.ControlPlane(), 3)
	c.Reports["m2"].Check, c.Reports["m3"].Check = "this", "the last"
	require.Equal(t, "no: MemberNotInService(m3)", verdictOf(c.State().Checked(nil, "this")))
	c.Reports["m3"].Check = "this"
	require.Equal(t, "yes: OthersInService", verdictOf(c.State().Checked(nil, "this")))
	require.Equal(t, "no: MemberNotInService(m2) MemberNotInService(m3)", verdictOf(c.State().Checked(nil, "")))
}

func TestRestartIsSeenThoughARebootResetsTheCount(t *testing.T) {
	guard := guardtest.New(guardtest.Server(), 1).GuardOn("m1")
	guard.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "server", ContainerID: "old", Image: "sha256:1"}}
	guard.Annotations[config.SupersededAnnotation] = kube.JSON(view.ContainerRuns(guard))
	require.True(t, view.AwaitsRestart(guard))
	guard.Status.ContainerStatuses[0].ContainerID = "new"
	require.False(t, view.AwaitsRestart(guard))
}

func TestReleaseAnnotationAsPeopleTypeIt(t *testing.T) {
	for value, want := range map[string]bool{
		"true": true, " True\r\n": true, "server": true, "other, Server": true,
		"": false, "false": false, "other": false, "servers": false,
	} {
		node := guardtest.Node("a", "")
		node.Annotations = map[string]string{config.ReleaseAnnotation: value}
		require.Equal(t, want, view.IsReleased(node, "server"), "%q", value)
	}
}

// Its agent could not report while it was cut off, so the last report says that all is well.
func TestAMemberThatCanBeReachedAgainIsDownUntilItsAgentHasAnswered(t *testing.T) {
	c := guardtest.New(guardtest.ControlPlane(), 3)
	address := c.State().ProbeURLs[2]
	c.Probes[address] = probe.Result{Failure: "does not answer", Since: c.Now}
	c.OrderAgents(c.State(), "")
	require.Equal(t, rule.Down, stateOf(c.State(), "m3"))

	c.Probes[address] = probe.Result{}
	require.Equal(t, rule.Down, stateOf(c.State(), "m3"))

	c.Reports["m3"].Ping = c.State().Member("m3").Agent.Config.Ping
	require.Equal(t, rule.InService, stateOf(c.State(), "m3"))
}

func TestAKubeadmControlPlaneOfOneReplicaCanRollOut(t *testing.T) {
	verdictAmongTwo := func(owner string, change func(*cluster)) string {
		c := guardtest.New(guardtest.ControlPlane(), 2)
		for _, node := range c.Nodes {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, "cluster.x-k8s.io/owner-kind", owner)
		}
		change(c)
		state := c.State()
		return verdictOf(state.View(state.Record))
	}
	require.Equal(t, "yes: OthersInService", verdictAmongTwo("KubeadmControlPlane", func(*cluster) {}))
	require.Contains(t, verdictAmongTwo("MachineSet", func(*cluster) {}), "no: ")
	three := guardtest.New(guardtest.ControlPlane(), 3)
	require.Contains(t, verdictAmongTwo("KubeadmControlPlane", func(c *cluster) {
		c.Budget.Annotations[kube.FaultTolerantAnnotation] = three.Budget.Annotations[kube.FaultTolerantAnnotation]
		require.Contains(t, three.Budget.Annotations, kube.FaultTolerantAnnotation)
	}), "no: ", "two that are left of three keep their quorum")
}

func TestEtcdCountsOnAMemberWhoseConfigHasYetToRequireIt(t *testing.T) {
	c := guardtest.New(guardtest.ControlPlane(), 3)
	configs := c.State()
	for _, m := range configs.Members {
		for i, operand := range m.Agent.Config.Operands {
			m.Agent.Config.Operands[i].Optional = operand.Name == protocol.Etcd
		}
	}
	c.OrderAgents(configs, "")
	c.Fail("m3", protocol.Etcd)
	require.Equal(t, rule.Down, stateOf(c.Live("m1"), "m3"))
}
