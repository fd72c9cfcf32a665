package vip

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const theAddress = "198.51.100.1"

// served returns a Ready pool of one address on three nodes, served by a.
func served(t *testing.T) (*simulation, *pool) {
	w := newSimulation("a")
	p := w.addPool("p", theAddress)
	w.sync(0)
	w.addNode("b")
	w.addNode("c")
	for range 3 {
		w.sync(0)
		p.answer("a", theAddress)
		p.answer("b")
		p.answer("c")
	}
	w.sync(time.Hour)
	require.Contains(t, p.says("Ready"), "True")
	return w, p
}

func TestAConvergedPoolSendsNoPing(t *testing.T) {
	w, p := served(t)
	status, objects := p.Status, p.objects
	w.sync(time.Hour)
	require.Equal(t, status, p.Status)
	require.Equal(t, objects, p.objects)
}

func TestADeadHoldersReportIsDiscounted(t *testing.T) {
	w, p := served(t)
	p.answer("b", theAddress)
	w.sync(0)
	p.answer("b", theAddress)
	p.answer("c")
	for second := range 100 {
		w.sync(time.Second)
		if second > 2 {
			require.Contains(t, p.says("Ready"), "False AgentSilent")
		}
		require.Equal(t, "b", p.Status.Addresses[0].Holder)
		require.Contains(t, p.says("Conflict"), "False")
		if w.now.Second()%20 == 0 {
			w.changeLeader()
		}
		p.answer("b", theAddress)
		p.answer("c")
	}
	require.Contains(t, p.Status.Nodes[0].Message, "does not report")
}

func TestTwoLiveHoldersAreAConflictUntilOneDies(t *testing.T) {
	w, p := served(t)
	for second := range 100 {
		p.answer("a", theAddress)
		p.answer("b", theAddress)
		w.sync(time.Second)
		if second > 5 {
			require.Contains(t, p.says("Conflict"), "True MultipleHolders 198.51.100.1 is served by a, b")
			require.NotEmpty(t, w.summary.degraded)
		}
	}
	for range 35 {
		p.answer("b", theAddress)
		w.sync(time.Second)
	}
	require.Contains(t, p.says("Conflict"), "False")
}

func TestADeadHolderThatNobodyReplaces(t *testing.T) {
	w, p := served(t)
	w.nodes[0].Status.Conditions[0].Status = corev1.ConditionUnknown
	for range 10 {
		w.sync(time.Second)
		p.answer("b")
		p.answer("c")
	}
	require.Contains(t, p.says("Available"), "False NoHolder No agent reports serving 198.51.100.1")
	require.Empty(t, w.summary.unavailable)
	w.sync(testConfig.DegradedAfter)
	want := conditions.Findings{{
		Reason:  "NoHolder",
		Message: "Pool system/p: No agent reports serving 198.51.100.1; see status.nodes for the state of each",
	}}
	require.Equal(t, want, w.summary.unavailable)

	w.changeLeader(conditions.New("VirtualIPAvailable", false, "NoHolder", "other words"))
	w.sync(0)
	require.Equal(t, want, w.summary.unavailable)
}

func TestACorrectedPoolGetsTimeToStart(t *testing.T) {
	w := newSimulation("a")
	p := w.addPool("p", "127.0.0.1")
	w.sync(0)
	p.Spec.Addresses = []string{theAddress}
	w.sync(time.Hour)
	require.Empty(t, w.summary.unavailable)
}

func TestLosingTheReportsUnlistsNoUnicastNode(t *testing.T) {
	w, p := served(t)
	p.Spec.Transport = v1alpha1.TransportUnicast
	w.sync(0)
	before := p.agentConfig
	clear(p.reports)
	w.sync(0)
	require.Equal(t, before, p.agentConfig)
	require.Equal(t, "1", p.published(protocol.RollCallKey))
}

func TestAnAgentThatCannotHandOverIsStoppedFirst(t *testing.T) {
	w, p := served(t)
	w.nodes[2].Status.Conditions[0].Status, p.agents["c"].Status.Conditions = corev1.ConditionUnknown, nil
	p.agents["a"].Annotations = nil
	w.sync(0)
	update := p.daemonSet.Spec.UpdateStrategy.RollingUpdate
	require.Equal(t, []int32{0, 2, 5}, []int32{update.MaxSurge.IntVal, update.MaxUnavailable.IntVal, p.daemonSet.Spec.MinReadySeconds})
}

func TestARolloutPassesADeadNodeAndEndsWithItsLastAgent(t *testing.T) {
	w, p := served(t)
	w.nodes[2].Status.Conditions[0].Status, p.agents["c"].Status.Conditions = corev1.ConditionUnknown, nil
	delete(p.agents, "b")
	w.sync(0)
	require.EqualValues(t, 1, p.daemonSet.Spec.UpdateStrategy.RollingUpdate.MaxSurge.IntVal, "a node with one pod takes none of it")
	require.Empty(t, w.summary.progressing)

	p.agents["a"].Annotations = nil // It is outdated.
	w.sync(0)
	p.answer("a", theAddress)
	w.sync(time.Hour)
	require.NotEmpty(t, w.summary.progressing)
	w.changeLeader(conditions.New("VirtualIPProgressing", true, "RollingOut", "other words"))
	w.sync(0)
	require.NotEmpty(t, w.summary.progressing)
	p.answer("b")
	w.sync(0)
	require.Empty(t, w.summary.progressing)
}

func TestAnotherPoolsRolloutIsNotInheritedForEver(t *testing.T) {
	w, p := served(t)
	delete(p.agents, "b")
	w.changeLeader(conditions.New("VirtualIPProgressing", true, "RollingOut", "other words"))
	w.sync(0)
	w.sync(testConfig.DegradedAfter)
	require.Empty(t, w.summary.progressing)
	require.NotEmpty(t, w.summary.degraded)
}

func TestDecideChangesNoneOfItsInputs(t *testing.T) {
	build := func() (*simulation, *pool) {
		w, p := served(t)
		p.answer("b", theAddress)
		w.sync(0)
		w.nodes[2].Spec.Unschedulable = true
		p.Spec.Addresses = []string{theAddress, "198.51.100.2"}
		return w, p
	}
	w, p := build()
	untouched, untouchedPool := build()
	decideLater := func() plan {
		return decide(testConfig, w.snapshot, p, allocate(testConfig, w.snapshot)[0], w.plans[p].memory, w.now.Add(time.Hour))
	}
	first := decideLater()
	require.NotEqual(t, w.plans[p].memory, first.memory)
	require.Equal(t, first, decideLater())
	require.Equal(t, untouched.snapshot, w.snapshot)
	require.Equal(t, untouched.plans[untouchedPool], w.plans[p])
}

func TestAHandoverDoesNotFlickerAvailable(t *testing.T) {
	w, p := served(t)
	p.answer("a")
	w.sync(0)
	require.Contains(t, p.says("Available"), "True")
	require.Contains(t, p.says("Ready"), "False NoHolder")
}

func TestACordonedNodeHandsOverAndARebootIsNoFault(t *testing.T) {
	w, p := served(t)
	standby := p.Status.Addresses[0].StandbyNode
	w.nodes[0].Spec.Unschedulable = true
	w.sync(0)
	require.Equal(t, standby, p.Status.Addresses[0].PreferredNode)
	require.Equal(t, v1alpha1.RoleLastResort, p.roles()["a"])

	w.nodes[0].Status.Conditions[0].Status = corev1.ConditionUnknown
	for range 200 {
		p.answer("b")
		p.answer("c")
		p.answer(standby, theAddress)
		w.sync(time.Second)
		require.Empty(t, slices.Concat(w.summary.degraded, w.summary.progressing, w.summary.unavailable))
	}
	require.Contains(t, p.says("Ready"), "True")

	w.nodes[0].Spec.Unschedulable, w.nodes[0].Status.Conditions[0].Status = false, corev1.ConditionTrue
	p.agents["a"].Status.Conditions = nil
	w.sync(0)
	require.Equal(t, v1alpha1.RoleLastResort, p.roles()["a"], "its agent is not back")
	p.answer("a")
	w.sync(0)
	require.Equal(t, v1alpha1.RoleActive, p.roles()["a"])
	require.Equal(t, standby, p.Status.Addresses[0].PreferredNode, "it moves back for no gain")
}

func TestWithEveryNodeCordonedTheAddressStays(t *testing.T) {
	w, p := served(t)
	for _, node := range w.nodes {
		node.Spec.Unschedulable = true
	}
	w.sync(0)
	require.Equal(t, "a", p.Status.Addresses[0].PreferredNode)
}

func TestAMissingAgentDegradesOnlyOnceItLasts(t *testing.T) {
	w, p := served(t)
	delete(p.agents, "b")
	w.sync(0)
	require.Contains(t, p.says("Ready"), "On node b, no agent runs")
	require.Empty(t, w.summary.degraded)
	w.sync(testConfig.DegradedAfter)
	require.Contains(t, w.summary.degraded[0].Message, "Pod Security")
}

func TestAUnicastNewcomerWaitsUntilEveryoneSendsToIt(t *testing.T) {
	w, p := served(t)
	p.Spec.Transport = v1alpha1.TransportUnicast
	w.addNode("d")
	for range 5 {
		w.sync(time.Second)
		p.answer("b")
		p.answer("c")
		p.answer("d")
		require.Equal(t, v1alpha1.RoleJoining, p.roles()["d"])
	}
	p.answer("a", theAddress)
	w.sync(0)
	require.Equal(t, v1alpha1.RoleActive, p.roles()["d"])
}

func TestANodeThatLeavesIsSentToUntilItsAgentIsGone(t *testing.T) {
	w, p := served(t)
	w.nodes = w.nodes[1:]
	w.sync(0)
	require.Equal(t, v1alpha1.RoleLastResort, p.roles()["a"])
	delete(p.agents, "a")
	w.sync(0)
	require.NotContains(t, p.roles(), "a")
	require.NotContains(t, p.reportsMap.Data, "a")
}

// An agent takes an empty list of nodes for a static pod's config, which any node may serve.
func TestWithNoMemberNoAddressIsPublished(t *testing.T) {
	w, p := served(t)
	w.nodes = nil
	clear(p.agents)
	w.sync(0)
	config, err := protocol.Decode(p.published(protocol.ConfigKey))
	require.NoError(t, err)
	require.Empty(t, config.Addresses)
}

func TestOnlyTheImageAndTheChoiceOfNodesRestartAgents(t *testing.T) {
	w, p := served(t)
	daemonSet := p.daemonSet
	p.Spec = spec{
		Addresses: []string{"2001:db8::1"}, Interface: "eth1", Transport: v1alpha1.TransportUnicast, AdvertIntervalMilliseconds: 50,
		Healthcheck: &v1alpha1.Healthcheck{TCPSocket: &v1alpha1.TCPSocketCheck{Port: 80}},
	}
	w.sync(0)
	require.Contains(t, p.says("Configured"), "True")
	require.Equal(t, daemonSet, p.daemonSet)

	p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	w.sync(0)
	require.NotEmpty(t, w.summary.progressing)
}

func TestNewNamesEveryBadField(t *testing.T) {
	_, err := New(Config{Namespace: "A", DegradedAfter: -1}, Dependencies{})
	for _, field := range []string{"image", "namespace", "degradedAfter", "dependencies.client", "dependencies.pools", "dependencies.objects"} {
		require.ErrorContains(t, err, field+":")
	}
}

func TestProvisionedStaysTrueWhenTheAddressIsLost(t *testing.T) {
	w := newSimulation("a", "b")
	p := w.addPool("api", "198.51.100.1")
	p.Spec.ControlPlaneEndpoint = &v1alpha1.APIEndpoint{Host: "198.51.100.1", Port: 6443}
	w.sync(0)
	require.True(t, p.Status.Initialization.Provisioned)

	w.static = map[string][]protocol.Address{"older": {{IP: netip.MustParseAddr("198.51.100.1"), RouterID: 9}}}
	w.sync(time.Second)
	require.Empty(t, p.Status.Addresses)
	require.Contains(t, p.says(v1alpha1.PoolReady), "False AddressInUse")
	require.True(t, p.Status.Initialization.Provisioned)
}
