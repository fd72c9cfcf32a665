package agents

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

func testGuard() config.Guard {
	return config.Guard{Name: "a", Namespace: "ns", Agent: &config.Agent{Image: "image", Port: 19000}}
}

func TestAgentIsRootAndSeesTheHostOnlyWithCertificates(t *testing.T) {
	guard := testGuard()
	plain := renderDaemonSet(guard).Spec.Template.Spec
	require.True(t, *plain.SecurityContext.RunAsNonRoot)
	require.Empty(t, plain.Containers[0].SecurityContext.Capabilities.Add)
	require.NotContains(t, kube.JSON(plain), "hostPath")

	guard.Agent.EtcdCA, guard.Agent.EtcdCert, guard.Agent.EtcdKey = "/pki/ca.pem", "/pki/cert.pem", "/pki/key.pem"
	require.Contains(t, kube.JSON(renderDaemonSet(guard).Spec.Template.Spec.Volumes), `"hostPath":{"path":"/pki/key.pem"`)
}

func TestEachKindOfCareGetsOnlyWhatItNeeds(t *testing.T) {
	for kind, needs := range map[protocol.Care][2]bool{
		protocol.Defragment: {false, false}, protocol.RecoverSpace: {true, false}, protocol.RemoveStaleMembers: {true, true},
	} {
		guard := testGuard()
		guard.Agent.EtcdCA, guard.Agent.EtcdCert, guard.Agent.EtcdKey = "/pki/ca.pem", "/pki/cert.pem", "/pki/key.pem"
		guard.Agent.EtcdCare = []protocol.Care{kind}
		pod := renderDaemonSet(guard).Spec.Template.Spec
		require.Contains(t, pod.Containers[0].Args, "--etcd-care="+string(kind))
		hasSnapshots := strings.Contains(kube.JSON(pod.Volumes), protocol.SnapshotFolder)
		listsNodes := len(render(guard, Orders{}).ClusterRole.Rules) > len(ClusterRules())
		require.Equal(t, needs, [2]bool{hasSnapshots, listsNodes}, kind)
	}
}

func TestAgentImageRewrittenByAdmissionIsNoChange(t *testing.T) {
	guard := testGuard()
	stored := Objects{DaemonSet: renderDaemonSet(guard)}
	stored.DaemonSet.Spec.Template.Spec.Containers[0].Image = "mirror.example.com/image"
	require.Nil(t, Objects{DaemonSet: renderDaemonSet(guard)}.differingFrom(stored).DaemonSet)
	guard.Agent.Image = "newer"
	require.NotNil(t, Objects{DaemonSet: renderDaemonSet(guard)}.differingFrom(stored).DaemonSet)
}

func TestObjectsThatAreAsOrderedAreNotWritten(t *testing.T) {
	orders := Orders{Configs: map[string]string{"m1": "{}"}, Guards: []string{"a-guard-m1"}, CABundle: []byte("pem")}
	require.Zero(t, render(testGuard(), orders).differingFrom(render(testGuard(), orders)))
}

func TestWebhookFailsClosedForGoodOnceAnAgentHasBeenCalled(t *testing.T) {
	agent := view.Agent{Running: true, Report: &protocol.Report{}}
	var webhook *Webhook
	sync := func() (policies []admissionv1.FailurePolicyType) {
		state := &view.State{Guard: testGuard(), Members: []*view.Member{{Name: "m1", Agent: agent}}}
		webhook = renderWebhook(state.Guard, nil, NewOrders(state, webhook, "").Enforce)
		for _, each := range webhook.Webhooks {
			policies = append(policies, *each.FailurePolicy)
		}
		return policies
	}
	// The third is about other pods, whose eviction must never depend on an agent.
	open := []admissionv1.FailurePolicyType{admissionv1.Ignore, admissionv1.Ignore, admissionv1.Ignore}
	closed := []admissionv1.FailurePolicyType{admissionv1.Fail, admissionv1.Fail, admissionv1.Ignore}
	require.Equal(t, open, sync())
	agent.Report.WebhookCalled = true
	require.Equal(t, closed, sync())
	agent = view.Agent{}
	require.Equal(t, closed, sync(), "the agent has stopped")
}
