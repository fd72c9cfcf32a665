package report

import (
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const day = 24 * time.Hour

// warning syncs once, and returns the only condition that warns.
func warning(t *testing.T, c *guardtest.Cluster) operatorv1.OperatorCondition {
	t.Helper()
	state := c.State()
	c.OrderAgents(state, "")
	all := Subject{State: state}.warningConditions(c.Now)
	require.Len(t, all, 1)
	return all[0]
}

func TestADatabaseIsWarnedOfWithTheCommandThatMendsIt(t *testing.T) {
	c := guardtest.New(guardtest.ControlPlane(), 3)
	require.Empty(t, Subject{State: c.State()}.warningConditions(c.Now), "what is not known is not called well")
	database := &c.Reports["m2"].Etcd.Database
	*database = protocol.Database{Size: 799 << 20, InUse: 100 << 20, Quota: 1000 << 20}
	require.Equal(t, operatorv1.ConditionTrue, warning(t, c).Status)
	database.Size = 800 << 20
	require.Equal(t, operatorv1.ConditionFalse, warning(t, c).Status)
	require.Regexp(t, "etcd on m2 fills 80% of its quota of 1000 MiB.*; run planeguard etcd defrag", warning(t, c).Message)
	database.InUse = 790 << 20
	require.Contains(t, warning(t, c).Message, "raise --quota-backend-bytes")
}

func TestACertificateIsWarnedOfUntilTheRestartsAreDone(t *testing.T) {
	guard := guardtest.ControlPlane()
	guard.Operands[2].Selector = labels.Set{"app": "server"}.AsSelector()
	c, scheduler := guardtest.New(guard, 3), guardtest.Operand("m2", "192.0.2.2")
	scheduler.Spec.Containers = []corev1.Container{{Name: "scheduler"}}
	c.Pods = append(c.Pods, scheduler)
	startScheduler := func(id string) {
		running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
		scheduler.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "scheduler", ContainerID: id, State: running}}
	}
	agentReads := func(left time.Duration) {
		runs := c.State().Member("m2").Agent.Config.Runs()
		c.Reports["m2"].Certificates = []protocol.Certificate{{Name: protocol.APIServer, NotAfter: c.Now.Add(left), ReadFor: runs}}
	}
	requireWarning := func(reason, pattern string) {
		t.Helper()
		found := warning(t, c)
		require.Equal(t, reason, found.Reason)
		require.Regexp(t, pattern, found.Message)
	}
	startScheduler("first")
	agentReads(31 * day)
	requireWarning("AsExpected", "over 30 days")
	agentReads(10 * day)
	requireWarning("CertificateExpiring", "On m2.* 2026-01-11T12:00:00Z: kube-apiserver; run kubeadm certs renew all")

	agentReads(365 * day)
	requireWarning("RestartNeeded", "On m2.* 2026-01-11T12:00:00Z: kube-scheduler; restart")
	c.Delete(scheduler.Name) // A kubelet deletes the mirror pod for a moment.
	requireWarning("RestartNeeded", "kube-scheduler")
	c.Pods = append(c.Pods, scheduler)
	startScheduler("second")
	requireWarning("AsExpected", "over 30 days")

	// A reading from before a restart says nothing of what the operand has loaded.
	c.Now = c.Now.Add(360 * day)
	agentReads(5 * day)
	requireWarning("CertificateExpiring", "kube-apiserver")
	startScheduler("third")
	requireWarning("CertificateExpiring", "kube-apiserver")
	agentReads(365 * day)
	requireWarning("AsExpected", "over 30 days")
}
