package report_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/guard/admission"
	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

type cluster = guardtest.Cluster

// Whoever runs a drain may have no other tool, and may see only the end of a long line.
func TestARefusalSaysWhyAndEndsWithAStepForKubectl(t *testing.T) {
	const release = "kubectl annotate node m1 planeguard.dev/release=true"
	request := admission.Request{Node: "m1", Pod: "server-guard-m1", LastAsked: func(*corev1.Pod) time.Time { return time.Time{} }}
	for name, test := range map[string]struct {
		change    func(*cluster)
		why, step string
	}{
		"a member is drained":    {func(c *cluster) { c.Drain("m2"); c.Record(c.Turn(turn.Drain, "m2", turn.Granted)) }, "m2 is drained", "kubectl uncordon m2"},
		"with no record of that": {func(c *cluster) { c.Drain("m2") }, "m2 is drained", "find it with kubectl get pods -A"},
		"it is always cordoned": {func(c *cluster) {
			drain := c.Turn(turn.Drain, "m2", turn.Granted)
			drain.DrainedIn = "first"
			c.Drain("m2")
			c.Record(drain)
		}, "is back when it has rebooted", "kubectl annotate --overwrite node m2 planeguard.dev/returned="},
		"a member is locked": {func(c *cluster) { c.Lock("m2", turn.Granted) }, "m2 is locked for maintenance by alice", "kubectl get planeguard"},
		"or is about to be":  {func(c *cluster) { c.Record(c.Turn(turn.Lock, "m2", turn.Preparing)) }, "m2 is being locked", "kubectl get planeguard"},
		"a member is released": {func(c *cluster) {
			c.Release("m2")
			c.Delete(c.GuardOn("m2").Name)
			c.Record(c.Turn(turn.Release, "m2", turn.Granted))
		}, "m2 is released", "kubectl annotate node m2 planeguard.dev/release-"},
		"a guard is being changed": {func(c *cluster) {
			c.Record(c.Turn(turn.Rollout, "m2", turn.Granted))
			c.Hold("m2")
		}, "guard on m2 is being changed", "kubectl get planeguard"},
		"an operand fails":         {func(c *cluster) { c.Fail("m2", protocol.Etcd); c.Unready("m2") }, "etcd at its port refuses", "kubectl get pods -n ns --field-selector spec.nodeName=m2"},
		"an agent does not answer": {func(c *cluster) { c.CrashAgent("m2") }, "member agent", "spec.nodeName=m2"},
		"another asked first":      {func(c *cluster) { c.Record(c.Turn(turn.Lock, "m2", turn.Waiting)) }, "m2 has asked for a turn first", "kubectl describe planeguard"},
		"a voter never started":    {func(c *cluster) { c.AddVoter("ab12", protocol.Disconnected) }, "voter ab12 is down", release},
		"etcd has two voters": {func(c *cluster) {
			*c = *guardtest.New(c.Guard, 2)
		}, "etcd needs 2 of its 2 voters", release},
		"it runs the only copy": {func(c *cluster) {
			c.Node("m2").Labels = map[string]string{"node-role.kubernetes.io/etcd": ""}
			c.Node("m3").Labels = c.Node("m2").Labels
			c.OrderAgents(c.State(), "")
		}, "it runs the only kube-apiserver", release},
		"members are missing": {func(c *cluster) {
			c.Guard.ExpectedMembers = 4
			c.OrderAgents(c.State(), "")
		}, "3 must stay", release},
		"etcd lists only some voters": {func(c *cluster) {
			c.ChangeEtcd(func(e *protocol.EtcdCluster) { e.Complete = false })
		}, "all of etcd's voters", "set etcd.hostCertificates with kubectl edit"},
		"etcd cannot be read": {func(c *cluster) {
			for _, report := range c.Reports {
				report.Etcd = nil
			}
			c.AgentConfigs = nil
			c.OrderAgents(c.State(), "")
		}, "etcd.hostCertificates", "kubectl edit planeguard cluster"},
		"no agent has reported": {func(c *cluster) {
			*c = *guardtest.New(c.Guard, 1)
			c.Reports, c.AgentConfigs = nil, nil
			c.OrderAgents(c.State(), "")
		}, "no member agent has reported", "kubectl get pods -n ns -l planeguard.dev/member-agent=server"},
		"the budget is missing": {func(c *cluster) { c.Budget = nil }, "ns/server-guard-pdb is missing", "kubectl get pods -A"},
		"the record is unreadable": {func(c *cluster) {
			c.Budget.Annotations[turn.Annotation], c.Account = "[{", nil
		}, "no good copy", "kubectl -n ns annotate pdb server-guard-pdb planeguard.dev/locks-"},
		"the operator has to grant the turn": {func(c *cluster) { c.Hold("m1") }, "m1 may go", "release=true && kubectl -n ns delete pod server-guard-m1"},
	} {
		t.Run(name, func(t *testing.T) {
			c := guardtest.New(guardtest.ControlPlane(), 3)
			test.change(c)
			c.Cordon("m1")
			state := c.Live("m1")
			decision := admission.Decide(state, request, c.Now)
			require.False(t, decision.Allowed())
			text := report.Refusal(state, "m1", decision)
			t.Log(text)
			last := strings.LastIndex(text, ". ")
			require.Positive(t, last, "it has only one sentence")
			require.Contains(t, text[:last], test.why)
			require.Contains(t, text[last:], test.step)
			require.NotRegexp(t, `etcdctl|planeguard (check|status|maintenance)`, text[last:])
			require.NotContains(t, text, "%!")
		})
	}
}

func TestEveryWaitOfATurnHasWordsOfItsOwn(t *testing.T) {
	c := guardtest.New(guardtest.ControlPlane(), 3)
	c.Fail("m2", protocol.Etcd)
	bobs := c.Turn(turn.Lock, "m1", turn.Granted)
	bobs.Owner = "bob"
	waits := report.Waits{Preparations: map[string]string{"m1": "an address has to move"}, Silent: func(turn.Turn) bool { return false }}
	for wait, want := range map[turn.Wait]string{
		turn.AwaitsOtherLock: "locked for maintenance by bob", turn.AwaitsRule: "m2", turn.AwaitsEviction: "the drain",
		turn.AwaitsBudget: "the budget", turn.AwaitsPreparation: "an address", turn.AwaitsCheck: "the member agents",
		turn.AwaitsUnlabelling: "the budget", turn.AwaitsReboot: "not rebooted", turn.AwaitsHealth: "not Ready yet",
		turn.AwaitsSettling: "stay healthy for 10s",
	} {
		request := c.Turn(turn.Lock, "m1", turn.Waiting)
		request.Awaits = wait
		explained := report.Subject{State: c.State(), Turns: turn.Record{bobs, request}}.Explained(waits)
		require.Contains(t, explained[1].WaitingFor, want)
		require.False(t, explained[1].Unverified)
		require.Empty(t, explained[0].WaitingFor)
	}
}

func TestARequestIsUnverifiedOnlyIfNothingIsKnownAgainstIt(t *testing.T) {
	c := guardtest.New(guardtest.ControlPlane(), 3)
	c.ChangeEtcd(func(e *protocol.EtcdCluster) { e.Complete = false })
	request := c.Turn(turn.Lock, "m1", turn.Waiting)
	request.Awaits = turn.AwaitsRule
	isUnverified := func() bool {
		return report.Subject{State: c.State(), Turns: turn.Record{request}}.Explained(report.Waits{})[0].Unverified
	}
	require.True(t, isUnverified())
	c.Drain("m2")
	require.False(t, isUnverified())
}
