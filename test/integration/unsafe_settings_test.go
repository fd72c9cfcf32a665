package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestDrainsAreRefusedWhileEtcdCannotBeSeen(t *testing.T) {
	s := newPresetTrio(t) // It runs no etcd.
	s.apply(kubeadmEntry(""))
	s.start(oldImage)
	s.AwaitPods(3, isReadyByAgent)
	s.AwaitCondition("Protected", no, "etcd.")
	s.RequireMaintenance(s.cli, 2, "begin "+s.m1, "etcd.")
	cluster.Eventually(t, func() error { // The API server may not call the webhook yet, and only that can name the field.
		s.RequireEvictable(false, s.names()...)
		return s.drainIsRefused(s.m1, naming("etcd."))
	})
	require.NoError(t, s.drainIsRefused(s.m1, naming("etcd."), "--disable-eviction"))

	s.apply(kubeadmEntry("etcd: {external: true},"))
	cluster.Eventually(t, func() error { return s.Evictable(s.m1, true) })
	cluster.Eventually(t, func() error { // kubectl gives up if it meets an agent that is being replaced.
		_, err := s.Drain(t.Context(), s.m1, cluster.Patience)
		return err
	})
}

func TestPresetRefusesAlwaysAllow(t *testing.T) {
	in := newEmptyInstallation(t)
	in.useKubeSystem()
	// The schema may refuse it. If it does not, the operator must.
	if err := in.Apply(t.Context(), cluster.PlaneGuardWith(kubeadmEntry("unhealthyPodEvictionPolicy: AlwaysAllow,"))); err != nil {
		require.ErrorContains(t, err, "unhealthyPodEvictionPolicy")
		return
	}
	in.start(oldImage)
	in.AwaitCondition("GuardsDegraded", yes, "unhealthyPodEvictionPolicy")
}

func TestDrainDuringALockOutlastsItOnAMemberThatIsAlwaysCordoned(t *testing.T) {
	test := func(s *trio, entry string) {
		s.Run("cordon", s.m1, s.m2, s.m3)
		s.apply(entry)
		s.start(oldImage)
		s.awaitHealthy()
		s.RequireMaintenance(s.cli, 0, "begin "+s.m1+" --timeout 1m")
		s.RequireDrain(s.m1)
		s.RequireMaintenance(s.cli, 0, "end "+s.m1)
		// A healthy member's guard is Ready for minReadySeconds well within this time.
		cluster.Consistently(s.t, 4*time.Second, func() error { return s.Evictable(s.m2, false) })
		require.NoError(s.t, s.nodes[s.m1].Reboot(s.t.Context()))
		s.awaitHealthy()
	}
	t.Run("with a preset", func(t *testing.T) {
		s := newPresetTrio(t)
		s.runEtcd()
		test(s, kubeadmEntry("alwaysCordoned: true,"))
	})
	t.Run("with no preset", func(t *testing.T) {
		s := newPlainTrio(t)
		test(s, s.entry("server", "alwaysCordoned: true,"))
	})
}
