package integration

import (
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestLockThatAnEarlierReleaseStoredIsKept(t *testing.T) {
	s := newPlainTrio(t)
	stored := template.Must(template.ParseFiles("testdata/locked-8bafad9.yaml")).Option("missingkey=error")
	create := func(name string, values map[string]string) {
		var manifest strings.Builder
		require.NoError(t, stored.ExecuteTemplate(&manifest, name, values))
		cluster.Eventually(t, func() error { // Admission may not know of the service account yet.
			_, err := s.KubectlWithInput(t.Context(), manifest.String(), "create", "-n", s.Namespace, "-f", "-")
			return err
		})
	}
	get := func(object, path string) string {
		return s.Run("get", "-n", s.Namespace, object, "-o", "jsonpath={"+path+"}")
	}
	require.NoError(t, s.nodes[s.m2].Reboot(t.Context()))
	create("owners", map[string]string{"Locked": s.m2, "BootID": get("node/"+s.m2, ".status.nodeInfo.bootID")})
	budgetUID, accountUID := get("pdb/"+s.BudgetName(), ".metadata.uid"), get("sa/server-guard", ".metadata.uid")
	for _, node := range []string{s.m1, s.m3} {
		create("pod", map[string]string{"Node": node, "IP": s.nodes[node].IP, "BudgetUID": budgetUID, "AccountUID": accountUID})
	}
	s.AwaitBudget(2, 2)
	fewest := s.WatchFewestReady(t, s.Namespace, "planeguard.dev/guard")

	s.apply(s.entry("server", ""))
	s.start(newImage)
	s.AwaitCondition("DrainAllowed", no, s.m2, "alice")
	s.requireStillLocked(s.m2)
	lock := s.lockOf(s.m2)
	require.Equal(t, "firmware", lock.Reason)
	require.Equal(t, "2026-12-30T09:27:46Z", lock.GrantedAt.UTC().Format(time.RFC3339))
	s.RequireMaintenance(s.cli, 1, "begin "+s.m1, s.m2, "alice")

	// It still waits for its reboot, and the new image for it.
	s.RequireMaintenance(s.cli, 1, "end "+s.m2+" --owner alice --timeout 3s", "reboot")
	require.Subset(t, s.NodesWhere(cluster.Runs(oldImage)), []string{s.m1, s.m3})
	require.NoError(t, s.nodes[s.m2].Reboot(t.Context()))
	s.AwaitPods(3, cluster.Runs(newImage))
	s.AwaitBudget(2, 3)
	require.Empty(t, s.lockOf(s.m2).Phase)
	require.Equal(t, 2, fewest())
	require.Equal(t, budgetUID, get("pdb/"+s.BudgetName(), ".metadata.uid"))
}
