//go:build full

package etcd

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

const replaceSection = "replace-a-member: Remove the dead member"

// replace puts a new machine in the last member's place, once remove has taken that out of etcd.
func (a admin) replace(remove func(id string)) {
	here, dead := lab.Nodes[0], lab.Nodes[2]
	id, writer := dead.Etcd(a.t).ID(), a.startWriter()
	refusal := []string{"has a Node", "kubectl delete node " + dead.Name}
	require.NoError(a.t, dead.SetLink(a.t.Context(), false))
	time.Sleep(30 * time.Second) // etcd 3.6 gives the connection up after 150 s, which leaves little of the next wait.
	a.await(here, "planeguard etcd remove-member "+id, refusal...)
	require.NoError(a.t, dead.PowerOff(a.t.Context()))
	a.await(here, "planeguard etcd remove-member "+id, refusal...)

	a.await(here, asAdmin+a.recipe(replaceSection, 0), "deleted")
	remove(id)
	a.run(here, "planeguard etcd status", "2 of 2 voters healthy")
	require.NoError(a.t, lab.Replace(a.t.Context(), dead))
	a.AwaitCalm(3)
	out := a.run(here, "planeguard etcd status", "3 of 3 voters healthy")
	require.NotContains(a.t, out, id)
	writer.RequireNoneLost(servers()...)
}

func TestADestroyedMemberIsReplacedOnCommand(t *testing.T) {
	a := newAdmin(t)
	a.replace(func(id string) {
		script := strings.NewReplacer("8064acef2fdcd9e9", id+" --watch-for 30s").Replace(a.recipe(replaceSection, 1))
		t.Log(a.run(lab.Nodes[0], script, "checked its hash", "Removed member "+id))
	})
}

func TestADestroyedMemberIsReplacedUnattended(t *testing.T) {
	a := newAdmin(t)
	a.turnCareOn()
	a.replace(func(id string) {
		deletedAt := time.Now()
		require.NoError(t, cluster.Poll(t.Context(), 5*time.Minute+cluster.Patience, func() error {
			time.Sleep(2 * time.Second)
			out, err := a.try(lab.Nodes[0], "planeguard etcd status")
			return cluster.Expect(err == nil && !strings.Contains(out, id), "%v\n%s", err, out)
		}))
		require.Greater(t, time.Since(deletedAt), 4*time.Minute+50*time.Second, "it was not given its time to come back")
		t.Logf("The member was removed %s after its Node", time.Since(deletedAt).Round(time.Second))
	})
}
