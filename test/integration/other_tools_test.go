package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestATaintInPlaceOfACordonKeepsTheGuardAway(t *testing.T) {
	s := startPlainTrio(t)
	const taint = "ToBeDeletedByClusterAutoscaler"
	s.Run("taint", "node", s.m1, taint+"=1:NoSchedule")
	granted, err := s.Evict(t.Context(), s.Namespace, s.PodName(s.m1), false)
	require.True(t, granted, err)
	s.awaitNoGuard(s.m1)
	cluster.Consistently(t, 2*time.Second, func() error { return cluster.Expect(s.Pods()[s.m1] == nil, "the guard is back") })
	s.RequireEvictable(false, s.m2, s.m3)
	s.Run("taint", "node", s.m1, taint+"-")
	s.awaitHealthy()
}

func TestEveryPodIsAdmittedUnderAQuotaOnLimits(t *testing.T) {
	s := newPresetTrio(t)
	quota := func(namespace string) {
		// No quota controller runs here, and admission reads only the status.
		const hard, used = `{"limits.cpu": "100", "limits.memory": "100Gi"}`, `{"limits.cpu": "0", "limits.memory": "0"}`
		require.NoError(t, s.Apply(t.Context(), fmt.Sprintf("---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: limits, namespace: %s}, spec: {hard: %s}}", namespace, hard)))
		t.Cleanup(func() { cleanUp(t, "quota limits -n "+namespace) })
		s.Run("patch", "quota", "limits", "-n", namespace, "--subresource=status", "-p", `{"status": {"hard": `+hard+`, "used": `+used+`}}`)
		cluster.Eventually(t, func() error {
			_, err := s.Kubectl(t.Context(), "run", "unlimited", "-n", namespace, "--image="+oldImage, "--dry-run=server")
			return cluster.Expect(err != nil && cluster.HasAll(err.Error(), "must specify limits.cpu"), "the quota is not in force: %v", err)
		})
	}
	s.runEtcd()
	quota(s.Namespace)
	s.apply(kubeadmEntry("resources: {limits: {memory: 32Mi}}, memberAgentResources: {requests: {memory: 512Mi}},"))
	s.start(oldImage)
	s.awaitHealthy()
	require.Equal(t, "32Mi", s.Pods()[s.m1].Spec.Containers[0].Resources.Limits.Memory().String())
	require.Equal(t, "512Mi", s.Run("get", "daemonset", s.Name+"-member-agent", "-n", s.Namespace, "-o", "jsonpath={..containers[0].resources.limits.memory}"),
		"a default limit gives way to a higher request")
}
