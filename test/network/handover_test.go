package network

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

// startSuccessor starts another agent beside the machine's, as a DaemonSet's surge does, and returns the old one.
func (m *machine) startSuccessor(flags ...string) (old *process.Process) {
	old, m.runDir = m.agent, m.runDir+"-next"
	m.t.Cleanup(old.Kill)
	m.startAgentWith(append(flags, "--name=test")...)
	return old
}

func (m *machine) awaitKeepalivedOf(agent *process.Process, runs bool) {
	m.t.Helper()
	m.await(func() error {
		return cluster.Expect(len(kubeadm.Descendants(agent.PID())) > 0 == runs, "the agent's keepalived runs: %t", !runs)
	})
}

func TestAnUpgradeNeitherMovesNorInterruptsAService(t *testing.T) {
	l := newLAN(t)
	first := l.nodes[0]
	l.serve(service4, service6)
	l.configure(l.pool(slowAdverts, plain4))
	l.awaitStarted()
	services, plain := l.probe(service4, service6), l.probe(plain4)
	services.await("m1")
	plain.await("m1")
	services.reset()
	requireAnswered := func() {
		t.Helper()
		cluster.Consistently(t, time.Second, func() error {
			responders, err := traffic.RespondersOn("switch", service4.String())
			require.NoError(t, err)
			return cluster.Expect(responders == 1, "%d nodes answer for the Service", responders)
		})
	}

	t.Log("A successor whose keepalived is broken disturbs nothing")
	plain.reset()
	old := first.startSuccessor("--keepalived=/bin/false")
	first.await(func() error {
		return cluster.Expect(cluster.HasAll(first.agent.Log(5), "keepalived cannot start"), "%s", first.agent.Log(5))
	})
	require.False(t, first.hasStarted())
	require.Equal(t, []string{"m1"}, plain[0].Servers())
	first.agent = old

	t.Log("A good one takes over")
	first.startSuccessor()
	requireAnswered()
	first.awaitKeepalivedOf(old, false)
	requireAnswered()
	l.awaitStarted()
	plain.await("m1")
	for _, client := range services {
		require.Equal(t, []string{"m1"}, client.Servers())
	}

	t.Log("If it ends, the old one carries on")
	first.killAgent()
	first.awaitKeepalivedOf(old, true)
	plain.await("m1")
	services.await("m1")
	first.agent = old

	t.Log("The end of an agent that has handed over changes nothing")
	services.reset()
	first.startSuccessor()
	l.awaitStarted()
	plain.await("m1")
	plain.reset()
	old.Terminate()
	requireAnswered()
	for _, client := range append(services, plain...) {
		require.Equal(t, []string{"m1"}, client.Servers())
		require.Zero(t, client.Outage())
	}
}
