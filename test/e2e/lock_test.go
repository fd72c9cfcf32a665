package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

func TestLockMovesAddressesAndOutlastsAReboot(t *testing.T) {
	f := setUpPoolTest(t)
	neverDegraded(t)
	f.Set([]string{front4(101)}, anyTaint, slowAdverts)
	f.AwaitSettled(3)
	client, victim := f.probe(front4(101))
	others := lab.Others(victim)
	g, maintenance := guardVia(t, others[0].Cluster), others[0].Maintenance(planeguard)

	g.RequireMaintenance(maintenance, 0, "begin "+victim.Name+" --reboot --owner test --timeout 1m")
	holder, err := lab.NodeServing(front4(101))
	require.NoError(t, err)
	require.NotEqual(t, victim.Name, holder.Name, "the lock was granted before the address had moved")
	g.RequireEvictable(false, names(others)...)
	g.RequireMaintenance(others[1].Maintenance(planeguard), 1, "begin "+others[1].Name, victim.Name, "by test")

	// The member is healthy, and has yet to go down.
	g.RequireMaintenance(maintenance, 1, "end "+victim.Name+" --owner test --timeout 3s", "has not rebooted yet")
	require.NoError(t, victim.PowerOff(t.Context()))
	require.NoError(t, victim.PowerOn(t.Context()))
	cluster.Eventually(t, func() error { return g.Evictable(others[1].Name, true) })
	require.NoError(t, victim.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error())
	g.RequireMaintenance(maintenance, 0, "list", "No member has a turn")
	require.NoError(t, f.services[victim].Start())
	f.AwaitSettled(3)
	client.Await(failoverPatience, traffic.IsNot(""))
}
