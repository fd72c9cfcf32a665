package guard

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"strconv"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

type webhookConfiguration = admissionv1.ValidatingWebhookConfiguration

var webhookTemplate = bindata.MustDecode[webhookConfiguration]("guard/webhook.yaml")

// renderWebhook returns what has each API server ask the agent beside it about the evictions of these pods.
func renderWebhook(config Config, guards []string, caBundle []byte) *webhookConfiguration {
	configuration := webhookTemplate.DeepCopy()
	configuration.ObjectMeta = agentMeta(config, config.webhookName())
	configuration.Namespace = ""
	webhook := &configuration.Webhooks[0]
	webhook.Name = configuration.Name
	url := "https://" + net.JoinHostPort(agentHost, strconv.Itoa(int(config.Agent.Port))) + protocol.WebhookPath
	webhook.ClientConfig = admissionv1.WebhookClientConfig{URL: &url, CABundle: caBundle}
	webhook.NamespaceSelector = &metav1.LabelSelector{
		MatchLabels: map[string]string{corev1.LabelMetadataName: config.Namespace},
	}
	// An objectSelector would see the labels of the Eviction, and not those of its pod.
	names := kube.JSON(append(slices.Clone(guards), protocol.CheckPod))
	webhook.MatchConditions = []admissionv1.MatchCondition{{Name: "guards", Expression: "request.name in " + names}}
	return configuration
}

func sameWebhook(desired, existing *webhookConfiguration) bool {
	return equality.Semantic.DeepDerivative(desired.Webhooks, existing.Webhooks) &&
		bytes.Equal(desired.Webhooks[0].ClientConfig.CABundle, existing.Webhooks[0].ClientConfig.CABundle)
}

// agentPods returns every pod of the agent, also one that waits to take over from another.
func (p *planner) agentPods() []*corev1.Pod {
	return kube.Filter(p.state.pods, func(pod *corev1.Pod) bool { return p.config.ownsAsAgent(pod) })
}

// desiredWebhook returns nil while there is no certificate to trust, or the existing webhook cannot be read.
func (p *planner) desiredWebhook() *webhookConfiguration {
	if !p.state.seesWebhook {
		return nil
	}
	var caBundle []byte
	for _, pod := range p.agentPods() {
		text := []byte(dataOf(p.state.agent.reports)[protocol.CertificatesKey(pod.UID)])
		if _, err := cert.ParseCertsPEM(text); err == nil {
			caBundle = append(caBundle, text...)
		}
	}
	if caBundle == nil {
		return nil
	}
	return renderWebhook(p.config, p.guardNames(), caBundle)
}

func (p *planner) guardNames() []string {
	return kube.Map(p.members, func(m *member) string { return p.config.PodName(m.name) })
}

// webhookVersion is protocol.Config.Webhook.
func (p *planner) webhookVersion(m *member) string {
	if webhook := p.state.agent.webhook; webhook != nil {
		return fmt.Sprint(webhook.UID, "/", webhook.Generation)
	} else if !p.state.seesWebhook {
		return m.agent.stored.Webhook
	}
	return ""
}

// diagnoseWebhook says where evictions are left to the budget alone.
func (p *planner) diagnoseWebhook() {
	unchecked := func(found finding) {
		found.unchecked = true
		p.findings = append(p.findings, found)
	}
	runsAPIServer := func(m *member) bool { return slices.Contains(m.agent.operands(), protocol.APIServer) }
	switch {
	case p.config.Agent == nil:
		return
	case p.memory.agentTimers.Expired("webhookCache"):
		unchecked(newFinding("WebhookNotPermitted", "Only the budget judges evictions, because the controller may "+
			"not manage ValidatingWebhookConfigurations; apply this release's manifests, with kube-system among any "+
			"--guard-namespaces"))
		return
	case p.state.seesWebhook && p.state.agent != nil && p.state.agent.webhook == nil:
		unchecked(newFinding("WebhookMissing", "Only the budget judges evictions, because "+
			"ValidatingWebhookConfiguration %s does not exist yet", p.config.webhookName()))
		return
	case !slices.ContainsFunc(p.members, runsAPIServer):
		unchecked(newFinding("WebhookNotCalled", "No member runs an operand named %s, so no agent can test whether "+
			"it is asked about evictions", protocol.APIServer))
	}
	for _, m := range p.members {
		switch report := m.agent.report; {
		case !m.agent.running:
			unchecked(newFinding("AgentNotRunning", "Only the budget judges the evictions that go through %s, "+
				"because %s; %s", m.name, p.agentProblem(m), p.agentRemedy()))
		case report.WebhookCalled || !runsAPIServer(m):
		case report.WebhookFailure == "":
			unchecked(newFinding("WebhookNotCalled", "The member agent on %s has yet to test its webhook", m.name))
		default:
			unchecked(newFinding("WebhookNotCalled", "Only the budget judges the evictions that go through %s, "+
				"because %s; look for webhook %s in that API server's log", m.name, report.WebhookFailure,
				p.config.webhookName()))
		}
	}
}
